//! Edits as values: ordered, disjoint replacements of byte ranges.

use std::ops::Range;

use super::common_ends::{common_prefix, common_suffix};
use super::diff;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Replacement {
    pub range: Range<usize>,
    pub text: String,
}

impl Replacement {
    pub fn growth(&self) -> isize {
        self.text.len() as isize - self.range.len() as isize
    }
}

pub fn apply(base: &str, edits: &[Replacement]) -> String {
    let mut result = String::with_capacity(
        base.len().saturating_add_signed(edits.iter().map(Replacement::growth).sum()),
    );
    let mut copied = 0;
    for edit in edits {
        result.push_str(&base[copied..edit.range.start]);
        result.push_str(&edit.text);
        copied = edit.range.end;
    }
    result + &base[copied..]
}

/// The edits that take `apply(base, edits)` back to `base`.
pub fn invert(base: &str, edits: &[Replacement]) -> Vec<Replacement> {
    let mut shift = 0;
    edits
        .iter()
        .map(|edit| {
            let start = edit.range.start.saturating_add_signed(shift);
            shift += edit.growth();
            Replacement {
                range: start..start + edit.text.len(),
                text: base[edit.range.clone()].to_owned(),
            }
        })
        .collect()
}

/// Whether two ranges of one text compete. An insertion at the edge of a range does not.
pub fn overlap(a: &Range<usize>, b: &Range<usize>) -> bool {
    a.start < b.end && b.start < a.end
}

/// Where `range` is once `others` have been applied, unless they touch it.
pub fn carry(range: &Range<usize>, others: &[Replacement]) -> Option<Range<usize>> {
    let mut shift = 0;
    for other in others.iter().take_while(|other| other.range.start <= range.end) {
        // Two insertions at one place have no right order.
        if overlap(range, &other.range) || *range == other.range {
            return None;
        }
        if other.range.end <= range.start {
            shift += other.growth();
        }
    }
    Some(range.start.saturating_add_signed(shift)..range.end.saturating_add_signed(shift))
}

/// Moves whole-line `edits` of `base` onto `current`. `None` if someone changed the same lines.
pub fn rebase(edits: &[Replacement], base: &str, current: &str) -> Option<Vec<Replacement>> {
    let mut moved = carry_all(edits, &diff::lines(base, current))?;
    keep_lines_apart(current, &mut moved);
    Some(moved)
}

/// Adds the line break that whole-line `edits` need where they meet a last line that has none.
/// That happens when they were computed for another version of `text`.
pub fn keep_lines_apart(text: &str, edits: &mut [Replacement]) {
    let ending = super::endings::newline_of(text);
    let is_unfinished = |text: &str| !text.is_empty() && !text.ends_with(['\n', '\r']);
    for edit in edits.iter_mut().filter(|edit| !edit.text.is_empty()) {
        if edit.range.start == text.len() && is_unfinished(text) {
            edit.text.insert_str(0, ending);
        } else if edit.range.end < text.len() && is_unfinished(&edit.text) {
            edit.text += ending;
        }
    }
}

pub fn carry_all(edits: &[Replacement], others: &[Replacement]) -> Option<Vec<Replacement>> {
    edits
        .iter()
        .map(|edit| {
            Some(Replacement { range: carry(&edit.range, others)?, text: edit.text.clone() })
        })
        .collect()
}

/// How many whole-line `edits` of `base` show in `now`, which may also hold other people's
/// changes, and what `now` would be without them.
pub fn present(base: &str, edits: &[Replacement], now: &str) -> (usize, String) {
    let (since_base, since_edited) =
        (diff::lines(base, now), diff::lines(&apply(base, edits), now));
    // A diff joins an insertion to a changed line beside it.
    let is_joined = |edit: &Replacement| {
        let meets = |other: &&Replacement| {
            other.range.start <= edit.range.end && edit.range.start <= other.range.end
        };
        edit.range.is_empty()
            && since_base.iter().filter(meets).any(|other| other.text.contains(&edit.text))
    };
    let undo: Vec<Replacement> = (edits.iter().zip(invert(base, edits)))
        .filter(|(edit, _)| carry(&edit.range, &since_base).is_none() || is_joined(edit))
        .filter_map(|(_, undo)| {
            Some(Replacement { range: carry(&undo.range, &since_edited)?, ..undo })
        })
        .collect();
    (undo.len(), apply(now, &undo))
}

/// Shrinks each edit to the characters that differ, so that cursors and marks stay where they are.
pub fn tighten(base: &str, edits: &[Replacement]) -> Vec<Replacement> {
    edits
        .iter()
        .map(|edit| tighten_one(base, edit))
        .filter(|edit| !edit.range.is_empty() || !edit.text.is_empty())
        .collect()
}

fn tighten_one(base: &str, edit: &Replacement) -> Replacement {
    let (old, new) = (&base[edit.range.clone()], edit.text.as_str());
    let (head, tail) = shared_ends(old, new);
    Replacement {
        range: edit.range.start + head..edit.range.end - tail,
        text: new[head..new.len() - tail].to_owned(),
    }
}

/// The lengths of the common prefix and suffix, which never split a character or a CRLF.
/// The suffix is taken first, so that a shared final newline stays out of the edit.
fn shared_ends(old: &str, new: &str) -> (usize, usize) {
    let can_cut = |text: &str, at: usize| {
        text.is_char_boundary(at) && !(text[..at].ends_with('\r') && text[at..].starts_with('\n'))
    };
    let mut tail = common_suffix(old, new);
    while !can_cut(old, old.len() - tail) || !can_cut(new, new.len() - tail) {
        tail -= 1;
    }
    let (old, new) = (&old[..old.len() - tail], &new[..new.len() - tail]);
    let mut head = common_prefix(old, new);
    while !can_cut(old, head) || !can_cut(new, head) {
        head -= 1;
    }
    (head, tail)
}

/// Turns lines added after the final newline into the same change made before it.
/// Neovim adds a blank line when an edit starts after its last line.
pub fn keep_before_final_newline(base: &str, edits: &mut Vec<Replacement>) {
    let ending = if base.ends_with("\r\n") { "\r\n" } else { "\n" };
    let Some(at) = base.strip_suffix(ending).map(str::len) else { return };
    let adds_lines =
        |last: &mut Replacement| last.range.start == base.len() && last.text.ends_with(ending);
    while let Some(Replacement { text, .. }) = edits.pop_if(adds_lines) {
        match edits.last_mut().filter(|earlier| earlier.range.end >= at) {
            // An edit that reaches the final newline leaves no room before it, so it takes the lines in.
            Some(earlier) => {
                earlier.text.extend([&base[earlier.range.end..], &text]);
                earlier.range.end = base.len();
            }
            None => {
                let lines = &text[..text.len() - ending.len()];
                edits.push(Replacement { range: at..at, text: format!("{ending}{lines}") });
            }
        }
    }
}
