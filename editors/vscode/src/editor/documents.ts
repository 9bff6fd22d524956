import * as vscode from "vscode";
import { findNotebook, type Notebooks } from "./notebooks";
import { firesWithin } from "./wait";

const RELOAD_TIMEOUT_MS = 5000;

export function findDocument(uri: vscode.Uri): vscode.TextDocument | undefined {
  return vscode.workspace.textDocuments.find((document) => document.uri.toString() === uri.toString());
}

export function allTabs(): vscode.Tab[] {
  return vscode.window.tabGroups.all.flatMap((group) => group.tabs);
}

export async function openDocument(uri: vscode.Uri, notebooks: Notebooks): Promise<null> {
  if (!(await notebooks.open(uri))) await vscode.workspace.openTextDocument(uri);
  return null;
}

/** Opens a file as text, without a tab. A notebook's JSON is left alone, and so is a file that cannot be read. */
export async function loadText(uri: vscode.Uri): Promise<vscode.TextDocument | undefined> {
  if (findNotebook(uri)) return undefined;
  return findDocument(uri) ?? vscode.workspace.openTextDocument(uri).then(undefined, () => undefined);
}

export function hasTab(uri: vscode.Uri): boolean {
  return allTabs().some(({ input }) => input instanceof vscode.TabInputText && input.uri.toString() === uri.toString());
}

/** Puts the tab behind the one that is showing. */
export async function ensureTab(uri: vscode.Uri): Promise<void> {
  if (hasTab(uri)) return;
  const options = { background: true, preserveFocus: true, preview: false };
  await vscode.commands.executeCommand("vscode.openWith", uri, "default", options);
}

export async function saveDocument(uri: vscode.Uri): Promise<null> {
  const document = [findNotebook(uri), findDocument(uri)].find((open) => open?.isDirty);
  // `save` also answers false when auto-save got there first.
  const isDirty = () => document?.isDirty === true;
  if (isDirty() && !(await document?.save()) && isDirty()) throw new Error("VS Code did not save it");
  return null;
}

/** No API reloads a document that is not the active one, but VS Code's file watcher does it shortly. */
export async function reloadDocument(uri: vscode.Uri, notebooks: Notebooks): Promise<null> {
  const notebook = findNotebook(uri);
  if (notebook) {
    if (notebook.isDirty) throw new Error("it has unsaved changes");
    // A file that changed outside its cells may cause no event.
    notebooks.report(notebook, true);
    return null;
  }
  const document = findDocument(uri);
  if (!document) return null;
  if (document.isDirty) throw new Error("it has unsaved changes");
  const version = document.version;
  const onDisk = await vscode.workspace.decode(await vscode.workspace.fs.readFile(uri), {
    encoding: document.encoding,
  });
  if (document.version !== version || document.getText() === onDisk) return null;
  const isReload = (change: vscode.TextDocumentChangeEvent) => change.document === document;
  if (await firesWithin(RELOAD_TIMEOUT_MS, vscode.workspace.onDidChangeTextDocument, isReload)) return null;
  throw new Error("VS Code did not notice the change on disk");
}
