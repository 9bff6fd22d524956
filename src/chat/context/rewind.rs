//! Makes the model forget a turn and all after it. Files stay as they are.

use anyhow::{Context, Result, ensure};

use super::agent_history::AgentHistory;
use super::history::History;
use crate::chat::transcript::{Record, Transcript};
use crate::host::{Event, TurnId};
use crate::text::display::one_line;

pub fn rewind(agent_history: &mut AgentHistory, wanted: Option<&TurnId>) -> Result<String> {
    let turns = remembered_turns(&agent_history.transcript)?;
    let found = turns.into_iter().rfind(|(id, _)| wanted.is_none_or(|wanted| wanted == id));
    let (turn_id, text) = found.context("there is no such turn to rewind to")?;
    agent_history.transcript.write(Record::Rewound { turn_id });
    agent_history.history =
        agent_history.transcript.with_records(|stored| History::restore(&stored.records))?;
    *agent_history.seen.lock() = Default::default();
    agent_history.forget_what_was_told();
    Ok(format!(
        "The model has forgotten “{}” and all after it. Any edits stay until `/undo`.",
        one_line(&text, 60)
    ))
}

/// The turn that `/retry ARGUMENT` goes back to, its message, and any text to send in its place.
pub fn to_retry<'a>(
    transcript: &Transcript,
    argument: &'a str,
) -> Result<(TurnId, String, Option<&'a str>)> {
    let mut turns = remembered_turns(transcript)?;
    let (first, rest) = argument.split_once(char::is_whitespace).unwrap_or((argument, ""));
    let (found, text) = match turns.iter().position(|(id, _)| **id == *first) {
        Some(at) => (Some(turns.swap_remove(at)), rest.trim()),
        None => {
            let is_turn =
                first.strip_prefix('t').is_some_and(|number| number.parse::<u64>().is_ok());
            ensure!(!is_turn, "the model does not remember turn {first}");
            ensure!(
                !ends_with_rewrite(transcript)?,
                "the last turn was a rewrite; rewrite those lines again"
            );
            (turns.pop(), argument)
        }
    };
    let (turn_id, message) = found.context("there is no message to send again")?;
    Ok((turn_id, message, Some(text).filter(|text| !text.is_empty())))
}

/// Whether the latest turn was a rewrite, not counting turns that only ran a slash command.
fn ends_with_rewrite(transcript: &Transcript) -> Result<bool> {
    transcript.with_records(|stored| {
        let latest = stored.records.iter().rev().find_map(|record| match record {
            Record::Event { event: Event::TurnStarted { rewrite: true, .. } } => Some(true),
            Record::Message { .. } => Some(false),
            _ => None,
        });
        latest == Some(true)
    })
}

/// The turns that the model remembers, each with its first message.
pub fn remembered_turns(transcript: &Transcript) -> Result<Vec<(TurnId, String)>> {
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
