//! What a draft's commands write in place of the project: an overlay's upper layer, or the part of a
//! private copy that differs from the project. Its methods take the project's paths.

use std::fs::{self, Metadata};
use std::os::unix::fs::FileTypeExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::Result;

use super::copy::{PrivateCopy, Relocation, below};
use super::mount::{Mount, Surroundings};
use super::overlay::{self, Overlay};
use crate::os::beneath::{self, Folder, Parents, Place};
use crate::os::disk;

pub struct PrivateLayer {
    /// Each covered folder, and the folder that takes its writes.
    covered: Vec<(PathBuf, Folder)>,
    storage: Storage,
}

enum Storage {
    Overlay(Overlay),
    Copy(Arc<PrivateCopy>),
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
    copy: Option<Arc<PrivateCopy>>,
}

impl WrittenFolder {
    pub fn entries(&self) -> Vec<(PathBuf, Written)> {
        let Some(copy) = &self.copy else {
            let entries = self.open.path().read_dir().into_iter().flatten().flatten();
            let describe = |entry: fs::DirEntry| {
                Some((self.path.join(entry.file_name()), classify(entry.metadata().ok()?)))
            };
            return entries.filter_map(describe).collect();
        };
        let describe = |path: PathBuf| {
            in_copy(&path, self.place(&path).as_deref()).map(|written| (path, written))
        };
        let written = copy.mirror().written_in(&self.path);
        written.into_iter().filter_map(describe).collect()
    }

    /// When one of its `entries` was last changed. For a removal, it may be later.
    pub fn changed_at(&self, entry: &Path) -> Option<jiff::Timestamp> {
        Some(
            disk::own_stamp(&self.place(entry)?)
                .or_else(|| disk::stamp(&self.open.path()))?
                .changed_at(),
        )
    }

    /// `entry` is one of its `entries`.
    pub fn open(&self, entry: &Path) -> Option<Self> {
        Some(Self {
            path: entry.into(),
            open: Folder::open(&self.place(entry)?).ok()?,
            copy: self.copy.clone(),
        })
    }

    fn place(&self, entry: &Path) -> Option<PathBuf> {
        Some(self.open.path().join(entry.file_name()?))
    }
}

impl PrivateLayer {
    /// None of `folders` lies in another.
    pub(super) fn overlay(folders: &[PathBuf]) -> Result<Self> {
        let overlay = Overlay::new(folders)?;
        let open =
            |(folder, upper): (&Path, PathBuf)| Ok((folder.to_owned(), Folder::open(&upper)?));
        Ok(Self {
            covered: overlay.uppers().map(open).collect::<Result<_>>()?,
            storage: Storage::Overlay(overlay),
        })
    }

    /// `copy` holds all of `folders`.
    pub(super) fn in_copy(folders: &[PathBuf], copy: PrivateCopy) -> Result<Self> {
        let open =
            |folder: &PathBuf| Ok((folder.clone(), Folder::open(&below(&copy.prefix, folder))?));
        Ok(Self {
            covered: folders.iter().map(open).collect::<Result<_>>()?,
            storage: Storage::Copy(copy.into()),
        })
    }

    pub fn folders(&self) -> impl Iterator<Item = &Path> {
        self.covered.iter().map(|(folder, _)| folder.as_path())
    }

    /// Set if commands see the files at other paths than the project's.
    pub fn relocation(&self) -> Option<&Relocation> {
        self.copy()?.relocation.as_ref()
    }

    /// The kernel may miss what changes beneath an overlay, so each command that can gets a new mount.
    pub fn mount(&self, within: &Surroundings) -> Result<Mount> {
        match &self.storage {
            Storage::Overlay(overlay) => overlay.mount(within),
            Storage::Copy(copy) => {
                Mount::of_copy(copy.clone(), self.folders().map(Into::into).collect(), within)
            }
        }
    }

    /// Lets the project's latest changes show wherever the layer has nothing.
    pub fn follow_project(&self) -> Result<()> {
        self.copy().map_or(Ok(()), |copy| copy.mirror().follow_project())
    }

    /// Call this before walking the layer, if commands have run since the last call.
    pub fn find_writes(&self) {
        self.copy().inspect(|copy| copy.mirror().find_writes());
    }

    /// Where the layer keeps `path`, if it has been `written`.
    pub fn place(&self, path: &Path) -> Option<Place> {
        self.covered.iter().find_map(|(folder, upper)| {
            upper.place(path.strip_prefix(folder).ok()?, Parents::MustExist).ok()
        })
    }

    pub fn written(&self, path: &Path) -> Option<Written> {
        match self.copy() {
            Some(copy) => copy
                .mirror()
                .is_written(path)
                .then(|| in_copy(path, self.place(path).as_deref()))?,
            None => self.place(path)?.symlink_metadata().ok().map(classify),
        }
    }

    pub fn open(&self, folder: &Path) -> Option<WrittenFolder> {
        let open = Folder::open(&self.place(folder)?).ok()?;
        Some(WrittenFolder { path: folder.into(), open, copy: self.copy().cloned() })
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

    /// Whether `folder` was removed and made again, so that nothing beneath it shows. A copy has a
    /// `Removal` for each entry instead.
    pub fn is_replaced(&self, folder: &Path) -> bool {
        self.copy().is_none() && self.place(folder).is_some_and(|place| overlay::is_opaque(&place))
    }

    /// Lets what lies beneath `path` show again. Only while nothing is mounted.
    pub fn forget(&self, path: &Path) -> Result<()> {
        if let Some(copy) = self.copy() {
            return copy.mirror().forget(path);
        }
        if self.folders().any(|folder| folder == path) {
            return self.entries(path).iter().try_for_each(|(entry, _)| self.forget(entry));
        }
        Ok(self.place(path).map_or(Ok(()), |place| beneath::remove_all(&place))?)
    }

    fn copy(&self) -> Option<&Arc<PrivateCopy>> {
        match &self.storage {
            Storage::Copy(copy) => Some(copy),
            Storage::Overlay(_) => None,
        }
    }
}

fn classify(file: Metadata) -> Written {
    match file.file_type() {
        kind if kind.is_dir() => Written::Folder(file),
        kind if kind.is_char_device() => Written::Removal,
        _ => Written::File(file),
    }
}

/// For a `path` that has been written. What was made and removed again leaves nothing.
fn in_copy(path: &Path, place: Option<&Path>) -> Option<Written> {
    let found = place.and_then(|place| place.symlink_metadata().ok());
    found.map(classify).or_else(|| path.symlink_metadata().is_ok().then_some(Written::Removal))
}
