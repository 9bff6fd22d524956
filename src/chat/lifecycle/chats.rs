//! What the chats of one project share, and which of them are open.

use std::collections::{HashMap, VecDeque};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use parking_lot::Mutex;
use tokio::sync::Notify;
use tokio_util::task::TaskTracker;

use super::handle::{ChatHandle, CloseReason, WeakHandle};
use super::landings::Landings;
use crate::changes::Ledger;
use crate::chat::transcript::{self, markdown};
use crate::config::{Overrides, Settings};
use crate::draft::Draft;
use crate::guests::directory;
use crate::host::approvals::{Approvals, Pending};
use crate::host::{ChatId, Status, User};
use crate::mcp;
use crate::permissions::{Choices, Rules};
use crate::tools::{AnyTool, Browser, Registry};
use crate::workspace::Workspace;

/// How long cancelled turns get to write their last records when bufmate ends.
const SHUTDOWN_TIMEOUT: Duration = Duration::from_millis(600);
const MAX_CLOSED_CHATS: usize = 500;

/// Owns the list of a project's open chats, and the services that they share.
pub struct Chats {
    pub workspace: Arc<Workspace>,
    pub ledger: Arc<Ledger>,
    pub approvals: Arc<Approvals>,
    pub landings: Landings,
    pub overrides: Mutex<Overrides>,
    pub user: Arc<dyn User>,
    extra_tools: Vec<Arc<dyn AnyTool>>,
    mcp: mcp::Servers,
    table: Mutex<ChatTable>,
    /// Held while a chat is opened, so that none is opened twice.
    pub opening: tokio::sync::Mutex<()>,
    /// Wakes the scheduler after each turn, because the turn may have created a schedule.
    pub turn_ended: Notify,
    /// The browsers of closed chats that are still storing their profiles.
    pub closing_browsers: TaskTracker,
}

#[derive(Default)]
struct ChatTable {
    open: HashMap<ChatId, WeakHandle>,
    /// The chats that are closed or not yet opened, oldest first.
    closed: VecDeque<ClosedChat>,
}

/// What this process remembers of a chat that is not open, in addition to its transcript. A chat
/// with no messages has no transcript.
#[derive(Clone, Default)]
pub struct ClosedChat {
    pub id: ChatId,
    pub choices: Choices,
    pub turns: u64,
}

impl Chats {
    /// `extra_tools` are those that a front end adds.
    pub fn new(
        workspace: Arc<Workspace>,
        user: Arc<dyn User>,
        overrides: Overrides,
        extra_tools: Vec<Arc<dyn AnyTool>>,
    ) -> Arc<Self> {
        Arc::new(Self {
            ledger: Arc::new(Ledger::new(workspace.clone())),
            landings: Landings::of(&workspace.root()),
            workspace,
            approvals: Arc::default(),
            overrides: Mutex::new(overrides),
            user,
            extra_tools,
            mcp: mcp::Servers::default(),
            table: Mutex::default(),
            opening: Default::default(),
            turn_ended: Notify::new(),
            closing_browsers: TaskTracker::new(),
        })
    }

    /// Reads the settings afresh each time, so that a change needs no restart and no file watcher.
    pub fn settings(&self) -> Result<Arc<Settings>> {
        let overrides = self.overrides.lock().clone();
        let settings = Settings::load(&self.workspace.root(), &overrides)?;
        if let Some(editor) = self.workspace.editor() {
            editor.set_timeout(settings.editor_timeout);
        }
        Ok(Arc::new(settings))
    }

    pub fn registry(&self, settings: &Settings, browser: Arc<Browser>) -> Result<Registry> {
        Registry::new(settings, &self.extra_tools, self.mcp_servers(settings), browser)
    }

    pub fn mcp_servers(&self, settings: &Settings) -> Vec<Arc<mcp::Server>> {
        self.mcp.set_roots(&self.workspace.roots());
        self.mcp.configured(settings, &self.workspace.root())
    }

    pub fn mcp_server(&self, name: &str) -> Result<Arc<mcp::Server>> {
        let settings = self.settings()?;
        mcp::named(&self.mcp_servers(&settings), name, &settings)
    }

