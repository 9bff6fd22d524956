//! The command that is running, and the files as it found them.

use std::path::Path;
use std::sync::Arc;

use super::{Book, Key};
use crate::changes::unfinished::{InterruptedCommand, RunningCommand};
use crate::git::Snapshot;

impl Book {
    pub fn begin_command(&mut self, command: RunningCommand, before: &Arc<Snapshot>) {
        self.running_commands += 1;
        // The earliest baseline also covers the commands that run beside it.
        if self.running_commands == 1 {
            self.command = Some(command);
            self.unwritten.insert(Key::Command);
            self.set_baseline(Some(before.clone()));
        }
    }

    pub fn end_command(&mut self) {
        self.running_commands = self.running_commands.saturating_sub(1);
        if self.running_commands == 0 && self.command.take().is_some() {
            self.unwritten.insert(Key::Command);
        }
    }

    /// Whether files may hold changes that are not recorded yet.
    pub fn has_unrecorded_command(&self) -> bool {
        self.command.is_some()
    }

    pub fn interrupted_command(&self) -> Option<InterruptedCommand> {
        let command = self.command.clone().filter(|_| self.running_commands == 0)?;
        let RunningCommand { origin, repository, process } = command;
        let before = self.baseline.as_deref().cloned();
        Some(InterruptedCommand { origin, repository, process, before })
    }

    /// The baseline stays between commands, so that each stores only what differs from the last.
    pub fn set_baseline(&mut self, new: Option<Arc<Snapshot>>) {
        let old = std::mem::replace(&mut self.baseline, new.clone());
        if old.as_ref().map(Arc::as_ptr) == new.as_ref().map(Arc::as_ptr) {
            return;
        }
        self.unwritten.insert(Key::Baseline);
        let stamp_in = |snapshot: &Option<Arc<Snapshot>>, path: &Path| {
            snapshot.as_ref().and_then(|snapshot| Some(snapshot.dirty.get(path)?.stamp))
        };
        let paths = old.iter().chain(&new).flat_map(|snapshot| snapshot.dirty.keys());
        let differing = paths.filter(|path| stamp_in(&old, path) != stamp_in(&new, path));
        self.unwritten.extend(differing.cloned().map(Key::BaselineFile));
    }
}
