//! What lies beneath a draft: the user's unsaved text, and otherwise the disk.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

use super::file::{self, File, Version};
use crate::os::disk;
use crate::workspace::document::DiskState;
use crate::workspace::documents::{Documents, Revision};

/// A buffer that is only behind its file holds no work, so the file counts.
fn holds_work(state: DiskState) -> bool {
    matches!(
        state,
        DiskState::Unsaved
            | DiskState::Outdated { clean: false }
            | DiskState::Deleted { clean: false }
    )
}

pub fn unsaved(documents: &Documents) -> Vec<PathBuf> {
    documents.paths_where(holds_work)
}

pub fn revision(documents: &Documents, path: &Path) -> Revision {
    match documents.get(path).filter(|_| documents.disk_state(path).is_some_and(holds_work)) {
        Some(buffer) => Revision::Buffer(buffer.text),
        None => Revision::Disk(disk::stamp(path)),
    }
}

pub fn version(documents: &Documents, path: &Path) -> Result<Version> {
    version_at(path, &revision(documents, path))
}

pub fn version_at(path: &Path, revision: &Revision) -> Result<Version> {
    let on_disk = File::at(path).with_context(|| format!("cannot read {}", path.display()))?;
    let Revision::Buffer(text) = revision else { return Ok(on_disk) };
    let text = text.to_string();
    // The editor would have to save it in another encoding too.
    file::with_text(&on_disk, &text).or_else(|_| file::with_text(&None, &text)).map(Some)
}
