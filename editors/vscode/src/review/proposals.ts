import * as path from "node:path";
import { setTimeout } from "node:timers/promises";
import * as vscode from "vscode";
import type { Chats } from "../chat/chats";
import { registerCommands, reportError } from "../commands";
import { allTabs } from "../editor/documents";
import type { Approval, Decision } from "../protocol";
import type { Connection } from "../server/connection";
import { confirmsInDiffEditor } from "../server/settings";
import { Comparisons, type Comparison } from "./comparisons";

const TAB_PATIENCE_MS = 5000;

interface Proposal extends Comparison {
  approvalId: string;
  title: string;
}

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
    registerCommands({
      "proposal.accept": (uri?: vscode.Uri) => this.answer(this.target(uri), "once"),
      "proposal.reject": (uri?: vscode.Uri) => this.answer(this.target(uri), "deny"),
      "proposal.rejectWithReason": async (uri?: vscode.Uri) => {
        const proposal = this.target(uri);
        const reason = await vscode.window.showInputBox({ placeHolder: "What should the agent do instead?" });
        if (reason !== undefined) await this.answer(proposal, "deny", reason);
      },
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

  async reveal(approvalId: string): Promise<void> {
    const approval = this.chats.pendingApprovals.get(approvalId);
    const proposal = this.proposals.get(approvalId) ?? (approval && this.add(approval));
    if (!proposal) throw new Error("This edit is no longer waiting.");
    await this.open(proposal, { viewColumn: this.tabOf(proposal)?.group.viewColumn });
  }

  private followApprovals(): void {
    for (const proposal of this.proposals.values()) {
      if (this.chats.pendingApprovals.has(proposal.approvalId)) continue;
      this.proposals.delete(proposal.approvalId);
      this.queue(async () => {
        await this.closeAnsweredTabs();
        this.comparisons.remove(proposal);
      });
    }
    for (const approval of this.chats.pendingApprovals.values()) {
      if (this.proposals.has(approval.approvalId) || !confirmsInDiffEditor()) continue;
      const proposal = this.add(approval);
      if (proposal) this.queue(() => this.openAside(proposal));
    }
  }

  private add({ approvalId, kind, path: file, oldText, newText }: Approval): Proposal | undefined {
    if (kind !== "edit" || file === undefined || newText === undefined) return undefined;
    const comparison = this.comparisons.add(vscode.Uri.file(file), oldText ?? "", newText);
    const proposal = { ...comparison, approvalId, title: `${path.basename(file)} (proposed)` };
    this.proposals.set(approvalId, proposal);
    return proposal;
  }

  /** Opening a tab that the user closes at once may never finish, and must not hold up every later diff. */
  private queue(work: () => Promise<void>): void {
    this.tabWork = this.tabWork.then(async () => {
      const isLate = await Promise.race([work().catch(reportError), setTimeout(TAB_PATIENCE_MS, true)]);
      if (isLate) this.server.log.warn("A diff editor did not open or close in time.");
    });
  }

  /** Never in the active group, where it would cover what the user is working on. */
  private openAside(proposal: Proposal): Promise<void> {
    const isEmpty = vscode.window.tabGroups.activeTabGroup.tabs.length === 0;
    const viewColumn = isEmpty ? vscode.ViewColumn.Active : vscode.ViewColumn.Beside;
    return this.open(proposal, { viewColumn, preserveFocus: true });
  }

  private async open({ before, after, title }: Proposal, options: vscode.TextDocumentShowOptions): Promise<void> {
    await vscode.commands.executeCommand("vscode.diff", before, after, title, { ...options, preview: false });
  }

  private async closeAnsweredTabs(): Promise<void> {
    const answered = allTabs().filter((tab) => this.comparisons.shownIn(tab) && !this.proposalIn(tab));
    if (answered.length > 0) await vscode.window.tabGroups.close(answered, true);
  }

  /** A tab also closes when it is dragged to another group. */
  private rejectIfGone(closed: vscode.Tab): void {
    const proposal = this.proposalIn(closed);
    if (proposal && !this.tabOf(proposal)) this.answer(proposal, "deny").catch(reportError);
  }

  private proposalAt(uri: vscode.Uri | undefined): Proposal | undefined {
    return [...this.proposals.values()].find(({ before, after }) =>
      [before.query, after.query].includes(uri?.query ?? ""),
    );
  }

  private proposalIn(tab: vscode.Tab | undefined): Proposal | undefined {
    return this.proposalAt(tab && this.comparisons.shownIn(tab)?.after);
  }

  private tabOf(proposal: Proposal): vscode.Tab | undefined {
    return allTabs().find((tab) => this.proposalIn(tab) === proposal);
  }

  /** A title button names its editor; a key means the active one. */
  private target(uri: vscode.Uri | undefined): Proposal {
    const proposal = uri ? this.proposalAt(uri) : this.proposalIn(vscode.window.tabGroups.activeTabGroup.activeTab);
    if (!proposal) throw new Error("This editor shows no edit that is waiting.");
    return proposal;
  }

  private async answer({ approvalId }: Proposal, decision: Decision, reason?: string): Promise<void> {
    await this.server.request("approval/answer", { approvalId, decision, reason });
  }
}
