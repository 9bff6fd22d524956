import * as vscode from "vscode";
import { showAnnouncements, showNextQuestion } from "./chat/announcements";
import { Chats } from "./chat/chats";
import { registerChatCommands } from "./chat/commands";
import { LastChat } from "./chat/lastChat";
import { showStatusBar } from "./chat/statusBar";
import { ChatView } from "./chat/view";
import { registerCommands, withoutLinks } from "./commands";
import { Diagnostics } from "./editor/diagnostics";
import { registerReviewCommands } from "./review/commands";
import { registerDraftCommands } from "./review/draftCommands";
import { labelDraftCopies } from "./review/draftCopies";
import { Hunks } from "./review/hunks";
import { showMarks } from "./review/marks";
import { Proposals } from "./review/proposals";
import { showRewrite } from "./rewrite/progress";
import { Rewrites } from "./rewrite/rewrites";
import { Connection } from "./server/connection";
import { removeKey, setKey } from "./server/keys";
import { openLog } from "./server/log";
import { askForAddress, needsRestart, openSettings } from "./server/settings";

let connection: Connection | undefined;
let lastChat: LastChat | undefined;

export function activate(extension: vscode.ExtensionContext): void {
  const diagnostics = new Diagnostics();
  const server = (connection = new Connection(extension, diagnostics));
  lastChat = new LastChat(extension, server.log);
  const chats = new Chats(server, lastChat);
  const hunks = new Hunks(server);
  const proposals = new Proposals(server, chats);
  const rewrites = new Rewrites(server, chats);
  const view = new ChatView(extension.extensionUri, server, chats, hunks, proposals);

  async function openConfig(): Promise<void> {
    const { path } = await server.execute<{ path: string }>("openSettings");
    await vscode.window.showTextDocument(vscode.Uri.file(path));
  }

  async function start(): Promise<void> {
    await server.restart();
    if (!server.problem) return;
    const chosen = vscode.window.showErrorMessage(withoutLinks(server.problem), "Open Settings");
    void chosen.then((choice) => choice && openSettings());
  }

  async function restartUnlessWorking(): Promise<void> {
    const question = "bufmate must restart to use this change, which stops what is running.";
    const isBusy = chats.isAnyWorking || chats.status?.tasks?.length;
    if (!isBusy || (await vscode.window.showInformationMessage(question, "Restart"))) await start();
  }

  extension.subscriptions.push(
    diagnostics,
    server.notebooks,
    proposals,
    rewrites,
    view,
    showStatusBar(chats),
    showAnnouncements(server, chats, view),
    showMarks(hunks, rewrites),
    showRewrite(rewrites),
    registerChatCommands(server, chats, view),
    labelDraftCopies(),
    registerDraftCommands(server, chats, proposals, view),
    registerReviewCommands(server, hunks, proposals, () => showNextQuestion(server, chats, view)),
    registerCommands({
      "key.set": () => setKey(extension.secrets),
      "key.remove": () => removeKey(extension.secrets),
      "server.restart": start,
      "server.log": () => server.log.show(),
      "log.open": () => openLog(server, extension.extensionPath),
      "server.settings": openSettings,
      "server.address": askForAddress,
      "server.config": openConfig,
    }),
    extension.secrets.onDidChange(restartUnlessWorking),
    vscode.workspace.onDidChangeConfiguration(async (change) => {
      if (!change.affectsConfiguration("bufmate")) return;
      await server.sendSettings();
      await (needsRestart(change) ? restartUnlessWorking() : chats.refreshStatus());
    }),
  );
  void start();
}

export async function deactivate(): Promise<void> {
  lastChat?.save();
  await connection?.stop();
}
