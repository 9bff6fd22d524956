import * as vscode from "vscode";
import type { Hunk } from "../protocol";
import type { Rewrites } from "../rewrite/rewrites";
import { rangeOf, type Hunks } from "./hunks";

/** Colours each hunk, and puts its actions above it. */
export function showMarks(hunks: Hunks, rewrites: Rewrites): vscode.Disposable {
  const decoration = (options: vscode.DecorationRenderOptions) =>
    vscode.window.createTextEditorDecorationType({
      isWholeLine: true,
      overviewRulerColor: new vscode.ThemeColor("editorOverviewRuler.modifiedForeground"),
      overviewRulerLane: vscode.OverviewRulerLane.Left,
      ...options,
    });
  const styles = {
    landed: decoration({ backgroundColor: new vscode.ThemeColor("diffEditor.insertedLineBackground") }),
    proposed: decoration({ backgroundColor: new vscode.ThemeColor("diffEditor.removedLineBackground") }),
    betweenLines: decoration({
      borderColor: new vscode.ThemeColor("editorGutter.modifiedBackground"),
      borderStyle: "dashed",
      borderWidth: "1px 0 0 0",
    }),
  };

  // A rewrite is answered as a whole, and has actions of its own.
  const hasActions = ({ approvalId }: Hunk) => !approvalId || approvalId !== rewrites.current?.approvalId;

  function paint(): void {
    for (const editor of vscode.window.visibleTextEditors) {
      const here = hunks.inFile(editor.document.uri);
      for (const [name, style] of Object.entries(styles)) {
        const styled = here.filter((hunk) => name === (hunk.lineCount === 0 ? "betweenLines" : hunk.state));
        const ranges = styled.map((hunk) => rangeOf(hunk, editor.document));
        editor.setDecorations(style, ranges);
      }
    }
  }

  return vscode.Disposable.from(
    ...Object.values(styles),
    hunks.changes.event(paint),
    vscode.window.onDidChangeVisibleTextEditors(paint),
    vscode.languages.registerCodeLensProvider(
      { scheme: "file" },
      {
        onDidChangeCodeLenses: hunks.changes.event,
        provideCodeLenses: (document) =>
          hunks
            .inFile(document.uri)
            .filter(hasActions)
            .flatMap((hunk) => lenses(hunk, document)),
      },
    ),
  );
}

function lenses(hunk: Hunk, document: vscode.TextDocument): vscode.CodeLens[] {
  const lens = (title: string, command: string) =>
    new vscode.CodeLens(rangeOf(hunk, document), { title, command: `bufmate.review.${command}`, arguments: [hunk.id] });
  const isProposed = hunk.state === "proposed";
  return [
    lens(isProposed ? "Accept" : "Keep", "keep"),
    lens(hunk.mixed ? "Reject (has your typing)" : "Reject", "reject"),
    lens(isProposed ? "Show new text" : "Show old text", "compare"),
  ];
}
