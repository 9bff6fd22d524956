//! Finds out which files a command changed in a git repository, and what they held before.
//! It only reads: the user's index, stash, refs and objects stay as they are.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::path::{Path, PathBuf};

use anyhow::Result;
use serde::{Deserialize, Serialize};

use super::content::{self, Content};
use super::objects::{self, Blob};
use super::status::Status;
use crate::os::disk::{self, Stamp};
use crate::os::sandbox::Sandbox;

/// Of the files that differ from the commit.
const MAX_UNCOMMITTED_BYTES: u64 = 32 << 20;
/// Of the new texts of one command.
const MAX_CHANGED_BYTES: u64 = 128 << 20;

pub struct FileChange {
    pub path: PathBuf,
    pub before: Content,
    pub after: Content,
    /// The permission bits that it had before.
    pub mode: u32,
}

/// A commit, and every file that differs from it.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Snapshot {
    pub(super) head: Option<String>,
    ignored: HashSet<PathBuf>,
    /// Stored file by file.
    #[serde(skip)]
    pub dirty: BTreeMap<PathBuf, DirtyFile>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct DirtyFile {
    pub stamp: Option<Stamp>,
    content: Content,
    mode: u32,
    /// What the commit has there.
    #[serde(skip)]
    committed: Option<Blob>,
}

impl Snapshot {
    /// This one, with `paths` as `status` finds them. A file that has not changed is not read
    /// again.
    pub(super) fn updated(&self, paths: &[PathBuf], status: Status) -> Self {
        let is_elsewhere = |file: &Path| !paths.iter().any(|path| file.starts_with(path));
        let mut ignored = status.ignored;
        ignored.extend(self.ignored.iter().filter(|file| is_elsewhere(file)).cloned());
        let mut dirty = self.dirty.clone();
        dirty.retain(|file, _| is_elsewhere(file));
        let used: u64 = dirty.values().map(|file| file.content.size()).sum();
        let mut room = MAX_UNCOMMITTED_BYTES.saturating_sub(used);
        for (path, committed) in status.dirty {
            let stamp = disk::stamp(&path);
            let content = match self.dirty.get(&path) {
                Some(known) if known.stamp == stamp => known.content.clone(),
                _ => content::on_disk_within(&path, room),
            };
            room = room.saturating_sub(content.size());
            let mode = disk::mode(&path).unwrap_or(disk::USUAL_MODE);
            dirty.insert(path, DirtyFile { stamp, content, mode, committed });
        }
        Self { head: status.head, dirty, ignored }
    }

    /// However many files changed, one git process reads their old texts.
    pub(super) async fn changes_until(
        &self,
        later: &Self,
        top: &Path,
        sandbox: Option<&Sandbox>,
    ) -> Result<Vec<FileChange>> {
        let mut committed: BTreeMap<PathBuf, Option<Blob>> = (later.dirty.iter())
            .map(|(path, file)| (path.clone(), file.committed.clone()))
            .collect();
        match (&self.head, &later.head) {
            (Some(old), Some(new)) if old != new => {
                committed.extend(objects::differences(top, sandbox, old, new).await?);
            }
            (None, _) => committed.values_mut().for_each(|blob| *blob = None),
            _ => {}
        }
        // It only looks new if git has stopped ignoring it.
        let was_ignored = |path: &Path| path.ancestors().any(|path| self.ignored.contains(path));
        committed.retain(|path, _| !self.dirty.contains_key(path) && !was_ignored(path));
        let wanted = committed.iter().filter_map(|(path, blob)| Some((path, blob.as_ref()?)));
        let mut old_texts = objects::read(top, sandbox, wanted.collect()).await?;

        let touched = self.dirty.iter().filter(|(path, file)| file.stamp != disk::stamp(path));
        let suspects: BTreeSet<&PathBuf> =
            touched.map(|(path, _)| path).chain(committed.keys()).collect();
        let mut room = MAX_CHANGED_BYTES;
        let mut changes = Vec::new();
        for path in suspects {
            let (before, mode) = match (self.dirty.get(path), committed.get(path)) {
                (Some(file), _) => (file.content.clone(), file.mode),
                (None, Some(Some(blob))) => {
                    (old_texts.remove(path).unwrap_or(Content::NotKept), blob.file_mode())
                }
                (None, _) => (Content::Absent, disk::USUAL_MODE),
            };
            let is_lost = before == Content::NotKept;
            let after =
                if is_lost { Content::NotKept } else { content::on_disk_within(path, room) };
            room = room.saturating_sub(after.size());
            if before != after || is_lost {
                changes.push(FileChange { path: path.clone(), before, after, mode });
            }
        }
        Ok(changes)
    }
}
