//! Finds out which files a command changed in a git repository, and what they held before.
//! It only reads: the user's index, stash, refs and objects stay as they are.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::Result;

use super::Launch;
use super::sandbox::Sandbox;
use crate::workspace::disk::{self, Stamp};

const MAX_FILE_BYTES: u64 = 1 << 20;
const MAX_KEPT_BYTES: u64 = 32 << 20;
const MAX_CHANGES: usize = 200;
const GIT_TIMEOUT: Duration = Duration::from_secs(20);

#[derive(Clone, PartialEq, Eq)]
pub enum Content {
    Absent,
    Bytes(Arc<[u8]>),
    /// Too large, or not a regular file.
    NotKept,
}

pub struct FileChange {
    pub path: PathBuf,
    pub before: Content,
    pub after: Content,
}

/// A commit, and every file that differs from it.
pub struct Snapshot {
    pub started: Instant,
    top: PathBuf,
    sandbox: Option<Sandbox>,
    head: Option<String>,
    dirty: BTreeMap<PathBuf, (Option<Stamp>, Content)>,
}

pub fn top_folder(folder: &Path) -> Option<&Path> {
    folder.ancestors().find(|folder| folder.join(".git").exists())
}

/// Git runs programs that its configuration names, so it gets the sandbox that commands get.
pub async fn run(folder: &Path, sandbox: Option<&Sandbox>, arguments: &[impl AsRef<OsStr>]) -> Result<Vec<u8>> {
    let fixed = ["git", "--no-optional-locks", "-c", "core.fsmonitor=false"].map(OsStr::new);
    let argv = fixed.into_iter().chain(arguments.iter().map(AsRef::as_ref));
    Launch { sandbox: sandbox.cloned(), ..Launch::new(argv, folder) }.stdout(GIT_TIMEOUT).await
}

impl Snapshot {
    /// Files that have not changed since `earlier` are not read again.
    pub async fn take(top: &Path, sandbox: Option<Sandbox>, earlier: Option<&Snapshot>) -> Result<Self> {
        let arguments = [
            "status",
            "--porcelain=v2",
            "-z",
            "--branch",
            "--no-ahead-behind",
            "-uall",
            "--no-renames",
            "--ignore-submodules",
        ];
        let started = Instant::now();
        let status = run(top, sandbox.as_ref(), &arguments).await?;
        let mut snapshot = Self { started, top: top.to_owned(), sandbox, head: None, dirty: BTreeMap::new() };
        let mut room = MAX_KEPT_BYTES;
        for record in status.split(|byte| *byte == 0) {
            let fields_before_path = match record.first() {
                Some(b'?') => 1,
                Some(b'1') => 8,
                Some(b'u') => 10,
                _ => {
                    if let Some(commit) = record.strip_prefix(b"# branch.oid ").filter(|id| *id != b"(initial)") {
                        snapshot.head = Some(String::from_utf8_lossy(commit).into_owned());
                    }
                    continue;
                }
            };
            let Some(name) = record.splitn(fields_before_path + 1, |byte| *byte == b' ').last() else { continue };
            let path = top.join(OsStr::from_bytes(name));
            let stamp = disk::stamp(&path);
            let content = match earlier.and_then(|earlier| earlier.dirty.get(&path)) {
                Some((known, content)) if *known == stamp => content.clone(),
                _ => on_disk_within(&path, room),
            };
            if let Content::Bytes(bytes) = &content {
                room = room.saturating_sub(bytes.len() as u64);
            }
            snapshot.dirty.insert(path, (stamp, content));
        }
        Ok(snapshot)
    }

    pub fn top(&self) -> &Path {
        &self.top
    }

    pub async fn changes_until(&self, later: &Snapshot) -> Result<Vec<FileChange>> {
        let mut suspects: BTreeSet<PathBuf> = self.dirty.keys().chain(later.dirty.keys()).cloned().collect();
        if let (Some(old), Some(new)) = (&self.head, &later.head)
            && old != new
        {
            let names =
                run(&self.top, self.sandbox.as_ref(), &["diff", "--name-only", "--no-renames", "-z", old, new]).await?;
            let names = names.split(|byte| *byte == 0).filter(|name| !name.is_empty());
            suspects.extend(names.map(|name| self.top.join(OsStr::from_bytes(name))));
        }
        let mut changes = Vec::new();
        for path in suspects {
            let before = match self.dirty.get(&path) {
                Some((stamp, _)) if *stamp == disk::stamp(&path) => continue,
                _ if changes.len() >= MAX_CHANGES => Content::NotKept,
                Some((_, content)) => content.clone(),
                None => match (&self.head, path.strip_prefix(&self.top)) {
                    (Some(head), Ok(relative)) => committed(&self.top, self.sandbox.as_ref(), head, relative).await,
                    _ => Content::Absent,
                },
            };
            let after = if before == Content::NotKept { Content::NotKept } else { on_disk(&path) };
            if before != after || before == Content::NotKept {
                changes.push(FileChange { path, before, after });
            }
        }
        Ok(changes)
    }
}

/// A file as a checkout of `commit` would have it.
pub async fn committed(top: &Path, sandbox: Option<&Sandbox>, commit: &str, relative: &Path) -> Content {
    let mut object = std::ffi::OsString::from(format!("{commit}:"));
    object.push(relative);
    match run(top, sandbox, &[OsStr::new("cat-file"), OsStr::new("--filters"), &object]).await {
        Ok(bytes) if bytes.len() as u64 <= MAX_FILE_BYTES => Content::Bytes(bytes.into()),
        Ok(_) => Content::NotKept,
        // Only a file known to be new may be removed by a revert.
        Err(_) => {
            let listing = ["--literal-pathspecs", "ls-tree", commit, "--"].map(OsStr::new);
            let listed = run(top, sandbox, &[&listing[..], &[relative.as_os_str()]].concat()).await;
            if listed.is_ok_and(|listed| listed.is_empty()) { Content::Absent } else { Content::NotKept }
        }
    }
}

pub fn on_disk(path: &Path) -> Content {
    on_disk_within(path, MAX_FILE_BYTES)
}

fn on_disk_within(path: &Path, room: u64) -> Content {
    match path.symlink_metadata() {
        Err(_) => Content::Absent,
        Ok(file) if file.is_file() && file.len() <= room.min(MAX_FILE_BYTES) => {
            disk::read(path).ok().flatten().map_or(Content::NotKept, |bytes| Content::Bytes(bytes.into()))
        }
        Ok(_) => Content::NotKept,
    }
}
