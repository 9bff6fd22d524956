import * as vscode from "vscode";
import { messageOf, setWhenContext } from "../commands";
import type { Hunk } from "../protocol";
import type { Connection } from "../server/connection";

/** The server's list of changes to review, ordered by file and line. */
export class Hunks {
  readonly changes = new vscode.EventEmitter<void>();
  all: Hunk[] = [];

  constructor(server: Connection) {
    server.hunkChanges.event((hunks) => this.replace(hunks));
    server.stateChanges.event(() => {
      this.replace([]);
      if (!server.isRunning) return;
      server.request("review/list", {}).then(
        ({ hunks }) => this.replace(hunks),
        (error: unknown) => server.log.warn(messageOf(error)),
      );
    });
  }

  inFile(uri: vscode.Uri): Hunk[] {
    return this.all.filter((hunk) => hunk.uri === uri.toString());
  }

  private replace(hunks: Hunk[]): void {
    // The server may escape a URI differently.
    this.all = hunks.map((hunk) => ({ ...hunk, uri: vscode.Uri.parse(hunk.uri).toString() })).sort(byPlace);
    setWhenContext("hasChanges", hunks.length > 0);
    setWhenContext("changedFiles", [...new Set(hunks.map((hunk) => vscode.Uri.parse(hunk.uri).fsPath))]);
    this.changes.fire();
  }
}

type Place = Pick<Hunk, "uri" | "startLine">;

export function byPlace(a: Place, b: Place): number {
  return a.uri.localeCompare(b.uri) || a.startLine - b.startLine;
}

/** A hunk with no lines of its own stands on the line after it. */
export function rangeOf({ startLine, lineCount }: Hunk, document: vscode.TextDocument): vscode.Range {
  const line = (number: number) => document.lineAt(Math.min(number, document.lineCount - 1)).range;
  return line(startLine).union(line(startLine + Math.max(lineCount, 1) - 1));
}
