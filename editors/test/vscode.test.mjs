import assert from "node:assert/strict";
import { chmodSync } from "node:fs";
import { createRequire } from "node:module";
import { join } from "node:path";
import process from "node:process";
import { test } from "node:test";
import { compileFunction } from "node:vm";
import { transform } from "esbuild";
import { at, read, run, scratch, write } from "./support.mjs";

const require = createRequire(import.meta.url);
const { code } = await transform(read("vscode/src/extension.ts"), { loader: "ts", format: "cjs" });

/** Activates the extension with stand-ins for VS Code and the language client, which record what it does. */
async function activate(path) {
  const editor = { path, events: [], errors: [], commands: {} };
  const modules = {
    vscode: {
      commands: { registerCommand: (name, action) => (editor.commands[name] = action) },
      window: { showErrorMessage: async (message) => void editor.errors.push(message) },
      workspace: {
        workspaceFolders: [{ uri: { fsPath: scratch } }],
        getConfiguration: () => ({ get: () => editor.path }),
        onDidChangeConfiguration: (listener) => (editor.changed = listener),
      },
    },
    "vscode-languageclient/node": {
      LanguageClient: class {
        constructor(_id, _name, { command, args }) {
          this.line = [command, ...args].join(" ");
        }
        start = async () => editor.events.push(this.line);
        dispose = async () => editor.events.push("stop");
      },
    },
  };
  const module = {};
  compileFunction(code, ["module", "require"])(module, (name) => modules[name] ?? require(name));
  await module.exports.activate({ subscriptions: [] });
  return Object.assign(editor, module.exports);
}

function program(name, status) {
  const file = write(name, `#!/bin/sh\nexit ${status}\n`);
  chmodSync(file, 0o755);
  return file;
}

test("the client starts `wlrun lsp`, and one server at a time", async () => {
  const server = `${program("wlrun", 0)} lsp`;
  const editor = await activate("./wlrun");
  await Promise.all([editor.commands["wlrun.restart"](), editor.deactivate()]);
  assert.deepEqual(editor.events, [server, "stop", server, "stop"]);
  assert.deepEqual(editor.errors, []);
});

test("a missing program is explained, and a new setting takes effect", async () => {
  const editor = await activate("no-such-wlrun");
  assert.match(editor.errors[0], /Cannot find "no-such-wlrun".*wlrun\.path/);
  assert.deepEqual(editor.events, []);

  editor.path = program("found", 0);
  await editor.changed({ affectsConfiguration: (name) => name === "wlrun.path" });
  assert.deepEqual(editor.events, [`${editor.path} lsp`]);
});

test("a program without a server is explained", async () => {
  const editor = await activate(program("old", 2));
  assert.match(editor.errors[0], /Cannot run ".*old lsp"/);
  assert.deepEqual(editor.events, []);
});

test("the .vsix holds every file that the manifest names", async () => {
  const vsix = join(scratch, "wlrun.vsix");
  run(process.execPath, [at("scripts/package.mjs"), vsix]);
  const files = await require("@vscode/vsce/out/zip").readZip(vsix, () => true);
  const held = (path) => files.get(join("extension", path).toLowerCase())?.toString();

  const { main, contributes } = JSON.parse(held("package.json"));
  const { grammars, snippets, languages } = contributes;
  for (const path of [grammars[0].path, snippets[0].path, languages[0].configuration]) {
    assert.deepEqual(JSON.parse(held(path)), JSON.parse(read("vscode", path)));
  }
  assert.match(held(main), /textDocument\/didOpen/);
  assert.doesNotMatch(held(main), /require\("vscode-languageclient/);
  assert.match(held("dist/LICENSES.txt"), /vscode-languageclient/);
});
