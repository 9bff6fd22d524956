// What the extension and the chat's webview say to each other.

import type {
  AnswerParams,
  Approval,
  ChatAction,
  ChatEvent,
  ChatSummary,
  Completions,
  Hunk,
  Replacement,
  Status,
} from "../protocol";

export interface ViewState {
  working: boolean;
  status?: Status;
  /** Why the server or its settings cannot be used. */
  problem?: string;
  /** What the next message will carry from the editor. */
  context?: string;
  changes: { hunks: number; files: number };
  /** It gets its id with its first message, without a switch. */
  chatId?: string;
  otherChats: ChatSummary[];
}

export type ProposedHunk = Hunk & { path: string };

export interface Attachment {
  name: string;
  type: string;
  /** In base64. */
  data: string;
  /** For an image of the message that is being edited, its place there. The server has its data. */
  keptIndex?: number;
}

export type ToView =
  | { type: "chat"; chatId?: string; events: ChatEvent[]; working: boolean; pendingApprovals: Approval[] }
  | { type: "event"; event: ChatEvent }
  | { type: "proposed"; hunks: ProposedHunk[] }
  | { type: "state"; state: ViewState }
  | { type: "focus"; target: FocusTarget }
  | { type: "reply"; id: number; result?: unknown; failed?: true };

export type FocusTarget = "prompt" | "approval";

/** The only commands that the view can run. */
export const VIEW_COMMANDS = [
  "chat.stop",
  "chat.model",
  "chat.mode",
  "draft.check",
  "draft.keepChecks",
  "draft.acceptNow",
  "draft.restore",
  "review.list",
  "review.keepAll",
  "review.rejectAll",
  "key.set",
  "server.address",
  "server.restart",
  "server.log",
  "server.settings",
  "server.config",
] as const;

export type ViewCommand = (typeof VIEW_COMMANDS)[number];

/** What the view can ask for. */
export interface Host {
  ready(): Promise<void>;
  /** Gives the reason if the message is refused. */
  send(message: {
    text: string;
    images?: Attachment[];
    withContext?: boolean;
    replaces?: Replacement;
  }): Promise<string | undefined>;
  noteUnsentText(hasText: boolean): Promise<void>;
  history(): Promise<string[]>;
  stopTask(id: number): Promise<void>;
  showTask(id: number): Promise<void>;
  actOnChat(chatId: string, action: ChatAction): Promise<void>;
  leaveOut(part: { path: string } | { hunkId: string }): Promise<null>;
  complete(text: string): Promise<Completions>;
  answer(answer: AnswerParams): Promise<null>;
  showProposal(approvalId: string): Promise<void>;
  editInDraft(approvalId: string, path: string): Promise<void>;
  /** Opens the file that holds a check's whole output. */
  openOutput(path: string): Promise<void>;
  revert(turnId: string): Promise<void>;
  isFile(link: string): Promise<boolean>;
  openFile(link: string): Promise<void>;
  run(command: ViewCommand): Promise<void>;
}

export interface ToHost {
  id: number;
  method: keyof Host;
  args: unknown[];
}
