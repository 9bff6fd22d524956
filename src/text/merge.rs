//! The three-way merge of text, line by line.

use std::borrow::Cow;

use super::diff;
use super::edits::{self, Replacement};
use super::endings::{self, file_to_lf, first_lone_cr, has_cr_lines, to_lf};

pub struct MergedText {
    pub text: String,
    /// A diff of our changes that were left out, because the other side changed the same lines.
    pub conflict: Option<String>,
}

/// Makes the changes from `base` to `ours` in `theirs`. Line endings and the final newline merge
/// on their own, because editors change those in lines that nobody has touched.
pub fn merge(base: &str, ours: &str, theirs: &str) -> MergedText {
    let merged = merge_across_crlf(base, ours, theirs);
    match merged.conflict {
        Some(_) => merge_across_lone_cr(base, ours, theirs).unwrap_or(merged),
        None => merged,
    }
}

/// Takes each lone CR for a line ending. `None` unless all lines end so, or one side has made
/// newlines of them all, as VS Code does.
fn merge_across_lone_cr(base: &str, ours: &str, theirs: &str) -> Option<MergedText> {
    first_lone_cr(base)?;
    let (model, other) = match [ours, theirs].map(|text| first_lone_cr(text).is_none()) {
        [_, true] => (theirs, ours),
        [true, _] => (ours, theirs),
        _ => has_cr_lines(theirs).then_some((theirs, ours))?,
    };
    let lone_crs = |text: &str| to_lf(text).matches('\r').count();
    if !has_cr_lines(other) && (has_cr_lines(model) || lone_crs(other) > lone_crs(base)) {
        return None;
    }
    let [base, ours, theirs] =
        [base, ours, theirs].map(|text| file_to_lf(text).replace('\r', "\n"));
    let merged = merge_lines(&base, &ours, &theirs);
    Some(MergedText { text: endings::in_endings_of(model, &merged.text), ..merged })
}

fn merge_across_crlf(base: &str, ours: &str, theirs: &str) -> MergedText {
    let [base_endings, our_endings, their_endings] = [base, ours, theirs].map(line_endings);
    let differs = |endings: Option<_>| endings.zip(base_endings).is_some_and(|(a, b)| a != b);
    if !differs(our_endings) && !differs(their_endings) {
        return merge_lines(base, ours, theirs);
    }
    let merged = merge_lines(&to_lf(base), &to_lf(ours), &to_lf(theirs));
    let model = if differs(our_endings) { ours } else { theirs };
    MergedText { text: endings::in_endings_of(model, &merged.text), ..merged }
}

/// Whether some lines end in CRLF, and whether some end in LF alone. `None` if no line ends.
fn line_endings(text: &str) -> Option<(bool, bool)> {
    let (all, crlf) = (text.matches('\n').count(), text.matches("\r\n").count());
    (all > 0).then_some((crlf > 0, crlf < all))
}

fn merge_lines(base: &str, ours: &str, theirs: &str) -> MergedText {
    let ending =
        if [base, ours, theirs].iter().any(|it| it.contains("\r\n")) { "\r\n" } else { "\n" };
    let is_open_ended = |text: &str| !text.is_empty() && !text.ends_with('\n');
    let [base_is_open, ours_is_open, theirs_is_open] = [base, ours, theirs].map(is_open_ended);
    let [base, ours, theirs] = [base, ours, theirs].map(|text| match is_open_ended(text) {
        true => Cow::Owned([text, ending].concat()),
        false => Cow::Borrowed(text),
    });

    let (our_edits, their_edits) = (diff::lines(&base, &ours), diff::lines(&base, &theirs));
    let we_append = our_edits.last().is_some_and(|edit| edit.range.start == base.len());
    let (mut carried, mut left_out) = (Vec::new(), Vec::new());
    for edit in our_edits.into_iter().filter(|edit| !their_edits.contains(edit)) {
        let is_repeated = their_edits.iter().any(|other| would_repeat_lines(&edit, other));
        match edits::carry(&edit.range, &their_edits).filter(|_| !is_repeated) {
            Some(range) => carried.push(Replacement { range, ..edit }),
            None => left_out.push(edit),
        }
    }
    let mut text = edits::apply(&theirs, &carried);
    let our_end_counts = we_append && left_out.is_empty() || ours_is_open != base_is_open;
    if if our_end_counts { ours_is_open } else { theirs_is_open } {
        let kept = text.strip_suffix(ending).or(text.strip_suffix('\n')).map(str::len);
        text.truncate(kept.unwrap_or(text.len()));
    }
    let shown = || diff::unified(&base, &edits::apply(&base, &left_out));
    MergedText { text, conflict: (!left_out.is_empty()).then(shown) }
}

/// A diff joins an insertion to a changed line beside it. If both sides made that insertion and one
/// also changed the line, the two edits only touch, and applying both would double the lines.
fn would_repeat_lines(a: &Replacement, b: &Replacement) -> bool {
    let is_part_of = |insertion: &Replacement, other: &Replacement| {
        let (at, lines) = (insertion.range.start, &insertion.text);
        insertion.range.is_empty()
            && !lines.trim().is_empty()
            && (other.range.end == at && other.text.ends_with(&format!("\n{lines}"))
                || other.range.start == at && other.text.starts_with(lines)
                || other.text == *lines && (other.range.start == at || other.range.end == at))
    };
    is_part_of(a, b) || is_part_of(b, a)
}
