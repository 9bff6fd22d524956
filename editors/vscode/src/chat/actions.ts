import type { ChatAction, ChatSummary } from "../protocol";

const LABELS: Record<ChatAction, string> = {
  open: "Open",
  stop: "Stop",
  accept: "Accept",
  discard: "Discard",
  adapt: "Hand back",
};

export function labelOf(action: ChatAction, { state }: ChatSummary): string {
  return action === "open" && state === "draft" ? "Review" : LABELS[action];
}
