/** How long VS Code waits for the second key. */
const CHORD_MS = 5000;
const MODIFIERS = ["Control", "Shift", "Alt", "Meta"];

/** VS Code acts on a key after the page has had it, so the key after `Ctrl+K` would be typed too. */
export function swallowChords(): void {
  const isMac = navigator.userAgent.includes("Mac");
  let deadline = 0;
  addEventListener("blur", () => (deadline = 0));
  addEventListener(
    "keydown",
    (event) => {
      if (MODIFIERS.includes(event.key)) return;
      const isSecond = Date.now() < deadline;
      // VS Code goes by the key's place where the layout has no Latin letters.
      const isK = /^[a-z]$/i.test(event.key) ? event.key.toLowerCase() === "k" : event.code === "KeyK";
      const isFirst = !isSecond && isK && (isMac ? event.metaKey : event.ctrlKey) && !event.shiftKey && !event.altKey;
      deadline = isFirst ? Date.now() + CHORD_MS : 0;
      if (isFirst || isSecond) event.preventDefault();
    },
    { capture: true },
  );
}
