//! A chat's model, mode and use of tokens.

use std::sync::Arc;

use parking_lot::Mutex;

use crate::chat::transcript::Transcript;
use crate::host::{Event, Events, Status, Usage};
use crate::model::Model;
use crate::permissions::ChatPermissions;

/// Owns the status that the user was last shown.
pub struct StatusLine {
    shown: Mutex<Status>,
    permissions: Arc<ChatPermissions>,
    transcript: Arc<Transcript>,
}

impl StatusLine {
    pub fn new(
        shown: Status,
        permissions: Arc<ChatPermissions>,
        transcript: Arc<Transcript>,
    ) -> Self {
        Self { shown: Mutex::new(shown.summarized()), permissions, transcript }
    }

    pub fn current(&self) -> Status {
        let shown = self.shown.lock().clone();
        self.with_mode_and_model(Status { title: self.transcript.title(), ..shown })
    }

    /// Emits the status if `change`, or a change of mode, has made it differ.
    pub fn report(&self, change: impl FnOnce(&mut Status)) {
        let mut shown = self.shown.lock();
        let mut status = shown.clone();
        change(&mut status);
        status.title = self.transcript.title();
        if status != *shown || status.mode != self.permissions.rules().policy.mode {
            *shown = self.with_mode_and_model(status);
            self.transcript.emit(Event::Status(shown.clone()));
        }
    }

    pub fn report_model(&self, model: &Model) {
        self.report(|status| {
            status.model = Some(model.id.clone());
            let size = model.size();
            status.context_limit = size.context_tokens;
            status.compact_at = size.compacts_early().then_some(size.compact_at);
        });
    }

    fn with_mode_and_model(&self, status: Status) -> Status {
        let rules = self.permissions.rules();
        let model = status.model.clone().or(rules.settings.model.clone());
        Status { mode: rules.policy.mode, model, ..status }.summarized()
    }
}

/// Adds up what one turn uses, with its sub-agents.
pub struct Meter {
    status: Arc<StatusLine>,
    used: Mutex<Usage>,
    shared: Option<SharedUsage>,
}

/// What several turns that have one budget have used together.
pub type SharedUsage = Arc<Mutex<Usage>>;

impl Meter {
    pub fn new(status: Arc<StatusLine>, shared: Option<SharedUsage>) -> Self {
        Self { status, used: Mutex::default(), shared }
    }

    /// `context_tokens` is the new size of the chat's own context, if that has changed.
    pub fn add(&self, usage: Usage, context_tokens: Option<u64>) {
        self.used.lock().add(usage);
        self.shared.iter().for_each(|shared| shared.lock().add(usage));
        self.status.report(|status| {
            status.usage.add(usage);
            status.context_tokens = context_tokens.unwrap_or(status.context_tokens);
        });
    }

    pub fn used(&self) -> Usage {
        *self.used.lock()
    }

    /// What counts against the turn's budget.
    pub fn charged(&self) -> Usage {
        self.shared.as_ref().map_or_else(|| self.used(), |shared| *shared.lock())
    }
}
