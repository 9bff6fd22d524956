//! What is at one path, and at many.

use std::collections::BTreeMap;
use std::fs::Metadata;
use std::io::{ErrorKind, Read};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};

use super::blob::{self, Blob};
use crate::os::disk::{self, Stamp};
use crate::os::paths;
use crate::text::charset::{self, Charset};
use crate::text::endings::have_other_endings;

/// A larger file stays on disk, and is read when its content is needed.
const MAX_MEMORY_BYTES: u64 = 1 << 20;
/// `Charset::detect` tells binary data from text by this many bytes.
const SNIFFED_BYTES: usize = 8192;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "camelCase")]
pub enum Node {
    File {
        blob: Blob,
        mode: u32,
    },
    Link {
        #[serde(with = "paths::lossless")]
        target: PathBuf,
    },
    Folder {
        mode: u32,
    },
    /// A file of which no copy was made, usually because of its size. It can be recognised, moved
    /// and given another mode, but not written.
    Unstored {
        size: u64,
        modified: jiff::Timestamp,
        mode: u32,
    },
}

/// `None` means that nothing is at the path.
pub type Version = Option<Node>;

/// Nodes by path. A tree holds only the paths that a change concerns, and not the whole project.
pub type Tree = BTreeMap<PathBuf, Node>;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct FileDiff {
    #[serde(with = "paths::lossless")]
    pub path: PathBuf,
    pub before: Version,
    pub after: Version,
}

impl Node {
    /// What is at a real path of the project. Nothing is at a path that leads through a link, and a
    /// pipe, a socket or a device counts as nothing too.
    pub fn read(path: &Path) -> Result<Version> {
        if paths::is_behind_link(path) {
            return Ok(None);
        }
        let read = Self::read_with(path, |found| match found.len() > MAX_MEMORY_BYTES {
            true => Ok(Blob::of_project_file(path)?),
            false => read_blob(path, found),
        });
        read.with_context(|| format!("cannot read {}", path.display()))
    }

    /// For a place in an overlay, whose path is valid only for now. A large file is not read.
    pub fn read_in_layer(place: &Path) -> Result<Version> {
        match place.symlink_metadata() {
            Ok(found) if found.is_file() && found.len() > disk::MAX_FILE_BYTES => {
                Ok(Some(Self::unstored((&found).into(), found.mode())))
            }
            _ => Self::read_with(place, |found| read_blob(place, found)),
        }
    }

    /// Like `read`, without reading a file's content.
    pub fn look_at(path: &Path) -> Result<Version> {
        match path.symlink_metadata() {
            _ if paths::is_behind_link(path) => Ok(None),
            Ok(found) if found.is_file() => Ok(Some(Self::unstored((&found).into(), found.mode()))),
            _ => Self::read(path),
        }
    }

