//! An editor counts a buffer's versions anew when it loads the file again. An edit that was on its
//! way by then can pass the version check and land on other text. No client refuses that, so it is
//! found and taken back.

use ropey::Rope;

use super::placement::Placement;
use crate::text::diff;
use crate::text::edits::{self, Replacement};
use crate::text::endings::same_content;
use crate::workspace::buffers::documents::ReportedText;

/// What an edit did to a text that it was not computed for.
#[derive(Clone)]
pub struct Misplaced {
    pub before: String,
    pub after: String,
}

impl Misplaced {
    /// Looks for the change that edits of `base` would make at the same lines and columns.
    pub fn find(steps: &[ReportedText], base: &str, sent: &Placement) -> Option<Self> {
        let landing = |start: usize| outcome(&steps[start].text, &steps[start + 1..], sent);
        let (first, after) = (0..steps.len()).find_map(|start| Some((start, landing(start)?)))?;
        // An edit that removes what was just typed gives the same result from an earlier text. An
        // editor may report each of its parts alone, and a part must not pass for the start.
        let end = steps.iter().position(|step| std::ptr::eq(&step.text, after))?;
        let parts = sent.stages(&steps[first].text).len();
        let mut later = first + 1..(end + 1).saturating_sub(parts);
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
fn outcome<'a>(text: &Rope, later: &'a [ReportedText], sent: &Placement) -> Option<&'a Rope> {
    let is_change = |step: &ReportedText| !step.is_load && step.text != *text;
    let shows = |step: &ReportedText, expected: &Rope| {
        is_change(step) && same_content(&step.text.to_string(), &expected.to_string())
    };
    // The stage before the last can differ from it by no more than a final newline.
    let whole = sent.stages(text).pop()?;
    let exact = later.iter().find(|step| is_change(step) && step.text == whole);
    if let Some(step) = exact.or_else(|| later.iter().find(|step| shows(step, &whole))) {
        return Some(&step.text);
    }
    let (mut later, mut reached) = (later.iter().peekable(), None);
    for edit in sent.each_alone() {
        let expected = edit.stages(reached.unwrap_or(text)).swap_remove(0);
        reached = later.next_if(|step| shows(step, &expected)).map(|step| &step.text).or(reached);
    }
    reached
}
