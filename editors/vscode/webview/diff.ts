import { element } from "./dom";

const LINE_CLASSES: Record<string, string> = { "+": "added", "-": "removed", "@": "place" };

export function renderDiff(diff: string): HTMLElement {
  const block = element("pre", "diff");
  for (const line of diff.replace(/\n$/, "").split("\n")) {
    block.append(element("span", LINE_CLASSES[line.charAt(0)], `${line}\n`));
  }
  return block;
}
