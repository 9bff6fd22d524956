//! The exact side of a file's record: its nodes, and how they stand to its hunks.

use anyhow::Result;

use super::FileRecord;
use crate::text::endings::{have_other_endings, in_endings_of, is_converted, same_content};
use crate::text::tracked::Tracked;
use crate::tree::{Node, Version, merge_file};
use crate::workspace::Transition;

impl FileRecord {
    pub fn only_changes_mode(&self) -> bool {
        let both = self.before.as_ref().zip(self.after.as_ref());
        !self.follows_text && both.is_some_and(|(before, after)| before.has_same_content(after))
    }

    pub fn is_folder(&self) -> bool {
        !self.follows_text && [&self.before, &self.after].into_iter().flatten().all(Node::is_folder)
    }

    /// Makes hunks of the nodes, if it has none yet. Returns `false` unless both are text or absent.
    pub fn follow_text(&mut self) -> bool {
        if !self.follows_text {
            let change = Transition::of_nodes(self.before.clone(), self.after.clone());
            let Some(change) = change.with_texts() else { return false };
            self.tracked.record(change.text_before(), &change.shared_text_after());
            self.follows_text = true;
            self.keep_all();
        }
        true
    }

    /// The file as the turn left it.
    pub fn left_by_turn(&self) -> Result<Version> {
        match self.follows_text && !self.deleted {
            true => Node::from_text(&self.after, &self.tracked.anchor()).map(Some),
            false => Ok(self.after.clone()),
        }
    }

    /// The file that the turn deleted.
    pub fn deleted_file(&self) -> Result<Version> {
        match self.follows_text {
            true => self.original_with(&self.tracked.without("")).map(Some),
            false => Ok(self.before.clone()),
        }
    }

    /// The file without the turn's work, if a command changed its encoding or line endings.
    pub fn before_conversion(&self) -> Option<Node> {
        let (before, after) = (self.before.as_ref()?, self.after.as_ref()?);
        let (old_text, text) = (before.text().ok()??, self.tracked.anchor());
        let in_old_form =
            |text: &str| Node::from_text(&self.before, &in_endings_of(&old_text, text));
        let has_other_endings = have_other_endings(&old_text, &text);
        let has_other_encoding = || {
            let written = after.text().ok().flatten().unwrap_or_default();
            !Node::from_text(&self.before, &written).is_ok_and(|it| it.has_same_content(after))
        };
        if !self.by_command || self.deleted || !(has_other_endings || has_other_encoding()) {
            return None;
        }
        let without = self.tracked.without(&text);
        match same_content(&old_text, &without) {
            true => Some(before.clone()),
            false => in_old_form(&without).ok(),
        }
    }

    /// The mode that takes the turn's change out of `current`.
    pub fn reverted_mode(&self, current: u32) -> u32 {
        let before = self.before.as_ref().and_then(Node::mode).unwrap_or(current);
        let turns_bits = before ^ self.after.as_ref().and_then(Node::mode).unwrap_or(current);
        current & !turns_bits | before & turns_bits
    }

    /// The file that reads as `text`, which is `current_text` without the turn's hunks. It also gets
    /// back the mode, encoding and line endings that the turn changed.
    pub fn reverted_file(&self, current: &Version, current_text: &str, text: &str) -> Result<Node> {
        let Some(old_text) = self.before.as_ref().map(Node::text).transpose()?.flatten() else {
            return Node::from_text(current, text);
        };
        let mode =
            current.as_ref().or(self.before.as_ref()).and_then(Node::mode).unwrap_or_default();
        let as_left = Node::from_text(&self.after, current_text).ok();
        let was_converted =
            current.iter().zip(&as_left).any(|(now, left)| !now.has_same_content(left));
        let is_untouched = current_text == self.tracked.anchor() && !was_converted;
        // If the hunks add or drop the final newline, it counts, since they may never have been saved.
        let ends_otherwise = |other: &str| other.ends_with('\n') != text.ends_with('\n');
        let is_original = same_content(&old_text, text)
            && !(ends_otherwise(&old_text) && ends_otherwise(current_text));
        let now = current.as_ref().map(Node::text).transpose()?.flatten().unwrap_or_default();
        let node =
            if !self.by_command && is_converted(&old_text, text) && is_converted(&old_text, &now) {
                // No tool converts a file, so the user did it in the buffer before the turn's first edit.
                Node::from_text(current, text)?
            } else if is_untouched && is_original {
                self.original_with(text)?
            } else {
                let in_form_of = |model: &Version| {
                    let model_text = model.as_ref().map(Node::text).transpose()?.flatten();
                    Node::from_text(model, &in_endings_of(&model_text.unwrap_or_default(), text))
                };
                // Plain ASCII does not show which encoding the file is meant to have.
                let after = if self.after.is_some() { &self.after } else { current };
                let theirs = Node::from_text(
                    if current_text.is_ascii() && !was_converted { after } else { current },
                    text,
                )
                .or_else(|_| Node::from_text(current, text))?;
                match in_form_of(after).and_then(|base| Ok((base, in_form_of(&self.before)?))) {
                    Ok((base, ours)) => merge_file(&Some(base), &Some(ours), &Some(theirs.clone()))
                        .version
                        .unwrap_or(theirs),
                    Err(_) => theirs,
                }
            };
        Ok(node.with_mode(self.reverted_mode(mode)))
    }

