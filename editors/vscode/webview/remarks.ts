import type { Approval, CommandResult } from "../src/protocol";
import { hasOutdatedCheck, isDraft, MARKS, outcomeOf, verdictOf } from "../src/review/draft";
import { button, element, withCode } from "./dom";
import { call, run } from "./host";

/** A pass needs only its closing count, and the card must leave room for the diff. */
const LINES_OF_A_PASS = 2;

/** A line for each check, what can be done about the checks, and a line for each note. */
export function renderRemarks(approval: Approval): HTMLElement[] {
  const { results = [], notes = [] } = approval;
  const actions = isDraft(approval) && results.length > 0 ? [renderActions(approval)] : [];
  return [...results.map(renderCheck), ...actions, ...notes.map((note) => element("li", "note", ...withCode(note)))];
}

export function acceptNowButton(): HTMLElement {
  return button("Accept without waiting", "link", () => run("draft.acceptNow"));
}

function renderCheck(result: CommandResult): HTMLElement {
  const { command, lastLines = "", output } = result;
  const verdict = verdictOf(result);
  const mark = Object.assign(element("span", "mark", MARKS[verdict]), { role: "img", ariaLabel: verdict });
  const outcome = element("span", "outcome", `· ${outcomeOf(result)}`);
  const heading = element(
    "div",
    "",
    element("div", `run ${verdict}`, mark, element("code", "", command), " ", outcome),
  );
  const check = element("li", "check", heading);
  if (output) {
    const open = button("Output", "link", () => call("openOutput", output));
    heading.append(Object.assign(open, { ariaLabel: `Whole output of ${command}`, title: "Open the whole output" }));
  }
  const lines = lastLines.trimEnd().split("\n");
  const shown = lines.slice(result.ok ? -LINES_OF_A_PASS : 0).join("\n");
  if (shown) check.append(element("pre", `last-lines ${verdict}`, element("span", "", shown)));
  return check;
}

function renderActions(approval: Approval): HTMLElement {
  const actions = element("li", "links check-actions");
  const isRunning = approval.results?.some(({ running }) => running);
  actions.append(button(isRunning ? "Stop" : "Run again", "link", () => run(isRunning ? "chat.stop" : "draft.check")));
  if (approval.canKeepChecks) {
    const keep = button("Keep checks", "link", () => run("draft.keepChecks"));
    actions.append(Object.assign(keep, { title: "Run these checks on every draft of this project" }));
  }
  if (hasOutdatedCheck(approval)) actions.append(acceptNowButton());
  return actions;
}
