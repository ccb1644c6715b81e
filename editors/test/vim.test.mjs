import assert from "node:assert/strict";
import { mkdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { at, run, scratch, snapshot, sources, wordsInPlace, write } from "./support.mjs";

const parserHome = join(scratch, "built");
mkdirSync(join(parserHome, "parser"), { recursive: true });
run("tree-sitter", ["build", "-o", join(parserHome, "parser/wlrun.so"), at("tree-sitter")]);

const EDITORS = { vim: [at("vim")], nvim: [at("vim"), at("nvim"), parserHome] };

/** Opens each file in turn, and returns the values of a Vim expression. */
function evaluate(editor, files, expression, { setup = "", paths = EDITORS[editor] } = {}) {
  const script = `
    set encoding=utf-8 noswapfile
    let &runtimepath = join(${JSON.stringify(paths)} + [$VIMRUNTIME], ',')
    filetype plugin on
    syntax on
    execute 'source' fnameescape(${JSON.stringify(at("test/highlights.vim"))})
    ${setup}
    let values = []
    for file in ${JSON.stringify(files)}
      execute 'edit' fnameescape(file)
      call add(values, ${expression})
    endfor
    call writefile([json_encode(values)], 'values.json')
    qall!`;
  run(editor, ["-N", "-u", "NONE", "-i", "NONE", "-V1", "-es", "-S", write("script.vim", script)]);
  return JSON.parse(readFileSync(join(scratch, "values.json"), "utf8"));
}

const WOLFRAM = [
  '(* ::Package:: *)\n\nBeginPackage["A`"]',
  'Import["data.csv"]',
  "f[x_] := x^2",
  "x = 1",
  "#!/usr/bin/env wolframscript\n",
].map((text, index) => write(`wolfram${index}.wl`, text));
const TOUR = at("samples/valid/tour.wl");

const GROUPS = {
  kinds: { vim: "Kind", nvim: "keyword.type" },
  subjects: { vim: "Subject", nvim: "type.builtin" },
  fields: { vim: "Field", nvim: "property" },
  words: { vim: "Word", nvim: "constant.builtin" },
  functions: { vim: "Function", nvim: "function.builtin" },
  stages: { vim: "Stage", nvim: "function.builtin" },
  kernels: { vim: "Stage", nvim: "function.builtin" },
  units: { vim: "Unit", nvim: "type.builtin" },
};

for (const editor of Object.keys(EDITORS)) {
  test(`${editor} tells wlrun from Wolfram`, () => {
    const own = [...sources("../workloads"), TOUR, join(scratch, "new.wl")];
    const expected = [...own.map(() => "wlrun"), ...WOLFRAM.map(() => "mma")];
    assert.deepEqual(evaluate(editor, [...own, ...WOLFRAM], "&filetype"), expected);
  });

  test(`${editor} honours g:filetype_wl`, () => {
    for (const type of ["mma", "wlrun"]) {
      const setup = `let g:filetype_wl = '${type}'`;
      assert.deepEqual(evaluate(editor, [TOUR, WOLFRAM[0]], "&filetype", { setup }), [type, type]);
    }
  });

  test(`${editor} sets the buffer's options, and undoes them`, () => {
    const expression = "[&commentstring, &shiftwidth, execute('set filetype='), &shiftwidth]";
    assert.deepEqual(evaluate(editor, [TOUR], expression), [["# %s", 2, "", 8]]);
  });

  test(`${editor} highlights the samples`, () => {
    const files = ["tour", "strings", "quantities", "names"].map((name) => at(`samples/valid/${name}.wl`));
    snapshot(`${editor}.txt`, evaluate(editor, files, "Marked() + ['']").flat().join("\n"));
  });

  test(`${editor} highlights every word`, () => {
    const words = wordsInPlace();
    const [lines] = evaluate(editor, [write("words.wl", words.map(({ line }) => line).join("\n"))], "Marked()");
    words.forEach(({ list, word }, index) => {
      assert.ok(lines[index].includes(`«${GROUPS[list][editor]} ${word}»`), lines[index]);
    });
  });
}

test("nvim uses the syntax file until the parser is built", () => {
  assert.deepEqual(evaluate("nvim", [TOUR], "GroupAt(1, 1)", { paths: [at("vim"), at("nvim")] }), ["wlrunComment"]);
});

test("nvim finds the server's configuration", () => {
  const [{ cmd, filetypes }] = evaluate("nvim", [TOUR], "luaeval('vim.lsp.config.wlrun')");
  assert.deepEqual([cmd, filetypes], [["wlrun", "lsp"], ["wlrun"]]);
});
