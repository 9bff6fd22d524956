//! The text of each open buffer, exactly as the editor reports it.
//!
//! This is all that the LSP read loop touches. It does no file I/O: each report is queued, and
//! `Documents` relates it to the disk later.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::time::Instant;

use parking_lot::Mutex;
use ropey::Rope;
use tokio::sync::watch;

/// How the editor holds a file. It can hold a notebook in both forms at once.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Form {
    Text,
    /// Mirrored as the notebook's JSON text.
    Cells,
}

/// A buffer as the editor knows it. Two names can be links to one file.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct BufferName {
    pub path: PathBuf,
    pub form: Form,
}

impl BufferName {
    pub fn text(path: &Path) -> Self {
        Self { path: path.to_owned(), form: Form::Text }
    }

    pub fn cells(path: &Path) -> Self {
        Self { path: path.to_owned(), form: Form::Cells }
    }
}

pub enum Report {
    Opened {
        text: Rope,
        version: i32,
    },
    Changed {
        text: Rope,
        version: i32,
    },
    Saved {
        at: Instant,
        /// The buffer's text, if the editor sent it along.
        text: Option<Rope>,
    },
    Closed,
    /// A file or folder was renamed, whether or not it has an open buffer.
    Renamed {
        to: PathBuf,
    },
}

/// Owns the text of each buffer as the editor reports it. It never touches the disk, so the read
/// loop can update it without waiting.
#[derive(Default)]
pub struct Mirror {
    state: Mutex<State>,
    changed: watch::Sender<()>,
}

#[derive(Default)]
struct State {
    texts: HashMap<BufferName, Rope>,
    reports: Vec<(BufferName, Report)>,
}

impl Mirror {
    pub fn open(&self, name: BufferName, text: &str, version: i32) {
        let text = Rope::from_str(text);
        self.state.lock().texts.insert(name.clone(), text.clone());
        self.report(name, Report::Opened { text, version });
    }

    /// Runs `apply` on the buffer's text for each of `changes`. Returns `false` if it is not open.
    ///
    /// Each gets a report, so that an edit of ours shows alone even when it comes batched with
    /// typing. They appear together, so that nobody judges half of one edit.
    pub fn change<T>(
        &self,
        name: BufferName,
        version: i32,
        changes: impl IntoIterator<Item = T>,
        mut apply: impl FnMut(&mut Rope, T),
    ) -> bool {
        let mut state = self.state.lock();
        let State { texts, reports } = &mut *state;
        let Some(text) = texts.get_mut(&name) else { return false };
        for change in changes {
            apply(text, change);
            reports.push((name.clone(), Report::Changed { text: text.clone(), version }));
        }
        drop(state);
        self.changed.send_replace(());
        true
    }

    pub fn text(&self, name: &BufferName) -> Option<Rope> {
        self.state.lock().texts.get(name).cloned()
    }

    /// `text` replaces what the reports of changes have added up to.
    pub fn save(&self, name: BufferName, text: Option<&str>) {
        let text = text.and_then(|text| {
            let mut state = self.state.lock();
            let mirrored = state.texts.get_mut(&name)?;
            if *mirrored != text {
                *mirrored = Rope::from_str(text);
            }
            Some(mirrored.clone())
        });
        self.report(name, Report::Saved { at: Instant::now(), text });
    }

    pub fn close(&self, name: BufferName) {
        self.state.lock().texts.remove(&name);
        self.report(name, Report::Closed);
    }

    pub fn rename(&self, from: &Path, to: PathBuf) {
        self.report(BufferName::text(from), Report::Renamed { to });
    }

    /// Wakes at every open, change, save, close and rename.
    pub fn subscribe(&self) -> watch::Receiver<()> {
        self.changed.subscribe()
    }

    pub fn take_reports(&self) -> Vec<(BufferName, Report)> {
        std::mem::take(&mut self.state.lock().reports)
    }

    fn report(&self, name: BufferName, report: Report) {
        self.state.lock().reports.push((name, report));
        self.changed.send_replace(());
    }
}
