//! Finds out which files a command changed in a git repository, and what they held before.
//! It only reads: the user's index, stash, refs and objects stay as they are.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::Result;

use super::run::{self as git, Content};
use super::status::Status;
use crate::os::disk::{self, Stamp};
use crate::os::sandbox::Sandbox;

const MAX_KEPT_BYTES: u64 = 32 << 20;
const MAX_CHANGES: usize = 200;

pub struct FileChange {
    pub path: PathBuf,
    pub before: Content,
    pub after: Content,
}

/// A commit, and every file that differs from it.
#[derive(Default)]
pub struct Snapshot {
    pub(super) head: Option<String>,
    dirty: BTreeMap<PathBuf, (Option<Stamp>, Content)>,
    ignored: HashSet<PathBuf>,
}

impl Snapshot {
    /// This one, with `paths` as `status` finds them. A file that has not changed is not read again.
    pub(super) fn updated(&self, paths: &[PathBuf], status: Status) -> Self {
        let is_elsewhere = |file: &Path| !paths.iter().any(|path| file.starts_with(path));
        let mut ignored = status.ignored;
        ignored.extend(self.ignored.iter().filter(|file| is_elsewhere(file)).cloned());
        let mut dirty = self.dirty.clone();
        dirty.retain(|file, _| is_elsewhere(file));
        let size = |content: &Content| {
            if let Content::Bytes(bytes) = content { bytes.len() as u64 } else { 0 }
        };
        let mut room =
            MAX_KEPT_BYTES.saturating_sub(dirty.values().map(|(_, content)| size(content)).sum());
        for path in &status.dirty {
            let stamp = disk::stamp(path);
            let content = match self.dirty.get(path) {
                Some((known, content)) if *known == stamp => content.clone(),
                _ => git::on_disk_within(path, room),
            };
            room = room.saturating_sub(size(&content));
            dirty.insert(path.clone(), (stamp, content));
        }
        Self { head: status.head, dirty, ignored }
    }

    pub(super) async fn changes_until(
        self: &Arc<Self>,
        later: &Arc<Self>,
        top: &Path,
        sandbox: Option<&Sandbox>,
    ) -> Result<Vec<FileChange>> {
        if Arc::ptr_eq(self, later) {
            return Ok(Vec::new());
        }
        let mut suspects: BTreeSet<PathBuf> =
            self.dirty.keys().chain(later.dirty.keys()).cloned().collect();
        if let (Some(old), Some(new)) = (&self.head, &later.head)
            && old != new
        {
            let names =
                git::run(top, sandbox, &["diff", "--name-only", "--no-renames", "-z", old, new])
                    .await?;
            let names = names.split(|byte| *byte == 0).filter(|name| !name.is_empty());
            suspects.extend(names.map(|name| top.join(OsStr::from_bytes(name))));
        }
        let mut changes = Vec::new();
        for path in suspects {
            let before = match self.dirty.get(&path) {
                Some((stamp, _)) if *stamp == disk::stamp(&path) => continue,
                // It only looks new, because git has stopped ignoring it.
                None if path.ancestors().any(|path| self.ignored.contains(path)) => continue,
                _ if changes.len() >= MAX_CHANGES => Content::NotKept,
                Some((_, content)) => content.clone(),
                None => match (&self.head, path.strip_prefix(top)) {
                    (Some(head), Ok(relative)) => {
                        git::committed(top, sandbox, head, relative).await
                    }
                    _ => Content::Absent,
                },
            };
            let after =
                if before == Content::NotKept { Content::NotKept } else { git::on_disk(&path) };
            if before != after || before == Content::NotKept {
                changes.push(FileChange { path, before, after });
            }
        }
        Ok(changes)
    }
}
