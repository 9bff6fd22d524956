//! Finds out what commands change on disk, and what those files held before.
//!
//! A snapshot lists every file below a folder with its `stat`, and a watch tells it where to look
//! again. Before a command runs, each file is either known to equal a blob in git, or copied into a
//! backup file, smallest first. Everything here blocks.

mod backup;
mod changes;
mod listing;
mod state;

use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Weak};

use anyhow::{Context, Result};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

pub use backup::remove_backups_of;
use backup::{BackupFile, Content};
use changes::Compared;
pub use changes::DiskChange;
use listing::{Entry, Listing};
use state::{Changed, State};

use super::store::Store;
use crate::config::dirs;
use crate::os::Watch;
use crate::sandbox::Sandbox;

/// Chats share snapshots, because a user has only so many watches.
static SNAPSHOTS: Mutex<Vec<Weak<Snapshot>>> = Mutex::new(Vec::new());

/// Owns what is known of the files below one folder.
pub struct Snapshot {
    top: PathBuf,
    state: Mutex<State>,
}

impl Snapshot {
    pub fn of(top: &Path) -> Arc<Self> {
        let mut all = SNAPSHOTS.lock();
        all.retain(|snapshot| snapshot.strong_count() > 0);
        all.iter().filter_map(Weak::upgrade).find(|known| known.top == top).unwrap_or_else(|| {
            let snapshot = Self::new(top, Listing::new(top, Watch::new(top)));
            all.push(Arc::downgrade(&snapshot));
            snapshot
        })
    }

    fn new(top: &Path, listing: Listing) -> Arc<Self> {
        Arc::new(Self { top: top.into(), state: State::new(top, listing).into() })
    }

    pub fn top(&self) -> &Path {
        &self.top
    }

    /// Lists the files ahead of the first command. Copies wait until a command needs them.
    pub fn prepare(&self, sandbox: Option<&Sandbox>) -> Result<()> {
        let mut state = self.state.lock();
        if state.listing.is_unscanned() { state.scan(sandbox) } else { Ok(()) }
    }
}

/// A moment of a snapshot, against which later changes are found.
pub struct Baseline {
    snapshot: Arc<Snapshot>,
    changed: Arc<Changed>,
    /// The backup file, and the length that it had at that moment.
    backup_end: Option<(Arc<BackupFile>, u64)>,
}

/// A baseline in a form that can be stored, for the process that resumes the chat after a crash.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Checkpoint {
    top: PathBuf,
    /// The name of a hard link to the backup file.
    pub file_name: String,
    length: u64,
}

impl Baseline {
    /// Starts at the files as they are now.
    pub fn start(snapshot: Arc<Snapshot>, sandbox: Option<&Sandbox>) -> Result<Self> {
        let (mut state, changed) = (snapshot.state.lock(), Arc::default());
        state.scan(sandbox)?;
        state.back_up(sandbox)?;
        state.subscribers.push(Arc::downgrade(&changed));
        let backup_end = backup_end(&state);
        drop(state);
        Ok(Self { snapshot, changed, backup_end })
    }

    pub fn top(&self) -> &Path {
        &self.snapshot.top
    }

    /// The baseline of an earlier process, whose `checkpoint` was given `folder`.
    pub fn recover(checkpoint: &Checkpoint, folder: &Path) -> Result<Self> {
        let Checkpoint { top, file_name, length } = checkpoint;
        let mut listing = Listing::new(top, None);
        let backup = BackupFile::replay(&folder.join(file_name), *length, |offset, record| {
            let entry = record.entry.as_ref().map(|(stat, content)| Entry {
                name: record.path().file_name().unwrap_or(OsStr::new("")).into(),
                stat: *stat,
                record: offset,
                is_copied: false,
                is_cache: matches!(content, Content::Cache),
                is_racy: false,
            });
            listing.restore(record.path(), entry);
        });
        let (snapshot, changed) = (Snapshot::new(top, listing), Arc::default());
        let mut state = snapshot.state.lock();
        state.backup = Some(Arc::new(backup.context("its snapshot cannot be read")?));
        state.subscribers.push(Arc::downgrade(&changed));
        drop(state);
        Ok(Self { snapshot, changed, backup_end: None })
    }

    /// Links the backup file into `folder`, so that it outlasts this process.
    pub fn checkpoint(&self, folder: &Path) -> Result<Checkpoint> {
        let (backup, length) = self.backup_end.as_ref().context("nothing has been backed up")?;
        let file_name = backup.path.file_name().unwrap_or_default().to_string_lossy().into_owned();
        let link = folder.join(&file_name);
        if !link.exists() {
            dirs::create_private(folder)?;
            std::fs::hard_link(&backup.path, &link)?;
        }
        Ok(Checkpoint { top: self.snapshot.top.clone(), file_name, length: *length })
    }

    /// Returns what has changed, with its content in `store`, and moves the baseline to now.
    pub fn advance(&mut self, sandbox: Option<&Sandbox>, store: &Store) -> Result<Vec<DiskChange>> {
        let mut state = self.snapshot.state.lock();
        state.scan(sandbox)?;
        // A failed backup is not an error here, because the earlier copies can still restore the
        // changed files.
        let backed_up = state.back_up(sandbox);
        self.backup_end = backed_up.ok().and_then(|()| backup_end(&state));
        let compare = |(path, before): (PathBuf, _)| Compared {
            sides: [before, state.sighting(&path)],
            is_tracked: state.listing.tracked.contains(&path),
            path,
        };
        let compared = std::mem::take(&mut *self.changed.lock()).into_iter().map(compare).collect();
        drop(state);
        Ok(changes::resolve(compared, store))
    }
}

fn backup_end(state: &State) -> Option<(Arc<BackupFile>, u64)> {
    state.writer.as_ref().map(|writer| (writer.file.clone(), writer.length()))
}
