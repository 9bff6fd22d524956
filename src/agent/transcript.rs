//! A chat on disk: append-only JSON Lines, private to the user, with one writer at a time.

use std::fs::{self, File, TryLockError};
use std::io::{BufRead, BufReader, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::config::{dirs, secrets};
use crate::host::Event;
use crate::model::{Message, Prefix};
use crate::text;

pub const VERSION: u32 = 1;

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(tag = "record", rename_all = "camelCase", rename_all_fields = "camelCase")]
pub enum Record {
    Header {
        version: u32,
        root: PathBuf,
        created: Timestamp,
    },
    Title {
        title: String,
    },
    /// What the user was shown.
    Event {
        event: Event,
    },
    /// What the model is sent.
    Message {
        message: Message,
    },
    Prefix {
        prefix: Prefix,
    },
    /// This one message takes the place of the history so far.
    Compacted {
        summary: String,
    },
    /// The history goes back to where it was when this turn started.
    Rewound {
        turn_id: String,
    },
    Model {
        id: String,
    },
    /// `before` and `after` name files in the chat's `.files` folder; `None` is an absent file.
    Change {
        turn_id: String,
        path: PathBuf,
        before: Option<String>,
        after: Option<String>,
        in_buffer: bool,
        at: Timestamp,
    },
    Gap {
        turn_id: String,
        what: String,
    },
    Reverted {
        turn_id: String,
    },
    State {
        state: crate::session::Lasting,
    },
    /// Earlier edits that died in unsaved buffers have been offered again.
    Offered,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Summary {
    pub chat_id: String,
    pub title: String,
    pub updated: Timestamp,
    pub root: PathBuf,
}

pub struct Stored {
    pub records: Vec<Record>,
    pub warning: Option<String>,
}

impl Stored {
    pub fn title(&self) -> Option<&str> {
        self.records
            .iter()
            .rev()
            .find_map(|record| if let Record::Title { title } = record { Some(title.as_str()) } else { None })
    }

