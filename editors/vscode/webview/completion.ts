import type { Completions } from "../src/protocol";
import { element, isPlainEnter } from "./dom";
import { call } from "./host";

/** The server's suggestions for `@path` and slash commands, above the prompt. */
export class CompletionList {
  readonly root = element("ul", "completions");
  private offer: (Completions & { text: string }) | undefined;
  private selected = 0;
  private lastRequest = 0;

  constructor(private readonly prompt: HTMLTextAreaElement) {
    Object.assign(this.root, { id: "completions", role: "listbox", ariaLabel: "Suggestions" });
    prompt.setAttribute("aria-controls", this.root.id);
    prompt.ariaAutoComplete = "list";
    prompt.addEventListener("input", () => void this.refresh());
    prompt.addEventListener("blur", () => this.close());
    this.close();
  }

  /** Whether the list used the key. */
  handleKey(event: KeyboardEvent): boolean {
    // Suggestions for older text must not take a key that was meant for the prompt.
    if (this.offer?.text !== this.textBeforeCursor()) return false;
    const { items, replace } = this.offer;
    const isTypedOut = items[this.selected]?.label.trim() === replace.trim();
    if (event.key === "ArrowDown" || event.key === "ArrowUp") {
      this.selected = (this.selected + (event.key === "ArrowDown" ? 1 : items.length - 1)) % items.length;
      this.draw();
    } else if ((event.key === "Tab" && !event.shiftKey) || (isPlainEnter(event) && !isTypedOut)) {
      this.accept(this.selected);
    } else if (event.key === "Escape") {
      this.close();
    } else {
      return false;
    }
    return true;
  }

  close(): void {
    this.lastRequest++;
    this.offer = undefined;
    this.draw();
  }

  private textBeforeCursor(): string {
    return this.prompt.value.slice(0, this.prompt.selectionStart);
  }

  private async refresh(): Promise<void> {
    const text = this.textBeforeCursor();
    const request = ++this.lastRequest;
    const completions = /^\/|@/.test(text) ? (await call("complete", text))?.result : undefined;
    if (request !== this.lastRequest) return;
    this.offer = completions?.items.length ? { ...completions, text } : undefined;
    // `/mode` must not turn into `/model` on Enter.
    this.selected = Math.max(this.offer?.items.findIndex(({ label }) => label === completions?.replace) ?? 0, 0);
    this.draw();
  }

  private accept(index: number): void {
    const item = this.offer?.items[index];
    if (!this.offer || !item) return;
    const end = this.offer.text.length;
    const space = /[/\s]$/.test(item.label) ? "" : " ";
    this.prompt.setRangeText(item.label + space, end - this.offer.replace.length, end, "end");
    this.close();
    this.prompt.dispatchEvent(new Event("input"));
  }

  private draw(): void {
    const rows = (this.offer?.items ?? []).map(({ label, detail }, index) => {
      const row = element("li", "", element("b", "", label), " ", element("span", "hint", detail));
      Object.assign(row, { id: `completion-${index}`, role: "option", ariaSelected: String(index === this.selected) });
      row.addEventListener("mousedown", (event) => {
        event.preventDefault();
        this.accept(index);
      });
      return row;
    });
    this.root.replaceChildren(...rows);
    this.prompt.setAttribute("aria-activedescendant", rows[this.selected]?.id ?? "");
    rows[this.selected]?.scrollIntoView({ block: "nearest" });
  }
}
