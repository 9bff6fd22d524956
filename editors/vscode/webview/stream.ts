import { element } from "./dom";
import { renderMarkdown } from "./markdown";

const REDRAW_MS = 50;

/** Markdown that arrives in pieces: the model's answer, or its reasoning. */
export class Stream {
  readonly root: HTMLElement;
  private readonly body = element("div", "markdown");
  private text = "";
  private timer: number | undefined;

  constructor(readonly kind: "text" | "reasoning") {
    this.root =
      kind === "text"
        ? element("div", "answer", this.body)
        : element("details", "reasoning", element("summary", "", "Reasoning"), this.body);
    this.root.toggleAttribute("open", kind === "reasoning");
  }

  append(text: string): void {
    this.text += text;
    this.timer ??= setTimeout(() => this.draw(), REDRAW_MS);
  }

  finish(): void {
    if (this.timer !== undefined) this.draw();
    this.root.removeAttribute("open");
  }

  private draw(): void {
    clearTimeout(this.timer);
    this.timer = undefined;
    renderMarkdown(this.body, this.text);
  }
}
