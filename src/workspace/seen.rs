//! What the model knows of each file, so that it hears of changes and never overwrites unseen text.

use std::collections::{BTreeMap, HashSet};
use std::ops::Range;
use std::path::{Path, PathBuf};

use anyhow::{Result, bail, ensure};
use ropey::Rope;

use super::{Revision, Workspace};
use crate::config::secrets::Revealed;
use crate::text::shared_text::{self, AsText, SharedText};
use crate::text::{diff, display, edits, endings};

/// A longer diff is no help; the model is told to read the file again.
const MAX_DIFF_BYTES: usize = 3000;

#[derive(Default)]
struct Known {
    text: Rope,
    /// The file's revision when it was last checked for changes. `None` forces the next check.
    revision: Option<Revision>,
    was_open: bool,
    /// How many lines from the top the model has been shown in full.
    lines_read: usize,
    by_others: OthersLines,
}

/// The lines that others have added or removed since the model read the file. The model has seen
/// them only in a diff.
#[derive(Default)]
struct OthersLines {
    added: HashSet<String>,
    removed: HashSet<String>,
}

impl OthersLines {
    fn note(&mut self, before: &str, after: &str) {
        for hunk in diff::lines(before, after) {
            self.added.extend(hunk.text.lines().map(str::to_owned));
            self.removed.extend(before[hunk.range].lines().map(str::to_owned));
        }
        self.keep_those_true_of(after);
    }

    fn keep_those_true_of(&mut self, text: &str) {
        let is_concerned = |line: &&str| self.added.contains(*line) || self.removed.contains(*line);
        let lines: HashSet<&str> = text.lines().filter(is_concerned).collect();
        self.added.retain(|line| lines.contains(line.as_str()));
        self.removed.retain(|line| !lines.contains(line.as_str()));
    }

    fn is_empty(&self) -> bool {
        self.added.is_empty() && self.removed.is_empty()
    }

    fn are_undone_by(&self, content: &str) -> bool {
        let lines: HashSet<&str> = content.lines().collect();
        self.added.iter().any(|line| !lines.contains(line.as_str()))
            || self.removed.iter().any(|line| lines.contains(line.as_str()))
    }
}

impl Known {
    fn is_whole(&self) -> bool {
        self.lines_read == usize::MAX
            || self.lines_read >= endings::file_to_lf(&String::from(&self.text)).lines().count()
    }

    /// Takes in the model's own change, which it made to a `before` that others had changed.
    fn carry(&mut self, before: &str, after: &SharedText) {
        // Lines that end in a lone CR would count as one, in which any two changes conflict.
        if endings::has_cr_lines(before) && endings::has_cr_lines(after) {
            self.text = endings::file_to_lf(&self.text.to_string()).as_ref().into();
            let flat_after = endings::file_to_lf(after).into_owned().into();
            self.carry(&endings::file_to_lf(before), &flat_after);
            self.text = endings::in_endings_of(after, &self.text.to_string()).as_str().into();
            return;
        }
        let by_others = shared_text::changed_lines(before.as_text(), self.text.as_text());
        match edits::carry_all(&diff::lines(before, after), &by_others) {
            Some(hunks) => shared_text::apply(&mut self.text, &hunks),
            None => (self.text, self.lines_read) = (after.rope(), 0),
        }
    }
}

#[derive(Default)]
pub struct FilesSeen {
    files: BTreeMap<PathBuf, Known>,
    pub revealed: Revealed,
}

impl FilesSeen {
    /// The model was shown the zero-based `lines` of `text`.
    pub fn read(&mut self, path: &Path, text: &SharedText, lines: Range<usize>, was_open: bool) {
        let text = text.rope();
        let earlier = self
            .files
            .get(path)
            .filter(|known| shared_text::is_same(&known.text, &text) && known.by_others.is_empty());
        let so_far = earlier.map_or(0, |known| known.lines_read);
        let lines_read = if lines.start <= so_far { so_far.max(lines.end) } else { so_far };
        self.files.insert(
            path.to_owned(),
            Known { text, revision: None, was_open, lines_read, by_others: OthersLines::default() },
        );
    }

