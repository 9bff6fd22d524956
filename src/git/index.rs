//! What git's index knows of the files in a checkout.

use std::collections::HashSet;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};

use super::distrust::Programs;
use super::run::{self as git, GIT_TIMEOUT};
use crate::os::disk;
use crate::process::Launch;
use crate::sandbox::Sandbox;

/// A filter or an encoding can change a file and keep its size. Git's other conversions cannot.
const CONVERTED_FILES: &str = ":(exclude,attr:!filter !working-tree-encoding)";
/// With these, git compares all of a file's times and its inode, whatever the user has configured.
const STRICT_STAT: [&str; 4] = ["-c", "core.trustctime=true", "-c", "core.checkStat=default"];

/// The files that git tracks below `folder`, relative to it.
pub async fn tracked_files(folder: &Path, sandbox: Option<&Sandbox>) -> Result<Vec<PathBuf>> {
    let listing = git::run(folder, sandbox, &["ls-files", "-z", "--recurse-submodules"]).await?;
    Ok(records(&listing).map(|name| OsStr::from_bytes(name).into()).collect())
}

/// The index of one checkout, with what is needed to tell which blobs equal their files.
pub struct Index {
    pub git_folder: PathBuf,
    /// Git's answers hold only for files that were last changed before this.
    pub read_at: jiff::Timestamp,
    listing: Vec<u8>,
    blob_sizes: Vec<u8>,
    /// The files that have changed, or that git converts.
    excluded: HashSet<Vec<u8>>,
}

pub struct IndexEntry<'a> {
    /// Relative to the top of the checkout.
    pub path: &'a Path,
    /// The blob's id and size. It equals the file if that has the same size.
    pub blob: Option<(&'a str, u64)>,
}

impl Index {
    pub async fn read(top: &Path, sandbox: Option<&Sandbox>) -> Result<Self> {
        let (programs, read_at) = (Programs::of_checkout(top).await?, disk::file_clock());
        let launch = |arguments: &[&str]| git::launch(top, sandbox, &programs, arguments);
        let run = |arguments: &[&str]| launch(arguments).stdout(GIT_TIMEOUT);
        let listing_and_sizes = async {
            let listing = run(&["ls-files", "--stage", "-v", "-z"]).await?;
            let ids = records(&listing).flat_map(|record| [field(record, 2), b"\n"]);
            let input = Some(ids.flatten().copied().collect());
            let asking = launch(&["cat-file", "--buffer", "--batch-check=%(objectsize)"]);
            let sizes = Launch { input, ..asking }.stdout(GIT_TIMEOUT).await?;
            anyhow::Ok((listing, sizes))
        };
        let diff = ["diff-files", "--name-only", "--ignore-submodules", "-z"];
        let ((listing, blob_sizes), changed, converted, git_folder) = tokio::try_join!(
            listing_and_sizes,
            run(&[&STRICT_STAT[..], &diff].concat()),
            run(&["ls-files", "-z", "--", CONVERTED_FILES]),
            run(&["rev-parse", "--absolute-git-dir", "--show-prefix"]),
        )?;
        // If the `.git` here is no repository, git has answered for one further up.
        let git_folder = git_folder.strip_suffix(b"\n\n").unwrap_or_default();
        ensure!(!git_folder.is_empty(), "{} is not the top of a checkout", top.display());
        Ok(Self {
            git_folder: OsStr::from_bytes(git_folder).into(),
            excluded: records(&changed).chain(records(&converted)).map(Vec::from).collect(),
            read_at,
            listing,
            blob_sizes,
        })
    }

    pub fn entries(&self) -> impl Iterator<Item = IndexEntry<'_>> {
        let sizes = self.blob_sizes.split(|byte| *byte == b'\n');
        records(&self.listing).zip(sizes).filter_map(|(record, size)| {
            let name = record.splitn(2, |byte| *byte == b'\t').nth(1)?;
            // Any other tag is a conflict, or a file that git has been told not to look at.
            let is_plain = record.starts_with(b"H 100") && !self.excluded.contains(name);
            let size = str::from_utf8(size).ok().and_then(|size| size.parse().ok());
            let blob = str::from_utf8(field(record, 2)).ok().zip(size).filter(|_| is_plain);
            Some(IndexEntry { path: OsStr::from_bytes(name).as_ref(), blob })
        })
    }
}

pub(super) fn records(listing: &[u8]) -> impl Iterator<Item = &[u8]> {
    listing.split(|byte| *byte == 0).filter(|record| !record.is_empty())
}

pub(super) fn field(record: &[u8], number: usize) -> &[u8] {
    record.split(|byte| b" \t".contains(byte)).nth(number).unwrap_or_default()
}
