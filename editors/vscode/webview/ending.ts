import type { TurnEnd } from "../src/protocol";
import { button, element, withCode } from "./dom";
import { call, run } from "./host";

const ENDINGS = { finished: "", cancelled: "Stopped", failed: "Failed", limit: "Stopped at a limit" };

/** How a turn ended, and what the user can do about it. */
export function renderEnding(end: TurnEnd, goOn: () => unknown): HTMLElement {
  const { turnId, outcome, message, changedFiles, problem, canContinue } = end;
  const ending = element("div", `ending ${problem === "noModel" ? problem : outcome}`);
  const actions = element("div", "links");
  if (problem === "noModel") {
    ending.append(element("p", "", "bufmate needs a model. Add a provider's key, or choose a model that you run."));
    actions.append(
      button("Set API key", "primary", () => run("key.set")),
      button("Choose a model", "", () => run("chat.model")),
      button("Open config.toml", "link", () => run("server.config")),
    );
  } else {
    const text = [ENDINGS[outcome], message].filter(Boolean).join(": ");
    if (text) ending.append(element("p", "", ...withCode(text)));
  }
  if (problem === "key") actions.append(button("Set API key", "primary", () => run("key.set")));
  if (problem === "noAddress") actions.append(button("Set the address", "primary", () => run("server.address")));
  if (canContinue) actions.append(button(outcome === "failed" ? "Try again" : "Go on", "link go-on", goOn));
  if (changedFiles) actions.append(button("Revert this turn", "link", () => call("revert", turnId)));
  ending.append(actions);
  return ending;
}
