//! Brings a chat's ledger up to date with the buffers and the disk.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use super::chat_ledger::ChatLedger;
use super::file_record::FileRecord;
use super::pending_change::{ChangeOutcome, PendingChange};
use super::unsaved::{Unsaved, Update};
use crate::os::disk;
use crate::text::endings::{is_one_blank_line, same_content};
use crate::text::shared_text::SharedText;
use crate::workspace::{DiskState, Transition, Workspace};

/// Settles the pending changes that nobody waits for any more: after a cancel, a timeout or a crash.
pub fn settle_pending_changes(chat_ledger: &mut ChatLedger, workspace: &Workspace) {
    let abandoned = chat_ledger.pending_changes().iter().filter(|(_, pending)| !pending.is_awaited);
    let outcomes: Vec<(u64, ChangeOutcome)> =
        abandoned.map(|(id, pending)| (*id, pending.outcome(workspace))).collect();
    for (id, outcome) in
        outcomes.into_iter().filter(|(_, outcome)| !matches!(outcome, ChangeOutcome::Open))
    {
        let Some(PendingChange { origin, path, change, stamp, .. }) =
            chat_ledger.remove_pending(id)
        else {
            continue;
        };
        match outcome {
            ChangeOutcome::Landed(change) => {
                tracing::info!(path = %path.display(), "found a change whose fate was unknown");
                chat_ledger.record(&origin, &path, &change, stamp);
            }
            ChangeOutcome::Unknown => {
                let name = workspace.display(&path);
                let gap = format!("an edit to {name} that may have landed: its lines have changed");
                chat_ledger.add_gap(&origin.turn_id, gap);
                // The buffer may hold some of it, so a command must not run without it.
                if change.in_buffer {
                    chat_ledger.record_unsaved(&path, &change, stamp);
                }
            }
            ChangeOutcome::Missed | ChangeOutcome::Open => {}
        }
    }
}

/// After a restart, only the ledger knows that an unsaved edit has left one blank line.
pub fn find_blank_lines(chat_ledger: &ChatLedger, workspace: &Workspace) {
    for (path, unsaved) in chat_ledger.unsaved().iter().filter(|(_, it)| it.is_lost()) {
        if workspace.documents.disk_state(path) == Some(DiskState::Unsaved)
            && is_one_blank_line(unsaved.tracked.anchor().as_str().into())
        {
            workspace.documents.note_blank_line(path);
        }
    }
}

/// Marks the buffers that the ledger's records show to be older than their files. After a restart,
/// such a buffer looks like one with unsaved changes, and saving it would overwrite the file.
pub fn find_outdated_buffers(chat_ledger: &mut ChatLedger, workspace: &Workspace) {
    let documents = &workspace.documents;
    for path in documents.with_unknown_past() {
        let Some(buffer) = documents.get(&path).filter(|_| chat_ledger.judged.insert(path.clone()))
        else {
            continue;
        };
        let buffer = buffer.text.to_string();
        let Ok(file) = disk::read_text(&path).map(|file| file.map(|file| file.text)) else {
            continue;
        };
        let text = file.as_deref().unwrap_or_default();
        let mut entries = chat_ledger.agent_turns().filter_map(|turn| turn.files.get(&path));
        let is_ahead = |entry: &&FileRecord| match file {
            Some(_) => may_be_ahead(entry) && entry.is_only_in(text, &buffer),
            None => entry.deleted,
        };
        let is_overtaken = |unsaved: &Unsaved| {
            unsaved.is_lost()
                && unsaved.stamp != disk::stamp(&path)
                && !unsaved.tracked.locate(&buffer).is_empty()
                && unsaved.tracked.locate(text).iter().all(|hunk| hunk.mixed)
        };
        if let Some(entry) = entries.find(is_ahead) {
            documents.note_outdated(&path, same_content(&entry.tracked.without(text), &buffer));
        } else if chat_ledger.unsaved().get(&path).is_some_and(is_overtaken) {
            documents.note_outdated(&path, false);
        }
    }
}

