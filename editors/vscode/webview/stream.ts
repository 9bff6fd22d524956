import { element } from "./dom";
import { Markdown, startOfLastBlock, type Definitions } from "./markdown";

const REDRAW_MS = 50;
/** Past this length, a part's finished blocks are left behind. */
const PART_LENGTH = 1000;
/** One huge block cannot be cut, so it is drawn less often. */
const CHARACTERS_PER_MS = 100;
const MAX_REDRAW_MS = 1500;

/** Markdown that arrives in pieces: the model's answer, or its reasoning. Only its last part is drawn again. */
export class Stream {
  readonly root: HTMLElement;
  private readonly finished: { part: Markdown; text: string }[] = [];
  private readonly definitions: Definitions = {};
  private part = new Markdown();
  private text = "";
  private timer: number | undefined;

  constructor(readonly kind: "text" | "reasoning") {
    this.root =
      kind === "text"
        ? element("div", "answer", this.part.root)
        : element("details", "reasoning", element("summary", "", "Reasoning"), this.part.root);
    this.root.toggleAttribute("open", kind === "reasoning");
  }

  append(text: string): void {
    this.text += text;
    const delay = Math.min(REDRAW_MS + this.text.length / CHARACTERS_PER_MS, MAX_REDRAW_MS);
    this.timer ??= setTimeout(() => this.draw(), delay);
  }

  finish(): void {
    clearTimeout(this.timer);
    this.part.draw(this.text, this.definitions);
    // A link can be defined after the part that uses it.
    if (Object.keys(this.definitions.references ?? {}).length > 0) {
      for (const { part, text } of this.finished) part.draw(text, this.definitions);
    }
    this.root.removeAttribute("open");
  }

  private draw(): void {
    this.timer = undefined;
    const cut = this.text.length > PART_LENGTH && !this.isEndInUse() ? startOfLastBlock(this.text) : 0;
    if (cut > 0) {
      const text = this.text.slice(0, cut);
      this.finished.push({ part: this.part.draw(text, this.definitions), text });
      this.text = this.text.slice(cut);
      this.part = new Markdown();
      this.root.append(this.part.root);
    }
    // A definition at the very end may be incomplete, so it is not remembered yet.
    this.part.draw(this.text, structuredClone(this.definitions));
  }

  /** A cut draws the last blocks anew, which would take them from under a click or a selection. */
  private isEndInUse(): boolean {
    const selection = getSelection();
    const isSelected = (block: Element) => selection?.isCollapsed === false && selection.containsNode(block, true);
    return [...this.part.root.children].slice(-2).some((block) => block.matches(":active") || isSelected(block));
  }
}
