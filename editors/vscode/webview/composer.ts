import type { ViewState } from "../src/chat/messages";
import type { Attached } from "../src/protocol";
import { Attachments } from "./attachments";
import { CompletionList } from "./completion";
import { button, element, isPlainEnter, withCode } from "./dom";
import { call, run } from "./host";
import { Recall } from "./recall";
import { isBlank, nothing, UnsentStore, type Edited, type Unsent, type Writing } from "./unsent";

/** Stands for the chat that has no message yet. */
const NEW_CHAT = "";

/** The prompt, with what it will carry and who will read it. */
export class Composer {
  readonly root = element("div", "composer");
  private readonly prompt = element("textarea");
  private readonly completions = new CompletionList(this.prompt);
  private readonly recall = new Recall(this.prompt, (draft) => this.noteRecall(draft));
  private readonly hint = element("p", "refusal");
  private readonly attachments = new Attachments(
    this.prompt,
    (hint) => (this.hint.textContent = hint),
    () => this.save(),
  );
  private readonly editingNote = element(
    "div",
    "editing",
    element("span", "", "Sending replaces that message and all after it. Files stay as they are."),
    button("Cancel", "link", () => this.endEditing()),
  );
  private edited: Edited | undefined;
  private displaced: Writing | undefined;
  private leftEdits: Unsent["leftEdits"] = {};
  /** The name of the editor's present file and selection. */
  private editorContext: string | undefined;
  private readonly withContext = element("input");
  private readonly contextName = element("span");
  private readonly context = element("label", "context", this.withContext, this.contextName);
  private readonly mode = button("", "link", () => run("chat.mode"));
  private readonly model = button("", "link model", () => run("chat.model"));
  private readonly stop = button("Stop", "", () => run("chat.stop"));
  private readonly usage = element("div", "usage");
  /** Whose unsent text the prompt holds. It is unknown until the extension names a chat. */
  private chatId: string | undefined;
  private readonly store = new UnsentStore();

  constructor(private readonly onSend: () => void) {
    Object.assign(this.prompt, { ariaLabel: "Message", rows: 2 });
    Object.assign(this.withContext, { type: "checkbox", checked: true });
    this.context.title = "Send the current file, selection and problems with the message";
    this.mode.title = "Switch mode";
    this.model.title = "Switch model";
    this.hint.role = "status";
    this.editingNote.hidden = true;
    this.prompt.addEventListener("input", () => {
      this.hint.textContent = "";
      this.save();
    });
    this.prompt.addEventListener("keydown", (event) => this.handleKey(event));
    const send = button("Send", "primary", () => this.send());
    const bar = element("div", "bar", this.mode, this.model, element("div", "actions", this.stop, send));
    this.root.append(this.completions.root, this.editingNote, this.attachments.root, this.prompt);
    this.root.append(this.hint, this.context, bar, this.usage);
  }

  focus(): void {
    this.prompt.focus();
  }

  /** Puts an earlier message in the prompt, with all that it carried. */
  edit(turnId: string, text: string, attached: Attached | undefined): void {
    this.endEditing();
    this.displaced ??= this.writing();
    const images = (attached?.images ?? []).map((name, keptIndex) => ({ name, type: "", data: "", keptIndex }));
    const edited = { turnId, context: attached?.context ?? undefined };
    this.show(this.leftEdits[turnId] ?? { text: text.replace(/(^|\n)\[image: .*\]$/gm, ""), images, edited });
    this.withContext.checked = this.edited?.context !== undefined;
    this.save();
    this.focus();
  }

  /** Sends a slash command, and leaves the prompt as it is. */
  async command(text: string): Promise<void> {
    this.onSend();
    this.refuse((await call("send", { text }))?.result ?? "");
  }

  /** Each chat has its own unsent message. */
  enterChat(chatId = NEW_CHAT): void {
    this.hint.textContent = "";
    if (this.chatId === chatId) return;
    const typedMeanwhile = this.chatId === undefined ? this.prompt.value : "";
    this.save();
    this.recall.reset();
    const { shown, displaced, leftEdits } = this.store.get(chatId);
    [this.chatId, this.displaced, this.leftEdits] = [chatId, displaced, leftEdits];
    this.show({ ...shown, text: shown.text + typedMeanwhile });
    this.save();
  }

