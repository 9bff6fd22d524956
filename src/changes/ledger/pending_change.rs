//! A change that is about to be made, and how to tell later what became of it.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use crate::host::TurnId;
use crate::os::disk::{self, Stamp};
use crate::permissions::Caller;
use crate::text::endings::same_content;
use crate::text::{diff, edits};
use crate::workspace::{Transition, Workspace};

/// Which turn makes a change, and why.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Origin {
    pub turn_id: TurnId,
    /// Nobody was watching, as in a scheduled turn.
    pub unattended: bool,
    pub cause: Cause,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "camelCase")]
pub enum Cause {
    /// A tool's edit. A `reviewed` one was approved before it was sent.
    Tool {
        reviewed: bool,
    },
    /// The creation that is half of a move.
    Move {
        from: PathBuf,
        reviewed: bool,
    },
    Command,
    /// Takes these hunks of the turn `of` out.
    Revert {
        of: TurnId,
        hunks: Vec<usize>,
    },
    /// Takes these hunks of the revert `of` out.
    Redo {
        of: TurnId,
        hunks: Vec<usize>,
    },
    /// Puts back what died in an unsaved buffer.
    Recovery,
}

impl Origin {
    pub fn new(caller: &Caller, cause: Cause) -> Self {
        Self { turn_id: caller.turn_id.clone(), unattended: !caller.can_answer, cause }
    }
}

/// Stored before a change is sent, so that a stop, a timeout or a crash cannot hide the change.
#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Intent {
    pub origin: Origin,
    pub path: PathBuf,
    pub change: Transition,
    /// The file on disk when the change was sent.
    pub stamp: Option<Stamp>,
    /// An `/undo` has said that its fate is unknown.
    pub was_reported: bool,
    /// Whoever sent it is still waiting for it, and will settle it.
    #[serde(skip)]
    pub is_awaited: bool,
}

pub(super) enum Fate {
    Landed(Transition),
    /// The editor may still apply it.
    Open,
    Missed,
    /// Its lines have changed in another way, before or after it.
    Unknown,
}

impl Intent {
    pub fn new(origin: Origin, path: PathBuf, change: Transition) -> Self {
        let stamp = disk::stamp(&path);
        Self { origin, path, change, stamp, was_reported: false, is_awaited: true }
    }

    /// Judges by the file as it is now.
    pub fn fate(&self, workspace: &Workspace) -> Fate {
        let change = &self.change;
        let is_open = workspace.documents.is_open(&self.path);
        let now = match change.in_buffer {
            true => workspace.read(&self.path),
            // A moved file has its buffer's text, or is binary.
            false if matches!(self.origin.cause, Cause::Move { .. }) => {
                workspace.read_whole(&self.path)
            }
            false => disk::read_text(&self.path).map(|file| file.map(|file| file.text)),
        };
        let (after, now) = match (&change.after, now) {
            (_, Err(_)) => return Fate::Unknown,
            (None, Ok(None)) => return Fate::Landed(change.clone()),
            (None, Ok(Some(_))) if is_open => return Fate::Open,
            (Some(_), Ok(None)) if change.in_buffer && change.before.is_none() => {
                return Fate::Open;
            }
            (None, Ok(Some(_))) | (Some(_), Ok(None)) => return Fate::Missed,
            (Some(after), Ok(Some(now))) => (after, now),
        };
        let before = change.text_before();
        let landed = |without: String, now: String| {
            Fate::Landed(Transition {
                before: change.before.is_some().then(|| without.into()),
                after: Some(now.into()),
                in_buffer: change.in_buffer && is_open,
                original: None,
            })
        };
        if now == **after || same_content(after, &now) && !same_content(before, after) {
            return landed(before.to_owned(), now);
        }
        if same_content(before, &now) {
            return if change.in_buffer { Fate::Open } else { Fate::Missed };
        }
        let hunks = diff::lines(before, after);
        match edits::present(before, &hunks, &now) {
            (1.., without) => landed(without, now),
            // After a restart, the editor may not have reported the buffer yet.
            _ if change.in_buffer && !is_open => Fate::Open,
            // The text has moved on, so the editor will refuse the edit for its version.
            _ if edits::rebase(&hunks, before, &now).is_some() => Fate::Missed,
            _ => Fate::Unknown,
        }
    }
}
