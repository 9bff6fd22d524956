//! The patch format that GPT models are trained on, from `*** Begin Patch` to `*** End Patch`.
//! All text here has `\n` line endings.

use anyhow::{Context, Result, bail, ensure};

use super::display::one_line;
use super::matching;

pub const START: &str = "*** Begin Patch";
pub const END: &str = "*** End Patch";

pub struct FilePatch {
    pub path: String,
    pub operation: Operation,
}

pub enum Operation {
    Add(String),
    Delete,
    Update { new_path: Option<String>, hunks: Vec<Hunk> },
}

#[derive(Default)]
pub struct Hunk {
    /// The lines after `@@`, which come before the hunk in the file, such as its function's
    /// signature.
    headers: Vec<String>,
    /// Each with its sign: a space, `-` or `+`.
    lines: Vec<(char, String)>,
    ends_file: bool,
}

pub fn parse(patch: &str) -> Result<Vec<FilePatch>> {
    // A patch that is indented as a whole has its markers at the margin of its first line.
    let margin = patch
        .lines()
        .find(|line| line.trim() == START)
        .and_then(|line| line.split_once('*'))
        .map_or("", |it| it.0);
    let body =
        patch.lines().skip_while(|line| line.trim() != START).take_while(|line| line.trim() != END);
    let is_indented =
        body.into_iter().all(|line| line.starts_with(margin) || line.trim().is_empty());
    let lines =
        patch.lines().map(|line| line.strip_prefix(margin).filter(|_| is_indented).unwrap_or(line));
    let last = patch
        .lines()
        .zip(1..)
        .filter(|(line, _)| !line.trim().is_empty())
        .last()
        .map_or(0, |it| it.1);
    let mut lines = lines.zip(1..).skip_while(|(line, _)| line.trim() != START);
    ensure!(lines.next().is_some(), "a patch starts with a line `{START}`");
    let mut files: Vec<FilePatch> = Vec::new();
    while let Some((line, number)) = lines.next() {
        if line.trim_end() != END && (number != last || line.trim() != END) {
            add_line(&mut files, line)
                .with_context(|| format!("line {number} of the patch, `{}`", one_line(line, 80)))?;
        } else if lines.by_ref().all(|(line, _)| line.trim() != START) {
            ensure!(!files.is_empty(), "the patch names no file");
            return Ok(files);
        }
    }
    bail!("the patch has no line `{END}`, so it may have been cut off")
}

fn add_line(files: &mut Vec<FilePatch>, line: &str) -> Result<()> {
    // In a hunk, one space before a marker makes it a line of the file.
    let is_in_hunk = matches!(files.last(), Some(FilePatch { operation: Operation::Update { hunks, .. }, .. }) if !hunks.is_empty());
    let marker = if is_in_hunk && line.starts_with(" *") { line } else { line.trim_start() };
    let named = |start: &str| marker.strip_prefix(start).map(|path| path.trim().to_owned());
    let update = Operation::Update { new_path: None, hunks: Vec::new() };
    let starts = [
        ("*** Add File:", Operation::Add(String::new())),
        ("*** Delete File:", Operation::Delete),
        ("*** Update File:", update),
    ];
    let mut started = starts.into_iter();
    if let Some(file) =
        started.find_map(|(start, operation)| Some(FilePatch { path: named(start)?, operation }))
    {
        files.push(file);
        return Ok(());
    }
    match files.last_mut().map(|file| &mut file.operation) {
        Some(Operation::Add(text)) => {
            let content = line.strip_prefix('+').or(line.is_empty().then_some(""));
            text.extend([content.context("each line of a new file starts with `+`")?, "\n"]);
        }
        Some(Operation::Update { new_path, hunks }) => match named("*** Move to:") {
            Some(path) => *new_path = Some(path),
            None => add_to_hunks(hunks, line)?,
        },
        _ if line.trim().is_empty() => {}
        _ => bail!("expected `*** Add File: `, `*** Update File: ` or `*** Delete File: `"),
    }
    Ok(())
}

fn add_to_hunks(hunks: &mut Vec<Hunk>, line: &str) -> Result<()> {
    let header = line.strip_prefix("@@");
    if hunks.last().is_none_or(|hunk| header.is_some() && !hunk.lines.is_empty()) {
        hunks.push(Hunk::default());
    }
    let Some(hunk) = hunks.last_mut() else { return Ok(()) };
    match (header, line.chars().next()) {
        (Some(header), _) => {
            // A unified diff's line numbers are too often wrong to be of use.
            let is_numbered = header.trim_start().starts_with('-') && header.contains("@@");
            let header = header.trim_end().trim_end_matches("@@").trim();
            hunk.headers.extend((!is_numbered && !header.is_empty()).then(|| header.to_owned()));
        }
        (_, Some(sign @ (' ' | '-' | '+'))) => hunk.lines.push((sign, line[1..].to_owned())),
        (_, None) => hunk.lines.push((' ', String::new())),
        _ if line.trim_end() == "*** End of File" => hunk.ends_file = true,
        _ if line.starts_with("\\ No newline") => {}
        _ => bail!("each line of a hunk starts with a space, `-` or `+`"),
    }
    Ok(())
}

