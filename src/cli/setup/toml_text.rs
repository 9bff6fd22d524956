//! A TOML file that is edited as text, so that every byte that is not ours stays as it is.

use std::ops::Range;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow};
use serde::{Deserialize, Serialize};
use toml_edit::{Document, Item, Key, TableLike, Value};

use crate::text::edits::{self, Replacement};
use crate::text::position::line_of;

/// Starts each comment that setup writes.
pub const COMMENT: &str = "# bufmate setup:";
const BOM: &str = "\u{feff}";

pub struct TomlText {
    pub document: Document<String>,
    path: PathBuf,
    has_bom: bool,
    newline: &'static str,
}

/// A table that setup adds. The values are TOML text, in the form that `canonical` gives.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Section {
    pub path: Vec<String>,
    pub entries: Vec<(String, String)>,
}

impl Section {
    pub fn new<'a>(path: &[&str], entries: impl IntoIterator<Item = (&'a str, String)>) -> Self {
        let entries = entries.into_iter().map(|(key, value)| (key.to_owned(), value)).collect();
        Self { path: path.iter().map(|part| (*part).to_owned()).collect(), entries }
    }
}

pub fn assignments(entries: &[(String, String)]) -> Vec<String> {
    entries.iter().map(|(key, value)| format!("{} = {value}", Key::new(key))).collect()
}

pub fn quoted(text: &str) -> String {
    Value::from(text).to_string()
}

/// Formats a value so that equal values give equal text, whatever a formatter has done to them.
pub fn canonical(value: &Value) -> String {
    match value {
        Value::String(text) => quoted(text.value()),
        Value::Array(items) => {
            format!("[{}]", items.iter().map(canonical).collect::<Vec<_>>().join(", "))
        }
        Value::InlineTable(table) => {
            let entries: Vec<_> =
                table.iter().map(|(key, value)| (key.to_owned(), canonical(value))).collect();
            format!("{{ {} }}", assignments(&entries).join(", "))
        }
        Value::Integer(number) => number.value().to_string(),
        Value::Float(number) => number.value().to_string(),
        Value::Boolean(truth) => truth.value().to_string(),
        Value::Datetime(time) => time.value().to_string(),
    }
}

pub fn has_value(table: &dyn TableLike, key: &str, value: &str) -> bool {
    table.get(key).and_then(Item::as_value).is_some_and(|held| canonical(held) == value)
}

impl TomlText {
    pub fn parse(path: &Path, text: &str) -> Result<Self> {
        let body = text.strip_prefix(BOM).unwrap_or(text);
        let document = Document::parse(body.to_owned()).map_err(|error| {
            anyhow!(
                "{}: {}; mend that first",
                place(path, body, error.span()),
                error.message().trim_end()
            )
        })?;
        let newline = crate::text::endings::newline_of(body);
        Ok(Self { document, path: path.to_owned(), has_bom: body.len() < text.len(), newline })
    }

    pub fn full_text(&self) -> String {
        [if self.has_bom { BOM } else { "" }, self.text()].concat()
    }

    fn text(&self) -> &str {
        self.document.raw()
    }

    pub fn error_at(&self, span: Option<Range<usize>>, what: &str) -> anyhow::Error {
        anyhow!("{}: {what}; mend that first", place(&self.path, self.text(), span))
    }

    pub fn get(&self, path: &[impl AsRef<str>]) -> Option<&Item> {
        path.iter()
            .try_fold(self.document.as_item(), |item, key| item.as_table_like()?.get(key.as_ref()))
    }

    /// Whether a table could be added here without touching any value.
    pub fn is_free(&self, path: &[&str]) -> bool {
        self.get(path).is_none()
            && (1..path.len()).all(|depth| self.get(&path[..depth]).is_none_or(Item::is_table_like))
    }

    pub fn edit(&mut self, mut edits: Vec<Replacement>) -> Result<()> {
        edits.sort_by_key(|edit| (edit.range.start, edit.range.end));
        let mut reached = 0;
        for edit in &mut edits {
            edit.range = edit.range.start.max(reached)..edit.range.end.max(reached);
            edit.text = edit.text.replace('\n', self.newline);
            reached = edit.range.end;
        }
        if !edits.is_empty() {
            self.document =
                Document::parse(edits::apply(self.text(), &edits)).map_err(|error| {
                    anyhow!(
                        "{} is laid out in a way that setup cannot edit ({})",
                        self.path.display(),
                        error.message()
                    )
                })?;
        }
        Ok(())
    }

