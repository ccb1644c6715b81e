import assert from "node:assert/strict";
import { cpSync, existsSync, readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { at, attempt, read, run, scratch, snippets, sources, updating, write } from "./support.mjs";

/** Other versions write a different parser.c for the same grammar. */
const GENERATOR = "0.26.7";
const GRAMMAR = at("tree-sitter");

/** The files that have an ERROR or a MISSING node. */
function rejected(files) {
  const { stdout, stderr, status } = attempt("tree-sitter", ["parse", "--quiet", ...files], GRAMMAR);
  const reported = stdout.split("\n").map((line) => line.split("\t")[0].trim());
  const found = files.filter((file) => reported.includes(file));
  assert.equal(status === 0, found.length === 0, stdout + stderr);
  return found;
}

test("the generated parser is current", (context) => {
  for (const file of ["grammar.js", "tree-sitter.json"]) cpSync(join(GRAMMAR, file), join(scratch, "copy", file));
  run("tree-sitter", ["generate"], join(scratch, "copy"));
  const isGenerator = run("tree-sitter", ["--version"]).split(/\s/)[1] === GENERATOR;
  if (!isGenerator) context.diagnostic(`parser.c is compared only under tree-sitter ${GENERATOR}`);
  for (const file of isGenerator ? ["grammar.json", "node-types.json", "parser.c"] : ["grammar.json"]) {
    const fresh = readFileSync(join(scratch, "copy/src", file), "utf8");
    assert.ok(fresh === read("tree-sitter/src", file), `${file} is stale: run \`npm run parser\``);
  }
});

test("the corpus has the expected trees", () => {
  run("tree-sitter", updating ? ["test", "--update"] : ["test"], GRAMMAR);
});

test("valid samples, bundled workloads and examples parse", () => {
  const folders = ["samples/valid", "../workloads", "../examples"].filter((folder) => existsSync(at(folder)));
  assert.deepEqual(rejected(folders.flatMap(sources)), []);
});

test("invalid samples do not parse", () => {
  const files = sources("samples/invalid");
  assert.deepEqual(rejected(files), files);
});

test("snippets parse", () => {
  const files = snippets().map(([prefix, text]) => write(`${prefix}.wl`, prefix === "match" ? `x = ${text}` : text));
  assert.deepEqual(rejected(files), []);
});

for (const folder of ["nvim/queries/wlrun", "helix/queries/wlrun", "zed/languages/wlrun"]) {
  for (const name of readdirSync(at(folder)).filter((name) => name.endsWith(".scm"))) {
    test(`${folder}/${name} compiles and captures`, () => {
      assert.match(run("tree-sitter", ["query", at(folder, name), at("samples/valid/tour.wl")], GRAMMAR), /capture:/);
    });
  }
}

test("no node has two highlights, since editors differ in which they prefer", () => {
  for (const file of sources("samples/valid")) {
    const out = run("tree-sitter", ["query", "--captures", at("nvim/queries/wlrun/highlights.scm"), file], GRAMMAR);
    const ranges = [...out.matchAll(/capture: \d+ - [a-z][\w.]*, (start: .*?, end: .*?\))/g)].map((match) => match[1]);
    assert.deepEqual(ranges, [...new Set(ranges)], file);
    assert.ok(ranges.length > 0 || file.endsWith("empty.wl"), file);
  }
});
