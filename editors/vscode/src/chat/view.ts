import * as vscode from "vscode";
import { messageOf, reportError } from "../commands";
import { currentContext, describeContext } from "../editor/context";
import { openLink, resolveLink } from "../editor/links";
import type { Context } from "../protocol";
import type { Hunks } from "../review/hunks";
import type { Proposals } from "../review/proposals";
import type { Connection } from "../server/connection";
import { withoutWholeTexts, type Chats } from "./chats";
import { VIEW_COMMANDS, type FocusTarget, type Host, type ToHost, type ToView } from "./messages";

const VIEW_ID = "bufmate.chat";

/** The extension's side of the chat's webview. */
export class ChatView implements vscode.WebviewViewProvider, vscode.Disposable {
  private view: vscode.WebviewView | undefined;
  private isReady = false;
  private focusWhenReady: FocusTarget | undefined;
  /** From a code action. It stands in for the editor's until it is sent or the selection moves. */
  private pinnedContext: Context | undefined;
  private postedState = "";
  private postedHunks = "";

  private readonly listeners = vscode.Disposable.from(
    vscode.window.registerWebviewViewProvider(VIEW_ID, this, { webviewOptions: { retainContextWhenHidden: true } }),
    this.chats.switches.event(() => this.postChat()),
    this.chats.additions.event((event) => this.post({ type: "event", event })),
    this.chats.stateChanges.event(() => this.postState()),
    this.hunks.changes.event(() => this.postState()),
    this.hunks.changes.event(() => this.postProposed()),
    vscode.languages.onDidChangeDiagnostics(() => this.postState()),
    vscode.window.onDidChangeActiveTextEditor(() => this.pin(undefined)),
    vscode.window.onDidChangeTextEditorSelection(() => this.pin(undefined)),
  );

  private readonly host: Host = {
    ready: async () => {
      this.isReady = true;
      this.postedState = this.postedHunks = "";
      this.postProposed();
      this.postChat();
      this.postState();
      if (this.focusWhenReady) await this.focus(this.focusWhenReady);
    },
    send: async ({ text, images = [], withContext, replaces }) => {
      const attached = images.length > 0 ? images.map(({ name, data }) => ({ name, data })) : undefined;
      try {
        await this.chats.send(text, withContext ? this.nextContext() : undefined, { images: attached, replaces });
      } catch (error) {
        return messageOf(error);
      }
      this.pin(undefined);
      return undefined;
    },
    noteUnsentText: (hasText) => Promise.resolve(void (this.chats.hasUnsentText = hasText)),
    history: async () => (await this.server.request("chat/history", {})).prompts,
    stopTask: (id) => this.chats.send(`/tasks stop ${id}`),
    showTask: (id) => this.chats.send(`/tasks ${id}`),
    actOnChat: (chatId, action) => this.chats.act(chatId, action),
    leaveOut: (part) => {
      const target = "path" in part ? { uri: vscode.Uri.file(part.path).toString() } : part;
      return this.server.request("review/decide", { decision: "reject", ...target });
    },
    complete: (text) => this.server.request("chat/complete", { text }).catch(() => ({ replace: "", items: [] })),
    answer: (answer) => this.server.request("approval/answer", answer),
    showProposal: (approvalId) => this.proposals.reveal(approvalId),
    editInDraft: async (approvalId, path) => {
      const review = this.chats.pendingApprovals.get(approvalId);
      if (!review) throw new Error("This draft is no longer waiting.");
      await this.proposals.editInDraft(review.chatId, path);
    },
    openOutput: (path) => this.openOutput(path),
    revert: (turnId) => this.chats.revert(turnId),
    isFile: async (link) => (await resolveLink(link)) !== undefined,
    openFile: (link) => this.openFile(link),
    run: async (command) => {
      if (VIEW_COMMANDS.includes(command)) await vscode.commands.executeCommand(`bufmate.${command}`);
    },
  };

  constructor(
    private readonly extensionUri: vscode.Uri,
    private readonly server: Connection,
    private readonly chats: Chats,
    private readonly hunks: Hunks,
    private readonly proposals: Proposals,
  ) {}

  dispose(): void {
    this.listeners.dispose();
  }

  resolveWebviewView(view: vscode.WebviewView): void {
    this.view = view;
    this.isReady = false;
    const assets = vscode.Uri.joinPath(this.extensionUri, "dist");
    view.webview.options = { enableScripts: true, enableForms: false, localResourceRoots: [assets] };
    view.webview.html = page(view.webview, assets);
    view.webview.onDidReceiveMessage((call: ToHost) => this.serve(call));
    view.onDidDispose(() => {
      if (this.view === view) this.view = undefined;
    });
  }