    /// Adds lines at the end, after a blank one.
    pub fn appending(&self, lines: &str) -> Replacement {
        let end = self.text().len();
        if end == 0 {
            insertion(0, format!("{lines}\n"))
        } else {
            self.after_line(end - 1, &format!("\n{lines}"))
        }
    }

    /// Adds a line at the top of the file, where keys outside any table must be.
    pub fn prepend(&mut self, line: &str) -> Result<()> {
        self.edit(vec![insertion(0, format!("{line}\n"))])
    }

    /// Adds lines after the one that holds `at`. A file with no final newline still has none.
    pub fn after_line(&self, at: usize, lines: &str) -> Replacement {
        match self.text().as_bytes()[at..].iter().position(|byte| *byte == b'\n') {
            Some(end) => insertion(at + end + 1, format!("{lines}\n")),
            None => insertion(self.text().len(), format!("\n{lines}")),
        }
    }

    /// Adds lines before the one that holds `at`, and before the comments right above it.
    pub fn before_line(&self, at: usize, lines: &str) -> Replacement {
        let start = self.line_start(at);
        let above = self.text()[..start].split_inclusive('\n').rev();
        let comments: usize =
            above.take_while(|line| line.trim_start().starts_with('#')).map(str::len).sum();
        insertion(start - comments, format!("{lines}\n\n"))
    }

    fn line_start(&self, at: usize) -> usize {
        self.text()[..at].rfind('\n').map_or(0, |newline| newline + 1)
    }

    /// Adds an item to an array or an inline table.
    pub fn pushing(&self, list: &Value, item: &str) -> Option<Replacement> {
        let last = match list {
            Value::InlineTable(table) => table
                .get_values()
                .iter()
                .filter_map(|(_, value)| value.span())
                .map(|span| span.end)
                .max(),
            _ => list.as_array()?.iter().last().and_then(Value::span).map(|span| span.end),
        };
        Some(match last {
            Some(end) => insertion(end, format!(", {item}")),
            None => insertion(list.span()?.start + 1, item.to_owned()),
        })
    }

    /// Takes an item out of an array or an inline table, with one comma.
    pub fn removing_item(&self, item: Range<usize>) -> Replacement {
        let (before, after) = (&self.text()[..item.start], &self.text()[item.end..]);
        if let Some(kept) = before.trim_end_matches([' ', '\t']).strip_suffix(',') {
            return removal(kept.len()..item.end);
        }
        let rest =
            after.trim_start().strip_prefix(',').map_or(after, |rest| rest.trim_start_matches(' '));
        self.removing_lines(item.start..self.text().len() - rest.len())
    }

    /// Takes out the lines that `span` fills. If something else shares them, only `span` goes.
    fn removing_lines(&self, span: Range<usize>) -> Replacement {
        let (text, start) = (self.text(), self.line_start(span.start));
        let end = text[span.end..].find('\n').map_or(text.len(), |newline| span.end + newline + 1);
        let is_alone =
            text[start..span.start].trim().is_empty() && text[span.end..end].trim().is_empty();
        removal(if is_alone { start..end } else { span })
    }

    pub fn removing_entry(&self, table: &dyn TableLike, key: &str) -> Option<Replacement> {
        Some(self.removing_lines(entry_span(table, key)?))
    }

    /// Takes out the header at `span`, and the comment and blank line that setup put with it.
    pub fn removing_header(&self, span: Range<usize>) -> Replacement {
        let mut range = self.removing_lines(span).range;
        let mut above = self.text()[..range.start].split_inclusive('\n').rev().peekable();
        while let Some(comment) = above.next_if(|line| line.starts_with(COMMENT)) {
            range.start -= comment.len();
        }
        range.start -= above.next_if(|line| line.trim().is_empty()).map_or(0, str::len);
        removal(range)
    }

