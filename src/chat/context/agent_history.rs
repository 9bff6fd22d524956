//! One agent's message history, and the messages that it has not been sent yet.

use std::collections::HashSet;
use std::path::PathBuf;
use std::sync::Arc;

use parking_lot::Mutex;
use tokio::sync::mpsc;

use super::git_query::GitQuery;
use super::history::History;
use super::prompt::Prompt;
use crate::chat::transcript::{Record, Transcript};
use crate::config::secrets;
use crate::model::{Message, ToolResult};
use crate::workspace::seen::FilesSeen;

/// The conversation state of one agent. Each sub-agent has its own, and the running turn owns it.
pub struct AgentHistory {
    pub transcript: Arc<Transcript>,
    pub history: History,
    pub inbox: Inbox,
    /// What bufmate itself has to tell the model at its next step.
    pub notes: Vec<String>,
    /// The files that the model has read. Tool calls that run in parallel share this.
    pub seen: Arc<Mutex<FilesSeen>>,
    /// Folders whose instructions have been looked for, and rule files that have been sent.
    pub visited: HashSet<PathBuf>,
    /// Whether the model was last told that it is in plan mode.
    pub knows_plan_mode: bool,
    /// The description of the permission mode that the model was last sent. If this is `None`, it
    /// must be looked up in the history.
    pub told_mode: Option<String>,
    /// Whether the model has been told of the project and its checkout.
    pub knows_place: bool,
    /// The uncommitted files for that first note, which git lists while the turn is prepared.
    pub git_query: Option<GitQuery>,
    /// What the model was last told about who can answer, and which commands may run.
    pub told_limits: String,
    knows_masks: bool,
}

impl AgentHistory {
    pub fn new(transcript: Arc<Transcript>, history: History, notes: Vec<String>) -> Self {
        let (sender, receiver) = mpsc::unbounded_channel();
        Self {
            knows_place: !history.messages.is_empty(),
            git_query: None,
            told_limits: String::new(),
            transcript,
            history,
            inbox: Inbox { sender, receiver, received: Vec::new() },
            notes,
            seen: Arc::default(),
            visited: HashSet::new(),
            knows_plan_mode: false,
            told_mode: None,
            knows_masks: false,
        }
    }

    /// Everything that the model is told passes here, and has its secrets masked.
    pub fn record(&mut self, mut record: Record) {
        match &mut record {
            Record::Message {
                message: Message::User(content) | Message::Tool(ToolResult { content, .. }),
            } => self.mask(&mut content.text),
            Record::Prefix { prefix } => self.seen.lock().revealed.mask_others(&mut prefix.system),
            Record::Compacted { summary } => self.mask(summary),
            _ => {}
        }
        self.history.apply(&record);
        self.transcript.write(record);
    }

    /// Masks text that the model is about to get, and explains the first mask.
    pub fn mask(&mut self, text: &mut String) {
        self.seen.lock().revealed.mask_others(text);
        if !self.knows_masks && secrets::find_mask(text).is_some() {
            self.knows_masks = true;
            text.extend(["\n", secrets::EXPLANATION]);
        }
    }

    pub fn record_message(&mut self, message: Message) {
        self.record(Record::Message { message });
    }

    /// Queues a note for the model, and stores it so that it is delivered even after a restart.
    pub fn add_stored_note(&mut self, text: String) {
        self.transcript.write(Record::Note { text: text.clone() });
        self.notes.push(text);
    }

    /// Keeps the messages that a turn ended without sending, for the next turn with the model.
    pub fn keep_undelivered(&mut self) {
        self.history.undelivered.extend(self.inbox.take());
    }

    /// Call this when compaction or a rewind has removed the folders' instructions and the notes
    /// about the mode from the history, so that they are sent again.
    pub fn forget_what_was_told(&mut self) {
        self.visited.clear();
        self.knows_plan_mode = false;
        self.told_mode = None;
        self.knows_place = false;
        self.told_limits.clear();
        self.knows_masks = false;
    }
}

/// The user's messages that the model has not been sent yet. They can arrive while a turn owns the
/// `AgentHistory`.
pub struct Inbox {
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
