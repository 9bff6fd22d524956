//! Lets a file's records follow it when the user renames it.

use std::path::{Path, PathBuf};

use super::{ChatLedger, Key};
use crate::os::disk;
use crate::workspace::{Rename, Workspace};

impl ChatLedger {
    /// Whether the rename is one that this chat made, or is making.
    pub fn has_made(&self, Rename { from, .. }: &Rename) -> bool {
        let latest = self.turns.iter().rev().find_map(|turn| turn.files.get(from));
        latest.is_some_and(|entry| entry.deleted)
            || self.pending_changes.values().any(|pending| pending.path == *from)
    }

    /// If a file still has the old name, as after "save as", only work that it lacks follows.
    pub fn follow_rename(&mut self, rename: &Rename, workspace: &Workspace) {
        let renamed = |path: &PathBuf| Some((path.clone(), rename.apply(path)?));
        let is_gone = !rename.from.exists();
        let texts = |old: &Path, new: &Path| {
            Some((disk::read_text(old).ok()??.text, workspace.read(new).ok()??))
        };
        for turn in &mut self.turns {
            for (old, new) in Vec::from_iter(turn.files.keys().filter_map(renamed)) {
                let is_only_in_new =
                    |(left, now): (String, String)| turn.files[&old].is_only_in(&now, &left);
                if !turn.files.contains_key(&new)
                    && (is_gone || texts(&old, &new).is_some_and(is_only_in_new))
                    && let Some(entry) = turn.files.remove(&old)
                {
                    turn.files.insert(new.clone(), entry);
                    self.unwritten.extend([old, new].map(|path| Key::File(turn.id.clone(), path)));
                }
            }
        }
        for (old, new) in Vec::from_iter(self.unsaved.keys().filter_map(renamed)) {
            let stands_in = |(_, now): (String, String)| {
                !self.unsaved[&old].tracked.locate(now.as_str()).is_empty()
            };
            if is_gone || texts(&old, &new).is_some_and(stands_in) {
                self.move_unsaved(&old, &new);
            }
        }
    }
}
