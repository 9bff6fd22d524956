import * as path from "node:path";
import * as vscode from "vscode";

/** Finds the file that `src/a.ts`, `src/a.ts:12` or `src/a.ts#L12` names, if it is in the workspace. */
export async function resolveLink(link: string): Promise<vscode.Location | undefined> {
  const [, file = link, line = "1"] = /^(.*?)(?::|#L)(\d+)(?:[-–:]L?\d+)*$/.exec(link) ?? [];
  for (const folder of vscode.workspace.workspaceFolders ?? []) {
    const uri = vscode.Uri.file(path.resolve(folder.uri.fsPath, file));
    if (!vscode.workspace.getWorkspaceFolder(uri)) continue;
    const type = await vscode.workspace.fs.stat(uri).then(
      (stat) => stat.type,
      () => vscode.FileType.Unknown,
    );
    if (type & vscode.FileType.File) {
      return new vscode.Location(uri, new vscode.Position(Math.max(Number(line) - 1, 0), 0));
    }
  }
  return undefined;
}

export async function openLink(link: string): Promise<void> {
  const location = await resolveLink(link);
  if (!location) throw new Error(`${link} is not a file in this workspace.`);
  const selection = location.range.start.line > 0 ? location.range : undefined;
  await vscode.commands.executeCommand("vscode.open", location.uri, { selection });
}
