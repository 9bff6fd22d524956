import type { ToolResult } from "../src/protocol";
import { renderDiff } from "./diff";
import { element } from "./dom";
import { fileLink } from "./links";

const MAX_LIVE_OUTPUT = 20_000;

/** One tool call: a line that opens to its output or diff. */
export class ToolCall {
  readonly root = element("details", "tool running");
  private readonly subject = element("span");
  private readonly summary = element("span", "result");
  private readonly output = element("pre", "output");

  constructor(tool: string, title: string) {
    this.subject.textContent = title;
    const line = element("summary", "", element("b", "", tool), " ", this.subject, " ", this.summary);
    this.root.append(line, this.output);
  }

  addOutput(text: string): void {
    if (!this.output.textContent) this.root.open = true;
    const { scrollHeight, scrollTop, clientHeight } = this.output;
    this.output.textContent = (this.output.textContent + text).slice(-MAX_LIVE_OUTPUT);
    if (scrollHeight - scrollTop - clientHeight < 20) this.output.scrollTop = this.output.scrollHeight;
  }

  finish({ ok, summary, output, diff, path }: ToolResult): void {
    this.root.className = ok ? "tool ok" : "tool failed";
    this.summary.textContent = summary;
    this.output.textContent = output;
    if (diff) {
      this.output.replaceWith(
        renderDiff(diff),
        element("details", "", element("summary", "", "Result"), element("pre", "output", output)),
      );
      this.root.open = true;
    }
    if (path) this.subject.replaceChildren(fileLink(path, this.subject.textContent));
  }

  interrupt(): void {
    this.root.className = "tool failed";
    this.summary.textContent = "interrupted";
  }
}
