//! Every path below one folder as it was last seen, and the scan that finds what differs.

use std::collections::{BTreeSet, HashMap};
use std::ffi::OsStr;
use std::io::ErrorKind;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};

use super::backup::Stat;
use crate::config::dirs;
use crate::os::{Watch, disk, paths};
use crate::tree::classify::{self, TrackedFiles};

/// Each costs about 100 bytes of memory.
const MAX_ENTRIES: usize = 1_000_000;
/// FAT and some network file systems keep times in steps this long.
const COARSE_TICK_NANOSECONDS: i64 = 2_000_000_000;

#[derive(Clone)]
pub(super) struct Entry {
    pub name: Box<OsStr>,
    pub stat: Stat,
    /// Where the backup file describes it; 0 until it does.
    pub record: u64,
    pub is_copied: bool,
    /// A cache folder. Only tracked files are listed below it.
    pub is_cache: bool,
    /// It was written within a clock tick of the scan, so it could change again and keep its `stat`.
    pub is_racy: bool,
}

/// A path whose entry has been added, replaced or removed, with the entry that it had.
pub(super) type Difference = (PathBuf, Option<Entry>);

pub(super) struct Listing {
    top: PathBuf,
    /// The entries of each folder, sorted by name.
    folders: HashMap<PathBuf, Vec<Entry>>,
    count: usize,
    watch: Option<Watch>,
    /// The folders whose changes the watch would not report.
    polled: BTreeSet<PathBuf>,
    /// Git's data for the top, and bufmate's own files.
    excluded: [PathBuf; 3],
    pub tracked: TrackedFiles,
    /// The folders with entries that the backup file lacks.
    pub unrecorded: BTreeSet<PathBuf>,
    /// The cache folders that have not been searched for tracked files yet.
    pub new_caches: Vec<PathBuf>,
    /// The folders below the top that have a `.git`.
    pub repositories: BTreeSet<PathBuf>,
}

impl Listing {
    pub fn new(top: &Path, watch: Option<Watch>) -> Self {
        Self {
            top: top.into(),
            folders: HashMap::new(),
            count: 0,
            watch,
            polled: BTreeSet::new(),
            excluded: [top.join(".git"), top.join(".bufmate/chat"), paths::real(&dirs::state())],
            tracked: TrackedFiles::default(),
            unrecorded: BTreeSet::new(),
            new_caches: Vec::new(),
            repositories: BTreeSet::new(),
        }
    }

    pub fn is_unscanned(&self) -> bool {
        self.folders.is_empty()
    }

    pub fn get(&self, path: &Path) -> Option<&Entry> {
        let entries = self.folders.get(path.parent()?)?;
        Some(&entries[position(entries, path.file_name()?).ok()?])
    }

    pub fn get_mut(&mut self, path: &Path) -> Option<&mut Entry> {
        let entries = self.folders.get_mut(path.parent()?)?;
        let at = position(entries, path.file_name()?).ok()?;
        Some(&mut entries[at])
    }

    pub fn entries_of(&self, folder: &Path) -> &[Entry] {
        self.folders.get(folder).map_or(&[], Vec::as_slice)
    }

    /// Sets or removes one entry, for a listing that is read back from its backup file.
    pub fn restore(&mut self, path: &Path, entry: Option<Entry>) {
        let Some((folder, name)) = path.parent().zip(path.file_name()) else { return };
        if entry.is_some() && self.get(folder).is_some_and(|parent| parent.is_cache) {
            self.tracked.add(path);
        }
        let entries = self.folders.entry(folder.into()).or_default();
        self.count += usize::from(entry.is_some());
        self.count -= match position(entries, name) {
            Ok(at) => entries.splice(at..=at, entry).count(),
            Err(at) => entries.splice(at..at, entry).count(),
        };
    }

    /// Marks every entry as not backed up, for when a new backup file is started.
    pub fn forget_records(&mut self) {
        for entry in self.folders.values_mut().flatten() {
            (entry.record, entry.is_copied) = (0, false);
        }
        self.unrecorded = self.folders.keys().cloned().collect();
    }

    /// Looks at the folders that the watch reports, or at all of them where there is none.
    pub fn refresh(&mut self, note: &mut dyn FnMut(Difference)) -> Result<()> {
        let touched = self.watch.as_mut().and_then(Watch::touched);
        let Some(touched) = touched.filter(|_| !self.is_unscanned()) else {
            return self.scan(&self.top.clone(), true, note);
        };
        let mut folders = self.polled.clone();
        folders.extend(touched.into_iter().map(|touched| touched.folder));
        // A folder comes before those in it, so one that has gone is unknown by its turn.
        for folder in folders {
            if self.folders.contains_key(&folder) {
                self.scan(&folder, false, note)?;
            }
        }
        Ok(())
    }

    /// Lists the tracked files of the caches that were found since the last call.
    pub fn scan_new_caches(&mut self, note: &mut dyn FnMut(Difference)) -> Result<()> {
        for folder in std::mem::take(&mut self.new_caches) {
            if self.tracked.contains(&folder) {
                self.scan(&folder, true, note)?;
            }
        }
        Ok(())
    }

