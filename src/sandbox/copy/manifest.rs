//! What a private copy held when bufmate last made each of its entries equal to the project's.

use std::collections::{BTreeMap, HashMap};
use std::ffi::{OsStr, OsString};
use std::fs::Metadata;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use anyhow::Result;
use serde::{Deserialize, Serialize};

use crate::config::dirs;
use crate::os::disk::Stamp;

/// A manifest of another version is ignored, and the copy is made again.
const VERSION: u32 = 1;

#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum Seen {
    /// A file or a link.
    File(Stamp),
    /// With its mode. Its times say nothing that its entries do not.
    Folder(u32),
}

impl Seen {
    /// `None` for a pipe, a socket or a device, which is not copied.
    pub fn of(found: &Metadata) -> Option<Self> {
        match found.file_type() {
            kind if kind.is_dir() => Some(Self::Folder(found.mode() & 0o7777)),
            kind => (kind.is_file() || kind.is_symlink()).then(|| Self::File(found.into())),
        }
    }

    pub fn at(path: &Path) -> Option<Self> {
        Self::of(&path.symlink_metadata().ok()?)
    }

    pub fn is_folder(self) -> bool {
        matches!(self, Self::Folder(_))
    }
}

#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Mirrored {
    pub source: Seen,
    /// It must be copied again, as when it was written so lately that it could change and keep its stamp.
    pub is_doubtful: bool,
    /// `None` if it was left out, or could not be read.
    pub copy: Option<Seen>,
}

pub type Entries = BTreeMap<OsString, Mirrored>;

/// The entries of each folder, by its path in the project.
#[derive(Default, Serialize, Deserialize)]
pub struct Manifest(HashMap<OsString, Entries>);

impl Manifest {
    /// An outdated one is safe, because every entry is compared with both files again.
    pub fn load(path: &Path) -> Self {
        let stored = std::fs::read(path)
            .ok()
            .and_then(|bytes| postcard::from_bytes::<(u32, Self)>(&bytes).ok());
        stored.filter(|(version, _)| *version == VERSION).map(|(_, it)| it).unwrap_or_default()
    }

    pub fn store(&self, path: &Path) -> Result<()> {
        Ok(dirs::write_private(path, &postcard::to_stdvec(&(VERSION, self))?)?)
    }

    pub fn entries(&self, folder: &Path) -> Option<&Entries> {
        self.0.get(folder.as_os_str())
    }

    /// The stamps of each file and of its copy.
    pub fn files(&self) -> impl Iterator<Item = (Stamp, Stamp)> {
        self.0.values().flat_map(Entries::values).filter_map(|it| match (it.source, it.copy?) {
            (Seen::File(source), Seen::File(copy)) => Some((source, copy)),
            _ => None,
        })
    }

    /// The index of each repository, submodule and linked worktree.
    pub fn git_indexes(&self) -> Vec<PathBuf> {
        let is_gits = |entries: &Entries| {
            ["HEAD", "index"].iter().all(|name| entries.contains_key(OsStr::new(name)))
        };
        self.0
            .iter()
            .filter(|(_, entries)| is_gits(entries))
            .map(|(folder, _)| Path::new(folder).join("index"))
            .collect()
    }

    pub fn get(&self, path: &Path) -> Option<Mirrored> {
        self.entries(path.parent()?)?.get(path.file_name()?).copied()
    }

    pub fn set(&mut self, path: &Path, mirrored: Mirrored) {
        let (folder, name) = split(path);
        self.0.entry(folder.into()).or_default().insert(name.into(), mirrored);
    }

    /// Also removes all that is below it.
    pub fn remove(&mut self, path: &Path) {
        let (folder, name) = split(path);
        self.0.get_mut(folder).map(|entries| entries.remove(name));
        for name in self.0.remove(path.as_os_str()).unwrap_or_default().into_keys() {
            self.remove(&path.join(name));
        }
    }
}

fn split(path: &Path) -> (&OsStr, &OsStr) {
    (path.parent().unwrap_or(path).as_os_str(), path.file_name().unwrap_or_default())
}
