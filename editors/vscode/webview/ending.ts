import type { TurnEnd } from "../src/protocol";
import { button, element, withCode } from "./dom";
import { call, run } from "./host";

const ENDINGS = { finished: "", cancelled: "Stopped", failed: "Failed", limit: "Stopped at a limit" };

/** How a turn ended, and what the user can do about it. */
export function renderEnding({ turnId, outcome, message, changedFiles, problem }: TurnEnd, retry?: () => unknown) {
  const ending = element("div", `ending ${problem ?? outcome}`);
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
  if (outcome === "failed" && retry) actions.append(button("Try again", "link retry-turn", retry));
  if (changedFiles) actions.append(button("Revert this turn", "link", () => call("revert", turnId)));
  ending.append(actions);
  return ending;
}
