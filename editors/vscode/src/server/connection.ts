import * as vscode from "vscode";
import {
  DidChangeConfigurationNotification,
  ExecuteCommandRequest,
  LanguageClient,
  RevealOutputChannelOn,
  ShowMessageNotification,
  State,
  type LanguageClientOptions,
  type ShowMessageParams,
  type StaticFeature,
} from "vscode-languageclient/node";
import { messageOf } from "../commands";
import { applyTruthfully } from "../editor/applyEdit";
import { currentContext } from "../editor/context";
import type { Diagnostics } from "../editor/diagnostics";
import { openDocument, reloadDocument, saveDocument } from "../editor/documents";
import { Notebooks } from "../editor/notebooks";
import { Questions } from "../languages/questions";
import type {
  ChatSummary,
  ClientNotifications,
  ClientRequests,
  EventParams,
  Glue,
  Hunk,
  Notifications,
  Requests,
} from "../protocol";
import { isDraftCopy } from "../review/draftCopies";
import { keyEnvironment } from "./keys";
import { locateServer } from "./locate";
import { confirmsInDiffEditor, serverPath, serverSettings } from "./settings";

type RequestHandlers = {
  [M in keyof ClientRequests]: (params: ClientRequests[M][0]) => Promise<ClientRequests[M][1]>;
};
type NotificationHandlers = { [M in keyof ClientNotifications]: (params: ClientNotifications[M]) => void };

/** The server process, across its restarts. */
export class Connection {
  readonly log = vscode.window.createOutputChannel("bufmate", { log: true });
  readonly chatEvents = new vscode.EventEmitter<EventParams>();
  readonly chatsToShow = new vscode.EventEmitter<ClientNotifications["chat/show"]>();
  readonly listChanges = new vscode.EventEmitter<ChatSummary[]>();
  readonly hunkChanges = new vscode.EventEmitter<Hunk[]>();
  readonly announcements = new vscode.EventEmitter<ShowMessageParams>();
  /** Fires when the server starts, stops or fails to start. */
  readonly stateChanges = new vscode.EventEmitter<void>();
  /** Why there is no server. */
  problem: string | undefined;

  readonly notebooks = new Notebooks((report) => this.notify("notebook/changed", report));

  private readonly questions = new Questions();
  private client: LanguageClient | undefined;
  private starting = Promise.resolve();

  constructor(
    private readonly extension: vscode.ExtensionContext,
    private readonly diagnostics: Diagnostics,
  ) {}

  get isRunning(): boolean {
    return this.client?.state === State.Running;
  }

  restart(): Promise<void> {
    this.starting = this.starting.then(async () => {
      await this.stop();
      try {
        await this.start();
      } catch (error) {
        this.problem = messageOf(error);
        this.log.error(this.problem);
        this.stateChanges.fire();
      }
    });
    return this.starting;
  }

  async stop(): Promise<void> {
    const client = this.client;
    this.client = undefined;
    await client?.dispose().catch((error: unknown) => this.log.warn(messageOf(error)));
  }

  async request<M extends keyof Requests>(method: M, params: Requests[M][0]): Promise<Requests[M][1]> {
    return (await this.running()).sendRequest(`bufmate/${method}`, params);
  }

  async execute<Result>(
    command: "rewrite" | "openSettings" | "stop" | "actOnChat",
    ...args: unknown[]
  ): Promise<Result> {
    const params = { command: `bufmate.${command}`, arguments: args };
    return (await this.running()).sendRequest(ExecuteCommandRequest.method, params);
  }

  async sendSettings(): Promise<void> {
    await this.starting;
    if (!this.isRunning) return;
    const settings = { bufmate: serverSettings() };
    await this.client?.sendNotification(DidChangeConfigurationNotification.type, { settings });
  }

  private async running(): Promise<LanguageClient> {
    await this.starting;
    if (!this.client || !this.isRunning) throw new Error(this.problem ?? "The server is not running.");
    return this.client;
  }

  private notify<M extends keyof Notifications>(method: M, params: Notifications[M]): void {
    if (!this.isRunning) return;
    const sent = this.client?.sendNotification(`bufmate/${method}`, params);
    sent?.catch((error: unknown) => this.log.warn(messageOf(error)));
  }

