// Bundles the VS Code extension, and packs it as wlrun.vsix or as the file that the argument names.

import { readdirSync, readFileSync, writeFileSync } from "node:fs";
import { join, resolve } from "node:path";
import process from "node:process";
import { createVSIX } from "@vscode/vsce";
import { build } from "esbuild";

const root = join(import.meta.dirname, "..");
const extension = join(root, "vscode");

const { metafile } = await build({
  absWorkingDir: root,
  entryPoints: ["vscode/src/extension.ts"],
  outfile: "vscode/dist/extension.js",
  bundle: true,
  minify: true,
  metafile: true,
  platform: "node",
  target: "node20",
  external: ["vscode"],
});

// The bundled packages' licences ask that their text travels with them.
const packages = new Set(Object.keys(metafile.inputs).flatMap((file) => file.match(/.*node_modules\/[^/]+/) ?? []));
const licences = [...packages].sort().flatMap((folder) =>
  readdirSync(join(root, folder))
    .filter((file) => /^licen[cs]e/i.test(file))
    .map((file) => `${folder.split("/").at(-1)}\n\n${readFileSync(join(root, folder, file), "utf8")}`),
);
const own = `wlrun\n\n${readFileSync(join(root, "../LICENSE-MIT"), "utf8")}`;
writeFileSync(join(extension, "dist/LICENSES.txt"), [own, ...licences].join("\n\n"));

await createVSIX({
  cwd: extension,
  packagePath: resolve(process.argv[2] ?? join(root, "wlrun.vsix")),
  dependencies: false,
  allowMissingRepository: true,
  skipLicense: true,
});
