//! The one answer to "what did the agent change, and where is it now?".

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::Result;
use parking_lot::Mutex;
use ropey::Rope;
use tokio::sync::watch;

use super::book::Book;
use super::handover::Handover;
use super::import::{Imported, import};
use super::intent::{Cause, Origin};
use super::reconcile;
use super::unfinished::{InterruptedCommand, RunningCommand};
use super::unsaved::Unsaved;
use crate::config::dirs;
use crate::git::Snapshot;
use crate::host::{ChatId, Events, Level, TurnId};
use crate::log::LogError;
use crate::os::disk::Stamp;
use crate::text::tracked::Hunk;
use crate::text::whole;
use crate::workspace::{DiskState, Transition, Workspace, matches_disk};

/// How many closed chats keep their review marks.
const CLOSED_CHATS_KEPT: usize = 10;

/// Owns every change that the project's chats have made, with its state.
///
/// An intent is on disk before the act, and each chat's part reloads whole. The part of a closed
/// chat stays in memory only while it has marks or unsaved edits. Review, `/undo`, the save gate,
/// recovery and the model's notes only query the ledger.
pub struct Ledger {
    workspace: Arc<Workspace>,
    state: Mutex<State>,
    changed: watch::Sender<()>,
}

struct State {
    /// The chat that changed a file last comes last.
    chats: Vec<ChatBook>,
    /// `None` with no editor, where nothing is marked or unsaved.
    handover: Option<Handover>,
}

struct ChatBook {
    chat_id: ChatId,
    book: Book,
    /// `None` once the chat is closed.
    events: Option<Arc<dyn Events>>,
    is_failing: bool,
}

/// A buffer that holds changes of bufmate's which its file lacks.
pub struct UnsavedFile {
    pub path: PathBuf,
    /// Saving it would save the user's own typing too.
    pub holds_typing: bool,
    /// The file has changed or gone since, so saving would overwrite that.
    pub disk_changed: bool,
}

impl Ledger {
    pub fn new(workspace: Arc<Workspace>) -> Self {
        let handover = workspace.editor().map(|_| Handover::new(&workspace.root()));
        let state = Mutex::new(State { chats: Vec::new(), handover });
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
        let mut book = match state.chats.iter().position(|chat| chat.chat_id == *chat_id) {
            Some(at) => state.chats.remove(at).book,
            None => Book::load(dirs::chat_files(chat_id))?,
        };
        if !book.store().exists() {
            import(&mut book, &dirs::chat_files(chat_id), earlier);
        }
        let mut chat =
            ChatBook { chat_id: chat_id.clone(), book, events: Some(events), is_failing: false };
        chat.flush();
        if chat.book.store().exists() && !chat.is_failing {
            chat.book.store().remove_unused_texts();
        }
        state.chats.push(chat);
        self.publish(&mut state, true);
        Ok(())
    }

    pub fn close(&self, chat_id: &ChatId) {
        self.refresh();
        let mut state = self.state.lock();
        if let Some(chat) = state.find(chat_id) {
            if !chat.book.has_unrecorded_command() {
                chat.book.set_baseline(None);
            }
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
                && let Some(book) =
                    Book::load(dirs::chat_files(&chat_id)).or_log("cannot load a chat's changes")
            {
                state.chats.insert(0, ChatBook { chat_id, book, events: None, is_failing: false });
            }
        }
        let has_any = !state.chats.is_empty();
        self.publish(&mut state, has_any);
    }

    /// Finds edits that landed late, and notices what the user has saved, discarded or undone.
    pub fn refresh(&self) {
        let mut state = self.state.lock();
        state.drop_stale();
        for chat in &mut state.chats {
            reconcile::find_outdated_buffers(&mut chat.book, &self.workspace);
            reconcile::find_reloaded_buffers(&mut chat.book, &self.workspace);
            reconcile::settle_intents(&mut chat.book, &self.workspace);
        }
        let busy = state.files_in_flight();
        let is_running =
            |chat: &ChatBook| chat.events.is_some() && chat.book.has_unrecorded_command();
        let any_command_runs = state.chats.iter().any(is_running);
        // With no editor there is no typing to follow, and no mark to show.
        for chat in state.chats.iter_mut().filter(|_| self.workspace.editor().is_some()) {
            for path in reconcile::followed_files(&chat.book) {
                let is_unsaved = chat.book.unsaved().contains_key(&path);
                if !busy.contains(&path) && (is_unsaved || !any_command_runs) {
                    reconcile::follow_file(&mut chat.book, &path, &self.workspace);
                }
            }
        }
        self.publish(&mut state, false);
    }

    /// Whether typing can change what the ledger says.
    pub fn follows_typing(&self) -> bool {
        self.state.lock().chats.iter().any(|ChatBook { book, .. }| {
            !book.intents().is_empty() || !reconcile::followed_files(book).is_empty()
        })
    }

