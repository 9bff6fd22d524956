//! Follows the agent's hunks in one file through everyone's later changes.

use std::borrow::Cow;
use std::cell::LazyCell;
use std::collections::HashSet;
use std::ops::Range;

use ropey::{Rope, RopeSlice};
use serde::{Deserialize, Serialize};

use super::diff;
use super::edits::{self, Replacement};
use super::endings::{
    first_lone_cr, has_cr_lines, have_other_endings, lone_cr_to_lf, may_load_as, same_content,
    to_lf,
};
use super::shared_text::{self, AsText, SharedText};

/// Lines that are at least this alike count as one line that was changed.
const SAME_LINE_LIKENESS: f64 = 0.5;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Hunk {
    /// Stable for the life of the hunk.
    pub id: usize,
    pub range: Range<usize>,
    /// What stood here before the agent came.
    pub old: String,
    /// Someone else has changed text inside it, so taking it out would take their work too.
    pub mixed: bool,
}

/// Hunks are kept against the text as the agent last left it, and located afresh on demand.
/// That way undo, redo, reloads and restarts need no handling of their own.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Tracked {
    #[serde(with = "shared_text::rope_as_string")]
    anchor: Rope,
    hunks: Vec<Hunk>,
    next_id: usize,
}

impl Tracked {
    /// Notes that the agent turned `before` into `after`.
    pub fn record(&mut self, before: &str, after: &SharedText) {
        let hunks = self.locate(before);
        let changes = match has_cr_lines(before) && has_cr_lines(after) {
            true => diff::lines_across_endings(before, after),
            false => diff::lines(before, after),
        };
        self.hunks = (groups(&hunks, &changes).into_iter())
            .map(|group| {
                let id = group.hunks.first().map_or_else(
                    || {
                        self.next_id += 1;
                        self.next_id
                    },
                    |hunk| hunk.id,
                );
                group.merge(id, &before[group.range.clone()])
            })
            .filter(|hunk| after[hunk.range.clone()] != hunk.old)
            .collect();
        self.hunks.dedup_by(|next, hunk| {
            let touches = hunk.range.end == next.range.start && hunk.mixed == next.mixed;
            if touches {
                hunk.range.end = next.range.end;
                hunk.old += &next.old;
            }
            touches
        });
        self.anchor = after.rope();
    }

    /// The hunks that still stand in `current`.
    pub fn locate(&self, current: &(impl AsText + ?Sized)) -> Vec<Hunk> {
        self.standing(current.as_text()).into_iter().map(|standing| standing.hunk).collect()
    }

    /// `current` without the hunks that stand in it.
    pub fn without(&self, current: &str) -> String {
        let mut undo = Vec::from_iter(self.locate(current).into_iter().map(Hunk::into_undo));
        edits::keep_lines_apart(current, &mut undo);
        edits::apply(current, &undo)
    }

    /// Forgets the hunks that are gone from `current`, and the `chosen` ones, as if the agent had
    /// never made them. Returns the old and the new text of each.
    pub fn withdraw(
        &mut self,
        current: &(impl AsText + ?Sized),
        chosen: impl Fn(&Hunk) -> bool,
    ) -> Vec<(String, String)> {
        let staying = self.members(current, |hunk| !chosen(hunk));
        let (mut undo, mut withdrawn) = (Vec::new(), Vec::new());
        let mut shift = 0;
        for mut hunk in std::mem::take(&mut self.hunks) {
            if staying.contains(&hunk.id) {
                let start = hunk.range.start.saturating_add_signed(shift);
                hunk.range = start..start + hunk.range.len();
                self.hunks.push(hunk);
            } else {
                withdrawn.push((hunk.old.clone(), self.part(&hunk.range).into_owned()));
                let replacement = hunk.into_undo();
                shift += replacement.growth();
                undo.push(replacement);
            }
        }
        shared_text::apply(&mut self.anchor, &undo);
        withdrawn
    }

    /// The hunks that are gone from `current`, still on the text that last showed them.
    pub fn gone_from(&self, current: &(impl AsText + ?Sized)) -> Option<Self> {
        let standing = self.members(current, |_| true);
        let gone = self.hunks.iter().filter(|hunk| !standing.contains(&hunk.id));
        let hunks: Vec<Hunk> = gone.cloned().collect();
        (!hunks.is_empty()).then(|| Self { anchor: self.anchor.clone(), hunks, ..*self })
    }

    /// Stops following the `chosen` hunks of those that stand in `text`. They stay in the file.
    pub fn release(&mut self, text: &str, chosen: impl Fn(&Hunk) -> bool) {
        let released = self.members(text, chosen);
        self.hunks.retain(|hunk| !released.contains(&hunk.id));
    }

