import * as vscode from "vscode";
import { toProtocol } from "../languages/shapes";
import { isCheckedByTypeScript, TYPESCRIPT_SOURCE, typeScriptErrors } from "../languages/typescript";
import type { ClientRequests } from "../protocol";
import { ensureTab, hasTab, loadText } from "./documents";
import { hasLinterFor } from "./extensions";
import { findNotebook } from "./notebooks";
import { isUserFile, Reports } from "./reports";

type Forwarded = ClientRequests["editor/diagnostics"][1];
type CheckParams = ClientRequests["editor/check"][0];
type Checked = ClientRequests["editor/check"][1];

/** TypeScript's own answers by file. They take the place of what it has reported to VS Code. */
type Pulled = Map<string, vscode.Diagnostic[]>;

/** What a baseline covered. The server takes it from the later answer, which must cover the same files. */
interface Coverage {
  shown: Set<string>;
  pulled: vscode.TextDocument[];
}

const MOST_NEIGHBOURS = 20;
/** How long a baseline waits for a report that may never come. */
const GRACE_MS = 1500;

/** Forwards what the other language servers find, and tells whether it is about the latest text. */
export class Diagnostics implements vscode.Disposable {
  private readonly reports = new Reports();
  private coverage: Coverage | undefined;

  dispose(): void {
    this.reports.dispose();
  }

  async forward(uri: vscode.Uri | undefined, waitMs: number): Promise<Forwarded> {
    const deadline = Date.now() + waitMs;
    const pulled: Pulled = new Map();
    if (!uri) {
      if (this.reports.isOwed()) await this.reports.settle(deadline, () => this.reports.areAllFresh());
      return { fresh: this.reports.areAllFresh(), diagnostics: located(reportedFiles(), pulled) };
    }
    // Going on would open its JSON in a tab of its own.
    if (findNotebook(uri)) return { fresh: false, diagnostics: [] };
    const document = await vscode.workspace.openTextDocument(uri);
    const fresh = waitMs > 0 ? await this.hear(document, pulled, deadline, false) : this.reports.isFresh(uri);
    return { fresh, diagnostics: located([uri.toString()], pulled) };
  }

  async check({ uris, waitMs, baseline }: CheckParams): Promise<Checked> {
    const deadline = Date.now() + waitMs;
    const pulled: Pulled = new Map();
    const edited: vscode.TextDocument[] = [];
    const unheard: string[] = [];
    const unserved: string[] = [];
    await Promise.all(
      uris.map(async (name) => {
        const uri = vscode.Uri.parse(name);
        const document = await loadText(uri);
        if (document) edited.push(document);
        if (document ? !this.reports.isChecked(document.languageId) : findNotebook(uri)) unserved.push(name);
        else if (document && !(await this.hear(document, pulled, deadline, baseline))) unheard.push(name);
      }),
    );

    const before = baseline ? undefined : this.coverage;
    const others = (before?.pulled ?? neighbours(edited)).filter((other) => !edited.includes(other) && !other.isClosed);
    // A silent server may have used up the wait, and TypeScript still needs a moment.
    const othersDeadline = Math.max(deadline, Date.now() + GRACE_MS);
    await Promise.all(others.map((other) => pull(other, pulled, othersDeadline)));
    if (baseline) {
      const shown = vscode.workspace.textDocuments.filter(({ uri }) => hasTab(uri));
      this.coverage = {
        shown: new Set(shown.map(keyOf)),
        pulled: [...edited, ...others].filter((document) => pulled.has(keyOf(document))),
      };
    }

    // The old errors of a file that got its tab after the baseline would pass for new ones.
    const isCovered = (file: string) => !before || before.shown.has(file) || !hasTab(vscode.Uri.parse(file));
    const files = [...edited.map(keyOf), ...pulled.keys(), ...reportedFiles().filter(isCovered)];
    return { diagnostics: located(files, pulled), unheard, unserved };
  }

  /** Whether a verdict on the document's latest text came in time. */
  private async hear(document: vscode.TextDocument, pulled: Pulled, deadline: number, isBaseline: boolean) {
    const hearsLinters = isCheckedByTypeScript(document) && hasLinterFor(document.languageId);
    const linted = hearsLinters ? this.hearLinters(document.uri, deadline, isBaseline) : undefined;
    const [isPulled] = await Promise.all([pull(document, pulled, deadline), linted]);
    if (isPulled) return true;
    const { uri } = document;
    const isFresh = () => this.reports.isFresh(uri);
    const isExpected = !isBaseline || (!isFresh() && (!hasTab(uri) || this.reports.isOwed(uri)));
    if (isExpected && this.reports.isChecked(document.languageId)) {
      // Many servers check only the files that have a tab.
      await ensureTab(uri);
      await this.reports.settle(isBaseline ? Math.min(deadline, Date.now() + GRACE_MS) : deadline, isFresh);
    }
    return isFresh();
  }

  /** VS Code does not say when a linter has finished, so this waits for its findings to change, or for a while. */
  private async hearLinters(uri: vscode.Uri, deadline: number, isBaseline: boolean): Promise<void> {
    if (isBaseline && hasTab(uri) && !this.reports.isOwed(uri)) return;
    const findings = () => JSON.stringify(fromLinters(uri));
    const earlier = findings();
    await ensureTab(uri);
    await this.reports.settle(Math.min(deadline, Date.now() + GRACE_MS), () => findings() !== earlier);
  }
}

function fromLinters(uri: vscode.Uri): vscode.Diagnostic[] {
  return vscode.languages
    .getDiagnostics(uri)
    .filter(({ source }) => source !== TYPESCRIPT_SOURCE && source !== "bufmate");
}

function keyOf(document: vscode.TextDocument): string {
  return document.uri.toString();
}

async function pull(document: vscode.TextDocument, pulled: Pulled, deadline: number): Promise<boolean> {
  const errors = isCheckedByTypeScript(document) ? await typeScriptErrors(document, deadline) : undefined;
  if (errors) pulled.set(keyOf(document), errors);
  return errors !== undefined;
}

/** The other open files that an edit to TypeScript could break, those with a tab first. */
function neighbours(edited: vscode.TextDocument[]): vscode.TextDocument[] {
  if (!edited.some(isCheckedByTypeScript)) return [];
  return vscode.workspace.textDocuments
    .filter((document) => isCheckedByTypeScript(document) && !edited.includes(document))
    .sort((a, b) => Number(hasTab(b.uri)) - Number(hasTab(a.uri)))
    .slice(0, MOST_NEIGHBOURS);
}

function reportedFiles(): string[] {
  return vscode.languages.getDiagnostics().flatMap(([uri]) => (isUserFile(uri) ? [uri.toString()] : []));
}

function located(files: string[], pulled: Pulled): Forwarded["diagnostics"] {
  return [...new Set(files)].flatMap((uri) => {
    const own = pulled.get(uri);
    const stored = vscode.languages.getDiagnostics(vscode.Uri.parse(uri));
    const all = own ? [...own, ...stored.filter(({ source }) => source !== TYPESCRIPT_SOURCE)] : stored;
    return all.map((diagnostic) => ({ ...toProtocol(diagnostic), uri }));
  });
}
