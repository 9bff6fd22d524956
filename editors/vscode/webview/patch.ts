/** `activate` may change what is inside these, so they are replaced whole. */
const WHOLE = "a, button, :not(pre) > code";

/**
 * Makes `live`, which was drawn from `before`, show `after`. A node that stays keeps its selection, focus and any
 * click that is under way.
 */
export function patch(live: Node, before: Node, after: Node, activate: (added: ParentNode) => void): void {
  const copyOf = (node: Node) => {
    const copy = document.createDocumentFragment();
    copy.append(node.cloneNode(true));
    activate(copy);
    return copy;
  };
  const [shown, old] = [[...live.childNodes], [...before.childNodes]];
  after.childNodes.forEach((next, index) => {
    const [node, was] = [shown[index], old[index]];
    if (!node || !was) live.appendChild(copyOf(next));
    else if (was.isEqualNode(next)) return;
    else if (node instanceof Text && next instanceof Text) patchText(node, next.data);
    else if (isSameContainer(was, next)) patch(node, was, next, activate);
    else node.replaceWith(copyOf(next));
  });
  shown.slice(after.childNodes.length).forEach((node) => node.remove());
}

/** Setting all of the text would drop a selection in it. */
function patchText(node: Text, text: string): void {
  const old = node.data;
  let same = text.startsWith(old) ? old.length : 0;
  while (same < old.length && old[same] === text[same]) same++;
  node.replaceData(same, old.length - same, text.slice(same));
}

function isSameContainer(was: Node, next: Node): boolean {
  return next instanceof Element && !next.matches(WHOLE) && was.cloneNode().isEqualNode(next.cloneNode());
}