    /// Takes the hunks that a formatter has laid out anew in `saved` for the agent's own again.
    /// Returns whether there were any.
    pub fn adopt_formatting(&mut self, saved: &(impl AsText + ?Sized)) -> bool {
        let saved = saved.as_text();
        let (mut rewrites, mut hunks, mut shift) = (Vec::new(), Vec::new(), 0);
        for group in groups(&self.hunks, &changes_by_line(self.anchor.as_text(), saved)) {
            let Some(first) = group.hunks.first() else { continue };
            let (left, now) =
                (self.part(&group.range), Cow::from(saved.byte_slice(group.moved.clone())));
            let moved = |range: &Range<usize>, length: usize| {
                let start = range.start.saturating_add_signed(shift);
                start..start + length
            };
            let merged = group.merge(first.id, &left);
            if !may_load_as(&left, &now)
                && differ_only_in_layout(&left, &now)
                && !differ_only_in_layout(&merged.old, &now)
            {
                hunks.push(Hunk { range: moved(&group.range, now.len()), ..merged });
                let rewrite = Replacement { range: group.range, text: now.into_owned() };
                shift += rewrite.growth();
                rewrites.push(rewrite);
            } else {
                let keep = |hunk: &&Hunk| Hunk {
                    range: moved(&hunk.range, hunk.range.len()),
                    ..(*hunk).clone()
                };
                hunks.extend(group.hunks.iter().map(keep));
            }
        }
        self.hunks = hunks;
        shared_text::apply(&mut self.anchor, &rewrites);
        !rewrites.is_empty()
    }

    /// The text as the agent last left it.
    pub fn anchor(&self) -> String {
        String::from(&self.anchor)
    }

    pub fn is_empty(&self) -> bool {
        self.hunks.is_empty()
    }

    /// Whether every hunk lies in the anchor, in order. A stored one may be damaged.
    pub fn is_sound(&self) -> bool {
        self.hunks.iter().all(|hunk| self.anchor.get_byte_slice(hunk.range.clone()).is_some())
            && self.hunks.is_sorted_by(|a, b| a.range.end <= b.range.start)
    }

    fn members(
        &self,
        current: &(impl AsText + ?Sized),
        test: impl Fn(&Hunk) -> bool,
    ) -> HashSet<usize> {
        let standing = self.standing(current.as_text()).into_iter();
        standing.filter(|found| test(&found.hunk)).flat_map(|found| found.members).collect()
    }

    fn standing(&self, current: RopeSlice) -> Vec<Standing> {
        if self.hunks.is_empty() {
            return Vec::new();
        }
        let changes = changes_by_line(self.anchor.as_text(), current);
        // Lone CRs that have all become newlines since must not come back with a hunk's old text.
        let has_lone_cr = |text: RopeSlice| first_lone_cr(&Cow::from(text)).is_some();
        let lost_lone_crs =
            LazyCell::new(|| has_lone_cr(self.anchor.as_text()) && !has_lone_cr(current));
        let is_converted = |text: &str| first_lone_cr(text).is_some() && *lost_lone_crs;
        let find = |group: Group| {
            let (id, mut left) = (group.hunks.first()?.id, self.part(&group.range));
            let mut hunk = group.merge(id, &left);
            if is_converted(&left) || is_converted(&hunk.old) {
                (left, hunk.old) = (lone_cr_to_lf(&left).into(), lone_cr_to_lf(&hunk.old));
            }
            let now = &*Cow::from(current.byte_slice(hunk.range.clone()));
            // A hunk may change nothing but the final newline, which `same_content` overlooks.
            let changes_end = now == left && now.ends_with('\n') != hunk.old.ends_with('\n');
            let is_undone = now.is_empty() == hunk.old.is_empty()
                && same_content(now, &hunk.old)
                && !changes_end;
            let is_retouched = !same_content(now, &left);
            // A diff cannot tell an undone hunk from typing right beside it.
            let is_back = |made: &&Hunk| {
                let new = self.part(&made.range);
                let mut added =
                    new.split_inclusive('\n').filter(|line| !has_lines(&made.old, line));
                has_lines(now, &made.old) && !added.any(|line| has_lines(now, line))
            };
            if is_undone || is_retouched && group.hunks.iter().all(is_back) {
                return None;
            }
            let members = group.hunks.iter().map(|hunk| hunk.id).collect();
            Some(Standing { hunk: Hunk { mixed: hunk.mixed || is_retouched, ..hunk }, members })
        };
        groups(&self.hunks, &changes).into_iter().filter_map(find).collect()
    }

    /// Each hunk as the agent made it: id, old text and new text.
    pub fn made(&self) -> impl Iterator<Item = (usize, &str, Cow<'_, str>)> {
        self.hunks.iter().map(|hunk| (hunk.id, hunk.old.as_str(), self.part(&hunk.range)))
    }

    pub fn ids(&self) -> impl Iterator<Item = usize> {
        self.hunks.iter().map(|hunk| hunk.id)
    }

    fn part(&self, range: &Range<usize>) -> Cow<'_, str> {
        self.anchor.byte_slice(range.clone()).into()
    }
}

impl Hunk {
    /// The edit that takes it out.
    pub fn into_undo(self) -> Replacement {
        Replacement { range: self.range, text: self.old }
    }
}

