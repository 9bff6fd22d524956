//! How one buffer stands to its file on disk.

use std::path::{Path, PathBuf};
use std::time::SystemTime;

use ropey::Rope;

use super::mirror::BufferName;
use crate::os::disk::{self, Stamp};
use crate::text::charset::{self, Charset};
use crate::text::endings::{is_irregular, may_load_as};
use crate::text::shared_text;
use crate::tree::write_journal::{Listeners, Writer};
use crate::tree::{FileDiff, Node};

/// An editor may add or drop a final newline, which is at most this long.
const FINAL_NEWLINE_BYTES: usize = 2;

/// A `clean` buffer has no unsaved changes, so it can be reloaded without losing anything.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum DiskState {
    Saved,
    Unsaved,
    /// The file changed beneath the buffer.
    Outdated {
        clean: bool,
    },
    /// The file was removed beneath the buffer.
    Deleted {
        clean: bool,
    },
}

pub struct Document {
    pub name: BufferName,
    pub text: Rope,
    pub version: i32,
    real: PathBuf,
    /// The file when the editor last loaded or saved this buffer.
    stamp: Option<Stamp>,
    /// When the file had been modified, as far as the editor knows.
    known_time: Option<SystemTime>,
    /// The text at that time; `None` if it had unsaved changes already.
    saved: Option<Rope>,
    /// The file since it changed beneath the buffer, kept to notice a reload cheaply.
    newer: Option<NewerFile>,
    /// The encoding in which the editor opened or last saved the file.
    charset: Option<Charset>,
    /// The editor has reloaded the file in the wrong encoding, so a save would damage it.
    is_misread: bool,
    /// Whether the file has been on disk since the buffer was opened.
    had_file: bool,
    /// The file was rewritten with the same text, perhaps in another encoding or line endings.
    pub was_rewritten: bool,
    /// An edit of ours has left it blank, so it stands for a file even if none has been saved.
    pub was_emptied: bool,
}

/// A file that has changed beneath its buffer.
struct NewerFile {
    stamp: Stamp,
    text: Option<Rope>,
    /// What a reload shows in Helix, which keeps a buffer's encoding when the file gets another.
    misread: Option<Rope>,
}

impl Document {
    pub fn open(name: BufferName, real: PathBuf, text: Rope, version: i32) -> Self {
        let stamp = disk::stamp(&real);
        let saved = matches_disk(&real, &text.to_string()).then(|| text.clone());
        Self {
            name,
            text,
            version,
            charset: charset_on_disk(&real),
            known_time: modified(&real),
            real,
            stamp,
            saved,
            newer: None,
            had_file: stamp.is_some(),
            is_misread: false,
            was_rewritten: false,
            was_emptied: false,
        }
    }

    pub fn change(&mut self, text: Rope, version: i32) {
        self.text = text;
        self.version = version;
        if self.has_been_reloaded() {
            self.count_as_saved();
            self.known_time = modified(&self.real);
        } else if self
            .newer
            .iter()
            .flat_map(|it| &it.misread)
            .any(|it| shared_text::is_same(it, &self.text))
        {
            // The editor reloaded the file in the wrong encoding. Saving that would damage it.
            self.count_as_outdated(true);
            self.is_misread = true;
        }
    }

    pub fn save(&mut self) {
        let is_current = matches_disk(&self.real, &self.text.to_string());
        self.announce_save(is_current);
        self.count_as_saved();
        self.charset = charset_on_disk(&self.real);
        self.known_time = modified(&self.real);
        // Saving is not instant, so the buffer may have moved on from the text that was written.
        if !is_current {
            self.saved = text_on_disk(&self.real);
        }
    }

