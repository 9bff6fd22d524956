//! The folder of chats.

use std::fs::{self, File, TryLockError};
use std::io::{BufRead, BufReader};
use std::path::PathBuf;

use anyhow::{Context, Result, ensure};

use super::activity::{Activity, MARKERS};
use super::record::{self, Stored, parse};
use super::writer::Writer;
use crate::config::dirs;
use crate::log::LogError;

pub(super) fn index_path() -> PathBuf {
    dirs::state().join("chat-index.json")
}

pub(super) fn path_of(id: &str) -> Result<PathBuf> {
    ensure!(
        !id.is_empty() && id.chars().all(|c| c.is_ascii_alphanumeric() || c == '-'),
        "`{id}` is not a chat id"
    );
    Ok(dirs::chats().join(format!("{id}.jsonl")))
}

pub fn exists(id: &str) -> bool {
    existing(id).is_ok()
}

/// Fails if the chat is open in another process.
pub fn ensure_unlocked(id: &str) -> Result<()> {
    Writer::open(&existing(id)?).map(drop)
}

/// Whether a process has the chat open at this moment.
pub fn is_locked(id: &str) -> bool {
    let file = existing(id).ok().and_then(|path| File::open(path).ok());
    file.is_some_and(|file| matches!(file.try_lock_shared(), Err(TryLockError::WouldBlock)))
}

pub(super) fn activity_in(lines: impl BufRead) -> Activity {
    let (markers, mut activity) = (MARKERS.map(memchr::memmem::Finder::new), Activity::default());
    for line in lines.split(b'\n').map_while(Result::ok) {
        if markers.iter().any(|marker| marker.find(&line).is_some()) {
            serde_json::from_slice(&line).iter().for_each(|record| activity.follow(record));
        }
    }
    activity
}

pub(super) fn existing(id: &str) -> Result<PathBuf> {
    let path = path_of(id)?;
    ensure!(path.is_file(), "there is no chat {id}; `bufmate chats` lists them");
    Ok(path)
}

pub fn load(id: &str) -> Result<Stored> {
    let path = existing(id)?;
    let file = File::open(&path).with_context(|| format!("cannot read {}", path.display()))?;
    parse(BufReader::new(file)).with_context(|| format!("cannot open {}", path.display()))
}

pub fn rename(id: &str, title: &str) -> Result<()> {
    Writer::open(&existing(id)?)?.append(&[record::title(title)?])
}

pub fn delete(id: &str) -> Result<()> {
    let path = existing(id)?;
    let _lock = Writer::open(&path)?;
    let files = dirs::chat_files(id);
    if files.exists() {
        fs::remove_dir_all(files).or_log("cannot delete a chat's file versions");
    }
    // The index holds the deleted chat's title. The next listing rebuilds it.
    drop(fs::remove_file(index_path()));
    fs::remove_file(&path).with_context(|| format!("cannot delete {}", path.display()))
}
