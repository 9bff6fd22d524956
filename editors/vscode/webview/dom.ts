/** Strings become text nodes, so nothing passed here is ever parsed as HTML. */
export function element<K extends keyof HTMLElementTagNameMap>(
  tag: K,
  className = "",
  ...children: (Node | string)[]
): HTMLElementTagNameMap[K] {
  const made = document.createElement(tag);
  if (className) made.className = className;
  made.append(...children);
  return made;
}

/** The second half of a double click does nothing, since the first may have put another button under the pointer. */
export function button(label: string, className: string, onClick: () => unknown): HTMLButtonElement {
  const made = element("button", className, label);
  made.addEventListener("click", ({ detail }) => {
    if (detail < 2) onClick();
  });
  return made;
}

/** The server's plain texts set names between backticks. */
export function withCode(text: string): (Node | string)[] {
  return text.split(/`([^`\n]+)`/).map((part, index) => (index % 2 === 1 ? element("code", "", part) : part));
}

/** The style sheet draws the icon, so that it is no part of the text around it. */
export function iconButton(icon: string, label: string, onClick: () => unknown): HTMLButtonElement {
  return Object.assign(button("", `icon ${icon}`, onClick), { ariaLabel: label, title: label });
}

export function isPlainEnter(event: KeyboardEvent): boolean {
  return event.key === "Enter" && !event.shiftKey && !event.isComposing && !event.defaultPrevented;
}
