//! Turns two sightings of each path into the nodes that a command found and left.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::ffi::OsString;
use std::os::unix::ffi::OsStringExt;
use std::path::{Path, PathBuf};

use jiff::Timestamp;
use tokio::runtime::Handle;

use super::backup::{Content, Stat};
use super::state::Sighting;
use crate::git::objects;
use crate::log::LogError;
use crate::tree::blob::Blob;
use crate::tree::node::{FileDiff, Node, Version};
use crate::tree::store::Store;

/// A larger blob is not fetched from git, because it would have to fit in memory.
const MAX_FETCHED_BYTES: u64 = 1 << 30;

/// One path that differs between two snapshots, if only in the time of an untracked file.
pub struct DiskChange {
    pub diff: FileDiff,
    pub modified_before: Option<Timestamp>,
    /// When the kernel last saw the new file change.
    pub changed_at: Option<Timestamp>,
    /// For a file without a copy: the path that it had before, so that it can be moved back.
    pub moved_from: Option<PathBuf>,
    pub is_tracked: bool,
}

pub(super) struct Compared {
    pub path: PathBuf,
    pub sides: [Option<Sighting>; 2],
    pub is_tracked: bool,
}

/// Puts the content of both sides into `store`. Blocks.
pub(super) fn resolve(mut compared: Vec<Compared>, store: &Store) -> Vec<DiskChange> {
    drop_git_data(&mut compared);
    compared.retain(|Compared { sides, is_tracked, .. }| {
        *is_tracked || !sides.iter().flatten().all(|side| side.is_cache)
    });
    let mut in_git: BTreeMap<Vec<u8>, Vec<(String, usize, usize)>> = BTreeMap::new();
    let mut versions: Vec<[Version; 2]> = Vec::new();
    for (Compared { sides, .. }, at) in compared.iter().zip(0..) {
        let mut nodes = [0, 1].map(|side| {
            let sighting = sides[side].as_ref()?;
            Some(read_node(sighting, |folder, id| {
                in_git.entry(folder).or_default().push((id, at, side))
            }))
        });
        // Content that cannot be stored yet stays in memory, and the ledger stores it once there is room.
        if nodes[0] != nodes[1] {
            nodes
                .iter_mut()
                .for_each(|node| _ = store.keep(node).or_log("cannot keep a changed file"));
        }
        versions.push(nodes);
    }
    for (git_folder, wanted) in in_git {
        let ids: Vec<&str> = wanted.iter().map(|(id, ..)| id.as_str()).collect();
        let git_folder = PathBuf::from(OsString::from_vec(git_folder));
        let reading = objects::read_blobs(&git_folder, &ids, |number, bytes| {
            let (_, at, side) = wanted[number];
            let blob = store.add_bytes(&bytes).or_log("cannot keep a changed file");
            let mode = versions[at][side].as_ref().and_then(Node::mode).unwrap_or_default();
            versions[at][side] = Some(Node::file(blob.unwrap_or_else(|| Blob::new(bytes)), mode));
        });
        Handle::current().block_on(reading).or_log("cannot read old files from git");
    }

    let moves = unstored_moves(&compared, &versions);
    let describe =
        |(Compared { path, sides: [old, new], is_tracked }, [before, after]): (_, [Version; 2])| {
            let moved_from = moves.get(&path).cloned();
            let after = match (&before, after, &new) {
                (_, _, Some(new)) if moved_from.is_some() => Some(unstored(new.stat)),
                (Some(before), Some(after), Some(new)) => {
                    Some(recognise(&path, before, after, new.stat))
                }
                (_, after, _) => after,
            };
            let [modified_before, modified_after] = [&old, &new].map(|side| {
                side.as_ref().filter(|it| it.stat.is_file()).map(|it| time(it.stat.modified))
            });
            (before != after || !is_tracked && modified_before != modified_after).then(|| {
                DiskChange {
                    modified_before,
                    changed_at: new
                        .filter(|it| !it.stat.is_folder())
                        .map(|it| time(it.stat.changed)),
                    diff: FileDiff { path, before, after },
                    moved_from,
                    is_tracked,
                }
            })
        };
    compared.into_iter().zip(versions).filter_map(describe).collect()
}

/// A file that git holds is unstored for now, and `ask_git` is told where its blob is.
fn read_node(sighting: &Sighting, ask_git: impl FnOnce(Vec<u8>, String)) -> Node {
    let stat = sighting.stat;
    if stat.is_folder() {
        return Node::folder(stat.mode);
    }
    let record = sighting.record.as_ref().map(|(backup, offset)| backup.read(*offset));
    let record = record.and_then(|read| read.or_log("cannot read a snapshot"));
    match record.and_then(|(record, bytes)| Some((record.entry?.1, bytes))) {
        Some((Content::Copy(_), bytes)) => Node::file(Blob::new(bytes), stat.mode),
        Some((Content::Link(target), _)) => {
            Node::Link { target: OsString::from_vec(target).into() }
        }
        Some((Content::InGit { git_folder, id }, _)) if stat.size <= MAX_FETCHED_BYTES => {
            ask_git(git_folder, id);
            unstored(stat)
        }
        _ => unstored(stat),
    }
}

/// A file that has a copy on one side only may have the same content on both.
fn recognise(path: &Path, before: &Node, after: Node, stat: Stat) -> Node {
    let is_same = match before {
        Node::Unstored { .. } => before.has_same_content(&unstored(stat)),
        Node::File { blob, .. } => {
            after.is_unstored()
                && blob.size() == stat.size
                && Blob::of_project_file(path).is_ok_and(|now| now == *blob)
        }
        Node::Link { .. } | Node::Folder { .. } => false,
    };
    match after.mode() {
        Some(mode) if is_same && after.is_file() => before.clone().with_mode(mode),
        _ => after,
    }
}

/// For each file without a copy that has only been renamed, its new path and its old one.
fn unstored_moves(compared: &[Compared], versions: &[[Version; 2]]) -> HashMap<PathBuf, PathBuf> {
    let identity = |side: &Option<Sighting>| {
        side.as_ref().map(|Sighting { stat, .. }| (stat.inode, stat.size, stat.modified))
    };
    let gone = compared.iter().zip(versions).filter(|(file, [before, _])| {
        before.as_ref().is_some_and(Node::is_unstored) && file.sides[1].is_none()
    });
    let mut gone: HashMap<_, _> =
        gone.map(|(file, _)| (identity(&file.sides[0]), &file.path)).collect();
    let new = compared.iter().filter(|file| file.sides[0].is_none());
    new.filter_map(|file| {
        Some((file.path.clone(), gone.remove(&identity(&file.sides[1]))?.clone()))
    })
    .collect()
}

/// As at the top, a commit in a nested repository is no change to undo. Its `.git` counts only when
/// that folder comes or goes as a whole.
fn drop_git_data(compared: &mut Vec<Compared>) {
    let replaced: HashSet<PathBuf> = (compared.iter())
        .filter(|file| file.path.ends_with(".git") && file.sides.iter().any(Option::is_none))
        .map(|file| file.path.clone())
        .collect();
    compared.retain(|file| {
        let git_folder = file.path.ancestors().skip(1).find(|folder| folder.ends_with(".git"));
        git_folder.is_none_or(|folder| replaced.contains(folder))
    });
}

fn unstored(stat: Stat) -> Node {
    Node::Unstored { size: stat.size, modified: time(stat.modified), mode: stat.mode & 0o7777 }
}

fn time(nanoseconds: i64) -> Timestamp {
    Timestamp::from_nanosecond(nanoseconds.into()).unwrap_or_default()
}
