//! Where private copies are kept between drafts, and how many.

use std::fs::File;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use anyhow::{Context, Result};

use crate::config::dirs;
use crate::log::LogError;
use crate::os::{beneath, paths};

const MAX_UNUSED_COPIES: usize = 4;
const KEPT_UNUSED: Duration = Duration::from_secs(14 * 24 * 3600);
const LOCK: &str = "lock";
const LOCK_ATTEMPTS: u32 = 4;
const LOCK_RETRY_DELAY: Duration = Duration::from_millis(10);

/// The folder of one copy. No other draft uses it until this is dropped.
pub struct Slot {
    pub folder: PathBuf,
    _lock: File,
}

impl Slot {
    /// The first free one of those for `key`, which may hold an earlier draft's copy.
    pub fn take(key: &str) -> Result<Self> {
        let name = &crate::text::digest(key.as_bytes())[..8];
        for number in 1.. {
            let folder = homes().join(format!("{name}-{number}"));
            let lock = dirs::open_private_log(&folder.join(LOCK))
                .context("bufmate's state folder cannot be written")?;
            // A child that has just been forked holds the lock of the draft that ended a moment ago.
            let is_free = |attempt: u32| {
                std::thread::sleep(LOCK_RETRY_DELAY * attempt);
                lock.try_lock().is_ok()
            };
            if (0..LOCK_ATTEMPTS).any(is_free) && folder.join(LOCK).exists() {
                lock.set_modified(SystemTime::now())?;
                return Ok(Self { folder, _lock: lock });
            }
        }
        unreachable!("some number is free")
    }
}

/// Removes the copies that no draft uses, except the `kept` most recent ones.
pub fn remove_unused(kept: usize) {
    let unused = |entry: std::fs::DirEntry| {
        let lock = File::open(entry.path().join(LOCK)).ok()?;
        Some((lock.metadata().ok()?.modified().ok()?, entry.path(), lock))
    };
    let mut all: Vec<_> =
        homes().read_dir().into_iter().flatten().flatten().filter_map(unused).collect();
    all.sort_by_key(|(used, ..)| std::cmp::Reverse(*used));
    for (at, (used, folder, _lock)) in
        all.into_iter().filter(|(.., lock)| lock.try_lock().is_ok()).enumerate()
    {
        if at >= kept.min(MAX_UNUSED_COPIES)
            || used.elapsed().is_ok_and(|unused| unused > KEPT_UNUSED)
        {
            remove(&folder).or_log("cannot remove a private copy");
        }
    }
}

/// The lock goes last, so that nobody takes a slot that is half removed.
fn remove(folder: &Path) -> std::io::Result<()> {
    let entries = folder.read_dir()?.flatten().filter(|entry| entry.file_name() != LOCK);
    entries.into_iter().try_for_each(|entry| beneath::remove_all(&entry.path()))?;
    beneath::remove_all(folder)
}

fn homes() -> PathBuf {
    paths::real(&dirs::state()).join("copies")
}
