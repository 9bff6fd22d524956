// Generated from the server's types: BUFMATE_UPDATE_DOCS=1 cargo test typescript
// docs/protocol.md explains them. The webview shares these types.

import type { ApplyWorkspaceEditResult, Diagnostic, Range } from "vscode-languageclient";

type EventOf<Type extends ChatEvent["type"]> = Extract<ChatEvent, { type: Type }>;
export type Approval = EventOf<"approvalRequested">;
export type ToolResult = EventOf<"toolFinished">;
export type TurnEnd = EventOf<"turnEnded">;

export interface Requests {
  "chat/send": [SendParams, SendResult];
  "chat/cancel": [ChatParams, null];
  "chat/status": [StatusParams, Status];
  "chat/complete": [CompleteParams, Completions];
  "chat/history": [NoParams, HistoryResult];
  "chat/list": [NoParams, ChatList];
  "chat/resume": [ChatParams, ResumeResult];
  "chat/leave": [ChatParams, null];
  "chat/rename": [RenameParams, null];
  "chat/export": [ChatParams, ExportResult];
  "chat/delete": [DeleteParams, null];
  "approval/answer": [AnswerParams, null];
  "draft/openFile": [DraftFileParams, DraftFileResult];
  "turn/revert": [RevertParams, RevertResult];
  "review/list": [NoParams, HunkList];
  "review/decide": [DecideParams, null];
}

export interface Notifications {
  "notebook/changed": NotebookReport;
}

export interface ClientRequests {
  "editor/open": [FileParams, null];
  "editor/save": [FileParams, null];
  "editor/reload": [FileParams, null];
  "editor/context": [NoParams, Context | null];
  "editor/ask": [AskParams, AskResult];
  "editor/check": [CheckParams, { diagnostics: ForwardedDiagnostic[]; unheard: string[]; unserved: string[] }];
  "editor/editCells": [EditCellsParams, ApplyWorkspaceEditResult];
  "editor/diagnostics": [DiagnosticsParams, { fresh: boolean; diagnostics: ForwardedDiagnostic[] }];
}

export interface ClientNotifications {
  "chat/event": EventParams;
  "chat/listChanged": ChatList;
  "chat/show": ShowParams;
  "review/changed": HunkList;
}

export type AnswerParams = {
  approvalId: string;
  decision: Decision;
  reason?: string;
};

export type ApprovalKind = "other" | "edit" | "command" | "wait" | "question";

export type AskParams = {
  uri: string;
  method: string;
  params: unknown;
  related: Array<string>;
};

export type AskResult = {
  server?: string;
  result?: unknown;
  encoding?: string;
  busy?: string;
};

export type Attached = {
  context?: string;
  files: Array<string>;
  images: Array<string>;
};

export type CellEdit = {
  index: number;
  source: string;
} | {
  index: number;
  remove: number;
  cells: Array<Record<string, unknown>>;
};

export type ChatAction = "open" | "stop" | "accept" | "discard" | "adapt";

export type ChatEvent = {
  type: "turnStarted";
  turnId: TurnId;
  scheduled?: boolean;
  rewrite?: boolean;
  guest?: string;
} | {
  type: "userMessage";
  text: string;
  attached?: Attached;
} | {
  type: "rewound";
  turnId: TurnId;
} | {
  type: "waiting";
  text: string;
} | {
  type: "text";
  text: string;
} | {
  type: "reasoning";
  text: string;
} | {
  type: "discard";
} | {
  type: "retry";
  attempt: number;
  delayMs: number;
  reason: string;
} | {
  type: "toolStarted";
  callId: string;
  tool: string;
  title: string;
} | {
  type: "toolOutput";
  callId: string;
  text: string;
} | {
  type: "toolFinished";
  callId: string;
  tool: string;
  ok: boolean;
  summary: string;
  output: string;
  diff?: string;
  path?: string;
} | {
  type: "approvalRequested";
  approvalId: string;
  kind: ApprovalKind;
  tool: string;
  title: string;
  detail: string;
  risk: Risk;
  reason: string;
  choices: Array<Choice>;
  options?: Array<string>;
  path?: string;
  oldText?: string;
  newText?: string;
  files?: Array<FileChange>;
  summary?: string;
  otherCommands?: Array<string>;
  canKeepChecks?: boolean;
  results?: Array<CommandResult>;
  notes?: Array<string>;
  inAnyChat?: boolean;
} | {
  type: "approvalChanged";
  approvalId: string;
  kind: ApprovalKind;
  tool: string;
  title: string;
  detail: string;
  risk: Risk;
  reason: string;
  choices: Array<Choice>;
  options?: Array<string>;
  path?: string;
  oldText?: string;
  newText?: string;
  files?: Array<FileChange>;
  summary?: string;
  otherCommands?: Array<string>;
  canKeepChecks?: boolean;
  results?: Array<CommandResult>;
  notes?: Array<string>;
  inAnyChat?: boolean;
} | {
  type: "approvalResolved";
  approvalId: string;
  resolution: Resolution;
} | {
  type: "draftWaits";
  kind: ApprovalKind;
  tool: string;
  title: string;
  detail: string;
  risk: Risk;
  reason: string;
  choices: Array<Choice>;
  options?: Array<string>;
  path?: string;
  oldText?: string;
  newText?: string;
  files?: Array<FileChange>;
  summary?: string;
  otherCommands?: Array<string>;
  canKeepChecks?: boolean;
  results?: Array<CommandResult>;
  notes?: Array<string>;
  inAnyChat?: boolean;
} | (Status) & ({
  type: "status";
}) | {
  type: "notice";
  level: Level;
  text: string;
} | {
  type: "chatSwitched";
  to: ChatId;
} | {
  type: "turnEnded";
  turnId: TurnId;
  outcome: Outcome;
  message?: string;
  changedFiles?: boolean;
  problem?: Problem;
  canContinue?: boolean;
};

