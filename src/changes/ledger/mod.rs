//! The one answer to "what did the agent change, and where is it now?".

pub mod chat_ledger;
mod commands;
pub mod file_record;
pub mod handover;
pub mod import;
pub mod pending_change;
pub mod reconcile;
pub mod row_store;
pub mod running_command;
pub mod unsaved;
mod unsaved_files;

use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::Result;
use parking_lot::Mutex;
use tokio::sync::watch;

use crate::config::dirs;

use crate::host::{ChatId, Events, Level, TurnId};
use crate::log::LogError;
use crate::os::disk::Stamp;
use crate::workspace::{Transition, Workspace};
use chat_ledger::ChatLedger;
use handover::Handover;
use import::{Imported, import};
use pending_change::{Cause, Origin};
use unsaved::Unsaved;
pub use unsaved_files::UnsavedFile;

/// How many closed chats keep their review marks.
const CLOSED_CHATS_KEPT: usize = 10;

/// Owns every change that the project's chats have made, with its state.
///
/// A pending change is stored before it is made, and each chat's part reloads whole. The part of a closed
/// chat stays in memory only while it has marks or unsaved edits. Review, `/undo`, the save gate,
/// recovery and the model's notes only query the ledger.
pub struct Ledger {
    workspace: Arc<Workspace>,
    state: Mutex<State>,
    changed: watch::Sender<()>,
}

struct State {
    /// The chat that changed a file last comes last.
    chats: Vec<LoadedChat>,
    /// `None` with no editor, where nothing is marked or unsaved.
    handover: Option<Handover>,
    /// How many of the editor's renames the records have followed.
    renames_seen: usize,
    /// How many sets of changes are landing. The views wait for them, or each file would cost a
    /// look at all the others.
    transactions: usize,
}

struct LoadedChat {
    chat_id: ChatId,
    chat_ledger: ChatLedger,
    /// `None` once the chat is closed.
    events: Option<Arc<dyn Events>>,
    is_failing: bool,
}

impl Ledger {
    pub fn new(workspace: Arc<Workspace>) -> Self {
        let handover = workspace.editor().map(|_| Handover::new(&workspace.root()));
        let state =
            Mutex::new(State { chats: Vec::new(), handover, renames_seen: 0, transactions: 0 });
        Self { workspace, state, changed: watch::Sender::default() }
    }

    /// Wakes whenever something is recorded.
    pub fn subscribe(&self) -> watch::Receiver<()> {
        self.changed.subscribe()
    }

    /// Loads a chat's part. `earlier` counts only if the chat has no ledger yet.
    pub fn open(
        &self,
        chat_id: &ChatId,
        events: Arc<dyn Events>,
        earlier: Vec<Imported>,
    ) -> Result<()> {
        let mut state = self.state.lock();
        state.drop_stale();
        let mut chat_ledger = match state.chats.iter().position(|chat| chat.chat_id == *chat_id) {
            Some(at) => state.chats.remove(at).chat_ledger,
            None => ChatLedger::load(dirs::chat_files(chat_id))?,
        };
        if !chat_ledger.store().exists() {
            import(&mut chat_ledger, &dirs::chat_files(chat_id), earlier);
        }
        chat_ledger.remove_abandoned_staged_files();
        let mut chat = LoadedChat {
            chat_id: chat_id.clone(),
            chat_ledger,
            events: Some(events),
            is_failing: false,
        };
        chat.flush();
        if chat.chat_ledger.store().exists() && !chat.is_failing {
            chat.chat_ledger.store().remove_unused_content();
        }
        state.chats.push(chat);
        self.publish(&mut state, true);
        Ok(())
    }

    pub fn close(&self, chat_id: &ChatId) {
        self.refresh();
        let mut state = self.state.lock();
        if let Some(chat) = state.find(chat_id) {
            chat.flush();
            chat.events = None;
        }
        self.publish(&mut state, false);
    }

    /// The chat has been deleted.
    pub fn remove(&self, chat_id: &ChatId) {
        let mut state = self.state.lock();
        state.chats.retain(|chat| chat.chat_id != *chat_id);
        self.publish(&mut state, true);
    }