    /// The model's own change landed. What others changed before it is still news.
    pub fn wrote(&mut self, path: &Path, before: &str, after: &SharedText, was_open: bool) {
        let is_first = !self.files.contains_key(path);
        let known = self.files.entry(path.to_owned()).or_default();
        let is_whole = if is_first { before.trim().is_empty() } else { known.is_whole() };
        known.lines_read = if is_whole { usize::MAX } else { 0 };
        // The model may have read a buffer, and the change have gone to its file.
        if is_first || known.text == before || endings::may_load_as(before, &known.text.to_string())
        {
            known.text = after.rope();
        } else {
            known.carry(before, after);
        }
        if !known.by_others.is_empty() {
            known.by_others.keep_those_true_of(&known.text.to_string());
        }
        (known.revision, known.was_open) = (None, was_open);
    }

    /// The model has moved the file, or deleted it.
    pub fn moved(&mut self, path: &Path, new_path: Option<&Path>) {
        if let (Some(known), Some(new_path)) = (self.files.remove(path), new_path) {
            self.files
                .insert(new_path.to_owned(), Known { revision: None, was_open: false, ..known });
        }
    }

    /// Marks every file's lines as unread, for when the model's history no longer holds them.
    pub fn forget_content(&mut self) {
        self.files.values_mut().for_each(|known| known.lines_read = 0);
    }

    pub fn paths(&self) -> impl Iterator<Item = &PathBuf> {
        self.files.keys()
    }

    /// Whether the model may replace all of `current` with `content`.
    pub fn ensure_replaceable(&self, path: &Path, current: &str, content: &str) -> Result<()> {
        if current.trim().is_empty() {
            return Ok(());
        }
        let Some(known) = self.files.get(path) else {
            bail!("the file exists and you have not read it; Read it first")
        };
        if !endings::may_load_as(&known.text.to_string(), current)
            || known.by_others.are_undone_by(content)
        {
            bail!("the file has changed since you read it; Read it again, or use Edit");
        }
        ensure!(known.is_whole(), "you have not read the whole file; Read the rest, or use Edit");
        Ok(())
    }

    /// Describes what changed since the model last heard, and counts it as heard.
    /// `may_show` says whether a file's content may still reach the model.
    pub fn news(
        &mut self,
        workspace: &Workspace,
        may_show: impl Fn(&Path) -> bool,
    ) -> Vec<(PathBuf, String)> {
        let mut news = Vec::new();
        self.files.retain(|path, known| {
            let revision = workspace.revision(path);
            if known.revision.as_ref() == Some(&revision) {
                return true;
            }
            let is_open = workspace.documents.get(path).is_some();
            let closed = known.was_open && !is_open && workspace.draft_for(path).is_none();
            (known.revision, known.was_open) = (Some(revision), is_open);
            let name = workspace.display(path);
            let Ok(Some(now)) = workspace.rope(path) else {
                let fate = if workspace.exists(path) {
                    "can no longer be read"
                } else {
                    "has been deleted"
                };
                news.push((path.clone(), format!("{name} {fate}.")));
                return false;
            };
            if shared_text::is_same(&known.text, &now) {
                return true;
            }
            let (mut old_text, new_text) = (String::from(&known.text), String::from(&now));
            if is_open && workspace.would_normalize(&old_text) && !endings::is_irregular(&new_text)
            {
                old_text = endings::in_endings_of(&new_text, &endings::lone_cr_to_lf(&old_text));
                known.text = old_text.as_str().into();
            }
            if endings::same_content(&old_text, &new_text) {
                return true;
            }
            let cause = if closed {
                "was closed, and any unsaved edits to it were discarded"
            } else {
                "changed"
            };
            let shown = diff::unified(&old_text, &new_text);
            if shown.len() > MAX_DIFF_BYTES || !may_show(path) {
                news.push((
                    path.clone(),
                    format!("{name} {cause}. Read it again before you rely on it."),
                ));
                return false;
            }
            news.push((
                path.clone(),
                format!("{name} {cause}:\n{}", display::fenced("diff", &shown)),
            ));
            known.by_others.note(&old_text, &new_text);
            known.lines_read = if known.is_whole() { usize::MAX } else { 0 };
            known.text = now;
            true
        });
        news
    }
}
