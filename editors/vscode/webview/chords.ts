/** How long VS Code waits for the second key. */
const CHORD_MS = 5000;
const MODIFIERS = ["Control", "Shift", "Alt", "Meta"];

/** VS Code acts on a key after the page has had it, so the key after `Ctrl+K` would be typed too. */
export function swallowChords(): void {
  let deadline = 0;
  addEventListener("blur", () => (deadline = 0));
  addEventListener(
    "keydown",
    (event) => {
      if (MODIFIERS.includes(event.key)) return;
      const isSecond = Date.now() < deadline;
      // VS Code goes by the key's place where the layout has no Latin letters.
      const isK = /^[a-z]$/i.test(event.key) ? event.key.toLowerCase() === "k" : event.code === "KeyK";
      const isFirst = !isSecond && isK && hasCommandKey(event) && !event.shiftKey && !event.altKey;
      deadline = isFirst ? Date.now() + CHORD_MS : 0;
      if (isFirst || isSecond) event.preventDefault();
    },
    { capture: true },
  );
}

/** VS Code would also act on Select All, in the text editor that last had the focus. */
export function keepSelectAllInFields(): void {
  document.addEventListener("keydown", (event) => {
    const { target, key, shiftKey, altKey } = event;
    const isField = target instanceof HTMLTextAreaElement || target instanceof HTMLInputElement;
    if (!isField || key !== "a" || !hasCommandKey(event) || shiftKey || altKey || event.defaultPrevented) return;
    event.preventDefault();
    event.stopPropagation();
    target.select();
  });
}

function hasCommandKey({ metaKey, ctrlKey }: KeyboardEvent): boolean {
  return navigator.userAgent.includes("Mac") ? metaKey : ctrlKey;
}
