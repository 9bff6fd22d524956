import * as vscode from "vscode";
import type { Diagnostic, DiagnosticSeverity, Range } from "vscode-languageclient";
import type { ClientRequests } from "../protocol";
import { ensureTab, hasTab } from "./documents";
import { findNotebook } from "./notebooks";
import { firesWithin } from "./wait";

type ForwardedDiagnostics = ClientRequests["editor/diagnostics"][1];

/** Servers report in rounds, such as syntax and then types. */
const SETTLE_MS = 300;

/** Follows what the other language servers report, and whether that came after a document's last change. */
export class Diagnostics implements vscode.Disposable {
  private readonly reports = new vscode.EventEmitter<string>();
  private readonly reportedSinceChange = new Set<string>();
  private readonly changedSinceReport = new Set<string>();
  private readonly checkedLanguages = new Set<string>();
  private readonly listeners = vscode.Disposable.from(
    vscode.languages.onDidChangeDiagnostics(({ uris }) => uris.forEach((uri) => this.noteReport(uri))),
    vscode.workspace.onDidChangeTextDocument(({ document, contentChanges }) => {
      if (contentChanges.length === 0 || document.uri.scheme !== "file") return;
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

  async forward(uri: vscode.Uri | undefined, waitMs: number): Promise<ForwardedDiagnostics> {
    if (!uri) {
      const isFresh = () => this.changedSinceReport.size === 0 && this.checkedLanguages.size > 0;
      if (this.changedSinceReport.size > 0) await this.awaitReports(waitMs, isFresh);
      const files = vscode.languages.getDiagnostics().filter(([file]) => file.scheme === "file");
      return { fresh: isFresh(), diagnostics: files.flatMap(([file]) => located(file)) };
    }
    // Going on would open its JSON in a tab of its own.
    if (findNotebook(uri)) return { fresh: false, diagnostics: [] };
    const isFresh = () => this.reportedSinceChange.has(uri.toString());
    const document = await vscode.workspace.openTextDocument(uri);
    if (waitMs > 0 && this.isChecked(document.languageId)) {
      // Many servers check only the files that have a tab.
      await ensureTab(uri);
      await this.awaitReports(waitMs, isFresh);
    }
    return { fresh: isFresh(), diagnostics: located(uri) };
  }

  private async awaitReports(waitMs: number, isFresh: () => boolean): Promise<void> {
    const deadline = Date.now() + waitMs;
    if (!isFresh()) await firesWithin(waitMs, this.reports.event, isFresh);
    while (Date.now() < deadline) {
      if (!(await firesWithin(Math.min(SETTLE_MS, deadline - Date.now()), this.reports.event, () => true))) break;
    }
  }

  private noteReport(uri: vscode.Uri): void {
    const key = uri.toString();
    const document = vscode.workspace.textDocuments.find((open) => open.uri.toString() === key);
    if (!document || uri.scheme !== "file") return;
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

  /** Whether waiting is worthwhile: some extension has reported on this language, or starts for it. */
  private isChecked(language: string): boolean {
    if (this.checkedLanguages.has(language)) return true;
    return vscode.extensions.all.some(({ packageJSON }) => {
      const { activationEvents } = packageJSON as { activationEvents?: string[] };
      return activationEvents?.includes(`onLanguage:${language}`);
    });
  }
}

export function toProtocolRange({ start, end }: vscode.Range): Range {
  return { start: { line: start.line, character: start.character }, end: { line: end.line, character: end.character } };
}

export function toProtocol({ range, severity, message, source }: vscode.Diagnostic): Diagnostic {
  return { range: toProtocolRange(range), severity: (severity + 1) as DiagnosticSeverity, message, source };
}

function located(uri: vscode.Uri): ForwardedDiagnostics["diagnostics"] {
  return vscode.languages.getDiagnostics(uri).map((diagnostic) => ({ ...toProtocol(diagnostic), uri: uri.toString() }));
}
