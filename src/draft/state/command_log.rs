//! What has happened in a draft beside its files: which commands ran, and on what text.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::host::TurnId;
use crate::os::disk;
use crate::tree::{Node, Version};

const COMMANDS_KEPT: usize = 20;
const NAMES_KEPT: usize = 10;

#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct CommandLog {
    pub runs: Vec<Run>,
    /// The files on which the runs that are not outdated ran.
    pub files_at_run: FilesAtRun,
    /// Commands whose effect a draft cannot keep.
    pub postponed: Vec<Postponed>,
    /// The first names of what commands made, and the draft has no room for.
    pub dropped: Vec<String>,
    /// A job has changed the draft since the user was last shown it.
    pub has_unseen_changes: bool,
    /// The turn in which an accept began. Some of the draft may be in the project since then.
    pub landing_turn: Option<TurnId>,
    /// A `git stash` has not been popped.
    pub has_stash: bool,
    /// What the model has yet to be told.
    pub notes: Vec<String>,
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Run {
    pub line: String,
    pub outcome: String,
    pub ok: bool,
    /// Why it says nothing of the text as it is now.
    pub outdated: Option<String>,
}

/// The project as a command left it: these files, and the disk as it was at that time.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct FilesAtRun {
    pub files: BTreeMap<PathBuf, Version>,
    pub at: Timestamp,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Postponed {
    pub line: String,
    pub folder: Option<PathBuf>,
    /// Why the command was postponed, such as "a commit does not last in a draft".
    pub why: String,
}

impl FilesAtRun {
    pub fn first_difference(&self, later: &Self) -> Option<PathBuf> {
        let differs = |(path, id): &(&PathBuf, &Version)| match self.files.get(*path) {
            Some(earlier) => earlier != *id,
            None => !self.had_on_disk(path, id),
        };
        later.files.iter().find(differs).map(|(path, _)| path.clone())
    }

    /// Whether the file on disk was already `id` at the time of the run. It is for a path that
    /// `files` does not list.
    pub fn had_on_disk(&self, path: &Path, id: &Version) -> bool {
        disk::stamp(path).is_none_or(|stamp| stamp.changed_at() <= self.at)
            && Node::read(path).is_ok_and(|file| file == *id)
    }
}

impl CommandLog {
    pub fn note_dropped(&mut self, names: impl IntoIterator<Item = String>) {
        let new = names.into_iter().filter(|name| !self.dropped.contains(name));
        self.dropped.extend(Vec::from_iter(new.take(NAMES_KEPT + 1)));
        if self.dropped.len() > NAMES_KEPT {
            self.dropped.splice(NAMES_KEPT.., ["and more".to_owned()]);
        }
    }

    pub fn has_current_runs(&self) -> bool {
        self.runs.iter().any(|run| run.outdated.is_none())
    }

    pub fn outdate(&mut self, why: &str) {
        self.runs.iter_mut().for_each(|run| _ = run.outdated.get_or_insert_with(|| why.into()));
    }

    /// Only the latest run of a command is kept.
    pub fn add_run(&mut self, run: Run) {
        self.runs.retain(|earlier| earlier.line != run.line);
        self.runs.push(run);
        self.runs.drain(..self.runs.len().saturating_sub(COMMANDS_KEPT));
    }

    pub fn postpone(&mut self, command: Postponed) {
        self.postponed
            .retain(|earlier| (&earlier.line, &earlier.folder) != (&command.line, &command.folder));
        self.postponed.push(command);
        self.postponed.drain(..self.postponed.len().saturating_sub(COMMANDS_KEPT));
    }
}
