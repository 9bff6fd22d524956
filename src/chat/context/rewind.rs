//! Makes the model forget a turn and all after it. Files stay as they are.

use anyhow::{Context, Result, ensure};

use super::agent_history::AgentHistory;
use super::history::History;
use super::prompt::Prompt;
use crate::chat::transcript::{Record, Transcript};
use crate::host::{Event, TurnId};
use crate::text::display::one_line;

pub fn rewind(agent_history: &mut AgentHistory, wanted: Option<&TurnId>) -> Result<String> {
    let turns = remembered_turns(&agent_history.transcript)?;
    let known = name_latest_turns(&turns);
    let found = turns.into_iter().rfind(|turn| wanted.is_none_or(|wanted| *wanted == turn.id));
    let Turn { id, text, .. } =
        found.with_context(|| format!("there is no such turn to rewind to{known}"))?;
    agent_history.transcript.rewind(id);
    agent_history.history =
        agent_history.transcript.with_records(|stored| History::restore(&stored.records))?;
    *agent_history.seen.lock() = Default::default();
    agent_history.forget_what_was_told();
    Ok(format!(
        "The model has forgotten “{}” and all after it. Any edits stay until `/undo`.",
        one_line(&text, 60)
    ))
}

/// The latest turns, as the rest of a sentence.
fn name_latest_turns(turns: &[Turn]) -> String {
    let latest =
        turns.iter().rev().take(5).map(|it| format!("{} “{}”", it.id, one_line(&it.text, 30)));
    if turns.is_empty() {
        String::new()
    } else {
        format!(". The latest are {}", Vec::from_iter(latest).join(", "))
    }
}

/// A turn that the model remembers.
pub struct Turn {
    pub id: TurnId,
    /// Its first message, as the chat shows it.
    pub text: String,
    /// Each with its text as shown. A turn from before they were stored has none.
    pub prompts: Vec<(String, Prompt)>,
}

/// The turn that `/retry ARGUMENT` goes back to, and any text to send in place of its messages.
pub fn to_retry<'a>(transcript: &Transcript, argument: &'a str) -> Result<(Turn, Option<&'a str>)> {
    let mut turns = remembered_turns(transcript)?;
    // A `/continue` turn is retried together with the turn that it continued.
    turns.dedup_by(|later, earlier| {
        let goes_on = later.text.eq_ignore_ascii_case("/continue");
        goes_on.then(|| earlier.prompts.append(&mut later.prompts)).is_some()
    });
    let (first, rest) = argument.split_once(char::is_whitespace).unwrap_or((argument, ""));
    let (found, text) = match turns.iter().position(|turn| *turn.id == *first) {
        Some(at) => (Some(turns.swap_remove(at)), rest.trim()),
        None => {
            let is_turn =
                first.strip_prefix('t').is_some_and(|number| number.parse::<u64>().is_ok());
            ensure!(
                !is_turn,
                "the model does not remember turn {first}{}",
                name_latest_turns(&turns)
            );
            ensure!(
                !ends_with_rewrite(transcript)?,
                "the last turn was a rewrite; rewrite those lines again"
            );
            let only_goes_on = |turn: &Turn| {
                turn.prompts.is_empty() && turn.text.eq_ignore_ascii_case("/continue")
            };
            (turns.into_iter().rfind(|turn| !only_goes_on(turn)), argument)
        }
    };
    Ok((
        found.context("there is no message to send again")?,
        Some(text).filter(|text| !text.is_empty()),
    ))
}

/// Whether the latest turn was a rewrite, not counting turns that only ran a slash command.
fn ends_with_rewrite(transcript: &Transcript) -> Result<bool> {
    transcript.with_records(|stored| {
        let latest = stored.records.iter().rev().find_map(|record| match record {
            Record::Event { event: Event::TurnStarted { rewrite: true, .. } } => Some(true),
            Record::Message { .. } | Record::Prompt { .. } => Some(false),
            _ => None,
        });
        latest == Some(true)
    })
}

pub fn remembered_turns(transcript: &Transcript) -> Result<Vec<Turn>> {
    transcript.with_records(|stored| {
        let (mut turns, mut current, mut said) = (Vec::<Turn>::new(), None, String::new());
        for record in stored.records {
            if matches!(record, Record::Message { .. } | Record::Prompt { .. }) {
                turns.extend(current.take().map(|id| Turn {
                    id,
                    text: said.clone(),
                    prompts: Vec::new(),
                }));
            }
            match record {
                Record::Event { event: Event::TurnStarted { turn_id, .. } } => {
                    (current, said) = (Some(turn_id), String::new())
                }
                Record::Event { event: Event::UserMessage { text, .. } } if said.is_empty() => {
                    said = text
                }
                Record::Prompt { written, prompt } => turns
                    .last_mut()
                    .into_iter()
                    .for_each(|it| it.prompts.push((written.clone(), prompt.clone()))),
                Record::Rewound { turn_id } => {
                    let at = turns.iter().position(|turn| turn.id == turn_id);
                    turns.truncate(at.unwrap_or(turns.len()));
                }
                _ => {}
            }
        }
        turns
    })
}
