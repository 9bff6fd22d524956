//! Keeps one folder's listing and its backup file in step with the disk.

use std::collections::{BTreeMap, BTreeSet};
use std::io::Read;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Weak};

use anyhow::Result;
use parking_lot::Mutex;
use tokio::runtime::Handle;

use super::backup::{BackupFile, BackupWriter, Content, Record, Stat};
use super::listing::{Difference, Entry, Listing};
use crate::git::index::{self, Index};
use crate::log::LogError;
use crate::sandbox::Sandbox;
use crate::tree::{MAX_COPY_BYTES, MAX_TOTAL_COPY_BYTES, blob};

/// Up to this many bytes, copying tracked files is cheaper than asking git about them.
const CHEAP_COPY_BYTES: u64 = 8 << 20;
/// The backup file is written anew once replaced copies take up this much of it.
const MAX_DEAD_BYTES: u64 = 256 << 20;

/// A path as a snapshot saw it, and where the backup describes it.
#[derive(Clone)]
pub(super) struct Sighting {
    pub stat: Stat,
    pub is_cache: bool,
    pub record: Option<(Arc<BackupFile>, u64)>,
}

/// For each path that has changed since some moment, what it was then.
pub(super) type Changed = Mutex<BTreeMap<PathBuf, Option<Sighting>>>;

/// Every method blocks.
pub(super) struct State {
    top: PathBuf,
    pub listing: Listing,
    /// The file that the entries' records are in.
    pub backup: Option<Arc<BackupFile>>,
    pub writer: Option<BackupWriter>,
    pub subscribers: Vec<Weak<Changed>>,
    /// The recorded paths that have gone, which the backup file has yet to say.
    removed: Vec<PathBuf>,
    budget: CopyBudget,
    /// The files that the budget had no room for, with their sizes.
    over_budget: BTreeSet<(u64, PathBuf)>,
    dead_bytes: u64,
}

impl State {
    pub fn new(top: &Path, listing: Listing) -> Self {
        Self {
            top: top.into(),
            listing,
            backup: None,
            writer: None,
            subscribers: Vec::new(),
            removed: Vec::new(),
            budget: CopyBudget::default(),
            over_budget: BTreeSet::new(),
            dead_bytes: 0,
        }
    }

    /// Finds what has changed, and notes the files that git can give back. It copies nothing.
    pub fn scan(&mut self, sandbox: Option<&Sandbox>) -> Result<()> {
        let is_first = self.listing.is_unscanned();
        // Git reads its index while the folders are walked.
        let reading = (is_first && self.top.join(".git").exists()).then(|| {
            let (top, sandbox) = (self.top.clone(), sandbox.cloned());
            tokio::spawn(async move { Index::read(&top, sandbox.as_ref()).await })
        });
        self.note_differences(Listing::refresh)?;
        if self.dead_bytes > MAX_DEAD_BYTES {
            self.listing.forget_records();
            (self.writer, self.budget, self.dead_bytes) = (None, CopyBudget::default(), 0);
        }
        if let Some(reading) = reading {
            let index = Handle::current().block_on(reading)?;
            self.record_files_stored_in_git(&self.top.clone(), index)?;
        }
        self.find_tracked_files_in_caches(is_first, sandbox)
    }

    /// Makes sure that the backup file can give back every file within the budget.
    pub fn back_up(&mut self, sandbox: Option<&Sandbox>) -> Result<()> {
        self.writer()?;
        self.ask_git_where_that_saves_copies(sandbox)?;
        for path in std::mem::take(&mut self.removed) {
            if self.listing.get(&path).is_none() {
                self.writer()?.append(&Record::new(&path, None), &[])?;
            }
        }
        let mut waiting: Vec<(u64, PathBuf)> = self
            .unrecorded()
            .map(|(folder, entry)| (entry.stat.size, folder.join(&*entry.name)))
            .collect();
        if self.over_budget.first().is_some_and(|(size, _)| self.budget.has_room_for(*size)) {
            waiting.extend(std::mem::take(&mut self.over_budget));
        }
        waiting.sort_by_key(|(size, _)| *size);
        waiting.iter().try_for_each(|(_, path)| self.record_from_disk(path))?;
        self.listing.unrecorded.clear();
        self.writer()?.flush()
    }