  /** Only for what the user just asked for. */
  async focus(target: FocusTarget): Promise<void> {
    const isReady = this.view !== undefined && this.isReady;
    this.focusWhenReady = isReady ? undefined : target;
    await vscode.commands.executeCommand(`${VIEW_ID}.focus`);
    if (isReady) this.post({ type: "focus", target });
  }

  async reveal(): Promise<void> {
    if (this.view) this.view.show(true);
    else await vscode.commands.executeCommand(`${VIEW_ID}.focus`, { preserveFocus: true });
  }

  pin(context: Context | undefined): void {
    this.pinnedContext = context;
    this.postState();
  }

  /** A file that exists only in a draft has no buffer, but it has a diff. */
  private async openFile(link: string): Promise<void> {
    const pending = [...this.chats.pendingApprovals.values()];
    const proposal = pending.find(({ files }) => files?.some(({ path, newPath }) => (newPath ?? path) === link));
    if (proposal && !(await resolveLink(link))) await this.proposals.reveal(proposal.approvalId);
    else await openLink(link);
  }

  /** The file lies outside the workspace, so the view may name only one that the server has named. */
  private async openOutput(path: string): Promise<void> {
    const questions = [...this.chats.pendingApprovals.values(), ...this.chats.events];
    const isKnown = questions.some((one) => "results" in one && one.results?.some(({ output }) => output === path));
    if (!isKnown) throw new Error("That output is gone.");
    await vscode.window.showTextDocument(vscode.Uri.file(path));
  }

  private nextContext(): Context | undefined {
    return this.pinnedContext ?? currentContext();
  }

  private async serve({ id, method, args }: ToHost): Promise<void> {
    try {
      const result = await (this.host[method] as (...args: unknown[]) => Promise<unknown>)(...args);
      this.post({ type: "reply", id, result });
    } catch (error) {
      reportError(error);
      this.post({ type: "reply", id, failed: true });
    }
  }

  private post(message: ToView): void {
    if (this.isReady) void this.view?.webview.postMessage(message);
  }

  private postChat(): void {
    const { events, isWorking, chatId } = this.chats;
    const pending = [...this.chats.pendingApprovals.values()].filter((approval) => approval.chatId === chatId);
    this.post({ type: "chat", chatId, events, working: isWorking, pendingApprovals: pending.map(withoutWholeTexts) });
  }

  /** The list also changes with every line that the user types, which the cards do not care about. */
  private postProposed(): void {
    const proposed = this.hunks.all.filter((hunk) => hunk.state === "proposed");
    const ids = proposed.map(({ id }) => id).join();
    if (ids === this.postedHunks) return;
    this.postedHunks = ids;
    const hunks = proposed.map((hunk) => ({ ...hunk, path: vscode.Uri.parse(hunk.uri).fsPath }));
    this.post({ type: "proposed", hunks });
  }

  private postState(): void {
    if (!this.view) return;
    const { isWorking, status, problem, pendingApprovals, chatId, others } = this.chats;
    // The banner's "Keep all" would also approve an edit that is only proposed.
    const landed = this.hunks.all.every((hunk) => hunk.state === "landed") ? this.hunks.all : [];
    const changes = { hunks: landed.length, files: new Set(landed.map((hunk) => hunk.uri)).size };
    const state = {
      working: isWorking,
      status,
      problem,
      changes,
      chatId,
      otherChats: others,
      context: describeContext(this.nextContext()),
    };
    const waiting = pendingApprovals.size;
    const posted = JSON.stringify([state, waiting]);
    if (posted === this.postedState) return;
    this.postedState = posted;
    this.view.title = status?.title || "Chat";
    this.view.badge = { value: waiting, tooltip: waiting > 0 ? "Waiting for you" : "" };
    this.post({ type: "state", state });
  }
}

function page(webview: vscode.Webview, assets: vscode.Uri): string {
  const nonce = crypto.randomUUID();
  const asset = (name: string) => webview.asWebviewUri(vscode.Uri.joinPath(assets, name)).toString();
  const policy = `default-src 'none'; base-uri 'none'; form-action 'none'; img-src data:; style-src ${webview.cspSource}; script-src 'nonce-${nonce}'`;
  return `<!DOCTYPE html>
<html lang="en">
  <head>
    <meta charset="utf-8">
    <meta http-equiv="Content-Security-Policy" content="${policy}">
    <link rel="stylesheet" href="${asset("style.css")}">
    <title>bufmate chat</title>
  </head>
  <body><script nonce="${nonce}" src="${asset("main.js")}"></script></body>
</html>`;
}
