//! Finds the text that an Edit names: forgiving about white space, and about nothing else.
//! All text here has `\n` line endings.

use std::fmt::Write;
use std::ops::Range;

use super::display::clip;
use super::edits::{self, Replacement};
use super::position::line_of;

pub struct Replaced {
    pub text: String,
    pub count: usize,
    /// What had to be overlooked to find the match.
    pub overlooked: Option<&'static str>,
}

#[derive(Debug, PartialEq, Eq)]
pub enum Miss {
    /// The most similar real lines, numbered; empty when nothing is similar.
    NotFound { nearest: String },
    /// The first few one-based lines with a match.
    Ambiguous { lines: Vec<usize> },
}

pub const MATCHES_LISTED: usize = 10;

/// `old` must not be empty.
pub fn replace(text: &str, old: &str, new: &str, all: bool) -> Result<Replaced, Miss> {
    let Some(first) = text.find(old) else { return replace_loosely(text, old, new) };
    if all {
        return Ok(Replaced {
            text: text.replace(old, new),
            count: text.matches(old).count(),
            overlooked: None,
        });
    }
    // Overlapping matches count: `aa` is ambiguous in `aaa`.
    let step = old.chars().next().map_or(1, char::len_utf8);
    let starts: Vec<usize> = std::iter::successors(Some(first), |at| {
        text[at + step..].find(old).map(|next| at + step + next)
    })
    .take(MATCHES_LISTED)
    .collect();
    if starts.len() > 1 {
        return Err(Miss::Ambiguous {
            lines: starts.iter().map(|&at| line_of(text, at) + 1).collect(),
        });
    }
    let text = [&text[..first], new, &text[first + old.len()..]].concat();
    Ok(Replaced { text, count: 1, overlooked: None })
}

/// How the file's indentation differs from the model's. The difference must be the same on every
/// line.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Shift<'a> {
    Add(&'a str),
    Remove(&'a str),
}

fn replace_loosely(text: &str, old: &str, new: &str) -> Result<Replaced, Miss> {
    let lines: Vec<&str> = text.split_inclusive('\n').collect();
    let wanted: Vec<&str> = old.lines().collect();
    let found: Vec<(usize, Shift)> = (lines.windows(wanted.len()).enumerate())
        .filter_map(|(at, real)| Some((at, shift_between(real, &wanted)?)))
        .take(MATCHES_LISTED)
        .collect();
    let not_found = || Miss::NotFound { nearest: nearest(&lines, &wanted) };
    let (at, shift) = match found[..] {
        [] => return Err(not_found()),
        [only] => only,
        _ => return Err(Miss::Ambiguous { lines: found.iter().map(|(at, _)| at + 1).collect() }),
    };
    let real = &lines[at..at + wanted.len()];
    let mut range = span(&lines, at..at + wanted.len());
    let mut replacement = restyle(new, &wanted, real, shift).ok_or_else(not_found)?;
    match (old.ends_with('\n'), text[..range.end].ends_with('\n')) {
        (false, true) => range.end -= 1,
        (true, false) if replacement.ends_with('\n') => replacement.truncate(replacement.len() - 1),
        _ => {}
    }
    Ok(Replaced {
        text: edits::apply(text, &[Replacement { range, text: replacement }]),
        count: 1,
        overlooked: Some(if shift == Shift::Add("") {
            "trailing white space"
        } else {
            "indentation"
        }),
    })
}

fn span(lines: &[&str], which: Range<usize>) -> Range<usize> {
    let offset = |line: usize| lines[..line].iter().map(|line| line.len()).sum::<usize>();
    offset(which.start)..offset(which.end)
}

fn content(line: &str) -> &str {
    line.trim_matches([' ', '\t', '\n'])
}

fn indentation(line: &str) -> &str {
    &line[..line.len() - line.trim_start_matches([' ', '\t']).len()]
}

fn shift_between<'a>(real: &[&'a str], wanted: &[&'a str]) -> Option<Shift<'a>> {
    let mut shift = None;
    for (real, wanted) in real.iter().zip(wanted) {
        if content(real) != content(wanted) {
            return None;
        }
        if content(real).is_empty() {
            continue;
        }
        let (real, wanted) = (indentation(real), indentation(wanted));
        let here = real
            .strip_suffix(wanted)
            .map(Shift::Add)
            .or(wanted.strip_suffix(real).map(Shift::Remove))?;
        if *shift.get_or_insert(here) != here {
            return None;
        }
    }
    shift
}

/// `new` at the file's indentation. Lines that the edit leaves alone keep their real bytes.
fn restyle(new: &str, wanted: &[&str], real: &[&str], shift: Shift) -> Option<String> {
    let mut unused = 0;
    let mut lines = Vec::new();
    for line in new.split('\n') {
        let kept = wanted[unused..].iter().position(|old| *old == line && !line.is_empty());
        lines.push(match (kept, shift) {
            (Some(ahead), _) => {
                unused += ahead + 1;
                real[unused - 1].trim_end_matches('\n').to_owned()
            }
            _ if content(line).is_empty() => String::new(),
            (None, Shift::Add(more)) if more.contains('\t') && line.starts_with(' ') => {
                return None;
            }
            (None, Shift::Add(more)) => format!("{more}{line}"),
            (None, Shift::Remove(less)) => line.strip_prefix(less)?.to_owned(),
        });
    }
    Some(lines.join("\n"))
}

pub(super) fn nearest(lines: &[&str], wanted: &[&str]) -> String {
    const LINES_SHOWN: usize = 20;
    let likeness = |a: &str, b: &str| {
        let start = |line| content(line).chars().take(200).collect::<String>();
        strsim::sorensen_dice(&start(a), &start(b))
    };
    // Find the best matches for the longest line, which is the most distinctive, and then score
    // each with its neighbours.
    let Some(anchor) = (0..wanted.len()).max_by_key(|&at| content(wanted[at]).len()) else {
        return String::new();
    };
    let mut candidates: Vec<(f64, usize)> = lines
        .iter()
        .take(100_000)
        .enumerate()
        .map(|(at, line)| (likeness(line, wanted[anchor]), at))
        .collect();
    candidates.sort_by(|a, b| b.0.total_cmp(&a.0));
    let best = (candidates.iter().take(20).rev())
        .map(|&(_, at)| at.saturating_sub(anchor))
        .map(|start| {
            (lines[start..].iter().zip(wanted).map(|(a, b)| likeness(a, b)).sum::<f64>(), start)
        })
        .max_by(|a, b| a.0.total_cmp(&b.0));
    let mut shown = String::new();
    if let Some((_, start)) = best.filter(|(score, _)| *score > 0.2 || lines.len() <= LINES_SHOWN) {
        for (at, line) in lines
            .iter()
            .enumerate()
            .skip(start.saturating_sub(1))
            .take(LINES_SHOWN.min(wanted.len() + 2))
        {
            let _ = writeln!(shown, "{}\t{}", at + 1, clip(line.trim_end_matches('\n'), 300));
        }
    }
    shown
}
