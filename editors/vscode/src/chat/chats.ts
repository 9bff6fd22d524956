import { setTimeout as sleep } from "node:timers/promises";
import * as vscode from "vscode";
import { messageOf } from "../commands";
import type {
  Approval,
  ChatAction,
  ChatEvent,
  ChatSummary,
  Context,
  EventParams,
  SendParams,
  Status,
} from "../protocol";
import type { Connection } from "../server/connection";
import type { LastChat } from "./lastChat";

const MAX_LIVE_OUTPUT = 20_000;
/** After a reload, the old window's server holds the chat until it has ended. */
const HANDOVER_DELAYS_MS = [500, 1000, 2000, 4000, 8000];

/** The chat on show, kept so that the view can be drawn again at any time, and what all chats are doing. */
export class Chats {
  /** Another chat is on show. */
  readonly switches = new vscode.EventEmitter<void>();
  /** An event of the chat on show. */
  readonly additions = new vscode.EventEmitter<ChatEvent>();
  readonly stateChanges = new vscode.EventEmitter<void>();

  readonly pendingApprovals = new Map<string, Approval & { chatId: string }>();
  chatId: string | undefined;
  events: ChatEvent[] = [];
  status: Status | undefined;
  hasUnsentText = false;

  private activeChats: ChatSummary[] = [];
  private statusProblem: string | undefined;
  private readonly workingChats = new Set<string>();
  private sending: Promise<unknown> = Promise.resolve();
  /** The last chat, while it cannot be opened and the user has not turned to another. */
  private awaitedChat: string | undefined;

  constructor(
    private readonly server: Connection,
    private readonly lastChat: LastChat,
  ) {
    this.chatId = lastChat.get();
    server.chatEvents.event((event) => this.receive(event));
    server.chatsToShow.event(({ chatId, unlessWriting }) => {
      if (unlessWriting && this.hasUnsentText) return;
      this.resume(chatId).catch((error: unknown) => server.log.error(messageOf(error)));
    });
    server.listChanges.event((chats) => {
      this.activeChats = chats;
      this.stateChanges.fire();
    });
    server.stateChanges.event(() => void this.followServer());
  }

  get isWorking(): boolean {
    return this.chatId !== undefined && this.workingChats.has(this.chatId);
  }

  get isAnyWorking(): boolean {
    return this.workingChats.size > 0;
  }

  /** The chats out of view that have work under way, or news. */
  get others(): ChatSummary[] {
    return this.activeChats.filter(({ chatId }) => chatId !== this.chatId);
  }

  /** Any other question waits until the user goes to its chat. */
  get approvalsInView(): (Approval & { chatId: string })[] {
    return [...this.pendingApprovals.values()].filter(({ chatId, inAnyChat }) => inAnyChat || chatId === this.chatId);
  }

  get problem(): string | undefined {
    return this.server.problem ?? this.statusProblem;
  }

  requireChat(): string {
    if (!this.chatId) throw new Error("This chat has no messages yet.");
    return this.chatId;
  }

  /** One at a time, so that a second message joins the chat that the first one starts. */
  send(text: string, context?: Context, rest?: Pick<SendParams, "images" | "replaces">): Promise<void> {
    this.awaitedChat = undefined;
    const sent = this.sending.then(async () => {
      const startsChat = !this.chatId;
      const { chatId } = await this.server.request("chat/send", { chatId: this.chatId, text, context, ...rest });
      if (startsChat && !this.chatId) this.select(chatId);
    });
    // If broken settings are the reason, the status says so too.
    this.sending = sent.catch(() => void this.refreshStatus());
    return sent;
  }

  /** The server has picked the chat for a turn, and may have started it. */
  async adopt(chatId: string): Promise<void> {
    if (!this.chatId) this.select(chatId);
    else if (this.chatId !== chatId) await this.resume(chatId);
  }

  /** The server stops the chat on show. If that is idle, it says which other chat it has stopped. */
  async stop(): Promise<void> {
    await this.server.execute("stop");
  }

  async act(chatId: string, action: ChatAction): Promise<void> {
    await (action === "open" ? this.resume(chatId) : this.server.execute("actOnChat", chatId, action));
  }

  /** A revert is a turn of the chat, so its events tell how it went. */
  async revert(turnId?: string): Promise<void> {
    await this.server.request("turn/revert", { chatId: this.requireChat(), turnId });
  }

  redo(): Promise<void> {
    this.requireChat();
    return this.send("/redo");
  }

  async startNew(): Promise<void> {
    const left = this.leave(this.chatId);
    this.select(undefined);
    await Promise.all([left, this.show([])]);
  }

