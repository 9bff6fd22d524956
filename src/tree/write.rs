//! Writes a node to a path, in the project or through an overlay. A file is written under a
//! temporary name first, so that a full disk or a crash leaves the old one whole.

use std::fs::{self, Permissions};
use std::io::{self, ErrorKind};
use std::os::unix::fs::{MetadataExt, PermissionsExt, lchown, symlink};
use std::path::Path;
use std::time::SystemTime;

use anyhow::{Result, bail};
use tempfile::TempPath;

use super::blob;
use super::classify::is_disposable_cache;
use super::node::{Node, Version};
use crate::os::beneath::{self, Folder, Parents};
use crate::os::{self, disk};

/// A file or link under a temporary name. It is removed unless it is committed.
#[derive(Debug)]
pub struct Staged(TempPath);

impl Staged {
    /// `folder` must be on the file system of the node's final path.
    pub fn new(node: &Node, folder: &Path, modified: SystemTime) -> Result<Self> {
        let (prefix, mut builder) =
            (disk::temporary_prefix(os::process_mark()), tempfile::Builder::new());
        builder.prefix(&prefix);
        Ok(Self(match node {
            Node::File { blob, mode } => {
                let mut file = builder.tempfile_in(folder).map_err(without_path)?;
                blob.write_to(file.as_file_mut())?;
                file.as_file().set_permissions(Permissions::from_mode(*mode))?;
                file.as_file().set_modified(modified)?;
                file.into_temp_path()
            }
            Node::Link { target } => builder
                .make_in(folder, |path| symlink(target, path))
                .map_err(without_path)?
                .into_temp_path(),
            Node::Folder { .. } | Node::Unstored { .. } => bail!("no copy of it was kept"),
        }))
    }

    /// Replaces the file, link or empty folder at `path`.
    pub fn commit(self, path: &Path) -> io::Result<()> {
        match (path.symlink_metadata(), self.0.symlink_metadata()?) {
            (Ok(old), _) if old.is_dir() => remove_empty_folder(path)?,
            (Ok(old), new) if (old.uid(), old.gid()) != (new.uid(), new.gid()) => {
                // Only root can give a file away, and for anyone else the content matters more.
                _ = lchown(&self.0, Some(old.uid()), Some(old.gid()));
            }
            _ => {}
        }
        Ok(self.0.persist(path)?)
    }
}

/// The temporary name would only confuse whoever reads the error.
fn without_path(error: io::Error) -> io::Error {
    error.kind().into()
}

/// Makes `path` hold `version`. Its folder must exist. A folder is replaced only if it is empty.
pub fn put(path: &Path, version: &Version, modified: SystemTime) -> Result<()> {
    let found = path.symlink_metadata().ok();
    let is_folder = found.as_ref().is_some_and(|found| found.is_dir());
    match version {
        None if is_folder => remove_empty_folder(path)?,
        None if found.is_some() => fs::remove_file(path)?,
        None => {}
        Some(Node::Folder { mode }) => {
            if !is_folder {
                put(path, &None, modified)?;
                fs::create_dir(path)?;
            }
            set_mode(path, *mode)?;
        }
        Some(node) => Staged::new(node, path.parent().unwrap_or(path), modified)?.commit(path)?,
    }
    Ok(())
}

/// Like `put`, for `path` as the commands behind an overlay see it, whose `/` is `root`. It follows
/// no link, and makes the missing folders. Returns `false` if a file or link is in the way, or if
/// a folder that should go holds other files.
pub fn put_in_layer(
    root: &Folder,
    path: &Path,
    version: &Version,
    modified: SystemTime,
) -> Result<bool> {
    let parents = if version.is_some() { Parents::AreCreated } else { Parents::MustExist };
    let place = match root.place(path, parents) {
        Err(_) if version.is_none() => return Ok(true),
        Err(error) if error.kind() == ErrorKind::NotADirectory => return Ok(false),
        place => place?,
    };
    if version.as_ref().is_some_and(|node| !node.is_folder())
        && place.symlink_metadata().is_ok_and(|it| it.is_dir())
    {
        beneath::remove_all(&place)?;
    }
    match put(&place, version, modified) {
        Err(error)
            if error
                .downcast_ref::<io::Error>()
                .is_some_and(|it| it.kind() == ErrorKind::DirectoryNotEmpty) =>
        {
            Ok(false)
        }
        written => written.map(|()| true),
    }
}

/// Follows no link.
pub fn set_modified(path: &Path, modified: SystemTime) -> io::Result<()> {
    blob::open(path)?.set_modified(modified)
}

pub fn set_mode(path: &Path, mode: u32) -> io::Result<()> {
    let found = path.symlink_metadata()?;
    if found.is_symlink() {
        return Err(io::Error::other("it has become a link"));
    }
    let mode = if found.is_dir() { mode | found.mode() & 0o6000 } else { mode };
    if found.mode() & 0o7777 == mode {
        return Ok(());
    }
    // Going through an open file rules out a link that a command puts there at this moment.
    match blob::open(path) {
        Err(error) if error.kind() == ErrorKind::PermissionDenied => {
            fs::set_permissions(path, Permissions::from_mode(mode))
        }
        file => file?.set_permissions(Permissions::from_mode(mode)),
    }
}

/// Python would still import a folder that holds nothing but its cache, so such caches go too.
fn remove_empty_folder(folder: &Path) -> io::Result<()> {
    match fs::remove_dir(folder) {
        Err(error) if error.kind() == ErrorKind::DirectoryNotEmpty => {}
        removed => return removed,
    }
    let open = Folder::open(folder)?;
    let entries: Vec<_> = open.path().read_dir()?.flatten().collect();
    if entries.iter().all(|entry| is_disposable_cache(&entry.path())) {
        entries.iter().try_for_each(|entry| beneath::remove_all(&entry.path()))?;
    }
    fs::remove_dir(folder)
}

/// Removes the staged files that a killed process left in `folder`.
pub fn remove_staged(folder: &Path, process_mark: &str) {
    let prefix = disk::temporary_prefix(process_mark);
    for entry in folder.read_dir().into_iter().flatten().flatten() {
        if entry.file_name().as_encoded_bytes().starts_with(prefix.as_bytes()) {
            _ = fs::remove_file(entry.path());
        }
    }
}
