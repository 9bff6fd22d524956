//! What each turn changed, for review and revert.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use crate::text::tracked::{Hunk, Tracked};

/// How many turns can be reverted. Each holds one copy of every file that it changed.
pub const TURNS_KEPT: usize = 50;

/// One landed change. `None` is an absent file.
pub struct Entry<'a> {
    pub turn_id: &'a str,
    pub path: &'a Path,
    pub before: Option<&'a str>,
    pub after: Option<&'a str>,
    /// The user saw and approved it before it landed.
    pub reviewed: bool,
}

#[derive(Clone)]
pub struct FileChanges {
    pub turn_id: String,
    pub path: PathBuf,
    pub tracked: Tracked,
    pub created: bool,
    pub deleted: bool,
    /// The hunks that need no more review.
    pub kept: HashSet<usize>,
}

impl FileChanges {
    pub fn unreviewed(&self, current: &str) -> Vec<Hunk> {
        let mut hunks = self.tracked.locate(current);
        hunks.retain(|hunk| !self.kept.contains(&hunk.id));
        hunks
    }
}

#[derive(Default)]
pub struct Journal {
    /// Oldest turn first.
    files: Vec<FileChanges>,
    /// What cannot be restored, by turn.
    gaps: Vec<(String, String)>,
}

impl Journal {
    pub fn record(&mut self, entry: &Entry) {
        let known = self
            .files
            .iter()
            .rposition(|file| file.turn_id == entry.turn_id && file.path == entry.path);
        let at = known.unwrap_or_else(|| {
            self.files.push(FileChanges {
                turn_id: entry.turn_id.to_owned(),
                path: entry.path.to_owned(),
                tracked: Tracked::default(),
                created: entry.before.is_none(),
                deleted: false,
                kept: HashSet::new(),
            });
            self.files.len() - 1
        });
        let file = &mut self.files[at];
        let earlier: HashSet<(usize, String)> =
            file.tracked.made().map(|(id, _, new)| (id, new.to_owned())).collect();
        file.tracked.record(entry.before.unwrap_or_default(), entry.after.unwrap_or_default());
        file.deleted = entry.after.is_none();
        for (id, _, new) in file.tracked.made() {
            match (earlier.contains(&(id, new.to_owned())), entry.reviewed) {
                (true, _) => {}
                (false, true) => drop(file.kept.insert(id)),
                (false, false) => drop(file.kept.remove(&id)),
            }
        }
        let turns: Vec<&[FileChanges]> =
            self.files.chunk_by(|a, b| a.turn_id == b.turn_id).collect();
        if turns.len() > TURNS_KEPT {
            let oldest = turns[0].len();
            self.files.drain(..oldest);
        }
    }

    /// The latest turn that changed something and has not been reverted.
    pub fn latest_turn(&self) -> Option<&str> {
        self.files.last().map(|file| file.turn_id.as_str())
    }

    pub fn latest_gap(&self) -> Option<&str> {
        self.gaps.last().map(|(turn_id, _)| turn_id.as_str())
    }

    /// The files of the latest turn that have hunks which the user has not seen.
    pub fn awaiting_review(&self) -> impl Iterator<Item = &FileChanges> {
        let of_latest =
            self.files.iter().filter(|file| Some(file.turn_id.as_str()) == self.latest_turn());
        of_latest.filter(|file| file.tracked.made().any(|(id, ..)| !file.kept.contains(&id)))
    }

    pub fn of_turn(&self, turn_id: &str) -> Vec<FileChanges> {
        self.files.iter().filter(|file| file.turn_id == turn_id).cloned().collect()
    }

    pub fn files(&self) -> &[FileChanges] {
        &self.files
    }

    pub fn keep(&mut self, turn_id: &str, path: &Path, hunk_id: usize) {
        for file in
            self.files.iter_mut().filter(|file| file.turn_id == turn_id && file.path == path)
        {
            file.kept.insert(hunk_id);
        }
    }

    /// Whether it is news.
    pub fn add_gap(&mut self, turn_id: &str, what: &str) -> bool {
        let is_new = !self.gaps(turn_id).iter().any(|known| known == what);
        if is_new {
            self.gaps.push((turn_id.to_owned(), what.to_owned()));
        }
        is_new
    }

    pub fn gaps(&self, turn_id: &str) -> Vec<String> {
        self.gaps.iter().filter(|(turn, _)| turn == turn_id).map(|(_, what)| what.clone()).collect()
    }

    pub fn forget_below(&mut self, folder: &Path) {
        self.files.retain(|file| !file.path.starts_with(folder));
    }

    pub fn forget(&mut self, turn_id: &str) {
        self.files.retain(|file| file.turn_id != turn_id);
        self.gaps.retain(|(turn, _)| turn != turn_id);
    }
}
