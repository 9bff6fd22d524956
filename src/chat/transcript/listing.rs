//! The list of stored chats.
//!
//! A chat's title and state take its whole transcript to find, so each is read once and cached with
//! the file's stamp. That index can be deleted at any time.

use std::collections::HashMap;
use std::fs::{self, DirEntry, File};
use std::io::{BufRead, BufReader};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::activity::Activity;
use super::record::Record;
use super::store;
use crate::config::dirs;
use crate::host::ChatId;
use crate::log::LogError;
use crate::os::disk::Stamp;

pub struct Listed {
    pub chat_id: ChatId,
    pub title: String,
    pub updated: Timestamp,
    pub root: PathBuf,
    pub activity: Activity,
}

const VERSION: u32 = 2;

#[derive(Default, Serialize, Deserialize)]
struct Index {
    version: u32,
    chats: HashMap<String, IndexEntry>,
}

#[derive(Serialize, Deserialize)]
struct IndexEntry {
    stamp: Stamp,
    /// Empty if the header is damaged. Such a chat is listed in every project.
    root: PathBuf,
    activity: Activity,
}

/// The chats of one project, or of all, newest first.
pub fn list(root: Option<&Path>) -> Vec<Listed> {
    list_with(root, &HashMap::new())
}

/// Like `list`, but it does not read the chats whose activity is given, which keep growing.
pub fn list_with(root: Option<&Path>, open: &HashMap<ChatId, Activity>) -> Vec<Listed> {
    let stored = fs::read(store::index_path()).ok();
    let stored = stored.and_then(|bytes| serde_json::from_slice::<Index>(&bytes).ok());
    let mut earlier = stored.filter(|index| index.version == VERSION).unwrap_or_default().chats;
    let (mut index, mut is_stale) = (Index { version: VERSION, ..Index::default() }, false);
    let mut chats = Vec::new();
    for entry in fs::read_dir(dirs::chats()).into_iter().flatten().flatten() {
        let Some((id, stamp, updated)) = identify(&entry) else { continue };
        let (chat_id, known) = (ChatId::from(id.as_str()), earlier.remove(&id));
        let live = open.get(&chat_id);
        let known = known.filter(|known| known.stamp == stamp || live.is_some());
        let is_new = known.is_none();
        let Some(known) = known.or_else(|| read(&entry.path(), stamp)) else { continue };
        is_stale |= is_new;
        if live.is_some()
            || root.is_none_or(|root| known.root == root || known.root.as_os_str().is_empty())
        {
            let activity = live.unwrap_or(&known.activity).clone();
            let title = activity.title.clone().unwrap_or_else(|| "Untitled".to_owned());
            chats.push(Listed { chat_id, title, updated, root: known.root.clone(), activity });
        }
        index.chats.insert(id, known);
    }
    if is_stale || !earlier.is_empty() {
        let write =
            || anyhow::Ok(dirs::write_private(&store::index_path(), &serde_json::to_vec(&index)?)?);
        write().or_log("cannot store the index of chats");
    }
    chats.sort_by(|a, b| (b.updated, &b.chat_id).cmp(&(a.updated, &a.chat_id)));
    chats
}

/// Resolves a chat id, or `last` for the project's newest chat.
pub fn resolve(name: &str, root: &Path) -> Result<ChatId> {
    if name != "last" {
        return store::existing(name).map(|_| name.into());
    }
    Ok(list(Some(root)).into_iter().next().context("this project has no chats yet")?.chat_id)
}

fn identify(entry: &DirEntry) -> Option<(String, Stamp, Timestamp)> {
    let id = entry.file_name().to_str()?.strip_suffix(".jsonl")?.to_owned();
    let is_link = entry.file_type().ok()?.is_symlink();
    let file = if is_link { entry.path().metadata() } else { entry.metadata() };
    let file = file.ok().filter(fs::Metadata::is_file)?;
    Some((id, Stamp::from(&file), Timestamp::try_from(file.modified().ok()?).ok()?))
}

fn read(path: &Path, stamp: Stamp) -> Option<IndexEntry> {
    let mut file = BufReader::new(File::open(path).ok()?);
    let root = match serde_json::from_slice(&(&mut file).split(b'\n').next()?.ok()?) {
        Ok(Record::Header { root, .. }) => root,
        _ => PathBuf::new(),
    };
    Some(IndexEntry { stamp, root, activity: store::activity_in(file) })
}
