//! What a file or folder holds: in the draft if there is one, else in a buffer, else on disk.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};

use super::Workspace;
use crate::os::{disk, paths};
use crate::sandbox::Written;
use crate::text::shared_text::SharedText;
use crate::tree::{Node, Version, classify};
use crate::workspace::buffers::document::DiskState;
use crate::workspace::buffers::documents::Revision;
use crate::workspace::buffers::users_version;

/// What tools see in place of the file on disk.
pub enum Cover {
    Buffer(ropey::Rope),
    Draft(Version),
    None,
}

impl Workspace {
    pub fn exists(&self, real: &Path) -> bool {
        match self.cover(real) {
            Ok(Cover::Buffer(_) | Cover::Draft(Some(_))) | Err(_) => true,
            Ok(Cover::Draft(None)) => self.is_folder(real),
            Ok(Cover::None) => real.exists() || self.is_folder(real),
        }
    }

    pub fn is_link(&self, path: &Path) -> bool {
        let own = path.parent().zip(path.file_name());
        let real = own.map_or(path.into(), |(folder, name)| self.real_path(folder).join(name));
        match self.draft_for(&real).and_then(|draft| draft.version(&real)) {
            Some(version) => matches!(version, Some(Node::Link { .. })),
            None => real.is_symlink(),
        }
    }

    pub fn is_folder(&self, real: &Path) -> bool {
        let Some(draft) = self.draft_for(real) else { return real.is_dir() };
        match self.cover(real) {
            Ok(Cover::Draft(Some(node))) => node.is_folder(),
            // A folder that the draft has removed stays for what the user has put in it since.
            Ok(Cover::Draft(None)) => {
                let mut inside = real.read_dir().into_iter().flatten().flatten();
                let is_users =
                    |path: PathBuf| self.exists(&path) && !classify::is_disposable_cache(&path);
                draft.version(real).is_some()
                    && !real.is_symlink()
                    && inside.any(|it| is_users(it.path()))
            }
            _ => real.is_dir() || self.files_not_on_disk(real).iter().any(|file| file != real),
        }
    }

    /// The buffer's text, or else the disk's. `None` if there is neither.
    pub fn read(&self, real: &Path) -> Result<Option<String>> {
        match self.cover(real)? {
            Cover::Buffer(text) => Ok(Some(text.into())),
            Cover::Draft(None) => Ok(None),
            Cover::Draft(Some(node)) => {
                self.ensure_readable_file(real, &node)?;
                node.text()?
                    .with_context(|| format!("{} is a binary file", real.display()))
                    .map(Some)
            }
            Cover::None => Ok(disk::read_text(real)?.map(|file| file.text)),
        }
    }

    /// As `read`, without copying a buffer.
    pub fn rope(&self, real: &Path) -> Result<Option<ropey::Rope>> {
        match self.cover(real)? {
            Cover::Buffer(text) => Ok(Some(text)),
            _ => Ok(self.read(real)?.map(Into::into)),
        }
    }

    /// As `rope`, but with the file's own line endings where a saved buffer has changed them.
    pub fn exact_rope(&self, real: &Path) -> Result<Option<ropey::Rope>> {
        match self.draft_for(real).is_none() && self.is_normalized(real) {
            true => Ok(disk::read_text(real)?.map(|file| file.text.into())),
            false => self.rope(real),
        }
    }

    /// Reads a file like `read`, but shares an open buffer's text, so that keeping it costs no
    /// copy.
    pub fn shared_text(&self, real: &Path) -> Result<Option<SharedText>> {
        match self.cover(real)? {
            Cover::Buffer(text) => Ok(Some(SharedText::of_buffer(&text))),
            _ => Ok(self.read(real)?.map(Into::into)),
        }
    }

    /// The exact file that a change would replace. Outside a draft, a buffer counts only if saving
    /// it would overwrite nothing.
    pub fn version(&self, real: &Path) -> Result<Version> {
        if self.draft_for(real).is_some() {
            return match self.cover(real)? {
                Cover::Draft(version) => Ok(version),
                Cover::Buffer(_) | Cover::None => users_version::read(&self.documents, real),
            };
        }
        match self.documents.disk_state(real) {
            Some(DiskState::Unsaved) => users_version::read(&self.documents, real),
            _ => Node::read(real),
        }
    }

