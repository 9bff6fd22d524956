//! Models write `\n`; files keep the line endings that they have.

use std::borrow::Cow;

use ropey::RopeSlice;

use super::diff;
use super::edits::{self, Replacement};

pub fn to_lf(text: &str) -> Cow<'_, str> {
    if text.contains("\r\n") { Cow::Owned(text.replace("\r\n", "\n")) } else { Cow::Borrowed(text) }
}

/// As `to_lf` for a whole file, whose lines may all end in a lone CR.
pub fn file_to_lf(text: &str) -> Cow<'_, str> {
    if has_cr_lines(text) { Cow::Owned(text.replace('\r', "\n")) } else { to_lf(text) }
}

/// The line ending that new lines in `text` should have.
pub fn newline_of(text: &str) -> &'static str {
    if text.contains("\r\n") { "\r\n" } else { "\n" }
}

pub fn is_one_blank_line(text: RopeSlice) -> bool {
    text == "\n" || text == "\r\n"
}

/// Whether the text is empty or one blank line.
pub fn is_blank(text: &str) -> bool {
    without_final_newline(text).is_empty()
}

pub fn without_final_newline(text: &str) -> &str {
    &text[..text.len() - ending_of(text).map_or(0, str::len)]
}

/// Whether one text has CRLF line endings, and the other only LF.
pub fn have_other_endings(a: &str, b: &str) -> bool {
    a.contains('\n') && b.contains('\n') && newline_of(a) != newline_of(b)
}

/// As `have_other_endings`, but not for an `original` of mixed endings, which editors make uniform.
pub fn is_converted(original: &str, text: &str) -> bool {
    let crlf_count = original.matches("\r\n").count();
    have_other_endings(original, text) && [0, original.matches('\n').count()].contains(&crlf_count)
}

/// An editor that takes such a file for one line ends that with a newline of its own.
pub fn has_cr_lines(text: &str) -> bool {
    let body = text.strip_suffix('\n').map_or(text, |body| body.trim_end_matches('\r'));
    !body.contains('\n') && body.contains('\r')
}

/// Whether two texts differ at most in what editors change when they load or save a file.
pub fn same_content(a: &str, b: &str) -> bool {
    let body = |text: &'_ str| text.strip_suffix('\n').map_or(text.len(), str::len);
    a == b || {
        let (a, b) = (to_lf(a), to_lf(b));
        a[..body(&a)] == b[..body(&b)]
    }
}

/// Whether an editor may show `file` as `shown`. VS Code makes a newline of each lone CR.
pub fn may_load_as(file: &str, shown: &str) -> bool {
    same_content(file, shown)
        || first_lone_cr(file).is_some() && same_content(&lone_cr_to_lf(file), shown)
}

/// Whether the text has a lone CR, or both CRLF and LF.
pub fn is_irregular(text: &str) -> bool {
    first_lone_cr(text).is_some()
        || ![0, text.matches('\n').count()].contains(&text.matches("\r\n").count())
}

/// The offset of the first CR that no LF follows.
pub fn first_lone_cr(text: &str) -> Option<usize> {
    let bytes = text.as_bytes();
    memchr::memchr_iter(b'\r', bytes).find(|at| bytes.get(at + 1) != Some(&b'\n'))
}

pub fn lone_cr_to_lf(text: &str) -> String {
    Vec::from_iter(text.split("\r\n").map(|part| part.replace('\r', "\n"))).join("\r\n")
}

/// The whole-line edits that make `original` read as `target`, in `original`'s own line endings.
pub fn edits_towards(original: &str, target: &str) -> Vec<Replacement> {
    let flat = file_to_lf(original);
    let mut edits = diff::lines(&flat, &to_lf(target));
    if has_cr_lines(original) {
        edits.iter_mut().for_each(|edit| edit.text = edit.text.replace('\n', "\r"));
    }
    if flat.len() == original.len() {
        return edits;
    }
    // Where each CRLF is in `flat`.
    let crlf: Vec<usize> =
        original.match_indices("\r\n").enumerate().map(|(n, (at, _))| at - n).collect();
    let restore = |at: usize| at + crlf.partition_point(|&newline| newline < at);
    edits
        .into_iter()
        .map(|edit| {
            let range = restore(edit.range.start)..restore(edit.range.end);
            let mut endings = original[range.clone()].split_inclusive('\n').filter_map(ending_of);
            let next_line = original[range.start..].split_inclusive('\n').next();
            let mut ending = ending_of(&original[..range.start])
                .or(next_line.and_then(ending_of))
                .unwrap_or("\n");
            let mut text = String::with_capacity(edit.text.len());
            for line in edit.text.split_inclusive('\n') {
                ending = endings.next().unwrap_or(ending);
                match line.strip_suffix('\n') {
                    Some(content) => text.extend([content, ending]),
                    None => text.push_str(line),
                }
            }
            Replacement { range, text }
        })
        .collect()
}

/// As `edits_towards`, for a `target` that has a newline wherever it keeps a lone CR of `file`.
pub fn edits_of_loaded(file: &str, target: &str) -> Vec<Replacement> {
    if has_cr_lines(file) || first_lone_cr(target).is_some() {
        return edits_towards(file, target);
    }
    // Both texts have the same length, so offsets in one hold in the other.
    let loaded = lone_cr_to_lf(file);
    let small = edits::tighten(&loaded, &edits_towards(&loaded, target));
    diff::lines(file, &edits::apply(file, &small))
}

/// `text` with the line endings that `model` has.
pub fn in_endings_of(model: &str, text: &str) -> String {
    edits::apply(model, &edits_towards(model, text))
}

fn ending_of(line: &str) -> Option<&'static str> {
    ["\r\n", "\n"].into_iter().find(|ending| line.ends_with(ending))
}
