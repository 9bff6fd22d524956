//! How one buffer stands to its file on disk.

use std::path::{Path, PathBuf};

use ropey::Rope;

use super::mirror::BufferName;
use crate::os::disk::{self, Stamp};
use crate::text::endings::same_content;
use crate::text::{charset, whole};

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

pub(super) struct Document {
    pub name: BufferName,
    pub text: Rope,
    pub version: i32,
    real: PathBuf,
    /// The file when the editor last loaded or saved this buffer.
    stamp: Option<Stamp>,
    /// The text at that time; `None` if it had unsaved changes already.
    saved: Option<Rope>,
    /// The file since it changed beneath the buffer, kept to notice a reload cheaply.
    newer: Option<(Stamp, Option<Rope>)>,
    /// Whether the file has been on disk since the buffer was opened.
    had_file: bool,
}

impl Document {
    pub fn open(name: BufferName, real: PathBuf, text: Rope, version: i32) -> Self {
        let stamp = disk::stamp(&real);
        let saved = matches_disk(&real, &text.to_string()).then(|| text.clone());
        Self { name, text, version, real, stamp, saved, newer: None, had_file: stamp.is_some() }
    }

    pub fn change(&mut self, text: Rope, version: i32) {
        self.text = text;
        self.version = version;
        if self.has_been_reloaded() {
            self.count_as_saved();
        }
    }

    pub fn save(&mut self) {
        let is_current = matches_disk(&self.real, &self.text.to_string());
        self.count_as_saved();
        // Saving is not instant, so the buffer may have moved on from the text that was written.
        if !is_current {
            self.saved = text_on_disk(&self.real);
        }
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

    /// Cheap, and `false` for a buffer that was changed and changed back.
    pub fn is_untouched(&self) -> bool {
        self.saved.as_ref().is_some_and(|saved| saved.is_instance(&self.text))
    }

    /// Whether it only shows what a deleted file used to hold.
    pub fn is_leftover(&self) -> bool {
        self.had_file && !self.real.exists() && self.is_clean()
    }

    pub fn disk_state(&mut self) -> DiskState {
        let clean = self.is_clean();
        let stamp = disk::stamp(&self.real);
        if stamp.is_none() && self.had_file {
            return DiskState::Deleted { clean };
        }
        if stamp != self.stamp {
            if matches_disk(&self.real, &self.text.to_string()) {
                self.count_as_saved();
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
            || self.saved.as_ref().is_some_and(|saved| whole::is_same(saved, &self.text))
    }

    fn count_as_saved(&mut self) {
        self.stamp = disk::stamp(&self.real);
        self.had_file |= self.stamp.is_some();
        self.saved = Some(self.text.clone());
        self.newer = None;
    }

    /// Editors report a reload as an ordinary change, and the user may type on before anyone asks.
    fn has_been_reloaded(&mut self) -> bool {
        let Some(stamp) = disk::stamp(&self.real).filter(|stamp| Some(*stamp) != self.stamp) else {
            return false;
        };
        if self.newer.as_ref().is_none_or(|(known, _)| *known != stamp) {
            self.newer = Some((stamp, text_on_disk(&self.real)));
        }
        let Some((_, Some(newer))) = &self.newer else { return false };
        newer.len_bytes().abs_diff(self.text.len_bytes()) <= FINAL_NEWLINE_BYTES
            && same_content(&newer.to_string(), &self.text.to_string())
    }
}

fn text_on_disk(real: &Path) -> Option<Rope> {
    let file = disk::read_text(real)
        .inspect_err(|error| tracing::debug!("cannot compare a buffer with its file: {error:#}"));
    Some(Rope::from_str(&file.ok()??.text))
}

/// Whether saving `text` would change nothing.
pub fn matches_disk(real: &Path, text: &str) -> bool {
    disk::read(real).is_ok_and(|bytes| charset::could_decode_to(&bytes.unwrap_or_default(), text))
}
