import * as vscode from "vscode";
import {
  ResponseError,
  TextDocumentEdit,
  type ApplyWorkspaceEditParams,
  type ApplyWorkspaceEditRequest,
  type ApplyWorkspaceEditResult,
} from "vscode-languageclient/node";

/** VS Code alone gives no reason for a refusal, and says yes to an edit that changed nothing. */
export async function applyTruthfully(
  params: ApplyWorkspaceEditParams,
  apply: ApplyWorkspaceEditRequest.HandlerSignature,
): Promise<ApplyWorkspaceEditResult> {
  const changes = params.edit.documentChanges ?? [];
  const onlyText = changes.length > 0 && changes.every((change) => TextDocumentEdit.is(change));
  // Holding the documents also keeps VS Code from closing them as soon as they are saved.
  const targets = await Promise.all(
    (onlyText ? changes : []).map(async ({ textDocument }) => {
      const document = await vscode.workspace.openTextDocument(vscode.Uri.parse(textDocument.uri));
      return { document, version: textDocument.version ?? document.version };
    }),
  );
  const anyChanged = () => targets.some(({ document, version }) => document.version !== version);
  if (anyChanged()) return { applied: false, failureReason: "the document has changed since that version" };

  const cancellation = new vscode.CancellationTokenSource();
  const result = await apply(params, cancellation.token);
  cancellation.dispose();
  if (result instanceof ResponseError) throw result;
  if (result.applied && (!onlyText || anyChanged())) return { applied: true };

  // After a confirmation, no reason means that the user declined.
  const asked = Object.values(params.edit.changeAnnotations ?? {}).some((note) => note.needsConfirmation);
  if (asked) return { applied: false };
  return { applied: false, failureReason: result.applied ? "the edit changed nothing" : "VS Code refused the edit" };
}
