//! Everything that happens in a chat is written down before the user sees it.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::BufReader;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::Result;
use parking_lot::Mutex;

use super::activity::Activity;
use super::record::{self, Record, Stored};
use super::store;
use super::writer::Writer;
use crate::config::secrets;
use crate::host::{ChatId, DRAFT_TOOL, Event, Events, Level, TurnId, User};
use crate::text::display::one_line;

const AUTOMATIC_TITLE_BYTES: usize = 60;
const LIVE_OUTPUT_BYTES: usize = 16_000;

/// Owns an open chat's file and its lock. A sub-agent has one of its own.
pub struct Transcript {
    chat_id: ChatId,
    path: PathBuf,
    user: Arc<dyn User>,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    writer: Option<Writer>,
    /// Records wait here until the chat is worth a file, and while the disk refuses them.
    unwritten: Vec<Record>,
    /// A chat that only ever held slash commands leaves no file.
    is_worth_keeping: bool,
    activity: Activity,
    /// The end of what each running call has printed, for a user who comes back to the chat.
    live_output: BTreeMap<String, String>,
    is_failing: bool,
    is_closed: bool,
}

impl Transcript {
    pub fn new(chat_id: &ChatId, root: &Path, user: Arc<dyn User>) -> Result<Self> {
        Ok(Self::at(store::path_of(chat_id)?, chat_id, root, user))
    }

    pub fn at(path: PathBuf, chat_id: &ChatId, root: &Path, user: Arc<dyn User>) -> Self {
        let created = jiff::Timestamp::now();
        let header = Record::Header { version: record::VERSION, root: root.to_owned(), created };
        let state = Mutex::new(State { unwritten: vec![header], ..State::default() });
        Self { chat_id: chat_id.clone(), path, user, state }
    }

    pub fn reopen(chat_id: &ChatId, user: Arc<dyn User>) -> Result<Self> {
        let path = store::existing(chat_id)?;
        let state = State {
            writer: Some(Writer::open(&path)?),
            is_worth_keeping: true,
            activity: store::activity_in(BufReader::new(File::open(&path)?)),
            ..State::default()
        };
        Ok(Self { chat_id: chat_id.clone(), path, user, state: Mutex::new(state) })
    }

    pub fn write(&self, record: Record) {
        self.write_locked(&mut self.state.lock(), record);
    }

    /// Records that the model forgets this turn and all after it.
    pub fn rewind(&self, turn_id: TurnId) {
        let mut state = self.state.lock();
        self.write_locked(&mut state, Record::Rewound { turn_id: turn_id.clone() });
        self.show(&Event::Rewound { turn_id });
    }

    /// From the next record on, the chat has a file.
    pub fn keep(&self) {
        self.state.lock().is_worth_keeping = true;
    }

    pub fn rename(&self, title: &str) -> Result<()> {
        let record = record::title(title)?;
        let mut state = self.state.lock();
        state.is_worth_keeping = true;
        self.write_locked(&mut state, record);
        Ok(())
    }

    pub fn title(&self) -> Option<String> {
        self.state.lock().activity.title.clone()
    }

    pub fn activity(&self) -> Activity {
        self.state.lock().activity.clone()
    }

    /// Names the chat after `message`, unless it has a title.
    pub fn title_after(&self, message: &str) -> Result<()> {
        if self.title().is_some() {
            Ok(())
        } else {
            self.rename(&one_line(&secrets::mask(message), AUTOMATIC_TITLE_BYTES))
        }
    }

    pub fn sync(&self) {
        self.state.lock().writer.iter().for_each(Writer::sync_in_background);
    }

    /// Lets go of the file. Later events are only shown.
    pub fn close(&self) {
        let mut state = self.state.lock();
        if state.is_failing {
            self.flush(&mut state);
        }
        *state = State { is_closed: true, ..State::default() };
    }

    /// Hands every record so far to `use_them`. Nothing is emitted until it returns.
    pub fn with_records<T>(&self, use_them: impl FnOnce(Stored) -> T) -> Result<T> {
        let state = self.state.lock();
        let mut stored = match state.writer {
            Some(_) => store::load(&self.chat_id)?,
            None => Stored { records: Vec::new(), warning: None },
        };
        stored.records.extend(state.unwritten.iter().cloned());
        let printed = state
            .live_output
            .clone()
            .into_iter()
            .map(|(call_id, text)| Event::ToolOutput { call_id, text });
        stored.records.extend(printed.map(|event| Record::Event { event }));
        Ok(use_them(stored))
    }

    fn write_locked(&self, state: &mut State, record: Record) {
        if !state.is_closed {
            state.activity.follow(&record);
            state.unwritten.push(record);
            if state.is_worth_keeping {
                self.flush(state);
            }
        }
    }

    fn flush(&self, state: &mut State) {
        let written = match &mut state.writer {
            Some(writer) => writer.append(&state.unwritten),
            none => Writer::open(&self.path)
                .and_then(|writer| none.insert(writer).append(&state.unwritten)),
        };
        match &written {
            Ok(()) => state.unwritten.clear(),
            Err(error) if !state.is_failing => {
                let text =
                    format!("This chat is not being saved: {error:#}. It catches up once it can.");
                self.show(&Event::Notice { level: Level::Warning, text });
            }
            Err(_) => {}
        }
        state.is_failing = written.is_err();
    }

    fn show(&self, event: &Event) {
        if let Event::Notice { level: Level::Warning, text } = event {
            tracing::warn!("{text}");
        }
        self.user.show(&self.chat_id, event);
    }
}

impl Events for Transcript {
    fn emit(&self, event: Event) {
        let mut state = self.state.lock();
        match &event {
            Event::ToolOutput { call_id, text } => {
                let tail = state.live_output.entry(call_id.clone()).or_default();
                tail.push_str(text);
                tail.drain(..tail.ceil_char_boundary(tail.len().saturating_sub(LIVE_OUTPUT_BYTES)));
            }
            Event::ToolFinished { call_id, .. } => drop(state.live_output.remove(call_id)),
            Event::TurnEnded { .. } => state.live_output.clear(),
            _ => {}
        }
        if !matches!(
            event,
            Event::ToolOutput { .. }
                | Event::Waiting { .. }
                | Event::ChatSwitched { .. }
                | Event::ApprovalChanged { .. }
        ) {
            let mut stored = event.clone();
            match &mut stored {
                // The draft is stored itself, and its review comes again after every turn.
                Event::DraftWaits { review } => review.forget_diff(),
                Event::ApprovalRequested { request, .. } if request.tool == DRAFT_TOOL => {
                    request.forget_diff()
                }
                Event::ApprovalRequested { request, .. } => request.forget_texts(),
                _ => {}
            }
            self.write_locked(&mut state, Record::Event { event: stored });
        }
        self.show(&event);
    }
}
