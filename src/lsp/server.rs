//! What the handlers share.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::Result;
use jiff::Timestamp;
use parking_lot::Mutex;
use tokio_util::sync::CancellationToken;
use tower_lsp::Client;
use tower_lsp::lsp_types::{InitializeParams, MessageType, Url};

use super::chat_file::ChatFile;
use super::client::{ClientProfile, Product};
use super::convert::{self, path_of};
use super::editor::LspEditor;
use super::outbox::Outbox;
use super::presenter::Presenter;
use super::protocol;
use crate::changes::review::{self, Hunk, Selection, Verdict};
use crate::chat::lifecycle::handle::{Replacement, SendOptions};
use crate::chat::overview::Summary;
use crate::chat::{Chat, ChatHandle, Chats, EditorContext, Prompt, Sent};
use crate::config::helix_keys::{Keys, PROMPT_FILE};
use crate::config::{Overrides, dirs};
use crate::draft::editable_files::chat_of_copy;
use crate::guests::directory::Registration;
use crate::host::ChatId;
use crate::log::LogError;
use crate::os::paths;
use crate::tools::AnyTool;
use crate::workspace::{SCRATCH_FOLDER, Workspace};

/// The state that the handlers share. It owns the user's current chat and last known cursor.
pub struct Server {
    pub chats: Arc<Chats>,
    pub editor: Arc<LspEditor>,
    pub presenter: Arc<Presenter>,
    pub chat_file: Arc<ChatFile>,
    pub outbox: Outbox,
    /// The file, as the editor spells it, and the line where the user was last seen.
    pub last_position: Mutex<Option<(PathBuf, usize)>>,
    /// The hunk that next and previous last went to.
    pub visited_hunk: Mutex<Option<(PathBuf, usize)>>,
    /// What the user last selected, in an editor that cannot be asked.
    pub last_selection: Mutex<Option<EditorContext>>,
    /// When the user last used this editor. A guest connects to the editor that was used last.
    pub used_at: Mutex<Timestamp>,
    pub registration: Mutex<Option<Registration>>,
    pub helix_prompt: Mutex<HelixPrompt>,
    /// The user's key bindings for bufmate, if the editor is Helix.
    pub keys: Keys,
    /// The chats with work under way or with unread news, as they were last listed.
    pub active_chats: Mutex<Vec<Summary>>,
    /// The newest of the other chats.
    pub idle_chats: Mutex<Vec<Summary>>,
    /// Ends the server's own tasks.
    pub stopped: CancellationToken,
    /// This handle keeps the chat open. A chat that is left closes once it has no work under way.
    current: Mutex<Option<ChatHandle>>,
    /// The chat in which the user last wrote to the model.
    conversing_in: Mutex<Option<ChatId>>,
    /// Held while the current chat is replaced.
    switching: tokio::sync::Mutex<()>,
}

/// The state of Helix's one-line prompt. A key binding first reports where the user is, which fails
/// in a buffer that has no server, and then what the prompt is for.
#[derive(Default)]
pub struct HelixPrompt {
    pub reported: Option<Origin>,
    pub origin: Origin,
    pub rewrites: bool,
}

#[derive(Clone, Default)]
pub struct Origin {
    /// The file to return to after the prompt, as the editor spells it.
    pub file: Option<PathBuf>,
    pub place: Option<EditorContext>,
}

/// Whether a message can be about this file. A plan, the prompt's own page or a draft's copy never is.
pub fn is_subject(path: &Path) -> bool {
    !path.ends_with(PROMPT_FILE)
        && !path.ancestors().any(|folder| folder.ends_with(SCRATCH_FOLDER))
        && chat_of_copy(path).is_none()
}

