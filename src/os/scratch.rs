//! A child's private temporary folder.

use std::collections::BTreeSet;
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result};
use parking_lot::Mutex;

use super::{paths, process_tree};
use crate::log::LogError;

/// bufmate exits without dropping its chats, so `end_all` needs its own list.
static FOLDERS: Mutex<BTreeSet<PathBuf>> = Mutex::new(BTreeSet::new());

/// Removed when dropped, or else when bufmate ends.
pub struct Scratch(PathBuf);

impl Scratch {
    pub fn new() -> Result<Self> {
        Self::at(unused_path())
    }

    pub fn at(folder: PathBuf) -> Result<Self> {
        let created = std::fs::DirBuilder::new().mode(0o700).create(&folder);
        created.context("cannot create a temporary folder; check TMPDIR")?;
        FOLDERS.lock().insert(folder.clone());
        Ok(Self(folder))
    }

    pub fn path(&self) -> &Path {
        &self.0
    }
}

impl Drop for Scratch {
    fn drop(&mut self) {
        let mut folders = FOLDERS.lock();
        if folders.remove(&self.0) {
            remove(&self.0);
        }
    }
}

/// The name is short, because the path of a socket in it may have only 108 bytes.
pub fn unused_path() -> PathBuf {
    let name = format!("{}{:08x}", prefix(process_tree::process_mark()), fastrand::u32(..));
    paths::real(&std::env::temp_dir()).join(name)
}

fn prefix(mark: &str) -> String {
    format!("bufmate-{mark:.8}-")
}

/// Removes the folders of a process that was killed.
pub fn remove_left_by(mark: &str) {
    let entries = std::env::temp_dir().read_dir().into_iter().flatten().flatten();
    let left =
        entries.filter(|entry| entry.file_name().to_string_lossy().starts_with(&prefix(mark)));
    left.for_each(|entry| remove(&entry.path()));
}

/// Whether `real` is in one of this process's folders.
pub fn holds(real: &Path) -> bool {
    FOLDERS.lock().iter().any(|folder| real.starts_with(folder))
}

pub fn remove_all() {
    std::mem::take(&mut *FOLDERS.lock()).iter().for_each(|folder| remove(folder));
}

/// A process that was just killed may still finish a write.
fn remove(folder: &Path) {
    for _ in 0..10 {
        if std::fs::remove_dir_all(folder).is_ok() || !folder.exists() {
            return;
        }
        std::thread::sleep(Duration::from_millis(20));
    }
    std::fs::remove_dir_all(folder).or_log("cannot remove a temporary folder");
}
