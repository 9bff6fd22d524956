//! Searching one file, in whatever encoding it has.

use std::fs::File;
use std::io::{self, Read, Seek};
use std::path::Path;

use anyhow::{Result, anyhow};
use grep_matcher::Matcher;
use grep_regex::{ErrorKind, RegexMatcher, RegexMatcherBuilder};
use grep_searcher::{BinaryDetection, Searcher, SearcherBuilder, Sink, SinkContext, SinkMatch};

use crate::os::disk;
use crate::text::charset;
use crate::text::endings::{file_to_lf, has_cr_lines};

const MAX_LINE_BYTES: usize = 400;
const MAX_LINES_OF_MATCH: usize = 60;
const HEAD_BYTES: usize = 64 << 10;
/// Larger files are streamed, and taken to be UTF-8 or marked UTF-16.
const MAX_LOADED_BYTES: u64 = 8 << 20;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Role {
    Match,
    /// A later line of a match that spans several.
    Continuation,
    Context,
}

pub struct Line {
    pub number: u64,
    pub text: String,
    pub role: Role,
}

#[derive(Clone)]
pub(super) struct Pattern {
    regex: RegexMatcher,
    spans_lines: bool,
    /// Whether the pattern is ASCII, and so the same bytes in every legacy encoding.
    is_ascii: bool,
    /// Whether it may match characters that it does not spell out.
    has_wildcards: bool,
}

impl Pattern {
    pub fn new(text: &str, ignore_case: bool, multiline: bool) -> Result<Self> {
        let mut builder = RegexMatcherBuilder::new();
        builder.case_insensitive(ignore_case).multi_line(true).dot_matches_new_line(multiline);
        let within_lines = builder.clone().crlf(true).line_terminator(Some(b'\n')).build(text);
        let names_newline = within_lines
            .as_ref()
            .is_err_and(|error| matches!(error.kind(), ErrorKind::NotAllowed(_)));
        let spans_lines = multiline || names_newline;
        let regex = (if spans_lines { builder.build(text) } else { within_lines })
            .map_err(|error| anyhow!("the pattern is not a valid regular expression: {error}"))?;
        let has_wildcards = text.contains(['.', '[', '\\']);
        Ok(Self { regex, spans_lines, is_ascii: text.is_ascii(), has_wildcards })
    }
}

/// Which lines to keep.
#[derive(Clone, Copy)]
pub(super) struct WantedLines {
    pub before: usize,
    pub after: usize,
    /// The search stops at the first match past this many.
    pub limit: usize,
}

/// How many matches there are, and their lines if those are wanted.
type Matches = (usize, Vec<Line>);

/// One thread's searchers and buffers, which are reused from file to file.
pub(super) struct FileSearch {
    pattern: Pattern,
    wanted: Option<WantedLines>,
    searcher: Searcher,
    /// Finds whether a file matches at all, without counting its lines.
    prescanner: Searcher,
    head: Vec<u8>,
    bytes: Vec<u8>,
}

impl FileSearch {
    pub fn new(pattern: Pattern, wanted: Option<WantedLines>) -> Self {
        let mut builder = SearcherBuilder::new();
        builder
            .binary_detection(BinaryDetection::quit(0))
            .heap_limit(Some(disk::MAX_FILE_BYTES as usize));
        let prescanner = builder.clone().line_number(false).build();
        if let Some(WantedLines { before, after, .. }) = wanted {
            builder.before_context(before).after_context(after);
        }
        let searcher = builder.multi_line(pattern.spans_lines).build();
        Self { pattern, wanted, searcher, prescanner, head: vec![0; HEAD_BYTES], bytes: Vec::new() }
    }

    pub fn text(&mut self, text: &str) -> io::Result<Matches> {
        let text = if self.pattern.spans_lines || has_cr_lines(text) {
            file_to_lf(text)
        } else {
            text.into()
        };
        let mut hits = Hits::new(&self.pattern.regex, self.wanted);
        self.searcher.search_slice(&self.pattern.regex, text.as_bytes(), &mut hits)?;
        Ok((hits.count, hits.lines))
    }