  private async start(): Promise<void> {
    const command = await locateServer(serverPath(), this.extension.extensionPath);
    this.log.info(`Starting ${command}`);
    const env = { ...process.env, ...(await keyEnvironment(this.extension.secrets)) };
    const client = new LanguageClient("bufmate", { command, args: ["lsp"], options: { env } }, this.clientOptions());
    client.registerFeature(declaredCapabilities());

    const requests: RequestHandlers = {
      "editor/open": ({ uri }) => openDocument(vscode.Uri.parse(uri), this.notebooks),
      "editor/save": ({ uri }) => saveDocument(vscode.Uri.parse(uri)),
      "editor/reload": ({ uri }) => reloadDocument(vscode.Uri.parse(uri), this.notebooks),
      "editor/editCells": (edits) => this.notebooks.edit(edits),
      "editor/diagnostics": ({ uri, waitMs }) =>
        this.diagnostics.forward(uri ? vscode.Uri.parse(uri) : undefined, waitMs),
      "editor/check": (params) => this.diagnostics.check(params),
      "editor/context": () => Promise.resolve(currentContext() ?? null),
      "editor/ask": (question) => this.questions.answer(question),
    };
    const notifications: NotificationHandlers = {
      "chat/event": (event) => this.chatEvents.fire(event),
      "chat/listChanged": ({ chats }) => this.listChanges.fire(chats),
      "chat/show": (params) => this.chatsToShow.fire(params),
      "review/changed": ({ hunks }) => this.hunkChanges.fire(hunks),
    };
    for (const [method, handler] of Object.entries(requests))
      client.onRequest<unknown, unknown>(`bufmate/${method}`, handler);
    for (const [method, handler] of Object.entries(notifications)) client.onNotification(`bufmate/${method}`, handler);
    client.onNotification(ShowMessageNotification.type, (params) => this.announcements.fire(params));
    client.onDidChangeState(({ newState }) => {
      const crashed = newState === State.Stopped && this.client === client;
      this.problem = crashed ? "The server stopped. Its log may say why." : undefined;
      if (newState === State.Running) this.notebooks.reportAll();
      if (newState !== State.Starting) this.stateChanges.fire();
    });

    this.client = client;
    await client.start();
  }

  private clientOptions(): LanguageClientOptions {
    return {
      documentSelector: [{ scheme: "file" }],
      initializationOptions: serverSettings,
      outputChannel: this.log,
      revealOutputChannelOn: RevealOutputChannelOn.Never,
      middleware: {
        workspace: { handleApplyEdit: applyTruthfully },
        window: { showDocument: showBeside },
        // Outside a draft's copies, the server's diagnostics only repeat the review marks. VS Code does not say
        // who reported, so they would also pass for another server's verdict on an edit.
        handleDiagnostics: (uri, diagnostics, show) => {
          if (isDraftCopy(uri)) show(uri, diagnostics);
        },
      },
    };
  }
}

/** A document that the user did not ask for must not cover the one that they are typing in. */
async function showBeside(params: { uri: string; takeFocus?: boolean; selection?: { start: { line: number } } }) {
  const line = params.selection?.start.line ?? 0;
  await vscode.window.showTextDocument(vscode.Uri.parse(params.uri), {
    preserveFocus: !params.takeFocus,
    viewColumn: params.takeFocus ? vscode.ViewColumn.Active : vscode.ViewColumn.Beside,
    selection: new vscode.Range(line, 0, line, 0),
  });
  return { success: true };
}

function declaredCapabilities(): StaticFeature {
  return {
    fillClientCapabilities(capabilities) {
      const review = confirmsInDiffEditor();
      const bufmate: Glue = {
        chat: true,
        open: true,
        save: true,
        reload: true,
        diagnostics: true,
        languageServers: true,
        context: true,
        normalizesEndings: true,
        review,
      };
      capabilities.experimental = { bufmate };
      // The status bar item already shows that a turn is running.
      capabilities.window = { ...capabilities.window, workDoneProgress: false };
    },
    initialize: () => undefined,
    getState: () => ({ kind: "static" }),
    clear: () => undefined,
  };
}