    /// For a picture or a PDF, which no buffer holds.
    pub fn read_bytes(&self, real: &Path) -> Result<Option<Vec<u8>>> {
        match self.cover(real)? {
            Cover::Draft(None) => Ok(None),
            Cover::Draft(Some(node)) => {
                self.ensure_readable_file(real, &node)?;
                node.blob().map(|blob| Ok(blob.bytes()?.into_owned())).transpose()
            }
            Cover::Buffer(_) | Cover::None => disk::read(real),
        }
    }

    pub fn revision(&self, real: &Path) -> Revision {
        match (self.draft_for(real), self.documents.get(real)) {
            (Some(draft), _) => match draft.version(real) {
                Some(version) => Revision::Draft(version),
                None => users_version::revision(&self.documents, real),
            },
            (None, Some(buffer)) => Revision::Buffer(buffer.text),
            (None, None) => Revision::Disk(disk::stamp(real)),
        }
    }

    /// The paths at or below `folder` that a buffer or the draft may cover, leaving out caches.
    pub fn covered_below(&self, folder: &Path) -> BTreeSet<PathBuf> {
        let paths = match self.draft_for(folder) {
            Some(draft) => {
                [draft.paths_below(folder), users_version::unsaved(&self.documents)].concat()
            }
            None => self.documents.paths(),
        };
        paths.into_iter().filter(|path| path.starts_with(folder)).collect()
    }

    /// The files, links and folders at or below `folder` that exist only in a buffer or the draft.
    pub fn files_not_on_disk(&self, folder: &Path) -> Vec<PathBuf> {
        let is_there =
            |path: &Path| matches!(self.cover(path), Ok(Cover::Buffer(_) | Cover::Draft(Some(_))));
        let covered = self.covered_below(folder).into_iter();
        covered.filter(|path| !path.exists() && is_there(path)).collect()
    }

    /// The files and folders in `folder`.
    pub fn entries(&self, folder: &Path) -> Result<BTreeSet<PathBuf>> {
        let on_disk = match std::fs::read_dir(folder) {
            Err(_) if !folder.is_dir() && self.is_folder(folder) => None,
            listed => {
                Some(listed.with_context(|| format!("cannot list {}", self.display(folder)))?)
            }
        };
        let mut all: BTreeSet<_> =
            on_disk.into_iter().flatten().flatten().map(|entry| entry.path()).collect();
        let first_part =
            |file: PathBuf| Some(folder.join(file.strip_prefix(folder).ok()?.iter().next()?));
        let Some(draft) = self.draft_for(folder) else {
            all.extend(self.files_not_on_disk(folder).into_iter().filter_map(first_part));
            return Ok(all);
        };
        all.extend(self.covered_below(folder).into_iter().filter_map(first_part));
        let written = draft.command_output().into_iter().flat_map(|it| it.private.entries(folder));
        all.extend(written.map(|(path, _)| path));
        all.retain(|path| self.exists(path) || self.is_link(path));
        Ok(all)
    }

    pub fn cover(&self, real: &Path) -> Result<Cover> {
        let Some(draft) = self.draft_for(real) else {
            return Ok(self.documents.get(real).map_or(Cover::None, |it| Cover::Buffer(it.text)));
        };
        if let Some(version) = draft.version(real) {
            return Ok(Cover::Draft(version));
        }
        if let Revision::Buffer(text) = users_version::revision(&self.documents, real) {
            return Ok(Cover::Buffer(text));
        }
        let Some(output) = draft.command_output().filter(|output| output.holds(real)) else {
            // The disk has a link where the draft has a folder, and what is behind it does not show.
            let is_replaced = |above: &Path| draft.version(above).is_some() && above.is_symlink();
            let is_hidden = paths::is_behind_link(real) && real.ancestors().any(is_replaced);
            return Ok(if is_hidden { Cover::Draft(None) } else { Cover::None });
        };
        let private = &output.private;
        let hides = |above: &Path| {
            matches!(private.written(above), Some(Written::Removal)) || private.is_replaced(above)
        };
        Ok(match private.written(real).zip(private.place(real)) {
            Some((Written::File(_) | Written::Folder(_), place)) => Cover::Draft(
                Node::read_in_layer(&place)
                    .with_context(|| format!("cannot read {}", real.display()))?,
            ),
            _ if real.ancestors().any(hides) => Cover::Draft(None),
            _ => Cover::None,
        })
    }

    fn ensure_readable_file(&self, real: &Path, node: &Node) -> Result<()> {
        if !node.is_file() {
            bail!("{} is {}", self.display(real), node.describe());
        }
        let is_small = node.size() <= disk::MAX_FILE_BYTES;
        ensure!(is_small, "{} is over the limit of 64 MiB", self.display(real));
        Ok(())
    }
}
