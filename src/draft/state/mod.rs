//! The agent's private changes, which lie over the user's buffers and disk until they are accepted.

mod command_log;
mod entries;
mod migration;
mod stashes;
mod storage;

use std::collections::{HashMap, HashSet};
use std::ops::Bound;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result, bail, ensure};
use parking_lot::{Mutex, MutexGuard};

pub use command_log::{CheckRun, CommandLog, Postponed, Run, TreeId};
use entries::Entries;
pub use entries::{Entry, MadeBy, Winner};
use storage::EncodedEntries;

use crate::host::TurnId;
use crate::log::LogError;
use crate::text::edits;
use crate::tree::{FileDiff, Node, Store, Version, merge_file, reads_alike};
use crate::workspace::buffers::users_version;
use crate::workspace::{
    Change, CommandOutput, Documents, DraftFiles, Edit, Landed, Revision, Transition,
};

/// Owns one chat's draft. A change counts only once it is stored.
pub struct Draft {
    pub store: Store,
    pub documents: Arc<Documents>,
    state: Mutex<State>,
    output: Mutex<Option<Arc<CommandOutput>>>,
}

#[derive(Clone, Default)]
struct State {
    entries: Entries,
    /// `None` until the entries have been stored as they are.
    encoded: Option<EncodedEntries>,
    log: CommandLog,
    /// Why the stored draft cannot be read. It stays as it is until it is discarded.
    damage: Option<String>,
    /// How many of the editor's renames the entries have followed.
    renames_seen: usize,
}

impl State {
    fn load(store: &Store) -> Self {
        match storage::load(store) {
            Ok((entries, log)) => Self { entries, log, ..Self::default() },
            Err(error) => Self { damage: Some(format!("{error:#}")), ..Self::default() },
        }
    }
}

impl Draft {
    pub fn open(chat_id: &str, documents: Arc<Documents>) -> Self {
        let store = Store::at(crate::config::dirs::chat_files(chat_id).join("draft"));
        Self { state: State::load(&store).into(), store, documents, output: Mutex::default() }
    }

    /// Whether the chat, which need not be open, has a draft that waits or cannot be read.
    pub fn is_stored_for(chat_id: &str, documents: Arc<Documents>) -> bool {
        let draft = Self::open(chat_id, documents);
        draft.is_waiting() || draft.ensure_readable().is_err()
    }

    pub fn ensure_readable(&self) -> Result<()> {
        let Some(why) = &self.state.lock().damage else { return Ok(()) };
        let folder = self.store.folder().display();
        bail!("the draft in {folder} cannot be read ({why}). `/discard` ends it")
    }

    pub fn paths(&self) -> Vec<PathBuf> {
        self.state().entries.own().keys().cloned().collect()
    }

    /// The paths whose entries have changed since an earlier call gave `revision`, and the next revision.
    pub fn changed_since(&self, revision: Option<u64>) -> (Vec<PathBuf>, u64) {
        self.state().entries.changed_since(revision)
    }

    /// `None` for a file that the draft has not touched.
    pub fn entry(&self, path: &Path) -> Option<Entry> {
        self.state().entries.merged(&self.documents, path)
    }

    /// The entries that differ from what the user has now.
    pub fn changes(&self) -> Vec<(PathBuf, Entry)> {
        let entries =
            self.paths().into_iter().filter_map(|path| self.entry(&path).map(|it| (path, it)));
        entries.filter(|(_, entry)| entry.is_change()).collect()
    }

    /// The draft's version, or else the user's.
    pub fn source(&self, path: &Path) -> Result<Version> {
        self.version(path).map_or_else(|| users_version::read(&self.documents, path), Ok)
    }

    pub fn revision(&self, path: &Path) -> Revision {
        self.version(path)
            .map_or_else(|| users_version::revision(&self.documents, path), Revision::Draft)
    }

    pub fn set_command_output(&self, output: Option<CommandOutput>) {
        *self.output.lock() = output.map(Arc::new);
    }

