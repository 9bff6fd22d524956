//! A change that is about to be made, and how to tell later what became of it.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use crate::host::TurnId;
use crate::os::disk::{self, Stamp};
use crate::os::paths;
use crate::permissions::Caller;
use crate::text::endings::same_content;
use crate::text::{diff, edits};
use crate::tree::{Node, Version, reads_alike};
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
        #[serde(with = "paths::lossless")]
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
pub struct PendingChange {
    pub origin: Origin,
    #[serde(with = "paths::lossless")]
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

pub enum ChangeOutcome {
    Landed(Box<Transition>),
    /// The editor may still apply it.
    Open,
    Missed,
    /// Its lines have changed in another way, before or after it.
    Unknown,
}

impl PendingChange {
    pub fn new(origin: Origin, path: PathBuf, change: Transition) -> Self {
        let stamp = disk::stamp(&path);
        Self { origin, path, change, stamp, was_reported: false, is_awaited: true }
    }

    /// Judges by the file as it is now.
    pub fn outcome(&self, workspace: &Workspace) -> ChangeOutcome {
        let change = &self.change;
        let is_open = workspace.documents.is_open(&self.path);
        if let Some(nodes) = &change.nodes {
            return self.outcome_of_nodes(nodes, workspace);
        }
        let now = match change.in_buffer {
            true => workspace.read(&self.path),
            false => disk::read_text(&self.path).map(|file| file.map(|file| file.text)),
        };
        let (after, now) = match (&change.after, now) {
            (None, _) | (_, Err(_)) => return ChangeOutcome::Unknown,
            (Some(_), Ok(None)) if change.in_buffer && change.before.is_none() => {
                return ChangeOutcome::Open;
            }
            (Some(_), Ok(None)) => return ChangeOutcome::Missed,
            (Some(after), Ok(Some(now))) => (after, now),
        };
        let before = change.text_before();
        let landed = |without: String, now: String| {
            ChangeOutcome::Landed(Box::new(Transition {
                before: change.before.is_some().then(|| without.into()),
                after: Some(now.into()),
                in_buffer: change.in_buffer && is_open,
                on_disk: change.on_disk.clone(),
                ..Transition::default()
            }))
        };
        if now == **after || same_content(after, &now) && !same_content(before, after) {
            return landed(before.to_owned(), now);
        }
        if same_content(before, &now) {
            return if change.in_buffer { ChangeOutcome::Open } else { ChangeOutcome::Missed };
        }
        let hunks = diff::lines(before, after);
        match edits::present(before, &hunks, &now) {
            (1.., without) => landed(without, now),
            // After a restart, the editor may not have reported the buffer yet.
            _ if change.in_buffer && !is_open => ChangeOutcome::Open,
            // The text has moved on, so the editor will refuse the edit for its version.
            _ if edits::rebase(&hunks, before, &now).is_some() => ChangeOutcome::Missed,
            _ => ChangeOutcome::Unknown,
        }
    }

    fn outcome_of_nodes(
        &self,
        [before, after]: &[Version; 2],
        workspace: &Workspace,
    ) -> ChangeOutcome {
        let now = match after.as_ref().is_some_and(Node::is_unstored) {
            true => Node::look_at(&self.path),
            false => workspace.version(&self.path),
        };
        let Ok(now) = now else { return ChangeOutcome::Unknown };
        // A node of another kind takes two steps to replace. A revert simply takes the second again.
        let is_replacement = before.iter().zip(after).any(|(old, new)| !old.is_same_kind(new));
        if now.is_none() && is_replacement && matches!(self.origin.cause, Cause::Tool { .. }) {
            let removal = Transition { nodes: Some([before.clone(), None]), ..self.change.clone() };
            return ChangeOutcome::Landed(removal.into());
        }
        let is_unchanged = match self.change.only_changes_mode() {
            true => now.as_ref().and_then(Node::mode) != after.as_ref().and_then(Node::mode),
            false => {
                now == *before
                    || after.is_none() && now.is_some()
                    || now.is_none() && after.is_some()
            }
        };
        match is_unchanged {
            true if after.is_none() && workspace.documents.is_open(&self.path) => {
                ChangeOutcome::Open
            }
            true => ChangeOutcome::Missed,
            // A file that is new at this path came from the change, whatever was typed in it since.
            false
                if before.is_none()
                    || self.change.only_changes_mode()
                    || reads_alike(&now, after) =>
            {
                ChangeOutcome::Landed(self.change.clone().into())
            }
            false => ChangeOutcome::Unknown,
        }
    }
}
