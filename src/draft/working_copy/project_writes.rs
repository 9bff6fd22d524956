//! What is written beneath a private layer, by the user's saves and builds.

use std::collections::{BTreeSet, VecDeque};
use std::path::{Path, PathBuf};

use jiff::Timestamp;

use crate::os::{Watch, disk};
use crate::tree::classify;

/// Whatever rebuilds a cache writes near its top, so the folders further down need no watch.
const WATCHED_FOLDERS_OF_A_CACHE: usize = 500;

pub struct ProjectWrites {
    tops: Vec<WatchedTop>,
    since: Timestamp,
}

struct WatchedTop {
    path: PathBuf,
    watch: Option<Watch>,
    /// The folders that have no watch, and are read at each look.
    polled: BTreeSet<PathBuf>,
}

impl ProjectWrites {
    pub fn new<'a>(tops: impl Iterator<Item = &'a Path>) -> Self {
        let since = disk::file_clock();
        let watch = |path: &Path| {
            let mut top =
                WatchedTop { path: path.into(), watch: Watch::new(path), polled: BTreeSet::new() };
            top.add(path, None, &mut BTreeSet::new());
            top
        };
        Self { tops: tops.map(watch).collect(), since }
    }

    /// The files that have been written or removed since the last call, and some of their folders.
    pub fn take(&mut self) -> BTreeSet<PathBuf> {
        let since = std::mem::replace(&mut self.since, disk::file_clock());
        let mut all = BTreeSet::new();
        for top in &mut self.tops {
            let Some(touched) = top.watch.as_mut().and_then(Watch::touched) else {
                top.add(&top.path.clone(), Some(since), &mut all);
                continue;
            };
            // A new time or link count changes nothing that a command could see.
            let is_write = |path: &Path, is_metadata: bool| !is_metadata || !path.is_dir();
            let paths = touched.into_iter().filter(|it| is_write(&it.path, it.is_metadata));
            let paths: BTreeSet<PathBuf> =
                paths.map(|it| it.path).filter(|path| *path != top.path).collect();
            let polled = top.polled.iter().flat_map(|folder| changed_in(folder, since));
            let paths: BTreeSet<PathBuf> = paths.into_iter().chain(polled).collect();
            let mut folders: Vec<&PathBuf> =
                paths.iter().filter(|path| is_real_folder(path)).collect();
            folders.dedup_by(|inner, outer| inner.starts_with(outer));
            folders.into_iter().for_each(|folder| top.add(folder, Some(since), &mut all));
            all.extend(paths);
        }
        all.retain(|path| !path.iter().any(|name| name == ".bufmate"));
        all
    }
}

impl WatchedTop {
    /// Watches `start` and the folders below it, and notes what has changed there `since`.
    fn add(&mut self, start: &Path, since: Option<Timestamp>, changed: &mut BTreeSet<PathBuf>) {
        let is_cache =
            |folder: &Path| folder != self.path && classify::is_cache_folder(folder, Path::exists);
        let above = start.ancestors().take_while(|folder| folder.starts_with(&self.path));
        let (mut caches, mut sources) = (Vec::new(), Vec::new());
        match above.into_iter().any(is_cache) {
            true => caches.push(start.to_owned()),
            false => sources.push(start.to_owned()),
        }
        while let Some(folder) = sources.pop() {
            if !self.watch.as_mut().is_some_and(|watch| watch.add(&folder)) {
                self.polled.insert(folder.clone());
            }
            changed.extend(since.into_iter().flat_map(|since| changed_in(&folder, since)));
            for subfolder in subfolders(&folder) {
                if is_cache(&subfolder) { &mut caches } else { &mut sources }.push(subfolder);
            }
        }
        for cache in caches {
            let mut waiting = VecDeque::from([cache]);
            for _ in 0..WATCHED_FOLDERS_OF_A_CACHE {
                let Some(folder) = waiting.pop_front() else { break };
                if !self.watch.as_mut().is_some_and(|watch| watch.add(&folder)) {
                    self.polled.insert(folder.clone());
                }
                changed.extend(since.into_iter().flat_map(|since| changed_in(&folder, since)));
                let room = WATCHED_FOLDERS_OF_A_CACHE.saturating_sub(waiting.len());
                waiting.extend(subfolders(&folder).take(room));
            }
        }
    }
}

fn is_real_folder(path: &Path) -> bool {
    !path.ends_with(".git") && path.symlink_metadata().is_ok_and(|found| found.is_dir())
}

fn subfolders(folder: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    let entries = folder.read_dir().into_iter().flatten().flatten();
    let folders = entries.filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_dir()));
    folders.filter(|entry| entry.file_name() != ".git").map(|entry| entry.path())
}

fn changed_in(folder: &Path, since: Timestamp) -> impl Iterator<Item = PathBuf> + use<> {
    let entries = folder.read_dir().into_iter().flatten().flatten();
    let is_later = move |entry: &std::fs::DirEntry| {
        entry.file_name() != ".git"
            && entry.metadata().is_ok_and(|found| disk::Stamp::from(&found).changed_at() >= since)
    };
    entries.filter(is_later).map(|entry| entry.path())
}