    /// Takes up the marks and unsaved edits that the project's earlier servers left.
    pub fn take_over(&self) {
        let mut state = self.state.lock();
        let abandoned = state.handover.as_ref().map(Handover::take_abandoned).unwrap_or_default();
        for chat_id in abandoned.into_iter().rev() {
            if state.find(&chat_id).is_none()
                && let Some(chat_ledger) = ChatLedger::load(dirs::chat_files(&chat_id))
                    .or_log("cannot load a chat's changes")
            {
                state.chats.insert(
                    0,
                    LoadedChat { chat_id, chat_ledger, events: None, is_failing: false },
                );
            }
        }
        let has_any = !state.chats.is_empty();
        self.publish(&mut state, has_any);
    }

    /// Finds edits that landed late, and notices what the user has saved, discarded or undone.
    pub fn refresh(&self) {
        let mut state = self.state.lock();
        state.drop_stale();
        for rename in self.workspace.documents.new_renames(&mut state.renames_seen) {
            let is_ours = state.chats.iter().any(|chat| chat.chat_ledger.has_made(&rename));
            for chat in state.chats.iter_mut().filter(|_| !is_ours) {
                chat.chat_ledger.follow_rename(&rename, &self.workspace);
            }
        }
        for chat in &mut state.chats {
            reconcile::find_blank_lines(&chat.chat_ledger, &self.workspace);
            reconcile::find_outdated_buffers(&mut chat.chat_ledger, &self.workspace);
            reconcile::find_reloaded_buffers(&mut chat.chat_ledger, &self.workspace);
            reconcile::settle_pending_changes(&mut chat.chat_ledger, &self.workspace);
        }
        let busy = state.files_in_flight();
        let is_running =
            |chat: &LoadedChat| chat.events.is_some() && chat.chat_ledger.has_unrecorded_command();
        let any_command_runs = state.chats.iter().any(is_running);
        // With no editor there is no typing to follow, and no mark to show.
        for chat in state.chats.iter_mut().filter(|_| self.workspace.editor().is_some()) {
            for path in reconcile::followed_files(&chat.chat_ledger) {
                let is_unsaved = chat.chat_ledger.unsaved().contains_key(&path);
                if !busy.contains(&path) && (is_unsaved || !any_command_runs) {
                    reconcile::follow_file(&mut chat.chat_ledger, &path, &self.workspace);
                }
            }
        }
        self.publish(&mut state, false);
    }

    /// Like `refresh`, right before a change to `path`.
    pub(super) fn refresh_for(&self, path: &Path) {
        let mut state = self.state.lock();
        if state.transactions == 0 {
            drop(state);
            return self.refresh();
        }
        let is_busy = state.files_in_flight().iter().any(|busy| busy == path);
        for LoadedChat { chat_ledger, .. } in state.chats.iter_mut().filter(|_| !is_busy) {
            if chat_ledger.unsaved().contains_key(path) {
                reconcile::follow_file(chat_ledger, path, &self.workspace);
            }
        }
    }

