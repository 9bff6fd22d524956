import * as path from "node:path";
import * as vscode from "vscode";
import type { Context } from "../protocol";
import { toProtocol, toProtocolRange } from "./diagnostics";

const MAX_DIAGNOSTICS = 20;

/** The active editor, or a visible file if that is something else, such as a proposed edit. */
export function currentEditor(): vscode.TextEditor | undefined {
  const editors = [vscode.window.activeTextEditor, ...vscode.window.visibleTextEditors];
  return editors.find((editor) => editor?.document.uri.scheme === "file");
}

export function currentContext(): Context | undefined {
  const editor = currentEditor();
  if (!editor) return undefined;
  const { document, selection } = editor;
  const problems = vscode.languages
    .getDiagnostics(document.uri)
    .filter(({ severity }) => severity <= vscode.DiagnosticSeverity.Warning)
    .filter(({ range }) => selection.isEmpty || selection.intersection(range));
  return {
    uri: document.uri.toString(),
    selection: selection.isEmpty ? undefined : toProtocolRange(selection),
    diagnostics: problems.slice(0, MAX_DIAGNOSTICS).map(toProtocol),
  };
}

export function describeContext(context: Context | undefined): string | undefined {
  if (!context?.uri) return undefined;
  let label = path.basename(vscode.Uri.parse(context.uri).fsPath);
  if (context.selection) {
    const { start, end } = context.selection;
    const last = end.character === 0 ? end.line : end.line + 1;
    label += last > start.line + 1 ? `:${start.line + 1}–${last}` : `:${start.line + 1}`;
  }
  const problems = context.diagnostics?.length ?? 0;
  return problems === 0 ? label : `${label}, ${problems} ${problems === 1 ? "problem" : "problems"}`;
}
