//! Makes the model forget a turn and all after it. Files stay as they are.

use anyhow::{Context, Result};

use super::history::History;
use super::thread::Thread;
use super::transcript::{Record, Transcript};
use crate::host::{Event, TurnId};
use crate::text::display::one_line;

pub(super) fn rewind(thread: &mut Thread, wanted: Option<&TurnId>) -> Result<String> {
    let turns = remembered_turns(&thread.transcript)?;
    let found = turns.into_iter().rfind(|(id, _)| wanted.is_none_or(|wanted| wanted == id));
    let (turn_id, text) = found.context("there is no such turn to rewind to")?;
    thread.transcript.write(Record::Rewound { turn_id });
    thread.history = thread.transcript.with_records(|stored| History::restore(&stored.records))?;
    *thread.seen.lock() = Default::default();
    thread.forget_what_was_told();
    Ok(format!(
        "The model has forgotten “{}” and all after it. Files are as they were; `/undo` reverts them.",
        one_line(&text, 60)
    ))
}

/// The turns that the model remembers, each with its first message.
pub(super) fn remembered_turns(transcript: &Transcript) -> Result<Vec<(TurnId, String)>> {
    transcript.with_records(|stored| {
        let mut turns: Vec<(TurnId, String)> = Vec::new();
        let mut current = None;
        let mut said = String::new();
        for record in stored.records {
            match record {
                Record::Event { event: Event::TurnStarted { turn_id, .. } } => {
                    current = Some(turn_id)
                }
                Record::Event { event: Event::UserMessage { text } } => said = text,
                Record::Message { .. } => turns.extend(current.take().map(|id| (id, said.clone()))),
                Record::Rewound { turn_id } => {
                    let at = turns.iter().position(|(id, _)| *id == turn_id);
                    turns.truncate(at.unwrap_or(turns.len()));
                }
                _ => {}
            }
        }
        turns
    })
}
