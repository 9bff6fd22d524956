import * as vscode from "vscode";

export interface Comparison {
  before: vscode.Uri;
  after: vscode.Uri;
}

/** Read-only pairs of texts for the diff editor. */
export class Comparisons implements vscode.Disposable {
  private readonly texts = new Map<string, string>();
  private readonly provider = vscode.workspace.registerTextDocumentContentProvider(this.scheme, {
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

  remove({ before, after }: Comparison): void {
    this.texts.delete(before.query);
    this.texts.delete(after.query);
  }

  /** The comparison that a tab shows, if it is one of this kind. */
  shownIn({ input }: vscode.Tab): Comparison | undefined {
    if (!(input instanceof vscode.TabInputTextDiff) || input.modified.scheme !== this.scheme) return undefined;
    return { before: input.original, after: input.modified };
  }
}
