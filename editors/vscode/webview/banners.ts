import type { ViewCommand, ViewState } from "../src/chat/messages";
import type { Status } from "../src/protocol";
import { button, element } from "./dom";
import { call, run } from "./host";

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
    links({ "Set API key": "key.set", "Choose a model": "chat.model", Settings: "server.settings" }),
  );
}

/** What sits between the chat and the prompt: a problem, what runs in the background, and changes to review. */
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
  private readonly tasks = element("div", "tasks");
  private drawnTasks = "";
  readonly root = element("div", "", this.problem, this.tasks, this.changes);

  constructor() {
    this.problem.hidden = this.changes.hidden = true;
  }

  update({ problem, changes, status }: ViewState): void {
    const count = (number: number, noun: string) => `${number} ${noun}${number === 1 ? "" : "s"}`;
    this.problem.hidden = problem === undefined;
    this.problemText.textContent = problem ?? "";
    this.changes.hidden = changes.hunks === 0;
    this.changesText.textContent = `${count(changes.hunks, "change")} in ${count(changes.files, "file")}`;
    this.drawTasks(status?.tasks ?? []);
  }

  private drawTasks(tasks: NonNullable<Status["tasks"]>): void {
    if (JSON.stringify(tasks) === this.drawnTasks) return;
    this.drawnTasks = JSON.stringify(tasks);
    const rows = tasks.map(({ id, kind, title }) => {
      const name = Object.assign(element("span", "", kind === "agent" ? `Agent: ${title}` : title), { title });
      const stop = button("Stop", "link", () => call("stopTask", id));
      const output = Object.assign(
        button("Output", "link", () => call("showTask", id)),
        { hidden: kind === "agent" },
      );
      return element("div", "banner task", name, output, Object.assign(stop, { ariaLabel: `Stop ${title}` }));
    });
    this.tasks.replaceChildren(...rows);
  }
}
