import { createHash } from "node:crypto";
import { mkdirSync, readFileSync, renameSync, writeFileSync } from "node:fs";
import * as path from "node:path";
import * as vscode from "vscode";
import { messageOf } from "../commands";

/**
 * Which chat a window shows when it opens. Windows on one folder share this, so each writes its own again as it
 * closes, and a reload finds that. It is a file because VS Code's storage takes no writes by then.
 */
export class LastChat {
  private readonly file: string;
  /** Empty after New Chat, and unset until this window has chosen. */
  private own: string | undefined;

  constructor(
    extension: vscode.ExtensionContext,
    private readonly log: vscode.LogOutputChannel,
  ) {
    const workspace = vscode.workspace.workspaceFile ?? vscode.workspace.workspaceFolders?.[0]?.uri;
    const name = createHash("sha256")
      .update(workspace?.toString() ?? "")
      .digest("hex");
    this.file = path.join(extension.globalStorageUri.fsPath, "last-chats", name);
  }

  get(): string | undefined {
    try {
      return readFileSync(this.file, "utf8") || undefined;
    } catch {
      return undefined;
    }
  }

  set(chatId: string | undefined): void {
    this.own = chatId ?? "";
    this.save();
  }

  save(): void {
    if (this.own === undefined) return;
    try {
      mkdirSync(path.dirname(this.file), { recursive: true });
      // The window that a reload opens may read it meanwhile.
      const written = `${this.file}.${process.pid}`;
      writeFileSync(written, this.own);
      renameSync(written, this.file);
    } catch (error) {
      this.log.warn(`Cannot remember the chat: ${messageOf(error)}`);
    }
  }
}