    /// Holds back the views and the look at all files, until the result is dropped.
    pub(super) fn begin_transaction(&self) -> OpenTransaction<'_> {
        self.refresh();
        self.state.lock().transactions += 1;
        OpenTransaction(self)
    }

    /// Whether typing can change what the ledger says.
    pub fn follows_typing(&self) -> bool {
        self.state.lock().chats.iter().any(|LoadedChat { chat_ledger, .. }| {
            !chat_ledger.pending_changes().is_empty()
                || !reconcile::followed_files(chat_ledger).is_empty()
        })
    }

    /// Whether the user has taken back an edit to the file since the model last heard of it.
    pub fn take_news_of_undo(&self, chat_id: &ChatId, path: &Path) -> bool {
        let is_busy = self.state.lock().files_in_flight().iter().any(|busy| busy == path);
        let taken_back = self.update(chat_id, |chat_ledger| {
            if !is_busy {
                reconcile::follow_file(chat_ledger, path, &self.workspace);
            }
            chat_ledger.taken_back.remove(path)
        });
        taken_back.unwrap_or(false)
    }

    /// Rises with every change that lands.
    pub fn change_count(&self, chat_id: &ChatId) -> u64 {
        self.read(chat_id, |chat_ledger| chat_ledger.recorded).unwrap_or(0)
    }

    pub fn can_undo(&self, chat_id: &ChatId) -> bool {
        self.read(chat_id, |chat_ledger| chat_ledger.undoable_turns().next().is_some())
            .unwrap_or(false)
    }

    /// Newest first.
    pub fn undoable_turns(&self, chat_id: &ChatId) -> Vec<TurnId> {
        let ids = |chat_ledger: &ChatLedger| {
            chat_ledger.undoable_turns().map(|turn| turn.id.clone()).collect()
        };
        self.read(chat_id, ids).unwrap_or_default()
    }

    /// The files that the turn has changed, and that `/undo` has not taken out.
    pub fn files_of_turn(&self, chat_id: &ChatId, turn_id: &TurnId) -> Vec<PathBuf> {
        let files = |chat_ledger: &ChatLedger| {
            let all = chat_ledger.turn(turn_id).into_iter().flat_map(|turn| &turn.files);
            all.filter(|(_, entry)| !entry.is_spent()).map(|(path, _)| path.clone()).collect()
        };
        self.read(chat_id, files).unwrap_or_default()
    }

    pub fn can_redo(&self, chat_id: &ChatId) -> bool {
        self.read(chat_id, |chat_ledger| chat_ledger.latest_revert().is_some()).unwrap_or(false)
    }

    pub fn changed_files(&self, chat_id: &ChatId) -> Vec<PathBuf> {
        let files = |chat_ledger: &ChatLedger| {
            chat_ledger
                .agent_turns()
                .flat_map(|turn| &turn.files)
                .filter(|(_, entry)| !entry.is_generated && !entry.is_folder())
                .map(|(path, _)| path.clone())
                .collect()
        };
        self.read(chat_id, files).unwrap_or_default()
    }

    /// Notes something that a revert of the turn cannot restore.
    pub fn add_gap(&self, chat_id: &ChatId, turn_id: &TurnId, what: String) {
        self.update(chat_id, |chat_ledger| {
            chat_ledger.add_gap(turn_id, what);
            chat_ledger.prune();
        });
    }

    /// The folder is gone for good, and its changes with it.
    pub fn forget_below(&self, chat_id: &ChatId, folder: &Path) {
        self.update(chat_id, |chat_ledger| {
            chat_ledger.remove_entries(|_, path| path.starts_with(folder))
        });
    }

    /// Fails if the chat's latest changes could not be stored.
    pub fn ensure_stored(&self, chat_id: &ChatId) -> Result<()> {
        let mut state = self.state.lock();
        state.find(chat_id).map_or(Ok(()), |chat| chat.chat_ledger.flush().map(drop))
    }

    /// Replaces a pending change with what really landed, or with nothing.
    pub(super) fn settle(&self, chat_id: &ChatId, pending_id: u64, landed: Option<&Transition>) {
        let mut state = self.state.lock();
        let pending =
            state.find(chat_id).and_then(|chat| chat.chat_ledger.remove_pending(pending_id));
        if let (Some(pending), Some(change)) = (pending, landed) {
            let change = Transition { on_disk: pending.change.on_disk, ..change.clone() };
            state.record(chat_id, &pending.origin, &pending.path, &change, pending.stamp);
        }
        if let Some(chat) = state.find(chat_id) {
            chat.chat_ledger.prune();
        }
        self.publish(&mut state, false);
    }

    pub(super) fn read<T>(
        &self,
        chat_id: &ChatId,
        read: impl FnOnce(&ChatLedger) -> T,
    ) -> Option<T> {
        Some(read(&self.state.lock().find(chat_id)?.chat_ledger))
    }

    pub(super) fn read_all(&self, mut read: impl FnMut(&ChatId, &ChatLedger)) {
        self.state.lock().chats.iter().for_each(|chat| read(&chat.chat_id, &chat.chat_ledger));
    }

    /// What `change` does is on disk when this returns.
    pub(super) fn update<T>(
        &self,
        chat_id: &ChatId,
        change: impl FnOnce(&mut ChatLedger) -> T,
    ) -> Option<T> {
        let mut state = self.state.lock();
        state.drop_stale();
        let result = change(&mut state.find(chat_id)?.chat_ledger);
        self.publish(&mut state, false);
        Some(result)
    }

    pub(super) fn workspace(&self) -> &Workspace {
        &self.workspace
    }

    /// Stores what has changed, lets go of closed chats that are done with, and wakes the views.
    fn publish(&self, state: &mut State, mut has_changed: bool) {
        for chat in &mut state.chats {
            has_changed |= chat.flush();
            if let Some(handover) = state
                .handover
                .as_mut()
                .filter(|it| !it.lists(&chat.chat_id) && chat.chat_ledger.needs_user_attention())
            {
                handover.list(&chat.chat_id);
            }
        }
        state.chats.retain(|chat| chat.events.is_some() || chat.chat_ledger.needs_user_attention());
        let may_go = |chat: &LoadedChat| {
            chat.events.is_none() && !chat.chat_ledger.unsaved().values().any(Unsaved::is_in_buffer)
        };
        while state.chats.iter().filter(|chat| may_go(chat)).count() > CLOSED_CHATS_KEPT {
            state.chats.extract_if(.., |chat| may_go(chat)).next();
            has_changed = true;
        }
        if has_changed && state.transactions == 0 {
            self.changed.send_replace(());
        }
    }
}

