//! The server's state, and the standard requests and notifications.

use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio_util::sync::CancellationToken;
use tower_lsp::jsonrpc::{self, Error, ErrorCode};
use tower_lsp::lsp_types::{self as lsp, *};
use tower_lsp::{Client, LanguageServer};

use super::chat_file::ChatFile;
use super::documents::{Documents, path_of};
use super::editor::LspEditor;
use super::outbox::Outbox;
use super::presenter::Presenter;
use super::{COMMANDS, marks};
use crate::agent::Agent;
use crate::config::Overrides;
use crate::text::position::Unit;
use crate::tools::AnyTool;
use crate::workspace::Workspace;

const REQUEST_FAILED: i64 = -32803;

pub struct Backend {
    pub client: Client,
    pub outbox: Outbox,
    pub extra_tools: Vec<Arc<dyn AnyTool>>,
    /// Set by `initialize`.
    pub server: Arc<OnceLock<Arc<Server>>>,
}

pub struct Server {
    pub agent: Arc<Agent>,
    pub editor: Arc<LspEditor>,
    pub presenter: Arc<Presenter>,
    pub chat_file: Arc<ChatFile>,
    pub outbox: Outbox,
    /// The file and line where the user was last seen.
    pub whereabouts: Mutex<Option<(PathBuf, usize)>>,
    /// The hunk that next and previous last went to.
    pub visited_hunk: Mutex<Option<(PathBuf, usize)>>,
    stopped: CancellationToken,
}

/// Helix names the root of whichever language was opened first, which may be a package inside the project.
fn repository_of(folder: &Path) -> &Path {
    let home = crate::config::dirs::home();
    let is_top = |folder: &&Path| {
        [".git", ".jj", ".svn", ".helix"].iter().any(|marker| folder.join(marker).exists())
    };
    folder.ancestors().take_while(|folder| !home.starts_with(folder)).find(is_top).unwrap_or(folder)
}

pub fn failed(error: anyhow::Error) -> Error {
    Error {
        code: ErrorCode::ServerError(REQUEST_FAILED),
        message: format!("{error:#}").into(),
        data: None,
    }
}

impl Backend {
    pub fn server(&self) -> jsonrpc::Result<&Arc<Server>> {
        self.server.get().ok_or_else(Error::invalid_request)
    }

    fn document(&self, uri: &Url) -> Option<(&Server, PathBuf)> {
        Some((self.server.get()?, path_of(uri)?))
    }
}

impl Server {
    fn start(backend: &Backend, params: InitializeParams, unit: Unit) -> Arc<Self> {
        let client = params.client_info.map(|client| client.name).unwrap_or_default();
        let is_neovim = client == "Neovim";
        let documents = Arc::new(Documents::new(unit, is_neovim));
        let editor = Arc::new(LspEditor::new(
            backend.client.clone(),
            documents.clone(),
            &params.capabilities,
            is_neovim,
        ));

        let folders = params
            .workspace_folders
            .into_iter()
            .flatten()
            .map(|folder| folder.uri)
            .chain(params.root_uri);
        let roots: Vec<PathBuf> = folders.filter_map(|uri| path_of(&uri)).collect();
        let first =
            roots.first().cloned().or(std::env::current_dir().ok()).unwrap_or_else(|| "/".into());
        let first = if client == "helix" { repository_of(&first).to_owned() } else { first };
        let workspace = Arc::new(Workspace::new(first, Some(editor.clone())));
        workspace.change_roots(roots, &[]);
        let _ = documents.workspace.set(Arc::downgrade(&workspace));

        let shows_progress = params
            .capabilities
            .window
            .is_some_and(|window| window.work_done_progress == Some(true));
        let chat_file = Arc::new(ChatFile::default());
        let presenter = Arc::new(Presenter::new(
            backend.outbox.clone(),
            editor.clone(),
            chat_file.clone(),
            shows_progress,
        ));
        let overrides = Overrides {
            editor: params.initialization_options.unwrap_or_default(),
            flags: Vec::new(),
        };
        let server = Arc::new(Self {
            agent: Agent::new(workspace, presenter.clone(), overrides, backend.extra_tools.clone()),
            editor,
            presenter,
            chat_file,
            outbox: backend.outbox.clone(),
            whereabouts: Mutex::default(),
            visited_hunk: Mutex::default(),
            stopped: CancellationToken::new(),
        });
        tokio::spawn(
            server.stopped.clone().run_until_cancelled_owned(marks::keep_current(server.clone())),
        );
        tokio::spawn(
            server
                .stopped
                .clone()
                .run_until_cancelled_owned(server.clone().keep_chat_file_current()),
        );
        let scheduling = server.clone();
        tokio::spawn(server.stopped.clone().run_until_cancelled_owned(async move {
            let report = |finished: bool, line: String| {
                let kind = if finished { MessageType::INFO } else { MessageType::WARNING };
                let message = format!("bufmate: {}", crate::text::display::one_line(&line, 150));
                scheduling
                    .outbox
                    .notify("window/showMessage", json!({"type": kind, "message": message}));
            };
            scheduling.agent.serve_schedules(report).await;
        }));
        server
    }

