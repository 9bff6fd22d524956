//! What one model has been told, and what waits for it.

use std::collections::HashSet;
use std::path::PathBuf;
use std::sync::Arc;

use parking_lot::Mutex;

use super::history::History;
use super::log::Log;
use super::prompt::Prompt;
use super::transcript::Record;
use crate::workspace::seen::Seen;

/// One model's side of a chat. A sub-agent has its own.
pub struct Conversation {
    pub log: Arc<Log>,
    pub history: tokio::sync::Mutex<History>,
    /// Messages that the model has yet to get.
    pub inbox: Mutex<Vec<Prompt>>,
    /// What bufmate itself has to tell the model at its next step.
    pub notes: Mutex<Vec<String>>,
    pub seen: Arc<Mutex<Seen>>,
    /// Folders whose instructions have been looked for.
    pub visited: Mutex<HashSet<PathBuf>>,
    /// Whether the model was last told that it is in plan mode.
    pub planning: Mutex<bool>,
}

impl Conversation {
    pub fn new(log: Arc<Log>, history: History) -> Self {
        let history = tokio::sync::Mutex::new(history);
        Self {
            log,
            history,
            inbox: Mutex::default(),
            notes: Mutex::default(),
            seen: Arc::default(),
            visited: Mutex::default(),
            planning: Mutex::default(),
        }
    }

    pub fn record(&self, history: &mut History, record: Record) {
        history.apply(&record);
        self.log.write(record);
    }

    /// The history has lost the folders' instructions and the word on plan mode, so they are told again.
    pub fn forget_what_was_told(&self) {
        self.visited.lock().clear();
        *self.planning.lock() = false;
    }
}
