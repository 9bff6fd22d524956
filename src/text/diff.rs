//! Line diffs, as edits and as unified text.

use std::fmt::Write;
use std::ops::Range;
use std::time::{Duration, Instant};

use similar::{Algorithm, ChangeTag, DiffOp, DiffTag, DiffableStr};

use super::common_ends::{common_prefix, common_suffix};
use super::display;
use super::edits::Replacement;
use super::endings::{file_to_lf, has_cr_lines};
use super::position::line_of;

/// Past this the diff is still correct, only coarser.
const TIMEOUT: Duration = Duration::from_millis(500);
const CONTEXT_LINES: usize = 3;

/// The whole-line edits that turn `old` into `new`. No two of them touch.
pub fn lines(old: &str, new: &str) -> Vec<Replacement> {
    if old == new {
        return Vec::new();
    }
    let same = common_prefix(old, new);
    let head = old.as_bytes()[..same].iter().rposition(|&b| b == b'\n').map_or(0, |at| at + 1);
    let (old_rest, new_rest) = (&old[head..], &new[head..]);
    let same = common_suffix(old_rest, new_rest);
    let suffix = &old_rest.as_bytes()[old_rest.len() - same..];
    let tail = suffix.iter().position(|&b| b == b'\n').map_or(0, |at| same - at - 1);
    let old_lines: Vec<&str> = old_rest[..old_rest.len() - tail].split_inclusive('\n').collect();
    let new_lines: Vec<&str> = new_rest[..new_rest.len() - tail].split_inclusive('\n').collect();

    let deadline = Some(Instant::now() + TIMEOUT);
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

/// As `lines`, but a lone CR ends a line too, and a line that has only got another ending is an
/// edit of its own.
pub fn lines_across_endings(old: &str, new: &str) -> Vec<Replacement> {
    let [old_lines, new_lines] = [old, new].map(DiffableStr::tokenize_lines);
    let [old_bare, new_bare] = [&old_lines, &new_lines]
        .map(|lines| Vec::from_iter(lines.iter().map(|line| line.trim_end_matches(['\r', '\n']))));
    let deadline = Some(Instant::now() + TIMEOUT);
    let (mut edits, mut at) = (Vec::new(), 0);
    let mut replace = |old: &str, new: &str| {
        edits.extend(
            (old != new).then(|| Replacement { range: at..at + old.len(), text: new.into() }),
        );
        at += old.len();
    };
    for op in
        similar::capture_diff_slices_deadline(Algorithm::Myers, &old_bare, &new_bare, deadline)
    {
        let (old, new) = (&old_lines[op.old_range()], &new_lines[op.new_range()]);
        match op.tag() {
            DiffTag::Equal => old.iter().zip(new).for_each(|(old, new)| replace(old, new)),
            _ => replace(&old.concat(), &new.concat()),
        }
    }
    edits
}

/// Where a line of `old` is in `new`. Lines count from 0.
pub fn line_in(old: &str, new: &str, line: usize) -> usize {
    let start: usize = old.split_inclusive('\n').take(line).map(str::len).sum();
    let earlier = lines(old, new).into_iter().take_while(|hunk| hunk.range.end <= start);
    earlier.fold(line, |line, hunk| {
        (line + hunk.text.lines().count()).saturating_sub(old[hunk.range].lines().count())
    })
}

/// A unified diff without file headers.
pub fn unified(old: &str, new: &str) -> String {
    if has_cr_lines(old) && has_cr_lines(new) {
        return unified(&file_to_lf(old), &file_to_lf(new));
    }
    let edits = lines(old, new);
    let (Some(first), Some(last)) = (edits.first(), edits.last()) else { return String::new() };
    // Only the part that is shown gets split, so a small change to a large file stays cheap.
    let above = old[..first.range.start].split_inclusive('\n').rev().take(CONTEXT_LINES);
    let below = old[last.range.end..].split_inclusive('\n').take(CONTEXT_LINES);
    let start = first.range.start - above.map(str::len).sum::<usize>();
    let end = last.range.end + below.map(str::len).sum::<usize>();
    let old_lines: Vec<&str> = old[start..end].split_inclusive('\n').collect();
    let new_end = new.len() - (old.len() - end);
    let new_lines: Vec<&str> = new[start..new_end].split_inclusive('\n').collect();

    // similar's own printer would number the lines from `start`, and show the CR of each CRLF.
    let lines_above = line_of(old, start);
    let span = |lines: Range<usize>| {
        format!("{},{}", lines_above + lines.start + usize::from(!lines.is_empty()), lines.len())
    };
    let mut out = String::new();
    for ops in similar::group_diff_ops(as_ops(old, start..end, &edits), CONTEXT_LINES) {
        let (first, last) = (ops[0], ops[ops.len() - 1]);
        let old_span = span(first.old_range().start..last.old_range().end);
        let new_span = span(first.new_range().start..last.new_range().end);
        let _ = writeln!(out, "@@ -{old_span} +{new_span} @@");
        for change in ops.iter().flat_map(|op| op.iter_changes(&old_lines, &new_lines)) {
            push_lines(&mut out, change.tag(), change.value());
        }
    }
    out
}

/// Whole-line edits as similar's operations on the lines of `old[part]`.
fn as_ops(old: &str, part: Range<usize>, edits: &[Replacement]) -> Vec<DiffOp> {
    let count = |text: &str| text.split_inclusive('\n').count();
    let mut ops = Vec::new();
    let mut at = part.start;
    let (mut old_index, mut new_index) = (0, 0);
    for edit in edits {
        let len = count(&old[at..edit.range.start]);
        ops.push(DiffOp::Equal { old_index, new_index, len });
        (old_index, new_index) = (old_index + len, new_index + len);
        let (old_len, new_len) = (count(&old[edit.range.clone()]), count(&edit.text));
        ops.push(DiffOp::Replace { old_index, old_len, new_index, new_len });
        (old_index, new_index) = (old_index + old_len, new_index + new_len);
        at = edit.range.end;
    }
    ops.push(DiffOp::Equal { old_index, new_index, len: count(&old[at..part.end]) });
    ops
}

/// Two short texts that differ as `old` and `new` do: the changed lines, with some around them.
pub fn excerpts(old: &str, new: &str, max_bytes: usize) -> [String; 2] {
    let diff = unified(old, new);
    ['+', '-'].map(|other_side| {
        let own = diff.split_inclusive('\n').filter(|line| !line.starts_with([other_side, '\\']));
        let text: String =
            own.map(|line| if line.starts_with('@') { line } else { &line[1..] }).collect();
        display::head_and_tail(&text, max_bytes).into_owned()
    })
}

/// One change as `-` and `+` lines.
pub fn hunk(old: &str, new: &str) -> String {
    let mut out = String::new();
    push_lines(&mut out, ChangeTag::Delete, old);
    push_lines(&mut out, ChangeTag::Insert, new);
    out
}

fn push_lines(out: &mut String, sign: ChangeTag, text: &str) {
    for line in text.lines() {
        let _ = writeln!(out, "{sign}{line}");
    }
    if sign != ChangeTag::Equal && !text.is_empty() && !text.ends_with(['\n', '\r']) {
        out.push_str("\\ No newline at end of file\n");
    }
}
