//! The messages that the model is sent. The list only grows, except by compaction and rewinding,
//! and every tool call in it has exactly one result.

use std::collections::HashSet;

use super::prompt::Prompt;
use crate::chat::transcript::Record;
use crate::host::Event;
use crate::model::{Content, Message, Prefix, ToolCall, ToolResult};

const INTERRUPTED: &str = "Interrupted: bufmate ended before this call finished. \
    It may have run in part or in full, and it was not run again.";

/// One agent's messages, and how many tokens they take.
#[derive(Default)]
pub struct History {
    pub prefix: Option<Prefix>,
    pub messages: Vec<Message>,
    /// What the user asked for, in their own words. Compaction keeps it.
    pub requests: Vec<String>,
    /// The user's messages that an earlier turn ended without sending.
    pub undelivered: Vec<Prompt>,
    /// The server's count of tokens, and how many messages it covered.
    pub reported_tokens: Option<(u64, usize)>,
    /// Our own estimates of the tokens in `messages` and in `prefix`.
    message_tokens: u64,
    prefix_tokens: u64,
    call_ids: HashSet<String>,
}

impl History {
    pub fn restore(records: &[Record]) -> Self {
        let mut live: Vec<&Record> = Vec::new();
        for record in records {
            match record {
                Record::Rewound { turn_id } => {
                    let starts = |record: &&Record| match record {
                        Record::Event { event: Event::TurnStarted { turn_id: id, .. } } => {
                            id == turn_id
                        }
                        _ => false,
                    };
                    live.truncate(live.iter().position(starts).unwrap_or(live.len()));
                }
                _ => live.push(record),
            }
        }
        let mut history = Self::default();
        live.into_iter().for_each(|record| history.apply(record));
        history.close_calls();
        history
    }

    pub fn apply(&mut self, record: &Record) {
        match record {
            Record::Message { message: Message::Tool(result) } => self.add_result(result),
            Record::Message { message } => {
                self.close_calls();
                self.insert(self.messages.len(), message.clone());
            }
            Record::Prefix { prefix } => {
                // Anthropic refuses reasoning that was signed under another system prompt or tool
                // list.
                for message in &mut self.messages {
                    if let Message::Assistant(assistant) = message {
                        assistant.opaque.take_if(|opaque| opaque.model.contains("anthropic/"));
                    }
                }
                self.prefix = Some(prefix.clone());
                self.prefix_tokens = prefix.estimated_tokens();
                self.reported_tokens = None;
            }
            Record::Compacted { summary } => {
                self.messages.clear();
                self.call_ids.clear();
                self.message_tokens = 0;
                self.reported_tokens = None;
                self.insert(0, Message::User(summary.clone().into()));
            }
            Record::Event { event: Event::UserMessage { text, .. } } if !text.starts_with('/') => {
                self.requests.push(text.clone())
            }
            Record::Prompt { prompt, .. } => self.undelivered.push(prompt.clone()),
            Record::Delivered { prompts } => {
                self.undelivered.retain(|it| it.id.is_none_or(|id| !prompts.contains(&id)))
            }
            _ => {}
        }
    }

    pub fn has_begun(&self) -> bool {
        !self.messages.is_empty() || !self.undelivered.is_empty()
    }

    pub fn has_call(&self, id: &str) -> bool {
        self.call_ids.contains(id)
    }

    /// The size of the next request in tokens. The server's count is used only if it is near our
    /// estimate, because some servers count nothing, or only what they had not cached.
    pub fn tokens(&self) -> u64 {
        let estimate = self.message_tokens + self.prefix_tokens;
        let counted = self.reported_tokens.map(|(tokens, covered)| {
            tokens.saturating_add(
                self.messages.iter().skip(covered).map(Message::estimated_tokens).sum(),
            )
        });
        counted.filter(|counted| *counted > estimate / 2).unwrap_or(estimate)
    }

    fn insert(&mut self, at: usize, message: Message) {
        self.message_tokens += message.estimated_tokens();
        if let Message::Assistant(assistant) = &message {
            self.call_ids.extend(assistant.calls.iter().map(|call| call.id.clone()));
        }
        self.messages.insert(at, message);
    }

    /// The calls of the last reply that lack a result, each with the place where its result
    /// belongs.
    fn calls_without_result(&self) -> Vec<(ToolCall, usize)> {
        let results = self
            .messages
            .iter()
            .rev()
            .take_while(|message| matches!(message, Message::Tool(_)))
            .count();
        let mut place = self.messages.len() - results;
        let Some(Message::Assistant(reply)) = self.messages[..place].last() else {
            return Vec::new();
        };
        let mut open = Vec::new();
        for call in &reply.calls {
            match self.messages.get(place) {
                Some(Message::Tool(result)) if result.call_id == call.id => place += 1,
                _ => open.push((call.clone(), place)),
            }
        }
        open
    }

    /// Results arrive in the order in which calls finish, but are stored in the order in which the
    /// calls were made.
    fn add_result(&mut self, result: &ToolResult) {
        match self.calls_without_result().into_iter().find(|(call, _)| call.id == result.call_id) {
            Some((_, place)) => self.insert(place, Message::Tool(result.clone())),
            None => {
                let text = format!(
                    "[The result of a {} call whose record was lost]\n{}",
                    result.tool, result.content.text
                );
                self.apply(&Record::Message { message: Message::User(text.into()) });
            }
        }
    }

    pub fn close_calls(&mut self) {
        for (call, place) in self.calls_without_result().into_iter().rev() {
            let content = Content::from(INTERRUPTED.to_owned());
            self.insert(
                place,
                Message::Tool(ToolResult {
                    call_id: call.id,
                    tool: call.name,
                    content,
                    is_error: true,
                }),
            );
        }
    }
}
