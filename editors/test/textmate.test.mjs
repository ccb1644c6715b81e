import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { basename } from "node:path";
import { test } from "node:test";
import oniguruma from "vscode-oniguruma";
import textmate from "vscode-textmate";
import { at, read, snapshot, sources, wordsInPlace } from "./support.mjs";

await oniguruma.loadWASM(readFileSync(at("node_modules/vscode-oniguruma/release/onig.wasm")));
const grammar = await new textmate.Registry({
  onigLib: Promise.resolve(oniguruma),
  loadGrammar: async () => JSON.parse(read("vscode/syntaxes/wlrun.tmLanguage.json")),
}).loadGrammar("source.wlrun");

function tokenize(text) {
  let state = textmate.INITIAL;
  return text.split(/\r?\n/).map((line) => {
    const { tokens, ruleStack } = grammar.tokenizeLine(line, state);
    state = ruleStack;
    const named = tokens.map(({ startIndex, endIndex, scopes }) => ({
      column: startIndex,
      text: line.slice(startIndex, endIndex),
      scopes: scopes.slice(1).join(" ").replaceAll(".wlrun", ""),
    }));
    return { line, tokens: named.filter(({ scopes }) => scopes), depth: ruleStack.depth };
  });
}

for (const file of sources("samples/valid")) {
  test(`tokens of ${basename(file)}`, () => {
    const lines = tokenize(readFileSync(file, "utf8")).filter(({ line }) => line);
    const shown = lines.flatMap(({ line, tokens }) => [
      `> ${line}\n`,
      ...tokens.map(({ text, scopes }) => `    ${text.padEnd(16)} ${scopes}\n`),
    ]);
    snapshot(`${basename(file, ".wl")}.textmate.txt`, shown.join(""));
  });
}

test("every word has its list's scope", () => {
  const scopes = {
    kinds: /^storage\.type$/,
    subjects: /^support\.type\.subject$/,
    fields: /^support\.type\.property-name$/,
    words: /^(support\.constant|constant\.language)$/,
    functions: /^support\.function$/,
    stages: /^support\.function\.stage$/,
    kernels: /^support\.function\.kernel$/,
    units: /^keyword\.other\.unit$/,
  };
  for (const { list, word, column, line } of wordsInPlace()) {
    const token = tokenize(line)[0].tokens.find((token) => token.column === column);
    assert.equal(token?.text, word, line);
    assert.match(token.scopes, scopes[list], line);
  }
});

test("bundled workloads have no illegal token, and leave no region open", () => {
  for (const file of sources("../workloads")) {
    const lines = tokenize(readFileSync(file, "utf8"));
    assert.ok(!lines.some(({ tokens }) => tokens.some(({ scopes }) => scopes.includes("invalid"))), file);
    assert.equal(lines.at(-1).depth, 1, file);
  }
});

test("an unclosed string ends with its line", () => {
  for (const text of ['a = "b', 'a = "{b', 'a = "{match b { _ => "c']) {
    assert.equal(tokenize(text)[0].depth, 1, text);
  }
});
