import * as vscode from "vscode";
import type { ApplyWorkspaceEditResult } from "vscode-languageclient/node";
import type { EditCellsParams, LiveCell, NotebookReport } from "../protocol";
import { toCellData, type StoredCell } from "./nbformat";

export function findNotebook(uri: vscode.Uri): vscode.NotebookDocument | undefined {
  return vscode.workspace.notebookDocuments.find((open) => isJupyter(open) && open.uri.toString() === uri.toString());
}

function isJupyter(notebook: vscode.NotebookDocument): boolean {
  return notebook.notebookType === "jupyter-notebook" && notebook.uri.scheme === "file";
}

/** An open notebook ignores edits to its file's text, so the server follows and edits its cells. */
export class Notebooks implements vscode.Disposable {
  /** A version of our own, which moves only when the reported cells do. */
  private readonly reported = new WeakMap<vscode.NotebookDocument, { version: number; cells: string }>();

  private readonly listeners = vscode.Disposable.from(
    vscode.workspace.onDidOpenNotebookDocument((notebook) => this.report(notebook)),
    vscode.workspace.onDidChangeNotebookDocument(({ notebook }) => this.report(notebook, !notebook.isDirty)),
    vscode.workspace.onDidSaveNotebookDocument((notebook) => this.report(notebook, true, true)),
    vscode.workspace.onDidCloseNotebookDocument((notebook) => {
      if (isJupyter(notebook)) this.send({ uri: notebook.uri.toString(), version: 0 });
    }),
    vscode.workspace.onDidChangeTextDocument(({ document }) => {
      if (document.uri.scheme !== "vscode-notebook-cell") return;
      const owner = vscode.workspace.notebookDocuments.find(({ uri }) => uri.path === document.uri.path);
      if (owner) this.report(owner);
    }),
  );

  constructor(private readonly send: (report: NotebookReport) => void) {}

  dispose(): void {
    this.listeners.dispose();
  }

  reportAll(): void {
    for (const notebook of vscode.workspace.notebookDocuments) this.report(notebook, true);
  }

  /** Returns the version that the server now has. */
  report(notebook: vscode.NotebookDocument, evenIfSame = false, saved = false): number | undefined {
    if (!isJupyter(notebook) || notebook.isClosed) return undefined;
    const cells = notebook.getCells().map(toLiveCell);
    const [last, json] = [this.reported.get(notebook), JSON.stringify(cells)];
    const version = last?.cells === json ? last.version : (last?.version ?? 0) + 1;
    this.reported.set(notebook, { version, cells: json });
    if (evenIfSame || version !== last?.version) this.send({ uri: notebook.uri.toString(), version, cells, saved });
    return version;
  }

  /** `false` for what VS Code cannot load as cells, which is then left to open as text. */
  async open(uri: vscode.Uri): Promise<boolean> {
    if (!uri.path.toLowerCase().endsWith(".ipynb")) return false;
    try {
      // A new file gets its metadata too, which cells cannot carry.
      if ((await vscode.workspace.fs.stat(uri)).size === 0) return false;
      return this.report(await vscode.workspace.openNotebookDocument(uri), true) !== undefined;
    } catch {
      return false;
    }
  }

  async edit({ uri, version, edits, label, confirm }: EditCellsParams): Promise<ApplyWorkspaceEditResult> {
    const notebook = findNotebook(vscode.Uri.parse(uri));
    if (!notebook) return { applied: false, failureReason: "the notebook has been closed" };
    if (this.report(notebook) !== version) {
      return { applied: false, failureReason: "the notebook has changed since that version" };
    }
    const whole = new vscode.WorkspaceEdit();
    const note = { label, needsConfirmation: confirm };
    for (const edit of edits) {
      if ("source" in edit) {
        const { document } = notebook.cellAt(edit.index);
        const all = document.validateRange(new vscode.Range(0, 0, document.lineCount, 0));
        whole.replace(document.uri, all, edit.source, note);
      } else {
        const range = new vscode.NotebookRange(edit.index, edit.index + edit.remove);
        const cells = edit.cells.map((cell) => toCellData(cell as unknown as StoredCell, languageOf(notebook)));
        whole.set(notebook.uri, [[vscode.NotebookEdit.replaceCells(range, cells), note]]);
      }
    }
    const applied = await vscode.workspace.applyEdit(whole);
    this.report(notebook);
    return applied || confirm ? { applied } : { applied, failureReason: "VS Code refused the edit" };
  }
}

function toLiveCell({ kind, document, metadata }: vscode.NotebookCell): LiveCell {
  const isMarkdown = kind === vscode.NotebookCellKind.Markup;
  return {
    id: typeof metadata.id === "string" ? metadata.id : undefined,
    kind: isMarkdown ? "markdown" : document.languageId === "raw" ? "raw" : "code",
    source: document.getText().replaceAll("\r\n", "\n"),
  };
}

function languageOf(notebook: vscode.NotebookDocument): string {
  const code = notebook.getCells().find((cell) => toLiveCell(cell).kind === "code");
  const stored = notebook.metadata.metadata as { language_info?: { name?: string } } | undefined;
  return code?.document.languageId ?? stored?.language_info?.name ?? "python";
}