pub(super) struct OpenTransaction<'a>(&'a Ledger);

impl Drop for OpenTransaction<'_> {
    fn drop(&mut self) {
        let mut state = self.0.state.lock();
        state.transactions -= 1;
        self.0.publish(&mut state, true);
    }
}

impl State {
    fn find(&mut self, chat_id: &ChatId) -> Option<&mut LoadedChat> {
        self.chats.iter_mut().find(|chat| chat.chat_id == *chat_id)
    }

    /// Another process may resume or delete a chat that is closed here.
    fn drop_stale(&mut self) {
        self.chats.retain(|chat| chat.events.is_some() || !chat.chat_ledger.store().is_stale());
    }

    fn files_in_flight(&self) -> Vec<PathBuf> {
        let pending_changes =
            self.chats.iter().flat_map(|chat| chat.chat_ledger.pending_changes().values());
        pending_changes
            .filter(|pending| pending.is_awaited)
            .map(|pending| pending.path.clone())
            .collect()
    }

    fn record(
        &mut self,
        chat_id: &ChatId,
        origin: &Origin,
        path: &Path,
        change: &Transition,
        stamp: Option<Stamp>,
    ) {
        let Some(at) = self.chats.iter().position(|chat| chat.chat_id == *chat_id) else { return };
        let mut own = self.chats.remove(at);
        own.chat_ledger.record(origin, path, change, stamp);
        if matches!(origin.cause, Cause::Tool { .. } | Cause::Move { .. } | Cause::Command) {
            self.chats
                .iter_mut()
                .for_each(|other| other.drop_superseded_marks(origin, path, change));
        }
        self.chats.push(own);
        if let Cause::Move { from, .. } = &origin.cause {
            self.chats.iter_mut().for_each(|chat| chat.chat_ledger.move_unsaved(from, path));
        }
    }
}

impl LoadedChat {
    /// Returns whether anything had changed.
    fn flush(&mut self) -> bool {
        let flushed = self.chat_ledger.flush();
        if let Err(error) = &flushed
            && !self.is_failing
        {
            tracing::warn!("cannot store the ledger: {error:#}");
            let text = format!("Changes cannot be reverted after a restart: {error:#}");
            self.events.iter().for_each(|events| events.notice(Level::Warning, &text));
        }
        let was_failing = std::mem::replace(&mut self.is_failing, flushed.is_err());
        flushed.unwrap_or(!was_failing)
    }

    /// Ends the marks that another chat's change makes pointless: those that it rewrites, and all
    /// that the user saw and left behind in a closed chat.
    fn drop_superseded_marks(&mut self, origin: &Origin, path: &Path, change: &Transition) {
        let Some(turn) = self.chat_ledger.turn_under_review() else { return };
        let turn_id = turn.id.clone();
        if self.events.is_none() && !turn.unattended && !origin.unattended {
            let marked: Vec<PathBuf> =
                self.chat_ledger.awaiting_review().map(|(_, path, _)| path.clone()).collect();
            for path in marked {
                self.chat_ledger
                    .entry_mut(&turn_id, &path)
                    .into_iter()
                    .for_each(|entry| entry.keep_all());
            }
        } else if turn
            .files
            .get(path)
            .is_some_and(|entry| entry.awaits_review() && !change.only_changes_mode())
            && let Some(entry) = self.chat_ledger.entry_mut(&turn_id, path)
        {
            let rewritten = entry.unreviewed(change.text_after());
            rewritten.iter().filter(|hunk| hunk.mixed).for_each(|hunk| entry.keep(hunk.id));
        }
    }
}