    /// Of all chats, also closed ones.
    pub fn unsaved_files(&self) -> Vec<UnsavedFile> {
        self.refresh();
        self.unsaved_among(|_| true)
    }

    /// One of `unsaved_files` again, against its buffer as it is now.
    pub fn unsaved_file(&self, path: &Path) -> Option<UnsavedFile> {
        self.unsaved_among(|other| other == path).pop()
    }

    fn unsaved_among(&self, is_wanted: impl Fn(&Path) -> bool) -> Vec<UnsavedFile> {
        let documents = &self.workspace.documents;
        // Each buffer as it would be without bufmate's unsaved changes.
        let mut remainders: BTreeMap<PathBuf, Rope> = BTreeMap::new();
        for chat in self.state.lock().chats.iter().rev() {
            for (path, unsaved) in chat.book.unsaved().iter().filter(|(path, _)| is_wanted(path)) {
                let Some(buffer) = documents.get(path).filter(|_| unsaved.is_in_buffer()) else {
                    continue;
                };
                let mut text = remainders.remove(path).unwrap_or(buffer.text);
                let hunks = unsaved.tracked.locate(&text);
                if !hunks.iter().any(|hunk| hunk.mixed) {
                    whole::apply(
                        &mut text,
                        &Vec::from_iter(hunks.into_iter().map(Hunk::into_undo)),
                    );
                }
                remainders.insert(path.clone(), text);
            }
        }
        let describe = |(path, remainder): (PathBuf, Rope)| {
            let disk_changed = match documents.disk_state(&path)? {
                DiskState::Saved => return None,
                DiskState::Unsaved => false,
                DiskState::Outdated { .. } | DiskState::Deleted { .. } => true,
            };
            Some(UnsavedFile {
                holds_typing: !matches_disk(&path, &String::from(remainder)),
                disk_changed,
                path,
            })
        };
        remainders.into_iter().filter_map(describe).collect()
    }

    /// Whether the user has taken back an edit to the file since the model last heard of it.
    pub fn take_news_of_undo(&self, chat_id: &ChatId, path: &Path) -> bool {
        let is_busy = self.state.lock().files_in_flight().iter().any(|busy| busy == path);
        let taken_back = self.update(chat_id, |book| {
            if !is_busy {
                reconcile::follow_file(book, path, &self.workspace);
            }
            book.taken_back.remove(path)
        });
        taken_back.unwrap_or(false)
    }

    /// Rises with every change that lands.
    pub fn change_count(&self, chat_id: &ChatId) -> u64 {
        self.read(chat_id, |book| book.recorded).unwrap_or(0)
    }

    pub fn can_undo(&self, chat_id: &ChatId) -> bool {
        self.read(chat_id, |book| book.undoable_turns().next().is_some()).unwrap_or(false)
    }

    pub fn can_undo_turn(&self, chat_id: &ChatId, turn_id: &TurnId) -> bool {
        self.read(chat_id, |book| book.undoable_turns().any(|turn| turn.id == *turn_id))
            == Some(true)
    }

    pub fn can_redo(&self, chat_id: &ChatId) -> bool {
        self.read(chat_id, |book| book.latest_revert().is_some()).unwrap_or(false)
    }

    pub fn changed_files(&self, chat_id: &ChatId) -> Vec<PathBuf> {
        let files =
            |book: &Book| book.agent_turns().flat_map(|turn| turn.files.keys().cloned()).collect();
        self.read(chat_id, files).unwrap_or_default()
    }

    /// Notes something that a revert of the turn cannot restore.
    pub fn add_gap(&self, chat_id: &ChatId, turn_id: &TurnId, what: String) {
        self.update(chat_id, |book| {
            book.add_gap(turn_id, what);
            book.prune();
        });
    }

    /// The folder is gone for good, and its changes with it.
    pub fn forget_below(&self, chat_id: &ChatId, folder: &Path) {
        self.update(chat_id, |book| book.remove_entries(|_, path| path.starts_with(folder)));
    }

    /// Stores the files as a command finds them. `end_command` must follow.
    pub fn begin_command(
        &self,
        chat_id: &ChatId,
        origin: Origin,
        repository: &Path,
        before: &Arc<Snapshot>,
    ) {
        let process = crate::os::process_mark().to_owned();
        let command = RunningCommand { origin, repository: repository.to_owned(), process };
        self.update(chat_id, |book| book.begin_command(command, before));
    }