impl Server {
    pub fn new(
        client: Client,
        outbox: Outbox,
        params: InitializeParams,
        extra_tools: Vec<Arc<dyn AnyTool>>,
    ) -> Self {
        let editor = Arc::new(LspEditor::new(client, ClientProfile::new(&params)));
        let folders = params.workspace_folders.into_iter().flatten().map(|folder| folder.uri);
        let roots: Vec<PathBuf> =
            folders.chain(params.root_uri).filter_map(|uri| path_of(&uri)).collect();
        let mut first =
            roots.first().cloned().or(std::env::current_dir().ok()).unwrap_or("/".into());
        if editor.profile.product == Product::Helix {
            first = repository_root(&first).to_owned();
        }
        let workspace = Arc::new(Workspace::new(first, Some(editor.clone())));
        workspace.change_roots(roots, &[]);

        let is_helix = editor.profile.product == Product::Helix;
        let keys = if is_helix { Keys::of_user() } else { Keys::default() };
        let chat_file = Arc::new(ChatFile::default());
        let presenter = Arc::new(Presenter::new(outbox.clone(), editor.clone(), chat_file.clone()));
        let overrides = Overrides {
            editor: params.initialization_options.unwrap_or_default(),
            flags: Vec::new(),
        };
        Self {
            chats: Chats::new(workspace, presenter.clone(), overrides, extra_tools),
            editor,
            presenter,
            chat_file,
            outbox,
            last_position: Mutex::default(),
            visited_hunk: Mutex::default(),
            last_selection: Mutex::default(),
            used_at: Mutex::new(Timestamp::now()),
            registration: Mutex::default(),
            conversing_in: Mutex::default(),
            helix_prompt: Mutex::default(),
            keys,
            active_chats: Mutex::default(),
            idle_chats: Mutex::default(),
            stopped: CancellationToken::new(),
            current: Mutex::default(),
            switching: Default::default(),
        }
    }

    /// The chat that commands go to, and that the chat file shows.
    pub fn current(&self) -> Option<ChatHandle> {
        self.current.lock().clone().filter(|chat| !chat.is_closed())
    }

    /// Like `current`, after any `/new` or `/resume`. Starts a chat if there is none.
    pub async fn current_or_new(&self) -> Result<ChatHandle> {
        self.follow_switch().await;
        match self.current() {
            Some(chat) => Ok(chat),
            None => self.enter(None).await,
        }
    }

    /// Makes a chat the current one. With no `id`, that is a new chat.
    pub async fn enter(&self, id: Option<&ChatId>) -> Result<ChatHandle> {
        let _switching = self.switching.lock().await;
        self.chat_file.take_switch();
        self.replace_current(id).await
    }

    /// Goes to the chat that a `/new` or `/resume` has asked for, if one has.
    pub async fn follow_switch(&self) {
        let _switching = self.switching.lock().await;
        let Some(id) = self.chat_file.take_switch().filter(|id| self.chats.knows(id)) else {
            return;
        };
        match self.replace_current(Some(&id)).await {
            // A client with its own chat view resumes the chat itself, and is offered any lost
            // edits then.
            Ok(_) if self.editor.profile.glue.chat => {}
            Ok(chat) => chat.offer_recovery(),
            Err(error) => self.presenter.report_error(&error),
        }
    }

    pub fn leave(&self, id: &ChatId) {
        if self.current.lock().take_if(|chat| chat.id() == id).is_some() {
            self.chat_file.show_chat(None);
            self.presenter.note_switch(None);
        }
    }

    pub async fn send(
        &self,
        chat: &ChatHandle,
        prompt: Prompt,
        replaces: Option<Replacement>,
    ) -> Result<Sent> {
        if let Some(context) = &prompt.context {
            let line = context.lines.map_or(0, |(first, _)| first.saturating_sub(1));
            let named = self.chats.workspace.named(&context.path);
            *self.last_position.lock() = Some((named, line));
        }
        let is_for_model = !prompt.text.starts_with('/');
        let sent =
            chat.send_with(prompt, SendOptions { replaces, ..SendOptions::default() }).await?;
        if is_for_model {
            *self.conversing_in.lock() = Some(chat.id().clone());
        }
        Ok(sent)
    }

    /// Whether the user would mind if another chat took the place of the current one.
    pub fn is_chat_in_use(&self) -> bool {
        self.chat_file.prompt().is_some()
            || self.current().is_some_and(|chat| {
                chat.is_running()
                    || chat.permissions().draft().is_waiting()
                    || self.conversing_in.lock().as_ref() == Some(chat.id())
            })
    }

    pub fn note_use(&self) {
        *self.used_at.lock() = Timestamp::now();
    }

