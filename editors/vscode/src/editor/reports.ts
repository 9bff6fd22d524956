import * as vscode from "vscode";
import { isDraftCopy } from "../review/draftCopies";
import { findDocument, hasTab } from "./documents";
import { hasExtensionFor } from "./extensions";
import { firesWithin } from "./wait";

/** Servers report in rounds, such as syntax and then types. */
const SETTLE_MS = 300;

/** The errors in a draft's copies come from bufmate, or from servers that do not know the draft. */
export function isUserFile(uri: vscode.Uri): boolean {
  return uri.scheme === "file" && !isDraftCopy(uri);
}

/** Follows whether the other language servers have reported since a document's last change. */
export class Reports implements vscode.Disposable {
  private readonly reports = new vscode.EventEmitter<string>();
  private readonly reportedSinceChange = new Set<string>();
  private readonly changedSinceReport = new Set<string>();
  private readonly checkedLanguages = new Set<string>();
  private readonly listeners = vscode.Disposable.from(
    vscode.languages.onDidChangeDiagnostics(({ uris }) => uris.forEach((uri) => this.note(uri))),
    vscode.workspace.onDidChangeTextDocument(({ document, contentChanges }) => {
      if (contentChanges.length === 0 || !isUserFile(document.uri)) return;
      this.reportedSinceChange.delete(document.uri.toString());
      if (this.isChecked(document.languageId)) this.changedSinceReport.add(document.uri.toString());
    }),
    vscode.workspace.onDidCloseTextDocument(({ uri }) => {
      this.reportedSinceChange.delete(uri.toString());
      this.changedSinceReport.delete(uri.toString());
    }),
  );

  dispose(): void {
    this.listeners.dispose();
  }

  isFresh(uri: vscode.Uri): boolean {
    return this.reportedSinceChange.has(uri.toString());
  }

  /** Whether a change still lacks its report: to this document, or without one, to any. */
  isOwed(uri?: vscode.Uri): boolean {
    return uri ? this.changedSinceReport.has(uri.toString()) : this.changedSinceReport.size > 0;
  }

  areAllFresh(): boolean {
    return !this.isOwed() && this.checkedLanguages.size > 0;
  }

  /** Whether waiting is worthwhile: some extension has reported on this language, or starts for it. */
  isChecked(language: string): boolean {
    return this.checkedLanguages.has(language) || hasExtensionFor(language);
  }

  /** Waits until `isFresh` holds and the reports have stopped coming. */
  async settle(deadline: number, isFresh: () => boolean): Promise<void> {
    if (!isFresh()) await firesWithin(deadline - Date.now(), this.reports.event, isFresh);
    while (Date.now() < deadline) {
      if (!(await firesWithin(Math.min(SETTLE_MS, deadline - Date.now()), this.reports.event, () => true))) break;
    }
  }

  private note(uri: vscode.Uri): void {
    const key = uri.toString();
    const document = findDocument(uri);
    if (!document || !isUserFile(uri)) return;
    if (vscode.languages.getDiagnostics(uri).length > 0) this.checkedLanguages.add(document.languageId);
    else if (!hasTab(uri)) {
      // Closing a tab clears its diagnostics, which says nothing about the text.
      this.reportedSinceChange.delete(key);
      this.changedSinceReport.delete(key);
      return;
    }
    this.reportedSinceChange.add(key);
    this.changedSinceReport.delete(key);
    this.reports.fire(key);
  }
}
