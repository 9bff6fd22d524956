import type { ProposedHunk } from "../src/chat/messages";
import type { Approval, Choice, Decision, Resolution } from "../src/protocol";
import { hasOutdatedCheck, isDraft } from "../src/review/draft";
import { renderChangeSet } from "./changeSet";
import { button, element, isPlainEnter, withCode } from "./dom";
import { renderDraftFiles } from "./draftFiles";
import { call } from "./host";
import { Markdown } from "./markdown";
import { acceptNowButton, renderRemarks } from "./remarks";

const OUTCOMES = { approved: "Approved", rejected: "Rejected", withdrawn: "No longer waiting" };
// The draft may yet be kept back by its checks, and the turn that follows says whether it has landed.
const DRAFT_OUTCOMES = { approved: "You chose Accept", rejected: "Not accepted" };

/** A card is drawn anew when the user comes back to its chat, and a review also after each command. */
const unsentReplies = new Map<string, string>();

/** Something that waits for the user. It never takes the focus by itself. */
export class ApprovalCard {
  readonly root = element("section", "approval");
  private readonly title = element("b");
  private readonly place = element("span", "place");
  private readonly remarks = element("ul", "remarks");
  private readonly files = element("ul", "draft-files");
  private readonly otherCommands = element("details", "other-commands");
  private detail: HTMLElement;
  private hunks: ProposedHunk[] = [];
  private readonly controls = element("fieldset", "controls");
  private readonly reply = element("input");

  constructor(
    private approval: Approval,
    private readonly chatId: string,
    private readonly onFocusLost: () => void,
  ) {
    const { kind, title, detail, risk, reason } = approval;
    const isProse = kind === "question" || kind === "wait";
    this.detail = kind === "edit" ? renderChangeSet(approval, []) : element(isProse ? "p" : "pre", "detail", detail);
    this.title.textContent = title;
    const heading = element("header", "", this.title, this.place);
    const hidesRisk = isDraft(approval) && risk === "low";
    if (!isProse && !hidesRisk) heading.append(element("span", `risk ${risk}`, `${risk} risk`));
    Object.assign(this.root, { role: "group", ariaLabel: title, tabIndex: -1 });
    this.root.classList.toggle("draft", isDraft(approval));
    this.drawRemarks();
    this.drawFiles();
    const why = element("p", "reason", ...(hidesRisk ? [] : withCode(reason)));
    this.root.append(heading, this.remarks, this.files, this.detail, this.otherCommands, why, this.controls);
    if (kind === "question") this.offerAnswers();
    else this.offerChoices();
  }

  /** On the card and not on a button, so that a stray Enter answers nothing. */
  focus(): void {
    this.root.focus();
  }

  /** For when the agent's last message is no longer right above the card. */
  repeatSummary(): void {
    const { summary } = this.approval;
    if (summary) this.remarks.before(element("div", "summary", new Markdown().draw(summary).root));
  }

  showPlace(place: number, total: number): void {
    this.place.textContent = total > 1 ? `${place} of ${total}` : "";
  }

  /** Part of the edit has been left out or edited by hand, or its results have changed. */
  change(approval: Approval): void {
    const isSameEdit = approval.detail === this.approval.detail;
    this.approval = approval;
    this.title.textContent = this.root.ariaLabel = approval.title;
    this.drawRemarks();
    if (isSameEdit) return;
    this.drawFiles();
    this.drawChanges();
  }

  offer(proposed: ProposedHunk[]): void {
    const hunks = proposed.filter(({ approvalId }) => approvalId === this.approval.approvalId);
    const ids = (some: ProposedHunk[]) => some.map(({ id }) => id).join();
    if (ids(hunks) === ids(this.hunks)) return;
    this.hunks = hunks;
    this.drawChanges();
  }

  resolve(resolution: Resolution): void {
    const hadFocus = document.hasFocus() && this.root.contains(document.activeElement);
    this.root.querySelectorAll(".leave-out, .check-actions").forEach((action) => action.remove());
    if (isDraft(this.approval) && resolution === "approved" && hasOutdatedCheck(this.approval)) {
      this.root.after(element("div", "links while-checking", acceptNowButton()));
    }
    const outcome = this.outcome(resolution);
    const summary = outcome && element("summary", "", `${outcome}: ${this.approval.title}`);
    if (summary) this.root.replaceWith(element("details", "resolved", summary, this.remarks, this.detail));
    else this.root.remove();
    if (hadFocus) this.onFocusLost();
  }

