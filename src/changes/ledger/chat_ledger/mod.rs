//! One chat's part of the ledger. Every method that changes it also notes which rows to store.

mod commands;
mod limits;
mod migration;
mod old_times;
mod renames;
mod reverts;
mod rows;

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

pub use limits::TURNS_KEPT;
use old_times::OldTimes;

use super::file_record::{FileRecord, HunkFingerprint};
use super::pending_change::{Cause, Origin, PendingChange};
use super::row_store::RowStore;
use super::running_command::{RunningCommand, StagedFiles};
use super::unsaved::{RecoveryOffer, Unsaved};

use crate::host::TurnId;
use crate::os::disk::Stamp;
use crate::os::paths;
use crate::tree::Version;
use crate::workspace::{Revision, Transition};

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Key {
    // Loading goes in this order, so a turn is there before its files.
    Turn(TurnId),
    File(TurnId, #[serde(with = "paths::lossless")] PathBuf),
    Unsaved(#[serde(with = "paths::lossless")] PathBuf),
    #[serde(rename = "intent")]
    PendingChange(u64),
    Refusal(HunkFingerprint),
    Command,
    Staged,
    OldTimes,
    // Only version 1 has these two.
    Baseline,
    BaselineFile(PathBuf),
}

/// A turn that changed files, or may have.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct TurnRecord {
    pub id: TurnId,
    order: u64,
    /// The turn that this one took changes out of.
    pub reverts: Option<TurnId>,
    pub unattended: bool,
    /// What a revert cannot restore.
    pub gaps: Vec<String>,
    /// The files that the user saved while one of the turn's commands ran.
    pub saved_during_commands: BTreeSet<PathBuf>,
    #[serde(skip)]
    pub files: BTreeMap<PathBuf, FileRecord>,
}

/// All that the ledger knows of one chat: its turns, and what is in flight, unsaved or refused.
pub struct ChatLedger {
    /// Oldest first.
    turns: Vec<TurnRecord>,
    pending_changes: BTreeMap<u64, PendingChange>,
    unsaved: BTreeMap<PathBuf, Unsaved>,
    /// Hunks that the user rejected or undid.
    refusals: BTreeSet<HunkFingerprint>,
    command: Option<RunningCommand>,
    staged: Option<StagedFiles>,
    old_times: OldTimes,
    /// Files in which the user took something back, which the model has yet to hear.
    pub taken_back: BTreeSet<PathBuf>,
    /// Each file when it was last compared with its entry.
    pub compared: HashMap<PathBuf, (Revision, Option<Stamp>)>,
    /// Buffers with an unknown past that have been judged.
    pub judged: BTreeSet<PathBuf>,
    /// How many changes this process has recorded.
    pub recorded: u64,
    store: RowStore<Key>,
    unwritten: BTreeSet<Key>,
}

impl ChatLedger {
    pub fn turn(&self, turn_id: &TurnId) -> Option<&TurnRecord> {
        self.turns.iter().rfind(|turn| turn.id == *turn_id)
    }

    pub fn entry(&self, turn_id: &TurnId, path: &Path) -> Option<&FileRecord> {
        self.turn(turn_id)?.files.get(path)
    }

    /// The agent's own turns, newest first.
    pub fn agent_turns(&self) -> impl Iterator<Item = &TurnRecord> {
        self.turns.iter().rev().filter(|turn| turn.reverts.is_none())
    }

    /// The turn whose unreviewed hunks are marked.
    pub fn turn_under_review(&self) -> Option<&TurnRecord> {
        self.agent_turns().find(|turn| turn.files.values().any(|entry| entry.follows_text))
    }

    pub fn awaiting_review(&self) -> impl Iterator<Item = (&TurnId, &PathBuf, &FileRecord)> {
        let files = self
            .turn_under_review()
            .into_iter()
            .flat_map(|turn| turn.files.iter().map(|(path, entry)| (&turn.id, path, entry)));
        files.filter(|(.., entry)| entry.awaits_review())
    }

    /// The turns that a bare `/undo` stops at, newest first. Unknown changes count too.
    pub fn undoable_turns(&self) -> impl Iterator<Item = &TurnRecord> {
        self.agent_turns().filter(|turn| {
            turn.files.values().any(|entry| !entry.is_passed)
                || !turn.gaps.is_empty()
                || self.pending_changes_of(&turn.id).any(|pending| !pending.was_reported)
        })
    }

    pub fn latest_revert(&self) -> Option<&TurnRecord> {
        self.turns.iter().rfind(|turn| turn.reverts.is_some() && !turn.files.is_empty())
    }

    /// A name for a revert that is no turn of the chat, as when a hunk is rejected.
    pub fn unused_turn_id(&self) -> TurnId {
        format!("r{}", self.next_order()).as_str().into()
    }

    /// Whether anything in it still concerns the user once the chat is closed.
    pub fn needs_user_attention(&self) -> bool {
        self.awaiting_review().next().is_some()
            || self.pending_changes.values().any(|pending| !pending.was_reported)
            || self
                .unsaved
                .values()
                .any(|file| !file.is_lost() || file.offer == RecoveryOffer::NotYet)
    }

    pub fn pending_changes(&self) -> &BTreeMap<u64, PendingChange> {
        &self.pending_changes
    }

    pub fn pending_changes_of<'a>(
        &'a self,
        turn_id: &'a TurnId,
    ) -> impl Iterator<Item = &'a PendingChange> {
        self.pending_changes.values().filter(move |pending| pending.origin.turn_id == *turn_id)
    }

    pub fn set_pending(&mut self, id: u64, pending: PendingChange) {
        if matches!(pending.origin.cause, Cause::Tool { .. } | Cause::Move { .. }) {
            self.turn_or_new(&pending.origin.turn_id);
        }
        self.pending_changes.insert(id, pending);
        self.unwritten.insert(Key::PendingChange(id));
    }

    /// Stops waiting for the result of pending change `id`. From now on, only the file's content
    /// tells whether the change landed.
    pub fn stop_awaiting(&mut self, id: u64) {
        if let Some(pending) = self.pending_changes.get_mut(&id) {
            pending.is_awaited = false;
        }
    }

    pub fn remove_pending(&mut self, id: u64) -> Option<PendingChange> {
        let pending = self.pending_changes.remove(&id)?;
        self.unwritten.insert(Key::PendingChange(id));
        Some(pending)
    }

    /// Notes a change that has landed. `stamp` is the file on disk when it was sent.
    pub fn record(
        &mut self,
        origin: &Origin,
        path: &Path,
        change: &Transition,
        stamp: Option<Stamp>,
    ) {
        self.recorded += 1;
        self.compared.remove(path);
        self.judged.remove(path);

        self.drop_pending(|pending| pending.path == path && !pending.is_awaited);
        if change.in_buffer {
            self.record_unsaved(path, change, stamp);
        } else if !change.exists_after() {
            self.remove_unsaved(path);
        }
        match &origin.cause {
            Cause::Tool { reviewed } => {
                self.entry_for(origin, path, change).record(change, *reviewed)
            }
            Cause::Move { from, reviewed } => {
                let entry = self.entry_for(origin, path, change);
                entry.record(change, *reviewed);
                entry.moved_from = Some(from.clone());
            }
            Cause::Command => {
                let entry = self.entry_for(origin, path, change);
                entry.record(change, false);
                (entry.by_command, entry.has_reached_buffer) = (true, false);
                if entry.is_no_change() {
                    let old_time = entry.modified_before.filter(|_| entry.is_generated);
                    self.note_old_times(&origin.turn_id, old_time.map(|it| (path.into(), it)));
                    self.remove_entry(&origin.turn_id, path);
                }
            }
            Cause::Revert { of, hunks } => self.record_revert(origin, of, path, change, hunks),
            Cause::Redo { of, hunks } => self.record_redo(of, path, change, hunks),
            Cause::Recovery => {
                self.update_unsaved(path, |unsaved| unsaved.offer = RecoveryOffer::Made)
            }
        }
    }

    pub fn record_unsaved(&mut self, path: &Path, change: &Transition, stamp: Option<Stamp>) {
        let earlier = self.unsaved.remove(path).filter(|unsaved| !unsaved.is_lost());
        let mut unsaved = earlier.unwrap_or_else(|| Unsaved::new(stamp));
        unsaved.record(path, change);
        self.unsaved.insert(path.to_owned(), unsaved);
        self.unwritten.insert(Key::Unsaved(path.to_owned()));
    }

    pub fn unsaved(&self) -> &BTreeMap<PathBuf, Unsaved> {
        &self.unsaved
    }

    pub fn update_unsaved(&mut self, path: &Path, update: impl FnOnce(&mut Unsaved)) {
        self.update_unsaved_if(path, |unsaved| {
            update(unsaved);
            true
        });
    }

    /// `update` says whether it changed anything that is stored.
    pub fn update_unsaved_if(&mut self, path: &Path, update: impl FnOnce(&mut Unsaved) -> bool) {
        if self.unsaved.get_mut(path).is_some_and(update) {
            self.unwritten.insert(Key::Unsaved(path.to_owned()));
        }
    }

    /// Moves the record of unsaved edits to `to`, after the buffer has followed its renamed file.
    pub fn move_unsaved(&mut self, from: &Path, to: &Path) {
        if let Some(mut unsaved) = self.unsaved.remove(from) {
            unsaved.stamp = crate::os::disk::stamp(to);
            self.unsaved.insert(to.to_owned(), unsaved);
            self.unwritten.extend([from, to].map(|path| Key::Unsaved(path.to_owned())));
        }
    }

    pub fn remove_unsaved(&mut self, path: &Path) {
        if self.unsaved.remove(path).is_some() {
            self.unwritten.insert(Key::Unsaved(path.to_owned()));
        }
    }

    /// Format-on-save changes the agent's lines, which does not make them the user's.
    pub fn adopt_formatting(&mut self, path: &Path, saved: &ropey::Rope) {
        let mut agent_turns = self.turns.iter_mut().rev().filter(|turn| turn.reverts.is_none());
        if let Some((turn_id, entry)) =
            agent_turns.find_map(|turn| Some((&turn.id, turn.files.get_mut(path)?)))
            && entry.tracked.adopt_formatting(saved)
        {
            self.unwritten.insert(Key::File(turn_id.clone(), path.to_owned()));
        }
    }

    /// Compares the latest entry for `path` with the file, for hunks that were undone or redone.
    pub fn compare(&mut self, path: &Path, current: &ropey::Rope) {
        let mut agent_turns = self.turns.iter_mut().rev().filter(|turn| turn.reverts.is_none());
        let latest =
            agent_turns.find_map(|turn| Some((turn.id.clone(), turn.files.get_mut(path)?)));
        // A deleted file's hunk is its only copy, so that is never given up.
        let Some((turn_id, entry)) = latest.filter(|(_, entry)| !entry.deleted) else { return };

        let redone = entry.notice_redone(path, current);
        let undone = entry.notice_undone(path, current);
        if !undone.is_empty() {
            self.taken_back.insert(path.to_owned());
        } else if !redone.is_empty() {
            self.taken_back.remove(path);
        } else {
            return;
        }
        self.unwritten.insert(Key::File(turn_id, path.to_owned()));
        self.allow_again(redone);
        self.refuse(undone);
    }

    pub fn is_refused(&self, hunk: &HunkFingerprint) -> bool {
        self.refusals.contains(hunk)
    }

    pub fn refuse(&mut self, hunks: impl IntoIterator<Item = HunkFingerprint>) {
        for hunk in hunks {
            if self.refusals.insert(hunk.clone()) {
                self.unwritten.insert(Key::Refusal(hunk));
            }
        }
    }

    pub fn allow_again(&mut self, hunks: impl IntoIterator<Item = HunkFingerprint>) {
        for hunk in hunks {
            if self.refusals.remove(&hunk) {
                self.unwritten.insert(Key::Refusal(hunk));
            }
        }
    }

    pub fn add_gap(&mut self, turn_id: &TurnId, what: String) {
        let turn = self.turn_or_new(turn_id);
        if !turn.gaps.contains(&what) {
            turn.gaps.push(what);
            self.unwritten.insert(Key::Turn(turn_id.clone()));
        }
    }

    pub fn add_saved_during_command(&mut self, turn_id: &TurnId, paths: Vec<PathBuf>) {
        self.turn_or_new(turn_id).saved_during_commands.extend(paths);
        self.unwritten.insert(Key::Turn(turn_id.clone()));
    }

    pub fn add_lost_text(&mut self, turn_id: &TurnId, path: &Path) {
        self.add_gap(turn_id, format!("a change to {}, whose stored text is lost", path.display()));
    }

    /// The user has been told what cannot be restored of the turn, so `/undo` may go past it.
    pub fn acknowledge_gaps(&mut self, turn_id: &TurnId) {
        self.turn_or_new(turn_id).gaps.clear();
        self.unwritten.insert(Key::Turn(turn_id.clone()));
        for (id, pending) in self.pending_changes.iter_mut() {
            if pending.origin.turn_id == *turn_id {
                pending.was_reported = true;
                self.unwritten.insert(Key::PendingChange(*id));
            }
        }
    }

    pub fn entry_mut(&mut self, turn_id: &TurnId, path: &Path) -> Option<&mut FileRecord> {
        let turn = self.turns.iter_mut().rfind(|turn| turn.id == *turn_id)?;
        let entry = turn.files.get_mut(path)?;
        self.unwritten.insert(Key::File(turn_id.clone(), path.to_owned()));
        Some(entry)
    }

    pub fn remove_entry(&mut self, turn_id: &TurnId, path: &Path) {
        if self.entry(turn_id, path).is_some() {
            self.turn_or_new(turn_id).files.remove(path);
            self.unwritten.insert(Key::File(turn_id.clone(), path.to_owned()));
        }
    }

    /// Sets aside the `chosen` files of a turn, whose changes the user has already taken out.
    pub fn pass_over(&mut self, turn_id: &TurnId, chosen: impl Fn(&Path) -> bool) {
        let files = self.turn(turn_id).into_iter().flat_map(|turn| turn.files.keys());
        for path in files.filter(|path| chosen(path)).cloned().collect::<Vec<_>>() {
            match self.entry_mut(turn_id, &path) {
                Some(entry) if !entry.is_spent() || entry.may_be_redone() => entry.is_passed = true,
                _ => self.remove_entry(turn_id, &path),
            }
        }
    }

    /// Lets `/undo` stop again at the changes that it went past, and that are back in their files,
    /// as after `git stash pop`.
    pub fn notice_returned_changes(&mut self, read: impl Fn(&Path) -> Option<Version>) {
        for turn in &mut self.turns {
            for (path, entry) in turn.files.iter_mut().filter(|(_, entry)| entry.is_passed) {
                if read(path).is_some_and(|current| entry.has_returned(path, &current)) {
                    entry.is_passed = false;
                    self.unwritten.insert(Key::File(turn.id.clone(), path.clone()));
                }
            }
        }
    }

    pub fn remove_entries(&mut self, unwanted: impl Fn(&TurnId, &Path) -> bool) {
        for turn in &mut self.turns {
            for (path, _) in turn.files.extract_if(.., |path, _| unwanted(&turn.id, path)) {
                self.unwritten.insert(Key::File(turn.id.clone(), path));
            }
        }
    }

    fn drop_pending(&mut self, unwanted: impl Fn(&PendingChange) -> bool) {
        let dropped = self.pending_changes.extract_if(.., |_, pending| unwanted(pending));
        self.unwritten.extend(dropped.map(|(id, _)| Key::PendingChange(id)));
    }

    fn entry_for(&mut self, origin: &Origin, path: &Path, change: &Transition) -> &mut FileRecord {
        self.unwritten.insert(Key::File(origin.turn_id.clone(), path.to_owned()));
        if self.turn(&origin.turn_id).is_none_or(|turn| turn.files.is_empty()) {
            self.turn_or_new(&origin.turn_id).unattended = origin.unattended;
            self.unwritten.insert(Key::Turn(origin.turn_id.clone()));
        }
        let old_time = self.old_times.get(&origin.turn_id, path);
        self.turn_or_new(&origin.turn_id).files.entry(path.to_owned()).or_insert_with(|| {
            let mut entry = FileRecord::new(change);
            entry.modified_before = old_time.or(entry.modified_before);
            entry
        })
    }

    fn turn_or_new(&mut self, turn_id: &TurnId) -> &mut TurnRecord {
        let at = self.turns.iter().rposition(|turn| turn.id == *turn_id).unwrap_or_else(|| {
            let order = self.next_order();
            self.turns.push(TurnRecord { id: turn_id.clone(), order, ..TurnRecord::default() });
            self.unwritten.insert(Key::Turn(turn_id.clone()));
            self.turns.len() - 1
        });
        &mut self.turns[at]
    }

    fn next_order(&self) -> u64 {
        self.turns.iter().map(|turn| turn.order + 1).max().unwrap_or(1)
    }
}
