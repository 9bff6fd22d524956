import { setTimeout } from "node:timers/promises";
import * as vscode from "vscode";
import type { Chats } from "../chat/chats";
import { registerCommands, reportError, setWhenContext } from "../commands";
import { allTabs } from "../editor/documents";
import type { Approval, Decision } from "../protocol";
import type { Connection } from "../server/connection";
import { confirmsInDiffEditor } from "../server/settings";
import { Comparisons } from "./comparisons";
import { Proposal } from "./proposal";

const TAB_TIMEOUT_MS = 5000;

/** Keeps a diff editor open for each edit that waits for confirmation. */
export class Proposals implements vscode.Disposable {
  private readonly comparisons = new Comparisons("bufmate-proposal");
  private readonly proposals = new Map<string, Proposal>();
  /** Tabs open and close in order, so that an edit which is answered at once leaves none behind. */
  private tabWork = Promise.resolve();

  private readonly listeners = vscode.Disposable.from(
    this.comparisons,
    this.chats.stateChanges.event(() => this.followApprovals()),
    vscode.window.tabGroups.onDidChangeTabs(({ closed }) => closed.forEach((tab) => this.rejectIfGone(tab))),
    vscode.window.tabGroups.onDidChangeTabs(() => this.noteActiveTab()),
    vscode.window.tabGroups.onDidChangeTabGroups(() => this.noteActiveTab()),
    registerCommands({
      "proposal.accept": (uri?: vscode.Uri) => this.answer(this.target(uri), "once"),
      "proposal.reject": (uri?: vscode.Uri) => this.reject(this.target(uri)),
      "proposal.rejectWithReason": (uri?: vscode.Uri) => this.reply(this.target(uri)),
      // The same, under the names that fit a draft.
      "draft.accept": (uri?: vscode.Uri) => this.answer(this.target(uri), "once"),
      "draft.discard": (uri?: vscode.Uri) => this.reject(this.target(uri)),
      "draft.reply": (uri?: vscode.Uri) => this.reply(this.target(uri)),
    }),
  );

  constructor(
    private readonly server: Connection,
    private readonly chats: Chats,
  ) {
    // VS Code restores the tabs of the last window, whose edits no longer wait.
    this.queue(() => this.closeAnsweredTabs());
  }

  dispose(): void {
    this.listeners.dispose();
  }

  /** The edit that the active tab shows. */
  get inFront(): Proposal | undefined {
    return this.proposalIn(vscode.window.tabGroups.activeTabGroup.activeTab);
  }

  /** Opens the copy through which the user edits a file of a chat's draft. */
  async editInDraft(chatId: string, path: string, selection?: vscode.Range): Promise<void> {
    const copy = await this.server.request("draft/openFile", { chatId, path });
    await vscode.window.showTextDocument(vscode.Uri.file(copy.path), { preview: false, selection });
  }

  /** With `file`, it shows that file alone, because a diff of several cannot be scrolled to one of them. */
  async reveal(approvalId: string, file?: string): Promise<void> {
    const approval = this.chats.pendingApprovals.get(approvalId);
    const proposal = this.proposals.get(approvalId) ?? (approval && this.add(approval));
    if (!proposal) throw new Error("This edit is no longer waiting.");
    if (file && (await proposal.openFile(file, { preview: !approval || !Proposal.isOneFile(approval) }))) return;
    // Each diff of several files gets a new tab.
    const tab = allTabs().find(
      (one) => this.proposalIn(one) === proposal && !(one.input instanceof vscode.TabInputTextDiff),
    );
    if (tab) await vscode.window.tabGroups.close(tab, true);
    await proposal.open({ viewColumn: this.tabOf(proposal)?.group.viewColumn });
  }

  private followApprovals(): void {
    const inView = this.chats.approvalsInView;
    for (const proposal of this.proposals.values()) {
      const approval = inView.find(({ approvalId }) => approvalId === proposal.approvalId);
      if (approval) {
        proposal.follow(approval);
        this.showJoinedFiles();
        continue;
      }
      this.proposals.delete(proposal.approvalId);
      this.queue(async () => {
        await this.closeAnsweredTabs();
        proposal.dispose();
      });
    }
    for (const approval of inView) {
      if (this.proposals.has(approval.approvalId) || !Proposal.isOneFile(approval) || !confirmsInDiffEditor()) continue;
      const proposal = this.add(approval);
      if (proposal) this.queue(() => this.openAside(proposal));
    }
  }