    /// Compares one folder with its entries. New folders in it are scanned too, and with `is_deep`
    /// all of them are.
    fn scan(
        &mut self,
        folder: &Path,
        is_deep: bool,
        note: &mut dyn FnMut(Difference),
    ) -> Result<()> {
        ensure!(self.count <= MAX_ENTRIES, "{} holds over a million files", self.top.display());
        let is_watched = self.watch.as_mut().is_some_and(|watch| watch.add(folder));
        let is_in_cache = self.get(folder).is_some_and(|entry| entry.is_cache);
        let Some((mut entries, has_hard_links)) = self.read(folder, is_in_cache) else {
            return Ok(());
        };
        // A write through a hard link in another folder is reported only there.
        match is_watched && !has_hard_links {
            true => self.polled.remove(folder),
            false => self.polled.insert(folder.into()),
        };
        let earlier = self.folders.remove(folder).unwrap_or_default();
        self.count = self.count + entries.len() - earlier.len();
        let mut subfolders = Vec::new();
        for entry in &mut entries {
            let path = folder.join(&*entry.name);
            let old = position(&earlier, &entry.name).ok().map(|at| &earlier[at]);
            let old_folder = old.filter(|old| old.stat.is_folder());
            if entry.stat.is_folder() {
                let is_known = old_folder.is_some_and(|old| old.stat.inode == entry.stat.inode);
                // A folder keeps its kind, or its files would all seem to come or go.
                entry.is_cache = match old_folder {
                    Some(old) => old.is_cache,
                    None => is_in_cache || is_cache(&path),
                };
                if entry.is_cache && !is_in_cache && !self.folders.contains_key(&path) {
                    self.new_caches.extend(old_folder.is_none().then(|| path.clone()));
                } else if is_deep || !is_known || !self.folders.contains_key(&path) {
                    subfolders.push(path.clone());
                }
            } else if old_folder.is_some() {
                self.remove_below(&path, note);
            }
            if *entry.name == *".git" {
                self.repositories.insert(folder.into());
            }
            match old {
                Some(old) if old.stat == entry.stat && !old.is_racy => entry.clone_from(old),
                _ => {
                    note((path, old.cloned()));
                    if !self.unrecorded.contains(folder) {
                        self.unrecorded.insert(folder.into());
                    }
                }
            }
        }
        for old in earlier.into_iter().filter(|old| position(&entries, &old.name).is_err()) {
            let path = folder.join(&*old.name);
            self.remove_below(&path, note);
            note((path, Some(old)));
        }
        self.folders.insert(folder.into(), entries);
        subfolders.iter().try_for_each(|subfolder| self.scan(subfolder, true, note))
    }

    /// The folder's entries, and whether any has a hard link. `None` if it cannot be read just now.
    fn read(&self, folder: &Path, is_in_cache: bool) -> Option<(Vec<Entry>, bool)> {
        let listed = match folder.read_dir() {
            Err(error) if error.kind() == ErrorKind::NotFound => return Some((Vec::new(), false)),
            listed => listed.ok()?,
        };
        let now = disk::file_clock().as_nanosecond() as i64;
        let excluded = self.excluded.iter().filter(|path| path.parent() == Some(folder));
        let excluded: Vec<&OsStr> = excluded.filter_map(|path| path.file_name()).collect();
        let (mut entries, mut has_hard_links) = (Vec::new(), false);
        for entry in listed.flatten() {
            let name = entry.file_name();
            if excluded.contains(&&*name)
                || name.as_bytes().starts_with(disk::TEMPORARY_PREFIX.as_bytes())
                || is_in_cache && !self.tracked.contains(&entry.path())
            {
                continue;
            }
            let Ok(found) = entry.metadata() else { continue };
            if !(found.is_file() || found.is_dir() || found.is_symlink()) {
                continue;
            }
            has_hard_links |= found.is_file() && found.nlink() > 1;
            let stat = Stat::of(&found);
            let tick = if found.ctime_nsec() == 0 { COARSE_TICK_NANOSECONDS } else { 0 };
            let is_racy = found.is_file() && stat.changed + tick >= now;
            let name = name.into_boxed_os_str();
            entries.push(Entry {
                name,
                stat,
                record: 0,
                is_copied: false,
                is_cache: false,
                is_racy,
            });
        }
        entries.sort_unstable_by(|a, b| a.name.cmp(&b.name));
        entries.shrink_to_fit();
        Some((entries, has_hard_links))
    }

    fn remove_below(&mut self, folder: &Path, note: &mut dyn FnMut(Difference)) {
        let Some(entries) = self.folders.remove(folder) else { return };
        self.count -= entries.len();
        self.polled.remove(folder);
        self.repositories.remove(folder);
        for entry in entries {
            let path = folder.join(&*entry.name);
            self.remove_below(&path, note);
            note((path, Some(entry)));
        }
    }
}

/// A folder that cannot be read is left out like a cache, or its files would later seem new.
fn is_cache(folder: &Path) -> bool {
    let is_unreadable = std::cell::Cell::new(false);
    let exists = |path: &Path| {
        let found = path.try_exists();
        is_unreadable.set(is_unreadable.get() || found.is_err());
        found.unwrap_or(false)
    };
    classify::is_cache_folder(folder, exists) || is_unreadable.get()
}

fn position(entries: &[Entry], name: &OsStr) -> Result<usize, usize> {
    entries.binary_search_by(|entry| (*entry.name).cmp(name))
}
