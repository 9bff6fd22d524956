//! Answers a repeated Glob without a walk, where nothing that the last walk relied on has changed.
//!
//! Adding, removing or renaming an entry sets its folder's change time, and no program can set
//! that back. So one look at each folder is enough, and it needs no watches.

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use jiff::{SignedDuration, Timestamp};

use super::left_out::Reason;
use crate::os::disk::{self, Stamp};

/// Past this many paths, remembering them costs more memory than a walk is worth.
const MAX_PATHS: usize = 50_000;
/// The margin for a change time with no fraction, which comes from a file system that counts whole
/// seconds.
const COARSE_TICK: SignedDuration = SignedDuration::from_secs(1);
const MAX_CLOCK_STEP: Duration = Duration::from_millis(5);

/// Everything on disk and in the rules that one walk's result depended on.
pub(super) struct Evidence {
    began: (Timestamp, Instant),
    /// The starts and the ignore files, as they were before they were read.
    pub stamps: Vec<(PathBuf, Option<Stamp>)>,
    pub folders: Vec<PathBuf>,
    /// Each link, and whether it led to a folder.
    pub links: Vec<(PathBuf, bool)>,
    /// What the rules said of each path that they were asked about.
    pub verdicts: Vec<(PathBuf, Option<Reason>)>,
}

impl Evidence {
    pub fn begin() -> Self {
        let began = (disk::file_clock(), Instant::now());
        Self { began, stamps: vec![], folders: vec![], links: vec![], verdicts: vec![] }
    }

    pub fn note_stamp(&mut self, path: PathBuf) {
        let stamp = disk::stamp(&path);
        self.stamps.push((path, stamp));
    }

    pub fn is_too_large(&self) -> bool {
        self.folders.len() + self.links.len() + self.verdicts.len() > MAX_PATHS
    }

    /// Whether a new walk from `start` would give the same result.
    pub fn still_holds(&self, start: &Path, guard: impl Fn(&Path) -> Option<Reason>) -> bool {
        let (began, instant) = self.began;
        let has_gone_back = disk::file_clock().duration_since(began)
            < SignedDuration::try_from(instant.elapsed().saturating_sub(MAX_CLOCK_STEP))
                .unwrap_or(SignedDuration::MAX);
        let is_older = |stamp: &Stamp| {
            let changed = stamp.changed_at();
            let tick =
                if changed.subsec_nanosecond() == 0 { COARSE_TICK } else { SignedDuration::ZERO };
            began.duration_since(changed) > tick
        };
        let device = start.metadata().map(|folder| folder.dev()).ok();
        let is_unchanged = |folder: &PathBuf| {
            let now = folder.metadata();
            now.is_ok_and(|now| Some(now.dev()) == device && is_older(&Stamp::from(&now)))
        };
        let (first, second) = self.folders.split_at(self.folders.len() / 2);
        !has_gone_back
            && crate::os::is_local(start)
            && self
                .stamps
                .iter()
                .all(|(path, was)| disk::stamp(path) == *was && was.iter().all(is_older))
            && self.links.iter().all(|(link, was_folder)| link.is_dir() == *was_folder)
            && self.verdicts.iter().all(|(path, verdict)| guard(path) == *verdict)
            && std::thread::scope(|scope| {
                let other_half = scope.spawn(|| second.iter().all(is_unchanged));
                first.iter().all(is_unchanged) && other_half.join().unwrap_or(false)
            })
    }
}