export type ChatId = string;

export type ChatList = {
  chats: Array<ChatSummary>;
};

export type ChatParams = {
  chatId: ChatId;
};

export type ChatState = "running" | "waiting" | "draft" | "failed" | "idle";

export type ChatSummary = {
  chatId: ChatId;
  title: string;
  updated: string;
  root: string;
  state: ChatState;
  summary: string;
  files: Array<string>;
  added: number;
  removed: number;
  checks: Array<CommandResult>;
  conflicts: Array<string>;
  overlaps: Array<ChatId>;
  model?: string;
  tokens: number;
  costUsd?: number;
  tries: Array<ChatId>;
  actions: Array<ChatAction>;
};

export type CheckParams = {
  uris: Array<string>;
  waitMs: number;
  baseline: boolean;
};

export type Choice = {
  decision: Decision;
  label: string;
  rule?: string;
};

export type CommandResult = {
  command: string;
  outcome: string;
  ok: boolean;
  outdated?: string;
  lastLines?: string;
  output?: string;
  running?: boolean;
};

export type CompleteParams = {
  text: string;
};

export type Completion = {
  label: string;
  detail: string;
};

export type Completions = {
  replace: string;
  items: Array<Completion>;
};

export type Context = {
  uri?: string;
  selection?: Range;
  diagnostics?: Array<Diagnostic>;
};

export type DecideParams = {
  decision: Verdict;
  hunkId?: string;
  uri?: string;
};

export type Decision = "once" | "chat" | "always" | "deny" | "all" | "edits";

export type DeleteParams = {
  chatId: ChatId;
  withDraft?: boolean;
};

export type DiagnosticsParams = {
  uri?: string;
  waitMs: number;
};

export type DraftFileParams = {
  chatId: ChatId;
  path: string;
};

export type DraftFileResult = {
  path: string;
};

export type EditCellsParams = {
  uri: string;
  version: number | null;
  edits: Array<CellEdit>;
  label: string;
  confirm: boolean;
};

export type EventParams = ({
  type: "turnStarted";
  turnId: TurnId;
  scheduled?: boolean;
  rewrite?: boolean;
  guest?: string;
} | {
  type: "userMessage";
  text: string;
  attached?: Attached;
} | {
  type: "rewound";
  turnId: TurnId;
} | {
  type: "waiting";
  text: string;
} | {
  type: "text";
  text: string;
} | {
  type: "reasoning";
  text: string;
} | {
  type: "discard";
} | {
  type: "retry";
  attempt: number;
  delayMs: number;
  reason: string;
} | {
  type: "toolStarted";
  callId: string;
  tool: string;
  title: string;
} | {
  type: "toolOutput";
  callId: string;
  text: string;
} | {
  type: "toolFinished";
  callId: string;
  tool: string;
  ok: boolean;
  summary: string;
  output: string;
  diff?: string;
  path?: string;
} | {
  type: "approvalRequested";
  approvalId: string;
  kind: ApprovalKind;
  tool: string;
  title: string;
  detail: string;
  risk: Risk;
  reason: string;
  choices: Array<Choice>;
  options?: Array<string>;
  path?: string;
  oldText?: string;
  newText?: string;
  files?: Array<FileChange>;
  summary?: string;
  otherCommands?: Array<string>;
  canKeepChecks?: boolean;
  results?: Array<CommandResult>;
  notes?: Array<string>;
  inAnyChat?: boolean;
} | {
  type: "approvalChanged";
  approvalId: string;
  kind: ApprovalKind;
  tool: string;
  title: string;
  detail: string;
  risk: Risk;
  reason: string;
  choices: Array<Choice>;
  options?: Array<string>;
  path?: string;
  oldText?: string;
  newText?: string;
  files?: Array<FileChange>;
  summary?: string;
  otherCommands?: Array<string>;
  canKeepChecks?: boolean;
  results?: Array<CommandResult>;
  notes?: Array<string>;
  inAnyChat?: boolean;
} | {
  type: "approvalResolved";
  approvalId: string;
  resolution: Resolution;
} | {
  type: "draftWaits";
  kind: ApprovalKind;
  tool: string;
  title: string;
  detail: string;
  risk: Risk;
  reason: string;
  choices: Array<Choice>;
  options?: Array<string>;
  path?: string;
  oldText?: string;
  newText?: string;
  files?: Array<FileChange>;
  summary?: string;
  otherCommands?: Array<string>;
  canKeepChecks?: boolean;
  results?: Array<CommandResult>;
  notes?: Array<string>;
  inAnyChat?: boolean;
} | (Status) & ({
  type: "status";
}) | {
  type: "notice";
  level: Level;
  text: string;
} | {
  type: "chatSwitched";
  to: ChatId;
} | {
  type: "turnEnded";
  turnId: TurnId;
  outcome: Outcome;
  message?: string;
  changedFiles?: boolean;
  problem?: Problem;
  canContinue?: boolean;
}) & ({
  chatId: ChatId;
});