    pub fn end_command(
        &self,
        chat_id: &ChatId,
        origin: &Origin,
        changes: &[(PathBuf, Transition)],
        gaps: Vec<String>,
    ) {
        let mut state = self.state.lock();
        for (path, change) in changes {
            state.record(chat_id, origin, path, change, None);
        }
        if let Some(ChatBook { book, .. }) = state.find(chat_id) {
            gaps.into_iter().for_each(|gap| book.add_gap(&origin.turn_id, gap));
            book.end_command();
            book.prune();
        }
        self.publish(&mut state, false);
    }

    /// A command that an earlier process could not record. `end_command` settles it.
    pub fn interrupted_command(&self, chat_id: &ChatId) -> Option<InterruptedCommand> {
        self.read(chat_id, Book::interrupted_command)?
    }

    /// Settles an intent with the change that really landed, or with none.
    pub(super) fn settle(&self, chat_id: &ChatId, intent_id: u64, landed: Option<&Transition>) {
        let mut state = self.state.lock();
        let intent = state.find(chat_id).and_then(|chat| chat.book.remove_intent(intent_id));
        if let (Some(intent), Some(change)) = (intent, landed) {
            state.record(chat_id, &intent.origin, &intent.path, change, intent.stamp);
        }
        if let Some(chat) = state.find(chat_id) {
            chat.book.prune();
        }
        self.publish(&mut state, false);
    }

    pub(super) fn read<T>(&self, chat_id: &ChatId, read: impl FnOnce(&Book) -> T) -> Option<T> {
        Some(read(&self.state.lock().find(chat_id)?.book))
    }

    pub(super) fn read_all(&self, mut read: impl FnMut(&ChatId, &Book)) {
        self.state.lock().chats.iter().for_each(|chat| read(&chat.chat_id, &chat.book));
    }

    /// What `change` does is on disk when this returns.
    pub(super) fn update<T>(
        &self,
        chat_id: &ChatId,
        change: impl FnOnce(&mut Book) -> T,
    ) -> Option<T> {
        let mut state = self.state.lock();
        state.drop_stale();
        let result = change(&mut state.find(chat_id)?.book);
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
            if let Some(handover) = state.handover.as_mut().filter(|_| chat.book.has_open_matters())
            {
                handover.list(&chat.chat_id);
            }
        }
        state.chats.retain(|chat| chat.events.is_some() || chat.book.has_open_matters());
        let may_go = |chat: &ChatBook| {
            chat.events.is_none() && !chat.book.unsaved().values().any(Unsaved::is_in_buffer)
        };
        while state.chats.iter().filter(|chat| may_go(chat)).count() > CLOSED_CHATS_KEPT {
            state.chats.extract_if(.., |chat| may_go(chat)).next();
            has_changed = true;
        }
        if has_changed {
            self.changed.send_replace(());
        }
    }
}

impl State {
    fn find(&mut self, chat_id: &ChatId) -> Option<&mut ChatBook> {
        self.chats.iter_mut().find(|chat| chat.chat_id == *chat_id)
    }

    /// Another process may resume or delete a chat that is closed here.
    fn drop_stale(&mut self) {
        self.chats.retain(|chat| chat.events.is_some() || !chat.book.store().is_stale());
    }

    fn files_in_flight(&self) -> Vec<PathBuf> {
        let intents = self.chats.iter().flat_map(|chat| chat.book.intents().values());
        intents.filter(|intent| intent.is_awaited).map(|intent| intent.path.clone()).collect()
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
        own.book.record(origin, path, change, stamp);
        if matches!(origin.cause, Cause::Tool { .. } | Cause::Move { .. } | Cause::Command) {
            self.chats.iter_mut().for_each(|other| other.give_way(origin, path, change));
        }
        self.chats.push(own);
        if let Cause::Move { from, .. } = &origin.cause {
            self.chats.iter_mut().for_each(|chat| chat.book.move_unsaved(from, path));
        }
    }
}

impl ChatBook {
    /// Returns whether anything had changed.
    fn flush(&mut self) -> bool {
        let flushed = self.book.flush();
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
    fn give_way(&mut self, origin: &Origin, path: &Path, change: &Transition) {
        let Some(turn) = self.book.turn_under_review() else { return };
        let turn_id = turn.id.clone();
        if self.events.is_none() && !turn.unattended && !origin.unattended {
            let marked: Vec<PathBuf> =
                self.book.awaiting_review().map(|(_, path, _)| path.clone()).collect();
            for path in marked {
                self.book.entry_mut(&turn_id, &path).into_iter().for_each(|entry| entry.keep_all());
            }
        } else if turn.files.get(path).is_some_and(|entry| entry.awaits_review())
            && let Some(entry) = self.book.entry_mut(&turn_id, path)
        {
            let rewritten = entry.unreviewed(change.text_after());
            rewritten.iter().filter(|hunk| hunk.mixed).for_each(|hunk| entry.keep(hunk.id));
        }
    }
}
