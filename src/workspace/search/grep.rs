//! Searching the content of the files in a scope.

use std::path::{Path, PathBuf};

use anyhow::Result;

use super::file_search::{FileSearch, Line, Pattern, WantedLines};
use super::left_out::Reason;
use super::patterns::FileFilter;
use super::walk::{EntryKind, Visit};
use super::{Found, Scope};

pub struct Query {
    pub pattern: String,
    pub globs: String,
    pub file_type: Option<String>,
    pub ignore_case: bool,
    /// A match may span lines, and `.` matches their ends too.
    pub multiline: bool,
    pub before: usize,
    pub after: usize,
    /// Whether lines are wanted, and counted against the limit, or only files.
    pub lines: bool,
    pub limit: usize,
}

pub struct FileMatches {
    pub path: PathBuf,
    pub count: usize,
    pub lines: Vec<Line>,
}

impl Scope {
    /// Finds the files that match. The last one may hold matches past the limit.
    pub fn grep(&self, query: &Query) -> Result<Found<FileMatches>> {
        let pattern = Pattern::new(&query.pattern, query.ignore_case, query.multiline)?;
        let filter = FileFilter::new(&query.globs, query.file_type.as_deref())?;
        let wanted = |relative: &Path, kind| kind != EntryKind::Folder && filter.passes(relative);
        let lines = query.lines.then_some(WantedLines {
            before: query.before,
            after: query.after,
            limit: query.limit,
        });
        Ok(self.walk(query.limit, usize::MAX, &wanted, || {
            let mut search = FileSearch::new(pattern.clone(), lines);
            move |path: &Path, kind| {
                let searched = match (self.buffers.get(path), kind) {
                    (Some(replacement), _) => match replacement.text() {
                        Ok(text) => search.text(&text).map(Some),
                        Err(reason) => return Visit::LeftOut(reason),
                    },
                    (None, EntryKind::File) => search.file(path),
                    (None, EntryKind::Link) => return Visit::LeftOut(Reason::Link),
                    (None, _) => return Visit::LeftOut(Reason::Special),
                };
                match searched {
                    Ok(Some((0, _))) => Visit::Nothing,
                    Ok(Some((count, lines))) => Visit::Found(
                        FileMatches { path: path.to_owned(), count, lines },
                        if query.lines { count } else { 1 },
                    ),
                    Ok(None) => Visit::LeftOut(Reason::Binary),
                    Err(_) => Visit::LeftOut(Reason::Unreadable),
                }
            }
        }))
    }
}
