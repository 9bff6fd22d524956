//! Searching the content of the files in a scope.

use std::fs::File;
use std::io::{self, Read, Seek};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicUsize, Ordering};

use anyhow::{Result, anyhow};
use grep_regex::{RegexMatcher, RegexMatcherBuilder};
use grep_searcher::{BinaryDetection, Searcher, SearcherBuilder, Sink, SinkContext, SinkMatch};
use ignore::WalkState;
use parking_lot::Mutex;

use super::{Found, Scope, matcher};
use crate::os::disk;
use crate::text::charset;

const MAX_LINE_BYTES: usize = 400;
const HEAD_BYTES: usize = 64 << 10;
/// Larger files are streamed, and taken to be UTF-8 or marked UTF-16.
const MAX_LOADED_BYTES: u64 = 8 << 20;

pub struct Query {
    pub pattern: String,
    pub glob: Option<String>,
    pub ignore_case: bool,
    pub context: usize,
    /// Whether lines are wanted, and counted against the limit, or only files.
    pub lines: bool,
    pub limit: usize,
}

pub struct Line {
    pub number: u64,
    pub text: String,
    pub is_match: bool,
}

pub struct FileMatches {
    pub path: PathBuf,
    pub count: usize,
    pub lines: Vec<Line>,
}

impl Scope {
    pub fn grep(&self, query: &Query) -> Result<Found<FileMatches>> {
        let invalid = |error: &dyn std::fmt::Display| {
            anyhow!("the pattern is not a valid regular expression: {error}")
        };
        let regex = RegexMatcherBuilder::new()
            .case_insensitive(query.ignore_case)
            .multi_line(true)
            .crlf(true)
            .line_terminator(Some(b'\n'))
            .build(&query.pattern)
            .map_err(|error| invalid(&error))?;
        let (negated, glob) = match query.glob.as_deref().filter(|glob| !glob.is_empty()) {
            Some(glob) => (glob.starts_with('!'), Some(matcher(glob.trim_start_matches('!'))?)),
            None => (false, None),
        };
        let wanted = move |relative: &Path| {
            glob.as_ref().is_none_or(|glob| glob.is_match(relative) != negated)
        };
        let (found, total, failed) =
            (Mutex::new(Vec::new()), AtomicUsize::new(0), AtomicUsize::new(0));
        let unreadable = self.walk(wanted, || {
            let mut file_search = FileSearch::new(query, regex.clone());
            let (found, total, failed) = (&found, &total, &failed);
            Box::new(move |path, regular| {
                if !regular {
                    return WalkState::Continue;
                }
                let searched = match self.buffers.get(path) {
                    Some(text) => file_search.text(text.to_string().as_bytes()),
                    None => file_search.file(path),
                };
                match searched {
                    Ok(hits) if hits.count > 0 && (self.is_visible)(path) => {
                        total
                            .fetch_add(if query.lines { hits.count } else { 1 }, Ordering::Relaxed);
                        found.lock().push(FileMatches {
                            path: path.to_owned(),
                            count: hits.count,
                            lines: hits.lines,
                        });
                    }
                    Ok(_) => {}
                    Err(_) => drop(failed.fetch_add(1, Ordering::Relaxed)),
                }
                if total.load(Ordering::Relaxed) > query.limit {
                    WalkState::Quit
                } else {
                    WalkState::Continue
                }
            })
        });

        let mut items = found.into_inner();
        items.sort_by(|a, b| a.path.cmp(&b.path));
        let mut room = query.limit;
        items.retain_mut(|file| {
            let taken = room.min(if query.lines { file.count } else { 1 });
            room -= taken;
            if let Some((excess, _)) =
                file.lines.iter().enumerate().filter(|(_, line)| line.is_match).nth(taken)
            {
                file.lines.truncate(excess);
            }
            taken > 0
        });
        Ok(Found {
            items,
            cut: total.into_inner() > query.limit,
            unreadable: unreadable + failed.into_inner(),
        })
    }
}

/// One thread's means of searching one file after another.
struct FileSearch<'a> {
    query: &'a Query,
    regex: RegexMatcher,
    searcher: Searcher,
    /// Finds whether a file matches at all, without counting its lines.
    scout: Searcher,
    head: Vec<u8>,
    bytes: Vec<u8>,
}

impl<'a> FileSearch<'a> {
    fn new(query: &'a Query, regex: RegexMatcher) -> Self {
        let mut builder = SearcherBuilder::new();
        builder
            .binary_detection(BinaryDetection::quit(0))
            .heap_limit(Some(disk::MAX_FILE_BYTES as usize));
        let scout = builder.clone().line_number(false).build();
        let searcher = builder.before_context(query.context).after_context(query.context).build();
        Self { query, regex, searcher, scout, head: vec![0; HEAD_BYTES], bytes: Vec::new() }
    }

