//! The folder of chats.

use std::fs::{self, File};
use std::io::{BufRead, BufReader};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use jiff::Timestamp;
use serde::Serialize;

use super::record::{self, Record, Stored, parse};
use super::writer::Writer;
use crate::config::dirs;
use crate::host::ChatId;
use crate::log::LogError;

#[derive(Serialize, schemars::JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(rename = "ChatSummary")]
pub struct Summary {
    pub chat_id: ChatId,
    pub title: String,
    #[schemars(with = "String")]
    pub updated: Timestamp,
    pub root: PathBuf,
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
    title_in(BufReader::new(File::open(path).ok()?).split(b'\n').map_while(Result::ok))
}

fn title_in(lines: impl Iterator<Item = Vec<u8>>) -> Option<String> {
    let titles =
        lines.filter(|line| is_title(line)).filter_map(|line| serde_json::from_slice(&line).ok());
    Stored { records: titles.collect(), warning: None }.title().map(str::to_owned)
}

fn is_title(line: &[u8]) -> bool {
    line.starts_with(br#"{"record":"title""#)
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

/// The chats of one project, or of all, newest first.
pub fn list(root: Option<&Path>) -> Vec<Summary> {
    let files = fs::read_dir(dirs::chats()).into_iter().flatten().flatten();
    let mut chats: Vec<Summary> = files.filter_map(|file| summary(&file.path(), root)).collect();
    chats.sort_by(|a, b| (b.updated, &b.chat_id).cmp(&(a.updated, &a.chat_id)));
    chats
}

fn summary(path: &Path, wanted: Option<&Path>) -> Option<Summary> {
    let chat_id = path.file_name()?.to_str()?.strip_suffix(".jsonl")?.into();
    let updated =
        Timestamp::try_from(path.metadata().ok().filter(fs::Metadata::is_file)?.modified().ok()?)
            .ok()?;
    let mut lines = BufReader::new(File::open(path).ok()?).split(b'\n').map_while(Result::ok);
    // A chat whose header is damaged belongs to no project, and is listed in all.
    let root = match serde_json::from_slice(&lines.next()?) {
        Ok(Record::Header { root, .. }) if wanted.is_some_and(|wanted| wanted != root) => {
            return None;
        }
        Ok(Record::Header { root, .. }) => root,
        _ => PathBuf::new(),
    };
    let title = title_in(lines).unwrap_or_else(|| "Untitled".to_owned());
    Some(Summary { chat_id, title, updated, root })
}

/// An id, or `last` for the project's newest chat.
pub fn resolve(name: &str, root: &Path) -> Result<ChatId> {
    if name != "last" {
        return existing(name).map(|_| name.into());
    }
    Ok(list(Some(root)).into_iter().next().context("this project has no chats yet")?.chat_id)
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
    fs::remove_file(&path).with_context(|| format!("cannot delete {}", path.display()))
}
