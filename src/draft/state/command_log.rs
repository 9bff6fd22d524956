//! What has happened in a draft beside its files: which commands ran, and on what text.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::file::{File, Identity};
use crate::os::disk;

const COMMANDS_KEPT: usize = 20;
const NAMES_KEPT: usize = 10;

#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Log {
    pub runs: Vec<Run>,
    /// The text of the runs that are not outdated.
    pub sight: Sight,
    /// Commands whose effect a draft cannot keep.
    pub postponed: Vec<Postponed>,
    /// The first names of what commands changed, and the draft had no room for.
    pub surplus: Vec<String>,
    /// The first names of what commands changed, and git ignores.
    pub ignored: Vec<String>,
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
pub struct Sight {
    pub files: BTreeMap<PathBuf, Option<Identity>>,
    pub at: Timestamp,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Postponed {
    pub line: String,
    pub folder: Option<PathBuf>,
    /// Such as "a commit does not last in a draft".
    pub why: String,
}

impl Sight {
    pub fn first_difference(&self, later: &Self) -> Option<PathBuf> {
        let differs = |(path, id): &(&PathBuf, &Option<Identity>)| match self.files.get(*path) {
            Some(earlier) => earlier != *id,
            None => !self.had_on_disk(path, id),
        };
        later.files.iter().find(differs).map(|(path, _)| path.clone())
    }

    /// For a file that it does not list.
    pub(super) fn had_on_disk(&self, path: &Path, id: &Option<Identity>) -> bool {
        disk::stamp(path).is_none_or(|stamp| stamp.changed_at() <= self.at)
            && File::at(path).is_ok_and(|file| file.map(|file| file.id.clone()) == *id)
    }
}

impl Log {
    pub fn leave_behind(&mut self, surplus: Vec<String>, ignored: Vec<String>) {
        for (kept, names) in [(&mut self.surplus, surplus), (&mut self.ignored, ignored)] {
            let new: Vec<String> = names
                .into_iter()
                .filter(|name| !kept.contains(name))
                .take(NAMES_KEPT + 1)
                .collect();
            kept.extend(new);
            if kept.len() > NAMES_KEPT {
                kept.splice(NAMES_KEPT.., ["and more".to_owned()]);
            }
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