    fn hits(&self, limit: usize) -> Hits {
        Hits {
            count: 0,
            lines: Vec::new(),
            keep_lines: self.query.lines,
            limit,
            regex: None,
            may_be_utf16: false,
        }
    }

    fn text(&mut self, text: &[u8]) -> io::Result<Hits> {
        let mut hits = Hits { regex: Some(self.regex.clone()), ..self.hits(self.query.limit) };
        self.searcher.search_slice(&self.regex, text, &mut hits)?;
        Ok(hits)
    }

    fn file(&mut self, path: &Path) -> io::Result<Hits> {
        let mut file = File::open(path)?;
        // Nearly every file is done here: an ASCII pattern is the same bytes in every legacy
        // encoding.
        if self.query.pattern.is_ascii() && !self.query.pattern.contains("\\p") {
            let mut hits = Hits { keep_lines: true, ..self.hits(0) };
            // Given the file itself, the searcher would spend a system call on its first three
            // bytes.
            let length = fill(&mut file, &mut self.head)?;
            if length < HEAD_BYTES {
                self.scout.search_slice(&self.regex, &self.head[..length], &mut hits)?;
            } else {
                self.scout.search_reader(&self.regex, self.head.chain(&file), &mut hits)?;
            }
            if hits.count == 0 && !hits.may_be_utf16 {
                return Ok(hits);
            }
            file.rewind()?;
        }
        self.bytes.clear();
        file.take(MAX_LOADED_BYTES + 1).read_to_end(&mut self.bytes)?;
        if self.bytes.len() as u64 > MAX_LOADED_BYTES {
            let mut hits = Hits { regex: Some(self.regex.clone()), ..self.hits(self.query.limit) };
            self.searcher.search_path(&self.regex, path, &mut hits)?;
            return Ok(hits);
        }
        match charset::decode(&self.bytes) {
            Some(text) => self.text(text.as_bytes()),
            None => Ok(self.hits(0)),
        }
    }
}

/// Returns how much was read. `read_to_end` would start with several small reads.
fn fill(file: &mut File, buffer: &mut [u8]) -> io::Result<usize> {
    let mut length = 0;
    while length < buffer.len() {
        match file.read(&mut buffer[length..]) {
            Ok(0) => break,
            Ok(count) => length += count,
            Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
            Err(error) => return Err(error),
        }
    }
    Ok(length)
}

struct Hits {
    count: usize,
    lines: Vec<Line>,
    keep_lines: bool,
    limit: usize,
    /// To show the part of a long line that matched.
    regex: Option<RegexMatcher>,
    may_be_utf16: bool,
}

impl Hits {
    fn push(&mut self, number: Option<u64>, bytes: &[u8], is_match: bool) {
        use grep_matcher::Matcher;
        let Some(regex) = self.regex.as_ref().filter(|_| self.keep_lines) else { return };
        let line = bytes.strip_suffix(b"\n").unwrap_or(bytes);
        let line = line.strip_suffix(b"\r").unwrap_or(line);
        let text = if line.len() <= MAX_LINE_BYTES {
            String::from_utf8_lossy(line).into_owned()
        } else {
            let at = regex.find(line).ok().flatten().map_or(0, |found| found.start());
            let start = at.saturating_sub(MAX_LINE_BYTES / 4);
            let part =
                String::from_utf8_lossy(&line[start..line.len().min(start + MAX_LINE_BYTES)]);
            let column = String::from_utf8_lossy(&line[..start]).chars().count() + 1;
            format!(
                "{} [long line, cut; shown from column {column}]",
                part.trim_matches('\u{fffd}')
            )
        };
        self.lines.push(Line { number: number.unwrap_or(0), text, is_match });
    }
}

impl Sink for Hits {
    type Error = io::Error;

    fn matched(&mut self, _: &Searcher, found: &SinkMatch) -> io::Result<bool> {
        self.count += 1;
        self.push(found.line_number(), found.bytes(), true);
        Ok(!self.keep_lines || self.count <= self.limit)
    }

    fn binary_data(&mut self, _: &Searcher, offset: u64) -> io::Result<bool> {
        self.may_be_utf16 = offset <= 1;
        Ok(false)
    }

    fn context(&mut self, _: &Searcher, context: &SinkContext) -> io::Result<bool> {
        self.push(context.line_number(), context.bytes(), false);
        Ok(true)
    }
}
