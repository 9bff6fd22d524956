//! Runs git, and reads files as a commit or the disk has them.

use std::ffi::OsStr;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, bail};

use crate::os::sandbox::Sandbox;
use crate::os::{Launch, disk};
use crate::text::charset;

const MAX_FILE_BYTES: u64 = 1 << 20;
const GIT_TIMEOUT: Duration = Duration::from_secs(20);

#[derive(Clone, PartialEq, Eq)]
pub enum Content {
    Absent,
    Bytes(Arc<[u8]>),
    /// Too large, or not a regular file.
    NotKept,
}

impl Content {
    /// `None` for an absent file.
    pub fn text(&self) -> Result<Option<String>> {
        match self {
            Content::Absent => Ok(None),
            Content::Bytes(bytes) => charset::decode(bytes).map(Some).context("it is binary"),
            Content::NotKept => bail!("it is over 1 MiB, or not a regular file"),
        }
    }
}

pub fn top_folder(folder: &Path) -> Option<&Path> {
    folder.ancestors().find(|folder| folder.join(".git").exists())
}

/// Git runs programs that its configuration names, so it gets the sandbox that commands get.
pub async fn run(
    folder: &Path,
    sandbox: Option<&Sandbox>,
    arguments: &[impl AsRef<OsStr>],
) -> Result<Vec<u8>> {
    let fixed = ["git", "--no-optional-locks", "-c", "core.fsmonitor=false"].map(OsStr::new);
    let argv = fixed.into_iter().chain(arguments.iter().map(AsRef::as_ref));
    Launch { sandbox: sandbox.cloned(), ..Launch::new(argv, folder) }.stdout(GIT_TIMEOUT).await
}

/// A file as a checkout of `commit` would have it.
pub async fn committed(
    top: &Path,
    sandbox: Option<&Sandbox>,
    commit: &str,
    relative: &Path,
) -> Content {
    let mut object = std::ffi::OsString::from(format!("{commit}:"));
    object.push(relative);
    match run(top, sandbox, &[OsStr::new("cat-file"), OsStr::new("--filters"), &object]).await {
        Ok(bytes) if bytes.len() as u64 <= MAX_FILE_BYTES => Content::Bytes(bytes.into()),
        Ok(_) => Content::NotKept,
        // Only a file known to be new may be removed by a revert.
        Err(_) => {
            let listing = ["--literal-pathspecs", "ls-tree", commit, "--"].map(OsStr::new);
            let listed = run(top, sandbox, &[&listing[..], &[relative.as_os_str()]].concat()).await;
            if listed.is_ok_and(|listed| listed.is_empty()) {
                Content::Absent
            } else {
                Content::NotKept
            }
        }
    }
}

pub fn on_disk(path: &Path) -> Content {
    on_disk_within(path, MAX_FILE_BYTES)
}

pub(super) fn on_disk_within(path: &Path, room: u64) -> Content {
    match path.symlink_metadata() {
        Err(_) => Content::Absent,
        Ok(file) if file.is_file() && file.len() <= room.min(MAX_FILE_BYTES) => disk::read(path)
            .ok()
            .flatten()
            .map_or(Content::NotKept, |bytes| Content::Bytes(bytes.into())),
        Ok(_) => Content::NotKept,
    }
}
