//! Neovim without our plugin reports an empty buffer and one blank line alike, though it saves the
//! first as an empty file. They are told apart by our own edits and by the disk.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use ropey::Rope;

use crate::os::disk;
use crate::text::endings::{is_blank, is_one_blank_line};

#[derive(Default)]
pub struct BlankLines {
    /// Whether the editor's reports have that ambiguity.
    are_ambiguous: bool,
    awaited: HashMap<PathBuf, Awaited>,
}

/// An edit of ours that leaves at most one blank line.
struct Awaited {
    empties: bool,
    reports_left: u8,
}

impl BlankLines {
    pub fn new(are_ambiguous: bool) -> Self {
        Self { are_ambiguous, awaited: HashMap::new() }
    }

    /// An edit that makes `after` of the buffer is about to be sent.
    pub fn expect(&mut self, real: &Path, after: &str) {
        self.forget(real);
        if self.are_ambiguous && is_blank(after) {
            // Neovim empties a buffer in two steps: it deletes the text, and then the line.
            let (empties, reports_left) = if after.is_empty() { (true, 2) } else { (false, 1) };
            self.awaited.insert(real.to_owned(), Awaited { empties, reports_left });
        }
    }

    pub fn forget(&mut self, real: &Path) {
        self.awaited.remove(real);
    }

    /// What a save of the buffer would write.
    pub fn true_text(&self, real: &Path, reported: Rope) -> Rope {
        self.resolve(real, reported, self.awaited.get(real))
    }

    /// As `true_text`, for the report of a change.
    pub fn after_change(&mut self, real: &Path, reported: Rope) -> Rope {
        let is_one_line = is_one_blank_line(reported.slice(..));
        let text = self.true_text(real, reported);
        match self.awaited.get_mut(real) {
            Some(edit) if is_one_line && edit.reports_left > 1 => edit.reports_left -= 1,
            _ => self.forget(real),
        }
        text
    }

    /// As `true_text`, when the file is known to hold the buffer's text.
    pub fn after_save(&self, real: &Path, reported: Rope) -> Rope {
        self.resolve(real, reported, None)
    }

    fn resolve(&self, real: &Path, reported: Rope, edit: Option<&Awaited>) -> Rope {
        if !self.are_ambiguous || !is_one_blank_line(reported.slice(..)) {
            return reported;
        }
        let file_has_line = || {
            let file = disk::read_text(real).ok().flatten();
            file.is_some_and(|file| is_one_blank_line(file.text.as_str().into()))
        };
        let is_empty = edit.map_or_else(|| !file_has_line(), |edit| edit.empties);
        if is_empty { Rope::new() } else { reported }
    }
}