/// Notes the buffers that have caught up with a command. If one lacks the command's work after a
/// restart, the user has taken that out, and the buffer is not behind its file.
pub fn find_reloaded_buffers(chat_ledger: &mut ChatLedger, workspace: &Workspace) {
    let documents = &workspace.documents;
    let mut reached = Vec::new();
    for turn in chat_ledger.agent_turns() {
        let waiting = turn.files.iter().filter(|(_, entry)| may_be_ahead(entry));
        let in_step = waiting.filter(|(path, _)| documents.is_in_step(path));
        reached.extend(in_step.map(|(path, _)| (turn.id.clone(), path.clone())));
    }
    for (turn_id, path) in reached {
        chat_ledger
            .entry_mut(&turn_id, &path)
            .into_iter()
            .for_each(|entry| entry.has_reached_buffer = true);
    }
}

fn may_be_ahead(entry: &FileRecord) -> bool {
    entry.by_command && entry.follows_text && !entry.has_reached_buffer
}

/// The files in which typing, saving or closing can change what the ledger says.
pub fn followed_files(chat_ledger: &ChatLedger) -> BTreeSet<PathBuf> {
    let entries = chat_ledger.turn_under_review().into_iter().flat_map(|turn| &turn.files);
    let marked = entries.filter(|(_, entry)| entry.awaits_review() || entry.may_be_redone());
    marked.map(|(path, _)| path).chain(chat_ledger.unsaved().keys()).cloned().collect()
}

/// Notices what the user has saved, discarded, undone or redone in one file.
pub fn follow_file(chat_ledger: &mut ChatLedger, path: &Path, workspace: &Workspace) {
    let revision = (workspace.revision(path), disk::stamp(path));
    if chat_ledger.compared.get(path) == Some(&revision) {
        return;
    }
    let mut update = Update::Same;
    chat_ledger.update_unsaved_if(path, |unsaved| {
        update = unsaved.follow(path, &workspace.documents);
        update == Update::Changed
    });
    if update == Update::Over {
        chat_ledger.remove_unsaved(path);
    }
    // In each of these cases a missing hunk says nothing about what the user wants.
    if chat_ledger.has_unrecorded_command()
        || chat_ledger.unsaved().get(path).is_some_and(Unsaved::is_lost)
        || workspace.documents.is_outdated(path)
        || workspace.documents.has_outdated_endings(path)
    {
        return;
    }
    if let Ok(Some(current)) = workspace.exact_rope(path) {
        let standing = |chat_ledger: &ChatLedger| {
            reviewed_entry(chat_ledger, path).map(|entry| entry.tracked.ids().count())
        };
        let earlier = standing(chat_ledger);
        if matches!(workspace.documents.disk_state(path), None | Some(DiskState::Saved)) {
            chat_ledger.adopt_formatting(path, &current);
        }
        chat_ledger.compare(path, &current);
        if standing(chat_ledger) > earlier
            && workspace.documents.disk_state(path) == Some(DiskState::Unsaved)
        {
            note_unsaved_again(chat_ledger, path, SharedText::of_buffer(&current));
        }
    }
    chat_ledger.compared.insert(path.to_owned(), revision);
}

fn reviewed_entry<'a>(chat_ledger: &'a ChatLedger, path: &Path) -> Option<&'a FileRecord> {
    chat_ledger.turn_under_review()?.files.get(path)
}

/// Edits that seemed discarded can be back in a buffer: Helix closes its documents to a server that
/// it restarts.
fn note_unsaved_again(chat_ledger: &mut ChatLedger, path: &Path, buffer: SharedText) {
    let Ok(Some(file)) = disk::read_text(path) else { return };
    let is_unsaved =
        |entry: &&FileRecord| !entry.by_command && entry.is_only_in(&buffer, &file.text);
    let entry = reviewed_entry(chat_ledger, path).filter(is_unsaved);
    let before = entry.map(|entry| entry.tracked.without(&buffer).into());
    if before.is_some() && !chat_ledger.unsaved().contains_key(path) {
        let change =
            Transition { before, after: Some(buffer), in_buffer: true, ..Transition::default() };
        chat_ledger.record_unsaved(path, &change, disk::stamp(path));
    }
}