    /// Applies removals, and leaves the file's two ends as they were before setup.
    pub fn remove(&mut self, removals: Vec<Replacement>) -> Result<()> {
        let (began_blank, ended_line) =
            (self.text().starts_with(self.newline), self.text().ends_with('\n'));
        self.edit(removals)?;
        let (text, width) = (self.text(), self.newline.len());
        let start = (!began_blank && text.starts_with(self.newline)).then(|| removal(0..width));
        let end = (!ended_line && text.ends_with(self.newline))
            .then(|| removal(text.len() - width..text.len()));
        self.edit(start.into_iter().chain(end).collect())
    }

    pub fn add_section(&mut self, section: &Section, comment: &str) -> Result<()> {
        let dotted = |path: &[String]| {
            path.iter().map(|key| Key::new(key).to_string()).collect::<Vec<_>>().join(".")
        };
        let (path, entries) = (&section.path, assignments(&section.entries));
        if self.get(path).is_some() {
            return self.add_missing(section);
        }
        // A header cannot extend an inline table.
        let inline = (1..path.len()).rev().find_map(|depth| {
            let value = self.get(&path[..depth])?.as_value()?;
            (!value.as_inline_table()?.is_dotted()).then_some((value, depth))
        });
        let edit = match inline {
            Some((table, depth)) => self
                .pushing(
                    table,
                    &format!("{} = {{ {} }}", dotted(&path[depth..]), entries.join(", ")),
                )
                .context("an inline table has no place in the text")?,
            None => self.appending(&format!(
                "{COMMENT} {comment}\n[{}]\n{}",
                dotted(path),
                entries.join("\n")
            )),
        };
        self.edit(vec![edit])
    }

    /// Adds the missing entries to a table that already exists.
    fn add_missing(&mut self, section: &Section) -> Result<()> {
        for entry in &section.entries {
            let Some(item) = self.get(&section.path).filter(|item| item.get(&entry.0).is_none())
            else {
                continue;
            };
            let line = assignments(std::slice::from_ref(entry)).concat();
            let edit = match item.as_value() {
                Some(table) => self.pushing(table, &line),
                None => item.span().map(|header| self.after_line(header.start, &line)),
            };
            self.edit(edit.into_iter().collect())?;
        }
        Ok(())
    }

    /// Removes the section's entries, except those that the user has changed or added.
    pub fn remove_section(&mut self, section: &Section) -> Result<()> {
        for (key, value) in &section.entries {
            let Some(item) = self.get(&section.path) else { break };
            let removal = item
                .as_table_like()
                .filter(|table| has_value(*table, key, value))
                .and_then(|table| {
                    let span = entry_span(table, key)?;
                    Some(if item.is_value() {
                        self.removing_item(span)
                    } else {
                        self.removing_lines(span)
                    })
                });
            self.remove(removal.into_iter().collect())?;
        }
        let emptied = self
            .get(&section.path)
            .filter(|item| item.as_table_like().is_some_and(TableLike::is_empty));
        let removal = emptied.and_then(|item| match item {
            Item::Table(table) => Some(self.removing_header(table.span()?)),
            // The inline table may be under a dotted key, which starts after the last separator.
            _ => {
                let span = item.span()?;
                let before = &self.text()[..span.start];
                let key =
                    before[before.rfind([',', '{', '\n']).map_or(0, |at| at + 1)..].trim_start();
                Some(self.removing_item(span.start - key.len()..span.end))
            }
        });
        self.remove(removal.into_iter().collect())
    }
}

fn place(path: &Path, text: &str, span: Option<Range<usize>>) -> String {
    let line = span.map_or(0, |span| line_of(text, text.floor_char_boundary(span.start)));
    format!("{}:{}", path.display(), line + 1)
}

fn entry_span(table: &dyn TableLike, key: &str) -> Option<Range<usize>> {
    let (key, item) = table.get_key_value(key)?;
    Some(key.span()?.start..item.span()?.end)
}

fn insertion(at: usize, text: String) -> Replacement {
    Replacement { range: at..at, text }
}

fn removal(range: Range<usize>) -> Replacement {
    Replacement { range, text: String::new() }
}
