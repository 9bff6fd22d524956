import type { ProposedHunk } from "../src/chat/messages";
import type { Approval, Resolution } from "../src/protocol";
import { ApprovalCard } from "./approval";

/** The cards that wait, and the place of each in their queue. */
export class Approvals {
  chatId = "";
  private readonly cards = new Map<string, ApprovalCard>();
  private hunks: ProposedHunk[] = [];
  /** Since the queue was last empty. */
  private answered = 0;

  constructor(private readonly onFocusLost: () => void) {}

  get isEmpty(): boolean {
    return this.cards.size === 0;
  }

  add(approval: Approval, repeatsSummary: boolean): HTMLElement {
    // Ids start again with each server, so an old chat can hold an unanswered twin.
    this.resolve(approval.approvalId, "withdrawn");
    const card = new ApprovalCard(approval, this.chatId, this.onFocusLost);
    this.cards.set(approval.approvalId, card);
    if (repeatsSummary) card.repeatSummary();
    card.offer(this.hunks);
    this.count();
    return card.root;
  }

  change(approval: Approval): void {
    this.cards.get(approval.approvalId)?.change(approval);
  }

  offer(hunks: ProposedHunk[]): void {
    this.hunks = hunks;
    this.cards.forEach((card) => card.offer(hunks));
  }

  resolve(approvalId: string, resolution: Resolution): void {
    this.cards.get(approvalId)?.resolve(resolution);
    if (!this.cards.delete(approvalId)) return;
    this.answered = this.isEmpty ? 0 : this.answered + 1;
    this.count();
  }

  withdrawExcept(pending: string[]): void {
    for (const approvalId of this.cards.keys()) {
      if (!pending.includes(approvalId)) this.resolve(approvalId, "withdrawn");
    }
  }

  focusFirst(): void {
    const [first] = this.cards.values();
    first?.focus();
  }

  private count(): void {
    const total = this.answered + this.cards.size;
    [...this.cards.values()].forEach((card, index) => card.showPlace(this.answered + index + 1, total));
  }
}
