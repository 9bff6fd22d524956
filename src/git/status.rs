//! The work in a checkout that no commit holds.

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use anyhow::Result;

use super::index::{field, records};
use super::run as git;
use crate::sandbox::Sandbox;

#[derive(Clone, PartialEq)]
pub enum Uncommitted {
    Untracked,
    /// With the id of the file's blob in the index.
    Unstaged(Vec<u8>),
    /// The file is as the index has it, with this blob.
    Staged(Vec<u8>),
}

/// The files of the checkout at `top` that differ from its commit, and are not ignored.
pub async fn uncommitted(
    top: &Path,
    sandbox: Option<&Sandbox>,
) -> Result<BTreeMap<PathBuf, Uncommitted>> {
    let arguments = [
        "status",
        "--porcelain=v2",
        "-z",
        "--no-renames",
        "--untracked-files=all",
        "--ignore-submodules",
    ];
    let listing = git::run(top, sandbox, &arguments).await?;
    let entry = |record: &[u8]| {
        let (fields, state) = match (field(record, 0), field(record, 1)) {
            (b"?", _) => (2, Uncommitted::Untracked),
            (b"1", [_, b'.']) => (9, Uncommitted::Staged(field(record, 7).into())),
            (b"1", _) => (9, Uncommitted::Unstaged(field(record, 7).into())),
            (b"u", _) => (11, Uncommitted::Unstaged(Vec::new())),
            _ => return None,
        };
        Some((
            top.join(OsStr::from_bytes(record.splitn(fields, |byte| *byte == b' ').last()?)),
            state,
        ))
    };
    Ok(records(&listing).filter_map(entry).collect())
}

/// The id of the checkout's commit, and when that was made, in seconds. `None` if it has none.
pub async fn head(top: &Path, sandbox: Option<&Sandbox>) -> Option<(String, i64)> {
    let printed = git::run(top, sandbox, &["log", "-1", "--no-show-signature", "--format=%H %ct"])
        .await
        .ok()?;
    let (id, time) = str::from_utf8(&printed).ok()?.trim().split_once(' ')?;
    Some((id.to_owned(), time.parse().ok()?))
}

/// The branch that is checked out, read without running git. `None` for a detached head.
pub fn branch(top: &Path) -> Option<String> {
    let folders = crate::sandbox::git_folders::git_folders(top);
    let head = std::fs::read_to_string(folders.last()?.join("HEAD")).ok()?;
    // A reftable repository keeps a placeholder there.
    Some(
        head.trim().strip_prefix("ref: refs/heads/").filter(|name| *name != ".invalid")?.to_owned(),
    )
}