    /// Searches a file on disk. Returns `None` for a binary file.
    pub fn file(&mut self, path: &Path) -> io::Result<Option<Matches>> {
        let mut file = File::open(path)?;
        let Pattern { regex, spans_lines, is_ascii, has_wildcards } = &self.pattern;
        // Scan the raw bytes first. That rules out nearly every file without decoding it.
        if *is_ascii && !spans_lines {
            let mut prescan = Prescan::default();
            // Read the head ourselves. Given the file, the searcher would spend a system call on
            // its first three bytes.
            let length = fill(&mut file, &mut self.head)?;
            let head = &self.head[..length];
            if length < HEAD_BYTES {
                self.prescanner.search_slice(regex, head, &mut prescan)?;
            } else {
                self.prescanner.search_reader(regex, head.chain(&file), &mut prescan)?;
            }
            match prescan {
                Prescan::Binary => return Ok(None),
                Prescan::Nothing if !has_wildcards || str::from_utf8(head).is_ok() => {
                    return Ok(Some(Matches::default()));
                }
                Prescan::Nothing | Prescan::WorthDecoding => file.rewind()?,
            }
        }
        self.bytes.clear();
        file.take(MAX_LOADED_BYTES + 1).read_to_end(&mut self.bytes)?;
        if self.bytes.len() as u64 > MAX_LOADED_BYTES {
            let mut hits = Hits::new(regex, self.wanted);
            self.searcher.search_path(regex, path, &mut hits)?;
            return Ok((hits.count > 0 || !hits.is_binary).then_some((hits.count, hits.lines)));
        }
        charset::decode(&self.bytes).map(|text| self.text(&text)).transpose()
    }
}

/// Fills `buffer`, and returns how much was read. `read_to_end` would start with several small
/// reads.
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

#[derive(Default)]
enum Prescan {
    #[default]
    Nothing,
    WorthDecoding,
    Binary,
}

impl Sink for Prescan {
    type Error = io::Error;

    fn matched(&mut self, _: &Searcher, _: &SinkMatch) -> io::Result<bool> {
        *self = Self::WorthDecoding;
        Ok(false)
    }

    fn binary_data(&mut self, _: &Searcher, offset: u64) -> io::Result<bool> {
        let may_be_utf16 = offset <= 1;
        *self = if may_be_utf16 { Self::WorthDecoding } else { Self::Binary };
        Ok(false)
    }
}

struct Hits<'a> {
    count: usize,
    lines: Vec<Line>,
    is_binary: bool,
    wanted: Option<WantedLines>,
    /// Used to find the part of a long line that matched.
    regex: &'a RegexMatcher,
}

impl<'a> Hits<'a> {
    fn new(regex: &'a RegexMatcher, wanted: Option<WantedLines>) -> Self {
        Self { count: 0, lines: Vec::new(), is_binary: false, wanted, regex }
    }

    fn push(&mut self, number: u64, bytes: &[u8], role: Role) {
        let line = bytes.strip_suffix(b"\n").unwrap_or(bytes);
        let line = line.strip_suffix(b"\r").unwrap_or(line);
        let text = if line.len() <= MAX_LINE_BYTES {
            String::from_utf8_lossy(line).into_owned()
        } else {
            let at = self.regex.find(line).ok().flatten().map_or(0, |found| found.start());
            let start = at.saturating_sub(MAX_LINE_BYTES / 4);
            let part =
                String::from_utf8_lossy(&line[start..line.len().min(start + MAX_LINE_BYTES)]);
            let column = String::from_utf8_lossy(&line[..start]).chars().count() + 1;
            format!(
                "{} [long line, cut; shown from column {column}]",
                part.trim_matches('\u{fffd}')
            )
        };
        self.lines.push(Line { number, text, role });
    }
}

impl Sink for Hits<'_> {
    type Error = io::Error;

    fn matched(&mut self, _: &Searcher, found: &SinkMatch) -> io::Result<bool> {
        self.count += 1;
        let Some(wanted) = self.wanted else { return Ok(true) };
        let first = found.line_number().unwrap_or(0);
        let mut lines = (first..).zip(found.lines());
        for (number, line) in lines.by_ref().take(MAX_LINES_OF_MATCH) {
            self.push(number, line, if number == first { Role::Match } else { Role::Continuation });
        }
        if let (Some((end, _)), Some(shown)) = (lines.last(), self.lines.last_mut()) {
            shown.text += &format!(" [the match goes on to line {end}]");
        }
        Ok(self.count <= wanted.limit)
    }

    fn binary_data(&mut self, _: &Searcher, _: u64) -> io::Result<bool> {
        self.is_binary = true;
        Ok(false)
    }

    fn context(&mut self, _: &Searcher, context: &SinkContext) -> io::Result<bool> {
        self.push(context.line_number().unwrap_or(0), context.bytes(), Role::Context);
        Ok(true)
    }
}
