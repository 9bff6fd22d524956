import type { Attachment, ViewState } from "../src/chat/messages";
import { Attachments } from "./attachments";
import { CompletionList } from "./completion";
import { button, element, isPlainEnter, withCode } from "./dom";
import { call, run, vscode } from "./host";
import { Recall } from "./recall";

/** Stands for the chat that has no message yet. */
const NEW_CHAT = "";

/** The prompt, with what it will carry and who will read it. */
export class Composer {
  readonly root = element("div", "composer");
  private readonly prompt = element("textarea");
  private readonly completions = new CompletionList(this.prompt);
  private readonly recall = new Recall(this.prompt);
  private readonly hint = element("p", "refusal");
  private readonly attachments = new Attachments(this.prompt, (hint) => (this.hint.textContent = hint));
  private readonly editingNote = element(
    "div",
    "editing",
    element("span", "", "Sending replaces that message and all after it. Files stay as they are."),
    button("Cancel", "link", () => this.endEditing()),
  );
  /** The turn whose message is in the prompt, and the draft that it displaced. */
  private editing: { turnId: string; draft: string } | undefined;
  private readonly withContext = element("input");
  private readonly contextName = element("span");
  private readonly context = element("label", "context", this.withContext, this.contextName);
  private readonly mode = button("", "link", () => run("chat.mode"));
  private readonly model = button("", "link model", () => run("chat.model"));
  private readonly stop = button("Stop", "", () => run("chat.stop"));
  private readonly usage = element("div", "usage");
  /** Whose unsent text the prompt holds. It is unknown until the extension names a chat. */
  private chatId: string | undefined;
  private readonly unsentTexts = new Map(vscode.getState()?.unsent);
  private readonly unsentImages = new Map<string, Attachment[]>();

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
      this.saveDraft();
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

  edit(turnId: string, text: string): void {
    this.editing = { turnId, draft: this.editing?.draft ?? this.prompt.value };
    this.editingNote.hidden = false;
    // The server sends the message's own images again.
    this.prompt.value = text.replace(/(^|\n)\[image: .*\]$/gm, "");
    this.focus();
  }

  async retry(): Promise<void> {
    this.onSend();
    this.refuse((await call("send", { text: "/retry" }))?.result ?? "");
  }

  /** Each chat has its own unsent message, and a turn's id means nothing in another. */
  enterChat(chatId = NEW_CHAT): void {
    this.hint.textContent = "";
    this.endEditing();
    const left = this.chatId;
    if (left === chatId) return;
    this.saveDraft();
    this.chatId = chatId;
    this.prompt.value = (this.unsentTexts.get(chatId) ?? "") + (left === undefined ? this.prompt.value : "");
    this.saveDraft();
    if (left === undefined) return;
    this.unsentImages.set(left, this.attachments.replace(this.unsentImages.get(chatId) ?? []));
    this.unsentImages.delete(chatId);
  }

  update({ working, status, context, chatId }: ViewState): void {
    if (this.chatId === NEW_CHAT && chatId) {
      this.unsentTexts.delete(NEW_CHAT);
      this.chatId = chatId;
      this.saveDraft();
    }
    this.prompt.placeholder = working
      ? "Add to this turn, or Esc to stop"
      : "Ask anything. @ for files, / for commands";
    this.stop.hidden = !working;
    this.context.hidden = context === undefined;
    this.contextName.textContent = context ?? "";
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
      if (this.editing) this.endEditing();
      else if (!this.stop.hidden) run("chat.stop");
    }
  }

  private async send(): Promise<void> {
    const [text, turnId] = [this.prompt.value, this.editing?.turnId];
    this.prompt.value = this.hint.textContent = "";
    const images = await this.attachments.take();
    if (!text.trim() && images.length === 0) return;
    this.endEditing();
    this.completions.close();
    this.recall.reset();
    this.saveDraft();
    this.onSend();
    const message = turnId ? `/retry ${turnId} ${text.trim()}` : text.trim();
    const refusal =
      turnId && images.length > 0
        ? "An earlier message cannot take new images."
        : (await call("send", { text: message, images, withContext: this.withContext.checked }))?.result;
    if (!refusal) return;
    this.refuse(refusal);
    if (turnId) this.edit(turnId, text);
    else this.prompt.value = text + this.prompt.value;
    images.forEach((image) => this.attachments.add(image));
    this.saveDraft();
  }

  /** The server's reasons start in lower case. */
  private refuse(reason: string): void {
    this.hint.replaceChildren(
      ...withCode(reason.replace(/^[a-z]+ /, (word) => word.charAt(0).toUpperCase() + word.slice(1))),
    );
  }

  private endEditing(): void {
    if (!this.editing) return;
    this.prompt.value = this.editing.draft;
    this.editing = undefined;
    this.editingNote.hidden = true;
    this.saveDraft();
  }

  private saveDraft(): void {
    if (this.chatId === undefined) return;
    if (this.prompt.value) this.unsentTexts.set(this.chatId, this.prompt.value);
    else this.unsentTexts.delete(this.chatId);
    vscode.setState({ unsent: [...this.unsentTexts] });
    void call("noteUnsentText", this.prompt.value !== "");
  }
}