  async resume(chatId: string): Promise<void> {
    const before = this.chatId;
    const chat = await this.server.request("chat/resume", { chatId });
    // The user may have gone to another chat meanwhile.
    if (this.chatId !== before) return this.chatId === chatId ? undefined : this.leave(chatId);
    // A scheduled turn may have started before the server sent us any events.
    const edge = chat.events.findLast(({ type }) => type === "turnStarted" || type === "turnEnded");
    if (edge?.type === "turnStarted") this.workingChats.add(chat.chatId);
    this.select(chat.chatId);
    await this.show(chat.events);
  }

  async refreshStatus(): Promise<void> {
    try {
      const { chatId } = this;
      const status = await this.server.request("chat/status", { chatId });
      // A chat that was started or resumed meanwhile reports its own.
      if (chatId === this.chatId) this.status = status;
      this.statusProblem = undefined;
    } catch (error) {
      this.statusProblem = this.server.isRunning ? messageOf(error) : undefined;
    }
    this.stateChanges.fire();
  }

  /** Lets the server close the chat, once that has no work under way. */
  private async leave(chatId: string | undefined): Promise<void> {
    if (chatId && this.server.isRunning) await this.server.request("chat/leave", { chatId });
  }

  private select(chatId: string | undefined): void {
    this.chatId = chatId;
    this.awaitedChat = undefined;
    this.lastChat.set(chatId);
  }

  private show(events: ChatEvent[]): Promise<void> {
    this.events = events;
    this.switches.fire();
    this.stateChanges.fire();
    return this.refreshStatus();
  }

  private async followServer(): Promise<void> {
    this.workingChats.clear();
    this.pendingApprovals.clear();
    this.activeChats = [];
    this.switches.fire();
    this.stateChanges.fire();
    if (!this.server.isRunning) return;
    if (!this.chatId) return this.refreshStatus();
    const { chatId } = this;
    await this.resume(chatId).catch(async (error: unknown) => {
      this.server.log.warn(`Cannot resume the last chat: ${messageOf(error)}`);
      if (!this.server.isRunning || this.chatId !== chatId) return;
      // Another window may have it open, and needs the stored id for its next reload.
      this.chatId = undefined;
      this.awaitedChat = chatId;
      await this.show([]);
      await this.awaitHandover(chatId);
    });
  }

  private async awaitHandover(chatId: string): Promise<void> {
    for (const delay of HANDOVER_DELAYS_MS) {
      await sleep(delay);
      if (this.awaitedChat !== chatId) return;
      await this.resume(chatId).catch((error: unknown) => this.server.log.debug(messageOf(error)));
    }
  }

  private receive(event: EventParams): void {
    const onShow = event.chatId === this.chatId;
    if (onShow) {
      const light =
        event.type === "approvalRequested" || event.type === "approvalChanged" ? withoutWholeTexts(event) : event;
      this.remember(light);
      this.additions.fire(light);
    }
    switch (event.type) {
      case "turnStarted":
        this.workingChats.add(event.chatId);
        break;
      case "turnEnded":
        this.workingChats.delete(event.chatId);
        break;
      case "approvalRequested":
        this.pendingApprovals.set(event.approvalId, event);
        break;
      case "approvalChanged":
        if (!this.pendingApprovals.has(event.approvalId)) return;
        this.pendingApprovals.set(event.approvalId, { ...event, type: "approvalRequested" });
        break;
      case "approvalResolved":
        this.pendingApprovals.delete(event.approvalId);
        break;
      case "status":
        if (!onShow) return;
        this.status = event;
        this.statusProblem = undefined;
        break;
      case "chatSwitched":
        if (onShow) this.resume(event.to).catch((error: unknown) => this.server.log.error(messageOf(error)));
        return;
      default:
        return;
    }
    this.stateChanges.fire();
  }

  /** Joins the pieces of a stream, so that a long chat stays a short list. */
  private remember(event: ChatEvent): void {
    if (event.type === "waiting") return;
    const last = this.events.at(-1);
    if ((event.type === "text" || event.type === "reasoning") && last?.type === event.type) {
      last.text += event.text;
    } else if (event.type === "toolOutput" && last?.type === event.type && last.callId === event.callId) {
      last.text = (last.text + event.text).slice(-MAX_LIVE_OUTPUT);
    } else {
      this.events.push({ ...event });
    }
  }
}

/** The whole texts of an edit are for the diff editor alone. */
export function withoutWholeTexts<Question extends Pick<Approval, "files">>(event: Question): Question {
  const none = { oldText: undefined, newText: undefined };
  return { ...event, ...none, files: event.files?.map((file) => ({ ...file, ...none })) };
}
