// What the extension and the chat's webview both know of a draft's review.

import type { Approval, CommandResult, FileChange } from "../protocol";

export const MARKS = { failed: "✗", running: "…", outdated: "?", passed: "✓" };
const NOT_RUN = "not run yet";

export function isDraft({ tool }: Approval): boolean {
  return tool === "Draft";
}

export function verdictOf({ ok, outdated, running }: CommandResult): keyof typeof MARKS {
  if (running) return "running";
  if (outdated !== undefined) return "outdated";
  return ok ? "passed" : "failed";
}

export function outcomeOf({ outcome, outdated, running }: CommandResult): string {
  if (running) return "running…";
  return outdated === undefined || outcome === NOT_RUN ? outcome : `outdated: ${outcome}, but ${outdated}`;
}

/** Accepting such a draft runs its checks first. */
export function hasOutdatedCheck({ results = [] }: Approval): boolean {
  return results.some(({ outdated, running }) => outdated !== undefined || running);
}

/** A deleted file has no version in the draft, and a moved one has it at its new place. */
export function editablePath({ change, path, newPath }: FileChange): string | undefined {
  return change === "delete" ? undefined : (newPath ?? path);
}

/** Such as "+3 −1". */
export function sizeOf({ added, removed }: FileChange): string {
  return [added && `+${added}`, removed && `−${removed}`].filter(Boolean).join(" ");
}

/** Such as "1 failed, 2 passed". */
export function tally({ results = [] }: Approval): string {
  const counts = Object.keys(MARKS).flatMap((verdict) => {
    const count = results.filter((result) => verdictOf(result) === verdict).length;
    const isNew = verdict === "outdated" && results.every(({ outcome }) => outcome === NOT_RUN);
    return count > 0 ? [`${count} ${isNew ? NOT_RUN : verdict}`] : [];
  });
  return counts.join(", ") || "not tested";
}
