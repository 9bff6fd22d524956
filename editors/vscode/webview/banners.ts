import type { ViewCommand, ViewState } from "../src/chat/messages";
import { button, element } from "./dom";
import { run } from "./host";

function links(commands: Record<string, ViewCommand>): HTMLElement {
  const buttons = Object.entries(commands).map(([label, command]) => button(label, "link", () => run(command)));
  return element("div", "links", ...buttons);
}

export function welcome(): HTMLElement {
  return element(
    "div",
    "welcome",
    element("h2", "", "bufmate"),
    element(
      "p",
      "",
      "Ask about your code, or describe a change. bufmate sees unsaved text, and you can undo every edit.",
    ),
    links({ "Set API key": "key.set", Settings: "server.settings" }),
  );
}

/** What sits between the chat and the prompt: a problem, and changes to review. */
export class Banners {
  private readonly problemText = element("p");
  private readonly changesText = element("span");
  private readonly problem = element(
    "div",
    "banner problem",
    this.problemText,
    links({ Settings: "server.settings", Restart: "server.restart", Log: "server.log" }),
  );
  private readonly changes = element(
    "div",
    "banner changes",
    this.changesText,
    links({ Review: "review.list", "Keep all": "review.keepAll", "Reject all": "review.rejectAll" }),
  );
  readonly root = element("div", "", this.problem, this.changes);

  constructor() {
    this.problem.hidden = this.changes.hidden = true;
  }

  update({ problem, changes }: ViewState): void {
    const count = (number: number, noun: string) => `${number} ${noun}${number === 1 ? "" : "s"}`;
    this.problem.hidden = problem === undefined;
    this.problemText.textContent = problem ?? "";
    this.changes.hidden = changes.hunks === 0;
    this.changesText.textContent = `${count(changes.hunks, "change")} in ${count(changes.files, "file")}`;
  }
}
