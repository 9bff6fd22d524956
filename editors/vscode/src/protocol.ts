// The server's extensions to LSP, as docs/protocol.md gives them. The webview shares these types.

import type { Diagnostic, Range } from "vscode-languageclient";

export type Decision = "once" | "chat" | "always" | "all" | "deny";

export interface Context {
  uri?: string;
  selection?: Range;
  diagnostics?: Diagnostic[];
}

export interface Status {
  model: string | null;
  mode: string;
  summary: string;
}

export interface Approval {
  approvalId: string;
  kind: "edit" | "command" | "wait" | "question" | "other";
  title: string;
  detail: string;
  risk: "low" | "medium" | "high";
  reason: string;
  choices: { decision: Decision; label: string }[];
  options?: string[];
  path?: string;
  oldText?: string;
  newText?: string;
}

export interface Answer {
  approvalId: string;
  decision: Decision;
  reason?: string;
}

export interface ToolResult {
  callId: string;
  tool: string;
  ok: boolean;
  summary: string;
  output: string;
  diff?: string;
  path?: string;
}

export type Resolution = "approved" | "rejected" | "withdrawn";

export interface TurnEnd {
  turnId: string;
  outcome: "finished" | "cancelled" | "failed" | "limit";
  message?: string;
}

export type ChatEvent =
  | { type: "turnStarted"; turnId: string }
  | { type: "userMessage" | "text" | "reasoning"; text: string }
  | { type: "retry"; attempt: number; delayMs: number; reason: string }
  | { type: "discard" }
  | { type: "toolStarted"; callId: string; tool: string; title: string }
  | { type: "toolOutput"; callId: string; text: string }
  | ({ type: "toolFinished" } & ToolResult)
  | ({ type: "approvalRequested" } & Approval)
  | { type: "approvalResolved"; approvalId: string; resolution: Resolution }
  | ({ type: "status" } & Status)
  | { type: "notice"; level: "info" | "warning"; text: string }
  | { type: "chatSwitched"; to: string }
  | ({ type: "turnEnded" } & TurnEnd);

export interface Completions {
  replace: string;
  items: { label: string; detail?: string }[];
}

export interface ChatSummary {
  chatId: string;
  title: string;
  updated: string;
}

export interface Hunk {
  id: string;
  uri: string;
  state: "proposed" | "landed";
  startLine: number;
  lineCount: number;
  oldText: string;
  newText: string;
  mixed: boolean;
  approvalId?: string;
}

type Nothing = Record<string, never>;

/** The parameters and result of each request to the server, by its method after `bufmate/`. */
export interface Requests {
  "chat/send": [{ chatId?: string; text: string; context?: Context }, { chatId: string; turnId: string }];
  "chat/cancel": [{ chatId: string }, null];
  "chat/status": [{ chatId?: string }, Status];
  "chat/complete": [{ text: string }, Completions];
  "chat/list": [Nothing, { chats: ChatSummary[] }];
  "chat/resume": [{ chatId: string }, { chatId: string; events: ChatEvent[] }];
  "chat/rename": [{ chatId: string; title: string }, null];
  "chat/export": [{ chatId: string }, { markdown: string }];
  "chat/delete": [{ chatId: string }, null];
  "approval/answer": [Answer, null];
  "turn/revert": [{ chatId: string; turnId?: string }, { outcome: string; message?: string }];
  "review/list": [Nothing, { hunks: Hunk[] }];
  "review/decide": [{ decision: "keep" | "reject"; hunkId?: string; uri?: string }, null];
}

export interface ForwardedDiagnostics {
  fresh: boolean;
  diagnostics: (Diagnostic & { uri: string })[];
}

export interface LiveCell {
  id?: string;
  kind: "code" | "markdown" | "raw";
  source: string;
}

export interface NotebookReport {
  uri: string;
  version: number;
  cells?: LiveCell[];
  saved?: boolean;
}

export interface CellEdits {
  uri: string;
  version: number;
  label: string;
  confirm: boolean;
  edits: ({ index: number; source: string } | { index: number; remove: number; cells: StoredCell[] })[];
}

/** A cell as nbformat stores it. */
export interface StoredCell {
  cell_type: LiveCell["kind"];
  source: string | string[];
  execution_count?: number | null;
  outputs?: StoredOutput[];
}

export interface StoredOutput {
  output_type: string;
  name?: string;
  text?: string | string[];
  ename?: string;
  evalue?: string;
  traceback?: string[];
  data?: Record<string, unknown>;
  metadata?: unknown;
  execution_count?: number | null;
}
