//! An editor counts a buffer's versions anew when it loads the file again. An edit that was on its
//! way by then can pass the version check and land on other text. No client refuses that, so it is
//! found and taken back.

use ropey::Rope;

use crate::text::diff;
use crate::text::edits::{self, Replacement};
use crate::text::endings::same_content;
use crate::text::position::{self, Counting, Position};
use crate::workspace::buffers::documents::ReportedText;

/// What an edit did to a text that it was not computed for.
#[derive(Clone)]
pub struct Misplaced {
    pub before: String,
    pub after: String,
}

type Placed<'a> = (Position, Position, &'a str);

impl Misplaced {
    /// Looks for the change that `sent`, which are edits of `base`, would make at the same lines
    /// and columns.
    pub fn find(
        steps: &[ReportedText],
        base: &str,
        sent: &[Replacement],
        counting: Counting,
    ) -> Option<Self> {
        let rope = counting.lines_of(&Rope::from_str(base));
        let at = |byte| position::from_byte(&rope, byte, counting.unit);
        // Last first, so that none moves the place of the next.
        let placed: Vec<Placed> = sent
            .iter()
            .rev()
            .map(|edit| (at(edit.range.start), at(edit.range.end), edit.text.as_str()))
            .collect();
        let landing =
            |start: usize| outcome(&steps[start].text, &steps[start + 1..], &placed, counting);
        let (first, after) = (0..steps.len()).find_map(|start| Some((start, landing(start)?)))?;
        // An edit that removes what was just typed gives the same result from an earlier text. An
        // editor may report each of its parts alone, and a part must not pass for the start.
        let end = steps.iter().position(|step| std::ptr::eq(&step.text, after))?;
        let mut later = first + 1..(end + 1).saturating_sub(placed.len());
        let start = later.rfind(|start| landing(*start) == Some(after)).unwrap_or(first);
        let before = &steps[start].text;
        (*before != base).then(|| Self { before: before.to_string(), after: after.to_string() })
    }

    /// The whole-line edits that take it out of `now`. Where the user has typed over it, they only put lost
    /// text back. `None` if its text is there, and cannot be told from other text.
    pub fn repair(&self, now: &str) -> Option<Vec<Replacement>> {
        let towards = |target: &str| edits::tighten(&self.after, &diff::lines(&self.after, target));
        let typed = towards(now);
        let mut repair: Vec<Replacement> = Vec::new();
        for undo in towards(&self.before) {
            let added = self.after[undo.range.clone()].trim();
            let count = |text: &str| text.matches(added).count();
            let range = match edits::carry(&undo.range, &typed) {
                Some(range) => range,
                // Typing on both sides of it looks like typing over it.
                None if !added.is_empty() && count(now) >= count(&self.after) => {
                    let at = now.find(added).filter(|_| count(now) == 1)?;
                    at..at + added.len()
                }
                None if now.contains(&undo.text) => continue,
                None => {
                    let earlier =
                        typed.iter().take_while(|other| other.range.end < undo.range.start).count();
                    let start =
                        typed.get(earlier).map_or(undo.range.start, |next| next.range.start);
                    let shift = typed[..earlier].iter().map(Replacement::growth).sum();
                    let at = start.min(undo.range.start).saturating_add_signed(shift);
                    at..at
                }
            };
            if repair.last().is_none_or(|last| last.range.end <= range.start) {
                repair.push(Replacement { range, ..undo });
            }
        }
        Some(diff::lines(now, &edits::apply(now, &repair)))
    }

    pub fn shows_in(&self, text: &str) -> bool {
        let hunks = edits::tighten(&self.before, &diff::lines(&self.before, &self.after));
        let count = |text: &str, part: &str| text.matches(part).count();
        hunks.iter().any(|hunk| match hunk.text.trim() {
            "" => {
                let removed = &self.before[hunk.range.clone()];
                count(text, removed) < count(&self.before, removed)
            }
            added => count(text, added) > count(&self.before, added),
        })
    }
}

/// The later text that the edits made of `text`: all of them, or those that the user ticked.
fn outcome<'a>(
    text: &Rope,
    later: &'a [ReportedText],
    placed: &[Placed],
    counting: Counting,
) -> Option<&'a Rope> {
    let apply = |text: &Rope, (start, end, new): &Placed| {
        let (lines, mut text) = (counting.lines_of(text), text.clone());
        let [start, end] = [start, end].map(|at| position::to_char(&lines, *at, counting.unit));
        text.remove(start..end);
        text.insert(start, new);
        text
    };
    // Plain Neovim adds a blank line to lines that it puts past a buffer's end.
    let last_line = counting.lines_of(text).len_lines() - 1;
    let may_gain_line =
        placed.iter().any(|(start, _, new)| start.line >= last_line && new.ends_with('\n'));
    let shows = |step: &ReportedText, expected: &Rope| {
        let is_expected = |shown: String| {
            same_content(&shown, &expected.to_string())
                || may_gain_line && shown == format!("{expected}\n")
        };
        !step.is_load && step.text != *text && is_expected(step.text.to_string())
    };
    let whole = placed.iter().fold(text.clone(), |text, edit| apply(&text, edit));
    if let Some(step) = later.iter().find(|step| shows(step, &whole)) {
        return Some(&step.text);
    }
    let (mut later, mut reached) = (later.iter().peekable(), None);
    for edit in placed {
        let expected = apply(reached.unwrap_or(text), edit);
        reached = later.next_if(|step| shows(step, &expected)).map(|step| &step.text).or(reached);
    }
    reached
}
