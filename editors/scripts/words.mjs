// Brings the editors' files up to date with words.json.

import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import process from "node:process";

/** @typedef {Record<string, string[]>} Words */

const ROOT = join(import.meta.dirname, "..");
const TEXTMATE = "vscode/syntaxes/wlrun.tmLanguage.json";
const VIM = "vim/syntax/wlrun.vim";
const NEOVIM = "nvim/queries/wlrun/highlights.scm";

/** Neovim's capture names, where another editor's themes know them by a different one. */
const RENAMED = {
  "helix/queries/wlrun/highlights.scm": {
    boolean: "constant.builtin.boolean",
    "keyword.conditional": "keyword.control.conditional",
    "keyword.import": "keyword.control.import",
    "keyword.type": "keyword.storage.type",
    module: "namespace",
    number: "constant.numeric",
    property: "variable.other.member",
    "string.escape": "constant.character.escape",
    "variable.member": "variable.other.member",
  },
  "zed/languages/wlrun/highlights.scm": {
    "constant.builtin": "constant",
    "function.builtin": "function",
    "keyword.conditional": "keyword",
    "keyword.import": "keyword",
    "keyword.operator": "keyword",
    "keyword.type": "keyword",
    module: "type",
    "type.builtin": "type",
    "variable.member": "property",
    "variable.parameter": "label",
  },
};

/** @type {(file: string) => string} */
const read = (file) => readFileSync(join(ROOT, file), "utf8");

/**
 * Replaces each list in a file. The first group of `marks` is the text before a list, and the second its name.
 * @type {(file: string, words: Words, marks: RegExp, spell: (list: string[]) => string) => string}
 */
function fill(file, words, marks, spell) {
  const unused = new Set(Object.keys(words));
  const text = read(file).replace(marks, (_, mark, name) => {
    if (!(name in words)) throw new Error(`${file} wants the list "${name}", which words.json lacks`);
    unused.delete(name);
    return mark + spell(words[name]);
  });
  if (unused.size > 0) throw new Error(`${file} has no place for the lists: ${[...unused].join(", ")}`);
  return text;
}

/** @type {(list: string[]) => string} */
function queryLines(list) {
  const quoted = list.map((word) => `"${word}"`).join(" ");
  return quoted.replace(/(.{1,112})(?: |$)/g, "\n    $1");
}

/**
 * What each file that holds word lists should contain.
 * @type {(words?: Words) => Record<string, string>}
 */
export function render(words = JSON.parse(read("words.json"))) {
  const query = fill(NEOVIM, words, /(#any-of\? \S+ ; (\w+))[^)]*/g, queryLines);
  /** @type {(names: Record<string, string>) => string} */
  const renamed = (names) =>
    query
      .replace(/^(;.*\n)+/, `; Generated from ${NEOVIM} by \`npm run words\`.\n`)
      .replace(/@([\w.]+)/g, (_, name) => `@${names[name] ?? name}`);
  return {
    [TEXTMATE]: fill(TEXTMATE, words, /(\(\?#(\w+)\))[^)]*/g, (list) => list.join("|")),
    [VIM]: fill(VIM, words, /^(let s:(\w+) = ')[^']*/gm, (list) => list.join("\\|")),
    [NEOVIM]: query,
    ...Object.fromEntries(Object.entries(RENAMED).map(([file, names]) => [file, renamed(names)])),
  };
}

if (process.argv[1] === import.meta.filename) {
  for (const [file, text] of Object.entries(render())) writeFileSync(join(ROOT, file), text);
}
