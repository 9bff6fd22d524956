//! The identity of the files that accepting a draft would give: the disk, with the unsaved buffers
//! and the draft over it. A check holds for as long as that is the tree that it began with.
//!
//! Caches are no part of it. Nor are logs, swap files and object files, unless git tracks them.

use std::collections::BTreeMap;
use std::fs::Metadata;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::Result;
use jiff::Timestamp;
use parking_lot::Mutex;
use sha2::{Digest, Sha256};
use tokio::sync::OnceCell;

use super::state::{CheckRun, Draft, MadeBy, TreeId};
use crate::git;
use crate::log::LogError;
use crate::os::disk::{self, Stamp};
use crate::permissions::Rules;
use crate::tree::classify::{self, TrackedFiles};
use crate::tree::{Blob, Node, Version};
use crate::workspace::buffers::users_version;

/// A file is known by its content, so that saving or touching it changes nothing. Past these sizes
/// it is known by its stamp, until it is written.
const MAX_HASHED_FILE_BYTES: u64 = 4 << 20;
const MAX_HASHED_PROJECT_BYTES: u64 = 64 << 20;

/// Stands for a path and what is there. A tree's id is their sum, which a few changes update cheaply.
type Fingerprint = u128;

/// The project's folders at one moment.
#[derive(Default)]
pub struct DiskListing {
    files: BTreeMap<PathBuf, (Stamp, Fingerprint)>,
    sum: Fingerprint,
    listed_at: Timestamp,
}

pub struct AcceptedTree {
    pub id: TreeId,
    disk: Arc<DiskListing>,
    /// The unsaved buffers and the draft's files. `None` is a deletion.
    covers: BTreeMap<PathBuf, Option<Fingerprint>>,
}

/// Owns what has been read of the project, so that a file is hashed again only when it has changed.
#[derive(Default)]
pub struct TreeReader {
    tracked: OnceCell<Arc<TrackedFiles>>,
    latest: Mutex<Arc<DiskListing>>,
    at_last_check: Mutex<Option<Arc<AcceptedTree>>>,
}

impl TreeReader {
    /// Reads every folder of the project.
    pub async fn read(&self, draft: &Draft, rules: &Rules) -> Result<Arc<AcceptedTree>> {
        let tracked =
            self.tracked.get_or_init(async || tracked_files(rules).await.into()).await.clone();
        let (roots, earlier) = (rules.workspace.roots(), self.latest.lock().clone());
        let since = draft.log().first_check_at.unwrap_or(Timestamp::MAX);
        let listing =
            tokio::task::spawn_blocking(move || list(&roots, &tracked, &earlier, since)).await?;
        *self.latest.lock() = Arc::new(listing);
        Ok(self.with_same_disk(draft, rules))
    }

    /// Like `read`, for when only the buffers or the draft have changed since that.
    pub fn with_same_disk(&self, draft: &Draft, rules: &Rules) -> Arc<AcceptedTree> {
        let (disk, roots, documents) =
            (self.latest.lock().clone(), rules.workspace.roots(), &draft.documents);
        let mut covers = BTreeMap::new();
        for path in
            users_version::unsaved(documents).into_iter().filter(|it| is_in_project(it, &roots))
        {
            let version = users_version::read(documents, &path).unwrap_or_default();
            covers.insert(path.clone(), of_version(&path, &version));
        }
        // A check writes generated files itself, so only the changes that no check made are counted.
        for (path, entry) in
            draft.changes().into_iter().filter(|(_, it)| it.made_by != MadeBy::Build)
        {
            covers.insert(path.clone(), of_version(&path, &entry.now));
        }
        let sum = covers.iter().fold(disk.sum, |sum, (path, cover)| {
            let hidden = disk.files.get(path).map_or(0, |(_, hidden)| *hidden);
            sum.wrapping_sub(hidden).wrapping_add(cover.unwrap_or(0))
        });
        let id = TreeId(format!("{sum:032x}-{}", draft.log().generated_changes));
        Arc::new(AcceptedTree { id, disk, covers })
    }

    /// Like `read`, for a check that is about to begin.
    pub async fn read_for_check(&self, draft: &Draft, rules: &Rules) -> Result<TreeId> {
        if draft.log().first_check_at.is_none() {
            draft.update_log(|log| log.first_check_at = Some(disk::file_clock()))?;
        }
        let tree = self.read(draft, rules).await?;
        Ok(self.at_last_check.lock().insert(tree).id.clone())
    }

    /// A file that has changed since the check, if one can be named.
    pub fn change_since(&self, check: &CheckRun, now: &AcceptedTree) -> Option<PathBuf> {
        let Some(then) = self.at_last_check.lock().clone().filter(|tree| tree.id == check.tree)
        else {
            let later =
                now.disk.files.iter().filter(|(_, (stamp, _))| stamp.changed_at() > check.at);
            return later.map(|(path, _)| path).find(|path| !path.is_dir()).cloned();
        };
        let has_same_disk = then.disk.sum == now.disk.sum;
        let on_disk = [&*then, now]
            .into_iter()
            .filter(|_| !has_same_disk)
            .flat_map(|it| it.disk.files.keys());
        let mut paths = then.covers.keys().chain(now.covers.keys()).chain(on_disk);
        paths.find(|path| then.get(path) != now.get(path)).cloned()
    }
}

