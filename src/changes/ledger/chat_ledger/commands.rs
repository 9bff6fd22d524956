//! The command that is running, the files that commands have only touched, and those that are staged.

use std::path::PathBuf;

use jiff::Timestamp;

use super::{ChatLedger, Key};
use crate::changes::ledger::running_command::{RunningCommand, StagedFiles};
use crate::host::TurnId;
use crate::tree::write;

impl ChatLedger {
    pub fn set_command(&mut self, command: Option<RunningCommand>) {
        self.command = command;
        self.unwritten.insert(Key::Command);
    }

    /// Whether files may hold changes that are about to be recorded.
    pub fn has_unrecorded_command(&self) -> bool {
        self.command.as_ref().is_some_and(|command| !command.is_job)
    }

    pub fn interrupted_command(&self) -> Option<RunningCommand> {
        self.command.clone().filter(|command| command.process != crate::os::process_mark())
    }

    pub fn note_old_times(
        &mut self,
        turn_id: &TurnId,
        times: impl IntoIterator<Item = (PathBuf, Timestamp)>,
    ) {
        for (path, time) in times {
            if self.old_times.note(turn_id, path, time) {
                self.unwritten.insert(Key::OldTimes);
            }
        }
    }

    pub fn set_staged(&mut self, staged: Option<StagedFiles>) {
        self.staged = staged;
        self.unwritten.insert(Key::Staged);
    }

    /// Only the process that holds the chat's lock may call this.
    pub fn remove_abandoned_staged_files(&mut self) {
        if let Some(StagedFiles { process, folders }) = &self.staged {
            folders.iter().for_each(|folder| write::remove_staged(folder, process));
            self.set_staged(None);
        }
    }
}
