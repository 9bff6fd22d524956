import { element } from "./dom";

const LINE_CLASSES: Record<string, string> = { "+": "added", "-": "removed", "@": "place" };

/** Changed lines with no unchanged one between them. */
export interface Run {
  oldLine: number;
  removed: string[];
  added: string[];
}

/** `actionFor` may give a button to put above a run. */
export function renderDiff(diff: string, actionFor?: (run: Run) => HTMLElement | undefined): HTMLElement {
  const block = element("pre", "diff");
  const runs = new Map<HTMLElement, Run>();
  let run: Run | undefined;
  let oldLine = 0;
  for (const line of diff.replace(/\n$/, "").split("\n")) {
    const mark = line.charAt(0);
    const row = block.appendChild(element("span", LINE_CLASSES[mark], `${line}\n`));
    if (mark === "+" || mark === "-") {
      if (!run) runs.set(row, (run = { oldLine, removed: [], added: [] }));
      (mark === "+" ? run.added : run.removed).push(line.slice(1));
    } else if (mark !== "\\") {
      run = undefined;
    }
    if (mark === "@") oldLine = Number(/\d+/.exec(line)?.[0] ?? 1) - 1;
    else if (mark === "-" || mark === " ") oldLine++;
  }
  runs.forEach((one, row) => row.before(actionFor?.(one) ?? ""));
  return block;
}
