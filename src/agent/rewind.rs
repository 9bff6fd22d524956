//! Makes the model forget a turn and all after it. Files stay as they are.

use anyhow::{Context, Result};

use super::transcript::Record;
use super::{Chat, History};
use crate::host::Event;
use crate::text::display::one_line;

impl Chat {
    pub(super) async fn rewind(&self, turn_id: Option<&str>) -> Result<String> {
        let history = &mut *self.conversation.history.lock().await;
        let turns = self.spoken_turns()?;
        let wanted = turns.into_iter().rfind(|(id, _)| turn_id.is_none_or(|wanted| wanted == id));
        let (turn_id, text) = wanted.context("there is no such turn to rewind to")?;
        self.conversation.log.write(Record::Rewound { turn_id });
        *history =
            self.conversation.log.with_records(|stored| History::restore(&stored.records))?;
        *self.conversation.seen.lock() = Default::default();
        self.conversation.forget_what_was_told();
        self.report_status(|status| status.context_tokens = history.tokens());
        Ok(format!(
            "The model has forgotten “{}” and all after it. Files are as they were; `/undo` reverts them.",
            one_line(&text, 60)
        ))
    }

    /// The turns that the model remembers, each with its first message.
    pub(super) fn spoken_turns(&self) -> Result<Vec<(String, String)>> {
        self.conversation.log.with_records(|stored| {
            let (mut turns, mut current, mut said) =
                (Vec::<(String, String)>::new(), None, String::new());
            for record in stored.records {
                match record {
                    Record::Event { event: Event::TurnStarted { turn_id } } => {
                        current = Some(turn_id)
                    }
                    Record::Event { event: Event::UserMessage { text } } => said = text,
                    Record::Message { .. } => {
                        turns.extend(current.take().map(|id| (id, said.clone())))
                    }
                    Record::Rewound { turn_id } => turns.truncate(
                        turns.iter().position(|(id, _)| *id == turn_id).unwrap_or(turns.len()),
                    ),
                    _ => {}
                }
            }
            turns
        })
    }
}
