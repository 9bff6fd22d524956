// What the extension and the chat's webview say to each other.

import type { AnswerParams, ChatEvent, Completions, Status } from "../protocol";

export interface ViewState {
  working: boolean;
  status?: Status;
  /** Why the server or its settings cannot be used. */
  problem?: string;
  /** What the next message will carry from the editor. */
  context?: string;
  changes: { hunks: number; files: number };
}

export type ToView =
  | { type: "chat"; events: ChatEvent[]; working: boolean; pendingApprovals: string[] }
  | { type: "event"; event: ChatEvent }
  | { type: "state"; state: ViewState }
  | { type: "focus"; target: FocusTarget }
  | { type: "reply"; id: number; result?: unknown; failed?: true };

export type FocusTarget = "prompt" | "approval";

/** The only commands that the view can run. */
export const VIEW_COMMANDS = [
  "chat.stop",
  "chat.model",
  "chat.mode",
  "review.list",
  "review.keepAll",
  "review.rejectAll",
  "key.set",
  "server.restart",
  "server.log",
  "server.settings",
] as const;

export type ViewCommand = (typeof VIEW_COMMANDS)[number];

/** What the view can ask for. */
export interface Host {
  ready(): Promise<void>;
  send(text: string, withContext: boolean): Promise<void>;
  complete(text: string): Promise<Completions>;
  answer(answer: AnswerParams): Promise<null>;
  showProposal(approvalId: string): Promise<void>;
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
