//! The owners that serve one chat.

use std::sync::Arc;

use anyhow::Result;
use parking_lot::Mutex;
use tokio_util::sync::CancellationToken;

use super::chats::Chats;
use super::status::{SharedUsage, StatusLine};
use crate::chat::transcript::Transcript;
use crate::commands::Runner;
use crate::commands::tasks::Tasks;
use crate::config::Settings;
use crate::draft::Draft;
use crate::draft::editable_files::EditableFiles;
use crate::host::{ChatId, TurnId};
use crate::permissions::{Caller, ChatPermissions};
use crate::tools::{Browser, Registry};

/// Handles only, so that a turn can run in a task of its own. All are dropped when the chat closes.
pub struct ChatServices {
    pub id: ChatId,
    pub chats: Arc<Chats>,
    pub transcript: Arc<Transcript>,
    pub permissions: Arc<ChatPermissions>,
    pub status: Arc<StatusLine>,
    pub tasks: Arc<Tasks>,
    pub runner: Arc<Runner>,
    pub draft: Arc<Draft>,
    pub editable_files: EditableFiles,
    /// While an accept waits for its checks, this lets the draft land without them.
    pub skip_checks: Arc<Mutex<Option<CancellationToken>>>,
    /// While the review runs the checks again, outside any turn, this stops them.
    pub stop_checks: Mutex<Option<CancellationToken>>,
    /// The landings that this chat's checks have taken in.
    pub landed: Mutex<super::landings::LandingMark>,
    /// Set while the turn is one of several tries.
    pub shared_usage: Mutex<Option<SharedUsage>>,
    pub browser: Arc<Browser>,
}

impl ChatServices {
    /// From now on, calls are judged by these settings, and nothing that was found is relied on.
    pub fn take_up(&self, settings: Arc<Settings>, registry: &Registry) -> Result<()> {
        self.permissions.configure(settings, registry.names())?;
        self.permissions.rules().shared_sandbox.note_change_of_caches();
        self.runner.forget_last_check();
        self.runner.language_servers.begin_turn();
        Ok(())
    }

    /// Reads the settings anew, for a turn that needs no model.
    pub fn take_up_settings(&self) -> Result<()> {
        let settings = self.chats.settings()?;
        self.take_up(settings.clone(), &self.chats.registry(&settings, self.browser.clone())?)
    }

    /// Stops the checks that the review runs. Returns whether there were any.
    pub fn stop_checks(&self) -> bool {
        self.stop_checks.lock().take().inspect(CancellationToken::cancel).is_some()
    }

    /// Whether a draft has landed since the last call.
    pub fn take_news_of_landing(&self) -> bool {
        self.chats.landings.take_news(&mut self.landed.lock())
    }

    /// bufmate itself, acting in a turn of this chat.
    pub fn caller(&self, turn_id: TurnId, cancel: CancellationToken, scheduled: bool) -> Caller {
        Caller {
            chat_id: self.id.clone(),
            turn_id,
            tool: "bufmate".to_owned(),
            agent: None,
            guest: None,
            reads_only: false,
            uses_draft: false,
            cancel,
            can_answer: !scheduled && self.chats.user.can_answer(),
            asks_in_any_chat: false,
            events: self.transcript.clone(),
            permissions: self.permissions.clone(),
            approvals: self.chats.approvals.clone(),
            ruling: Arc::default(),
        }
    }
}