/// A hunk as it stands now. Later changes may have joined several of the agent's into it.
struct Standing {
    hunk: Hunk,
    members: Vec<usize>,
}

/// Whether two texts differ at most in what formatters change: white space, the kind of quotes,
/// trailing commas and semicolons, and the brackets around lines that are wrapped.
fn differ_only_in_layout(a: &str, b: &str) -> bool {
    let is_rewrapped = a.lines().count() != b.lines().count();
    let tokens = |text: &str| {
        let mut kept = String::new();
        for c in text.chars().filter(|c| !c.is_whitespace() && *c != ';') {
            if ")]}".contains(c) && kept.ends_with(',') {
                kept.pop();
            }
            if !(is_rewrapped && "()".contains(c)) {
                kept.push(if c == '\'' { '"' } else { c });
            }
        }
        kept.trim_end_matches(',').to_owned()
    };
    tokens(a) == tokens(b)
}

/// Whether `text` holds `lines` as whole lines. Blank ones are too common to count.
fn has_lines(text: &str, lines: &str) -> bool {
    let starts_line = |(at, _): (usize, &str)| at == 0 || text[..at].ends_with('\n');
    !lines.trim().is_empty() && text.match_indices(lines).any(starts_line)
}

/// A line diff whose hunks are split wherever a line of one side can be paired with a line of the
/// other, so that typing next to an agent's hunk, or undoing its neighbour, stays outside it.
fn changes_by_line(old: RopeSlice, new: RopeSlice) -> Vec<Replacement> {
    let mut changes = Vec::new();
    for change in
        shared_text::changed_lines(old, new).into_iter().flat_map(|it| split_at_endings(old, it))
    {
        let replaced = Cow::from(old.byte_slice(change.range.clone()));
        let old_lines: Vec<&str> = replaced.split_inclusive('\n').collect();
        let new_lines: Vec<&str> = change.text.split_inclusive('\n').collect();
        let alike = |(a, b): (&&str, &&str)| {
            strsim::sorensen_dice(&to_lf(a), &to_lf(b)) > SAME_LINE_LIKENESS
        };
        if old_lines.len() != new_lines.len() || !old_lines.iter().zip(&new_lines).all(alike) {
            changes.push(change);
            continue;
        }
        let mut at = change.range.start;
        for (old_line, new_line) in old_lines.iter().zip(new_lines) {
            changes.push(Replacement { range: at..at + old_line.len(), text: new_line.to_owned() });
            at += old_line.len();
        }
    }
    changes
}

/// Parts a change into the lines that only got other endings, and the rest.
fn split_at_endings(old: RopeSlice, change: Replacement) -> Vec<Replacement> {
    let replaced = Cow::from(old.byte_slice(change.range.clone()));
    if first_lone_cr(&replaced).is_none() && !have_other_endings(&replaced, &change.text) {
        return vec![change];
    }
    let start = change.range.start;
    let mut parts = diff::lines_across_endings(&replaced, &change.text);
    parts.iter_mut().for_each(|it| it.range = it.range.start + start..it.range.end + start);
    parts
}

/// Hunks and changes of one text that overlap each other.
struct Group<'a> {
    range: Range<usize>,
    /// Where that range is after all the changes.
    moved: Range<usize>,
    hunks: Vec<&'a Hunk>,
}

impl Group<'_> {
    /// `text` is what stands in its range.
    fn merge(&self, id: usize, text: &str) -> Hunk {
        let start = self.range.start;
        let undo: Vec<Replacement> = (self.hunks.iter())
            .map(|hunk| Replacement {
                range: hunk.range.start - start..hunk.range.end - start,
                text: hunk.old.clone(),
            })
            .collect();
        Hunk {
            id,
            range: self.moved.clone(),
            old: edits::apply(text, &undo),
            mixed: self.hunks.iter().any(|hunk| hunk.mixed),
        }
    }
}

fn groups<'a>(hunks: &'a [Hunk], changes: &[Replacement]) -> Vec<Group<'a>> {
    let mut items: Vec<(&Range<usize>, Option<&Hunk>, isize)> =
        hunks.iter().map(|hunk| (&hunk.range, Some(hunk), 0)).collect();
    items.extend(changes.iter().map(|change| (&change.range, None, change.growth())));
    items.sort_by_key(|(range, ..)| (range.start, range.end));

    let mut groups: Vec<Group> = Vec::new();
    let mut shift = 0;
    for (range, hunk, growth) in items {
        // Text put back where the agent deleted some belongs to that deletion.
        let joins = |group: &Group| edits::overlap(&group.range, range) || group.range == *range;
        if !groups.last().is_some_and(joins) {
            let start = range.start.saturating_add_signed(shift);
            groups.push(Group { range: range.clone(), moved: start..start, hunks: Vec::new() });
        }
        shift += growth;
        if let Some(group) = groups.last_mut() {
            group.range.end = group.range.end.max(range.end);
            group.moved.end = group.range.end.saturating_add_signed(shift);
            group.hunks.extend(hunk);
        }
    }
    groups
}
