//! Keeps a private copy equal to the project, except where it has been written.
//!
//! It behaves as an overlay does: what is written once stays the copy's own until it is forgotten.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsString;
use std::fs::{Metadata, Permissions};
use std::ops::Bound;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

use super::changed_folders::ChangedFolders;
use super::copier::Copier;
use super::git_index;
use super::manifest::{Manifest, Mirrored, Seen};
use super::relocation::below;
use super::survey::Survey;
use crate::log::LogError;
use crate::os::beneath::{self, Folder, Parents};
use crate::os::disk;

/// Every method blocks, and takes the project's paths.
pub struct Mirror {
    tops: Vec<PathBuf>,
    /// The folder that stands for `/`.
    prefix: PathBuf,
    root: Folder,
    /// bufmate's state folder, which may lie in the project.
    excluded: PathBuf,
    pub manifest: Manifest,
    /// The paths that commands or a checkout have made, changed or removed, and the folders above them.
    written: BTreeSet<PathBuf>,
    in_project: ChangedFolders,
    in_copy: ChangedFolders,
    copier: Copier,
    /// A survey has just compared every folder, so nothing below a changed one can have been missed.
    is_surveyed: bool,
}

impl Mirror {
    pub fn new(
        tops: Vec<PathBuf>,
        prefix: PathBuf,
        excluded: PathBuf,
        manifest: Manifest,
        copier: Copier,
    ) -> Result<Self> {
        let copies: Vec<PathBuf> = tops.iter().map(|top| below(&prefix, top)).collect();
        for (top, copy) in tops.iter().zip(&copies) {
            std::fs::create_dir_all(copy)?;
            let mode = top.metadata().map(|it| it.mode()).unwrap_or_default();
            std::fs::set_permissions(copy, Permissions::from_mode(mode | 0o700))?;
        }
        let (in_project, in_copy) = (ChangedFolders::new(&tops), ChangedFolders::new(&copies));
        let root = Folder::open(&prefix)?;
        Ok(Self {
            tops,
            prefix,
            root,
            excluded,
            manifest,
            written: BTreeSet::new(),
            in_project,
            in_copy,
            copier,
            is_surveyed: false,
        })
    }

    /// Makes the copy equal to the project, whatever an earlier draft has left in it.
    pub fn reset(&mut self) -> Result<()> {
        let Self { tops, prefix, manifest, in_project, in_copy, .. } = self;
        let of_copy = Survey { manifest, prefix, expected: |it| it.copy, changed: in_copy };
        let of_project = Survey {
            manifest,
            prefix: Path::new("/"),
            expected: |it| (!it.is_doubtful).then_some(it.source),
            changed: in_project,
        };
        std::thread::scope(|scope| {
            scope.spawn(|| of_copy.run(tops));
            of_project.run(tops);
        });
        self.tops.clone().iter().try_for_each(|top| self.forget(top))?;
        self.is_surveyed = true;
        let followed = self.follow_project();
        self.is_surveyed = false;
        followed
    }

    /// Finds what has been written in the copy.
    pub fn find_writes(&mut self) {
        match self.in_copy.take() {
            None => self.tops.clone().iter().for_each(|top| self.find_writes_in(top, true)),
            Some(folders) => {
                for folder in folders {
                    let path =
                        Path::new("/").join(folder.strip_prefix(&self.prefix).unwrap_or(&folder));
                    if self.open(&path).is_ok() {
                        self.find_writes_in(&path, false);
                    }
                }
            }
        }
    }

    /// Brings the project's changes into the copy, wherever that has not been written.
    pub fn follow_project(&mut self) -> Result<()> {
        self.find_writes();
        self.copier.begin_pass();
        let followed = match self.in_project.take() {
            None => self.tops.clone().iter().try_for_each(|top| self.follow_folder(top, true)),
            Some(folders) => {
                folders.iter().try_for_each(|folder| self.follow_folder(folder, false))
            }
        };
        followed.inspect_err(|_| self.in_project.forget()).map(|()| self.adjust_git_indexes())
    }

    fn adjust_git_indexes(&mut self) {
        if !self.copier.has_copied() {
            return;
        }
        let copies = self
            .manifest
            .files()
            .map(|(source, copy)| (git_index::key_of(&source), copy))
            .collect();
        for path in self.manifest.git_indexes().into_iter().filter(|it| !self.written.contains(it))
        {
            let (Some(mirrored), Ok(place)) =
                (self.manifest.get(&path), self.root.place(&path, Parents::MustExist))
            else {
                continue;
            };
            if self
                .copier
                .copy_git_index(&path, &place, &copies)
                .or_log("cannot adjust git's index")
                .is_some()
            {
                self.manifest.set(&path, Mirrored { copy: Seen::at(&place), ..mirrored });
            }
        }
    }

    /// Makes `path` as the project has it again, at the next `follow_project`.
    pub fn forget(&mut self, path: &Path) -> Result<()> {
        self.find_writes();
        let written: Vec<PathBuf> = self.written_from(path).cloned().collect();
        for path in &written {
            self.written.remove(path);
            let Some(place) = self
                .root
                .place(path, Parents::MustExist)
                .ok()
                .filter(|_| !self.tops.contains(path))
            else {
                continue;
            };
            match Seen::at(&place)
                .filter(|it| it.is_folder() && Seen::at(path).is_some_and(Seen::is_folder))
            {
                Some(folder) => self
                    .manifest
                    .set(path, Mirrored { source: folder, is_doubtful: true, copy: Some(folder) }),
                None => {
                    beneath::remove_all(&place)?;
                    self.manifest.remove(path);
                }
            }
        }
        let top =
            path.parent().filter(|_| !self.tops.iter().any(|top| top == path)).unwrap_or(path);
        self.in_project.add(top);
        Ok(())
    }

