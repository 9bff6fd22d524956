import * as vscode from "vscode";
import { messageOf } from "../commands";
import type { ChatAction, ChatState, ChatSummary } from "../protocol";
import type { Connection } from "../server/connection";
import { labelOf } from "./actions";
import type { Chats } from "./chats";

type NamedChat = Pick<ChatSummary, "chatId" | "title">;

const BUTTONS = [
  { action: "rename", tooltip: "Rename", iconPath: new vscode.ThemeIcon("edit") },
  { action: "export", tooltip: "Export as Markdown", iconPath: new vscode.ThemeIcon("export") },
  { action: "delete", tooltip: "Delete", iconPath: new vscode.ThemeIcon("trash") },
] as const;

const ICONS: Record<ChatState | ChatAction, string> = {
  running: "loading~spin",
  waiting: "bell-dot",
  draft: "git-pull-request-draft",
  failed: "error",
  idle: "comment-discussion",
  open: "arrow-right",
  stop: "debug-stop",
  accept: "check",
  discard: "discard",
  adapt: "reply",
};

type Action = ChatAction | (typeof BUTTONS)[number]["action"];

interface Choice {
  chat: ChatSummary;
  action: Action;
}

/** The project's stored chats. */
export class History {
  constructor(
    private readonly server: Connection,
    private readonly chats: Chats,
  ) {}

  /** Whether the user resumed a chat. */
  async browse(): Promise<boolean> {
    const choice = await this.pick((await this.server.request("chat/list", {})).chats);
    if (!choice) return false;
    const { chat, action } = choice;
    if (action === "rename" || action === "export" || action === "delete") await this[action](chat);
    else await this.chats.act(chat.chatId, action);
    return action === "open" || action === "accept";
  }

  async current(): Promise<NamedChat> {
    const chatId = this.chats.requireChat();
    const { chats } = await this.server.request("chat/list", {});
    return chats.find((chat) => chat.chatId === chatId) ?? { chatId, title: "" };
  }

  async rename({ chatId, title }: NamedChat): Promise<void> {
    const chosen = await vscode.window.showInputBox({ placeHolder: "The chat's new title", value: title });
    if (!chosen?.trim()) return;
    await this.server.request("chat/rename", { chatId, title: chosen.trim() });
    await this.chats.refreshStatus();
  }

  async export({ chatId }: NamedChat): Promise<void> {
    const { markdown } = await this.server.request("chat/export", { chatId });
    await vscode.window.showTextDocument(
      await vscode.workspace.openTextDocument({ language: "markdown", content: markdown }),
    );
  }

  async delete({ chatId, title }: NamedChat): Promise<void> {
    const options = { modal: true, detail: title };
    if (!(await vscode.window.showWarningMessage("Delete this chat for good?", options, "Delete"))) return;
    try {
      await this.server.request("chat/delete", { chatId });
    } catch (error) {
      // Only the server knows whether a chat that is not open has a draft.
      if (!messageOf(error).includes("this chat has a draft")) throw error;
      const question = "This chat has a draft, which cannot be restored afterwards. Delete both?";
      if (!(await vscode.window.showWarningMessage(question, options, "Delete Both"))) return;
      await this.server.request("chat/delete", { chatId, withDraft: true });
    }
    if (chatId === this.chats.chatId) await this.chats.startNew();
  }

  private pick(chats: ChatSummary[]): Promise<Choice | undefined> {
    const picker = vscode.window.createQuickPick<vscode.QuickPickItem & { chat: ChatSummary }>();
    picker.placeholder = chats.length > 0 ? "Resume a chat" : "This project has no chats yet";
    picker.items = chats.map((chat) => {
      const updated = new Date(chat.updated).toLocaleString(undefined, { dateStyle: "medium", timeStyle: "short" });
      const description = chat.chatId === this.chats.chatId ? `${updated} · current` : updated;
      const own = chat.actions.filter((action) => action !== "open");
      const buttons = own.map((action) => ({
        action,
        tooltip: labelOf(action, chat),
        iconPath: new vscode.ThemeIcon(ICONS[action]),
      }));
      const [label, iconPath] = [chat.title || "Untitled", new vscode.ThemeIcon(ICONS[chat.state])];
      return { chat, label, iconPath, description, detail: chat.summary, buttons: [...buttons, ...BUTTONS] };
    });
    return new Promise<Choice | undefined>((resolve) => {
      picker.onDidAccept(() =>
        resolve(picker.selectedItems[0] && { chat: picker.selectedItems[0].chat, action: "open" }),
      );
      picker.onDidTriggerItemButton(({ item, button }) => {
        resolve({ chat: item.chat, action: (button as vscode.QuickInputButton & { action: Action }).action });
      });
      picker.onDidHide(() => resolve(undefined));
      picker.show();
    }).finally(() => picker.dispose());
  }
}
