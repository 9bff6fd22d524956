//! Between LSP's URIs and positions, and the core's paths and byte ranges.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::{OnceLock, Weak};

use anyhow::{Result, anyhow};
use parking_lot::Mutex;
use ropey::Rope;
use tower_lsp::lsp_types::{self as lsp, Url};

use crate::host::Diagnostic;
use crate::text::edits::Replacement;
use crate::text::position::{self, Position, Unit};
use crate::workspace::Workspace;

pub struct Documents {
    pub unit: Unit,
    /// Neovim counts a final newline in its positions even when the text that it sent has none.
    implies_final_newline: bool,
    /// The client's own spelling of each open document.
    uris: Mutex<HashMap<PathBuf, Url>>,
    pub workspace: OnceLock<Weak<Workspace>>,
}

/// `None` for schemes other than `file`.
pub fn path_of(uri: &Url) -> Option<PathBuf> {
    if uri.scheme() != "file" {
        return None;
    }
    // Some editors leave `#` and `?` in a file's name unescaped.
    let whole = Url::parse(&uri.as_str().replace('#', "%23").replace('?', "%3F")).ok()?;
    Some(whole.to_file_path().ok()?.components().collect())
}

impl Documents {
    pub fn new(unit: Unit, implies_final_newline: bool) -> Self {
        Self { unit, implies_final_newline, uris: Mutex::default(), workspace: OnceLock::new() }
    }

    pub fn opened(&self, named: &Path, uri: Url) {
        self.uris.lock().insert(named.to_owned(), uri);
    }

    pub fn closed(&self, named: &Path) {
        self.uris.lock().remove(named);
    }

    pub fn uri(&self, real: &Path) -> Result<Url> {
        let named = self
            .workspace
            .get()
            .and_then(Weak::upgrade)
            .map_or_else(|| real.to_owned(), |workspace| workspace.named(real));
        let known = self.uris.lock().get(&named).cloned();
        known
            .or_else(|| Url::from_file_path(&named).ok())
            .ok_or_else(|| anyhow!("{} has no URI", real.display()))
    }

    pub fn chars(&self, text: &Rope, range: lsp::Range) -> std::ops::Range<usize> {
        let at = |at: lsp::Position| {
            position::to_char(
                text,
                Position { line: at.line as usize, column: at.character as usize },
                self.unit,
            )
        };
        let (start, end) = (at(range.start), at(range.end));
        start.min(end)..start.max(end)
    }

    /// Returns whether a range lay past the end of the text, where it was taken to mean the end.
    pub fn apply(&self, text: &mut Rope, changes: &[lsp::TextDocumentContentChangeEvent]) -> bool {
        let mut past_the_end = false;
        for change in changes {
            let Some(range) = change.range else {
                *text = Rope::from_str(&change.text);
                continue;
            };
            let ends_in_newline =
                |text: &Rope| text.len_chars() > 0 && text.char(text.len_chars() - 1) == '\n';
            let implied = self.implies_final_newline
                && range.end.line as usize == text.len_lines()
                && !ends_in_newline(text);
            let is_crlf = implied
                && (text.len_lines() > 1 && text.line(0).chars().any(|c| c == '\r')
                    || change.text.contains("\r\n"));
            if implied {
                text.insert(text.len_chars(), if is_crlf { "\r\n" } else { "\n" });
            }
            past_the_end |= range.start.line.max(range.end.line) as usize > text.len_lines();
            let chars = self.chars(text, range);
            text.remove(chars.clone());
            text.insert(chars.start, &change.text);
            if implied && ends_in_newline(text) {
                text.remove(text.len_chars().saturating_sub(1 + usize::from(is_crlf))..);
            }
        }
        past_the_end
    }

    pub fn text_edits(&self, base: &str, edits: &[Replacement]) -> Vec<lsp::TextEdit> {
        let text = Rope::from_str(base);
        let at = |byte: usize| {
            let Position { line, column } = position::from_byte(&text, byte, self.unit);
            lsp::Position::new(line as u32, column as u32)
        };
        let convert = |edit: &Replacement| {
            // Neovim's empty buffer has a line, which must be replaced and not pushed down.
            let end = if base.is_empty() && self.implies_final_newline {
                lsp::Position::new(1, 0)
            } else {
                at(edit.range.end)
            };
            lsp::TextEdit {
                range: lsp::Range::new(at(edit.range.start), end),
                new_text: edit.text.clone(),
            }
        };
        edits.iter().map(convert).collect()
    }
}

pub fn diagnostic(path: &Path, diagnostic: &lsp::Diagnostic) -> Diagnostic {
    let severity = match diagnostic.severity {
        Some(lsp::DiagnosticSeverity::WARNING) => "warning",
        Some(lsp::DiagnosticSeverity::INFORMATION) => "info",
        Some(lsp::DiagnosticSeverity::HINT) => "hint",
        _ => "error",
    };
    Diagnostic {
        path: path.to_owned(),
        line: diagnostic.range.start.line as usize + 1,
        severity,
        message: diagnostic.message.clone(),
    }
}

/// Whether it comes from another server than this one.
pub fn is_foreign(diagnostic: &lsp::Diagnostic) -> bool {
    diagnostic.source.as_deref() != Some("bufmate")
}
