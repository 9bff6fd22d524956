import type { ChatEvent, TurnEnd } from "../src/protocol";
import { ApprovalCard } from "./approval";
import { button, element } from "./dom";
import { call } from "./host";
import { forgetFiles, renderMarkdown } from "./markdown";
import { Stream } from "./stream";
import { ToolCall } from "./tool";

const ENDINGS = { finished: "", cancelled: "Stopped", failed: "Failed", limit: "Stopped at a limit" };
/** These can change files without reporting a diff. */
const OPAQUE_TOOLS = ["Bash", "Agent"];

/** Draws a chat's events. */
export class Transcript {
  readonly root = element("div", "transcript");
  /** The text and reasoning that a `discard` would drop. */
  private streams: Stream[] = [];
  private readonly tools = new Map<string, ToolCall>();
  private readonly approvals = new Map<string, ApprovalCard>();
  private retry: { line: HTMLElement; timer: number } | undefined;
  private turnMayHaveChangedFiles = false;

  constructor(private readonly focusPrompt: () => void) {
    Object.assign(this.root, { role: "log", ariaLabel: "Chat" });
  }

  /** A stored chat can end in the middle of things that are no longer going on. */
  replace(events: ChatEvent[], working: boolean, pendingApprovals: string[]): void {
    this.settle([]);
    this.root.replaceChildren();
    events.forEach((event) => this.add(event));
    if (!working) this.settle(pendingApprovals);
    else this.withdrawApprovals(pendingApprovals);
  }

  focusApproval(): void {
    const [first] = this.approvals.values();
    first?.focus();
  }

  add(event: ChatEvent): void {
    this.endRetry();
    if (!["text", "reasoning", "retry", "discard"].includes(event.type)) this.endStreams();
    switch (event.type) {
      case "turnStarted":
        this.interruptTools();
        this.turnMayHaveChangedFiles = false;
        break;
      case "userMessage":
        this.root.append(element("div", "user", event.text));
        break;
      case "text":
      case "reasoning":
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
        this.turnMayHaveChangedFiles ||= Boolean(event.diff) || OPAQUE_TOOLS.includes(event.tool);
        forgetFiles();
        break;
      case "approvalRequested": {
        // Ids start again with each server, so an old chat can hold an unanswered twin.
        this.approvals.get(event.approvalId)?.resolve("withdrawn");
        const card = new ApprovalCard(event, this.focusPrompt);
        this.approvals.set(event.approvalId, card);
        this.root.append(card.root);
        break;
      }
      case "approvalResolved":
        this.approvals.get(event.approvalId)?.resolve(event.resolution);
        this.approvals.delete(event.approvalId);
        break;
      case "notice":
        renderMarkdown(this.root.appendChild(element("div", `notice markdown ${event.level}`)), event.text);
        break;
      case "turnEnded":
        this.endTurn(event);
        break;
    }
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

  private endTurn({ turnId, outcome, message }: TurnEnd): void {
    const ending = element("div", `ending ${outcome}`);
    const text = [ENDINGS[outcome], message].filter(Boolean).join(": ");
    if (text) ending.append(element("p", "", text));
    if (this.turnMayHaveChangedFiles) ending.append(button("Revert this turn", "link", () => call("revert", turnId)));
    this.root.append(ending);
  }

  private settle(pendingApprovals: string[]): void {
    this.endRetry();
    this.endStreams();
    this.interruptTools();
    this.withdrawApprovals(pendingApprovals);
  }

  private interruptTools(): void {
    this.tools.forEach((tool) => tool.interrupt());
    this.tools.clear();
  }

  private withdrawApprovals(except: string[]): void {
    for (const approvalId of this.approvals.keys()) {
      if (except.includes(approvalId)) continue;
      this.approvals.get(approvalId)?.resolve("withdrawn");
      this.approvals.delete(approvalId);
    }
  }
}