    /// Tells running commands that this write was the user's. An unstored node stands for a version
    /// that the buffer cannot vouch for.
    fn announce_save(&self, is_current: bool) {
        let listeners = Listeners::find();
        if listeners.is_empty() {
            return;
        }
        let unknown = || Some(Node::Unstored { size: 0, modified: Default::default(), mode: 0 });
        let written = Node::read(&self.real).ok().flatten().filter(|_| is_current);
        let loaded = |text: &Rope| Node::from_text(&written, &text.to_string()).ok();
        let before =
            self.saved.as_ref().and_then(loaded).or_else(unknown).filter(|_| self.had_file);
        let change = FileDiff { path: self.real.clone(), before, after: written.or_else(unknown) };
        let loaded_at = self.stamp.map(|stamp| stamp.changed_at());
        listeners.announce(Writer::Editor { loaded_at }, &change);
    }

    /// Whether the file was rewritten with the same text, but with other line endings.
    pub fn has_outdated_endings(&mut self) -> bool {
        self.disk_state() == DiskState::Saved
            && self
                .newer
                .iter()
                .flat_map(|it| &it.text)
                .any(|it| has_crlf(it) != has_crlf(&self.text))
    }

    /// Gives a file that was only touched its earlier time back. Editors refuse to save over a later one.
    pub fn take_back_touch(&mut self) -> std::io::Result<()> {
        match self.known_time.filter(|known| modified(&self.real) > Some(*known)) {
            Some(known) if self.disk_state() == DiskState::Unsaved => {
                std::fs::File::open(&self.real)?.set_modified(known)
            }
            _ => Ok(()),
        }
    }

    pub fn had_file(&self) -> bool {
        self.had_file
    }

    /// bufmate has deleted the file on purpose, so what the buffer still shows is no work to keep.
    pub fn count_as_deleted(&mut self) {
        self.saved = Some(self.text.clone());
        self.had_file = true;
    }

    /// Whether it differed from its file when it was reported, as after a restart. Then only the
    /// ledger can tell unsaved changes from a file that changed beneath it.
    pub fn has_unknown_past(&self) -> bool {
        self.saved.is_none() && self.stamp == disk::stamp(&self.real)
    }

    /// The file changed or went before the buffer was reported.
    pub fn count_as_outdated(&mut self, clean: bool) {
        self.saved = clean.then(|| self.text.clone());
        self.stamp = None;
        self.had_file = true;
    }

    /// Whether the buffer has not been edited since it last matched its file. The texts are
    /// compared by identity, so an edit that was reversed still gives `false`.
    pub fn is_untouched(&self) -> bool {
        self.saved.as_ref().is_some_and(|saved| saved.is_instance(&self.text))
    }

    /// Whether it was opened for a file that does not exist, and is still blank.
    pub fn awaits_its_file(&self) -> bool {
        !self.had_file && !self.was_emptied && self.is_clean() && !self.real.exists()
    }

    /// Whether it only shows what a deleted file used to hold.
    pub fn is_leftover(&self) -> bool {
        self.had_file && !self.real.exists() && self.is_clean()
    }

    /// Compares the buffer with its file, and takes note of a save that the editor has yet to report.
    pub fn disk_state(&mut self) -> DiskState {
        let clean = self.is_clean();
        let stamp = disk::stamp(&self.real);
        if stamp.is_none() && self.had_file {
            return DiskState::Deleted { clean };
        }
        if self.is_misread {
            return DiskState::Outdated { clean };
        }
        if stamp != self.stamp {
            if matches_disk(&self.real, &self.text.to_string()) {
                // The editor reports a save only afterwards, and a short command may end before that.
                if !clean && self.saved.is_some() {
                    self.announce_save(true);
                }
                self.count_as_saved();
                // The file's encoding or line endings may have changed. In that case, remember what
                // the editor will show when it reloads the file.
                self.newer = stamp.map(|stamp| self.read_newer(stamp));
                self.newer.take_if(|it| {
                    it.misread.is_none() && it.text.iter().all(|it| *it == self.text)
                });
                self.was_rewritten = clean;
                return DiskState::Saved;
            }
            // A file that was only touched, or created empty, holds nothing that the buffer lacks.
            let known = if self.had_file { self.saved.clone() } else { Some(Rope::new()) };
            if !known.is_some_and(|known| matches_disk(&self.real, &known.to_string())) {
                return DiskState::Outdated { clean };
            }
            self.stamp = stamp;
            self.had_file = true;
        }
        if clean { DiskState::Saved } else { DiskState::Unsaved }
    }

