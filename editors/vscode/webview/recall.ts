import { call } from "./host";

/** `Up` and `Down` go through earlier messages, and back to the draft. */
export class Recall {
  /** The draft, and then the earlier messages, newest first. */
  private texts: string[] = [];
  private index = 0;

  /** `onMove` gets the draft while an earlier message covers it. */
  constructor(
    private readonly prompt: HTMLTextAreaElement,
    private readonly onMove: (draft: string | undefined) => void,
  ) {}

  /** Whether the key was used. In text that the user wrote or changed, the cursor goes to the start first. */
  handleKey({ key, shiftKey, ctrlKey, altKey, metaKey, isComposing }: KeyboardEvent): boolean {
    if (shiftKey || ctrlKey || altKey || metaKey || isComposing) return false;
    const { value, selectionStart, selectionEnd } = this.prompt;
    const isRecalled = this.index > 0 && value === this.texts[this.index];
    const isAtEdge = selectionEnd === 0 || selectionStart === value.length;
    if (isRecalled && isAtEdge && key === "ArrowUp") this.show(this.index + 1);
    else if (isRecalled && isAtEdge && key === "ArrowDown") this.show(this.index - 1);
    else if (selectionEnd === 0 && key === "ArrowUp") void this.start(value);
    else return false;
    return true;
  }

  reset(): void {
    this.index = 0;
  }

  private async start(draft: string): Promise<void> {
    const earlier = (await call("history"))?.result ?? [];
    if (this.prompt.value !== draft) return;
    // A recalled message that the user has changed joins the walk, and the first draft stays at its start.
    this.texts = this.index > 0 ? [this.texts[0] ?? "", draft, ...earlier] : [draft, ...earlier];
    this.show(this.index > 0 ? 2 : 1);
  }

  private show(index: number): void {
    const text = this.texts[index];
    if (text === undefined) return;
    this.index = index;
    this.prompt.value = text;
    this.onMove(index > 0 ? this.texts[0] : undefined);
  }
}
