//! The standard requests, and the server's start. Text sync is in `sync`.

use std::path::PathBuf;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use serde_json::Value;
use tower_lsp::jsonrpc::{self, Error, ErrorCode};
use tower_lsp::lsp_types::*;
use tower_lsp::{Client, LanguageServer};

use super::convert::path_of;
use super::outbox::Outbox;
use super::server::Server;
use super::{actions, commands, draft_files, guests, marks, other_chats, redraw};
use crate::changes::recovery;
use crate::chat::lifecycle::scheduler;
use crate::host::Level;
use crate::tools::AnyTool;

const REQUEST_FAILED: i64 = -32803;
/// How long an editor gets to report its buffers, before the edits that none shows count as lost.
const BUFFERS_ARRIVE_WITHIN: Duration = Duration::from_secs(1);

pub struct Backend {
    pub client: Client,
    pub outbox: Outbox,
    pub extra_tools: Vec<Arc<dyn AnyTool>>,
    /// Set by `initialize`.
    pub server: Arc<OnceLock<Arc<Server>>>,
}

pub fn request_failed(error: anyhow::Error) -> Error {
    let message = format!("{error:#}");
    tracing::warn!("a request failed: {message}");
    Error { code: ErrorCode::ServerError(REQUEST_FAILED), message: message.into(), data: None }
}

impl Backend {
    pub fn server(&self) -> jsonrpc::Result<&Arc<Server>> {
        self.server.get().ok_or_else(Error::invalid_request)
    }

    fn start(&self, params: InitializeParams) -> Arc<Server> {
        let (client, outbox) = (self.client.clone(), self.outbox.clone());
        let server = Arc::new(Server::new(client, outbox, params, self.extra_tools.clone()));
        server.chats.ledger.take_over();
        let documents = server.chats.workspace.documents.clone();
        spawn(&server, async move { documents.keep_current().await });
        spawn(&server, marks::keep_current(server.clone()));
        spawn(&server, redraw::keep_current(server.clone()));
        spawn(&server, draft_files::keep_diagnostics_current(server.clone()));
        spawn(&server, scheduler::serve(server.chats.clone()));
        spawn(&server, guests::serve(server.clone()));
        spawn(&server, other_chats::keep_current(server.clone()));
        if server.chats.ledger.follows_typing() {
            spawn(&server, announce_lost_edits(server.clone()));
        }
        server
    }
}

fn spawn(server: &Server, task: impl Future<Output = ()> + Send + 'static) {
    tokio::spawn(server.stopped.clone().run_until_cancelled_owned(task));
}

async fn announce_lost_edits(server: Arc<Server>) {
    tokio::time::sleep(BUFFERS_ARRIVE_WITHIN).await;
    let chats = &server.chats;
    // Open chats are skipped, because each offers to restore its own lost edits.
    for chat_id in recovery::announce(&chats.ledger).iter().filter(|id| chats.get(id).is_none()) {
        chats
            .user
            .announce(Level::Warning, &format!("to restore unsaved edits: /resume {chat_id}"));
    }
}

fn capabilities(server: &Server) -> ServerCapabilities {
    let profile = &server.editor.profile;
    // A client with its own chat view should not have its hover and completion keys taken over.
    let is_plain = !profile.glue.chat;
    ServerCapabilities {
        position_encoding: Some(profile.encoding.clone()),
        text_document_sync: Some(TextDocumentSyncCapability::Options(TextDocumentSyncOptions {
            open_close: Some(true),
            change: Some(TextDocumentSyncKind::INCREMENTAL),
            save: Some(TextDocumentSyncSaveOptions::SaveOptions(SaveOptions {
                // Neovim misreports a deletion that leaves one blank line, which the save corrects.
                include_text: profile.abilities.is_plain_neovim.then_some(true),
            })),
            ..Default::default()
        })),
        code_action_provider: Some(true.into()),
        // Setup puts bufmate last, so that any real server's rename comes first.
        rename_provider: server.keys.use_prompt.then_some(OneOf::Left(true)),
        definition_provider: (!profile.registers_definitions).then_some(OneOf::Left(true)),
        hover_provider: is_plain.then_some(true.into()),
        completion_provider: is_plain.then(|| CompletionOptions {
            trigger_characters: Some(vec!["@".into(), "/".into()]),
            ..Default::default()
        }),
        execute_command_provider: Some(ExecuteCommandOptions {
            commands: commands::command_names().map(str::to_owned).collect(),
            ..Default::default()
        }),
        workspace: Some(WorkspaceServerCapabilities {
            workspace_folders: Some(WorkspaceFoldersServerCapabilities {
                supported: Some(true),
                change_notifications: Some(OneOf::Left(true)),
            }),
            file_operations: Some(WorkspaceFileOperationsServerCapabilities {
                did_rename: Some(FileOperationRegistrationOptions {
                    filters: vec![FileOperationFilter {
                        scheme: Some("file".into()),
                        pattern: FileOperationPattern { glob: "**".into(), ..Default::default() },
                    }],
                }),
                ..Default::default()
            }),
        }),
        ..Default::default()
    }
}

