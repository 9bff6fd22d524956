import type { ProposedHunk } from "../src/chat/messages";
import type { Approval } from "../src/protocol";
import { renderDiff, type Run } from "./diff";
import { button, element } from "./dom";
import { call } from "./host";

const FILE_HEADING = /^=== (.*)\n?/m;

/** All that an edit would change, with a button to leave out each file and hunk where something else would remain. */
export function renderChangeSet({ detail, files, path }: Approval, hunks: ProposedHunk[]): HTMLElement {
  const [start = "", ...rest] = files ? detail.split(FILE_HEADING) : [detail];
  const root = element("div", "change-set");
  if (start)
    root.append(
      renderFile(
        start,
        hunks.filter((hunk) => hunk.path === path),
      ),
    );
  for (let at = 0; at < rest.length; at += 2) {
    const [name = "", diff = ""] = rest.slice(at);
    const file = files?.length === rest.length / 2 ? files[at / 2] : undefined;
    const own = hunks.filter((hunk) => hunk.path === file?.path);
    const heading = element("header", "", element("b", "", name));
    if (file && own.length > 0 && own.length < hunks.length) {
      heading.append(leaveOut("Leave out file", `Leave out ${name}`, { path: file.path }));
    }
    root.append(element("section", "changed-file", heading, diff.trim() ? renderFile(diff, own) : ""));
  }
  return root;
}

function renderFile(diff: string, hunks: ProposedHunk[]): HTMLElement {
  const unplaced = new Set(hunks.length > 1 ? hunks : []);
  return renderDiff(diff, (run) => {
    // Hunks move as the user types, so the line only tells equal ones apart.
    const distance = (hunk: ProposedHunk) => Math.abs(hunk.startLine - run.oldLine);
    const [hunk] = [...unplaced].filter((one) => startsWith(one, run)).sort((a, b) => distance(a) - distance(b));
    if (!hunk) return undefined;
    unplaced.delete(hunk);
    return leaveOut("Leave out", `Leave out the change at line ${run.oldLine + 1}`, { hunkId: hunk.id });
  });
}

function startsWith({ oldText, newText }: ProposedHunk, { removed, added }: Run): boolean {
  const begins = (text: string, lines: string[]) => {
    const own = text.split(/\r?\n/, lines.length);
    return lines.every((line, index) => line.trimEnd() === own[index]?.trimEnd());
  };
  return begins(oldText, removed) && begins(newText, added);
}

function leaveOut(label: string, ariaLabel: string, part: { path: string } | { hunkId: string }): HTMLElement {
  const made = button(label, "link leave-out", async () => {
    made.disabled = true;
    if (!(await call("leaveOut", part))) made.disabled = false;
  });
  return Object.assign(made, { ariaLabel });
}
