//! A chat's ledger as the rows of its store.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use serde_json::{Value, from_value, to_value};

use super::{ChatLedger, Key, migration};
use crate::changes::ledger::file_record::FileRecord;
use crate::changes::ledger::pending_change::PendingChange;
use crate::changes::ledger::row_store::{LoadedRow, RowStore};
use crate::changes::ledger::unsaved::Unsaved;
use crate::log::LogError;

impl ChatLedger {
    pub fn load(folder: PathBuf) -> Result<Self> {
        let (store, rows) = RowStore::load(folder)?;
        let mut chat_ledger = Self {
            turns: Vec::new(),
            pending_changes: BTreeMap::new(),
            unsaved: BTreeMap::new(),
            refusals: BTreeSet::new(),
            command: None,
            staged: None,
            old_times: Default::default(),
            taken_back: BTreeSet::new(),
            compared: HashMap::new(),
            judged: BTreeSet::new(),
            recorded: 0,
            store,
            unwritten: BTreeSet::new(),
        };
        for LoadedRow { key, value, is_version_1 } in rows {
            let row = value.context("its text is lost");
            let loaded = row.and_then(|row| chat_ledger.load_row(&key, row, is_version_1));
            let is_lost = loaded.or_log("cannot load a row of the ledger").is_none();
            if let (true, Key::File(turn_id, path)) = (is_lost, &key) {
                chat_ledger.add_lost_text(turn_id, path);
            }
            chat_ledger.unwritten.extend((is_lost || is_version_1).then_some(key));
        }
        chat_ledger.turns.sort_by_key(|turn| turn.order);
        Ok(chat_ledger)
    }

    fn load_row(&mut self, key: &Key, row: Value, is_version_1: bool) -> Result<()> {
        let old_row = is_version_1.then(|| row.clone());
        match key.clone() {
            Key::Turn(_) => self.turns.push(from_value(row)?),
            Key::File(turn_id, path) => {
                let mut entry: FileRecord = from_value(row)?;
                ensure!(entry.is_sound(), "its hunks do not fit its text");
                old_row.inspect(|row| migration::migrate_record(&mut entry, row, &path));
                self.turn_or_new(&turn_id).files.insert(path, entry);
            }
            Key::Unsaved(path) => {
                let unsaved: Unsaved = from_value(row)?;
                ensure!(unsaved.tracked.is_sound(), "its hunks do not fit its text");
                self.unsaved.insert(path, unsaved);
            }
            Key::PendingChange(id) => {
                let mut pending: PendingChange = from_value(row)?;
                if let Some(row) = old_row {
                    migration::migrate_transition(
                        &mut pending.change,
                        &row["change"],
                        &pending.path,
                    );
                }
                self.pending_changes.insert(id, pending);
            }
            Key::Refusal(fingerprint) => drop(self.refusals.insert(fingerprint)),
            Key::Command => self.command = Some(from_value(row)?),
            Key::Staged => self.staged = Some(from_value(row)?),
            Key::OldTimes => self.old_times = from_value(row)?,
            Key::Baseline => {}
            Key::BaselineFile(path) => self.migrate_baseline_file(&path, &row),
        }
        if is_version_1 { Ok(()) } else { self.keep_content(key) }
    }

    /// Has the row's nodes read from the chat's store, where their content is put if need be.
    fn keep_content(&mut self, key: &Key) -> Result<()> {
        let keep = &mut |version: &mut _| self.store.blobs.keep(version);
        match key {
            Key::File(turn_id, path) => {
                let turn = self.turns.iter_mut().rfind(|turn| turn.id == *turn_id);
                turn.and_then(|turn| turn.files.get_mut(path))
                    .map_or(Ok(()), |it| it.for_nodes(keep))
            }
            Key::PendingChange(id) => {
                self.pending_changes.get_mut(id).map_or(Ok(()), |it| it.change.for_nodes(keep))
            }
            _ => Ok(()),
        }
    }

    fn row(&self, key: &Key) -> Result<Value> {
        let row = match key {
            Key::Turn(turn_id) => to_value(self.turn(turn_id)),
            Key::File(turn_id, path) => to_value(self.entry(turn_id, path)),
            Key::Unsaved(path) => to_value(self.unsaved.get(path)),
            Key::PendingChange(id) => {
                return self
                    .pending_changes
                    .get(id)
                    .map_or(Ok(Value::Null), |it| self.pending_row(it));
            }
            Key::Refusal(fingerprint) => to_value(self.refusals.get(fingerprint).map(|_| true)),
            Key::Command => to_value(&self.command),
            Key::Staged => to_value(&self.staged),
            Key::OldTimes => to_value(&self.old_times),
            Key::Baseline | Key::BaselineFile(_) => Ok(Value::Null),
        };
        // A row that cannot be written as JSON must not hold up the rest.
        let mut row = row.or_log("cannot store a change").unwrap_or_default();
        self.store.write_texts(&mut row).map(|()| row)
    }

    /// Its two texts may be large, so they are not copied into the row first.
    fn pending_row(&self, pending: &PendingChange) -> Result<Value> {
        let mut bare = pending.clone();
        let texts = [("before", bare.change.before.take()), ("after", bare.change.after.take())];
        let Some(mut row) = to_value(bare).or_log("cannot store a change") else {
            return Ok(Value::Null);
        };
        self.store.write_texts(&mut row)?;
        for (field, text) in texts.iter().filter_map(|(field, text)| Some((field, text.as_ref()?)))
        {
            row["change"][field] = self.store.write_text(text)?;
        }
        Ok(row)
    }

    /// Stores what has changed, and says whether anything had. What fails is tried again next time.
    pub fn flush(&mut self) -> Result<bool> {
        if self.unwritten.is_empty() {
            return Ok(false);
        }
        self.unwritten.clone().iter().try_for_each(|key| self.keep_content(key))?;
        let row = |key: &Key| Ok((key.clone(), self.row(key)?));
        let rows = self.unwritten.iter().map(row).collect::<Result<_>>()?;
        self.store.write(rows)?;
        self.unwritten.clear();
        Ok(true)
    }

    pub fn store(&self) -> &RowStore<Key> {
        &self.store
    }
}