  private add(approval: Approval): Proposal | undefined {
    if (approval.kind !== "edit") return undefined;
    const proposal = new Proposal(approval, this.comparisons);
    this.proposals.set(approval.approvalId, proposal);
    return proposal;
  }

  /** A diff of several files has no address of ours for its buttons to go by. */
  private noteActiveTab(): void {
    const proposal = this.inFront;
    setWhenContext("inProposal", proposal !== undefined);
    setWhenContext("inDraft", proposal?.isDraft === true);
    this.showJoinedFiles();
  }

  /** Opening the diff again takes the focus, so it waits until the diff has that anyway. */
  private showJoinedFiles(): void {
    const proposal = this.inFront;
    if (!proposal?.hasUnshownFiles) return;
    proposal.hasUnshownFiles = false;
    this.queue(() => this.reveal(proposal.approvalId));
  }

  /** Opening a tab that the user closes at once may never finish, and must not hold up every later diff. */
  private queue(work: () => Promise<void>): void {
    this.tabWork = this.tabWork.then(async () => {
      const isLate = await Promise.race([work().catch(reportError), setTimeout(TAB_TIMEOUT_MS, true)]);
      if (isLate) this.server.log.warn("A diff editor did not open or close in time.");
    });
  }

  /** Never in the active group, where it would cover what the user is working on. */
  private openAside(proposal: Proposal): Promise<void> {
    const isEmpty = vscode.window.tabGroups.activeTabGroup.tabs.length === 0;
    const viewColumn = isEmpty ? vscode.ViewColumn.Active : vscode.ViewColumn.Beside;
    return proposal.open({ viewColumn, preserveFocus: true });
  }

  private async closeAnsweredTabs(): Promise<void> {
    const answered = allTabs().filter((tab) => this.comparisons.shownIn(tab) && !this.proposalIn(tab));
    if (answered.length > 0) await vscode.window.tabGroups.close(answered, true);
  }

  /** A tab also closes when it is dragged to another group. A diff that was opened only to look at answers nothing. */
  private rejectIfGone(closed: vscode.Tab): void {
    const proposal = this.proposalIn(closed);
    const approval = proposal && this.chats.pendingApprovals.get(proposal.approvalId);
    const isQuestion = approval && Proposal.isOneFile(approval) && closed.input instanceof vscode.TabInputTextDiff;
    if (isQuestion && !this.tabOf(proposal)) this.answer(proposal, "deny").catch(reportError);
  }

  private proposalAt(uri: vscode.Uri | undefined): Proposal | undefined {
    return uri && [...this.proposals.values()].find((proposal) => proposal.holds(uri));
  }

  private proposalIn(tab: vscode.Tab | undefined): Proposal | undefined {
    return this.proposalAt(tab && this.comparisons.shownIn(tab));
  }

  private tabOf(proposal: Proposal): vscode.Tab | undefined {
    return allTabs().find((tab) => this.proposalIn(tab) === proposal);
  }

  /** A title button names its editor; a key, or a diff of several files, means the active one. */
  private target(uri: vscode.Uri | undefined): Proposal {
    const isOwn = uri?.scheme === this.comparisons.scheme;
    const proposal = isOwn ? this.proposalAt(uri) : this.inFront;
    if (!proposal) throw new Error("This editor shows no edit that is waiting.");
    return proposal;
  }

  /** The chat, which also offers to restore a draft, may be out of sight. */
  private async reject(proposal: Proposal): Promise<void> {
    const chatId = this.chats.pendingApprovals.get(proposal.approvalId)?.chatId;
    await this.answer(proposal, "deny");
    if (proposal.isDraft && chatId) this.offerRestore(chatId).catch(reportError);
  }

  private async offerRestore(chatId: string): Promise<void> {
    if (!(await vscode.window.showInformationMessage("Discarded the draft.", "Restore"))) return;
    await this.chats.adopt(chatId);
    await this.chats.send("/restore");
  }

  private async reply(proposal: Proposal): Promise<void> {
    const placeHolder = proposal.isDraft ? "What should change in the draft?" : "What should the agent do instead?";
    const reason = await vscode.window.showInputBox({ placeHolder });
    // An empty reply would discard a draft.
    if (proposal.isDraft ? reason?.trim() : reason !== undefined) await this.answer(proposal, "deny", reason);
  }

  private async answer({ approvalId }: Proposal, decision: Decision, reason?: string): Promise<void> {
    await this.server.request("approval/answer", { approvalId, decision, reason });
  }
}
