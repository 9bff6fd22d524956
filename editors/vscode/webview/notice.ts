import type { Level } from "../src/protocol";
import { button, element } from "./dom";
import { run } from "./host";
import { Markdown, withoutEmphasis } from "./markdown";

/** A message from bufmate itself. No event marks a discard, so its words tell when to offer the way back. */
export function renderNotice(level: Level, text: string): HTMLElement {
  const notice = element("div", `notice ${level}`, new Markdown(withoutEmphasis).draw(text).root);
  if (text.startsWith("Discarded the draft")) {
    notice.append(button("Restore", "link restore-draft", () => run("draft.restore")));
  }
  return notice;
}
