import * as vscode from "vscode";
import { MessageType, type ShowMessageParams } from "vscode-languageclient/node";
import { reportError, withoutLinks } from "../commands";
import type { Connection } from "../server/connection";
import type { Chats } from "./chats";
import type { ChatView } from "./view";

/** Shows what happens outside the chat on show, with a button for the chat that a message names. */
export function showAnnouncements(server: Connection, chats: Chats, view: ChatView): vscode.Disposable {
  async function show({ type, message }: ShowMessageParams): Promise<void> {
    const chatId = /\/resume ([\w-]+)$/.exec(message)?.[1];
    const [text, buttons] = [withoutLinks(message), chatId ? ["Resume Chat"] : []];
    const chosen = await (type <= MessageType.Warning
      ? vscode.window.showWarningMessage(text, ...buttons)
      : vscode.window.showInformationMessage(text, ...buttons));
    if (chosen && chatId) await Promise.all([view.reveal(), chats.resume(chatId)]);
  }

  return server.announcements.event((params) => show(params).catch(reportError));
}
