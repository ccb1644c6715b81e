import js from "@eslint/js";
import ts from "typescript-eslint";

export default [
  { ignores: ["vscode/dist", "zed/grammars"] },
  js.configs.recommended,
  ...ts.configs.strict,
  // tsc knows these files' globals.
  { files: ["tree-sitter/grammar.js"], rules: { "no-undef": "off" } },
];
