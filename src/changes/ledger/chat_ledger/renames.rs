//! Lets a file's records follow it when the user renames it.

use std::path::PathBuf;

use super::{ChatLedger, Key};
use crate::workspace::Rename;

impl ChatLedger {
    /// Whether the rename is one that this chat made, or is making.
    pub fn has_made(&self, Rename { from, .. }: &Rename) -> bool {
        let latest = self.turns.iter().rev().find_map(|turn| turn.files.get(from));
        latest.is_some_and(|entry| entry.deleted)
            || self.pending_changes.values().any(|pending| pending.path == *from)
    }

    pub fn follow_rename(&mut self, rename: &Rename) {
        let renamed = |path: &PathBuf| Some((path.clone(), rename.apply(path)?));
        for turn in &mut self.turns {
            for (old, new) in Vec::from_iter(turn.files.keys().filter_map(renamed)) {
                if !turn.files.contains_key(&new)
                    && let Some(entry) = turn.files.remove(&old)
                {
                    turn.files.insert(new.clone(), entry);
                    self.unwritten.extend([old, new].map(|path| Key::File(turn.id.clone(), path)));
                }
            }
        }
        for (old, new) in Vec::from_iter(self.unsaved.keys().filter_map(renamed)) {
            self.move_unsaved(&old, &new);
        }
    }
}
