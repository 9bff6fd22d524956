import { execFile } from "node:child_process";
import * as vscode from "vscode";
import { messageOf } from "../commands";
import type { Connection } from "./connection";
import { locateServer } from "./locate";
import { serverPath } from "./settings";

const TIMEOUT_MS = 3000;

/** Opens the server's diagnostic log, or the newest one if the server is gone or hangs. */
export async function openLog(server: Connection, extensionFolder: string): Promise<void> {
  const path = (await ofRunningServer(server)) ?? (await newest(extensionFolder));
  await vscode.window.showTextDocument(vscode.Uri.file(path));
  await vscode.commands.executeCommand("cursorBottom");
}

async function ofRunningServer(server: Connection): Promise<string | undefined> {
  if (!server.isRunning) return undefined;
  // The language client registers this command, and sends it as `workspace/executeCommand`.
  const reply = vscode.commands.executeCommand<{ path?: string | null } | null>("bufmate.openLog");
  const silence = new Promise<undefined>((resolve) => setTimeout(() => resolve(undefined), TIMEOUT_MS));
  try {
    return (await Promise.race([reply, silence]))?.path ?? undefined;
  } catch (error) {
    server.log.warn(messageOf(error));
    return undefined;
  }
}

async function newest(extensionFolder: string): Promise<string> {
  const program = await locateServer(serverPath(), extensionFolder);
  return new Promise((resolve, reject) => {
    execFile(program, ["logs", "--path"], { timeout: TIMEOUT_MS }, (error, stdout, stderr) => {
      if (error) reject(new Error(stderr.trim() || error.message));
      else resolve(stdout.trim());
    });
  });
}
