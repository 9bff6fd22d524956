//! The files and folders that have been renamed in the editor, so that changes can follow them.

use std::path::{Path, PathBuf};

use ropey::Rope;

use crate::text::shared_text;

/// An editor closes a renamed buffer right before it opens the new one, so few are needed.
const CLOSED_KEPT: usize = 4;

#[derive(Clone, PartialEq)]
pub struct Rename {
    pub from: PathBuf,
    pub to: PathBuf,
}

impl Rename {
    /// The new name of `path`, if it is the renamed file or lies in the renamed folder.
    pub fn apply(&self, path: &Path) -> Option<PathBuf> {
        Some(self.to.join(path.strip_prefix(&self.from).ok()?).components().collect())
    }
}

#[derive(Default)]
pub(super) struct Renames {
    pub all: Vec<Rename>,
    /// The latest buffers that were closed after their files had gone.
    closed: Vec<(PathBuf, Rope)>,
}

impl Renames {
    pub fn add(&mut self, rename: Rename) {
        if self.all.last() != Some(&rename) {
            self.all.push(rename);
        }
    }

    pub fn note_closed(&mut self, path: &Path, text: &Rope) {
        if !path.exists() {
            self.closed.push((path.into(), text.clone()));
            self.closed.drain(..self.closed.len().saturating_sub(CLOSED_KEPT));
        }
    }

    /// Neovim reports no rename. It shows as a new buffer with the text of one whose file has gone.
    pub fn note_opened<'a>(
        &mut self,
        to: &Path,
        text: &Rope,
        open: impl Iterator<Item = (&'a Path, &'a Rope)>,
    ) {
        let is_source = |path: &Path, old: &Rope| {
            path != to && text.len_bytes() > 1 && shared_text::is_same(old, text) && !path.exists()
        };
        let closed = self.closed.extract_if(.., |(path, old)| is_source(path, old)).last();
        let still_open = || open.filter(|(path, old)| is_source(path, old)).last();
        let from = closed.map(|(path, _)| path).or_else(|| Some(still_open()?.0.into()));
        if let Some(from) = from.filter(|_| to.exists()) {
            self.add(Rename { from, to: to.into() });
        }
    }
}
