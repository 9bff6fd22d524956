//! Between LSP's URIs and positions, and the core's paths and byte ranges.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use anyhow::{Result, anyhow};
use parking_lot::Mutex;
use ropey::Rope;
use tower_lsp::lsp_types::{self as lsp, Url};

use super::client::{ClientProfile, Product};
pub use crate::language::wire::{diagnostic, path_of};
use crate::text::edits::Replacement;
use crate::text::endings::first_lone_cr;
use crate::text::position::{self, Counting, Position};

/// Knows how this client counts positions and spells URIs.
pub struct Converter {
    counting: Counting,
    /// Neovim counts a final newline in its positions even when the text that it sent has none.
    implies_final_newline: bool,
    /// Helix counts a lone CR as a line's end only within the text that a change replaces.
    counts_replaced_cr: bool,
    /// The last changed text, if its lines needed no recounting. This spares a search at each keystroke.
    without_lone_cr: Mutex<Rope>,
    /// The client's own spelling of each open document.
    uris: Mutex<HashMap<PathBuf, Url>>,
}

impl Converter {
    pub fn new(profile: &ClientProfile) -> Self {
        Self {
            counting: profile.abilities.counting,
            implies_final_newline: profile.product == Product::Neovim,
            counts_replaced_cr: profile.product == Product::Helix,
            without_lone_cr: Mutex::default(),
            uris: Mutex::default(),
        }
    }

    pub fn opened(&self, named: &Path, uri: Url) {
        self.uris.lock().insert(named.to_owned(), uri);
    }

    pub fn closed(&self, named: &Path) {
        self.uris.lock().remove(named);
        *self.without_lone_cr.lock() = Rope::new();
    }

    pub fn uri(&self, named: &Path) -> Result<Url> {
        let known = self.uris.lock().get(named).cloned();
        let uri = known.or_else(|| Url::from_file_path(named).ok());
        uri.ok_or_else(|| anyhow!("{} has no URI", named.display()))
    }

    pub fn chars(&self, text: &Rope, range: lsp::Range) -> std::ops::Range<usize> {
        self.chars_in(&self.lines_of(text), range)
    }

    fn lines_of(&self, text: &Rope) -> Rope {
        let is_known = self.without_lone_cr.lock().is_instance(text);
        if is_known { text.clone() } else { self.counting.lines_of(text) }
    }

    fn chars_in(&self, lines: &Rope, range: lsp::Range) -> std::ops::Range<usize> {
        let [start, end] = [range.start, range.end].map(|at| {
            let position = Position { line: at.line as usize, column: at.character as usize };
            position::to_char(lines, position, self.counting.unit)
        });
        start.min(end)..start.max(end)
    }

    /// Returns whether a range lay past the end of the text, where it was taken to mean the end.
    pub fn apply(&self, text: &mut Rope, change: &lsp::TextDocumentContentChangeEvent) -> bool {
        let Some(range) = change.range else {
            *text = Rope::from_str(&change.text);
            return false;
        };
        let ends_in_newline =
            |text: &Rope| text.len_chars() > 0 && text.char(text.len_chars() - 1) == '\n';
        let is_implied = self.implies_final_newline
            && range.end.line as usize == text.len_lines()
            && !ends_in_newline(text);
        let implied = is_implied.then(|| {
            let has_crlf = text.len_lines() > 1 && text.line(0).to_string().ends_with("\r\n");
            if has_crlf || change.text.contains("\r\n") { "\r\n" } else { "\n" }
        });
        if let Some(newline) = implied {
            text.insert(text.len_chars(), newline);
        }
        let lines = self.lines_of(text);
        let was_without_lone_cr = self.counting.lone_cr_ends_line && lines.is_instance(text);
        let lines = match self.counts_replaced_cr && range.start.line < range.end.line {
            true => with_cr_lines_from(&lines, self.chars_in(&lines, range).start),
            false => lines,
        };
        let is_past_the_end = range.start.line.max(range.end.line) as usize > lines.len_lines();
        let chars = self.chars_in(&lines, range);
        text.remove(chars.clone());
        text.insert(chars.start, &change.text);
        if let Some(newline) = implied.filter(|_| ends_in_newline(text)) {
            text.remove(text.len_chars().saturating_sub(newline.len())..);
        }
        // A change can make a lone CR only within its text, or right before it.
        let end = (chars.start + change.text.chars().count() + 1).min(text.len_chars());
        let around = || text.slice(chars.start.saturating_sub(1)..end).to_string();
        if was_without_lone_cr && first_lone_cr(&around()).is_none() {
            *self.without_lone_cr.lock() = text.clone();
        }
        is_past_the_end
    }

    pub fn text_edits(&self, base: &str, edits: &[Replacement]) -> Vec<lsp::TextEdit> {
        // Only the lines that the edits span are indexed, since the file may be large.
        let (Some(first), Some(last)) = (edits.first(), edits.last()) else { return Vec::new() };
        let above = &base[..first.range.start];
        let above = &above[..first_lone_cr(above).unwrap_or(above.len())];
        let start = above.rfind('\n').map_or(0, |newline| newline + 1);
        let lines_above = ropey::RopeSlice::from(&base[..start]).len_lines() - 1;
        let text = Rope::from_str(&base[start..base.ceil_char_boundary(last.range.end + 1)]);
        let text = self.counting.lines_of(&text);
        let at = |byte: usize| {
            let Position { line, column } =
                position::from_byte(&text, byte - start, self.counting.unit);
            lsp::Position::new((lines_above + line) as u32, column as u32)
        };
        let convert = |edit: &Replacement| lsp::TextEdit {
            range: lsp::Range::new(at(edit.range.start), at(edit.range.end)),
            new_text: edit.text.clone(),
        };
        edits.iter().map(convert).collect()
    }
}

fn with_cr_lines_from(text: &Rope, char: usize) -> Rope {
    let mut start = text.clone();
    let rest = start.split_off(char);
    start.append(Counting { lone_cr_ends_line: true, ..Counting::default() }.lines_of(&rest));
    start
}

/// Whether it comes from another server than this one.
pub fn is_foreign(diagnostic: &lsp::Diagnostic) -> bool {
    diagnostic.source.as_deref() != Some("bufmate")
}
