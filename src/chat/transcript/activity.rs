//! What a chat is doing and how its last turn went, as its records tell it.

use serde::{Deserialize, Serialize};

use super::record::Record;
use crate::chat::slash::is_command_without_model;
use crate::host::{ChatId, DRAFT_TOOL, Event, Outcome, Usage};

pub const INTERRUPTED: &str = "bufmate ended during this turn";

/// The records that `Activity` reads hold one of these, so that all others need not be parsed.
pub(super) const MARKERS: [&str; 6] = [
    r#""type":"turn"#,
    r#""type":"userMessage""#,
    r#""type":"approvalRe"#,
    r#""type":"status""#,
    r#""record":"tries""#,
    r#""record":"title""#,
];

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Activity {
    pub title: Option<String>,
    pub is_in_turn: bool,
    /// The slash command that the latest turn runs, without its argument.
    pub command: Option<String>,
    has_first_message: bool,
    /// The id and title of each open question. A draft's review is none, because it holds up nothing.
    pub questions: Vec<(String, String)>,
    pub turns_ended: u64,
    /// How the latest turn ended, and why.
    pub ending: Option<(Outcome, Option<String>)>,
    /// Why the agent's latest turn failed, until the user accepts or discards what it left.
    pub failure: Option<String>,
    pub usage: Usage,
    pub model: Option<String>,
    /// All the tries of this chat's task, until one of them is accepted.
    pub tries: Vec<ChatId>,
}

impl Activity {
    pub fn follow(&mut self, record: &Record) {
        match record {
            Record::Title { title } => self.title = Some(title.clone()),
            Record::Tries { chats } => self.tries.clone_from(chats),
            Record::Event { event } => self.follow_event(event),
            _ => {}
        }
    }

    /// For a chat that no process has open. What it left unfinished will never finish.
    pub fn abandoned(mut self) -> Self {
        if self.is_in_turn {
            self.end_turn(Outcome::Failed, Some(INTERRUPTED));
        }
        Self { questions: Vec::new(), ..self }
    }

    fn follow_event(&mut self, event: &Event) {
        match event {
            Event::TurnStarted { .. } => {
                (self.is_in_turn, self.has_first_message, self.command) = (true, false, None)
            }
            Event::UserMessage { text, .. } if !self.has_first_message => {
                self.has_first_message = true;
                let word =
                    text.split_whitespace().next().filter(|word| is_command_without_model(word));
                self.command = word.map(str::to_lowercase);
            }
            Event::ApprovalRequested { approval_id, request } if request.tool != DRAFT_TOOL => {
                self.questions.push((approval_id.clone(), request.title.clone()))
            }
            Event::ApprovalResolved { approval_id, .. } => {
                self.questions.retain(|(id, _)| id != approval_id)
            }
            Event::Status(status) => {
                (self.usage, self.model) = (status.usage, status.model.clone())
            }
            Event::TurnEnded { outcome, message, .. } => {
                self.end_turn(*outcome, message.as_deref())
            }
            _ => {}
        }
    }

    fn end_turn(&mut self, outcome: Outcome, message: Option<&str>) {
        let message = message.map(str::to_owned);
        let has_failed = matches!(outcome, Outcome::Failed | Outcome::Limit);
        match self.command.as_deref() {
            None => self.failure = has_failed.then(|| message.clone().unwrap_or_default()),
            Some("/accept" | "/discard") if outcome == Outcome::Finished => self.failure = None,
            Some(_) => {}
        }
        (self.is_in_turn, self.ending) = (false, Some((outcome, message)));
        self.turns_ended += 1;
    }
}