impl AcceptedTree {
    fn get(&self, path: &Path) -> Option<Fingerprint> {
        self.covers.get(path).copied().unwrap_or_else(|| Some(self.disk.files.get(path)?.1))
    }
}

pub(super) async fn tracked_files(rules: &Rules) -> TrackedFiles {
    let mut tracked = TrackedFiles::default();
    for root in rules.workspace.roots().iter().filter(|root| git::top_folder(root).is_some()) {
        let files = git::index::tracked_files(root, rules.sandbox.as_ref()).await;
        for file in files.or_log("cannot ask git what it tracks").unwrap_or_default() {
            tracked.add(&root.join(file));
        }
    }
    tracked
}

/// Files that were written after `since` are hashed even in a large project. Blocks.
fn list(
    roots: &[PathBuf],
    tracked: &TrackedFiles,
    earlier: &DiskListing,
    since: Timestamp,
) -> DiskListing {
    let mut listing = DiskListing { listed_at: disk::file_clock(), ..DiskListing::default() };
    let mut found: Vec<(PathBuf, Metadata)> = Vec::new();
    let mut folders = Vec::from_iter(roots.iter().map(|root| (root.clone(), false)));
    let mut rules = classify::GitIgnoreRules::on_disk(roots);
    while let Some((folder, is_in_cache)) = folders.pop() {
        for entry in folder.read_dir().into_iter().flatten().flatten() {
            let path = entry.path();
            let Some(metadata) =
                entry.metadata().ok().filter(|_| !is_private_name(&entry.file_name()))
            else {
                continue;
            };
            let is_left_out = is_in_cache && rules.ignores(&path, metadata.is_dir())
                || match metadata.is_dir() {
                    true => {
                        classify::is_cache_folder(&path, Path::exists)
                            || classify::is_usually_ignored(&path)
                    }
                    false => is_noise(&path) || !metadata.is_file() && !metadata.is_symlink(),
                };
            if !is_left_out || tracked.contains(&path) {
                folders.extend(metadata.is_dir().then(|| (path.clone(), is_left_out)));
                found.push((path, metadata));
            }
        }
    }
    let sizes = found.iter().filter(|(_, it)| it.is_file()).map(|(_, it)| it.len());
    let is_small = sizes.filter(|size| *size <= MAX_HASHED_FILE_BYTES).sum::<u64>()
        <= MAX_HASHED_PROJECT_BYTES;
    for (path, metadata) in found {
        let stamp = Stamp::from(&metadata);
        let known = earlier
            .files
            .get(&path)
            .filter(|(known, _)| *known == stamp && stamp.changed_at() < earlier.listed_at);
        let read = || {
            let is_hashed = metadata.len() <= MAX_HASHED_FILE_BYTES && is_small
                || stamp.changed_at() > since && metadata.len() <= disk::MAX_FILE_BYTES;
            let node = match metadata.is_file() {
                true => Node::file(
                    is_hashed.then(|| Blob::of_project_file(&path).ok())??,
                    metadata.mode(),
                ),
                false => Node::look_at(&path).ok()??,
            };
            of_version(&path, &Some(node))
        };
        let print = known
            .map(|(_, print)| *print)
            .or_else(read)
            .unwrap_or_else(|| fingerprint(&path, &format!("{stamp:?}")));
        listing.files.insert(path, (stamp, print));
    }
    listing.sum = listing.files.values().fold(0, |sum, (_, print)| sum.wrapping_add(*print));
    listing
}

/// Editors and running servers write these all the time, and no check reads them.
pub(super) fn is_noise(path: &Path) -> bool {
    classify::is_usually_ignored(path)
        || path.extension().is_some_and(|it| it == "log" || it == "bck")
        || path.ends_with(".DS_Store")
}

fn of_version(path: &Path, version: &Version) -> Option<Fingerprint> {
    Some(fingerprint(
        path,
        &match version.as_ref()? {
            Node::File { blob, mode } => format!("{} {mode}", blob.digest()),
            other => format!("{other:?}"),
        },
    ))
}

fn fingerprint(path: &Path, content: &str) -> Fingerprint {
    let digest = Sha256::digest([path.as_os_str().as_bytes(), b"\0", content.as_bytes()].concat());
    digest.iter().fold(0, |print, byte| print << 8 | u128::from(*byte))
}

/// The modification time of the project's oldest source file.
pub(super) fn oldest_source_time(roots: &[PathBuf]) -> Option<Timestamp> {
    let mut walk = ignore::WalkBuilder::from_iter(roots);
    walk.hidden(false).ignore(false).require_git(false).filter_entry(|entry| {
        let is_folder = entry.file_type().is_some_and(|kind| kind.is_dir());
        !(is_private_name(entry.file_name())
            || classify::is_usually_ignored(entry.path())
            || is_folder && classify::is_cache_folder(entry.path(), Path::exists))
    });
    let files =
        walk.build().flatten().filter(|entry| entry.file_type().is_some_and(|it| it.is_file()));
    files.filter_map(|entry| Some(disk::stamp(entry.path())?.modified_at())).min()
}

/// Whether a buffer of this file could matter to a command.
pub(super) fn is_in_project(path: &Path, roots: &[PathBuf]) -> bool {
    let below = roots.iter().find_map(|root| path.strip_prefix(root).ok());
    below.is_some_and(|below| !below.iter().any(is_private_name))
}

fn is_private_name(name: &std::ffi::OsStr) -> bool {
    name == ".git" || name == ".bufmate"
}