    /// The file before the turn, byte for byte if nobody else has made it differ from `text`.
    fn original_with(&self, text: &str) -> Result<Node> {
        match &self.before {
            Some(before) if before.text()?.is_some_and(|old| same_content(&old, text)) => {
                Ok(before.clone())
            }
            before => Node::from_text(before, text).or_else(|_| Node::from_text(&None, text)),
        }
    }

    pub fn for_nodes(&mut self, visit: &mut dyn FnMut(&mut Version) -> Result<()>) -> Result<()> {
        visit(&mut self.before)?;
        visit(&mut self.after)?;
        self.reverted.as_mut().map_or(Ok(()), |earlier| earlier.for_nodes(visit))
    }

    pub(super) fn record_mode(&mut self, change: &Transition) {
        let Some([old, Some(new)]) = &change.nodes else { return };
        if self.before.is_none() && !self.created {
            self.before.clone_from(old);
        }
        let after = self.after.take().unwrap_or(new.clone());
        self.after = Some(after.with_mode(new.mode().unwrap_or_default()));
    }

    /// Restarts the record from `change`, and keeps the original mode. It is for a file of which
    /// the turn has changed only the mode so far, so that its content may not have been read.
    pub(super) fn restart_keeping_mode(&mut self, change: &Transition) {
        let Self { before, after, follows_text, created, .. } = Self::new(change);
        let mode = self.before.as_ref().and_then(Node::mode);
        self.before = match (before, mode) {
            (Some(node), Some(mode)) => Some(node.with_mode(mode)),
            (before, _) => before,
        };
        (self.after, self.follows_text, self.created) = (after, follows_text, created);
    }

    /// Records a change that hunks cannot describe. What others did since the turn's last change
    /// joins `before`, so that a revert keeps it.
    pub(super) fn record_nodes(&mut self, change: &Transition) {
        let [old, new] = change.nodes.clone().unwrap_or_else(|| {
            [&change.before, &change.after].map(|text| {
                let text = text.as_ref()?;
                Node::from_text(&self.after, text).or_else(|_| Node::from_text(&None, text)).ok()
            })
        });
        if self.follows_text {
            self.stop_following_text(&old);
        } else if ![&old, &self.after].into_iter().flatten().any(Node::is_unstored) {
            match merge_file(&self.after, &self.before, &old) {
                merged if merged.conflict.is_none() => self.before = merged.version,
                _ => self.is_mixed = true,
            }
        }
        self.after = new;
        self.created = self.before.is_none();
    }

    fn stop_following_text(&mut self, current: &Version) {
        let text = current.as_ref().and_then(|node| node.text().ok()?);
        let text = text.unwrap_or_else(|| self.tracked.anchor());
        let without = self.tracked.without(&text);
        self.is_mixed |= self.tracked.locate(&text).iter().any(|hunk| hunk.mixed)
            || self.created && !same_content(&without, "");
        if !self.created {
            let current = current.clone().filter(|node| node.blob().is_some());
            self.before = self.reverted_file(&current, &text, &without).ok().or(self.before.take());
        }
        (self.follows_text, self.tracked, self.undone) = (false, Tracked::default(), Vec::new());
    }
}
