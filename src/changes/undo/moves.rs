//! Finds the files that a turn moved, so that a revert takes the user's later changes back with them.

use std::collections::{BTreeMap, HashMap};
use std::path::PathBuf;

use anyhow::{Result, ensure};

use super::target::Target;
use crate::tree::{Node, Version, merge_file};
use crate::workspace::apply::{landing, whole_file};
use crate::workspace::{Change, Workspace};

/// A moved file's new name, and its old one.
pub type Moved<'a> = (&'a Target, &'a Target);

pub fn find<'a>(workspace: &Workspace, targets: &'a [Target]) -> Vec<Moved<'a>> {
    let by_path: HashMap<&PathBuf, &Target> =
        targets.iter().map(|target| (&target.path, target)).collect();
    let recorded = |target: &'a Target| match (&target.entry.moved_from, &target.entry.reverted) {
        (Some(source), _) => Some((target, *by_path.get(source)?)),
        (None, Some(earlier)) => Some((*by_path.get(earlier.moved_from.as_ref()?)?, target)),
        (None, None) => None,
    };
    let mut moves = changed_after_a_move(workspace, targets);
    for (here, gone) in targets.iter().filter_map(recorded).filter(|(here, _)| here.entry.created) {
        // After several moves in a row, only the first name and the last have records.
        let is_gone = |it: &&Target| it.entry.deleted && !it.entry.created;
        let earlier = |it: &&'a Target| by_path.get(it.entry.moved_from.as_ref()?).copied();
        let mut names = std::iter::successors(Some(gone), earlier).take(targets.len());
        moves.extend(names.find(is_gone).map(|gone| (here, gone)));
    }
    moves
}

/// A command's move, or any move onto a name in use, is recorded as a change to each name,
/// which is all that a revert needs until the
/// user changes the file. It shows as content that one name has lost and another has gained.
fn changed_after_a_move<'a>(workspace: &Workspace, targets: &'a [Target]) -> Vec<Moved<'a>> {
    let may_be_moved =
        |it: &&Target| it.entry.by_command || it.entry.moved_from.is_some() && !it.entry.created;
    if !targets.iter().any(|it| may_be_moved(&it)) {
        return Vec::new();
    }
    let content = |version: &Version| version.as_ref()?.blob().filter(|it| it.size() > 0).cloned();
    let whole_sources = || {
        let is_whole = |it: &&Target| it.hunks.is_none() || it.entry.created || it.entry.deleted;
        let is_source = |it: &&Target| !it.entry.is_generated && !it.entry.only_changes_mode();
        targets.iter().filter(is_whole).filter(is_source)
    };
    let mut lost: HashMap<String, Vec<&Target>> = HashMap::new();
    for target in whole_sources().filter(|it| !it.entry.created) {
        if let Some(blob) = content(&original(target).unwrap_or_default()) {
            lost.entry(blob.digest().to_string()).or_default().push(target);
        }
    }
    let pair = |here: &'a Target| {
        let left = here.entry.left_by_turn().ok()?;
        let sources = lost.get(content(&left)?.digest())?.iter().filter(|it| it.path != here.path);
        let likeness =
            |it: &&&Target| (it.entry.deleted, it.path.file_name() == here.path.file_name());
        let source = *sources.rev().max_by_key(likeness)?;
        // `cp a a.bak` before an edit of `a` is no move.
        let is_replaced = || {
            let now_there = content(&source.entry.left_by_turn().ok()?)?;
            lost.get(now_there.digest())
        };
        let has_moved = source.entry.deleted || is_replaced().is_some();
        (has_moved && workspace.version(&here.path).ok()? != left).then_some((here, source))
    };
    whole_sources().filter(|it| !it.entry.deleted).filter(may_be_moved).filter_map(pair).collect()
}

/// Takes back moves onto names that were in use, as in `mv new old` or a swap. Fails if the user has
/// changed a name that needs to be overwritten, and those changes have nowhere to go.
pub fn back_over_others(workspace: &Workspace, moves: &[Moved]) -> Result<Vec<Change>> {
    let mut wanted: BTreeMap<&PathBuf, (&Target, Version)> = BTreeMap::new();
    for (here, source) in moves {
        let merged = merge_file(
            &here.entry.left_by_turn()?,
            &original(source)?,
            &workspace.version(&here.path)?,
        );
        let is_carried = moves.iter().any(|(other, _)| other.path == source.path);
        ensure!(merged.conflict.is_none() && merged.version.is_some(), "it has gone");
        ensure!(
            is_carried || workspace.version(&source.path)? == source.entry.left_by_turn()?,
            "its old name is in use"
        );
        ensure!(wanted.insert(&source.path, (source, merged.version)).is_none(), "it was copied");
    }
    for (here, _) in moves {
        wanted.entry(&here.path).or_insert((here, original(here)?));
    }
    let mut changes = Vec::new();
    for (path, (target, version)) in wanted {
        ensure!(
            !target.entry.is_mixed && !version.as_ref().is_some_and(Node::is_unstored),
            "it cannot be replaced"
        );
        landing::ensure_reported(workspace, path)?;
        let put = target.put(workspace.version(path)?, version);
        changes.extend(whole_file::through_buffer_if_open(workspace, put, path)?);
    }
    Ok(changes)
}

/// What the name held before the turn's commands, with what the user changed between them.
fn original(Target { entry, .. }: &Target) -> Result<Version> {
    match entry.follows_text && !entry.deleted {
        _ if entry.created => Ok(None),
        true => {
            let text = entry.tracked.anchor();
            entry
                .reverted_file(&entry.left_by_turn()?, &text, &entry.tracked.without(&text))
                .map(Some)
        }
        false => entry.deleted_file(),
    }
}
