//! Reaches files below a folder without following any link.
//!
//! A sandboxed command can put a link wherever it may write, also while bufmate is looking. To
//! follow one would read or write outside the sandbox on that command's behalf.

use std::fs::{self, File, OpenOptions};
use std::io::{self, ErrorKind};
use std::os::fd::AsRawFd;
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Component, Path, PathBuf};

/// An open folder.
pub struct Folder(File, PathBuf);

/// A name in an open folder. As a path, only its last part can be a link.
pub struct Place {
    _folder: Folder,
    path: PathBuf,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Parents {
    MustExist,
    AreCreated,
}

impl Folder {
    pub fn open(path: &Path) -> io::Result<Self> {
        let flags = libc::O_DIRECTORY | libc::O_NOFOLLOW;
        let file = OpenOptions::new().read(true).custom_flags(flags).open(path)?;
        Ok(Self(file, if cfg!(linux_kernel) { PathBuf::new() } else { path.into() }))
    }

    /// Valid for as long as this is open. Without `/proc` it is the path that was opened, which a link
    /// could replace at the same moment.
    pub fn path(&self) -> PathBuf {
        match cfg!(linux_kernel) {
            true => PathBuf::from(format!("/proc/self/fd/{}/.", self.0.as_raw_fd())),
            false => self.1.clone(),
        }
    }

    pub fn place(&self, below: &Path, parents: Parents) -> io::Result<Place> {
        let mut names = below.components().filter_map(|part| match part {
            Component::Normal(name) => Some(name),
            _ => None,
        });
        let name = names.next_back().unwrap_or_default();
        let mut folder = Self(self.0.try_clone()?, self.1.clone());
        for name in names {
            let next = folder.path().join(name);
            folder = match Self::open(&next) {
                Err(error)
                    if error.kind() == ErrorKind::NotFound && parents == Parents::AreCreated =>
                {
                    fs::create_dir(&next).and_then(|()| Self::open(&next))?
                }
                opened => opened?,
            };
        }
        Ok(Place { path: folder.path().join(name), _folder: folder })
    }
}

impl std::ops::Deref for Place {
    type Target = Path;

    fn deref(&self) -> &Path {
        &self.path
    }
}

/// Removes `path` and all below it, even what a build has made read-only, as Go does with modules.
pub fn remove_all(path: &Path) -> io::Result<()> {
    fn open_up(path: &Path) -> io::Result<()> {
        if path.symlink_metadata()?.is_dir() {
            fs::set_permissions(path, std::os::unix::fs::PermissionsExt::from_mode(0o700))?;
            path.read_dir()?.try_for_each(|entry| open_up(&entry?.path()))?;
        }
        Ok(())
    }
    match path.symlink_metadata() {
        Err(_) => Ok(()),
        Ok(found) if !found.is_dir() => fs::remove_file(path),
        Ok(_) => fs::remove_dir_all(path).or_else(|_| open_up(path).and(fs::remove_dir_all(path))),
    }
}
