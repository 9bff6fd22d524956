//! Takes in what commands have done to files.

use std::path::PathBuf;

use super::chat_ledger::ChatLedger;
use super::pending_change::Origin;
use super::running_command::RunningCommand;
use super::{Ledger, LoadedChat};
use crate::host::{ChatId, TurnId};
use crate::workspace::Transition;

impl Ledger {
    /// Records what commands have changed. `running` is what goes on, and is stored in the same
    /// write. Returns whether all is stored.
    pub fn record_commands(
        &self,
        chat_id: &ChatId,
        changes: &[(Origin, PathBuf, Transition)],
        running: Option<RunningCommand>,
    ) -> bool {
        let mut state = self.state.lock();
        for (origin, path, change) in changes {
            state.record(chat_id, origin, path, change, None);
        }
        if let Some(LoadedChat { chat_ledger, .. }) = state.find(chat_id) {
            chat_ledger.set_command(running);
            if !changes.is_empty() {
                chat_ledger.limit_stored_bytes();
            }
            chat_ledger.prune();
        }
        self.publish(&mut state, false);
        state.find(chat_id).is_some_and(|chat| !chat.is_failing)
    }

    /// A command that an earlier process could not record. `record_commands` settles it.
    pub fn interrupted_command(&self, chat_id: &ChatId) -> Option<RunningCommand> {
        self.read(chat_id, ChatLedger::interrupted_command)?
    }

    pub fn add_saved_during_command(
        &self,
        chat_id: &ChatId,
        turn_id: &TurnId,
        paths: Vec<PathBuf>,
    ) {
        self.update(chat_id, |chat_ledger| chat_ledger.add_saved_during_command(turn_id, paths));
    }

    pub fn note_old_times(
        &self,
        chat_id: &ChatId,
        turn_id: &TurnId,
        times: Vec<(PathBuf, jiff::Timestamp)>,
    ) {
        self.update(chat_id, |chat_ledger| chat_ledger.note_old_times(turn_id, times));
    }
}
