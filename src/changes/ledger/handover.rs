//! Tells a project's next server which chats left marks or unsaved edits behind.
//!
//! Each server lists such chats in a file of its own, which it keeps locked. A list that is not
//! locked is therefore that of a server which has ended.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::io::Write;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

use crate::config::dirs;
use crate::host::ChatId;
use crate::log::LogError;
use crate::text;

/// The file extension doubles as the format's version. Version 1 has one chat id on each line.
const EXTENSION: &str = "v1";

pub struct Handover {
    folder: PathBuf,
    own: Option<File>,
    listed: BTreeSet<ChatId>,
}

impl Handover {
    pub fn new(root: &Path) -> Self {
        let project = text::digest(root.as_os_str().as_encoded_bytes());
        let folder = dirs::state().join("handover").join(project);
        Self { folder, own: None, listed: BTreeSet::new() }
    }

    pub fn lists(&self, chat_id: &ChatId) -> bool {
        self.listed.contains(chat_id)
    }

    pub fn list(&mut self, chat_id: &ChatId) {
        if self.listed.insert(chat_id.clone()) {
            self.append(chat_id).or_log("cannot note a chat for the next start");
        }
    }

    fn append(&mut self, chat_id: &ChatId) -> Result<()> {
        if self.own.is_none() {
            let path = self.folder.join(format!("{:016x}.{EXTENSION}", fastrand::u64(..)));
            let file = dirs::open_private_log(&path)?;
            file.lock()?;
            self.own = Some(file);
        }
        Ok(writeln!(self.own.as_mut().context("it has no file")?, "{chat_id}")?)
    }

    /// Takes over the lists of the servers that have ended.
    pub fn take_abandoned(&self) -> BTreeSet<ChatId> {
        let mut chats = BTreeSet::new();
        let files = fs::read_dir(&self.folder).into_iter().flatten().flatten();
        for path in files.map(|file| file.path()) {
            let Ok(file) = File::open(&path) else { continue };
            if path.extension() == Some(EXTENSION.as_ref()) && file.try_lock().is_ok() {
                let list = std::io::read_to_string(&file).or_log("cannot read a list of chats");
                chats.extend(list.unwrap_or_default().lines().map(ChatId::from));
                fs::remove_file(&path).or_log("cannot remove a list of chats");
            }
        }
        chats
    }
}
