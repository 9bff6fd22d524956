import { call } from "./host";

/** `Up` and `Down` go through earlier messages, and back to the draft. */
export class Recall {
  /** The draft, and then the earlier messages, newest first. */
  private texts: string[] = [];
  private index = 0;

  constructor(private readonly prompt: HTMLTextAreaElement) {}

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
    this.texts = [draft, ...earlier];
    this.show(1);
  }

  private show(index: number): void {
    const text = this.texts[index];
    if (text === undefined) return;
    this.index = index;
    this.prompt.value = text;
  }
}