    /// The permission rules that a new chat would start with.
    pub fn default_rules(&self) -> Result<Rules> {
        self.rules_for(&Choices::default())
    }

    pub fn rules_for(&self, choices: &Choices) -> Result<Rules> {
        let settings = self.settings()?;
        let tools = self.registry(&settings, Arc::default())?.names();
        Rules::new(settings, tools, &self.workspace, choices, Arc::default())
    }

    fn default_status(&self) -> Result<Status> {
        let settings = self.default_rules()?.settings;
        let status =
            Status { model: settings.model.clone(), mode: settings.mode, ..Status::default() };
        Ok(status.summarized())
    }

    /// The status of `chat` as its next turn would find it, or else that of a new chat.
    pub fn status(&self, chat: Option<&ChatHandle>) -> Result<Status> {
        let Some(chat) = chat else { return self.default_status() };
        let mut status = chat.status();
        // The settings may name another model than the one that the last turn used.
        if chat.permissions().choices().model.is_none()
            && !chat.is_running()
            && !chat.has_guest()
            && let Ok(settings) = self.settings()
        {
            status.model = settings.model.clone().or(status.model);
        }
        Ok(status.summarized())
    }

    /// The chat, if it is open.
    pub fn get(&self, id: &ChatId) -> Option<ChatHandle> {
        self.entry(id)?.upgrade()
    }

    pub fn open_chats(&self) -> Vec<ChatHandle> {
        self.table.lock().open.values().filter_map(WeakHandle::upgrade).collect()
    }

    /// Whether `Chat::open` would find it.
    pub fn knows(&self, id: &ChatId) -> bool {
        self.entry(id).is_some() || self.closed_chat(id).is_some() || transcript::exists(id)
    }

    pub fn stop_all(&self) {
        self.open_chats().iter().for_each(ChatHandle::stop);
    }

    /// The chats that have a turn or a check to stop, oldest first.
    pub fn working(&self) -> Vec<ChatHandle> {
        let pending = self.approvals.pending();
        let is_checking = |chat: &ChatHandle| {
            let mut own = pending.iter().filter(|it| it.chat_id == *chat.id());
            own.any(|it| it.request.results.iter().any(|result| result.running))
        };
        let mut chats = self.open_chats();
        chats.retain(|chat| chat.is_running() || is_checking(chat));
        chats.sort_by(|a, b| a.id().cmp(b.id()));
        chats
    }

    /// Stops the chat that `which` names, or `all` but `own`, and says which. With no name it does
    /// not guess among several, because each may be hours into a task.
    pub fn stop_others(&self, own: &ChatId, which: Option<&str>) -> Result<String> {
        let mut chats = self.working();
        chats.retain(|chat| chat.id() != own);
        let names =
            |chats: &[ChatHandle]| Vec::from_iter(chats.iter().map(ChatHandle::name)).join(", ");
        match which {
            None if chats.len() > 1 => bail!(
                "nothing is stopped: `/stop ID` or `/stop all` says which of {}",
                names(&chats)
            ),
            None | Some("all") => {}
            Some(id) => {
                let named = chats.into_iter().find(|chat| **chat.id() == *id);
                chats = vec![named.with_context(|| format!("no chat {id} is working here"))?];
            }
        }
        chats.iter().for_each(ChatHandle::stop);
        Ok(if chats.is_empty() {
            "No other chat is working.".to_owned()
        } else {
            format!("Stopped {}.", names(&chats))
        })
    }

    pub fn questions_in_view(&self) -> Vec<Pending> {
        self.approvals.in_view(&*self.user)
    }

    /// Closes the chat for another process, unless it works or is in view.
    pub async fn release(&self, id: &ChatId) {
        let Some(entry) = self.entry(id).filter(|_| !self.user.shows(id)) else { return };
        match entry.upgrade() {
            Some(chat) if chat.is_running() => return,
            Some(chat) => chat.close(CloseReason::Left),
            None => {}
        }
        entry.until_closed().await;
    }

