//! A map on disk, in a chat's `.files` folder.
//!
//! `ledger.jsonl` has a header, and then a line for each time that a key was set or removed. Long
//! strings and the content of files are in the folder's `Store`, for as long as a row refers to them.

use std::collections::{BTreeMap, HashMap};
use std::fs;
use std::io::{ErrorKind, Write};
use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::config::dirs;
use crate::log::LogError;
use crate::os::disk::{self, Stamp};
use crate::tree::{BLOB_FIELD, Store};

const VERSION: u64 = 2;
const FILE_NAME: &str = "ledger.jsonl";
const MAX_INLINE_BYTES: usize = 4096;
const TEXT_FIELD: &str = "$text";
/// The file is rewritten when dead lines outweigh live ones by this much.
const SLACK_BYTES: u64 = 256 << 10;

#[derive(Serialize, Deserialize)]
struct Line<K> {
    key: K,
    /// `null` removes the key.
    value: Value,
}

/// Where a key's current line is, and which texts it refers to.
struct Row {
    offset: u64,
    length: u64,
    texts: Vec<String>,
}

pub struct RowStore<K> {
    pub blobs: Store,
    /// The format version in the file's last header, which applies to the lines after that header.
    version: u64,
    rows: BTreeMap<K, Row>,
    live_bytes: u64,
    /// How many rows refer to each text.
    references: HashMap<String, usize>,
    /// The file as this process last left it.
    stamp: Option<Stamp>,
}

pub struct LoadedRow<K> {
    pub key: K,
    /// `None` if a text that it refers to is lost or damaged.
    pub value: Option<Value>,
    /// The caller must write such a row again, in today's form, with its next write.
    pub is_version_1: bool,
}

