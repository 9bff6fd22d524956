import * as path from "node:path";
import * as vscode from "vscode";
import { registerCommands, reportError } from "../commands";
import { currentEditor } from "../editor/context";
import type { DecideParams, Hunk } from "../protocol";
import type { Connection } from "../server/connection";
import { Comparisons } from "./comparisons";
import { byPlace, rangeOf, type Hunks } from "./hunks";
import type { Proposals } from "./proposals";

export function registerReviewCommands(
  server: Connection,
  hunks: Hunks,
  proposals: Proposals,
  showQuestion: () => Promise<void>,
): vscode.Disposable {
  const comparisons = new Comparisons("bufmate-change");
  /** The hunk that the user last went to. A cursor cannot tell it where it is in a diff, or shares a line. */
  let visited: { hunk: Hunk; isInDiff: boolean } | undefined;

  /** A code lens names its hunk; a key means the one at the cursor. */
  function target(id: string | undefined): Hunk {
    const editor = currentEditor();
    const atCursor = (hunk: Hunk) =>
      hunk.uri === editor?.document.uri.toString() && rangeOf(hunk, editor.document).contains(editor.selection.active);
    const hunk = hunks.all.find(id === undefined ? atCursor : (one) => one.id === id);
    if (!hunk) throw new Error(id === undefined ? "There is no change at the cursor." : "That change is gone.");
    return hunk;
  }

  function decide(params: DecideParams): Promise<null> {
    // Rejecting what has the user's typing in it asks first.
    if (params.decision === "reject" && hunks.all.some(({ mixed }) => mixed)) showQuestion().catch(reportError);
    return server.request("review/decide", params);
  }

  function decideFile(decision: "keep" | "reject", uri = currentEditor()?.document.uri): Promise<null> {
    if (!uri) throw new Error("No file is open.");
    return decide({ decision, uri: uri.toString() });
  }

  async function goTo(hunk: Hunk | undefined): Promise<void> {
    if (!hunk) throw new Error("There are no changes to review.");
    // A file that is only proposed has no buffer to go to.
    const document = await vscode.workspace
      .openTextDocument(vscode.Uri.parse(hunk.uri))
      .then(undefined, () => undefined);
    visited = { hunk, isInDiff: !document };
    if (!document && hunk.approvalId) return proposals.reveal(hunk.approvalId, vscode.Uri.parse(hunk.uri).fsPath);
    if (!document) throw new Error("That file cannot be opened.");
    const { start } = rangeOf(hunk, document);
    const viewColumn = currentEditor()?.viewColumn;
    await vscode.window.showTextDocument(document, { viewColumn, selection: new vscode.Range(start, start) });
  }

  function step(direction: 1 | -1): Promise<void> {
    const editor = currentEditor();
    const inFile = { uri: editor?.document.uri.toString() ?? "", startLine: editor?.selection.active.line ?? 0 };
    const cursor = visited?.isInDiff && proposals.inFront ? visited.hunk : inFile;
    // A hunk can start past the last line, where no cursor can stand.
    const lastLine = (hunk: Hunk) => (hunk.uri === inFile.uri && editor ? editor.document.lineCount - 1 : Infinity);
    const place = (hunk: Hunk) => ({ uri: hunk.uri, startLine: Math.min(hunk.startLine, lastLine(hunk)) });
    const ordered = direction === 1 ? hunks.all : hunks.all.toReversed();
    const at = ordered.findIndex((hunk) => hunk.id === visited?.hunk.id && byPlace(place(hunk), cursor) === 0);
    const next = at >= 0 ? ordered[at + 1] : ordered.find((hunk) => byPlace(place(hunk), cursor) * direction > 0);
    return goTo(next ?? ordered[0]);
  }

  async function list(): Promise<void> {
    const items = hunks.all.map((hunk) => ({
      hunk,
      label: `${vscode.workspace.asRelativePath(vscode.Uri.parse(hunk.uri))}:${hunk.startLine + 1}`,
      description: `+${countLines(hunk.newText)} −${countLines(hunk.oldText)}${hunk.state === "proposed" ? " · proposed" : ""}`,
      detail: (hunk.newText.trim() || hunk.oldText.trim()).split("\n", 1)[0],
    }));
    const picked = await vscode.window.showQuickPick(items, { placeHolder: "Go to a change", matchOnDetail: true });
    if (picked) await goTo(picked.hunk);
  }

  async function compare(hunk: Hunk): Promise<void> {
    const uri = vscode.Uri.parse(hunk.uri);
    const { before, after } = comparisons.add(uri, hunk.oldText, hunk.newText);
    const title = `${path.basename(uri.fsPath)}:${hunk.startLine + 1} (old ↔ new)`;
    const options = { viewColumn: vscode.ViewColumn.Beside, preserveFocus: true };
    await vscode.commands.executeCommand("vscode.diff", before, after, title, options);
  }

  return vscode.Disposable.from(
    comparisons,
    vscode.workspace.onDidCloseTextDocument(({ uri }) => comparisons.remove({ before: uri, after: uri })),
    registerCommands({
      "review.list": list,
      "review.next": () => step(1),
      "review.previous": () => step(-1),
      "review.compare": (id?: string) => compare(target(id)),
      "review.keep": (id?: string) => decide({ decision: "keep", hunkId: target(id).id }),
      "review.reject": (id?: string) => decide({ decision: "reject", hunkId: target(id).id }),
      "review.keepFile": (uri?: vscode.Uri) => decideFile("keep", uri),
      "review.rejectFile": (uri?: vscode.Uri) => decideFile("reject", uri),
      "review.keepAll": () => decide({ decision: "keep" }),
      "review.rejectAll": () => decide({ decision: "reject" }),
    }),
  );
}

function countLines(text: string): number {
  return text === "" ? 0 : text.replace(/\n$/, "").split("\n").length;
}
