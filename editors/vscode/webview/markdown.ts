import highlighter from "highlight.js/lib/common";
import markdownIt from "markdown-it";
import { element } from "./dom";
import { activateLinks, isAllowedLink } from "./links";
import { patch } from "./patch";

const MAX_HIGHLIGHTED = 50_000;
const COPIED_MS = 2000;

function newParser() {
  const parser = markdownIt({
    html: false,
    linkify: true,
    highlight: (code, language) =>
      highlighter.getLanguage(language) && code.length <= MAX_HIGHLIGHTED
        ? highlighter.highlight(code, { language, ignoreIllegals: true }).value
        : "",
  }).disable("image");
  parser.validateLink = isAllowedLink;
  // `cart.py` is a file, and not a site in Paraguay.
  parser.linkify.set({ fuzzyLink: false, fuzzyEmail: false }).add("//", null);

  // The page's security policy blocks `style` attributes.
  parser.core.ruler.push("align", ({ tokens }) => {
    for (const token of tokens) {
      const side = /^text-align:(\w+)$/.exec(String(token.attrGet("style")))?.[1];
      if (side) token.attrs = [["class", side]];
    }
  });
  return parser;
}

const markdown = newParser();
/** For bufmate's own messages, which name files such as `__init__.py` outside backticks. */
export const withoutEmphasis = newParser().disable(["emphasis", "strikethrough", "escape", "entity"]);

/** The link definitions that the parts of one text share. */
export type Definitions = { references?: Record<string, { title: string; href: string }> };

/** Markdown that can be drawn again with more text, and leaves alone what is the same. */
export class Markdown {
  readonly root = element("div", "markdown");
  private drawn: Node = document.createDocumentFragment();

  constructor(private readonly parser = markdown) {}

  /** The only place where the view parses HTML: markdown-it's, which escapes all of its input. */
  draw(text: string, definitions: Definitions = {}): this {
    const template = element("template");
    template.innerHTML = this.parser.render(text, definitions);
    template.content.querySelectorAll("pre").forEach(frameCode);
    patch(this.root, this.drawn, template.content, activate);
    this.drawn = template.content;
    return this;
  }
}

/** Where the last block starts. Nothing that is added to the text can change the blocks before it. */
export function startOfLastBlock(text: string): number {
  // Half a line does not yet show what it belongs to.
  const lines = text.split("\n").slice(0, -1);
  const line = markdown.parse(lines.join("\n"), {}).findLast(({ level, map }) => level === 0 && map)?.map?.[0] ?? 0;
  return lines.slice(0, line).reduce((length, { length: more }) => length + more + 1, 0);
}

function frameCode(block: HTMLElement): void {
  const language = block.firstElementChild?.className.replace(/^language-/, "") ?? "";
  const heading = element("header", "", element("span", "", language), element("button", "link copy", "Copy"));
  const frame = element("div", "code-block", heading);
  block.replaceWith(frame);
  frame.append(block);
}

function activate(added: ParentNode): void {
  activateLinks(added, (address) => markdown.normalizeLinkText(address));
  for (const button of added.querySelectorAll(".copy")) button.addEventListener("click", () => void copy(button));
}

async function copy(button: Element): Promise<void> {
  const code = button.closest(".code-block")?.querySelector("pre")?.textContent ?? "";
  button.textContent = await navigator.clipboard.writeText(code).then(
    () => "Copied",
    () => "Cannot copy",
  );
  setTimeout(() => (button.textContent = "Copy"), COPIED_MS);
}
