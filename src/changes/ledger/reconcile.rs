//! Brings a book up to date with the buffers and the disk.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use super::book::Book;
use super::entry::Entry;
use super::intent::{Fate, Intent};
use super::unsaved::{Unsaved, Update};
use crate::os::disk;
use crate::text::endings::same_content;
use crate::text::whole::Whole;
use crate::workspace::{DiskState, Transition, Workspace};

/// Settles the intents that nobody waits for any more: after a cancel, a timeout or a crash.
pub(super) fn settle_intents(book: &mut Book, workspace: &Workspace) {
    let abandoned = book.intents().iter().filter(|(_, intent)| !intent.is_awaited);
    let fates: Vec<(u64, Fate)> =
        abandoned.map(|(id, intent)| (*id, intent.fate(workspace))).collect();
    for (id, fate) in fates.into_iter().filter(|(_, fate)| !matches!(fate, Fate::Open)) {
        let Some(Intent { origin, path, change, stamp, .. }) = book.remove_intent(id) else {
            continue;
        };
        match fate {
            Fate::Landed(change) => {
                tracing::info!(path = %path.display(), "found a change whose fate was unknown");
                book.record(&origin, &path, &change, stamp);
            }
            Fate::Unknown => {
                let name = workspace.display(&path);
                let gap = format!("an edit to {name} that may have landed: its lines have changed");
                book.add_gap(&origin.turn_id, gap);
                // The buffer may hold some of it, so a command must not run without it.
                if change.in_buffer {
                    book.record_unsaved(&path, &change, stamp);
                }
            }
            Fate::Missed | Fate::Open => {}
        }
    }
}

/// After a restart, a buffer that is behind its file looks like one with unsaved changes, and
/// saving it would overwrite the file. The book knows better where it has had a hand in that file.
pub(super) fn find_outdated_buffers(book: &mut Book, workspace: &Workspace) {
    let documents = &workspace.documents;
    for path in documents.with_unknown_past() {
        let Some(buffer) = documents.get(&path).filter(|_| book.judged.insert(path.clone())) else {
            continue;
        };
        let buffer = buffer.text.to_string();
        let Ok(file) = disk::read_text(&path).map(|file| file.map(|file| file.text)) else {
            continue;
        };
        let text = file.as_deref().unwrap_or_default();
        let mut entries = book.agent_turns().filter_map(|turn| turn.files.get(&path));
        let is_ahead = |entry: &&Entry| match file {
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
        } else if book.unsaved().get(&path).is_some_and(is_overtaken) {
            documents.note_outdated(&path, false);
        }
    }
}

/// Notes the buffers that have caught up with a command. If one lacks the command's work after a
/// restart, the user has taken that out, and the buffer is not behind its file.
pub(super) fn find_reloaded_buffers(book: &mut Book, workspace: &Workspace) {
    let documents = &workspace.documents;
    let mut reached = Vec::new();
    for turn in book.agent_turns() {
        let waiting = turn.files.iter().filter(|(_, entry)| may_be_ahead(entry));
        let in_step = waiting.filter(|(path, _)| documents.is_in_step(path));
        reached.extend(in_step.map(|(path, _)| (turn.id.clone(), path.clone())));
    }
    for (turn_id, path) in reached {
        book.entry_mut(&turn_id, &path)
            .into_iter()
            .for_each(|entry| entry.has_reached_buffer = true);
    }
}

fn may_be_ahead(entry: &Entry) -> bool {
    entry.by_command && !entry.has_reached_buffer
}

/// The files in which typing, saving or closing can change what the book says.
pub(super) fn followed_files(book: &Book) -> BTreeSet<PathBuf> {
    let entries = book.turn_under_review().into_iter().flat_map(|turn| &turn.files);
    let marked = entries.filter(|(_, entry)| entry.awaits_review() || entry.may_be_redone());
    marked.map(|(path, _)| path).chain(book.unsaved().keys()).cloned().collect()
}

/// Notices what the user has saved, discarded, undone or redone in one file.
pub(super) fn follow_file(book: &mut Book, path: &Path, workspace: &Workspace) {
    let revision = (workspace.revision(path), disk::stamp(path));
    if book.compared.get(path) == Some(&revision) {
        return;
    }
    let mut update = Update::Same;
    book.update_unsaved_if(path, |unsaved| {
        update = unsaved.follow(path, &workspace.documents);
        update == Update::Changed
    });
    if update == Update::Over {
        book.remove_unsaved(path);
    }
    // In each of these cases a missing hunk says nothing about what the user wants.
    if book.has_unrecorded_command()
        || book.unsaved().get(path).is_some_and(Unsaved::is_lost)
        || workspace.documents.is_outdated(path)
    {
        return;
    }
    if let Ok(Some(current)) = workspace.rope(path) {
        let standing =
            |book: &Book| reviewed_entry(book, path).map(|entry| entry.tracked.ids().count());
        let earlier = standing(book);
        book.compare(path, &current);
        if standing(book) > earlier
            && workspace.documents.disk_state(path) == Some(DiskState::Unsaved)
        {
            note_unsaved_again(book, path, Whole::of_buffer(&current));
        }
    }
    book.compared.insert(path.to_owned(), revision);
}

fn reviewed_entry<'a>(book: &'a Book, path: &Path) -> Option<&'a Entry> {
    book.turn_under_review()?.files.get(path)
}

/// Edits that seemed discarded can be back in a buffer: Helix closes its documents to a server that
/// it restarts.
fn note_unsaved_again(book: &mut Book, path: &Path, buffer: Whole) {
    let Ok(Some(file)) = disk::read_text(path) else { return };
    let is_unsaved = |entry: &&Entry| !entry.by_command && entry.is_only_in(&buffer, &file.text);
    let entry = reviewed_entry(book, path).filter(is_unsaved);
    let before = entry.map(|entry| entry.tracked.without(&buffer).into());
    if before.is_some() && !book.unsaved().contains_key(path) {
        let change = Transition { before, after: Some(buffer), in_buffer: true, original: None };
        book.record_unsaved(path, &change, disk::stamp(path));
    }
}