  /** A draft's review that is withdrawn comes again, so it leaves no trace. */
  private outcome(resolution: Resolution): string | undefined {
    if (isDraft(this.approval)) return resolution === "withdrawn" ? undefined : DRAFT_OUTCOMES[resolution];
    return this.approval.kind === "question" && resolution === "approved" ? "Answered" : OUTCOMES[resolution];
  }

  private drawRemarks(): void {
    const { otherCommands = [] } = this.approval;
    this.keepFocusFrom(this.remarks, this.otherCommands);
    this.remarks.replaceChildren(...renderRemarks(this.approval));
    this.otherCommands.hidden = otherCommands.length === 0;
    if (this.otherCommands.hidden) return;
    const count = `${otherCommands.length} other ${otherCommands.length === 1 ? "command" : "commands"}`;
    this.otherCommands.replaceChildren(element("summary", "", count), element("pre", "", otherCommands.join("\n")));
  }

  private drawFiles(): void {
    if (!isDraft(this.approval)) return;
    this.keepFocusFrom(this.files);
    const goTo = (index: number) => {
      const section = this.detail.querySelectorAll<HTMLElement>(".changed-file")[index];
      this.detail.scrollTop = section?.offsetTop ?? 0;
    };
    this.files.replaceChildren(...renderDraftFiles(this.approval, goTo));
  }

  /** The focus would leave the card with a part that is drawn again. */
  private keepFocusFrom(...parts: HTMLElement[]): void {
    const isInside = parts.some((part) => part.contains(document.activeElement));
    if (document.hasFocus() && isInside) this.root.focus({ preventScroll: true });
  }

  private drawChanges(): void {
    if (this.approval.kind !== "edit") return;
    this.keepFocusFrom(this.detail);
    const detail = renderChangeSet(this.approval, this.hunks);
    const { scrollTop } = this.detail;
    this.detail.replaceWith(detail);
    detail.scrollTop = scrollTop;
    this.detail = detail;
  }

  /** The answers to this one question come first, and those that last come under them. */
  private offerChoices(): void {
    const { approvalId, choices, kind } = this.approval;
    const isLasting = ({ decision }: Choice) => decision !== "once" && decision !== "deny";
    for (const { decision, label } of choices.filter((choice) => !isLasting(choice))) {
      // With a reason, a draft would go back to the agent instead.
      const reason = () => (decision === "deny" && !isDraft(this.approval) ? this.reply.value : undefined);
      this.controls.append(button(label, decision === "once" ? "primary" : "", () => this.answer(decision, reason())));
    }
    if (kind === "edit") this.controls.append(button("Open diff", "link", () => call("showProposal", approvalId)));
    const lasting = element("div", "lasting");
    for (const { decision, label, rule } of choices.filter(isLasting)) {
      const choice = lasting.appendChild(button(label, "link", () => this.answer(decision)));
      if (rule) choice.append(" ", Object.assign(element("small", "rule", rule), { title: rule }));
    }
    this.controls.append(lasting);
    if (kind !== "wait") this.offerReply(isDraft(this.approval) ? "Reply" : "Reject with a reason", "deny");
  }

  private offerAnswers(): void {
    const { options = [], choices } = this.approval;
    this.controls.append(...options.map((option) => button(option, "", () => this.answer("once", option))));
    this.offerReply("Your answer", "once");
    for (const { decision, label } of choices) {
      const answer = () => (decision === "once" ? this.sendReply("once") : this.answer(decision));
      this.controls.append(button(label, decision === "once" ? "primary" : "", answer));
    }
  }

  private get replyKey(): string {
    return `${this.chatId} ${isDraft(this.approval) ? "draft" : this.approval.approvalId}`;
  }

  private offerReply(label: string, decision: Decision): void {
    Object.assign(this.reply, { placeholder: `${label}, then Enter`, ariaLabel: label });
    this.reply.value = unsentReplies.get(this.replyKey) ?? "";
    this.reply.addEventListener("input", () => unsentReplies.set(this.replyKey, this.reply.value));
    this.reply.addEventListener("keydown", (event) => {
      if (isPlainEnter(event)) void this.sendReply(decision);
    });
    this.controls.append(this.reply);
  }

  private async sendReply(decision: Decision): Promise<void> {
    if (this.reply.value.trim()) await this.answer(decision, this.reply.value);
    else this.reply.focus();
  }

  private async answer(decision: Decision, reason?: string): Promise<void> {
    this.root.focus({ preventScroll: true });
    this.controls.disabled = true;
    // The next review can come before the answer's own reply.
    if (reason) unsentReplies.delete(this.replyKey);
    const answered = await call("answer", {
      approvalId: this.approval.approvalId,
      decision,
      reason: reason || undefined,
    });
    if (!answered) this.controls.disabled = false;
  }
}
