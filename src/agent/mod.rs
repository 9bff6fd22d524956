//! Chats: the agent loop, dispatch, compaction, review and transcripts.
//! A front end sends commands to a chat and receives events.

pub mod audit;
mod chat;
mod compaction;
mod completion;
mod conversation;
mod crew;
mod dispatch;
mod history;
mod hooks;
mod log;
mod mcp_prompts;
mod prompt;
mod restore;
mod revert;
pub mod review;
mod rewind;
pub mod scheduler;
mod slash;
mod system_prompt;
pub mod transcript;
mod turn;
pub mod view;

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, ensure};
use parking_lot::Mutex;

pub use chat::Chat;
pub use completion::Completions;
pub use dispatch::panic_message;
pub use history::History;
pub use prompt::{Context, Prompt};

use crate::config::{Overrides, Settings};
use crate::host::approvals::Approvals;
use crate::host::{Status, User};
use crate::session::{Choices, Rules};
use crate::tools::{AnyTool, Registry};
use crate::workspace::Workspace;

/// How long cancelled turns get to write their last records when bufmate ends.
const LAST_WORDS: Duration = Duration::from_millis(600);

pub struct Agent {
    pub workspace: Arc<Workspace>,
    pub approvals: Arc<Approvals>,
    pub overrides: Mutex<Overrides>,
    user: Arc<dyn User>,
    extra_tools: Vec<Arc<dyn AnyTool>>,
    mcp: crate::mcp::Servers,
    chats: Mutex<HashMap<String, Arc<Chat>>>,
    /// A turn may have made a schedule.
    turn_ended: tokio::sync::Notify,
}

impl Agent {
    pub fn new(
        workspace: Arc<Workspace>,
        user: Arc<dyn User>,
        overrides: Overrides,
        extra_tools: Vec<Arc<dyn AnyTool>>,
    ) -> Arc<Self> {
        Arc::new(Self {
            workspace,
            approvals: Arc::default(),
            overrides: Mutex::new(overrides),
            user,
            extra_tools,
            mcp: Default::default(),
            chats: Mutex::default(),
            turn_ended: Default::default(),
        })
    }

    /// Read afresh each time, so that a change needs no restart and nothing needs watching.
    pub fn settings(&self) -> Result<(Arc<Settings>, Registry)> {
        let settings = Settings::load(&self.workspace.root(), &self.overrides.lock())?;
        let registry = Registry::new(
            &settings,
            &self.extra_tools,
            self.mcp.configured(&settings, &self.workspace.root()),
        )?;
        Ok((Arc::new(settings), registry))
    }

    /// What a new chat would start with.
    fn rules(&self) -> Result<Rules> {
        let (settings, registry) = self.settings()?;
        Rules::new(settings, registry.names(), &self.workspace, &Choices::default())
    }

    pub fn status(&self) -> Result<Status> {
        let settings = self.rules()?.settings;
        Ok(Status { model: settings.model.clone(), mode: settings.mode, ..Status::default() }
            .summarized())
    }

    pub fn new_chat(self: &Arc<Self>) -> Result<Arc<Chat>> {
        let chat = Chat::start(self)?;
        self.chats.lock().insert(chat.id().to_owned(), chat.clone());
        Ok(chat)
    }

    /// The chat, resumed from its transcript if it is not open.
    pub fn chat(self: &Arc<Self>, id: &str) -> Result<Arc<Chat>> {
        let mut chats = self.chats.lock();
        if let Some(chat) = chats.get(id) {
            return Ok(chat.clone());
        }
        let chat = Chat::resume(self, id)?;
        chats.insert(id.to_owned(), chat.clone());
        Ok(chat)
    }

    pub fn open_chat(&self, id: &str) -> Option<Arc<Chat>> {
        self.chats.lock().get(id).cloned()
    }

    pub fn open_chats(&self) -> Vec<Arc<Chat>> {
        self.chats.lock().values().cloned().collect()
    }

    pub fn rename(&self, id: &str, title: &str) -> Result<()> {
        match self.open_chat(id) {
            Some(chat) => chat.rename(title),
            None => transcript::rename(id, title),
        }
    }

    pub fn delete(&self, id: &str) -> Result<()> {
        ensure!(
            self.open_chat(id).is_none_or(|chat| !chat.is_running()),
            "chat {id} is running; stop it first"
        );
        let was_stored = self.chats.lock().remove(id).is_none_or(|chat| chat.close());
        if was_stored { transcript::delete(id) } else { Ok(()) }
    }

    /// Stops every turn and ends every child process.
    pub async fn shut_down(&self) {
        let chats = self.open_chats();
        chats.iter().for_each(|chat| chat.cancel());
        let _ = tokio::time::timeout(
            LAST_WORDS,
            futures::future::join_all(chats.iter().map(|chat| chat.until_idle())),
        )
        .await;
        self.mcp.close().await;
        crate::os::end_all();
    }
}
