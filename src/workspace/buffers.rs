//! The mirror of the editor's open buffers, and how each stands to its file on disk.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::time::Instant;

use parking_lot::Mutex;
use ropey::Rope;
use tokio::sync::watch;

use crate::os::disk::{self, Stamp};
use crate::os::paths;
use crate::text::charset::Charset;
use crate::text::endings::same_content;
use crate::text::{diff, edits};

#[derive(Clone)]
pub struct Snapshot {
    /// The path as the editor spells it.
    pub named: PathBuf,
    pub text: Rope,
    pub version: i32,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum DiskState {
    Saved,
    Unsaved {
        by_agent: bool,
        by_user: bool,
    },
    /// The file changed beneath the buffer. `clean` buffers can be reloaded without losing anything.
    Outdated {
        clean: bool,
        by_agent: bool,
    },
}

struct Buffer {
    real: PathBuf,
    text: Rope,
    version: i32,
    /// The disk when the editor last loaded or saved this buffer.
    stamp: Option<Stamp>,
    /// The text at that time; `None` if it had unsaved changes already.
    saved: Option<Rope>,
    /// The disk's text since it changed beneath the buffer, kept to notice a reload cheaply.
    newer: Option<(Stamp, Option<Rope>)>,
    agent: Option<AgentEdits>,
}

/// The agent has edited the buffer since it was saved.
struct AgentEdits {
    /// The text that only the agent's edits lead to; `None` once the user's are mixed in.
    alone: Option<Rope>,
    /// The texts before and after its latest edit.
    latest: (Rope, Rope),
}

#[derive(Default)]
struct State {
    /// By the path that the editor uses. Two of them can be links to one file.
    open: HashMap<PathBuf, Buffer>,
    /// Every text that a file has had while an edit to it is being verified.
    trails: HashMap<PathBuf, Vec<Step>>,
    last_saves: HashMap<PathBuf, Instant>,
}

#[derive(Default)]
pub struct Buffers {
    state: Mutex<State>,
    changed: watch::Sender<()>,
}

impl Buffers {
    pub fn open(&self, named: PathBuf, text: &str, version: i32) {
        let (real, rope) = (paths::real(&named), Rope::from_str(text));
        let stamp = disk::stamp(&real);
        let saved = matches_disk(&real, text).then(|| rope.clone());
        let mut state = self.state.lock();
        state.note(&real, Step { text: rope.clone(), is_load: true });
        state.open.insert(
            named,
            Buffer { real, text: rope, version, stamp, saved, newer: None, agent: None },
        );
        drop(state);
        self.changed.send_replace(());
    }

    /// Runs `edit` on the buffer's text. `false` if the buffer is not open.
    pub fn change(&self, named: &Path, version: i32, edit: impl FnOnce(&mut Rope)) -> bool {
        let mut state = self.state.lock();
        let Some(buffer) = state.open.get_mut(named) else { return false };
        edit(&mut buffer.text);
        buffer.version = version;
        buffer.notice_reload();
        let (real, text) = (buffer.real.clone(), buffer.text.clone());
        state.note(&real, Step { text, is_load: false });
        drop(state);
        self.changed.send_replace(());
        true
    }

    pub fn was_saved_since(&self, real: &Path, time: Instant) -> bool {
        self.state.lock().last_saves.get(real).is_some_and(|saved| *saved >= time)
    }

    pub fn saved(&self, named: &Path) {
        self.state.lock().last_saves.insert(paths::real(named), Instant::now());
        if let Some(buffer) = self.state.lock().open.get_mut(named) {
            // Saving is not instant: the buffer may have moved on since the text that was written.
            if matches_disk(&buffer.real, &buffer.text.to_string()) {
                buffer.settle();
            } else {
                buffer.stamp = disk::stamp(&buffer.real);
                let written = disk::read_text(&buffer.real).ok().flatten().map(|file| file.text);
                buffer.agent.take_if(|agent| {
                    written.as_ref().is_some_and(|written| agent.shows_in(written))
                });
                buffer.saved = written.map(|written| Rope::from_str(&written));
            }
        }
        self.changed.send_replace(());
    }

    pub fn close(&self, named: &Path) {
        self.state.lock().open.remove(named);
        self.changed.send_replace(());
    }

    /// Wakes at every open, change, save and close.
    pub fn subscribe(&self) -> watch::Receiver<()> {
        self.changed.subscribe()
    }

    /// Waits until `condition` holds.
    pub async fn until(&self, mut condition: impl FnMut() -> bool) {
        let mut changes = self.subscribe();
        while !condition() && changes.changed().await.is_ok() {}
    }

    pub fn get(&self, real: &Path) -> Option<Snapshot> {
        let mut state = self.state.lock();
        let (named, buffer) = state.find(real)?;
        Some(Snapshot { named: named.clone(), text: buffer.text.clone(), version: buffer.version })
    }

    pub fn paths(&self) -> Vec<PathBuf> {
        let mut paths: Vec<PathBuf> =
            self.state.lock().open.values().map(|buffer| buffer.real.clone()).collect();
        paths.sort();
        paths.dedup();
        paths
    }