impl<K: Clone + Ord + Serialize + DeserializeOwned> RowStore<K> {
    /// A damaged line costs that line alone.
    pub fn load(folder: PathBuf) -> Result<(Self, Vec<LoadedRow<K>>)> {
        let path = folder.join(FILE_NAME);
        let stamp = disk::stamp(&path);
        let mut store = Self {
            blobs: Store::at(folder),
            version: 1,
            rows: BTreeMap::new(),
            live_bytes: 0,
            references: HashMap::new(),
            stamp,
        };
        let bytes = match fs::read(&path) {
            Err(error)
                if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) =>
            {
                Vec::new()
            }
            read => read.with_context(|| format!("cannot read {}", path.display()))?,
        };
        let mut values = BTreeMap::new();
        let mut offset = 0;
        for line in bytes.split_inclusive(|byte| *byte == b'\n') {
            let length = line.len() as u64;
            if let Ok(Line::<K> { key, value }) = serde_json::from_slice(line) {
                let row = Row { offset, length, texts: texts_in(&value) };
                store.replace(key.clone(), Some(row).filter(|_| !value.is_null()));
                values.insert(key, (value, store.version == 1));
            } else if let Some(version) = version_in(line) {
                ensure!(version <= VERSION, "{} was written by a newer bufmate", path.display());
                store.version = version;
            } else if !line.trim_ascii().is_empty() {
                tracing::warn!("skipped a damaged line of {}", path.display());
            }
            offset += length;
        }
        let live = values.into_iter().filter(|(_, (value, _))| !value.is_null());
        let loaded = live.map(|(key, (mut value, is_version_1))| {
            let read = store.read_texts(&mut value).or_log("cannot load a stored change");
            LoadedRow { key, value: read.map(|()| value), is_version_1 }
        });
        let loaded = loaded.collect();
        Ok((store, loaded))
    }

    pub fn exists(&self) -> bool {
        self.stamp.is_some()
    }

    /// Whether another process has written or deleted the file.
    pub fn is_stale(&self) -> bool {
        disk::stamp(&self.blobs.folder().join(FILE_NAME)) != self.stamp
    }

    /// Sets each key to a value from `write_texts`, or removes it for `null`. On failure none of them has changed.
    pub fn write(&mut self, changes: Vec<(K, Value)>) -> Result<()> {
        let path = self.blobs.folder().join(FILE_NAME);
        let failure = || format!("cannot write {}", path.display());
        let mut file = dirs::open_private_log(&path).with_context(failure)?;
        let start = file.metadata().with_context(failure)?.len();
        // The first newline keeps these lines apart from one that a crash cut short.
        let mut lines = if start == 0 { Vec::new() } else { b"\n".to_vec() };
        if start == 0 || self.version != VERSION {
            lines.extend(header());
        }
        let mut rows = Vec::new();
        for (key, value) in changes {
            let (texts, is_removal) = (texts_in(&value), value.is_null());

            let line = serde_json::to_vec(&Line { key: key.clone(), value })?;
            let row =
                Row { offset: start + lines.len() as u64, length: line.len() as u64 + 1, texts };
            rows.push((key, Some(row).filter(|_| !is_removal)));
            lines.extend(line);
            lines.push(b'\n');
        }
        if let Err(error) = file.write_all(&lines) {
            file.set_len(start).or_log("cannot cut a failed write off the ledger");
            return Err(error).with_context(failure);
        }

        self.version = VERSION;
        let released: Vec<String> =
            rows.into_iter().flat_map(|(key, row)| self.replace(key, row)).collect();
        for name in released.iter().filter(|name| !self.references.contains_key(*name)) {
            self.blobs.remove(name);
        }
        if start + lines.len() as u64 > 2 * self.live_bytes + SLACK_BYTES {
            self.drop_dead_lines().or_log("cannot shorten the ledger");
        }
        self.stamp = disk::stamp(&path);
        Ok(())
    }

    /// Removes the content that a crash or an earlier format left behind.
    pub fn remove_unused_content(&self) {
        self.blobs.retain(|digest| self.references.contains_key(digest));
    }

    /// Returns the texts that the key's earlier row was the last to refer to.
    fn replace(&mut self, key: K, row: Option<Row>) -> Vec<String> {
        let earlier = match row {
            Some(row) => {
                self.live_bytes += row.length;
                for name in &row.texts {
                    *self.references.entry(name.clone()).or_default() += 1;
                }
                self.rows.insert(key, row)
            }
            None => self.rows.remove(&key),
        };
        let Some(mut earlier) = earlier else { return Vec::new() };
        self.live_bytes -= earlier.length;
        earlier.texts.retain(|name| {
            let Some(count) = self.references.get_mut(name) else { return false };
            *count -= 1;
            *count == 0 && self.references.remove(name).is_some()
        });
        earlier.texts
    }

    fn drop_dead_lines(&mut self) -> Result<()> {
        let path = self.blobs.folder().join(FILE_NAME);
        let (old, mut new) = (fs::read(&path)?, header());
        let mut offsets = Vec::new();
        for row in self.rows.values() {
            let line = old.get(row.offset as usize..(row.offset + row.length) as usize);
            offsets.push(new.len() as u64);
            new.extend(line.context("it has changed meanwhile")?);
            if !new.ends_with(b"\n") {
                new.push(b'\n');
            }
        }
        dirs::write_private(&path, &new)?;
        self.rows.values_mut().zip(offsets).for_each(|(row, offset)| row.offset = offset);
        Ok(())
    }

    /// Moves the long strings of a row to their files.
    pub fn write_texts(&self, value: &mut Value) -> Result<()> {
        match value {
            Value::String(content) if content.len() > MAX_INLINE_BYTES => {
                self.write_text(content).map(|reference| *value = reference)
            }
            _ => children(value).try_for_each(|child| self.write_texts(child)),
        }
    }

    /// Returns what stands for it in a row.
    pub fn write_text(&self, content: &str) -> Result<Value> {
        if content.len() <= MAX_INLINE_BYTES {
            return Ok(content.into());
        }
        Ok(json!({TEXT_FIELD: self.blobs.add_bytes(content.as_bytes())?.digest()}))
    }

    fn read_texts(&self, value: &mut Value) -> Result<()> {
        match value[TEXT_FIELD].as_str() {
            Some(name) => read_text(&self.blobs, name).map(|content| *value = content.into()),
            None => children(value).try_for_each(|child| self.read_texts(child)),
        }
    }
}

pub fn read_text(store: &Store, digest: &str) -> Result<String> {
    Ok(String::from_utf8(store.find(digest)?.bytes()?.into_owned())?)
}

fn header() -> Vec<u8> {
    format!("{}\n", json!({"version": VERSION})).into_bytes()
}

fn version_in(line: &[u8]) -> Option<u64> {
    serde_json::from_slice::<Value>(line).ok()?["version"].as_u64()
}

fn children(value: &mut Value) -> Box<dyn Iterator<Item = &mut Value> + '_> {
    match value {
        Value::Array(items) => Box::new(items.iter_mut()),
        Value::Object(fields) => Box::new(fields.values_mut()),
        _ => Box::new(std::iter::empty()),
    }
}

fn texts_in(value: &Value) -> Vec<String> {
    match (value, value[TEXT_FIELD].as_str().or(value[BLOB_FIELD].as_str())) {
        (_, Some(name)) => vec![name.to_owned()],
        (Value::Array(items), _) => items.iter().flat_map(texts_in).collect(),
        (Value::Object(fields), _) => fields.values().flat_map(texts_in).collect(),
        _ => Vec::new(),
    }
}
