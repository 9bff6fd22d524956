//! A private layer over the folders that commands may write. It takes all that they write there,
//! and the folders themselves stay as they are.

use std::fs::{self, File, Metadata};
use std::os::unix::fs::{FileTypeExt, MetadataExt};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};

use super::mount::{Mount, Stack, Surroundings};
use crate::config::dirs;
use crate::log::LogError;
use crate::os::beneath::{self, Folder, Parents, Place};
use crate::os::{disk, paths};

const LOCK: &str = "lock";
/// The folders in the state folder that hold the layers over projects, and those over package caches.
const PROJECT_LAYERS: &str = "layers";
const CACHE_LAYERS: &str = "cache-layers";

/// Its files are removed with it, or else by the next process that finds them unlocked.
pub struct Overlay {
    home: PathBuf,
    _lock: File,
    /// Each covered folder, and the folder that takes its writes.
    covered: Vec<(PathBuf, Folder)>,
}

/// What the layer has under a name.
pub enum Written {
    /// A file or a link.
    File(Metadata),
    Folder(Metadata),
    /// What lay beneath has been removed.
    Removal,
}

/// An open folder of the layer. A walk that goes on from here need not start at the top again.
pub struct WrittenFolder {
    /// The path at which commands see it.
    path: PathBuf,
    open: Folder,
}

impl WrittenFolder {
    pub fn entries(&self) -> Vec<(PathBuf, Written)> {
        let entries = self.open.path().read_dir().into_iter().flatten().flatten();
        let describe = |entry: fs::DirEntry| {
            Some((self.path.join(entry.file_name()), classify(entry.metadata().ok()?)))
        };
        entries.filter_map(describe).collect()
    }

    /// When one of its `entries` was last changed, or removed.
    pub fn changed_at(&self, entry: &Path) -> Option<jiff::Timestamp> {
        Some(disk::own_stamp(&self.open.path().join(entry.file_name()?))?.changed_at())
    }

    /// `entry` is one of its `entries`.
    pub fn open(&self, entry: &Path) -> Option<Self> {
        let open = Folder::open(&self.open.path().join(entry.file_name()?)).ok()?;
        Some(Self { path: entry.into(), open })
    }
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
        let mut overlay = Self { home, _lock: lock, covered: Vec::new() };
        for (folder, number) in folders.iter().zip(0..) {
            let upper = overlay.upper(number);
            fs::create_dir(&upper)?;
            fs::set_permissions(&upper, folder.metadata()?.permissions())?;
            overlay.covered.push((folder.clone(), Folder::open(&upper)?));
        }
        Ok(overlay)
    }

    pub fn folders(&self) -> impl Iterator<Item = &Path> {
        self.covered.iter().map(|(folder, _)| folder.as_path())
    }

    /// The kernel may miss what changes beneath a mount, so each command that can gets a new one.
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

    /// Where the layer keeps `path`. `None` if it has nothing in that path's folder.
    pub fn place(&self, path: &Path) -> Option<Place> {
        self.covered.iter().find_map(|(folder, upper)| {
            upper.place(path.strip_prefix(folder).ok()?, Parents::MustExist).ok()
        })
    }

    pub fn written(&self, path: &Path) -> Option<Written> {
        self.place(path)?.symlink_metadata().ok().map(classify)
    }

    pub fn open(&self, folder: &Path) -> Option<WrittenFolder> {
        Some(WrittenFolder { path: folder.into(), open: Folder::open(&self.place(folder)?).ok()? })
    }

    pub fn entries(&self, folder: &Path) -> Vec<(PathBuf, Written)> {
        self.open(folder).map(|folder| folder.entries()).unwrap_or_default()
    }

    /// Whether `visit` returned `true` for any file below `folder`.
    pub fn any_file(&self, folder: &Path, visit: &mut dyn FnMut(&Path, &Metadata) -> bool) -> bool {
        self.entries(folder).into_iter().any(|(path, written)| match written {
            Written::File(file) => visit(&path, &file),
            Written::Folder(_) => self.any_file(&path, visit),
            Written::Removal => false,
        })
    }

    /// Whether `folder` was removed and made again, so that nothing beneath it shows.
    pub fn is_replaced(&self, folder: &Path) -> bool {
        self.place(folder).is_some_and(|place| is_opaque(&place))
    }

    /// Lets what lies beneath `path` show again. Only while nothing is mounted.
    pub fn forget(&self, path: &Path) -> Result<()> {
        if self.folders().any(|folder| folder == path) {
            return self.entries(path).iter().try_for_each(|(entry, _)| self.forget(entry));
        }
        Ok(self.place(path).map_or(Ok(()), |place| beneath::remove_all(&place))?)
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

fn classify(file: Metadata) -> Written {
    match file.file_type() {
        kind if kind.is_dir() => Written::Folder(file),
        kind if kind.is_char_device() => Written::Removal,
        _ => Written::File(file),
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
fn is_opaque(folder: &Path) -> bool {
    use std::os::unix::ffi::OsStrExt;
    let Ok(folder) = std::ffi::CString::new(folder.as_os_str().as_bytes()) else { return false };
    let (name, mut value) = (c"user.overlay.opaque", 0u8);
    // SAFETY: both strings end in a NUL, and `value` has room for the one byte that is asked for.
    unsafe { libc::lgetxattr(folder.as_ptr(), name.as_ptr(), (&raw mut value).cast(), 1) };
    value == b'y'
}

#[cfg(not(linux_kernel))]
fn is_opaque(_: &Path) -> bool {
    false
}
