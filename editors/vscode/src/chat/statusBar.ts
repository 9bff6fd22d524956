import * as vscode from "vscode";
import { setWhenContext } from "../commands";
import type { Approval } from "../protocol";
import { isDraft, MARKS, outcomeOf, tally, verdictOf } from "../review/draft";
import type { Chats } from "./chats";

function describe({ title, results = [], notes = [] }: Approval): string {
  const runs = results.map((result) => `${MARKS[verdictOf(result)]} ${result.command} · ${outcomeOf(result)}`);
  return [title, ...runs, ...notes].join("\n");
}

export function showStatusBar(chats: Chats): vscode.Disposable {
  const item = vscode.window.createStatusBarItem("status", vscode.StatusBarAlignment.Right);
  item.name = "bufmate";

  function update(): void {
    // Another chat's draft holds up nothing, and can wait for hours.
    const questions = [...chats.pendingApprovals.values()].filter((approval) => !isDraft(approval));
    const urgent = new Set([...chats.approvalsInView, ...questions]);
    const [waiting] = urgent;
    const elsewhere = chats.others.find(({ chatId }) => chatId === waiting?.chatId)?.title;
    const mode = chats.status ? `bufmate: ${chats.status.mode}` : "bufmate";
    const queue = urgent.size > 1 ? ` (${urgent.size})` : "";
    const drafts = chats.others.filter(({ state }) => state === "draft").length;
    const inOthers = drafts > 0 ? ` · ${drafts} to review in other chats` : "";
    const tasks = chats.status?.tasks?.length ? ` · ${chats.status.tasks.length} running` : "";
    if (waiting && isDraft(waiting) && !queue) item.text = `$(bell-dot) bufmate: draft to review · ${tally(waiting)}`;
    else if (waiting) item.text = `$(bell-dot) bufmate: waiting for you${queue}`;
    else if (chats.problem) item.text = "$(error) bufmate";
    else item.text = `${chats.isAnyWorking ? "$(loading~spin)" : "$(comment-discussion)"} ${mode}${tasks}${inOthers}`;
    item.tooltip = waiting
      ? [elsewhere ?? [], describe(waiting)].flat().join("\n")
      : (chats.problem ?? chats.status?.summary);
    item.command = waiting ? "bufmate.chat.showApproval" : "bufmate.chat.open";
    item.backgroundColor = waiting && new vscode.ThemeColor("statusBarItem.warningBackground");
    setWhenContext("isWaiting", waiting !== undefined);
    const isChecking = [...chats.pendingApprovals.values()].some(({ results }) => results?.some((it) => it.running));
    setWhenContext("isWorking", chats.isAnyWorking || isChecking);
  }

  update();
  item.show();
  return vscode.Disposable.from(item, chats.stateChanges.event(update));
}
