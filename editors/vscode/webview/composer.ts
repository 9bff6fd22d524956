import type { ViewState } from "../src/chat/messages";
import { CompletionList } from "./completion";
import { button, element, isPlainEnter } from "./dom";
import { call, run, vscode } from "./host";

/** The prompt, with what it will carry and who will read it. */
export class Composer {
  readonly root = element("div", "composer");
  private readonly prompt = element("textarea");
  private readonly completions = new CompletionList(this.prompt);
  private readonly withContext = element("input");
  private readonly contextName = element("span");
  private readonly context = element("label", "context", this.withContext, this.contextName);
  private readonly mode = button("", "link", () => run("chat.mode"));
  private readonly model = button("", "link model", () => run("chat.model"));
  private readonly stop = button("Stop", "", () => run("chat.stop"));
  private readonly usage = element("div", "usage");

  constructor(private readonly onSend: () => void) {
    Object.assign(this.prompt, { ariaLabel: "Message", rows: 2, value: vscode.getState()?.draft ?? "" });
    Object.assign(this.withContext, { type: "checkbox", checked: true });
    this.context.title = "Send the current file, selection and problems with the message";
    this.mode.title = "Switch mode";
    this.model.title = "Switch model";
    this.prompt.addEventListener("input", () => this.saveDraft());
    this.prompt.addEventListener("keydown", (event) => this.handleKey(event));
    const send = button("Send", "primary", () => this.send());
    const bar = element("div", "bar", this.mode, "·", this.model, this.stop, send);
    this.root.append(this.completions.root, this.prompt, this.context, bar, this.usage);
  }

  focus(): void {
    this.prompt.focus();
  }

  update({ working, status, context }: ViewState): void {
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
    if (this.completions.handleKey(event)) {
      event.preventDefault();
    } else if (isPlainEnter(event)) {
      event.preventDefault();
      void this.send();
    } else if (event.key === "Escape" && !event.isComposing && !this.stop.hidden) {
      run("chat.stop");
    }
  }

  private async send(): Promise<void> {
    const text = this.prompt.value;
    if (!text.trim()) return;
    this.prompt.value = "";
    this.completions.close();
    this.saveDraft();
    this.onSend();
    if (await call("send", text.trim(), this.withContext.checked)) return;
    this.prompt.value = text + this.prompt.value;
    this.saveDraft();
  }

  private saveDraft(): void {
    vscode.setState({ draft: this.prompt.value });
  }
}