  update({ working, status, context, chatId }: ViewState): void {
    if (this.chatId === NEW_CHAT && chatId) {
      this.store.set(NEW_CHAT);
      this.chatId = chatId;
      this.save();
    }
    // Selecting something else during an edit means that selection.
    if (this.edited && context !== this.editorContext && context?.includes(":")) this.edited.context = undefined;
    this.editorContext = context;
    this.drawContext();
    this.prompt.placeholder = working
      ? "Add to this turn, or Esc to stop"
      : "Ask anything. @ for files, / for commands";
    this.stop.hidden = !working;

    this.mode.textContent = `Mode: ${status?.mode ?? "…"}`;
    this.model.textContent = status?.model ?? "Choose a model";
    const parts = status?.summary.split(" · ") ?? [];
    this.usage.textContent = parts.filter((part) => part !== status?.model && part !== status?.mode).join(" · ");
  }

  private handleKey(event: KeyboardEvent): void {
    if (event.defaultPrevented) return;
    if (this.completions.handleKey(event) || this.recall.handleKey(event)) {
      event.preventDefault();
    } else if (isPlainEnter(event)) {
      event.preventDefault();
      void this.send();
    } else if (event.key === "Escape" && !event.isComposing) {
      if (this.edited) this.endEditing();
      else if (!this.stop.hidden) run("chat.stop");
    }
  }

  private async send(): Promise<void> {
    const [{ text, edited }, withContext] = [this.writing(), this.withContext.checked];
    this.prompt.value = this.hint.textContent = "";
    const images = await this.attachments.take();
    if (!text.trim() && images.length === 0) return;
    this.leftEdits = Object.fromEntries(Object.entries(this.leftEdits).filter(([id]) => id !== edited?.turnId));
    this.bringBackDisplaced(this.prompt.value);
    this.completions.close();
    this.recall.reset();
    this.onSend();
    const keepsContext = withContext && edited?.context !== undefined;
    const keptImages = images.flatMap(({ keptIndex }) => keptIndex ?? []);
    const message = {
      text: text.trim(),
      images: images.filter(({ keptIndex }) => keptIndex === undefined),
      withContext: withContext && !keepsContext,
      replaces: edited && { turnId: edited.turnId, keepsContext, keptImages },
    };
    const refusal = (await call("send", message))?.result;
    if (!refusal) return;
    this.refuse(refusal);
    const since = this.writing();
    if (edited) this.displaced = since;
    this.show(edited ? { text, images, edited } : { text: text + since.text, images: [...images, ...since.images] });
    this.withContext.checked = withContext;
    this.save();
  }

  /** The server's reasons start in lower case. */
  private refuse(reason: string): void {
    this.hint.replaceChildren(
      ...withCode(reason.replace(/^[a-z]+ /, (word) => word.charAt(0).toUpperCase() + word.slice(1))),
    );
  }

  private endEditing(): void {
    if (!this.edited) return;
    this.leftEdits[this.edited.turnId] = this.writing();
    this.bringBackDisplaced();
  }

  /** `draft` is the text that a recalled message covers, or `undefined` once that is back. */
  private noteRecall(draft: string | undefined): void {
    if (!this.edited) this.displaced = draft ? { text: draft, images: [] } : undefined;
    this.save();
  }

  private bringBackDisplaced(typedSince = ""): void {
    const { text, images } = this.displaced ?? nothing();
    if (this.edited) this.withContext.checked = true;
    this.displaced = undefined;
    this.show({ text: text + typedSince, images });
    this.save();
  }

  private writing(): Writing {
    return { text: this.prompt.value, images: this.attachments.all, edited: this.edited };
  }

  private show({ text, images, edited }: Writing): void {
    if (this.prompt.value !== text) this.prompt.value = text;
    this.attachments.replace(images);
    this.edited = edited;
    this.editingNote.hidden = !edited;
    this.drawContext();
  }

  private drawContext(): void {
    const name = this.edited?.context ?? this.editorContext;
    this.context.hidden = name === undefined;
    this.contextName.textContent = name ?? "";
  }

  private save(): void {
    if (this.chatId === undefined) return;
    this.store.set(this.chatId, { shown: this.writing(), displaced: this.displaced, leftEdits: this.leftEdits });
    void call("noteUnsentText", !isBlank(this.writing()));
  }
}