    /// An editor keeps a chat open while its draft waits out of view. This has it let go.
    pub async fn take_from_other_editors(&self, id: &ChatId) {
        if self.entry(id).is_none() && transcript::is_locked(id) {
            directory::ask_to_release(id).await;
        }
    }

    pub async fn rename(&self, id: &ChatId, title: &str) -> Result<()> {
        match self.get_or_await_close(id).await {
            Some(chat) => chat.transcript().rename(title),
            None => transcript::rename(id, title),
        }
    }

    pub async fn export(&self, id: &ChatId) -> Result<String> {
        match self.get_or_await_close(id).await {
            Some(chat) => chat.transcript().with_records(markdown::export),
            None => transcript::load(id).map(markdown::export),
        }
    }

    pub async fn delete(&self, id: &ChatId) -> Result<()> {
        self.take_from_other_editors(id).await;
        let _opening = self.opening.lock().await;
        if let Some(entry) = self.entry(id) {
            if let Some(chat) = entry.upgrade() {
                ensure!(!chat.is_running(), "chat {id} is running; stop it first");
                chat.close(CloseReason::Left);
            }
            entry.until_closed().await;
        }
        if transcript::exists(id) || self.closed_chat(id).is_none() {
            transcript::delete(id)?;
        }
        self.table.lock().closed.retain(|chat| chat.id != *id);
        self.ledger.remove(id);
        Ok(())
    }

    pub fn has_draft(&self, id: &ChatId) -> bool {
        Draft::is_stored_for(id, self.workspace.documents.clone())
    }

    /// Stops every turn and ends every child process.
    pub async fn shut_down(&self) {
        self.close_all().await;
        crate::process::end_all();
    }

    /// Stops every turn, and ends the MCP servers.
    pub async fn close_all(&self) {
        let entries: Vec<WeakHandle> = self.table.lock().open.values().cloned().collect();
        self.open_chats().iter().for_each(|chat| chat.close(CloseReason::ShuttingDown));
        let closed = futures::future::join_all(entries.iter().map(WeakHandle::until_closed));
        if tokio::time::timeout(SHUTDOWN_TIMEOUT, closed).await.is_err() {
            tracing::warn!("a chat did not close in time");
            // The chat's command has been stopped. Note the time, so that the next process can
            // still find what the command changed.
            crate::os::watchdog::note_end(crate::os::process_mark());
        }
        self.ledger.refresh();
        self.closing_browsers.close();
        tokio::join!(self.mcp.close(), self.closing_browsers.wait());
    }

    /// Reserves an id for a new chat. Nothing else is created until the chat is opened.
    pub fn reserve(&self, choices: Choices) -> ChatId {
        let id = std::iter::repeat_with(ChatId::generate).find(|id| !self.knows(id));
        let id = id.unwrap_or_default();
        self.mark_closed(ClosedChat { id: id.clone(), choices, turns: 0 });
        id
    }

    /// Returns the chat if it is open. If it is closing, waits until it has unlocked its
    /// transcript, and returns `None`.
    pub async fn get_or_await_close(&self, id: &ChatId) -> Option<ChatHandle> {
        let entry = self.entry(id)?;
        let chat = entry.upgrade();
        if chat.is_none() {
            entry.until_closed().await;
        }
        chat
    }

    pub fn closed_chat(&self, id: &ChatId) -> Option<ClosedChat> {
        self.table.lock().closed.iter().find(|chat| chat.id == *id).cloned()
    }

    pub fn register(&self, chat: &ChatHandle) {
        let mut table = self.table.lock();
        table.closed.retain(|closed| closed.id != *chat.id());
        table.open.insert(chat.id().clone(), chat.downgrade());
    }

    pub fn mark_closed(&self, chat: ClosedChat) {
        let mut table = self.table.lock();
        table.open.remove(&chat.id);
        table.closed.push_back(chat);
        if table.closed.len() > MAX_CLOSED_CHATS {
            table.closed.pop_front();
        }
    }

    fn entry(&self, id: &ChatId) -> Option<WeakHandle> {
        self.table.lock().open.get(id).cloned()
    }
}
