import { execFile } from "node:child_process";
import { homedir } from "node:os";
import * as path from "node:path";
import { promisify } from "node:util";
import { commands, type ExtensionContext, window, workspace } from "vscode";
import { LanguageClient } from "vscode-languageclient/node";

let client: LanguageClient | undefined;
/** Starts and stops take turns, so that quick changes of the setting leave one server. */
let queue: Promise<void> = Promise.resolve();

export function activate(context: ExtensionContext): Promise<void> {
  context.subscriptions.push(
    commands.registerCommand("wlrun.restart", restart),
    workspace.onDidChangeConfiguration((change) => (change.affectsConfiguration("wlrun.path") ? restart() : undefined)),
  );
  return restart();
}

export function deactivate(): Promise<void> {
  return (queue = queue.then(stop));
}

function restart(): Promise<void> {
  return (queue = queue.then(stop).then(start));
}

async function stop(): Promise<void> {
  // A server that has died cannot be stopped, and need not be.
  await client?.dispose().catch(() => undefined);
  client = undefined;
}

async function start(): Promise<void> {
  const command = program();
  const problem = await problemWith(command);
  if (problem !== undefined) {
    void offerSettings(problem);
    return;
  }
  const documentSelector = ["file", "untitled"].map((scheme) => ({ scheme, language: "wlrun" }));
  client = new LanguageClient("wlrun", "wlrun", { command, args: ["lsp"] }, { documentSelector });
  // The client reports its own failure to start.
  await client.start().catch(() => undefined);
}

function program(): string {
  const setting = workspace.getConfiguration("wlrun").get<string>("path")?.trim() || "wlrun";
  if (setting.startsWith("~/")) {
    return path.join(homedir(), setting.slice(2));
  }
  const isName = path.basename(setting) === setting;
  return isName ? setting : path.resolve(workspace.workspaceFolders?.[0]?.uri.fsPath ?? "", setting);
}

/** Asks first, because the client's own report of a missing program does not say what to do. */
async function problemWith(command: string): Promise<string | undefined> {
  try {
    await promisify(execFile)(command, ["lsp", "--help"], { timeout: 10_000 });
    return undefined;
  } catch (error) {
    const { code, message } = error as NodeJS.ErrnoException;
    return code === "ENOENT"
      ? `Cannot find "${command}". Install wlrun, or set wlrun.path to where it is. Highlighting works without it.`
      : `Cannot run "${command} lsp". Check wlrun.path, or update wlrun. ${message}`;
  }
}

async function offerSettings(problem: string): Promise<void> {
  if (await window.showErrorMessage(problem, "Open Settings")) {
    await commands.executeCommand("workbench.action.openSettings", "wlrun.path");
  }
}
