import * as vscode from "vscode";
import { setWhenContext } from "../commands";
import type { Chats } from "./chats";

export function showStatusBar(chats: Chats): vscode.Disposable {
  const item = vscode.window.createStatusBarItem("status", vscode.StatusBarAlignment.Right);
  item.name = "bufmate";

  function update(): void {
    const [waiting] = chats.pendingApprovals.values();
    const mode = chats.status ? `bufmate: ${chats.status.mode}` : "bufmate";
    const queue = chats.pendingApprovals.size > 1 ? ` (${chats.pendingApprovals.size})` : "";
    const tasks = chats.status?.tasks?.length ? ` · ${chats.status.tasks.length} running` : "";
    if (waiting) item.text = `$(bell-dot) bufmate: waiting for you${queue}`;
    else if (chats.problem) item.text = "$(error) bufmate";
    else item.text = `${chats.isAnyWorking ? "$(loading~spin)" : "$(comment-discussion)"} ${mode}${tasks}`;
    item.tooltip = waiting?.title ?? chats.problem ?? chats.status?.summary;
    item.command = waiting ? "bufmate.chat.showApproval" : "bufmate.chat.open";
    item.backgroundColor = waiting && new vscode.ThemeColor("statusBarItem.warningBackground");
    setWhenContext("isWaiting", waiting !== undefined);
    setWhenContext("isWorking", chats.isAnyWorking);
  }

  update();
  item.show();
  return vscode.Disposable.from(item, chats.stateChanges.event(update));
}