    /// Tells guests which folders this editor has open.
    pub fn publish_roots(&self) {
        if let Some(registration) = &*self.registration.lock() {
            registration.publish(self.chats.workspace.roots()).or_log("cannot list this editor");
        }
    }

    /// The active chats that are out of view.
    pub fn other_chats(&self) -> Vec<Summary> {
        let mut chats = self.active_chats.lock().clone();
        chats.retain(|chat| !self.chat_file.shows(&chat.chat_id));
        chats
    }

    pub fn hunks(&self) -> Vec<Hunk> {
        review::hunks(&self.chats.ledger, &self.chats.questions_in_view())
    }

    /// Keeps or rejects hunks. `which` is a hunk's id, a file's URI, or `None` for all.
    pub async fn decide(&self, which: Option<&str>, verdict: Verdict) -> Result<()> {
        let selection = match which {
            None => Selection::All,
            Some(which) => match Url::parse(which).ok().and_then(|uri| path_of(&uri)) {
                Some(named) => Selection::File(paths::real(&named)),
                None => Selection::Hunk(which.to_owned()),
            },
        };
        let decided = review::decide(
            &self.chats.ledger,
            &self.chats.approvals,
            self.hunks(),
            &selection,
            verdict,
        );
        self.presenter.marks_changed.notify_one();
        self.chat_file.refresh();
        for rejection in decided? {
            let chat = Chat::open(&self.chats, &rejection.chat_id).await?;
            chat.reject(rejection, self.current().as_ref().unwrap_or(&chat));
        }
        Ok(())
    }

    pub fn uri(&self, real: &Path) -> Result<Url> {
        self.editor.converter.uri(&self.chats.workspace.named(real))
    }

    pub fn editor_context(&self, given: protocol::Context) -> Option<EditorContext> {
        let path =
            Some(paths::real(&path_of(given.uri.as_ref()?)?)).filter(|path| is_subject(path))?;
        let foreign = given.diagnostics.iter().flatten().filter(|item| convert::is_foreign(item));
        let diagnostics = foreign.map(|item| convert::diagnostic(&path, item)).collect();
        let mut context = EditorContext { path, diagnostics, ..EditorContext::default() };
        if let Some(range) = given.selection {
            let text = self.chats.workspace.read(&context.path).ok().flatten().unwrap_or_default();
            let text = ropey::Rope::from(text);
            let chars = self.editor.converter.chars(&text, range);
            let last = chars.end.saturating_sub(1).max(chars.start);
            context.lines = Some((text.char_to_line(chars.start) + 1, text.char_to_line(last) + 1));
            // Helix's cursor is a selection of one character.
            if chars.len() > 1 {
                context.selected = text.slice(chars).to_string();
            }
        }
        Some(context)
    }

    pub fn log_to_client(&self, text: String) {
        tracing::warn!("{text}");
        let params = serde_json::json!({"type": MessageType::WARNING, "message": text});
        self.outbox.notify("window/logMessage", params);
    }

    pub async fn shut_down(&self) {
        self.stopped.cancel();
        self.registration.lock().take();
        self.chats.shut_down().await;
    }

    async fn replace_current(&self, id: Option<&ChatId>) -> Result<ChatHandle> {
        let chat = match id {
            Some(id) => Chat::open(&self.chats, id).await?,
            None => Chat::start(&self.chats)?,
        };
        if self.current().is_none_or(|current| current.id() != chat.id()) {
            let show = |events: Vec<_>| self.chat_file.show_chat(Some((chat.id(), &events)));
            chat.with_events(&self.chats.approvals, show)?;
            *self.current.lock() = Some(chat.clone());
            self.presenter.note_switch(Some(chat.id()));
        }
        Ok(chat)
    }
}

/// The top of the repository that holds `folder`. Helix gives us the root of whichever language was
/// opened first, which may be a nested package.
fn repository_root(folder: &Path) -> &Path {
    const MARKERS: [&str; 4] = [".git", ".jj", ".svn", ".helix"];
    let home = dirs::home();
    let mut candidates = folder.ancestors().take_while(|folder| !home.starts_with(folder));
    let top = candidates.find(|folder| MARKERS.iter().any(|marker| folder.join(marker).exists()));
    top.unwrap_or(folder)
}
