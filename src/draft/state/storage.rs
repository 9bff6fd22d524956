//! A draft on disk: one JSON file, which is replaced whole, and a store with the content it names.

use std::collections::HashSet;
use std::fs;
use std::io::ErrorKind;
use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use serde_json::value::{RawValue, to_raw_value};

use super::command_log::CommandLog;
use super::entries::{Entries, Entry};
use super::migration;
use super::stashes::Stash;
use crate::config::dirs;
use crate::log::LogError;
use crate::os::paths;
use crate::tree::{Node, Store};

const VERSION: u64 = 2;
const INDEX: &str = "draft.json";
pub(super) const OUTPUTS: &str = "output";

#[derive(Serialize, Deserialize)]
struct Index<Files, Log> {
    version: u64,
    files: Files,
    log: Log,
}

/// The entries as JSON, so that a change to the log alone need not encode them again.
pub(super) type EncodedEntries = Arc<RawValue>;

#[derive(Serialize, Deserialize)]
struct StoredFile {
    #[serde(with = "paths::lossless")]
    path: PathBuf,
    entry: Entry,
}

pub(super) fn load(store: &Store) -> Result<(Entries, CommandLog)> {
    let bytes = match fs::read(store.folder().join(INDEX)) {
        Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) => {
            return Ok(Default::default());
        }
        read => read?,
    };
    let index: Value = serde_json::from_slice(&bytes)?;
    let version = index["version"].as_u64().context("it has no version")?;
    ensure!(version <= VERSION, "it was written by a newer bufmate");
    if version == 1 {
        return migration::read_version_1(index, store);
    }
    let (Index { files, mut log, .. }, mut entries) =
        (serde_json::from_value::<Index<Vec<StoredFile>, CommandLog>>(index)?, Entries::default());
    log.stashes.iter_mut().flat_map(Stash::versions_mut).try_for_each(|it| store.keep(it))?;
    for StoredFile { path, mut entry } in files {
        if let Some(blob) = entry.now.as_ref().and_then(Node::blob) {
            store.find(blob.digest()).with_context(|| path.display().to_string())?;
        }
        keep_content(store, &mut entry)?;
        entries.set(&path, Some(entry));
    }
    Ok((entries, log))
}

/// Stores the content that the entries name. The index comes after that, so a crash leaves the draft
/// as it was or as it is.
pub(super) fn encode(store: &Store, entries: &mut Entries) -> Result<EncodedEntries> {
    entries.for_own(|entry| keep_content(store, entry))?;
    let describe =
        |(path, entry): (&PathBuf, &Entry)| StoredFile { path: path.clone(), entry: entry.clone() };
    Ok(to_raw_value(&Vec::from_iter(entries.own().iter().map(describe)))?.into())
}

pub(super) fn save(store: &Store, files: &RawValue, log: &CommandLog) -> Result<()> {
    let index = serde_json::to_vec(&Index { version: VERSION, files, log })?;
    Ok(dirs::write_private(&store.folder().join(INDEX), &index)?)
}

fn keep_content(store: &Store, entry: &mut Entry) -> Result<()> {
    // The user may be changing their file this moment. Without its old content, any change of
    // theirs counts as an overlap, which loses nothing.
    store.keep(&mut entry.base).or_log("cannot store the version that a draft started from");
    store.keep(&mut entry.now)
}

pub(super) fn remove_unused_content(store: &Store, entries: &Entries, log: &CommandLog) {
    let versions = entries.own().values().flat_map(|entry| [&entry.base, &entry.now]);
    let nodes = versions.chain(log.stashes.iter().flat_map(Stash::versions)).flatten();
    let used: HashSet<&str> = nodes.filter_map(|node| Some(node.blob()?.digest())).collect();
    store.retain(|digest| used.contains(digest));
    let outputs =
        Vec::from_iter(log.runs.iter().filter_map(|run| run.check.as_ref()?.output.as_ref()));
    for file in store.folder().join(OUTPUTS).read_dir().into_iter().flatten().flatten() {
        if outputs.iter().all(|name| file.file_name() != ***name) {
            fs::remove_file(file.path()).or_log("cannot remove a check's old output");
        }
    }
}

pub(super) fn remove(store: &Store) -> Result<()> {
    if store.folder().exists() {
        fs::remove_file(store.folder().join(INDEX)).or_log("cannot remove a draft's index");
        fs::remove_dir_all(store.folder())?;
    }
    Ok(())
}

fn discarded(store: &Store) -> Store {
    Store::at(store.folder().with_file_name("discarded-draft"))
}

pub(super) fn has_discarded(store: &Store) -> bool {
    discarded(store).folder().join(INDEX).exists()
}

pub(super) fn discard(store: &Store) -> Result<()> {
    remove(&discarded(store))?;
    Ok(fs::rename(store.folder(), discarded(store).folder())?)
}

pub(super) fn restore(store: &Store, keeps_current: bool) -> Result<()> {
    let (discarded, aside) =
        (discarded(store), Store::at(store.folder().with_file_name("replaced-draft")));
    if keeps_current {
        remove(&aside)?;
        fs::rename(store.folder(), aside.folder())?;
    }
    remove(store)?;
    fs::rename(discarded.folder(), store.folder())?;
    if keeps_current {
        fs::rename(aside.folder(), discarded.folder())?;
    }
    Ok(())
}
