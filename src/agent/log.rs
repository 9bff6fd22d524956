//! Everything that happens in a chat is written down before the user sees it.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::Result;
use parking_lot::Mutex;

use super::transcript::{self, Record, Writer};
use crate::host::{Event, Level, User};
use crate::session::Recorder;
use crate::workspace::journal::Entry;

pub struct Log {
    pub chat_id: String,
    pub path: PathBuf,
    user: Arc<dyn User>,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    writer: Option<Writer>,
    /// Records wait here until the chat has a title, and while the disk refuses them.
    unwritten: Vec<Record>,
    /// A chat that only ever held slash commands leaves no file.
    worth_keeping: bool,
    failing: bool,
}

impl Log {
    pub fn create(chat_id: String, path: PathBuf, root: &Path, user: Arc<dyn User>) -> Self {
        let header = Record::Header {
            version: transcript::VERSION,
            root: root.to_owned(),
            created: jiff::Timestamp::now(),
        };
        Self {
            chat_id,
            path,
            user,
            state: Mutex::new(State { unwritten: vec![header], ..State::default() }),
        }
    }

    pub fn reopen(chat_id: &str, user: Arc<dyn User>) -> Result<Self> {
        let path = transcript::path_of(&transcript::resolve(chat_id, Path::new(""))?)?;
        let state =
            State { writer: Some(Writer::open(&path)?), worth_keeping: true, ..State::default() };
        Ok(Self { chat_id: chat_id.to_owned(), path, user, state: Mutex::new(state) })
    }

    pub fn write(&self, record: Record) {
        self.write_locked(&mut self.state.lock(), record);
    }

    fn write_locked(&self, state: &mut State, record: Record) {
        state.worth_keeping |= matches!(record, Record::Title { .. });
        state.unwritten.push(record);
        if !state.worth_keeping {
            return;
        }
        let written = match &mut state.writer {
            Some(writer) => writer.append(&state.unwritten),
            none => Writer::open(&self.path)
                .and_then(|writer| none.insert(writer).append(&state.unwritten)),
        };
        match &written {
            Ok(()) => state.unwritten.clear(),
            Err(error) if !state.failing => self.warn(format!(
                "This chat is not being saved: {error:#}. It catches up once it can."
            )),
            Err(_) => {}
        }
        state.failing = written.is_err();
    }

    pub fn warn(&self, text: String) {
        self.user.show(&self.chat_id, &Event::Notice { level: Level::Warning, text });
    }

    pub fn has_title(&self) -> bool {
        self.state.lock().worth_keeping
    }

    pub fn sync(&self) {
        self.state.lock().writer.iter().for_each(Writer::sync_in_background);
    }

    /// Lets go of the file, and says whether there is one.
    pub fn close(&self) -> bool {
        std::mem::take(&mut *self.state.lock()).writer.is_some()
    }

    /// Hands every record so far to `use_them`. Nothing is emitted until it returns.
    pub fn with_records<T>(&self, use_them: impl FnOnce(transcript::Stored) -> T) -> Result<T> {
        let state = self.state.lock();
        let mut stored = match state.writer {
            Some(_) => transcript::load(&self.chat_id)?,
            None => transcript::Stored { records: Vec::new(), warning: None },
        };
        stored.records.extend(state.unwritten.iter().cloned());
        Ok(use_them(stored))
    }
}

impl Recorder for Log {
    fn emit(&self, event: Event) {
        let mut state = self.state.lock();
        let mut kept = match &event {
            Event::ToolOutput { .. } | Event::ChatSwitched { .. } => None,
            _ => Some(event.clone()),
        };
        if let Some(Event::ApprovalRequested { request, .. }) = &mut kept {
            (request.old_text, request.new_text) = (None, None);
        }
        if let Some(event) = kept {
            self.write_locked(&mut state, Record::Event { event });
        }
        self.user.show(&self.chat_id, &event);
    }

    fn record_change(&self, entry: &Entry, in_buffer: bool) {
        let store = |text: Option<&str>| {
            text.map(|text| transcript::store_text(&self.path, text)).transpose()
        };
        match store(entry.before).and_then(|before| Ok((before, store(entry.after)?))) {
            Ok((before, after)) => {
                let (turn_id, path) = (entry.turn_id.to_owned(), entry.path.to_owned());
                self.write(Record::Change {
                    turn_id,
                    path,
                    before,
                    after,
                    in_buffer,
                    at: jiff::Timestamp::now(),
                });
            }
            Err(error) => {
                self.warn(format!("This change cannot be reverted after a restart: {error:#}"))
            }
        }
    }

    fn record_gap(&self, turn_id: &str, what: &str) {
        self.write(Record::Gap { turn_id: turn_id.to_owned(), what: what.to_owned() });
    }

    fn record_state(&self, state: crate::session::Lasting) {
        self.write(Record::State { state });
    }

    fn can_answer(&self) -> bool {
        self.user.can_answer()
    }
}
