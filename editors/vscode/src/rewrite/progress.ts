import * as vscode from "vscode";
import type { Rewrite, Rewrites } from "./rewrites";

const CHORD = process.platform === "darwin" ? "Cmd+K" : "Ctrl+K";

/** Tints the lines that are being rewritten, and puts what the user can do above them. */
export function showRewrite(rewrites: Rewrites): vscode.Disposable {
  const tint = vscode.window.createTextEditorDecorationType({
    isWholeLine: true,
    backgroundColor: new vscode.ThemeColor("editor.wordHighlightBackground"),
  });
  const rewriteIn = ({ uri }: vscode.TextDocument) =>
    rewrites.current?.uri.toString() === uri.toString() ? rewrites.current : undefined;

  function paint(): void {
    for (const editor of vscode.window.visibleTextEditors) {
      const rewrite = rewriteIn(editor.document);
      const isWorking = rewrite && !rewrite.approvalId;
      editor.setDecorations(tint, isWorking ? [new vscode.Range(rewrite.first, 0, rewrite.last, 0)] : []);
    }
  }

  return vscode.Disposable.from(
    tint,
    rewrites.changes.event(paint),
    vscode.window.onDidChangeVisibleTextEditors(paint),
    vscode.languages.registerCodeLensProvider(
      { scheme: "file" },
      { onDidChangeCodeLenses: rewrites.changes.event, provideCodeLenses: (document) => lenses(rewriteIn(document)) },
    ),
  );
}

function lenses(rewrite: Rewrite | undefined): vscode.CodeLens[] {
  if (!rewrite) return [];
  const lens = (title: string, command: string) =>
    new vscode.CodeLens(new vscode.Range(rewrite.first, 0, rewrite.first, 0), { title, command });
  if (!rewrite.approvalId) return [lens("Rewriting…", ""), lens(`Stop (${CHORD} X)`, "bufmate.chat.stop")];
  return [
    lens(`Accept (${CHORD} Y)`, "bufmate.rewrite.accept"),
    lens(`Reject (${CHORD} N)`, "bufmate.rewrite.reject"),
    lens("Follow up…", "bufmate.rewrite.followUp"),
  ];
}
