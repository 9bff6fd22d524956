import * as vscode from "vscode";

export interface Comparison {
  before: vscode.Uri;
  after: vscode.Uri;
}

/** Read-only pairs of texts for the diff editor. */
export class Comparisons implements vscode.Disposable {
  private readonly texts = new Map<string, string>();
  private readonly changes = new vscode.EventEmitter<vscode.Uri>();
  private readonly provider = vscode.workspace.registerTextDocumentContentProvider(this.scheme, {
    onDidChange: this.changes.event,
    provideTextDocumentContent: (uri) => this.texts.get(uri.query) ?? "",
  });

  constructor(readonly scheme: string) {}

  dispose(): void {
    this.provider.dispose();
  }

  /** The file's name gives the texts their language. */
  add(file: vscode.Uri, before: string, after: string): Comparison {
    const store = (text: string) => {
      const query = crypto.randomUUID();
      this.texts.set(query, text);
      return vscode.Uri.from({
        scheme: this.scheme,
        path: `/${vscode.workspace.asRelativePath(file)}`.replace(/^\/+/, "/"),
        query,
      });
    };
    return { before: store(before), after: store(after) };
  }

  change(comparison: Comparison, before: string, after: string): void {
    this.texts.set(comparison.before.query, before).set(comparison.after.query, after);
    this.changes.fire(comparison.before);
    this.changes.fire(comparison.after);
  }

  remove({ before, after }: Comparison): void {
    this.texts.delete(before.query);
    this.texts.delete(after.query);
  }

  /** A text that the tab shows, if it is one of this kind. */
  shownIn({ input }: vscode.Tab): vscode.Uri | undefined {
    // The API has no type yet for the tab of a diff of several files.
    const diff = (input as { textDiffs?: unknown[] } | undefined)?.textDiffs?.[0] ?? input;
    const text = input instanceof vscode.TabInputText ? input.uri : undefined;
    const uri = diff instanceof vscode.TabInputTextDiff ? diff.modified : text;
    return uri?.scheme === this.scheme ? uri : undefined;
  }
}