    pub async fn shut_down(&self) {
        self.stopped.cancel();
        self.agent.shut_down().await;
    }

    fn log(&self, text: String) {
        self.outbox
            .notify("window/logMessage", json!({"type": MessageType::WARNING, "message": text}));
    }
}

#[tower_lsp::async_trait]
impl LanguageServer for Backend {
    async fn initialize(&self, params: InitializeParams) -> jsonrpc::Result<InitializeResult> {
        let units = [
            (PositionEncodingKind::UTF16, Unit::Utf16),
            (PositionEncodingKind::UTF8, Unit::Utf8),
            (PositionEncodingKind::UTF32, Unit::Utf32),
        ];
        let mut offered = params
            .capabilities
            .general
            .iter()
            .flat_map(|general| general.position_encodings.iter().flatten());
        let (encoding, unit) = offered
            .find_map(|kind| units.iter().find(|(known, _)| known == kind))
            .unwrap_or(&units[0])
            .clone();
        let server = self.server.get_or_init(|| Server::start(self, params, unit));
        // A client with its own chat view should not have its hover and completion keys taken over.
        let plain = !server.editor.glue.chat;
        let capabilities = ServerCapabilities {
            position_encoding: Some(encoding),
            text_document_sync: Some(TextDocumentSyncCapability::Options(
                TextDocumentSyncOptions {
                    open_close: Some(true),
                    change: Some(TextDocumentSyncKind::INCREMENTAL),
                    save: Some(TextDocumentSyncSaveOptions::SaveOptions(SaveOptions::default())),
                    ..Default::default()
                },
            )),
            code_action_provider: Some(true.into()),
            hover_provider: plain.then_some(true.into()),
            completion_provider: plain.then(|| CompletionOptions {
                trigger_characters: Some(vec!["@".into(), "/".into()]),
                ..Default::default()
            }),
            execute_command_provider: Some(ExecuteCommandOptions {
                commands: COMMANDS.iter().map(|name| name.to_string()).collect(),
                ..Default::default()
            }),
            workspace: Some(WorkspaceServerCapabilities {
                workspace_folders: Some(WorkspaceFoldersServerCapabilities {
                    supported: Some(true),
                    change_notifications: Some(OneOf::Left(true)),
                }),
                file_operations: None,
            }),
            ..Default::default()
        };
        Ok(InitializeResult {
            capabilities,
            server_info: Some(ServerInfo {
                name: "bufmate".into(),
                version: Some(env!("CARGO_PKG_VERSION").into()),
            }),
        })
    }

    async fn shutdown(&self) -> jsonrpc::Result<()> {
        self.server()?.agent.open_chats().iter().for_each(|chat| chat.cancel());
        Ok(())
    }

