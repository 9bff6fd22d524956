import * as path from "node:path";
import * as vscode from "vscode";
import type { Approval } from "../protocol";
import type { Comparison, Comparisons } from "./comparisons";
import { isDraft } from "./draft";

/** One waiting edit, as texts for an editor: a file's diff, several files' diffs, or a patch. */
export class Proposal {
  readonly approvalId: string;
  private readonly files = new Map<string, Comparison>();
  /** For a question that comes with no whole texts, such as a revert's or a restore's. */
  private readonly patch: Comparison | undefined;
  /** Whether a file has joined since the diff was opened. VS Code cannot add one to an open diff. */
  hasUnshownFiles = false;

  constructor(
    private approval: Approval,
    private readonly comparisons: Comparisons,
  ) {
    this.approvalId = approval.approvalId;
    for (const [file, { before, after }] of textsOf(approval)) {
      this.files.set(file, comparisons.add(vscode.Uri.file(file), before, after));
    }
    if (this.files.size === 0) this.patch = comparisons.add(patchFile(approval), "", approval.detail);
  }

  get isDraft(): boolean {
    return isDraft(this.approval);
  }

  /** Only such a diff opens by itself: VS Code cannot open that of several files without giving it the focus. */
  static isOneFile({ files, path, newText }: Approval): boolean {
    return !files && path !== undefined && newText !== undefined;
  }

  /** A file that has been left out shows no change. */
  follow(approval: Approval): void {
    if (approval.detail === this.approval.detail) return;
    const [earlier, now] = [textsOf(this.approval), textsOf(approval)];
    this.approval = approval;
    if (this.patch) this.comparisons.change(this.patch, "", approval.detail);
    for (const [file, comparison] of this.files) {
      const before = (now.get(file) ?? earlier.get(file))?.before;
      if (before !== undefined) this.comparisons.change(comparison, before, now.get(file)?.after ?? before);
    }
    for (const [file, { before, after }] of this.patch ? [] : now) {
      if (!earlier.has(file)) this.hasUnshownFiles = true;
      if (!this.files.has(file)) this.files.set(file, this.comparisons.add(vscode.Uri.file(file), before, after));
    }
  }

  /** The file of which `uri` is the old or the new text. */
  fileOf(uri: vscode.Uri): string | undefined {
    return [...this.files].find(([, { before, after }]) => [before.query, after.query].includes(uri.query))?.[0];
  }

  /** Opens the diff of one file alone, and tells whether it has one. */
  async openFile(file: string, options: vscode.TextDocumentShowOptions): Promise<boolean> {
    const texts = this.files.get(file);
    if (!texts) return false;
    const title = `${path.basename(file)} (proposed)`;
    await vscode.commands.executeCommand("vscode.diff", texts.before, texts.after, title, options);
    return true;
  }

  holds(uri: vscode.Uri): boolean {
    return this.all().some(({ before, after }) => [before.query, after.query].includes(uri.query));
  }

  async open(given: vscode.TextDocumentShowOptions): Promise<void> {
    const options = { ...given, preview: false };
    const [first] = this.files.keys();
    this.hasUnshownFiles = false;
    if (this.patch) {
      await vscode.window.showTextDocument(this.patch.after, options);
    } else if (first && this.files.size === 1) {
      await this.openFile(first, options);
    } else {
      const texts = textsOf(this.approval);
      const left = [...this.files].filter(([file]) => texts.has(file));
      const rows = left.map(([file, { before, after }]) => [vscode.Uri.file(file), before, after]);
      await vscode.commands.executeCommand("vscode.changes", this.isDraft ? "Draft" : "Proposed changes", rows);
    }
  }

  dispose(): void {
    this.all().forEach((comparison) => this.comparisons.remove(comparison));
  }

  private all(): Comparison[] {
    return this.patch ? [this.patch] : [...this.files.values()];
  }
}

/** A patch names its files in headings, or has none and leaves that to its tab. */
function patchFile({ path: file, detail }: Approval): vscode.Uri {
  const isUnnamed = file !== undefined && !detail.startsWith("=== ");
  return vscode.Uri.file(isUnnamed ? `${path.basename(file)} (proposed).diff` : "proposed.diff");
}

/** A move has no texts, and is on the card alone. */
function textsOf(approval: Approval): Map<string, { before: string; after: string }> {
  const texts = new Map<string, { before: string; after: string }>();
  for (const { path, oldText, newText } of approval.files ?? (Proposal.isOneFile(approval) ? [approval] : [])) {
    if (path !== undefined && (oldText ?? newText) !== undefined) {
      texts.set(path, { before: oldText ?? "", after: newText ?? "" });
    }
  }
  return texts;
}
