//! A child's private temporary folder.

use std::collections::BTreeSet;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result};
use parking_lot::Mutex;

use crate::log::LogError;

/// bufmate exits without dropping its chats, so `end_all` needs its own list.
static FOLDERS: Mutex<BTreeSet<PathBuf>> = Mutex::new(BTreeSet::new());

/// Removed when dropped, or else when bufmate ends.
pub struct Scratch(PathBuf);

impl Scratch {
    pub fn new(prefix: &str) -> Result<Self> {
        let folder = tempfile::Builder::new()
            .prefix(prefix)
            .permissions(PermissionsExt::from_mode(0o700))
            .tempdir();
        let folder = folder.context("cannot create a temporary folder; check TMPDIR")?.keep();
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

pub(super) fn remove_all() {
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
