//! A private layer over the folders that commands may write. It takes all that they write there,
//! and the folders themselves stay as they are.

use std::fs::{self, File};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};

use super::mount::{Mount, Stack, Surroundings};
use crate::config::dirs;
use crate::log::LogError;
use crate::os::beneath;
use crate::os::paths;

const LOCK: &str = "lock";
/// The folders in the state folder that hold the layers over projects, and those over package caches.
const PROJECT_LAYERS: &str = "layers";
const CACHE_LAYERS: &str = "cache-layers";

/// Its files are removed with it, or else by the next process that finds them unlocked.
pub struct Overlay {
    home: PathBuf,
    _lock: File,
    folders: Vec<PathBuf>,
}

impl Overlay {
    /// None of `folders` lies in another.
    pub fn new(folders: &[PathBuf]) -> Result<Self> {
        Self::kept_in(&state().join(PROJECT_LAYERS), folders)
    }

    pub(super) fn over_caches(folders: &[PathBuf]) -> Result<Self> {
        Self::kept_in(&state().join(CACHE_LAYERS), folders)
    }

    fn kept_in(homes: &Path, folders: &[PathBuf]) -> Result<Self> {
        folders.iter().try_for_each(|folder| ensure_coverable(folder))?;
        remove_abandoned();
        dirs::create_private(homes).context("bufmate's state folder cannot be written")?;
        // Under its final name it is always locked.
        let new = tempfile::Builder::new().prefix(".").tempdir_in(homes)?;
        let lock = File::create(new.path().join(LOCK))?;
        lock.lock()?;
        let home = homes.join(format!("{:016x}", fastrand::u64(..)));
        fs::rename(new.path(), &home)?;
        let overlay = Self { home, _lock: lock, folders: folders.to_vec() };
        for (folder, upper) in overlay.uppers() {
            fs::create_dir(&upper)?;
            fs::set_permissions(&upper, folder.metadata()?.permissions())?;
        }
        Ok(overlay)
    }

    pub fn folders(&self) -> impl Iterator<Item = &Path> {
        self.folders.iter().map(PathBuf::as_path)
    }

    /// Each covered folder, with the folder that takes its writes.
    pub fn uppers(&self) -> impl Iterator<Item = (&Path, PathBuf)> {
        self.folders().zip(0..).map(|(folder, number)| (folder, self.upper(number)))
    }

    pub fn mount(&self, within: &Surroundings) -> Result<Mount> {
        // A volatile mount leaves a mark there that refuses the next one.
        let work = self.home.join("work");
        beneath::remove_all(&work)?;
        let stack = |(folder, number): (_, usize)| {
            let work = work.join(number.to_string());
            fs::create_dir_all(&work).map(|()| Stack { folder, upper: self.upper(number), work })
        };
        let stacks = self.folders().zip(0..).map(stack).collect::<Result<Vec<_>, _>>()?;
        Mount::new(&stacks, within)
    }

    fn upper(&self, number: usize) -> PathBuf {
        self.home.join(number.to_string())
    }
}

impl Drop for Overlay {
    fn drop(&mut self) {
        beneath::remove_all(&self.home).or_log("cannot remove an overlay's files");
    }
}

fn state() -> PathBuf {
    paths::real(&dirs::state())
}

/// Removes the layers of processes that have ended.
pub fn remove_abandoned() {
    let entries = [PROJECT_LAYERS, CACHE_LAYERS]
        .into_iter()
        .flat_map(|name| state().join(name).read_dir())
        .flatten()
        .flatten();
    let named = entries.filter(|entry| !entry.file_name().to_string_lossy().starts_with('.'));
    for home in named.map(|entry| entry.path()) {
        if File::open(home.join(LOCK)).map_or(true, |lock| lock.try_lock().is_ok()) {
            beneath::remove_all(&home).or_log("cannot remove an abandoned layer");
        }
    }
}

/// Whether the layer itself would lie in `folder`.
pub fn would_hold_itself(folder: &Path) -> bool {
    state().starts_with(folder)
}

pub(super) fn ensure_coverable(folder: &Path) -> Result<()> {
    let name = folder.display();
    ensure!(!would_hold_itself(folder), "bufmate's state folder lies in {name}");
    // SAFETY: neither call can fail.
    let (user, group) = unsafe { (libc::geteuid(), libc::getegid()) };
    let found = folder.metadata()?;
    ensure!(
        user == 0 || (found.uid(), found.gid()) == (user, group),
        "{name} belongs to another user or group than your own"
    );
    let table = fs::read_to_string("/proc/self/mountinfo").unwrap_or_default();
    let points = table.lines().filter_map(|line| line.split(' ').nth(4));
    for point in points.map(|point| PathBuf::from(point.replace("\\040", " "))) {
        if point != folder && point.starts_with(folder) {
            bail!(
                "an overlay would hide {}, where another file system is mounted",
                point.display()
            );
        }
    }
    Ok(())
}

#[cfg(linux_kernel)]
pub(super) fn is_opaque(folder: &Path) -> bool {
    use std::os::unix::ffi::OsStrExt;
    let Ok(folder) = std::ffi::CString::new(folder.as_os_str().as_bytes()) else { return false };
    let (name, mut value) = (c"user.overlay.opaque", 0u8);
    // SAFETY: both strings end in a NUL, and `value` has room for the one byte that is asked for.
    unsafe { libc::lgetxattr(folder.as_ptr(), name.as_ptr(), (&raw mut value).cast(), 1) };
    value == b'y'
}

#[cfg(not(linux_kernel))]
pub(super) fn is_opaque(_: &Path) -> bool {
    false
}