    pub fn into_events(self) -> Vec<Event> {
        self.records
            .into_iter()
            .filter_map(|record| if let Record::Event { event } = record { Some(event) } else { None })
            .collect()
    }
}

pub fn new_id() -> String {
    format!("{}-{:04x}", Timestamp::now().strftime("%Y%m%d-%H%M%S"), fastrand::u16(..))
}

pub fn path_of(id: &str) -> Result<PathBuf> {
    ensure!(!id.is_empty() && id.chars().all(|c| c.is_ascii_alphanumeric() || c == '-'), "`{id}` is not a chat id");
    Ok(dirs::state().join("chats").join(format!("{id}.jsonl")))
}

fn existing(id: &str) -> Result<PathBuf> {
    let path = path_of(id)?;
    ensure!(path.is_file(), "there is no chat {id}; `bufmate chats` lists them");
    Ok(path)
}

pub fn load(id: &str) -> Result<Stored> {
    let path = existing(id)?;
    let file = File::open(&path).with_context(|| format!("cannot read {}", path.display()))?;
    parse(BufReader::new(file)).with_context(|| format!("cannot open {}", path.display()))
}

/// A damaged line costs that record alone.
pub fn parse(reader: impl BufRead) -> Result<Stored> {
    let (mut records, mut damaged) = (Vec::new(), Vec::new());
    for (at, line) in reader.split(b'\n').enumerate() {
        let line = line?;
        // A machine that dies in mid-write can leave zeros before the next record.
        let line = line.rsplit(|byte| *byte == 0).next().unwrap_or_default();
        match serde_json::from_slice(line.strip_prefix("\u{feff}".as_bytes()).unwrap_or(line)) {
            Ok(Record::Header { version, .. }) if version > VERSION => {
                bail!("it was written by a newer bufmate (format {version})")
            }
            Ok(record) => records.push(record),
            Err(_) if line.trim_ascii().is_empty() => {}
            Err(_) => damaged.push((at + 1).to_string()),
        }
    }
    let warning = (!damaged.is_empty()).then(|| {
        let (count, lines) =
            (text::display::counted(damaged.len(), "damaged record"), damaged[..damaged.len().min(10)].join(", "));
        format!("Skipped {count} in the chat's file, at line {lines}. The file is kept as it is.")
    });
    Ok(Stored { records, warning })
}

/// The chats of one project, or of all, newest first.
pub fn list(root: Option<&Path>) -> Vec<Summary> {
    let files = fs::read_dir(dirs::state().join("chats")).into_iter().flatten().flatten();
    let mut chats: Vec<Summary> = files.filter_map(|file| summary(&file.path(), root)).collect();
    chats.sort_by(|a, b| (b.updated, &b.chat_id).cmp(&(a.updated, &a.chat_id)));
    chats
}

fn summary(path: &Path, wanted: Option<&Path>) -> Option<Summary> {
    let chat_id = path.file_name()?.to_str()?.strip_suffix(".jsonl")?.to_owned();
    let updated = Timestamp::try_from(path.metadata().ok().filter(fs::Metadata::is_file)?.modified().ok()?).ok()?;
    let mut lines = BufReader::new(File::open(path).ok()?).split(b'\n').map_while(Result::ok);
    // A chat whose header is damaged belongs to no project, and is listed in all.
    let root = match serde_json::from_slice(&lines.next()?) {
        Ok(Record::Header { root, .. }) if wanted.is_some_and(|wanted| wanted != root) => return None,
        Ok(Record::Header { root, .. }) => root,
        _ => PathBuf::new(),
    };
    let titles = lines
        .filter(|line| line.starts_with(br#"{"record":"title""#))
        .filter_map(|line| serde_json::from_slice(&line).ok());
    let title = Stored { records: titles.collect(), warning: None }.title().unwrap_or("Untitled").to_owned();
    Some(Summary { chat_id, title, updated, root })
}

/// An id, or `last` for the project's newest chat.
pub fn resolve(name: &str, root: &Path) -> Result<String> {
    if name != "last" {
        return existing(name).map(|_| name.to_owned());
    }
    Ok(list(Some(root)).into_iter().next().context("this project has no chats yet")?.chat_id)
}

pub fn title_record(title: &str) -> Result<Record> {
    ensure!(!title.trim().is_empty(), "a title cannot be empty");
    Ok(Record::Title { title: text::display::one_line(title, 100) })
}

pub fn rename(id: &str, title: &str) -> Result<()> {
    Writer::open(&existing(id)?)?.append(&[title_record(title)?])
}

pub fn delete(id: &str) -> Result<()> {
    let path = existing(id)?;
    let _lock = Writer::open(&path)?;
    let _ = fs::remove_dir_all(path.with_extension("files"));
    fs::remove_file(&path).with_context(|| format!("cannot delete {}", path.display()))
}

/// Keeps one copy of each distinct text, and returns its name.
pub fn store_text(transcript: &Path, text: &str) -> Result<String> {
    let name = text::digest(text.as_bytes());
    let path = transcript.with_extension("files").join(&name);
    if !path.exists() {
        dirs::write_private(&path, text.as_bytes()).with_context(|| format!("cannot write {}", path.display()))?;
    }
    Ok(name)
}

pub fn stored_text(transcript: &Path, name: &str) -> Result<String> {
    ensure!(name.chars().all(|c| c.is_ascii_hexdigit()), "`{name}` names no stored text");
    let stored = fs::read_to_string(transcript.with_extension("files").join(name))?;
    ensure!(text::digest(stored.as_bytes()) == name, "the stored text is damaged");
    Ok(stored)
}

pub struct Writer {
    file: File,
    path: PathBuf,
    length: u64,
    /// The file ends in half a record, which the next one must not be glued to.
    torn: bool,
}

impl Writer {
    pub fn open(path: &Path) -> Result<Self> {
        use std::os::unix::fs::FileExt;
        let failure = || format!("cannot write {}", path.display());
        let file = dirs::open_private_log(path).with_context(failure)?;
        // A file system without locks is no reason to lose the chat.
        if let Err(TryLockError::WouldBlock) = file.try_lock() {
            bail!(
                "chat {} is open in another bufmate; close it there first",
                path.file_stem().unwrap_or_default().display()
            );
        }
        let length = file.metadata().with_context(failure)?.len();
        let mut last = [b'\n'];
        if length > 0 {
            file.read_exact_at(&mut last, length - 1).with_context(failure)?;
        }
        Ok(Self { file, path: path.to_owned(), length, torn: last != [b'\n'] })
    }

    /// All of the records, or none.
    pub fn append(&mut self, records: &[Record]) -> Result<()> {
        let mut lines = String::from(if self.torn { "\n" } else { "" });
        for record in records {
            // Only a path that is not Unicode cannot be written, and it must not hold up the rest.
            if let Ok(line) = serde_json::to_string(record) {
                lines.extend([&*secrets::mask_keys(&line), "\n"]);
            }
        }
        if let Err(error) = self.file.write_all(lines.as_bytes()) {
            self.torn |= self.file.set_len(self.length).is_err();
            return Err(error).with_context(|| format!("cannot write {}", self.path.display()));
        }
        (self.length, self.torn) = (self.length + lines.len() as u64, false);
        Ok(())
    }

    /// Asks the disk to keep what was written, without making the chat wait for it.
    pub fn sync_in_background(&self) {
        // A handle of its own, because a copy of ours would hold the lock.
        let path = self.path.clone();
        tokio::task::spawn_blocking(move || File::open(path)?.sync_data());
    }
}
