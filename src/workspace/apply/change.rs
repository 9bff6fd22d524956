//! Changes to files as values, and what became of them.

use std::path::{Path, PathBuf};

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde::{Deserialize, Serialize};

use crate::os::disk;
use crate::text::diff;
use crate::text::edits::{self, Replacement};
use crate::text::endings::{self, same_content};
use crate::text::whole::Whole;

/// Edits, creations and deletions over several files. A move is a creation and a deletion.
///
/// Deletions always come last, so that no text is ever in no file.
#[derive(Clone, Debug, Default)]
pub struct ChangeSet {
    changes: Vec<Change>,
}

impl ChangeSet {
    pub fn push(&mut self, change: Change) {
        let at = match change {
            Change::Delete { .. } => self.changes.len(),
            _ => self.changes.partition_point(|other| !matches!(other, Change::Delete { .. })),
        };
        self.changes.insert(at, change);
    }

    pub fn retain(&mut self, keep: impl FnMut(&Change) -> bool) {
        self.changes.retain(keep);
    }

    pub fn changes(&self) -> &[Change] {
        &self.changes
    }

    /// Whether the set also creates a file with `text`, so that deleting it elsewhere is a move.
    pub fn creates(&self, text: &str) -> bool {
        self.changes.iter().any(|change| match change {
            Change::Restore { text: created, .. } => same_content(created, text),
            Change::Edit(edit) => edit.base.is_none() && same_content(&edit.after(), text),
            Change::EditOnDisk(_) | Change::Delete { .. } => false,
        })
    }
}

impl IntoIterator for ChangeSet {
    type Item = Change;
    type IntoIter = std::vec::IntoIter<Change>;

    fn into_iter(self) -> Self::IntoIter {
        self.changes.into_iter()
    }
}

#[derive(Clone, Debug)]
pub enum Change {
    /// Goes through the editor, if there is one.
    Edit(Edit),
    /// Takes back what a command did on disk, where no buffer shows it.
    EditOnDisk(Edit),
    /// Puts a deleted file back on disk.
    Restore { path: PathBuf, text: String, original: Option<Original> },
    /// Deletes the file, if it still holds `text`.
    Delete { path: PathBuf, text: String },
}

impl Change {
    pub fn path(&self) -> &Path {
        match self {
            Change::Edit(edit) | Change::EditOnDisk(edit) => &edit.path,
            Change::Restore { path, .. } | Change::Delete { path, .. } => path,
        }
    }
}

/// New text for one file.
#[derive(Clone, Debug)]
pub struct Edit {
    pub path: PathBuf,
    /// The text that the hunks refer to; `None` creates the file.
    pub base: Option<Whole>,
    /// Whole lines, ordered and disjoint.
    pub hunks: Vec<Replacement>,
}

impl Edit {
    /// The edit that makes the file read as `target`, keeping its line endings.
    pub fn towards(path: PathBuf, base: Option<String>, target: &str) -> Self {
        let hunks = hunks_towards(base.as_deref().unwrap_or_default(), target);
        Self { path, base: base.map(Into::into), hunks }
    }

    pub fn before(&self) -> &str {
        self.base.as_deref().unwrap_or_default()
    }

    pub fn after(&self) -> String {
        edits::apply(self.before(), &self.hunks)
    }

    /// Its hunks against the text that the file has now; `None` if they conflict with it.
    pub fn fit(&self, now: &str) -> Option<Vec<Replacement>> {
        match &self.base {
            Some(base) if **base == *now => Some(self.hunks.clone()),
            Some(base) if !same_content(base, now) => edits::rebase(&self.hunks, base, now),
            // Neovim shows an empty file as one blank line.
            _ => same_content(self.before(), now).then(|| hunks_towards(now, &self.after())),
        }
    }
}

fn hunks_towards(base: &str, target: &str) -> Vec<Replacement> {
    if base.is_empty() { diff::lines("", target) } else { endings::edits_towards(base, target) }
}

/// A deleted file's bytes and mode, which its text alone does not give back.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Original {
    base64: String,
    pub mode: u32,
}

impl Original {
    pub fn new(bytes: &[u8], mode: u32) -> Self {
        Self { base64: BASE64_STANDARD.encode(bytes), mode }
    }

    /// `None` if the file is not on disk.
    pub(super) fn of(path: &Path) -> anyhow::Result<Option<Self>> {
        Ok(disk::read(path)?.zip(disk::mode(path)).map(|(bytes, mode)| Self::new(&bytes, mode)))
    }

    pub fn bytes(&self) -> Option<Vec<u8>> {
        BASE64_STANDARD.decode(&self.base64).ok()
    }
}

const STAND_IN_START: &str = "[A binary file: ";

/// The text of a binary file, as far as a change is concerned.
pub(super) fn stand_in(bytes: &[u8]) -> String {
    format!("{STAND_IN_START}{} bytes, {}]\n", bytes.len(), crate::text::digest(bytes))
}

pub fn is_stand_in(text: &str) -> bool {
    text.starts_with(STAND_IN_START) && text.lines().count() == 1
}

/// One file before and after a change, with nobody else's work in the difference.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Transition {
    /// `None` is an absent file.
    pub before: Option<Whole>,
    pub after: Option<Whole>,
    /// It is in a buffer, and reaches the disk only with a save.
    pub in_buffer: bool,
    /// Set for a deletion.
    pub original: Option<Original>,
}

impl Transition {
    pub fn text_before(&self) -> &str {
        self.before.as_deref().unwrap_or_default()
    }

    pub fn whole_after(&self) -> Whole {
        self.after.clone().unwrap_or_default()
    }

    pub fn text_after(&self) -> &str {
        self.after.as_deref().unwrap_or_default()
    }
}

#[derive(Debug)]
pub enum Landed {
    Applied(Transition),
    Partly(Transition),
    /// The user said no in the editor's prompt.
    Declined,
    /// The editor asked and the user typed, and it answers a no and a stale version alike.
    DeclinedOrStale,

    Refused(String),
    /// Someone changed the same lines first. Nothing was changed.
    Conflict,
    /// It was sent, and may have landed or may still land.
    Unverified(String),
}

impl Landed {
    pub fn describe(&self) -> String {
        match self {
            Landed::Applied(_) => "it landed".to_owned(),
            Landed::Partly(_) => "only part of it landed".to_owned(),
            Landed::Declined => "it was declined".to_owned(),
            Landed::DeclinedOrStale => "it was declined, or typing made it stale".to_owned(),
            Landed::Conflict => "the same lines were changed meanwhile".to_owned(),
            Landed::Refused(reason) | Landed::Unverified(reason) => reason.clone(),
        }
    }
}
