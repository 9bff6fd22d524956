//! Lands the changes that no buffer can take: a whole file, link or folder, or a mode.

use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::time::SystemTime;

use anyhow::{Context, Result, bail, ensure};

use super::change::{Change, Edit, Landed, Put, Transition};
use super::delivery::DeliveryOptions;
use crate::os::{disk, paths};
use crate::text::endings::same_content;
use crate::tree::write::{self, Staged};
use crate::tree::{FileDiff, Node, reads_alike};
use crate::workspace::{DiskState, Workspace};

/// The changes that make the user's file what `put` says. An open file gets its new text through
/// its buffer, where that is one undo step, unless the buffer could not give the right bytes.
/// `old_name` is where the file is until a move that comes first.
pub fn through_buffer_if_open(
    workspace: &Workspace,
    put: Put,
    old_name: &Path,
) -> Result<Vec<Change>> {
    let FileDiff { path, before, after } = &put.diff;
    let set_mode = |mode| Change::SetMode { path: path.clone(), mode };
    if put.diff.only_new_mode().is_some() {
        return Ok(Vec::from_iter(on_disk(put)));
    }
    let state = workspace
        .documents
        .disk_state(old_name)
        .filter(|_| workspace.editor_for(old_name).is_some());
    let is_unsaved =
        matches!(state, Some(DiskState::Unsaved | DiskState::Deleted { clean: false }));
    let (Some(old), Some(new)) = (before, after) else { return Ok(vec![Change::Put(put)]) };
    if !is_unsaved && state != Some(DiskState::Saved) || !new.is_file() {
        return Ok(vec![Change::Put(put)]);
    }
    let changes_endings = |old: &str, new: &str| {
        [old, new].iter().any(|text| workspace.would_normalize(text))
            || old.is_empty() && workspace.would_pick_other_endings(old_name, new)
    };
    if let Some((old_text, new_text)) = old.text()?.zip(new.text()?)
        && !same_content(&old_text, &new_text)
        && (is_unsaved || !changes_endings(&old_text, &new_text))
        && disk::ensure_writable(old_name).is_ok()
    {
        let edit = Edit::towards(path.clone(), Some(old_text), &new_text);
        if Node::from_text(before, &edit.after()).is_ok_and(|saved| saved.has_same_content(new)) {
            let new_mode = new.mode().filter(|mode| old.mode() != Some(*mode));
            return Ok([Change::Edit(edit)].into_iter().chain(new_mode.map(set_mode)).collect());
        }
    }
    if is_unsaved {
        bail!("its buffer has unsaved text, and cannot take this change; save it first");
    }
    Ok(vec![Change::Put(put)])
}

/// The change that applies `put` on disk, which is a `SetMode` if only the mode differs.
/// Returns `None` if `put` changes nothing.
pub fn on_disk(put: Put) -> Option<Change> {
    match put.diff.only_new_mode() {
        _ if put.diff.before == put.diff.after => None,
        Some(mode) => Some(Change::SetMode { path: put.diff.path, mode }),
        None => Some(Change::Put(put)),
    }
}

/// Writes the new file under a temporary name, so that landing it later needs no space.
pub fn stage(put: &Put, folder: &Path) -> Result<()> {
    let Some(node) = put.diff.after.as_ref().filter(|node| !node.is_folder()) else {
        return Ok(());
    };
    *put.staged.lock() = Some(Staged::new(node, folder, modified(put))?);
    Ok(())
}

/// The nearest folder above `path` that exists, where a staged file can wait.
pub fn staging_folder(path: &Path) -> &Path {
    let is_real_folder = |folder: &&Path| folder.is_dir() && paths::real(folder) == *folder;
    path.ancestors().skip(1).find(is_real_folder).unwrap_or(path)
}

pub(super) async fn put(
    workspace: &Workspace,
    put: &Put,
    how: DeliveryOptions<'_>,
) -> Result<Landed> {
    let FileDiff { path, before, after } = &put.diff;
    if paths::is_behind_link(path) {
        return Ok(Landed::Refused("a link is in its way".to_owned()));
    }
    let current = workspace.version(path)?;
    let are_folders = [&current, after].iter().all(|it| it.as_ref().is_some_and(Node::is_folder));
    // The user may have saved or typed while they were being asked.
    let is_expected = current == *before || after.is_none() && reads_alike(&current, before);
    if !is_expected && !are_folders && current != *after {
        return Ok(match before {
            Some(_) => Landed::Conflict,
            None => Landed::Refused("another file has taken its place".to_owned()),
        });
    }
    let transition = Transition {
        is_generated: put.modified.is_some(),
        modified_before: disk::own_stamp(path).map(|stamp| stamp.modified_at()),
        ..Transition::of_nodes(current.clone(), after.clone())
    };
    if current == *after {
        return Ok(Landed::Applied(transition));
    }
    let is_staged = put.staged.lock().is_some();
    if !is_staged {
        stage(put, staging_folder(path))?;
    }
    (how.record_pending)(&transition)?;

    let is_file = |version: &Option<Node>| version.as_ref().is_some_and(Node::is_file);
    if is_file(&current) && !is_file(after) {
        remove_file(workspace, path, how).await?;
    }
    if after.is_some() {
        disk::create_parent(path)?;
    }
    let has_other_names = path.symlink_metadata().is_ok_and(|it| it.is_file() && it.nlink() > 1);
    match (put.staged.lock().take(), after) {
        (Some(staged), Some(Node::File { blob, mode }))
            if put.keeps_hard_links && has_other_names =>
        {
            drop(staged);
            disk::write_in_place(path, &blob.bytes()?)?;
            write::set_mode(path, *mode)?;
        }
        (Some(staged), _) => staged.commit(path)?,
        (None, _) => write::put(path, after, modified(put))?,
    }
    Ok(Landed::Applied(transition))
}

pub(super) fn set_mode(path: &Path, mode: u32, how: DeliveryOptions<'_>) -> Result<Landed> {
    let before = Node::look_at(path)?.context("it has been deleted")?;
    let transition = Transition::of_nodes(Some(before.clone()), Some(before.with_mode(mode)));
    (how.record_pending)(&transition)?;
    write::set_mode(path, mode)?;
    Ok(Landed::Applied(transition))
}

async fn remove_file(workspace: &Workspace, path: &Path, how: DeliveryOptions<'_>) -> Result<()> {
    let documents = &workspace.documents;
    // An outdated buffer does not show the text that is being deleted, so the editor keeps it.
    let is_outdated = documents.is_outdated(path);
    // Neovim without our plugin may have a buffer that it does not report, and would drop it.
    let is_editors = documents.is_open(path) || how.prefers_editor && workspace.abilities().opens;
    match workspace.editor_for(path).filter(|editor| editor.abilities().deletes && !is_outdated) {
        Some(editor) if is_editors => editor.delete(&workspace.named(path)).await?,
        _ if path.exists() => std::fs::remove_file(path)?,
        _ => {}
    }
    ensure!(!path.exists(), "the editor left the file in place");
    if !is_outdated {
        documents.note_deleted(path);
    }
    Ok(())
}

fn modified(put: &Put) -> SystemTime {
    let earlier = || put.diff.path.symlink_metadata().ok()?.modified().ok();
    put.modified.unwrap_or_else(|| disk::next_time(&put.diff.path, earlier()))
}
