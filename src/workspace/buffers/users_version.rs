//! A file as the user has it: their unsaved text, and otherwise the disk.

use std::path::{Path, PathBuf};

use anyhow::Result;

use super::document::DiskState;
use super::documents::{Documents, Revision};
use crate::os::disk;
use crate::tree::{Node, Version};

/// A buffer that is only behind its file holds no work, so the file counts.
fn holds_work(state: DiskState) -> bool {
    matches!(
        state,
        DiskState::Unsaved
            | DiskState::Outdated { clean: false }
            | DiskState::Deleted { clean: false }
    )
}

/// The files whose buffers count, because they hold unsaved text.
pub fn unsaved(documents: &Documents) -> Vec<PathBuf> {
    documents.paths_where(holds_work)
}

pub fn revision(documents: &Documents, path: &Path) -> Revision {
    match documents.get(path).filter(|_| documents.disk_state(path).is_some_and(holds_work)) {
        Some(buffer) => Revision::Buffer(buffer.text),
        None => Revision::Disk(disk::own_stamp(path)),
    }
}

pub fn read(documents: &Documents, path: &Path) -> Result<Version> {
    read_at(path, &revision(documents, path))
}

/// A buffer's text gets the encoding and mode that saving it would give.
pub fn read_at(path: &Path, revision: &Revision) -> Result<Version> {
    let on_disk = Node::read(path)?;
    let Revision::Buffer(text) = revision else { return Ok(on_disk) };
    if on_disk.as_ref().is_some_and(|node| !node.is_file()) {
        return Ok(on_disk);
    }
    let text = text.to_string();
    // If the file's encoding cannot hold the text, the editor would have to change it too.
    Node::from_text(&on_disk, &text).or_else(|_| Node::from_text(&None, &text)).map(Some)
}
