import * as vscode from "vscode";

/** Where the server keeps the copies through which the user edits a draft. */
const PATTERN = "**/*.files/in-draft/**";
const NAME = /\.files\/in-draft\/(.+)$/;

export function isDraftCopy({ scheme, path }: vscode.Uri): boolean {
  return scheme === "file" && NAME.test(path);
}

/** A copy looks like any other file, so a line above its text says what saving it does. */
export function labelDraftCopies(): vscode.Disposable {
  return vscode.languages.registerCodeLensProvider(
    { scheme: "file", pattern: PATTERN },
    {
      provideCodeLenses: ({ uri }) =>
        [
          { title: `The draft's version of ${NAME.exec(uri.path)?.[1] ?? ""}. Saving edits the draft`, command: "" },
          { title: "Go to the review", command: "bufmate.chat.showApproval" },
        ].map((command) => new vscode.CodeLens(new vscode.Range(0, 0, 0, 0), command)),
    },
  );
}
