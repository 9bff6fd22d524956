import * as vscode from "vscode";
import { registerCommands } from "../commands";
import type { Context } from "../protocol";
import { isDraft } from "../review/draft";
import type { Connection } from "../server/connection";
import type { Chats } from "./chats";
import { History } from "./history";
import type { ChatView } from "./view";

export function registerChatCommands(server: Connection, chats: Chats, view: ChatView): vscode.Disposable {
  const history = new History(server, chats);

  /** Offers the server's completions of a slash command, and sends the chosen one. */
  async function choose(setting: "model" | "mode"): Promise<void> {
    const text = `/${setting} `;
    const { replace, items } = await server.request("chat/complete", { text });
    const choices = items.map(({ label, detail }) => ({ label, description: detail }));
    const another = { label: "Another model…", description: undefined };
    const picked = await vscode.window.showQuickPick(setting === "model" ? [...choices, another] : choices, {
      placeHolder: `Choose a ${setting} (now: ${chats.status?.[setting] ?? "none"})`,
    });
    const value =
      picked === another ? await vscode.window.showInputBox({ placeHolder: "PROVIDER/NAME" }) : picked?.label;
    if (value) await chats.send(text.slice(0, text.length - replace.length) + value.trim());
  }

  return registerCommands({
    prompt: async ({ text, context }: { text?: string; context?: Context } = {}) => {
      if (text) {
        await Promise.all([view.reveal(), chats.send(text, context)]);
      } else {
        await view.focus("prompt");
        view.pin(context);
      }
    },
    "chat.open": () => view.focus("prompt"),
    "chat.new": () => Promise.all([chats.startNew(), view.focus("prompt")]),
    "chat.stop": () => chats.stop(),
    "chat.model": () => choose("model"),
    "chat.mode": () => choose("mode"),
    "chat.revert": () => Promise.all([view.reveal(), chats.revert()]),
    "chat.redo": () => Promise.all([view.reveal(), chats.redo()]),
    "chat.save": () => Promise.all([view.reveal(), chats.send("/save")]),
    "chat.history": async () => {
      if (await history.browse()) await view.focus("prompt");
    },
    "chat.rename": async () => history.rename(await history.current()),
    "chat.export": async () => history.export(await history.current()),
    "chat.delete": async () => history.delete(await history.current()),
    "chat.showApproval": async () => {
      const pending = [...chats.pendingApprovals.values()];
      if (!pending[0]) throw new Error("Nothing is waiting for approval.");
      const first = pending.find((approval) => !isDraft(approval)) ?? pending[0];
      if (!pending.some(({ chatId }) => chatId === chats.chatId)) await chats.resume(first.chatId);
      await view.focus("approval");
    },
  });
}