    pub fn sighting(&self, path: &Path) -> Option<Sighting> {
        self.listing.get(path).map(|entry| sighting(entry, &self.backup))
    }

    fn note_differences(
        &mut self,
        scan: impl FnOnce(&mut Listing, &mut dyn FnMut(Difference)) -> Result<()>,
    ) -> Result<()> {
        self.subscribers.retain(|subscriber| subscriber.strong_count() > 0);
        let subscribers: Vec<_> = self.subscribers.iter().filter_map(Weak::upgrade).collect();
        scan(&mut self.listing, &mut |(path, old)| {
            for changed in &subscribers {
                let seen = || old.as_ref().map(|entry| sighting(entry, &self.backup));
                changed.lock().entry(path.clone()).or_insert_with(seen);
            }
            let Some(old) = old else { return };
            if old.is_copied {
                self.budget.release(old.stat.size);
                self.dead_bytes += old.stat.size;
            }
            self.removed.push(path);
        })
    }

    fn find_tracked_files_in_caches(
        &mut self,
        is_first: bool,
        sandbox: Option<&Sandbox>,
    ) -> Result<()> {
        let repository_of = |cache: &PathBuf| {
            let mut folders = cache.ancestors().take_while(|folder| folder.starts_with(&self.top));
            folders.find(|folder| folder.join(".git").exists()).map(Path::to_owned)
        };
        let mut repositories: BTreeSet<_> =
            self.listing.new_caches.iter().filter_map(repository_of).collect();
        repositories.retain(|top| !is_first || *top != self.top);
        for top in repositories {
            let files = Handle::current().block_on(index::tracked_files(&top, sandbox));
            for file in files.or_log("cannot ask git what it tracks").unwrap_or_default() {
                self.listing.tracked.add(&top.join(file));
            }
        }
        self.note_differences(Listing::scan_new_caches)
    }

    /// A repository with a `.git` folder of its own is the last resort, because a command that
    /// removes it also removes its objects.
    fn ask_git_where_that_saves_copies(&mut self, sandbox: Option<&Sandbox>) -> Result<()> {
        if self.uncopied_sizes(&self.top).sum::<u64>() <= CHEAP_COPY_BYTES {
            return Ok(());
        }
        let is_tracked = |(folder, entry): &(&PathBuf, &Entry)| {
            self.listing.tracked.contains(&folder.join(&*entry.name))
        };
        let tracked_bytes: u64 =
            self.unrecorded().filter(is_tracked).map(|(_, entry)| entry.stat.size).sum();
        let mut nested = Vec::from_iter(self.listing.repositories.iter().cloned());
        nested.sort_by_key(|top| top.join(".git").is_dir());
        for top in
            (tracked_bytes > CHEAP_COPY_BYTES).then(|| self.top.clone()).into_iter().chain(nested)
        {
            let is_last_resort = top != self.top && top.join(".git").is_dir();
            let is_worth_it = match is_last_resort {
                true => {
                    self.uncopied_sizes(&self.top).sum::<u64>() > MAX_TOTAL_COPY_BYTES
                        || self.uncopied_sizes(&top).any(|size| size > MAX_COPY_BYTES)
                }
                false => self.uncopied_sizes(&top).sum::<u64>() > CHEAP_COPY_BYTES,
            };
            if is_worth_it {
                self.record_files_stored_in_git(
                    &top,
                    Handle::current().block_on(Index::read(&top, sandbox)),
                )?;
            }
        }
        Ok(())
    }

    /// Records the files that are known to equal their blobs. If git fails, they are copied instead.
    fn record_files_stored_in_git(&mut self, top: &Path, index: Result<Index>) -> Result<()> {
        let Some(index) = index.or_log("cannot read git's index") else { return Ok(()) };
        let read_at = index.read_at.as_nanosecond() as i64;
        for file in index.entries() {
            let path = top.join(file.path);
            self.listing.tracked.add(&path);
            let Some(((id, size), entry)) = file.blob.zip(self.listing.get(&path)) else {
                continue;
            };
            let Entry { stat, record, is_racy, .. } = *entry;
            if record == 0
                && stat.is_file()
                && stat.size == size
                && stat.changed < read_at
                && !is_racy
            {
                let git_folder = index.git_folder.as_os_str().as_bytes().into();
                self.record(&path, stat, Content::InGit { git_folder, id: id.into() }, &[])?;
            }
        }
        Ok(())
    }