    /// Adds all of a command's changes, or none. Returns the files in which the same lines were
    /// changed meanwhile, and which do without that part.
    pub fn take_in(&self, changes: &[(FileDiff, MadeBy)]) -> Result<Vec<PathBuf>> {
        let (documents, moves) = (&*self.documents, find_moves(changes));
        self.update(|State { entries, .. }| {
            let mut overtaken = Vec::new();
            let is_moved: HashSet<&Path> = moves.values().copied().collect();
            for (FileDiff { path, before, after }, made_by) in changes {
                if let Some(from) = moves.get(path.as_path()) {
                    // The user's typing since the command began goes along.
                    let kept = entries.merged(documents, from).map(|entry| entry.now);
                    let file = kept.map_or_else(|| users_version::read(documents, from), Ok)?;
                    entries.rename(
                        documents,
                        [from, path],
                        file.zip(after.as_ref().and_then(Node::mode))
                            .map(|(file, mode)| file.with_mode(mode))
                            .or(after.clone()),
                        MadeBy::Command,
                    )?;
                } else if is_moved.contains(path.as_path()) {
                    continue;
                } else if let Some(entry) = entries.merged(documents, path) {
                    let merged = merge_file(before, after, &entry.now);
                    entries.put(documents, path, merged.version, *made_by)?;
                    overtaken.extend(merged.conflict.map(|_| path.clone()));
                } else {
                    entries.set(path, Some(Entry::new(before.clone(), after.clone(), *made_by)));
                }
            }
            Ok(overtaken)
        })
    }

    /// Ends every overlap. Returns each entry, with a diff of what the loser had changed there.
    pub fn settle_overlaps(&self, winner: Winner) -> Result<Vec<(PathBuf, Entry, String)>> {
        let mut overlapping = self.changes();
        overlapping.retain(|(_, entry)| entry.overlaps);
        if overlapping.is_empty() {
            return Ok(Vec::new());
        }
        self.update(|state| {
            let settle = |(path, entry): (PathBuf, Entry)| {
                state.entries.settle(&self.documents, &path, winner).map(|lost| (path, entry, lost))
            };
            overlapping.into_iter().map(settle).collect()
        })
    }

    /// `None` takes a file out of the draft.
    pub fn replace(&self, entries: Vec<(PathBuf, Option<Entry>)>) -> Result<()> {
        self.update(|state| {
            entries
                .into_iter()
                .for_each(|(path, entry)| state.entries.set(&path, entry.filter(Entry::is_change)));
            Ok(())
        })
    }

    /// Stores exactly what is about to land, so that after a crash the landed part is recognised.
    /// Returns the turn to record it in: that of an accept which was cut short, or else `turn_id`.
    pub fn begin_landing(&self, changes: &[(PathBuf, Entry)], turn_id: &TurnId) -> Result<TurnId> {
        self.update(|state| {
            changes.iter().for_each(|(path, entry)| state.entries.set(path, Some(entry.clone())));
            Ok(state.log.landing_turn.get_or_insert(turn_id.clone()).clone())
        })
    }

    pub fn log(&self) -> CommandLog {
        self.state.lock().log.clone()
    }

    pub fn update_log<T>(&self, change: impl FnOnce(&mut CommandLog) -> T) -> Result<T> {
        self.ensure_readable()?;
        let mut state = self.state();
        let mut log = state.log.clone();
        let result = change(&mut log);
        self.save(&mut state, &log)?;
        state.log = log;
        Ok(result)
    }

    pub fn take_notes(&self) -> Result<Vec<String>> {
        if self.state.lock().log.notes.is_empty() {
            return Ok(Vec::new());
        }
        self.update_log(|log| std::mem::take(&mut log.notes))
    }

    /// The files out of which it takes the user's uncommitted work, as of its last review.
    pub fn discarded_work(&self) -> Vec<PathBuf> {
        let is_changed = |path: &PathBuf| self.entry(path).is_some_and(|it| it.is_change());
        self.log().discarded.into_iter().filter(is_changed).collect()
    }

    /// Notes that the user is shown the draft as it is now. Returns whether it had changed unseen.
    pub fn mark_as_shown(&self) -> Result<bool> {
        let has_unseen_changes = self.state.lock().log.has_unseen_changes;
        Ok(has_unseen_changes
            && self.update_log(|log| std::mem::take(&mut log.has_unseen_changes))?)
    }

    /// Call this only between turns, because a running command is compared with earlier versions.
    pub fn remove_unused_content(&self) {
        let state = self.state.lock();
        if state.damage.is_none() {
            storage::remove_unused_content(&self.store, &state.entries, &state.log);
        }
    }

    /// All of its files have landed. The model's notes and the postponed commands stay.
    pub fn clear_files(&self) -> Result<()> {
        self.update(|state| {
            state.entries.clear();
            state.log.landing_turn = None;
            Ok(())
        })
    }

