import type { Approval, Decision, Resolution } from "../src/protocol";
import { renderDiff } from "./diff";
import { button, element, isPlainEnter } from "./dom";
import { call } from "./host";

const OUTCOMES = { approved: "Approved", rejected: "Rejected", withdrawn: "No longer waiting" };

/** Something that waits for the user. It never takes the focus by itself. */
export class ApprovalCard {
  readonly root = element("section", "approval");
  private readonly detail: HTMLElement;
  private readonly controls = element("fieldset", "controls");
  private readonly reply = element("input");

  constructor(
    private readonly approval: Approval,
    private readonly onFocusLost: () => void,
  ) {
    const { kind, title, detail, risk, reason } = approval;
    const isProse = kind === "question" || kind === "wait";
    this.detail = kind === "edit" ? renderDiff(detail) : element(isProse ? "p" : "pre", "detail", detail);
    const heading = element("header", "", element("b", "", title));
    if (!isProse) heading.append(element("span", `risk ${risk}`, `${risk} risk`));
    Object.assign(this.root, { role: "group", ariaLabel: title, tabIndex: -1 });
    this.root.append(heading, this.detail, element("p", "reason", reason), this.controls);
    if (kind === "question") this.offerAnswers();
    else this.offerChoices();
  }

  /** On the card and not on a button, so that a stray Enter answers nothing. */
  focus(): void {
    this.root.focus();
  }

  resolve(resolution: Resolution): void {
    const hadFocus = document.hasFocus() && this.root.contains(document.activeElement);
    const { kind, title } = this.approval;
    const outcome = kind === "question" && resolution === "approved" ? "Answered" : OUTCOMES[resolution];
    this.root.replaceWith(element("details", "resolved", element("summary", "", `${outcome}: ${title}`), this.detail));
    if (hadFocus) this.onFocusLost();
  }

  private offerChoices(): void {
    const { approvalId, choices, kind } = this.approval;
    for (const { decision, label } of choices) {
      const reason = () => (decision === "deny" ? this.reply.value : undefined);
      this.controls.append(button(label, decision === "once" ? "primary" : "", () => this.answer(decision, reason())));
    }
    if (kind === "edit") this.controls.append(button("Open diff", "link", () => call("showProposal", approvalId)));
    if (kind !== "wait") this.offerReply("Reject with a reason", "deny");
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

  private offerReply(label: string, decision: Decision): void {
    Object.assign(this.reply, { placeholder: `${label}, then Enter`, ariaLabel: label });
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
    const answered = await call("answer", {
      approvalId: this.approval.approvalId,
      decision,
      reason: reason || undefined,
    });
    if (!answered) this.controls.disabled = false;
  }
}
