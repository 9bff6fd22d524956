//! The part of one buffer's unsaved text that is bufmate's.

use std::path::Path;
use std::time::Instant;

use serde::{Deserialize, Serialize};

use crate::os::disk::{self, Stamp};
use crate::text::tracked::Tracked;
use crate::workspace::{DiskState, Documents, Transition};

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Unsaved {
    /// Every edit and revert since the buffer was last saved.
    pub tracked: Tracked,
    /// The file that they are missing from.
    pub stamp: Option<Stamp>,
    /// The user has taken all of them out of the buffer.
    pub is_undone: bool,
    pub offer: RecoveryOffer,
    /// When this process last knew them to be in a buffer. `None` if they may have died with one.
    #[serde(skip)]
    pub seen: Option<Instant>,
}

/// How far the user has been told that the edits can be recovered.
#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum RecoveryOffer {
    NotYet,
    Announced,
    Made,
}

/// What following the buffer did to the record.
#[derive(PartialEq, Eq)]
pub enum Update {
    Same,
    Changed,
    /// The agent's unsaved edits have been saved or discarded.
    Over,
}

impl Unsaved {
    pub fn new(stamp: Option<Stamp>) -> Self {
        let tracked = Tracked::default();
        Self { tracked, stamp, is_undone: false, offer: RecoveryOffer::NotYet, seen: None }
    }

    pub fn record(&mut self, path: &Path, change: &Transition) {
        // A save while the change was on its way took the earlier ones to the disk.
        if disk::stamp(path) != self.stamp {
            self.release_saved(path, false);
        }
        self.tracked.record(change.text_before(), &change.shared_text_after());
        (self.is_undone, self.offer, self.seen) =
            (false, RecoveryOffer::NotYet, Some(Instant::now()));
    }

    /// Stops following the hunks that the file has. Only a known save vouches for a `mixed` one.
    fn release_saved(&mut self, path: &Path, was_saved: bool) {
        if let Ok(Some(file)) = disk::read_text(path) {
            self.tracked.release(&file.text, |hunk| was_saved || !hunk.mixed);
        }
    }

    /// Whether the agent's edits are only in the buffer, where a command would not see them.
    pub fn is_in_buffer(&self) -> bool {
        self.seen.is_some() && !self.is_undone
    }

    /// Whether an earlier process made these edits, and no buffer has shown them since.
    pub fn is_lost(&self) -> bool {
        self.seen.is_none()
    }

    pub fn follow(&mut self, path: &Path, documents: &Documents) -> Update {
        let stamp = disk::stamp(path);
        let state = documents.disk_state(path);
        let text = documents.get(path).map(|buffer| buffer.text);
        let locate =
            |tracked: &Tracked| text.iter().flat_map(|text| tracked.locate(text)).collect();
        let mut standing: Vec<_> = locate(&self.tracked);
        let is_dirty = matches!(
            state,
            Some(
                DiskState::Unsaved
                    | DiskState::Outdated { clean: false }
                    | DiskState::Deleted { clean: false }
            )
        );

        let seen = match self.seen {
            Some(seen) => seen,
            None if is_dirty && !standing.is_empty() => *self.seen.insert(Instant::now()),
            None if self.is_undone || stamp != self.stamp => return Update::Over,
            None => return Update::Same,
        };
        if !is_dirty && (text.is_none() || stamp != self.stamp || !standing.is_empty()) {
            return Update::Over;
        }
        let mut update = Update::Same;
        if state == Some(DiskState::Unsaved) && stamp != self.stamp {
            // The buffer was saved, and has changed again since.
            self.release_saved(path, documents.was_saved_since(path, seen));
            standing = locate(&self.tracked);
            self.stamp = stamp;
            update = Update::Changed;
        }
        if self.tracked.is_empty() {
            return Update::Over;
        }
        // What the user types where an undone edit stood is their own.
        let stands = standing.iter().any(|hunk| !self.is_undone || !hunk.mixed);
        let is_undone = !is_dirty || !stands;
        if std::mem::replace(&mut self.is_undone, is_undone) != is_undone {
            update = Update::Changed;
        }
        update
    }
}
