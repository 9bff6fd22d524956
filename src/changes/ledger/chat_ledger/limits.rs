//! Keeps a chat's ledger within its limits.

use std::collections::BTreeSet;

use super::{ChatLedger, Key, TurnRecord};
use crate::host::TurnId;
use crate::tree::Node;

/// How many turns can be undone, and how many reverts redone.
pub const TURNS_KEPT: usize = 50;
/// Older turns are dropped once the files of the newer ones come to this much.
const MAX_STORED_BYTES: u64 = 4 << 30;

impl ChatLedger {
    /// Drops the oldest turns if the files of all come to too much. The latest always stays.
    pub fn limit_stored_bytes(&mut self) {
        let mut total = 0;
        let mut too_old = BTreeSet::new();
        for turn in self.agent_turns() {
            too_old.extend((total > MAX_STORED_BYTES).then(|| turn.id.clone()));
            let nodes =
                turn.files.values().flat_map(|entry| [&entry.before, &entry.after]).flatten();
            total += nodes.filter_map(Node::blob).map(|blob| blob.size()).sum::<u64>();
        }
        for turn_id in too_old {
            if self.turn(&turn_id).is_some_and(|turn| !turn.files.is_empty()) {
                self.remove_entries(|turn, _| *turn == turn_id);
                self.add_gap(
                    &turn_id,
                    "its changes, because later turns have used up the 4 GiB for copies".into(),
                );
            }
        }
    }

    /// Drops what can no longer be undone or redone.
    pub fn prune(&mut self) {
        let reverts = self.turns.iter().rev().filter(|turn| turn.reverts.is_some());
        let reverts: Vec<&TurnRecord> =
            reverts.filter(|turn| !turn.files.is_empty()).take(TURNS_KEPT).collect();
        let is_in_use = |turn: &&TurnRecord| {
            !turn.files.is_empty()
                || !turn.gaps.is_empty()
                || self.pending_changes_of(&turn.id).next().is_some()
                || self.command.iter().any(|command| command.origin.turn_id == turn.id)
                || reverts.iter().any(|revert| revert.reverts.as_ref() == Some(&turn.id))
        };
        let mut wanted: BTreeSet<TurnId> = (self.agent_turns().filter(is_in_use))
            .take(TURNS_KEPT)
            .map(|turn| turn.id.clone())
            .collect();
        for revert in reverts {
            if revert.reverts.iter().any(|target| wanted.contains(target)) {
                wanted.insert(revert.id.clone());
            }
        }
        let dropped: Vec<TurnRecord> =
            self.turns.extract_if(.., |turn| !wanted.contains(&turn.id)).collect();
        for turn in dropped {
            self.drop_pending(|pending| pending.origin.turn_id == turn.id && !pending.is_awaited);
            let files = turn.files.into_keys().map(|path| Key::File(turn.id.clone(), path));
            self.unwritten.extend(files);
            self.unwritten.insert(Key::Turn(turn.id));
        }
    }
}
