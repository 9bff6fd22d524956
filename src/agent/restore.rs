//! Brings a chat back from its transcript, however abruptly that ended.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::Result;

use super::log::Log;
use super::transcript::{self, Record};
use crate::host::{Approval, ApprovalKind, Event, Level, Outcome, Resolution};
use crate::model::{Assistant, Message};
use crate::os::disk;
use crate::session::Call;
use crate::text::{diff, edits, endings};
use crate::workspace::journal::{Entry, Journal, TURNS_KEPT};
use crate::workspace::{Change, Landed};

/// The records that close whatever the last process left open.
pub fn loose_ends(records: &[Record]) -> Vec<Record> {
    let (mut turn, mut streamed, mut undelivered) = (None, String::new(), Vec::<&String>::new());
    let mut open: Vec<(&String, Event)> = Vec::new();
    for record in records {
        match record {
            Record::Message { message: Message::Assistant(_) } => streamed.clear(),
            Record::Message { message: Message::User(content) } => {
                undelivered.retain(|text| !content.text.contains(*text))
            }
            Record::Event { event } => match event {
                Event::TurnStarted { turn_id } => turn = Some(turn_id.clone()),
                Event::TurnEnded { .. } => (turn, streamed, undelivered, open) = Default::default(),
                Event::UserMessage { text } if !text.starts_with('/') => undelivered.push(text),
                Event::Text { text } => streamed.push_str(text),
                Event::Discard => streamed.clear(),
                Event::ToolStarted { call_id, tool, .. } => {
                    open.push((call_id, interrupted(call_id, tool)))
                }
                Event::ApprovalRequested { approval_id, .. } => {
                    open.push((
                        approval_id,
                        Event::ApprovalResolved {
                            approval_id: approval_id.clone(),
                            resolution: Resolution::Withdrawn,
                        },
                    ));
                }
                Event::ToolFinished { call_id: id, .. }
                | Event::ApprovalResolved { approval_id: id, .. } => {
                    open.retain(|(known, _)| *known != id)
                }
                _ => {}
            },
            _ => {}
        }
    }
    let said = (!streamed.trim().is_empty())
        .then(|| Message::Assistant(Assistant { text: streamed, ..Assistant::default() }));
    let messages = said
        .into_iter()
        .chain(undelivered.into_iter().map(|text| Message::User(text.clone().into())));
    let message = Some("bufmate ended during this turn".to_owned());
    let ended = turn.map(|turn_id| Event::TurnEnded { turn_id, outcome: Outcome::Failed, message });
    let events = open.into_iter().rev().map(|(_, event)| event).chain(ended);
    messages
        .map(|message| Record::Message { message })
        .chain(events.map(|event| Record::Event { event }))
        .collect()
}

fn interrupted(call_id: &str, tool: &str) -> Event {
    let (call_id, tool) = (call_id.to_owned(), tool.to_owned());
    Event::ToolFinished {
        call_id,
        tool,
        ok: false,
        summary: "interrupted".to_owned(),
        output: String::new(),
        diff: None,
        path: None,
    }
}

pub fn journal(records: &[Record], transcript: &Path) -> Journal {
    let mut turns: Vec<&String> = records
        .iter()
        .filter_map(
            |record| if let Record::Change { turn_id, .. } = record { Some(turn_id) } else { None },
        )
        .collect();
    turns.dedup();
    let recent = &turns[turns.len().saturating_sub(TURNS_KEPT)..];
    let text = |name: &Option<String>| {
        name.as_ref().map(|name| transcript::stored_text(transcript, name)).transpose()
    };
    let mut journal = Journal::default();
    for record in records {
        match record {
            Record::Change { turn_id, path, before, after, .. } if recent.contains(&turn_id) => {
                match (text(before), text(after)) {
                    (Ok(before), Ok(after)) => journal.record(&Entry {
                        turn_id,
                        path,
                        before: before.as_deref(),
                        after: after.as_deref(),
                        reviewed: true,
                    }),
                    _ => {
                        _ = journal.add_gap(
                            turn_id,
                            &format!("a change to {}, whose stored text is lost", path.display()),
                        )
                    }
                }
            }
            Record::Gap { turn_id, what } => _ = journal.add_gap(turn_id, what),
            Record::Reverted { turn_id } => journal.forget(turn_id),
            _ => {}
        }
    }
    journal
}

/// The last text that the agent gave a buffer which has not been saved since.
pub struct UnsavedEdit {
    path: PathBuf,
    before: String,
    after: String,
}

pub fn unsaved_edits(records: &[Record], transcript: &Path) -> Vec<UnsavedEdit> {
    let mut latest = BTreeMap::new();
    for record in records {
        match record {
            Record::Change { path, turn_id, before, after: Some(after), in_buffer: true, at } => {
                latest.insert(path, (turn_id, before, after, at));
            }
            Record::Reverted { turn_id } => latest.retain(|_, (turn, ..)| *turn != turn_id),
            Record::Offered => latest.clear(),
            _ => {}
        }
    }
    let unsaved = |(path, (_, before, after, at)): (
        &PathBuf,
        (_, &Option<String>, &String, &jiff::Timestamp),
    )| {
        let modified = path
            .metadata()
            .and_then(|file| file.modified())
            .ok()
            .and_then(|time| jiff::Timestamp::try_from(time).ok());
        if modified.is_some_and(|modified| modified > *at) || modified.is_none() && before.is_some()
        {
            return None;
        }
        let before = before
            .as_ref()
            .map_or(Ok(String::new()), |name| transcript::stored_text(transcript, name))
            .ok()?;
        Some(UnsavedEdit {
            path: path.clone(),
            before,
            after: transcript::stored_text(transcript, after).ok()?,
        })
    };
    latest.into_iter().filter_map(unsaved).collect()
}

/// Asks, in every mode: the user may have discarded them on purpose.
pub async fn offer_again(unsaved: Vec<UnsavedEdit>, call: &Call, log: &Log) {
    for edit in unsaved {
        let name = call.workspace.display(&edit.path);
        match offer(&edit, call).await {
            Ok(None) => {}
            Ok(Some(outcome)) => {
                call.session.notice(Level::Info, format!("The unsaved edits to {name} {outcome}."))
            }
            Err(error) => call.session.notice(
                Level::Warning,
                format!("The unsaved edits to {name} were not restored: {error:#}"),
            ),
        }
    }
    if !call.cancel.is_cancelled() {
        log.write(Record::Offered);
    }
}

async fn offer(edit: &UnsavedEdit, call: &Call) -> Result<Option<&'static str>> {
    let now = call.workspace.read(&edit.path)?.unwrap_or_default();
    if endings::same_content(&now, &edit.after)
        || edits::present(&edit.before, &diff::lines(&edit.before, &edit.after), &now).0 > 0
    {
        return Ok(None);
    }
    let change = Change::towards(
        edit.path.clone(),
        disk::read_text(&edit.path)?.map(|file| file.text),
        &edit.after,
    );
    let title = format!("Restore unsaved edits to {}", call.workspace.display(&edit.path));
    let request = Approval::yes_or_no(
        title,
        diff::unified(change.before(), &change.after()),
        "they were in a buffer that was never saved",
    );
    if !call
        .ask(Approval { kind: ApprovalKind::Edit, path: Some(edit.path.clone()), ..request })
        .await
        .is_yes()
    {
        return Ok(Some("were left out"));
    }
    match call.workspace.land(&change, "bufmate: restore", false).await? {
        Landed::Applied { .. } => Ok(Some("are back")),
        other => anyhow::bail!(other.describe()),
    }
}