    async fn did_open(&self, params: DidOpenTextDocumentParams) {
        let TextDocumentItem { uri, text, version, .. } = params.text_document;
        let Some((server, named)) = self.document(&uri) else { return };
        server.editor.documents.opened(&named, uri);
        let is_hidden = server
            .editor
            .notebooks
            .hides(&named, |hidden| *hidden = Some((text.as_str().into(), version)));
        if !is_hidden && !server.chat_file.opened(&named, &text, version) {
            server.whereabouts.lock().get_or_insert_with(|| (crate::os::paths::real(&named), 0));
            server.agent.workspace.buffers.open(named, &text, version);
        }
    }

    async fn did_change(&self, params: DidChangeTextDocumentParams) {
        let Some((server, named)) = self.document(&params.text_document.uri) else { return };
        let (version, mut past_the_end) = (params.text_document.version, false);
        // One at a time, so that an edit of ours shows alone even when it comes batched with typing.
        for change in params.content_changes.chunks(1) {
            let mut apply = |text: &mut ropey::Rope| {
                past_the_end |= server.editor.documents.apply(text, change)
            };
            let is_hidden = server.editor.notebooks.hides(&named, |hidden| {
                if let Some((text, known)) = hidden {
                    apply(text);
                    *known = version;
                }
            });
            if !is_hidden
                && !server.chat_file.changed(&named, version, &mut apply)
                && !server.agent.workspace.buffers.change(&named, version, apply)
            {
                return server.log(format!("didChange for {}, which is not open", named.display()));
            }
        }
        if past_the_end {
            server.log(format!(
                "didChange for {} has a range past the end; it was taken to mean the end",
                named.display()
            ));
        }
    }

    async fn did_save(&self, params: DidSaveTextDocumentParams) {
        if let Some((server, named)) = self.document(&params.text_document.uri)
            && !server.editor.notebooks.hides(&named, |_| {})
        {
            server.agent.workspace.buffers.saved(&named);
        }
    }

    async fn did_close(&self, params: DidCloseTextDocumentParams) {
        let Some((server, named)) = self.document(&params.text_document.uri) else { return };
        if server.editor.notebooks.hides(&named, |hidden| *hidden = None) {
            return;
        }
        server.chat_file.closed(&named);
        server.agent.workspace.buffers.close(&named);
        server.editor.documents.closed(&named);
    }

    async fn did_change_configuration(&self, params: DidChangeConfigurationParams) {
        if let (Some(server), Some(settings)) = (self.server.get(), params.settings.get("bufmate"))
        {
            server.agent.overrides.lock().editor = settings.clone();
        }
    }

    async fn did_change_workspace_folders(&self, params: DidChangeWorkspaceFoldersParams) {
        let paths = |folders: &[WorkspaceFolder]| {
            folders.iter().filter_map(|folder| path_of(&folder.uri)).collect::<Vec<_>>()
        };
        if let Some(server) = self.server.get() {
            server
                .agent
                .workspace
                .change_roots(paths(&params.event.added), &paths(&params.event.removed));
        }
    }

    async fn code_action(
        &self,
        params: CodeActionParams,
    ) -> jsonrpc::Result<Option<CodeActionResponse>> {
        Ok(self.server()?.code_actions(params))
    }

    async fn hover(&self, params: HoverParams) -> jsonrpc::Result<Option<lsp::Hover>> {
        Ok(self.server()?.hover(&params.text_document_position_params))
    }

    async fn completion(
        &self,
        params: CompletionParams,
    ) -> jsonrpc::Result<Option<CompletionResponse>> {
        Ok(self.server()?.completion(&params.text_document_position).await)
    }

    async fn execute_command(
        &self,
        params: ExecuteCommandParams,
    ) -> jsonrpc::Result<Option<Value>> {
        let server = self.server()?;
        // Helix shows nothing of an error response.
        let done = server
            .execute(&params.command, &params.arguments)
            .inspect_err(|error| server.presenter.toast(MessageType::ERROR, &format!("{error:#}")));
        done.map(Some).map_err(failed)
    }
}