    pub fn end(&self) -> Result<()> {
        let mut state = self.state.lock();
        storage::remove(&self.store).context("the draft cannot be removed")?;
        *state = State { renames_seen: state.renames_seen, ..State::default() };
        Ok(())
    }

    /// Ends the draft, and keeps it for `restore` in place of the one that was discarded before.
    pub fn discard(&self) -> Result<()> {
        let mut state = self.state.lock();
        storage::discard(&self.store).context("the draft cannot be set aside")?;
        *state = State { renames_seen: state.renames_seen, ..State::default() };
        Ok(())
    }

    pub fn can_restore(&self) -> bool {
        storage::has_discarded(&self.store)
    }

    /// Brings the discarded draft back. With `keeps_current`, the present one takes its place.
    pub fn restore(&self, keeps_current: bool) -> Result<()> {
        let mut state = self.state.lock();
        storage::restore(&self.store, keeps_current).context("the draft cannot be brought back")?;
        *state = State { renames_seen: state.renames_seen, ..State::load(&self.store) };
        Ok(())
    }

    /// Takes in a file that the user has edited by hand. It holds the draft's changes on top of
    /// `base`, so that what they have changed in the project since is merged in as usual.
    pub fn put(&self, path: &Path, base: Version, now: Node) -> Result<()> {
        self.update(|state| {
            state.log.seen_failures.clear();
            state.log.hand_edits += 1;
            self.add_folders_above(&mut state.entries, path)?;
            let moved_from =
                state.entries.merged(&self.documents, path).and_then(|it| it.moved_from);
            let entry = Entry { moved_from, ..Entry::new(base, Some(now), MadeBy::Tool) };
            state.entries.set(path, Some(entry).filter(Entry::is_change));
            Ok(())
        })
    }

    /// Where a check's whole output is kept under `name`.
    pub fn output_path(&self, name: &str) -> PathBuf {
        self.store.folder().join(storage::OUTPUTS).join(name)
    }

    fn state(&self) -> MutexGuard<'_, State> {
        let mut state = self.state.lock();
        for rename in self.documents.new_renames(&mut state.renames_seen) {
            if !rename.from.exists() && rename.to.exists() && state.entries.follow_rename(&rename) {
                let log = state.log.clone();
                state.encoded = None;
                self.save(&mut state, &log).or_log("cannot follow a rename");
            }
        }
        state
    }

    fn update<T>(&self, change: impl FnOnce(&mut State) -> Result<T>) -> Result<T> {
        self.ensure_readable()?;
        let mut current = self.state();
        let mut state = State { encoded: None, ..current.clone() };
        let result = change(&mut state)?;
        let log = state.log.clone();
        self.save(&mut state, &log)?;
        *current = state;
        Ok(result)
    }

    fn save(&self, State { entries, encoded, .. }: &mut State, log: &CommandLog) -> Result<()> {
        let files = encoded.clone().map_or_else(|| storage::encode(&self.store, entries), Ok);
        let saved = files.and_then(|files| storage::save(&self.store, encoded.insert(files), log));
        saved.context("the draft cannot be stored")
    }

    /// Puts `now` at `path`, with the folders above it that are missing.
    fn put_with_folders(&self, entries: &mut Entries, path: &Path, now: Version) -> Result<()> {
        if now.is_some() {
            self.add_folders_above(entries, path)?;
        }
        entries.put(&self.documents, path, now, MadeBy::Tool)
    }

    fn add_folders_above(&self, entries: &mut Entries, path: &Path) -> Result<()> {
        for folder in path.ancestors().skip(1) {
            match entries
                .merged(&self.documents, folder)
                .map_or_else(|| Node::look_at(folder), |it| Ok(it.now))?
            {
                Some(Node::Folder { .. }) => break,
                Some(_) => bail!("{} is a file, and cannot hold other files", folder.display()),
                None => {
                    entries.put(&self.documents, folder, Some(Node::new_folder()), MadeBy::Tool)?
                }
            }
        }
        Ok(())
    }
}

impl DraftFiles for Draft {
    fn is_waiting(&self) -> bool {
        let has_other_work = {
            let log = &self.state.lock().log;
            !log.postponed.is_empty() || log.landing_turn.is_some() || !log.stashes.is_empty()
        };
        has_other_work
            || self.paths().iter().filter_map(|path| self.entry(path)).any(|it| it.is_change())
    }

