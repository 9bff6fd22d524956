//! The times that files had before a turn wrote the same bytes to them again.
//!
//! That is no change to undo. But if the turn goes on to change such a file, and the file is build
//! output, undo must give it the time that it had before the turn.

use std::collections::btree_map::{BTreeMap, Entry};
use std::path::{Path, PathBuf};

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{ChatLedger, Key};
use crate::host::TurnId;

/// Only the latest such turn's are kept.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct OldTimes {
    turn_id: TurnId,
    times: BTreeMap<PathBuf, Timestamp>,
}

impl ChatLedger {
    /// A file keeps the first time that is noted for it.
    pub fn note_old_times(
        &mut self,
        turn_id: &TurnId,
        times: impl IntoIterator<Item = (PathBuf, Timestamp)>,
    ) {
        self.old_times.take_if(|it| it.turn_id != *turn_id);
        let new = || OldTimes { turn_id: turn_id.clone(), times: BTreeMap::new() };
        let known = &mut self.old_times.get_or_insert_with(new).times;
        // A key in JSON must be Unicode.
        for (path, time) in times.into_iter().filter(|(path, _)| path.to_str().is_some()) {
            if let Entry::Vacant(unknown) = known.entry(path) {
                unknown.insert(time);
                self.unwritten.insert(Key::OldTimes);
            }
        }
    }

    pub(super) fn old_time(&self, turn_id: &TurnId, path: &Path) -> Option<Timestamp> {
        let known = self.old_times.as_ref().filter(|it| it.turn_id == *turn_id)?;
        known.times.get(path).copied()
    }
}
