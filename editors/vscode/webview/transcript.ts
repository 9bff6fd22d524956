import type { Approval, Attached, ChatEvent } from "../src/protocol";
import { isDraft } from "../src/review/draft";
import { Approvals } from "./approvals";
import type { Composer } from "./composer";
import { element, iconButton } from "./dom";
import { renderEnding } from "./ending";
import { forgetFiles } from "./links";
import { renderNotice } from "./notice";
import { Stream } from "./stream";
import { ToolCall } from "./tool";

/** Draws a chat's events. */
export class Transcript {
  readonly root = element("div", "transcript");
  readonly approvals = new Approvals(() => this.composer.focus());
  /** The text and reasoning that a `discard` would drop. */
  private streams: Stream[] = [];
  private readonly tools = new Map<string, ToolCall>();
  private retry: { line: HTMLElement; timer?: number } | undefined;
  /** The turn that has just started, if the message that follows can be sent again. */
  private startedTurn: string | undefined;
  /** An empty element at the start of each turn. */
  private readonly turnMarks = new Map<string, Element>();
  /** Whether the agent's last message has no later turn below it. */
  private isAnswerInSight = false;

  constructor(private readonly composer: Composer) {
    Object.assign(this.root, { role: "log", ariaLabel: "Chat" });
  }

  /** Whether the turn waits for the user, a retry, a silent model or a slow call. */
  get isWaiting(): boolean {
    return !this.approvals.isEmpty || this.retry !== undefined;
  }

  /** A stored chat can end in the middle of things that are no longer going on. */
  replace(events: ChatEvent[], working: boolean, pending: Approval[]): void {
    this.settle([]);
    this.root.replaceChildren();
    this.turnMarks.clear();
    events.forEach((event) => this.add(event));
    const ids = pending.map(({ approvalId }) => approvalId);
    if (!working) this.settle(ids);
    else this.approvals.withdrawExcept(ids);
    // A draft's review can overtake the chat that is being resumed, and its stored results can be out of date.
    pending.filter(isDraft).forEach((review) => this.add(review));
  }

  add(event: ChatEvent): void {
    // One comes whenever a job ends, and must not cut an answer in two.
    if (event.type === "status") return;
    if (event.type !== "toolOutput") this.endRetry();
    if (!["text", "reasoning", "retry", "waiting", "discard"].includes(event.type)) this.endStreams();
    switch (event.type) {
      case "turnStarted":
        this.interruptTools();
        this.startedTurn = event.rewrite || event.scheduled || event.guest ? undefined : event.turnId;
        this.isAnswerInSight = false;
        this.turnMarks.set(event.turnId, this.root.appendChild(element("template")));
        break;
      case "userMessage":
        this.addMessage(event.text, event.attached ?? undefined);
        break;
      case "rewound":
        this.markAsReplaced(event.turnId);
        break;
      case "waiting":
        this.retry = { line: this.root.appendChild(element("div", "notice waiting", event.text)) };
        break;
      case "text":
      case "reasoning":
        this.isAnswerInSight ||= event.type === "text";
        this.streamOf(event.type).append(event.text);
        break;
      case "retry":
        this.countDown(event.attempt, event.delayMs, event.reason);
        break;
      case "discard":
        this.streams.splice(0).forEach((stream) => stream.root.remove());
        break;
      case "toolStarted": {
        const tool = new ToolCall(event.tool, event.title);
        this.tools.set(event.callId, tool);
        this.root.append(tool.root);
        break;
      }
      case "toolOutput":
        this.tools.get(event.callId)?.addOutput(event.text);
        break;
      case "toolFinished":
        this.tools.get(event.callId)?.finish(event);
        this.tools.delete(event.callId);
        forgetFiles();
        break;
      case "approvalRequested":
        this.removeAll(isDraft(event) ? ".while-checking, .restore-draft" : ".while-checking");
        this.root.append(this.approvals.add(event, !this.isAnswerInSight));
        break;
      case "approvalChanged":
        this.approvals.change({ ...event, type: "approvalRequested" });
        break;
      case "approvalResolved":
        this.approvals.resolve(event.approvalId, event.resolution);
        break;
      case "notice":
        this.root.append(renderNotice(event.level, event.text));
        break;
      case "turnEnded":
        this.removeAll(".while-checking");
        this.root.append(renderEnding(event, () => this.composer.command("/continue")));
        break;
    }
  }

  private addMessage(text: string, attached: Attached | undefined): void {
    const message = this.root.appendChild(element("div", "user", text));
    const names = [attached?.context ?? [], attached?.files ?? []].flat();
    if (names.length > 0) message.after(element("div", "attached", `With ${names.join(", ")}`));
    const turnId = this.startedTurn;
    this.startedTurn = undefined;
    if (attached || text === "/continue") this.removeAll(".go-on");
    if (!turnId || (!attached && text.startsWith("/"))) return;
    // Sending an earlier one again would drop all after it in one click.
    this.removeAll(".retry-turn");
    const retry = iconButton("retry-turn", "Send again", () => this.composer.command(`/retry ${turnId}`));
    const edit = iconButton("edit", "Edit and send again", () => this.composer.edit(turnId, text, attached));
    message.append(element("div", "actions", retry, edit));
  }

  private markAsReplaced(turnId: string): void {
    const mark = this.turnMarks.get(turnId);
    if (!mark) return;
    const all = [...this.root.children];
    for (const part of all.slice(all.indexOf(mark))) {
      part.classList.add("replaced");
      part.querySelectorAll(".user > .actions, .go-on").forEach((stale) => stale.remove());
    }
  }

  private removeAll(selector: string): void {
    this.root.querySelectorAll(selector).forEach((stale) => stale.remove());
  }

  private streamOf(kind: Stream["kind"]): Stream {
    const last = this.streams.at(-1);
    if (last?.kind === kind) return last;
    last?.finish();
    const stream = new Stream(kind);
    this.streams.push(stream);
    this.root.append(stream.root);
    return stream;
  }

  private endStreams(): void {
    this.streams.splice(0).at(-1)?.finish();
  }

  private countDown(attempt: number, delayMs: number, reason: string): void {
    const line = this.root.appendChild(element("div", "notice warning retry"));
    const due = Date.now() + delayMs;
    const draw = () => {
      const seconds = Math.ceil((due - Date.now()) / 1000);
      line.textContent = `Retry ${attempt} ${seconds > 0 ? `in ${seconds} s` : "under way"}: ${reason}`;
    };
    draw();
    this.retry = { line, timer: setInterval(draw, 1000) };
  }

  private endRetry(): void {
    clearInterval(this.retry?.timer);
    this.retry?.line.remove();
    this.retry = undefined;
  }

  private settle(pendingApprovals: string[]): void {
    this.endRetry();
    this.endStreams();
    this.interruptTools();
    this.removeAll(".while-checking");
    this.approvals.withdrawExcept(pendingApprovals);
  }

  private interruptTools(): void {
    this.tools.forEach((tool) => tool.interrupt());
    this.tools.clear();
  }
}