    pub(super) fn read_with(
        path: &Path,
        content: impl FnOnce(&Metadata) -> Result<Blob>,
    ) -> Result<Version> {
        let found = match path.symlink_metadata() {
            Err(error)
                if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) =>
            {
                return Ok(None);
            }
            found => found?,
        };
        Ok(match found.file_type() {
            kind if kind.is_symlink() => Some(Self::Link { target: path.read_link()? }),
            kind if kind.is_dir() => Some(Self::folder(found.mode())),
            kind if kind.is_file() => Some(Self::file(content(&found)?, found.mode())),
            _ => None,
        })
    }

    pub fn file(blob: Blob, mode: u32) -> Self {
        Self::File { blob, mode: mode & 0o7777 }
    }

    /// A folder inherits its set-group-ID bit, so that bit is no part of the value.
    pub fn folder(mode: u32) -> Self {
        Self::Folder { mode: mode & 0o1777 }
    }

    /// A folder as `mkdir` would make it.
    pub fn new_folder() -> Self {
        Self::folder(0o777 & !disk::umask())
    }

    pub fn unstored(stamp: Stamp, mode: u32) -> Self {
        Self::Unstored { size: stamp.size(), modified: stamp.modified_at(), mode: mode & 0o7777 }
    }

    /// A file that reads as `text`, in the encoding and mode of `earlier` if that is a file. Only
    /// the bytes that must change do.
    pub fn from_text(earlier: &Version, text: &str) -> Result<Self> {
        let Some(Self::File { blob, mode }) = earlier else {
            return Ok(Self::file(Blob::new(text.into()), disk::USUAL_MODE & !disk::umask()));
        };
        let bytes = charset::rewritten(&blob.bytes()?, text).transpose()?;
        Ok(Self::file(Blob::new(bytes.unwrap_or_else(|| text.into())), *mode))
    }

    /// Whether both are files, both links or both folders.
    pub fn is_same_kind(&self, other: &Self) -> bool {
        self.is_file() == other.is_file() && self.is_folder() == other.is_folder()
    }

    pub fn blob(&self) -> Option<&Blob> {
        if let Self::File { blob, .. } = self { Some(blob) } else { None }
    }

    pub fn size(&self) -> u64 {
        match self {
            Self::File { blob, .. } => blob.size(),
            Self::Unstored { size, .. } => *size,
            Self::Link { .. } | Self::Folder { .. } => 0,
        }
    }

    pub fn mode(&self) -> Option<u32> {
        match self {
            Self::File { mode, .. } | Self::Folder { mode } | Self::Unstored { mode, .. } => {
                Some(*mode)
            }
            Self::Link { .. } => None,
        }
    }

    pub fn with_mode(mut self, new: u32) -> Self {
        if let Self::File { mode, .. } | Self::Folder { mode } | Self::Unstored { mode, .. } =
            &mut self
        {
            *mode = new;
        }
        self
    }

    pub fn is_folder(&self) -> bool {
        matches!(self, Self::Folder { .. })
    }

    pub fn is_file(&self) -> bool {
        matches!(self, Self::File { .. } | Self::Unstored { .. })
    }

    pub fn is_unstored(&self) -> bool {
        matches!(self, Self::Unstored { .. })
    }

    /// Whether the two differ in their mode at most.
    pub fn has_same_content(&self, other: &Self) -> bool {
        self.clone().with_mode(0) == other.clone().with_mode(0)
    }

    /// `None` for anything but a text file that a buffer could hold.
    pub fn text(&self) -> Result<Option<String>> {
        let Some(blob) = self.blob().filter(|blob| blob.size() <= disk::MAX_FILE_BYTES) else {
            return Ok(None);
        };
        if blob.size() > MAX_MEMORY_BYTES && Charset::detect(&blob.head(SNIFFED_BYTES)).is_none() {
            return Ok(None);
        }
        Ok(charset::decode_owned(blob.bytes()?.into_owned()))
    }

    /// Whether both are text, and differ in their encoding or line endings.
    pub fn has_other_form(&self, other: &Self) -> bool {
        let Some((text, other_text)) = self.text().ok().flatten().zip(other.text().ok().flatten())
        else {
            return false;
        };
        let in_own_encoding = Self::from_text(&Some(self.clone()), &other_text);
        have_other_endings(&text, &other_text)
            || !in_own_encoding.is_ok_and(|it| it.has_same_content(other))
    }

    /// Whether it is a program, a library or an object file.
    pub fn is_compiled(&self) -> bool {
        self.blob().is_some_and(|blob| super::classify::starts_like_program(&blob.head(8)))
    }

    /// What kind of thing it is, for the user. This is never written to a file.
    pub fn describe(&self) -> String {
        match self {
            Self::File { blob, .. } => {
                format!("a binary file of {} bytes, {:.8}", blob.size(), blob.digest())
            }
            Self::Link { target } => format!("a link to {}", target.display()),
            Self::Folder { .. } => "a folder".to_owned(),
            Self::Unstored { size, .. } => format!("a file of {size} bytes"),
        }
    }

    /// What a diff shows of a version: its text, or a line that describes it.
    pub fn for_display(version: &Version) -> String {
        let Some(node) = version else { return String::new() };
        match node.text() {
            Ok(Some(text)) => text,
            Ok(None) => format!("({})\n", node.describe()),
            Err(error) => format!("({error:#})\n"),
        }
    }
}

fn read_blob(path: &Path, found: &Metadata) -> Result<Blob> {
    let mut bytes = Vec::with_capacity(found.len() as usize);
    blob::open(path)?.take(disk::MAX_FILE_BYTES).read_to_end(&mut bytes)?;
    Ok(Blob::new(bytes))
}

impl FileDiff {
    /// Whether a file or link goes, and nothing takes its place.
    pub fn deletes_file(&self) -> bool {
        self.after.is_none() && self.before.as_ref().is_some_and(|node| !node.is_folder())
    }

    /// Whether no file or link is on either side.
    pub fn is_about_folder(&self) -> bool {
        [&self.before, &self.after].into_iter().flatten().all(Node::is_folder)
    }

    /// The new mode, if nothing else differs.
    pub fn only_new_mode(&self) -> Option<u32> {
        let (before, after) = self.before.as_ref().zip(self.after.as_ref())?;
        after.mode().filter(|_| before.has_same_content(after))
    }
}