    fn record_from_disk(&mut self, path: &Path) -> Result<()> {
        let Some(entry) = self.listing.get(path).filter(|entry| !entry.is_copied) else {
            return Ok(());
        };
        let (stat, mut bytes) = (entry.stat, Vec::new());
        let content = match () {
            () if entry.is_cache => Content::Cache,
            () if stat.is_folder() => Content::Folder,
            () if !stat.is_file() => path.read_link().map_or(Content::NotCopied, |target| {
                Content::Link(target.into_os_string().into_vec())
            }),
            () if stat.size > MAX_COPY_BYTES => Content::NotCopied,
            () if !self.budget.admits(stat.size) => {
                self.over_budget.insert((stat.size, path.into()));
                Content::NotCopied
            }
            () => match read_file(path, stat, &mut bytes) {
                Some(length) => Content::Copy(length),
                None => Content::NotCopied,
            },
        };
        let is_copy = matches!(content, Content::Copy(_));
        if !is_copy && self.listing.get(path).is_some_and(|entry| entry.record != 0) {
            return Ok(());
        }
        self.record(path, stat, content, if is_copy { &bytes } else { &[] })
    }

    fn record(&mut self, path: &Path, stat: Stat, content: Content, copy: &[u8]) -> Result<()> {
        let is_copied = matches!(content, Content::Copy(_));
        let record = self.writer()?.append(&Record::new(path, Some((stat, content))), copy)?;
        if let Some(entry) = self.listing.get_mut(path) {
            (entry.record, entry.is_copied) = (record, is_copied);
        }
        if is_copied {
            self.budget.take(stat.size);
        }
        Ok(())
    }

    fn unrecorded(&self) -> impl Iterator<Item = (&PathBuf, &Entry)> {
        self.listing.unrecorded.iter().flat_map(|folder| {
            let entries = self.listing.entries_of(folder).iter();
            entries.filter(|entry| entry.record == 0).map(move |entry| (folder, entry))
        })
    }

    fn uncopied_sizes(&self, below: &Path) -> impl Iterator<Item = u64> {
        let folders =
            self.listing.unrecorded.iter().filter(move |folder| folder.starts_with(below));
        let entries = folders.flat_map(|folder| self.listing.entries_of(folder));
        entries.filter(|entry| entry.record == 0).map(|entry| entry.stat.size)
    }

    fn writer(&mut self) -> Result<&mut BackupWriter> {
        Ok(match &mut self.writer {
            Some(writer) => writer,
            none => {
                let writer = none.insert(BackupWriter::create()?);
                self.backup = Some(writer.file.clone());
                writer
            }
        })
    }
}

fn sighting(entry: &Entry, backup: &Option<Arc<BackupFile>>) -> Sighting {
    let record = backup.clone().zip(Some(entry.record).filter(|offset| *offset != 0));
    Sighting { stat: entry.stat, is_cache: entry.is_cache, record }
}

/// Returns the length. `None` if another file is at `path` by now, perhaps one outside the project.
fn read_file(path: &Path, stat: Stat, bytes: &mut Vec<u8>) -> Option<u64> {
    let file = blob::open(path).ok()?;
    file.metadata().ok().filter(|found| found.ino() == stat.inode)?;
    bytes.reserve(stat.size as usize);
    let length = file.take(MAX_COPY_BYTES + 1).read_to_end(bytes).ok()? as u64;
    (length <= MAX_COPY_BYTES).then_some(length)
}

/// The bytes that are copied, by the power of two of each file's size. Small files come first, so a
/// new one is copied even when larger ones have used the budget up.
#[derive(Default)]
struct CopyBudget([u64; 32]);

impl CopyBudget {
    fn admits(&self, size: u64) -> bool {
        self.0[..=class(size)].iter().sum::<u64>() + size <= MAX_TOTAL_COPY_BYTES
    }

    fn has_room_for(&self, size: u64) -> bool {
        self.0.iter().sum::<u64>() + size + MAX_COPY_BYTES <= MAX_TOTAL_COPY_BYTES
    }

    fn take(&mut self, size: u64) {
        self.0[class(size)] += size;
    }

    fn release(&mut self, size: u64) {
        self.0[class(size)] -= size;
    }
}

fn class(size: u64) -> usize {
    size.max(1).ilog2() as usize
}
