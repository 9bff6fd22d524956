import * as vscode from "vscode";
import { MessageType, type ShowMessageParams } from "vscode-languageclient/node";
import { reportError, withoutLinks } from "../commands";
import { firesWithin } from "../editor/wait";
import type { Connection } from "../server/connection";
import type { Chats } from "./chats";
import type { ChatView } from "./view";

const QUESTION_TIMEOUT_MS = 5000;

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

/** For a question that the user's own command may raise. With no chat on show, the server puts it in another. */
export async function showNextQuestion(server: Connection, chats: Chats, view: ChatView): Promise<void> {
  if (!(await firesWithin(QUESTION_TIMEOUT_MS, server.chatEvents.event, ({ type }) => type === "approvalRequested")))
    return;
  const question = chats.approvalsInView.at(-1);
  if (question) await Promise.all([view.reveal(), question.chatId === chats.chatId || chats.resume(question.chatId)]);
}
