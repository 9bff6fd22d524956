import * as vscode from "vscode";
import type { Chats } from "../chat/chats";
import { registerCommands, reportError, setWhenContext } from "../commands";
import { currentEditor, contextOf } from "../editor/context";
import type { Context, Decision, EventParams, SendResult } from "../protocol";
import type { Connection } from "../server/connection";

export interface Rewrite extends SendResult {
  uri: vscode.Uri;
  /** Whole lines, which follow the user's typing. */
  first: number;
  last: number;
  approvalId?: string;
}

/** Rewrites lines in place. It is a turn of the chat, but needs no chat on screen. */
export class Rewrites implements vscode.Disposable {
  readonly changes = new vscode.EventEmitter<void>();
  current: Rewrite | undefined;
  private lastInstruction = "";

  private readonly listeners = vscode.Disposable.from(
    this.server.chatEvents.event((event) => this.receive(event)),
    this.server.stateChanges.event(() => this.set(undefined)),
    vscode.workspace.onDidChangeTextDocument((change) => this.follow(change)),
    registerCommands({
      promptRewrite: ({ context }: { context?: Context } = {}) => this.start(context),
      "rewrite.start": () => this.start(undefined),
      "rewrite.followUp": () => this.start(this.currentContext()),
      "rewrite.accept": () => this.answer("once"),
      "rewrite.reject": () => this.answer("deny"),
    }),
  );

  constructor(
    private readonly server: Connection,
    private readonly chats: Chats,
  ) {}

  dispose(): void {
    this.listeners.dispose();
  }

  private async start(given: Context | undefined): Promise<void> {
    const editor = currentEditor();
    const context = given ?? (editor && contextOf(editor.document.uri, editor.selection));
    if (!context?.uri || !context.selection) throw new Error("Open a file, and select the lines to rewrite.");
    const { start, end } = context.selection;
    const [first, last] = [start.line, end.character === 0 ? Math.max(end.line - 1, start.line) : end.line];
    const instruction = await vscode.window.showInputBox({
      title: first === last ? `Rewrite line ${first + 1}` : `Rewrite lines ${first + 1}–${last + 1}`,
      placeHolder: "What should change?",
      value: this.lastInstruction,
    });
    if (!instruction?.trim()) return;
    // It is offered again if the server refuses it.
    this.lastInstruction = instruction;
    const turn = await this.server.execute<SendResult>("rewrite", instruction.trim(), context);
    this.lastInstruction = "";
    this.set({ ...turn, uri: vscode.Uri.parse(context.uri), first, last });
    await this.chats.adopt(turn.chatId);
  }

  private currentContext(): Context | undefined {
    const { current } = this;
    return current && contextOf(current.uri, new vscode.Range(current.first, 0, current.last + 1, 0));
  }

  private async answer(decision: Decision): Promise<void> {
    const approvalId = this.current?.approvalId;
    if (!approvalId) throw new Error("No rewrite is waiting.");
    await this.server.request("approval/answer", { approvalId, decision });
  }

  private receive(event: EventParams): void {
    const { current } = this;
    if (event.chatId !== current?.chatId) return;
    if (event.type === "approvalRequested" && event.kind === "edit") {
      this.set({ ...current, approvalId: event.approvalId });
    } else if (event.type === "approvalResolved" && event.approvalId === current.approvalId) {
      this.set({ ...current, approvalId: undefined });
    } else if (event.type === "turnEnded" && event.turnId === current.turnId) {
      this.set(undefined);
      if (event.problem === "noModel") offerModel().catch(reportError);
      else if (event.message && event.outcome !== "cancelled") reportError(event.message);
    }
  }

  private follow({ document, contentChanges }: vscode.TextDocumentChangeEvent): void {
    if (!this.current || document.uri.toString() !== this.current.uri.toString()) return;
    let { first, last } = this.current;
    for (const { range, text } of contentChanges) {
      const added = text.split("\n").length - 1 - (range.end.line - range.start.line);
      if (range.start.line <= last) last += added;
      if (range.end.isBeforeOrEqual(new vscode.Position(first, 0))) first += added;
      else first = Math.min(first, range.start.line);
      last = Math.max(first, last);
    }
    if (first !== this.current.first || last !== this.current.last) this.set({ ...this.current, first, last });
  }

  private set(rewrite: Rewrite | undefined): void {
    this.current = rewrite;
    setWhenContext("rewriteWaitsIn", rewrite?.approvalId ? [rewrite.uri.fsPath] : []);
    this.changes.fire();
  }
}

async function offerModel(): Promise<void> {
  const steps = { "Set API Key": "bufmate.key.set", "Choose a Model": "bufmate.chat.model" };
  const labels = Object.keys(steps) as (keyof typeof steps)[];
  const chosen = await vscode.window.showInformationMessage("bufmate needs a model.", ...labels);
  if (chosen) await vscode.commands.executeCommand(steps[chosen]);
}
