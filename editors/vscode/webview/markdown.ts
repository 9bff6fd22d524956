import highlighter from "highlight.js/lib/common";
import markdownIt from "markdown-it";
import { button, element } from "./dom";
import { call } from "./host";

const WEB_ADDRESS = /^https?:\/\//i;
const HAS_SCHEME = /^[a-z][a-z0-9+.-]*:(?!\d+(?:[-:]\d+)*$)/i;
const FILE_NAME = /^[^\s()]*[./][^\s()]*\w$/;
const MAX_HIGHLIGHTED = 50_000;

const markdown = markdownIt({
  html: false,
  highlight: (code, language) =>
    highlighter.getLanguage(language) && code.length <= MAX_HIGHLIGHTED
      ? highlighter.highlight(code, { language, ignoreIllegals: true }).value
      : "",
}).disable("image");
markdown.validateLink = (address) => WEB_ADDRESS.test(address) || !HAS_SCHEME.test(address);

const knownFiles = new Map<string, Promise<boolean>>();

/** The only place where the view parses HTML: markdown-it's, which escapes all of its input. */
export function renderMarkdown(target: HTMLElement, text: string): void {
  target.innerHTML = markdown.render(text);
  for (const link of target.querySelectorAll("a")) {
    const address = link.getAttribute("href") ?? "";
    if (WEB_ADDRESS.test(address)) link.title = address;
    else link.replaceWith(fileLink(markdown.normalizeLinkText(address), ...link.childNodes));
  }
  for (const code of target.querySelectorAll("code:not(pre code, a code)")) {
    if (FILE_NAME.test(code.textContent)) void linkIfFile(code);
  }
  for (const block of target.querySelectorAll("pre")) {
    const code = block.textContent;
    const frame = element("div", "code-block");
    block.replaceWith(frame);
    frame.append(
      block,
      button("Copy", "copy", () => navigator.clipboard.writeText(code)),
    );
  }
}

/** It has no `href`, so VS Code never sees an address to follow. */
export function fileLink(file: string, ...label: (Node | string)[]): HTMLElement {
  const link = element("a", "file", ...label);
  Object.assign(link, { role: "link", tabIndex: 0, title: file });
  link.addEventListener("click", (event) => {
    event.preventDefault();
    void call("openFile", file);
  });
  link.addEventListener("keydown", (event) => {
    if (event.key === "Enter") link.click();
  });
  return link;
}

/** A tool may have made a file that was not there before. */
export function forgetFiles(): void {
  knownFiles.clear();
}

async function linkIfFile(code: Element): Promise<void> {
  const name = code.textContent;
  const isFile = knownFiles.get(name) ?? call("isFile", name).then((outcome) => outcome?.result === true);
  knownFiles.set(name, isFile);
  if (await isFile) code.replaceChildren(fileLink(name, name));
}