    fn paths_below(&self, folder: &Path) -> Vec<PathBuf> {
        let state = self.state();
        let later =
            state.entries.own().range::<Path, _>((Bound::Included(folder), Bound::Unbounded));
        later.map(|(path, _)| path).take_while(|path| path.starts_with(folder)).cloned().collect()
    }

    fn version(&self, path: &Path) -> Option<Version> {
        self.entry(path).map(|entry| entry.now)
    }

    fn command_output(&self) -> Option<Arc<CommandOutput>> {
        self.output.lock().clone()
    }

    fn apply(&self, change: &Change, current: Version) -> Result<Landed> {
        let (now, landed) = match change {
            Change::Edit(edit) => match edited(edit, &current)? {
                Ok((node, transition)) => (Some(node), transition),
                Err(refusal) => return Ok(refusal),
            },
            Change::Put(put)
                if !put.diff.is_about_folder() && !reads_alike(&current, &put.diff.before) =>
            {
                return Ok(Landed::Conflict);
            }
            Change::Put(put) => {
                (put.diff.after.clone(), Transition::of_nodes(current, put.diff.after.clone()))
            }
            Change::SetMode { mode, .. } => {
                let now = current.clone().map(|node| node.with_mode(*mode));
                (now.clone(), Transition::of_nodes(current, now))
            }
        };
        self.update(|state| self.put_with_folders(&mut state.entries, change.path(), now))?;
        Ok(Landed::Applied(landed))
    }

    fn rename(&self, from: &Path, to: &Path, current: Version) -> Result<()> {
        ensure!(current.is_some(), "{} no longer exists", from.display());
        self.update(|State { entries, .. }| {
            self.add_folders_above(entries, to)?;
            entries.rename(&self.documents, [from, to], current, MadeBy::Tool)
        })
    }
}

/// The file after `edit`, or why the edit does not land.
fn edited(edit: &Edit, current: &Version) -> Result<Result<(Node, Transition), Landed>> {
    let before = match current {
        None if edit.base.is_some() => {
            return Ok(Err(Landed::Refused("the file has been deleted".to_owned())));
        }
        None => None,
        Some(node) => match (node.text()?, &edit.base) {
            // Sharing the edit's text spares a copy of a large file.
            (Some(text), Some(base)) if text == **base => Some(base.clone()),
            (Some(text), _) => Some(text.into()),
            (None, _) => return Ok(Err(Landed::Conflict)),
        },
    };
    let old = before.as_deref().unwrap_or_default();
    let Some(hunks) = edit.fit(old) else { return Ok(Err(Landed::Conflict)) };
    let after = edits::apply(old, &hunks);
    let node = Node::from_text(current, &after)?;
    Ok(Ok((node, Transition { before, after: Some(after.into()), ..Transition::default() })))
}

/// Finds renames: maps each new file to the path of a deleted file with the same content.
fn find_moves(changes: &[(FileDiff, MadeBy)]) -> HashMap<&Path, &Path> {
    let mut gone: HashMap<&str, Vec<&(FileDiff, MadeBy)>> = HashMap::new();
    for change in changes.iter().filter(|(diff, _)| diff.after.is_none()) {
        if let Some(blob) = change.0.before.as_ref().and_then(Node::blob) {
            gone.entry(blob.digest()).or_default().push(change);
        }
    }
    let mut moves = HashMap::new();
    for (new, made_by) in changes.iter().filter(|(diff, _)| diff.before.is_none()) {
        let Some(blob) = new.after.as_ref().and_then(Node::blob) else { continue };
        let Some(candidates) = gone.get_mut(blob.digest()) else { continue };
        let fits = |(old, old_made_by): &&(FileDiff, MadeBy)| {
            old.before.iter().zip(&new.after).any(|(old, new)| old.has_same_content(new))
                && [made_by, old_made_by] != [&MadeBy::Build; 2]
        };
        // Among deleted files with this content, prefer one with the same file name. An empty file
        // counts as moved only if the names match.
        let same_name = candidates
            .iter()
            .position(|it| fits(it) && it.0.path.file_name() == new.path.file_name());
        let any = || candidates.iter().position(fits).filter(|_| blob.size() > 0);
        if let Some(at) = same_name.or_else(any) {
            moves.insert(&*new.path, &*candidates.remove(at).0.path);
        }
    }
    moves
}