export type ExportResult = {
  markdown: string;
};

export type FileChange = {
  path: string;
  name: string;
  change: FileOperation;
  newPath?: string;
  oldText?: string;
  newText?: string;
  added?: number;
  removed?: number;
};

export type FileOperation = "edit" | "create" | "delete" | "move";

export type FileParams = {
  uri: string;
};

export type ForwardedDiagnostic = (Diagnostic) & ({
  uri: string;
});

export type Glue = {
  chat?: boolean;
  review?: boolean;
  open?: boolean;
  save?: boolean;
  reload?: boolean;
  diagnostics?: boolean;
  languageServers?: boolean;
  context?: boolean;
  normalizesEndings?: boolean;
};

export type HistoryResult = {
  prompts: Array<string>;
};

export type Hunk = {
  id: string;
  uri: string;
  state: HunkState;
  startLine: number;
  lineCount: number;
  oldText: string;
  newText: string;
  mixed: boolean;
  approvalId?: string;
};

export type HunkList = {
  hunks: Array<Hunk>;
};

export type HunkState = "proposed" | "landed";

export type Kind = "code" | "markdown" | "raw";

export type Level = "info" | "warning";

export type LiveCell = {
  id?: string;
  kind: Kind;
  source: string;
};

export type Mode = "plan" | "ask" | "edit" | "draft" | "auto" | "yolo";

export type NoParams = Record<string, never>;

export type NotebookReport = {
  uri: string;
  version: number;
  cells?: Array<LiveCell>;
  saved?: boolean;
};

export type Outcome = "finished" | "cancelled" | "failed" | "limit";

export type PastedImage = {
  name?: string;
  data: string;
};

export type Problem = "noModel" | "noAddress" | "key";

export type RenameParams = {
  chatId: ChatId;
  title: string;
};

export type Replacement = {
  turnId: TurnId;
  keepsContext: boolean;
  keptImages: Array<number>;
};

export type Resolution = "approved" | "rejected" | "withdrawn";

export type ResumeResult = {
  chatId: ChatId;
  events: Array<ChatEvent>;
};

export type RevertParams = {
  chatId: ChatId;
  turnId?: TurnId;
};

export type RevertResult = {
  outcome: Outcome;
  message: string;
};

export type Risk = "low" | "medium" | "high";

export type RunningTask = {
  id: number;
  kind: string;
  title: string;
};

export type SendParams = {
  chatId?: ChatId;
  text: string;
  context?: Context;
  images?: Array<PastedImage>;
  replaces?: Replacement;
};

export type SendResult = {
  chatId: ChatId;
  turnId: TurnId;
};

export type ShowParams = {
  chatId: ChatId;
  unlessWriting: boolean;
};

export type Status = {
  model: string | null;
  mode: Mode;
  usage: Usage;
  contextTokens: number;
  contextLimit: number;
  compactAt?: number;
  summary: string;
  title?: string;
  tasks?: Array<RunningTask>;
  guest?: string;
};

export type StatusParams = {
  chatId?: ChatId;
};

export type TurnId = string;

export type Usage = {
  inputTokens: number;
  outputTokens: number;
  cachedTokens: number;
  cacheWriteTokens: number;
  costUsd?: number;
};

export type Verdict = "keep" | "reject";
