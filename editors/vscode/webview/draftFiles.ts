import type { Approval } from "../src/protocol";
import { editablePath, sizeOf } from "../src/review/draft";
import { button, element } from "./dom";
import { call } from "./host";

/** A row for each file of a draft. Its name leads to its part of the diff. */
export function renderDraftFiles({ approvalId, files = [] }: Approval, goTo: (index: number) => void): HTMLElement[] {
  return files.map((file, index) => {
    const name = Object.assign(
      button(file.name, "link name", () => goTo(index)),
      { title: file.name },
    );
    const row = element("li", "", name, element("span", "size", sizeOf(file)));
    const path = editablePath(file);
    if (path) {
      const edit = button("Edit", "link edit-in-draft", () => call("editInDraft", approvalId, path));
      row.append(Object.assign(edit, { ariaLabel: `Edit ${file.name} in the draft` }));
    }
    return row;
  });
}
