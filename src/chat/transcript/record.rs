//! The lines of a transcript. Records and fields are only ever added.

use std::io::BufRead;
use std::path::PathBuf;

use anyhow::{Result, bail, ensure};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::chat::context::prompt::Prompt;
use crate::commands::tasks::Task;
use crate::config::Mode;
use crate::git::Worktree;
use crate::host::{ChatId, Event, TurnId};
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
    /// A message of the user's for the model, and how the chat shows its text.
    Prompt {
        written: String,
        prompt: Prompt,
    },
    /// The message before this record holds these prompts.
    Delivered {
        prompts: Vec<u32>,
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
        turn_id: TurnId,
    },
    Model {
        id: String,
    },
    State {
        state: SavedState,
    },
    /// A note that the model gets with its next message.
    Note {
        text: String,
    },
    /// This chat is one of these tries of a task. An empty list ends that.
    Tries {
        chats: Vec<ChatId>,
    },
    /// This record and those below are no longer written. A chat that has them migrates them to its
    /// ledger. `before` and `after` name files in the chat's `.files` folder, and `None` means that
    /// the file did not exist.
    Change {
        turn_id: TurnId,
        path: PathBuf,
        before: Option<String>,
        after: Option<String>,
        in_buffer: bool,
        at: Timestamp,
    },
    Gap {
        turn_id: TurnId,
        what: String,
    },
    Reverted {
        turn_id: TurnId,
    },

    /// The user has been offered the edits that were lost with unsaved buffers.
    Offered,
}

/// The state that is restored when a chat is resumed.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct SavedState {
    pub tasks: Vec<Task>,
    pub worktree: Option<Worktree>,
    /// The mode that was chosen in the chat, which overrides the settings.
    pub mode: Option<Mode>,
    pub before_plan: Option<Mode>,
}

pub struct Stored {
    pub records: Vec<Record>,
    pub warning: Option<String>,
}

impl Stored {
    pub fn title(&self) -> Option<&str> {
        self.records.iter().rev().find_map(|record| {
            if let Record::Title { title } = record { Some(title.as_str()) } else { None }
        })
    }

    pub fn into_events(self) -> Vec<Event> {
        let shown = |record| match record {
            Record::Event { event } => Some(event),
            Record::Rewound { turn_id } => Some(Event::Rewound { turn_id }),
            _ => None,
        };
        self.records.into_iter().filter_map(shown).collect()
    }
}

/// Parses a transcript. A damaged line is skipped with a warning, and the other records are kept.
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
        let (count, lines) = (
            text::display::counted(damaged.len(), "damaged record"),
            damaged[..damaged.len().min(10)].join(", "),
        );
        format!("Skipped {count} in the chat's file, at line {lines}. The file is kept as it is.")
    });
    Ok(Stored { records, warning })
}

pub(super) fn title(title: &str) -> Result<Record> {
    ensure!(!title.trim().is_empty(), "a title cannot be empty");
    Ok(Record::Title { title: text::display::one_line(title, 100) })
}
