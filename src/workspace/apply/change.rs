//! Changes to files as values, and what became of them.

use std::borrow::Cow;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::SystemTime;

use anyhow::Result;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use crate::text::diff;
use crate::text::edits::{self, Replacement};
use crate::text::endings::{self, same_content};
use crate::text::shared_text::SharedText;
use crate::tree::write::Staged;
use crate::tree::{FileDiff, Version};

#[derive(Clone, Debug)]
pub enum Change {
    /// Goes through the editor, if there is one.
    Edit(Edit),
    Put(Put),
    SetMode {
        path: PathBuf,
        mode: u32,
    },
}

impl Change {
    pub fn path(&self) -> &Path {
        match self {
            Change::Edit(Edit { path, .. })
            | Change::Put(Put { diff: FileDiff { path, .. }, .. })
            | Change::SetMode { path, .. } => path,
        }
    }

    pub fn deletes_file(&self) -> bool {
        matches!(self, Change::Put(put) if put.diff.deletes_file())
    }
}

/// Writes or removes a whole file, link or folder on disk, if it still is what it was `before`.
/// Only the removal of an open file goes through the editor.
#[derive(Clone, Debug)]
pub struct Put {
    pub diff: FileDiff,
    /// Set for a generated file. Any other gets a time that builds take for new.
    pub modified: Option<SystemTime>,
    /// The file's other hard links get the new content too, as they do from a tool's edit.
    pub keeps_hard_links: bool,
    /// The new file under a temporary name, if `whole_file::stage` has already written it.
    pub staged: Arc<Mutex<Option<Staged>>>,
}

impl From<FileDiff> for Put {
    fn from(diff: FileDiff) -> Self {
        Self { diff, modified: None, keeps_hard_links: false, staged: Arc::default() }
    }
}

/// New text for one file.
#[derive(Clone, Debug)]
pub struct Edit {
    pub path: PathBuf,
    /// The text that the hunks refer to; `None` creates the file.
    pub base: Option<SharedText>,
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
            // Helix shows a file that does not exist as one blank line.
            _ => same_content(self.before(), now).then(|| hunks_towards(now, &self.after())),
        }
    }
}

fn hunks_towards(base: &str, target: &str) -> Vec<Replacement> {
    if base.is_empty() { diff::lines("", target) } else { endings::edits_towards(base, target) }
}

/// One file before and after a change, with nobody else's work in the difference. An edit has
/// `before` and `after`, and any other change has `nodes`.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Transition {
    /// `None` is an absent file.
    pub before: Option<SharedText>,
    pub after: Option<SharedText>,
    /// It is in a buffer, and reaches the disk only with a save.
    pub in_buffer: bool,
    /// The exact file before and after.
    pub nodes: Option<[Version; 2]>,
    /// With a turn's first edit of a file: the file on disk, for the mode and bytes that text lacks.
    pub on_disk: Version,
    /// It is ignored or compiled, and no tool wrote it. Undo then gives it its old time back.
    pub is_generated: bool,
    pub modified_before: Option<jiff::Timestamp>,
}

impl Transition {
    pub fn of_nodes(before: Version, after: Version) -> Self {
        Self { nodes: Some([before, after]), ..Self::default() }
    }

    pub fn has_texts(&self) -> bool {
        self.before.is_some() || self.after.is_some()
    }

    /// The same, with its texts read from its nodes. `None` unless each is text or absent.
    pub fn with_texts(&self) -> Option<Cow<'_, Self>> {
        let Some([before, after]) = self.nodes.as_ref().filter(|_| !self.has_texts()) else {
            return Some(Cow::Borrowed(self));
        };
        let text = |version: &Version| match version {
            Some(node) => node.text().ok()?.map(|text| Some(text.into())),
            None => Some(None),
        };
        Some(Cow::Owned(Self { before: text(before)?, after: text(after)?, ..self.clone() }))
    }

    pub fn existed_before(&self) -> bool {
        self.nodes.as_ref().map_or(self.before.is_some(), |[before, _]| before.is_some())
    }

    /// Whether it gives a file another mode, and changes nothing else.
    pub fn only_changes_mode(&self) -> bool {
        matches!(&self.nodes, Some([Some(before), Some(after)]) if before.has_same_content(after))
    }

    pub fn exists_after(&self) -> bool {
        self.nodes.as_ref().map_or(self.after.is_some(), |[_, after]| after.is_some())
    }

    /// Runs `visit` on each of its nodes.
    pub fn for_nodes(&mut self, visit: impl FnMut(&mut Version) -> Result<()>) -> Result<()> {
        self.nodes.iter_mut().flatten().chain([&mut self.on_disk]).try_for_each(visit)
    }

    pub fn text_before(&self) -> &str {
        self.before.as_deref().unwrap_or_default()
    }

    pub fn shared_text_after(&self) -> SharedText {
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