/// `may_quote` says whether an error may show lines of `text`.
pub fn apply(text: &str, hunks: &[Hunk], may_quote: bool) -> Result<String> {
    let lines: Vec<&str> = text.lines().collect();
    let mut places: Vec<HunkMatch> = Vec::new();
    for (hunk, number) in hunks.iter().zip(1..) {
        let from = places.last().map_or(0, HunkMatch::end);
        places.push(hunk.find(&lines, from, may_quote).with_context(|| format!("hunk {number}"))?);
    }
    let mut patched: Vec<&str> = Vec::new();
    let mut at = 0;
    for (index, place) in places.iter().enumerate() {
        let next = places.get(index + 1).map_or(lines.len(), |next| next.start);
        if let Some(other) = place.other_match.filter(|other| other + place.length() <= next) {
            bail!(
                "hunk {} fits at line {} and at line {}. Give more lines around it, or name its \
                 function after `@@`",
                index + 1,
                place.start + 1,
                other + 1
            );
        }
        patched.extend(&lines[at..place.start]);
        at = place.start;
        for (sign, line) in place.lines {
            match sign {
                '+' => patched.push(line),
                ' ' => patched.push(lines[at]),
                _ => {}
            }
            at += usize::from(*sign != '+');
        }
    }
    patched.extend(&lines[at..]);
    let has_final_newline = !patched.is_empty() && (text.is_empty() || text.ends_with('\n'));
    Ok(patched.join("\n") + if has_final_newline { "\n" } else { "" })
}

/// Where a hunk fits. Lines count from 0.
struct HunkMatch<'a> {
    start: usize,
    lines: &'a [(char, String)],
    /// A later line where it fits as well.
    other_match: Option<usize>,
}

impl HunkMatch<'_> {
    fn length(&self) -> usize {
        old_lines(self.lines).len()
    }

    fn end(&self) -> usize {
        self.start + self.length()
    }
}

impl Hunk {
    fn find(&self, text: &[&str], earliest: usize, may_quote: bool) -> Result<HunkMatch<'_>> {
        let mut from = earliest;
        for header in &self.headers {
            let is_line = |at: &usize| text[*at].trim() == header;
            let is_part = |at: &usize| text[*at].contains(header);
            let later = from..text.len();
            // A header may also match before `from`, because several hunks in one function may each
            // name it.
            let found = (later.clone().find(is_line))
                .or_else(|| (0..from).any(|at| is_line(&at)).then_some(from))
                .or_else(|| later.clone().find(is_part))
                .or_else(|| (0..from).any(|at| is_part(&at)).then_some(from));
            from = found.with_context(|| format!("no line has `{}`", one_line(header, 80)))?;
        }
        // A blank line between two hunks or files is not always meant as context.
        let blank = self.lines.iter().rev().take_while(|line| line.0 == ' ' && line.1.is_empty());
        let trimmed = &self.lines[..self.lines.len() - blank.count()];
        let found =
            [&self.lines[..], trimmed].into_iter().find_map(|lines| self.fit(lines, text, from));
        found.with_context(|| {
            let old = old_lines(&self.lines);
            let is_earlier = self.fit(trimmed, text, 0).is_some();
            match matching::nearest(text, &old) {
                _ if is_earlier => {
                    "its lines come before the last hunk's, or before its `@@` line. \
                                    Hunks go in the file's order"
                        .to_owned()
                }
                near if may_quote && !near.is_empty() => {
                    format!("its lines were not found. The nearest are:\n{near}")
                }
                _ => "its lines were not found. Read the file again".to_owned(),
            }
        })
    }

    fn fit<'a>(
        &self,
        lines: &'a [(char, String)],
        text: &[&str],
        from: usize,
    ) -> Option<HunkMatch<'a>> {
        let old = old_lines(lines);
        if old.is_empty() {
            let is_last = self.headers.is_empty() || self.ends_file;
            let start = if is_last { text.len() } else { text.len().min(from + 1) };
            return Some(HunkMatch { start, lines, other_match: None });
        }
        let last_start = text.len().checked_sub(old.len())?;
        let first_start = if self.ends_file { last_start.max(from) } else { from };
        // Ignore indentation only if the hunk adds nothing, because added lines would get the wrong
        // indentation.
        let adds = lines.iter().any(|(sign, _)| *sign == '+');
        let trimmed: fn(&str) -> &str = if adds { str::trim_end } else { str::trim };
        type Likeness<'a> = &'a dyn Fn(&str, &str) -> bool;
        let likenesses: [Likeness; 4] = [
            &|a, b| a == b,
            &|a, b| a.trim_end() == b.trim_end(),
            &|a, b| trimmed(a) == trimmed(b),
            &|a, b| trimmed(a).chars().map(plain).eq(trimmed(b).chars().map(plain)),
        ];
        likenesses.iter().find_map(|is_alike| {
            let fits = |start: &usize| old.iter().zip(&text[*start..]).all(|(a, b)| is_alike(a, b));
            let mut starts = (first_start..=last_start).filter(fits);
            let start = starts.next()?;
            Some(HunkMatch {
                start,
                lines,
                other_match: starts.next().filter(|_| self.headers.is_empty()),
            })
        })
    }
}

/// Models write typographic quotes, dashes and spaces as plain ones.
fn plain(c: char) -> char {
    match c {
        '‘'..='‛' => '\'',
        '“'..='‟' => '"',
        '\u{2010}'..='\u{2015}' | '−' => '-',
        '\u{a0}' | '\u{2002}'..='\u{200a}' | '\u{202f}' => ' ',
        c => c,
    }
}

/// The same patch, for paths that start at `folder`.
pub fn in_folder(patch: &str, folder: &str) -> String {
    let moved = |line: &str| match line.split_once(':') {
        Some((
            marker @ ("*** Add File" | "*** Delete File" | "*** Update File" | "*** Move to"),
            path,
        )) => {
            format!("{marker}: {}\n", std::path::Path::new(folder).join(path.trim()).display())
        }
        _ => format!("{line}\n"),
    };
    patch.lines().map(moved).collect()
}

fn old_lines(lines: &[(char, String)]) -> Vec<&str> {
    lines.iter().filter(|(sign, _)| *sign != '+').map(|(_, line)| line.as_str()).collect()
}
