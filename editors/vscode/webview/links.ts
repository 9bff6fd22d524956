import { element } from "./dom";
import { call } from "./host";

const WEB_ADDRESS = /^https?:\/\//i;
const HAS_SCHEME = /^[a-z][a-z0-9+.-]*:(?!\d+(?:[-:]\d+)*$)/i;
const FILE_NAME = /^[^\s()]*[./][^\s()]*\w$/;

const knownFiles = new Map<string, Promise<boolean>>();

export function isAllowedLink(address: string): boolean {
  return WEB_ADDRESS.test(address) || !HAS_SCHEME.test(address);
}

/** Links to the web show their address. Other links, and code that names a file, open that file. */
export function activateLinks(added: ParentNode, decode: (address: string) => string): void {
  for (const link of added.querySelectorAll("a")) {
    const address = link.getAttribute("href") ?? "";
    if (WEB_ADDRESS.test(address)) link.title = address;
    else link.replaceWith(fileLink(decode(address), ...link.childNodes));
  }
  for (const code of added.querySelectorAll("code:not(pre code, a code)")) {
    if (FILE_NAME.test(code.textContent)) void linkIfFile(code);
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
