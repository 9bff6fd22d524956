//! What one turn did to one file.

mod nodes;

use std::borrow::Cow;
use std::collections::{BTreeSet, HashSet};
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use crate::text::endings::lone_cr_to_lf;
use crate::text::shared_text::AsText;
use crate::text::tracked::{Hunk, Tracked};
use crate::text::{self, edits};
use crate::tree::Version;
use crate::workspace::Transition;

/// Each costs a copy of the file's text.
const UNDONE_KEPT: usize = 20;

/// Identifies a hunk by its file, old text and new text, wherever in the file it stands.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct HunkFingerprint(String);

impl HunkFingerprint {
    pub fn of(path: &Path, old: &str, new: &str) -> Self {
        Self(text::digest(format!("{}\0{old}\0{new}", path.display()).as_bytes()))
    }
}

/// The file before and after one turn. Where the turn edited text, hunks follow that through the
/// user's typing, and the two nodes only supply what text lacks: the mode and the exact bytes.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct FileRecord {
    pub before: Version,
    pub after: Version,
    pub follows_text: bool,
    pub tracked: Tracked,
    pub created: bool,
    pub deleted: bool,
    /// Someone else changed the file between two of the turn's changes, and that cannot be kept.
    pub is_mixed: bool,
    /// Undo gives a generated file its old time back, so that no build takes it for fresh.
    pub is_generated: bool,
    pub modified_before: Option<jiff::Timestamp>,
    /// The file changed while a command ran, so nobody can prove whose work that was.
    pub by_command: bool,
    /// The file was created by moving this one.
    #[serde(serialize_with = "unicode_path")]
    pub moved_from: Option<PathBuf>,
    /// The hunks that need no more review.
    kept: BTreeSet<usize>,
    /// Hunks that have left the text, oldest first. The editor's redo can bring one back, and so
    /// can loading a file that was saved with it.
    undone: Vec<Tracked>,
    /// The file's buffer has taken up what commands did to it.
    pub has_reached_buffer: bool,
    /// Whether `/undo` found this change already reverted. It skips the record until the change is
    /// back in the file.
    pub is_passed: bool,
    /// In a revert: the entry as it was before, for `/redo`.
    pub reverted: Option<Box<FileRecord>>,
}

impl FileRecord {
    pub fn new(first: &Transition) -> Self {
        let before = first.nodes.as_ref().map_or(&first.on_disk, |[before, _]| before);
        Self {
            before: before.clone(),
            after: before.clone(),
            follows_text: first.has_texts(),
            created: !first.existed_before(),
            is_generated: first.is_generated,
            modified_before: first.modified_before,
            ..Self::default()
        }
    }

    /// A `reviewed` change was approved before it landed.
    pub fn record(&mut self, change: &Transition, reviewed: bool) {
        if change.only_changes_mode() {
            return self.record_mode(change);
        }
        if self.only_changes_mode() {
            self.restart_keeping_mode(change);
        }
        let as_text = (self.follows_text || change.has_texts()).then(|| change.with_texts());
        match as_text.flatten().filter(|_| self.follow_text()) {
            Some(change) => self.record_text(&change, reviewed),
            None => self.record_nodes(change),
        }
        self.deleted = !change.exists_after();
        self.is_generated &= change.is_generated;
    }

    fn record_text(&mut self, change: &Transition, reviewed: bool) {
        self.take_up_returned(change.text_before());
        self.set_aside_gone(change.text_before());
        let earlier: HashSet<(usize, String)> =
            self.tracked.made().map(|(id, _, new)| (id, new.into_owned())).collect();
        self.tracked.record(change.text_before(), &change.shared_text_after());
        change.nodes.iter().for_each(|[_, after]| self.after.clone_from(after));
        for (id, _, new) in self.tracked.made() {
            if earlier.contains(&(id, new.into_owned())) {
                continue;
            }
            if reviewed {
                self.kept.insert(id);
            } else {
                self.kept.remove(&id);
            }
        }
    }

    /// Notes that `change` took out the hunks `ids`. They never come back, and are returned.
    pub fn take_out(
        &mut self,
        path: &Path,
        change: &Transition,
        ids: &[usize],
    ) -> Vec<HunkFingerprint> {
        if change.only_changes_mode() {
            self.record_mode(change);
            return Vec::new();
        }

        self.deleted = !change.exists_after();
        let Some(change) = self.follows_text.then(|| change.with_texts()).flatten() else {
            (self.after, self.follows_text) = (self.before.clone(), false);
            self.tracked = Tracked::default();
            return Vec::new();
        };
        change.nodes.iter().for_each(|[_, after]| self.after.clone_from(after));
        let mut gone = self.set_aside_gone(change.text_before());
        gone.extend(self.tracked.withdraw(change.text_before(), |hunk| ids.contains(&hunk.id)));
        fingerprints(path, &gone)
    }

    /// Drops the hunks that `current` no longer shows, and returns them.
    pub fn notice_undone(
        &mut self,
        path: &Path,
        current: &(impl AsText + ?Sized),
    ) -> Vec<HunkFingerprint> {
        fingerprints(path, &self.set_aside_gone(current))
    }

    /// Takes up the undone hunks that are back in `current` exactly as they were, and returns them.
    pub fn notice_redone(
        &mut self,
        path: &Path,
        current: &(impl AsText + ?Sized),
    ) -> Vec<HunkFingerprint> {
        fingerprints(path, &self.take_up_returned(current))
    }

