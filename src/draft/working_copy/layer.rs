//! What is known of a private layer's content: the files that it shows, and the caches in it.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Weak};
use std::time::SystemTime;

use jiff::Timestamp;

use super::classifier::Classifier;
use super::git_state::GitState;
use super::project_writes::ProjectWrites;
use crate::draft::state::Draft;
use crate::os::disk::Stamp;
use crate::sandbox::{Mount, PrivateLayer, Sandbox, Written};
use crate::tree::Version;
use crate::tree::classify::TrackedFiles;
use crate::workspace::{CommandOutput, Revision};

/// Owns one private layer. `checkout.rs` writes the draft into it, and `snapshot.rs` reads it back.
pub(super) struct Layer {
    pub draft: Arc<Draft>,
    pub private: Arc<PrivateLayer>,
    pub roots: Vec<PathBuf>,
    pub sandbox: Sandbox,
    pub tracked: TrackedFiles,
    /// Alive while a command or a job runs.
    pub mount: Weak<Mount>,
    /// Every path outside the caches that the private layer has a copy of, or has removed. Never remove
    /// an entry: the lower file's older mtime would make builds skip it.
    pub shown: BTreeMap<PathBuf, Shown>,
    /// Counts the changes to the source files in `shown`.
    pub generation: u64,
    pub runs_begun: u64,
    pub shown_at: Timestamp,
    /// The revision of the draft that was checked out then.
    pub draft_revision: Option<u64>,
    /// The text of each open file at that time.
    pub open_texts: HashMap<PathBuf, ropey::Rope>,
    /// The caches, and the folders outside the project, that commands have written to.
    pub caches: BTreeSet<PathBuf>,
    /// The new generated files that the draft has no room for.
    pub oversized: BTreeSet<PathBuf>,
    /// The project's folders that the private layer hides, and whose files the draft has taken up as
    /// deleted. What the user puts there later is not.
    pub hidden_folders: BTreeSet<PathBuf>,
    /// The latest snapshot could not be stored, so the draft lacks some of the private layer's changes.
    pub is_ahead_of_draft: bool,
    pub has_ended: bool,
    pub project_writes: ProjectWrites,
    /// Written beneath the private layer since `shown_at`.
    pub touched: BTreeSet<PathBuf>,
    pub git: GitState,
    /// The names in `/tmp` that checks have made themselves.
    pub temporary_files_of_checks: BTreeSet<OsString>,
}

#[derive(Default)]
pub(super) struct Shown {
    pub version: Version,
    /// The stamp of the private layer's copy, if that copy is a file or a link.
    pub stamp: Option<Stamp>,
    /// The revision of the draft's version when it was last compared with the private layer's copy.
    pub revision: Option<Revision>,
    /// The latest modification time that it has had.
    pub modified: Option<SystemTime>,
    /// Whether the file needs a fresh modification time. A command wrote it with a time that a
    /// build may already have seen.
    pub needs_new_time: bool,
    pub is_generated: bool,
}

impl Layer {
    pub fn classifier(&self) -> Classifier<'_> {
        Classifier::new(&self.roots, &self.private, &self.tracked)
    }

    pub fn stamp(&self, path: &Path) -> Option<Stamp> {
        match self.private.written(path)? {
            Written::File(file) => Some(Stamp::from(&file)),
            Written::Folder(_) | Written::Removal => None,
        }
    }

    pub fn look_beneath(&mut self) {
        self.touched.append(&mut self.project_writes.take());
    }

    /// Lets the tools read what is in the private layer and not in the draft.
    pub fn publish(&self) {
        let paths = self.caches.union(&self.oversized).cloned().collect();
        self.draft.set_command_output(Some(CommandOutput { private: self.private.clone(), paths }));
    }
}
