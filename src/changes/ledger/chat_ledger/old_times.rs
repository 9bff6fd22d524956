//! The times that files had before a turn wrote the same bytes to them again.
//!
//! That is no change to undo. But if the turn goes on to change such a file, and the file is build
//! output, undo must give it the time that it had before the turn.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::host::TurnId;

/// Only the latest such turn's are kept.
#[derive(Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct OldTimes {
    turn_id: TurnId,
    times: BTreeMap<PathBuf, Timestamp>,
}

impl OldTimes {
    /// A file keeps the first time that is noted for it. Returns whether this was the first.
    pub fn note(&mut self, turn_id: &TurnId, path: PathBuf, time: Timestamp) -> bool {
        if self.turn_id != *turn_id {
            *self = Self { turn_id: turn_id.clone(), times: BTreeMap::new() };
        }
        // A key in JSON must be Unicode.
        let is_new = path.to_str().is_some() && !self.times.contains_key(&path);
        self.times.extend(is_new.then_some((path, time)));
        is_new
    }

    pub fn get(&self, turn_id: &TurnId, path: &Path) -> Option<Timestamp> {
        self.times.get(path).copied().filter(|_| self.turn_id == *turn_id)
    }
}