    /// Whether `current` shows the turn's change, after `/undo` found it taken out.
    pub fn has_returned(&mut self, path: &Path, current: &Version) -> bool {
        let text = current.as_ref().filter(|_| self.follows_text).and_then(|it| it.text().ok()?);
        match text {
            _ if self.is_folder() => false,
            _ if self.deleted => current.is_none() && !self.created,
            _ if current.is_none() && self.created => false,
            Some(text) => {
                self.notice_redone(path, &*text);
                self.tracked.locate(&text).iter().any(|hunk| !hunk.mixed)
            }
            None => !self.is_spent() && *current == self.after,
        }
    }

    fn set_aside_gone(&mut self, current: &(impl AsText + ?Sized)) -> Vec<(String, String)> {
        let Some(gone) = self.tracked.gone_from(current) else { return Vec::new() };
        if self.undone.len() >= UNDONE_KEPT {
            self.undone.remove(0);
        }
        self.undone.push(gone);
        self.tracked.withdraw(current, |_| false)
    }

    fn take_up_returned(&mut self, current: &(impl AsText + ?Sized)) -> Vec<(String, String)> {
        let mut returned = Vec::new();
        if self.undone.is_empty() {
            return returned;
        }
        let current = &*Cow::from(current.as_text());
        for mut gone in std::mem::take(&mut self.undone).into_iter().rev() {
            // A search is far cheaper than a diff, and this runs while the user types.
            let may_show = |new: &str| new.split(['\r', '\n']).all(|line| current.contains(line));
            if gone.made().any(|(.., new)| may_show(&new)) {
                let standing = self.tracked.locate(current);
                let is_taken = |hunk: &Hunk| {
                    let mut ranges = standing.iter().map(|other| &other.range);
                    ranges.any(|range| *range == hunk.range || edits::overlap(range, &hunk.range))
                };
                let mut back = gone.locate(current);
                back.retain(|hunk| !hunk.mixed && !is_taken(hunk));
                if !back.is_empty() {
                    gone.release(current, |hunk| back.contains(hunk));
                    let texts =
                        |hunk: &Hunk| (hunk.old.clone(), current[hunk.range.clone()].into());
                    returned.extend(back.iter().map(texts));
                    let undo: Vec<_> = back.into_iter().map(Hunk::into_undo).collect();
                    let before = edits::apply(current, &undo);
                    self.set_aside_gone(&before);
                    self.tracked.record(&before, &current.into());
                    self.is_passed = false;
                }
            }
            if !gone.is_empty() {
                self.undone.insert(0, gone);
            }
        }
        returned
    }

    /// Whether `file` shows some of the turn's work that `buffer` does not, undone work too.
    /// A line that was typed on counts as shown.
    pub fn is_only_in(&self, file: &str, buffer: &str) -> bool {
        let texts = [file, buffer].map(lone_cr_to_lf);
        let [file, buffer] = texts.each_ref().map(|text| text.lines().collect::<HashSet<_>>());
        let has_only = |here: &HashSet<&str>, there: &HashSet<&str>, lines: &str| {
            let is_typed_on = |line: &str| there.difference(here).any(|other| other.contains(line));
            let lines = lone_cr_to_lf(lines);
            let mut missing =
                lines.lines().filter(|line| here.contains(line) && !there.contains(line));
            missing.any(|line| !is_typed_on(line))
        };
        let mut made = self.undone.iter().chain([&self.tracked]).flat_map(Tracked::made);
        made.any(|(_, old, new)| has_only(&file, &buffer, &new) || has_only(&buffer, &file, old))
    }

    pub fn fingerprints<'a>(
        &'a self,
        path: &'a Path,
    ) -> impl Iterator<Item = HunkFingerprint> + 'a {
        self.tracked.made().map(move |(_, old, new)| HunkFingerprint::of(path, old, &new))
    }

    pub fn keep(&mut self, hunk_id: usize) {
        self.kept.insert(hunk_id);
    }

    pub fn keep_all(&mut self) {
        self.kept.extend(self.tracked.ids());
    }

    pub fn awaits_review(&self) -> bool {
        self.tracked.ids().any(|id| !self.kept.contains(&id))
    }

    pub fn may_be_redone(&self) -> bool {
        !self.undone.is_empty()
    }

    pub fn unreviewed(&self, current: &(impl AsText + ?Sized)) -> Vec<Hunk> {
        let mut hunks = self.tracked.locate(current);
        hunks.retain(|hunk| !self.kept.contains(&hunk.id));
        hunks
    }

    /// Whether nothing is left to take out.
    pub fn is_spent(&self) -> bool {
        match self.follows_text {
            true => self.tracked.is_empty() && self.created == self.deleted,
            false => self.before == self.after,
        }
    }

    /// Whether the turn has left the file exactly as it found it, and the editor can redo nothing.
    pub fn is_no_change(&self) -> bool {
        self.is_spent() && self.before == self.after && self.undone.is_empty()
    }

    pub fn is_sound(&self) -> bool {
        self.undone.iter().chain([&self.tracked]).all(Tracked::is_sound)
            && self.reverted.as_ref().is_none_or(|earlier| earlier.is_sound())
    }
}

fn fingerprints(path: &Path, hunks: &[(String, String)]) -> Vec<HunkFingerprint> {
    hunks.iter().map(|(old, new)| HunkFingerprint::of(path, old, new)).collect()
}

/// Serializes a path that is not Unicode as `null`, because a JSON string cannot hold it. Such a
/// move is then undone as a creation and a deletion.
fn unicode_path<S: serde::Serializer>(
    path: &Option<PathBuf>,
    serializer: S,
) -> Result<S::Ok, S::Error> {
    path.as_deref().and_then(Path::to_str).serialize(serializer)
}