#[tower_lsp::async_trait]
impl LanguageServer for Backend {
    async fn initialize(&self, params: InitializeParams) -> jsonrpc::Result<InitializeResult> {
        let server = self.server.get_or_init(|| self.start(params));
        let version = Some(env!("CARGO_PKG_VERSION").into());
        Ok(InitializeResult {
            capabilities: capabilities(server),
            server_info: Some(ServerInfo { name: "bufmate".into(), version }),
        })
    }

    async fn shutdown(&self) -> jsonrpc::Result<()> {
        let chats = &self.server()?.chats;
        chats.stop_all();
        chats.ledger.refresh();
        Ok(())
    }

    async fn did_change_configuration(&self, params: DidChangeConfigurationParams) {
        if let (Some(server), Some(settings)) = (self.server.get(), params.settings.get("bufmate"))
        {
            server.chats.overrides.lock().editor = settings.clone();
        }
    }

    async fn did_change_workspace_folders(&self, params: DidChangeWorkspaceFoldersParams) {
        let paths = |folders: &[WorkspaceFolder]| -> Vec<PathBuf> {
            folders.iter().filter_map(|folder| path_of(&folder.uri)).collect()
        };
        if let Some(server) = self.server.get() {
            let WorkspaceFoldersChangeEvent { added, removed } = &params.event;
            server.chats.workspace.change_roots(paths(added), &paths(removed));
            server.publish_roots();
        }
    }

    async fn code_action(
        &self,
        params: CodeActionParams,
    ) -> jsonrpc::Result<Option<CodeActionResponse>> {
        Ok(actions::code_actions(self.server()?, params))
    }

    async fn rename(&self, params: RenameParams) -> jsonrpc::Result<Option<WorkspaceEdit>> {
        let from = &params.text_document_position.text_document.uri;
        commands::take_composed(self.server()?, from, &params.new_name)
            .await
            .map_err(request_failed)?;
        Ok(None)
    }

    async fn goto_definition(
        &self,
        params: GotoDefinitionParams,
    ) -> jsonrpc::Result<Option<GotoDefinitionResponse>> {
        let server = self.server()?;
        let found = draft_files::definition(server, params.text_document_position_params).await;
        let places =
            found.inspect_err(|error| server.presenter.report_error(error)).unwrap_or_default();
        Ok((!places.is_empty()).then_some(GotoDefinitionResponse::Array(places)))
    }

    async fn hover(&self, params: HoverParams) -> jsonrpc::Result<Option<Hover>> {
        Ok(actions::hover(self.server()?, &params.text_document_position_params))
    }

    async fn completion(
        &self,
        params: CompletionParams,
    ) -> jsonrpc::Result<Option<CompletionResponse>> {
        Ok(actions::completion(self.server()?, &params.text_document_position).await)
    }

    async fn execute_command(
        &self,
        params: ExecuteCommandParams,
    ) -> jsonrpc::Result<Option<Value>> {
        let server = self.server()?;
        let done = commands::execute(server, &params.command, &params.arguments).await;
        // Helix shows nothing of an error response.
        done.inspect_err(|error| server.presenter.report_error(error))
            .map(Some)
            .map_err(request_failed)
    }
}