    pub fn disk_state(&self, real: &Path) -> Option<DiskState> {
        let mut state = self.state.lock();
        let (_, buffer) = state.find(real)?;
        let clean = buffer
            .saved
            .as_ref()
            .is_some_and(|saved| saved.is_instance(&buffer.text) || *saved == buffer.text);
        let same_file = disk::stamp(real) == buffer.stamp;
        if clean && same_file {
            return Some(DiskState::Saved);
        }
        if !same_file && real.exists() {
            if matches_disk(real, &buffer.text.to_string()) {
                buffer.settle();
                return Some(DiskState::Saved);
            }
            // Merely touched, or created empty for this buffer: the disk holds nothing that the buffer lacks.
            let before =
                if buffer.stamp.is_none() { Some(Rope::new()) } else { buffer.saved.clone() };
            if !before.is_some_and(|before| matches_disk(real, &before.to_string())) {
                return Some(DiskState::Outdated {
                    clean,
                    by_agent: !clean && buffer.agent.is_some(),
                });
            }
            buffer.stamp = disk::stamp(real);
        }
        Some(match &buffer.agent {
            _ if clean => DiskState::Saved,
            Some(agent) => DiskState::Unsaved {
                by_agent: true,
                by_user: agent.alone.as_ref() != Some(&buffer.text),
            },
            None => DiskState::Unsaved { by_agent: false, by_user: true },
        })
    }

    /// Notes that the agent turned `before` into `after`, for the save gate.
    pub(super) fn mark_agent_edit(&self, real: &Path, before: &str, after: &str) {
        let mut state = self.state.lock();
        let Some((_, buffer)) = state.find(real) else { return };
        let is_before =
            |text: Option<&Rope>| text.is_some_and(|text| same_content(&text.to_string(), before));
        let alone = is_before(buffer.saved.as_ref())
            || is_before(buffer.agent.as_ref().and_then(|agent| agent.alone.as_ref()))
            || matches_disk(real, before);
        let latest = (Rope::from_str(before), Rope::from_str(after));
        buffer.agent = Some(AgentEdits { alone: alone.then(|| latest.1.clone()), latest });
    }

    /// Records the texts that `real` goes through until the result is dropped.
    pub(super) fn trail<'a>(&'a self, real: &'a Path) -> Trail<'a> {
        self.state.lock().trails.insert(real.to_owned(), Vec::new());
        Trail { buffers: self, real }
    }
}

impl AgentEdits {
    fn shows_in(&self, text: &str) -> bool {
        let (before, after) = (self.latest.0.to_string(), self.latest.1.to_string());
        let hunks = diff::lines(&before, &after);
        edits::present(&before, &hunks, text).0 == hunks.len()
            && (!hunks.is_empty() || same_content(&after, text))
    }
}

impl State {
    /// Where two buffers show one file, the one with unsaved text counts.
    fn find(&mut self, real: &Path) -> Option<(&PathBuf, &mut Buffer)> {
        let unsaved = |buffer: &Buffer| {
            !buffer.saved.as_ref().is_some_and(|saved| saved.is_instance(&buffer.text))
        };
        let showing =
            self.open.iter_mut().filter(|(_, buffer)| buffer.real.as_os_str() == real.as_os_str());
        showing.max_by_key(|(named, buffer)| (unsaved(buffer), *named == real))
    }

    fn note(&mut self, real: &Path, step: Step) {
        if let Some(trail) = self.trails.get_mut(real) {
            trail.push(step);
        }
    }
}

impl Buffer {
    fn settle(&mut self) {
        self.stamp = disk::stamp(&self.real);
        self.saved = Some(self.text.clone());
        self.newer = None;
        self.agent = None;
    }

    /// Editors report a reload as an ordinary change, and the user may type on before anyone asks.
    fn notice_reload(&mut self) {
        let Some(stamp) = disk::stamp(&self.real).filter(|stamp| Some(*stamp) != self.stamp) else {
            return;
        };
        if self.newer.as_ref().is_none_or(|(known, _)| *known != stamp) {
            let file = disk::read_text(&self.real).ok().flatten();
            self.newer = Some((stamp, file.map(|file| Rope::from_str(&file.text))));
        }
        if let Some((_, Some(newer))) = &self.newer
            && newer.len_bytes().abs_diff(self.text.len_bytes()) <= 2
            && same_content(&newer.to_string(), &self.text.to_string())
        {
            self.settle();
        }
    }
}

#[derive(Clone)]
pub(super) struct Step {
    pub text: Rope,
    /// The editor opened the buffer with this text.
    pub is_load: bool,
}

pub(super) struct Trail<'a> {
    buffers: &'a Buffers,
    real: &'a Path,
}

impl Trail<'_> {
    pub fn steps(&self) -> Vec<Step> {
        self.buffers.state.lock().trails.get(self.real).cloned().unwrap_or_default()
    }
}

impl Drop for Trail<'_> {
    fn drop(&mut self) {
        self.buffers.state.lock().trails.remove(self.real);
    }
}

/// Whether saving `text` would change nothing. The editor may have guessed another encoding than we do.
pub(super) fn matches_disk(real: &Path, text: &str) -> bool {
    let bytes = match disk::read(real) {
        Ok(bytes) => bytes.unwrap_or_default(),
        Err(_) => return false,
    };
    let charset = Charset::detect(&bytes);
    if charset.is_some_and(|charset| same_content(&charset.decode(&bytes), text)) {
        return true;
    }
    use encoding_rs::{
        BIG5, EUC_JP, EUC_KR, GB18030, SHIFT_JIS, UTF_8, WINDOWS_1251, WINDOWS_1252,
    };
    str::from_utf8(&bytes).is_err()
        && (same_content(&encoding_rs::mem::decode_latin1(&bytes), text)
            || [UTF_8, WINDOWS_1252, GB18030, SHIFT_JIS, BIG5, EUC_KR, EUC_JP, WINDOWS_1251]
                .iter()
                .any(|encoding| same_content(&encoding.decode(&bytes).0, text)))
}
