//! What one model has been told, and what waits for it.

use std::collections::HashSet;
use std::path::PathBuf;
use std::sync::Arc;

use parking_lot::Mutex;
use tokio::sync::mpsc;

use super::history::History;
use super::prompt::Prompt;
use super::transcript::{Record, Transcript};
use crate::model::Message;
use crate::workspace::seen::Seen;

/// One model's side of a chat; a sub-agent has its own. The turn that runs it owns it.
pub(super) struct Thread {
    pub transcript: Arc<Transcript>,
    pub history: History,
    pub inbox: Inbox,
    /// What bufmate itself has to tell the model at its next step.
    pub notes: Vec<String>,
    /// Shared with the calls that run side by side.
    pub seen: Arc<Mutex<Seen>>,
    /// Folders whose instructions have been looked for, and rule files that have been sent.
    pub visited: HashSet<PathBuf>,
    /// Whether the model was last told that it is in plan mode.
    pub knows_plan_mode: bool,
    /// What it last heard of its mode; `None` if only the history can tell.
    pub told_mode: Option<String>,
}

impl Thread {
    pub fn new(transcript: Arc<Transcript>, history: History, notes: Vec<String>) -> Self {
        let (sender, receiver) = mpsc::unbounded_channel();
        Self {
            transcript,
            history,
            inbox: Inbox { sender, receiver, received: Vec::new() },
            notes,
            seen: Arc::default(),
            visited: HashSet::new(),
            knows_plan_mode: false,
            told_mode: None,
        }
    }

    pub fn record(&mut self, record: Record) {
        self.history.apply(&record);
        self.transcript.write(record);
    }

    pub fn record_message(&mut self, message: Message) {
        self.record(Record::Message { message });
    }

    /// A note that reaches the model even if bufmate restarts first.
    pub fn add_lasting_note(&mut self, text: String) {
        self.transcript.write(Record::Note { text: text.clone() });
        self.notes.push(text);
    }

    /// Messages that a turn ended without answering stay in the history, for the next one.
    pub fn shelve_unanswered(&mut self) {
        for prompt in self.inbox.take() {
            self.history.requests.push(prompt.text.clone());
            self.record_message(Message::User(prompt.text.into()));
        }
    }

    /// The history has lost the folders' instructions and the word on plan mode.
    pub fn forget_what_was_told(&mut self) {
        self.visited.clear();
        self.knows_plan_mode = false;
        self.told_mode = None;
    }
}

/// Messages that the model has yet to get. They can arrive while a turn has the thread.
pub(super) struct Inbox {
    sender: mpsc::UnboundedSender<Prompt>,
    receiver: mpsc::UnboundedReceiver<Prompt>,
    received: Vec<Prompt>,
}

impl Inbox {
    pub fn sender(&self) -> mpsc::UnboundedSender<Prompt> {
        self.sender.clone()
    }

    pub fn push(&mut self, prompt: Prompt) {
        self.received.push(prompt);
    }

    pub fn is_empty(&self) -> bool {
        self.received.is_empty() && self.receiver.is_empty()
    }

    pub fn take(&mut self) -> Vec<Prompt> {
        self.received.extend(std::iter::from_fn(|| self.receiver.try_recv().ok()));
        std::mem::take(&mut self.received)
    }

    pub async fn until_message(&mut self) {
        let prompt = self.receiver.recv().await;
        self.received.extend(prompt);
    }
}
