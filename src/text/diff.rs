//! Line diffs, as edits and as unified text.

use std::fmt::Write;
use std::time::{Duration, Instant};

use similar::{Algorithm, DiffTag};

use super::edits::Replacement;
use super::position::line_of;

/// Past this the diff is still correct, only coarser.
const PATIENCE: Duration = Duration::from_millis(500);
const CONTEXT_LINES: usize = 3;

/// The whole-line edits that turn `old` into `new`. No two of them touch.
pub fn lines(old: &str, new: &str) -> Vec<Replacement> {
    if old == new {
        return Vec::new();
    }
    let same = old.bytes().zip(new.bytes()).take_while(|(a, b)| a == b).count();
    let head = old.as_bytes()[..same].iter().rposition(|&b| b == b'\n').map_or(0, |at| at + 1);
    let (old_rest, new_rest) = (&old[head..], &new[head..]);
    let same =
        old_rest.bytes().rev().zip(new_rest.bytes().rev()).take_while(|(a, b)| a == b).count();
    let suffix = &old_rest.as_bytes()[old_rest.len() - same..];
    let tail = suffix.iter().position(|&b| b == b'\n').map_or(0, |at| same - at - 1);
    let old_lines: Vec<&str> = old_rest[..old_rest.len() - tail].split_inclusive('\n').collect();
    let new_lines: Vec<&str> = new_rest[..new_rest.len() - tail].split_inclusive('\n').collect();

    let deadline = Some(Instant::now() + PATIENCE);
    let mut edits: Vec<Replacement> = Vec::new();
    let (mut old_at, mut new_line, mut old_line) = (head, 0, 0);
    for op in
        similar::capture_diff_slices_deadline(Algorithm::Myers, &old_lines, &new_lines, deadline)
    {
        let (old_end, new_end) = (old_line + op.old_range().len(), new_line + op.new_range().len());
        let end =
            old_at + old_lines[old_line..old_end].iter().map(|line| line.len()).sum::<usize>();
        if op.tag() != DiffTag::Equal {
            let text = new_lines[new_line..new_end].concat();
            match edits.last_mut() {
                Some(last) if last.range.end == old_at => {
                    last.range.end = end;
                    last.text += &text;
                }
                _ => edits.push(Replacement { range: old_at..end, text }),
            }
        }
        (old_at, old_line, new_line) = (end, old_end, new_end);
    }
    edits
}

/// A unified diff without file headers.
pub fn unified(old: &str, new: &str) -> String {
    let edits = lines(old, new);
    let line_count = |text: &str| text.split_inclusive('\n').count();
    let near = |a: &Replacement, b: &Replacement| {
        line_count(&old[a.range.end..b.range.start]) <= 2 * CONTEXT_LINES
    };
    let mut out = String::new();
    let (mut counted, mut old_line, mut added) = (0, 0, 0isize);
    for group in edits.chunk_by(near) {
        let (first, last) = (group[0].range.start, group[group.len() - 1].range.end);
        let start = first
            - old[..first]
                .split_inclusive('\n')
                .rev()
                .take(CONTEXT_LINES)
                .map(str::len)
                .sum::<usize>();
        let end = last
            + old[last..].split_inclusive('\n').take(CONTEXT_LINES).map(str::len).sum::<usize>();
        old_line += line_of(&old[counted..], start - counted);
        counted = start;

        let (mut body, mut at, mut growth) = (String::new(), start, 0isize);
        for edit in group {
            push_lines(&mut body, ' ', &old[at..edit.range.start]);
            push_lines(&mut body, '-', &old[edit.range.clone()]);
            push_lines(&mut body, '+', &edit.text);
            growth +=
                line_count(&edit.text) as isize - line_count(&old[edit.range.clone()]) as isize;
            at = edit.range.end;
        }
        push_lines(&mut body, ' ', &old[at..end]);

        let old_count = line_count(&old[start..end]);
        let span = |line: usize, count: usize| format!("{},{count}", line + usize::from(count > 0));
        let new_span =
            span(old_line.saturating_add_signed(added), old_count.saturating_add_signed(growth));
        let _ = write!(out, "@@ -{} +{new_span} @@\n{body}", span(old_line, old_count));
        added += growth;
    }
    out
}

/// One change as `-` and `+` lines.
pub fn hunk(old: &str, new: &str) -> String {
    let mut out = String::new();
    push_lines(&mut out, '-', old);
    push_lines(&mut out, '+', new);
    out
}

fn push_lines(out: &mut String, sign: char, text: &str) {
    for line in text.lines() {
        let _ = writeln!(out, "{sign}{line}");
    }
    if sign != ' ' && !text.is_empty() && !text.ends_with('\n') {
        out.push_str("\\ No newline at end of file\n");
    }
}
