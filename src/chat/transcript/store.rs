//! The folder of chats.

use std::fs::{self, File};
use std::io::{BufRead, BufReader};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};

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

pub(super) fn title(path: &Path) -> Option<String> {
    title_in(BufReader::new(File::open(path).ok()?))
}

pub(super) fn title_in(mut lines: impl BufRead) -> Option<String> {
    let (mut line, mut titles) = (Vec::new(), Vec::new());
    while let Ok(1..) = lines.read_until(b'\n', &mut line) {
        if line.starts_with(br#"{"record":"title""#) {
            titles.extend(serde_json::from_slice(&line).ok());
        }
        line.clear();
    }
    Stored { records: titles, warning: None }.title().map(str::to_owned)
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