    /// It also sees a write that `find_writes` has yet to find.
    pub fn is_written(&mut self, path: &Path) -> bool {
        if !self.written.contains(path)
            && self.tops.iter().any(|top| path.starts_with(top) && path != top)
        {
            let seen =
                self.root.place(path, Parents::MustExist).ok().and_then(|place| Seen::at(&place));
            if seen != self.manifest.get(path).and_then(|it| it.copy) {
                self.mark(path);
            }
        }
        self.written.contains(path)
    }

    /// The written paths right below `folder`.
    pub fn written_in(&self, folder: &Path) -> Vec<PathBuf> {
        self.written_from(folder).filter(|path| path.parent() == Some(folder)).cloned().collect()
    }

    fn written_from<'a>(&'a self, top: &'a Path) -> impl Iterator<Item = &'a PathBuf> {
        self.written
            .range::<Path, _>((Bound::Included(top), Bound::Unbounded))
            .take_while(move |path| path.starts_with(top))
    }

    fn mark(&mut self, path: &Path) {
        let within =
            path.ancestors().take_while(|above| self.tops.iter().any(|top| above.starts_with(top)));
        within.into_iter().take_while(|above| self.written.insert(above.into())).for_each(drop);
    }

    fn open(&self, folder: &Path) -> std::io::Result<Folder> {
        Folder::open(&self.root.place(folder, Parents::MustExist)?)
    }

    fn find_writes_in(&mut self, folder: &Path, is_deep: bool) {
        let real = below(&self.prefix, folder);
        let is_new_watch = self.in_copy.follow(&real);
        let found = list(&real);
        let known = self.manifest.entries(folder).into_iter().flatten();
        let gone = known.filter(|(name, it)| it.copy.is_some() && !found.contains_key(*name));
        for path in Vec::from_iter(gone.map(|(name, _)| folder.join(name))) {
            self.mark(&path);
        }
        for (name, metadata) in found {
            let path = folder.join(name);
            // No pipe or socket is ever copied, so a command has made it.
            let seen = Seen::of(&metadata);
            if seen.is_none() || seen != self.manifest.get(&path).and_then(|it| it.copy) {
                self.mark(&path);
            }
            // A folder that has just been made, or moved here, has had no watch under this name.
            if metadata.is_dir()
                && (is_deep || is_new_watch || self.in_copy.follow(&below(&self.prefix, &path)))
            {
                self.find_writes_in(&path, true);
            }
        }
    }

    fn follow_folder(&mut self, folder: &Path, is_deep: bool) -> Result<()> {
        // The copy has removed this folder, or put something else in its place.
        let Ok(open) = self.open(folder) else { return Ok(()) };
        let is_there = Seen::at(folder).is_some_and(Seen::is_folder);
        let is_deep = is_there && self.in_project.follow(folder) || is_deep;
        let mut found = if is_there { list(folder) } else { BTreeMap::new() };
        found.retain(|name, it| {
            Seen::of(it).is_some() && (!it.is_dir() || folder.join(name) != self.excluded)
        });
        let known = self.manifest.entries(folder).into_iter().flatten();
        for name in Vec::from_iter(
            known.map(|(name, _)| name.clone()).filter(|name| !found.contains_key(name)),
        ) {
            let path = folder.join(&name);
            if self.written.contains(&path) {
                self.follow_folder(&path, true)?;
            } else {
                beneath::remove_all(&open.path().join(name))?;
                self.manifest.remove(&path);
            }
        }
        let settled_before = disk::file_clock();
        for (name, metadata) in found {
            let (path, Some(source)) = (folder.join(&name), Seen::of(&metadata)) else { continue };
            let has_changed =
                self.manifest.get(&path).is_none_or(|it| it.is_doubtful || it.source != source);
            if has_changed && !self.written.contains(&path) {
                self.copier
                    .copy(&path, &metadata, &open)
                    .with_context(|| format!("cannot copy {}", path.display()))?;
                let copy = Seen::at(&open.path().join(&name));
                if !copy.is_some_and(Seen::is_folder) {
                    self.manifest.remove(&path);
                }
                let is_doubtful =
                    matches!(source, Seen::File(stamp) if stamp.changed_at() >= settled_before);
                self.manifest.set(&path, Mirrored { source, is_doubtful, copy });
            }
            if metadata.is_dir() {
                let is_deep =
                    is_deep || has_changed && !self.is_surveyed || self.in_project.follow(&path);
                if is_deep || has_changed {
                    self.follow_folder(&path, is_deep)?;
                }
            }
        }
        Ok(())
    }
}

fn list(folder: &Path) -> BTreeMap<OsString, Metadata> {
    let entries = folder.read_dir().into_iter().flatten().flatten();
    entries.filter_map(|entry| Some((entry.file_name(), entry.metadata().ok()?))).collect()
}
