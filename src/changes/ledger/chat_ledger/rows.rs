//! A book as the rows of its store.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use serde_json::{Value, from_value, to_value};

use super::{Book, Key};
use crate::changes::entry::Entry;
use crate::changes::intent::Intent;
use crate::changes::store::Store;
use crate::changes::unsaved::Unsaved;
use crate::log::LogError;

impl Book {
    pub fn load(folder: PathBuf) -> Result<Self> {
        let (store, rows) = Store::load(folder)?;
        let mut book = Self {
            turns: Vec::new(),
            intents: BTreeMap::new(),
            unsaved: BTreeMap::new(),
            refusals: BTreeSet::new(),
            command: None,
            baseline: None,
            running_commands: 0,
            taken_back: BTreeSet::new(),
            compared: HashMap::new(),
            judged: BTreeSet::new(),
            recorded: 0,
            store,
            unwritten: BTreeSet::new(),
        };
        for (key, value) in rows {
            let loaded = value.context("its text is lost").and_then(|row| book.load_row(&key, row));
            if loaded.or_log("cannot load a row of the ledger").is_some() {
                continue;
            }
            match &key {
                Key::File(turn_id, path) => book.add_lost_text(turn_id, path),
                Key::BaselineFile(_) => book.set_baseline(None),
                _ => {}
            }
            book.unwritten.insert(key);
        }
        book.turns.sort_by_key(|turn| turn.order);
        Ok(book)
    }

    fn load_row(&mut self, key: &Key, row: Value) -> Result<()> {
        match key.clone() {
            Key::Turn(_) => self.turns.push(from_value(row)?),
            Key::File(turn_id, path) => {
                let entry: Entry = from_value(row)?;
                ensure!(entry.is_sound(), "its hunks do not fit its text");
                self.turn_or_new(&turn_id).files.insert(path, entry);
            }
            Key::Unsaved(path) => {
                let unsaved: Unsaved = from_value(row)?;
                ensure!(unsaved.tracked.is_sound(), "its hunks do not fit its text");
                self.unsaved.insert(path, unsaved);
            }
            Key::Intent(id) => drop(self.intents.insert(id, from_value(row)?)),
            Key::Refusal(fingerprint) => drop(self.refusals.insert(fingerprint)),
            Key::Command => self.command = Some(from_value(row)?),
            Key::Baseline => self.baseline = Some(Arc::new(from_value(row)?)),
            Key::BaselineFile(path) => {
                let baseline = self.baseline.as_mut().and_then(Arc::get_mut);
                baseline.context("it has no baseline")?.dirty.insert(path, from_value(row)?);
            }
        }
        Ok(())
    }

    fn row(&self, key: &Key) -> Result<Value> {
        let baseline = self.baseline.as_deref();
        let row = match key {
            Key::Turn(turn_id) => to_value(self.turn(turn_id)),
            Key::File(turn_id, path) => to_value(self.entry(turn_id, path)),
            Key::Unsaved(path) => to_value(self.unsaved.get(path)),
            Key::Intent(id) => {
                return self.intents.get(id).map_or(Ok(Value::Null), |it| self.intent_row(it));
            }
            Key::Refusal(fingerprint) => to_value(self.refusals.get(fingerprint).map(|_| true)),
            Key::Command => to_value(&self.command),
            Key::Baseline => to_value(baseline),
            Key::BaselineFile(path) => to_value(baseline.and_then(|files| files.dirty.get(path))),
        };
        // Only a path that is not Unicode has no row, and it must not hold up the rest.
        let mut row = row.or_log("cannot store a change").unwrap_or_default();
        self.store.write_texts(&mut row).map(|()| row)
    }

    /// Its two texts may be large, so they are not copied into the row first.
    fn intent_row(&self, intent: &Intent) -> Result<Value> {
        let mut bare = intent.clone();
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
        let row = |key: &Key| Ok((key.clone(), self.row(key)?));
        let rows = self.unwritten.iter().map(row).collect::<Result<_>>()?;
        self.store.write(rows)?;
        self.unwritten.clear();
        Ok(true)
    }

    pub fn store(&self) -> &Store<Key> {
        &self.store
    }
}
