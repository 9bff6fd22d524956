// Runs in the page, on the node behind a reference. Returns why `step` cannot be done, or nothing.
async function onElement(step, argument) {
  const element = this.nodeType === Node.TEXT_NODE ? this.parentElement : this;
  if (!element?.isConnected) return "it is no longer on the page; take a new snapshot";
  if (step !== "scroll" && element.matches(":disabled")) return "it is disabled";
  element.scrollIntoView({ block: "center", inline: "center", behavior: "instant" });
  // Clicks are routed by what was last painted. A hidden frame never paints.
  await new Promise((painted) => {
    requestAnimationFrame(() => requestAnimationFrame(painted));
    setTimeout(painted, 200);
  });

  const steps = {
    click() {
      if (element.localName === "option" && !element.getClientRects().length) return "use `select` on its list";
      const box = [...element.getClientRects()].find((box) => box.width && box.height);
      if (!box) return "it is not visible";
      const hit = element.getRootNode().elementFromPoint(box.x + box.width / 2, box.y + box.height / 2);
      if (!hit || element.contains(hit) || hit.contains(element) || hit.closest("label")?.control === element) return;
      return `it is covered by <${hit.localName}> "${hit.textContent.trim().slice(0, 60)}"`;
    },
    focus() {
      element.focus();
    },
    type() {
      const isField = element.matches("input, textarea") && element.matches(":read-write");
      if (!isField && !element.isContentEditable) return "it is not a field that takes text";
      element.focus();
      // The text must not land in whichever field has the focus instead.
      if (!element.getRootNode().activeElement?.contains(element)) return "it does not take the focus";
      if (isField) element.select();
      else getSelection().selectAllChildren(element);
    },
    select() {
      const list = element.closest("select");
      if (!list) return "it is not a <select>; click it, and then its option";
      const options = [...list.options].filter((option) => !option.disabled);
      const chosen = options.find((o) => o.label.trim() === argument) ?? options.find((o) => o.value === argument);
      if (!chosen) return `its options are: ${options.map((option) => option.label).join(", ")}`;
      chosen.selected = true;
      for (const type of ["input", "change"]) list.dispatchEvent(new Event(type, { bubbles: true }));
    },
    scroll() {
      for (let box = element; box && argument; box = box.parentElement) {
        const before = box.scrollTop;
        box.scrollBy({ top: argument * 0.9 * box.clientHeight, behavior: "instant" });
        if (box.scrollTop !== before) return;
      }
    },
  };
  return steps[step]();
}
