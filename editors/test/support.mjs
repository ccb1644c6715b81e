import assert from "node:assert/strict";
import { spawnSync } from "node:child_process";
import { mkdtempSync, readdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import process from "node:process";

export const at = (...parts) => join(import.meta.dirname, "..", ...parts);
export const read = (...parts) => readFileSync(at(...parts), "utf8");
export const updating = process.env.UPDATE_SNAPSHOTS === "1";

export const scratch = mkdtempSync(join(tmpdir(), "wlrun-editors-"));
process.on("exit", () => rmSync(scratch, { recursive: true }));

// The editors and tree-sitter must neither read nor change the user's own set-up.
const homes = ["CONFIG", "DATA", "STATE", "CACHE"].map((name) => [`XDG_${name}_HOME`, scratch]);
const env = { ...process.env, ...Object.fromEntries(homes), NO_COLOR: "1" };

export function attempt(command, args, cwd = scratch) {
  const result = spawnSync(command, args, { cwd, env, encoding: "utf8", timeout: 60_000 });
  assert.ifError(result.error);
  return result;
}

export function run(command, args, cwd) {
  const { status, stdout, stderr } = attempt(command, args, cwd);
  assert.equal(status, 0, `${command} ${args.join(" ")}\n${stdout}${stderr}`);
  return stdout;
}

export function write(name, text) {
  writeFileSync(join(scratch, name), text);
  return join(scratch, name);
}

export function sources(folder) {
  const names = readdirSync(at(folder), { recursive: true }).filter((name) => name.endsWith(".wl"));
  assert.ok(names.length > 0, `no files in ${folder}`);
  return names.sort().map((name) => at(folder, name));
}

export function snapshot(name, text) {
  if (updating) writeFileSync(at("test/snapshots", name), text);
  assert.equal(text, read("test/snapshots", name));
}

/** Snippets with their defaults filled in. */
export function snippets() {
  const expand = (body) => body.join("\n").replace(/\$\{\d+:([^}]*)\}/g, "$1");
  return Object.values(JSON.parse(read("vscode/snippets.json"))).map(({ prefix, body }) => [prefix, expand(body)]);
}

/** For each word of words.json: its list, the word, and source text with it in its place, before and after. */
export function wordsInPlace() {
  const places = {
    kinds: ["", " x {}"],
    subjects: ["rule x for ", " {}"],
    fields: ["", " = 1"],
    words: ["x = ", ""],
    functions: ["x = ", "(1)"],
    stages: ["x = y | ", ""],
    kernels: ["x = y | ", "(1)"],
    units: ["x = 1 ", ""],
  };
  return Object.entries(JSON.parse(read("words.json"))).flatMap(([list, words]) =>
    words.map((word) => ({ list, word, column: places[list][0].length, line: places[list].join(word) })),
  );
}
