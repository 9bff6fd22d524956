//! Tells the chats whose commands are running what others write meanwhile, in any bufmate process.
//! A snapshot only shows that a file changed, and `/undo` must not take out somebody else's work.
//!
//! A chat with a running command keeps `running/CHAT` locked. Whoever changes a file appends that
//! change to each locked journal, and links its content into that chat's store.

use std::collections::HashMap;
use std::fs::{self, File};
use std::io::{Read, Write};
use std::path::{Path, PathBuf};

use anyhow::Result;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::merge::{merge_file, reads_alike};
use super::node::{FileDiff, Version};
use super::store::Store;
use crate::config::dirs;
use crate::log::LogError;
use crate::os::disk;

const VERSION: u32 = 1;

#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Writer {
    /// bufmate made the change, so it knows exactly what was there before.
    Bufmate,
    /// The user saved a buffer, which may have overwritten more than the buffer started from.
    /// `loaded_at` is when the file that it started from was written.
    #[serde(rename_all = "camelCase")]
    Editor { loaded_at: Option<Timestamp> },
}

#[derive(Clone, Serialize, Deserialize)]
struct Line {
    version: u32,
    writer: Writer,
    change: FileDiff,
}

/// What others have written since one chat's commands began.
pub struct WriteJournal {
    file: File,
    chat_id: String,
    opened_at: Timestamp,
    /// The start of a line that is still being appended.
    partial_line: Vec<u8>,
    unused: HashMap<PathBuf, Vec<Line>>,
}

impl WriteJournal {
    /// Opens the journal that a killed process left, or starts an empty one.
    pub fn open(chat_id: &str) -> Result<Self> {
        let file = dirs::open_private_log(&journals().join(chat_id))?;
        file.lock()?;
        Ok(Self {
            file,
            chat_id: chat_id.into(),
            opened_at: disk::file_clock(),
            partial_line: Vec::new(),
            unused: HashMap::new(),
        })
    }

    /// Reads what has been appended since the last call.
    pub fn catch_up(&mut self) {
        self.file.read_to_end(&mut self.partial_line).or_log("cannot read what others wrote");
        let end = self.partial_line.iter().rposition(|byte| *byte == b'\n').map_or(0, |at| at + 1);
        let lines: Vec<u8> = self.partial_line.drain(..end).collect();
        let store = store_of(&self.chat_id);
        for line in lines.split(|byte| *byte == b'\n') {
            let Ok(mut line @ Line { version: VERSION, .. }) = serde_json::from_slice(line) else {
                continue;
            };
            _ = store.keep(&mut line.change.before).and(store.keep(&mut line.change.after));
            self.unused.entry(line.change.path.clone()).or_default().push(line);
        }
    }

    pub fn was_saved(&self, path: &Path) -> bool {
        self.unused.get(path).into_iter().flatten().any(|line| line.writer != Writer::Bufmate)
    }

    /// The file as it would be with the others' writes alone, given how it was `before` them. The
    /// error says who wrote, if their part cannot be told from the command's.
    pub fn apply_to(&mut self, path: &Path, mut before: Version) -> Result<Version, Writer> {
        for Line { writer, change, .. } in self.unused.remove(path).unwrap_or_default() {
            let is_unknown =
                |version: &Version| version.as_ref().is_some_and(|it| it.is_unstored());
            if writer != Writer::Bufmate && is_unknown(&change.after) {
                return Err(writer);
            }
            if let Some(mode) = change.only_new_mode().filter(|_| is_unknown(&change.after)) {
                before = before.map(|node| node.with_mode(mode));
                continue;
            }
            // A buffer that was loaded since the command began has the form that the command gave its file.
            let was_converted = matches!(writer, Writer::Editor { loaded_at } if loaded_at >= Some(self.opened_at))
                && before
                    .iter()
                    .zip(&change.before)
                    .any(|(old, loaded)| old.has_other_form(loaded));
            let merged = match writer {
                _ if before == change.after => continue,
                _ if is_unknown(&before) => change.after,
                _ if reads_alike(&before, &change.before) && !was_converted => change.after,
                // Only a buffer that was loaded from the command's work shows what the user added.
                Writer::Editor { loaded_at }
                    if loaded_at < Some(self.opened_at)
                        || reads_alike(&change.before, &change.after) && !was_converted =>
                {
                    return Err(writer);
                }
                _ => match merge_file(&change.before, &change.after, &before) {
                    merged if merged.conflict.is_none() => merged.version,
                    _ => return Err(writer),
                },
            };
            before = merged;
        }
        Ok(before)
    }

    /// Removes the journal, once all of the chat's commands are recorded.
    pub fn close(self) {
        fs::remove_file(journals().join(&self.chat_id)).or_log("cannot remove a journal");
        _ = fs::remove_dir_all(store_of(&self.chat_id).folder());
    }
}

/// The journals of the chats that have a command running right now.
pub struct Listeners(Vec<(File, Store)>);

impl Listeners {
    pub fn find() -> Self {
        Self::other_than("")
    }

    pub fn other_than(own_chat_id: &str) -> Self {
        let mut found = Vec::new();
        for entry in fs::read_dir(journals()).into_iter().flatten().flatten() {
            let chat_id = entry.file_name().to_string_lossy().into_owned();
            let Ok(file) = File::options().append(true).open(entry.path()) else { continue };
            // A shared lock does not make the journal look alive to another writer who tests it.
            match file.try_lock_shared() {
                Err(_) if chat_id != own_chat_id => found.push((file, store_of(&chat_id))),
                Ok(()) if !dirs::chat_files(&chat_id).exists() => _ = fs::remove_file(entry.path()),
                _ => {}
            }
        }
        Self(found)
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Call this before the write where that is possible, so that no snapshot sees it first.
    pub fn announce(&self, writer: Writer, change: &FileDiff) {
        for (file, store) in &self.0 {
            let append = || {
                let mut change = change.clone();
                // Without the content, the listener can still recognise the file by its digest.
                _ = store.keep(&mut change.before).and(store.keep(&mut change.after));
                let mut line = serde_json::to_vec(&Line { version: VERSION, writer, change })?;
                line.push(b'\n');
                anyhow::Ok((&*file).write_all(&line)?)
            };
            append().or_log("cannot tell a running command of a change");
        }
    }
}

fn journals() -> PathBuf {
    dirs::state().join("running")
}

fn store_of(chat_id: &str) -> Store {
    Store::at(dirs::chat_files(chat_id).join("others"))
}