    fn is_clean(&self) -> bool {
        self.is_untouched()
            || self.saved.as_ref().is_some_and(|saved| shared_text::is_same(saved, &self.text))
    }

    fn count_as_saved(&mut self) {
        self.stamp = disk::stamp(&self.real);
        self.had_file |= self.stamp.is_some();
        self.saved = Some(self.text.clone());
        self.newer = None;
        (self.was_rewritten, self.is_misread) = (false, false);
    }

    /// Editors report a reload as an ordinary change, and the user may type on before anyone asks.
    fn has_been_reloaded(&mut self) -> bool {
        let Some(stamp) = disk::stamp(&self.real) else { return false };
        if Some(stamp) == self.stamp {
            let has_new_endings = self.saved.iter().any(|it| has_crlf(it) != has_crlf(&self.text));
            // No buffer of VS Code equals a file of irregular line endings.
            if let Some(NewerFile { text: Some(newer), .. }) = &self.newer
                && has_new_endings
                && let file = newer.to_string()
                && is_irregular(&file)
            {
                return may_load_as(&file, &self.text.to_string());
            }
            // The file may have had other line endings already when the buffer was reported.
            if self.newer.is_none() && has_new_endings {
                self.newer = Some(self.read_newer(stamp));
            }
            let newer =
                self.newer.as_ref().filter(|it| it.stamp == stamp).and_then(|it| it.text.as_ref());
            return newer.is_some_and(|newer| shared_text::is_same(newer, &self.text));
        }
        if self.newer.as_ref().is_none_or(|newer| newer.stamp != stamp) {
            self.newer = Some(self.read_newer(stamp));
        }
        let Some(NewerFile { text: Some(newer), .. }) = &self.newer else { return false };
        // Where the line endings are irregular, loading can change each of them by a byte.
        let gap = newer.len_bytes().abs_diff(self.text.len_bytes());
        gap <= FINAL_NEWLINE_BYTES + self.text.len_lines() && {
            let file = newer.to_string();
            (gap <= FINAL_NEWLINE_BYTES || is_irregular(&file))
                && may_load_as(&file, &self.text.to_string())
        }
    }

    fn read_newer(&self, stamp: Stamp) -> NewerFile {
        let file = file_on_disk(&self.real);
        let misread = file.as_ref().zip(self.charset).and_then(|(file, known)| {
            let text = (file.charset != known).then(|| known.decode_blindly(&file.bytes))?;
            (text != file.text).then(|| Rope::from_str(&text))
        });
        NewerFile { stamp, text: file.map(|file| Rope::from_str(&file.text)), misread }
    }
}

fn modified(real: &Path) -> Option<SystemTime> {
    real.metadata().ok()?.modified().ok()
}

/// Judges by the first line.
pub fn has_crlf(text: &Rope) -> bool {
    let line = text.line(0);
    line.len_chars().checked_sub(2).is_some_and(|at| line.char(at) == '\r')
}

fn file_on_disk(real: &Path) -> Option<disk::TextFile> {
    let file = disk::read_text(real)
        .inspect_err(|error| tracing::debug!("cannot compare a buffer with its file: {error:#}"));
    file.ok()?
}

fn text_on_disk(real: &Path) -> Option<Rope> {
    Some(Rope::from_str(&file_on_disk(real)?.text))
}

fn charset_on_disk(real: &Path) -> Option<Charset> {
    Charset::detect(&disk::read(real).ok()??)
}

/// Whether saving `text` would change nothing.
pub fn matches_disk(real: &Path, text: &str) -> bool {
    disk::read(real).is_ok_and(|bytes| charset::could_decode_to(&bytes.unwrap_or_default(), text))
}
