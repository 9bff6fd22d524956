//! Records that a turn's changes were taken out, or put back.

use std::collections::BTreeSet;
use std::path::Path;

use super::{ChatLedger, Key};
use crate::changes::ledger::file_record::HunkFingerprint;
use crate::changes::ledger::pending_change::Origin;
use crate::host::TurnId;
use crate::workspace::Transition;

impl ChatLedger {
    pub(super) fn record_revert(
        &mut self,
        origin: &Origin,
        of: &TurnId,
        path: &Path,
        change: &Transition,
        hunks: &[usize],
    ) {
        let Some(entry) = self.entry_mut(of, path) else { return };
        let earlier = entry.clone();
        let taken_out = entry.take_out(path, change, hunks);
        self.refuse(taken_out);
        self.taken_back.insert(path.to_owned());
        self.turn_or_new(&origin.turn_id).reverts = Some(of.clone());
        let revert = self.entry_for(origin, path, change);
        revert.record(change, true);
        revert.by_command = earlier.by_command;
        revert.reverted.get_or_insert(Box::new(earlier));
    }

    pub(super) fn record_redo(
        &mut self,
        of: &TurnId,
        path: &Path,
        change: &Transition,
        hunks: &[usize],
    ) {
        let target = self.turn(of).and_then(|turn| turn.reverts.clone());
        let Some(revert) = self.entry_mut(of, path) else { return };
        revert.take_out(path, change, hunks);
        let earlier = revert.reverted.clone();
        if revert.is_spent() {
            self.remove_entry(of, path);
        }
        self.taken_back.remove(path);
        if let (Some(target), Some(mut earlier)) = (target, earlier) {
            earlier.has_reached_buffer &= change.in_buffer;
            self.allow_again(earlier.fingerprints(path));
            self.turn_or_new(&target).files.insert(path.to_owned(), *earlier);
            self.unwritten.insert(Key::File(target, path.to_owned()));
        }
    }

    /// Gives a turn its changes back where the latest revert has been undone in the editor, or was
    /// never saved. `read` gives a file's text, if that can be trusted.
    pub fn notice_undone_revert(&mut self, read: impl Fn(&Path) -> Option<String>) {
        let Some(revert) = self.latest_revert().cloned() else { return };
        for (path, entry) in
            revert.files.iter().filter(|(_, entry)| !entry.created && !entry.deleted)
        {
            let Some(earlier) = entry.reverted.as_ref().filter(|_| entry.follows_text) else {
                continue;
            };
            let Some(text) = read(path) else { continue };
            let mut earlier = earlier.clone();
            earlier.follow_text();
            let is_back = entry.tracked.locate(&text).is_empty()
                && earlier.tracked.locate(&text).iter().any(|hunk| !hunk.mixed);
            let known: BTreeSet<HunkFingerprint> = earlier.fingerprints(path).collect();
            let now = revert.reverts.as_ref().and_then(|target| self.entry(target, path));
            let has_grown =
                now.is_some_and(|now| now.fingerprints(path).any(|hunk| !known.contains(&hunk)));
            if is_back && !has_grown {
                let change = Transition {
                    before: Some(text.as_str().into()),
                    after: Some(text.into()),
                    ..Transition::default()
                };
                self.record_redo(&revert.id, path, &change, &[]);
            }
        }
    }
}
