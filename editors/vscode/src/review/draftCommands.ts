import * as vscode from "vscode";
import type { Chats } from "../chat/chats";
import type { ChatView } from "../chat/view";
import { registerCommands, setWhenContext } from "../commands";
import type { Approval } from "../protocol";
import type { Connection } from "../server/connection";
import { editablePath, isDraft, sizeOf } from "./draft";
import type { Proposals } from "./proposals";

/** What the user can do in a draft without the model. */
export function registerDraftCommands(
  server: Connection,
  chats: Chats,
  proposals: Proposals,
  view: ChatView,
): vscode.Disposable {
  const reviews = () => chats.approvalsInView.filter(isDraft);

  function currentReview() {
    const [review] = reviews();
    if (!review) throw new Error("No draft is waiting for review in this chat.");
    return review;
  }

  /** The drafted file that has the cursor, in the project or in the draft's diff. */
  function fileAtCursor({ files = [] }: Approval): { path?: string; selection?: vscode.Range } {
    const editor = vscode.window.activeTextEditor;
    if (!editor) return {};
    const { uri } = editor.document;
    const shown = uri.scheme === "file" ? uri.fsPath : proposals.inFront?.fileOf(uri);
    const file = files.find(({ path, newPath }) => shown !== undefined && [path, newPath].includes(shown));
    const { active } = editor.selection;
    const path = file && editablePath(file);
    return path ? { path, selection: new vscode.Range(active, active) } : {};
  }

  async function edit(atCursor: boolean): Promise<void> {
    const review = currentReview();
    const { path = await pickFile(review), selection } = atCursor ? fileAtCursor(review) : {};
    if (path) await proposals.editInDraft(review.chatId, path, selection);
  }

  async function send(command: string): Promise<void> {
    await Promise.all([view.reveal(), server.request("chat/send", { chatId: chats.requireChat(), text: command })]);
  }

  return vscode.Disposable.from(
    chats.stateChanges.event(() => setWhenContext("hasDraft", reviews().length > 0)),
    registerCommands({
      "draft.editFile": () => edit(true),
      "draft.pickFile": () => edit(false),
      "draft.check": () => send("/check"),
      "draft.keepChecks": () => send("/check keep"),
      "draft.acceptNow": () => send("/accept now"),
      "draft.restore": () => send("/restore"),
    }),
  );
}

async function pickFile({ files = [] }: Approval): Promise<string | undefined> {
  const items = files.flatMap((file) => {
    const path = editablePath(file);
    return path ? [{ path, label: vscode.workspace.asRelativePath(path), description: sizeOf(file) }] : [];
  });
  if (items.length === 0) throw new Error("This draft only deletes files.");
  return (await vscode.window.showQuickPick(items, { placeHolder: "Edit a file in the draft" }))?.path;
}
