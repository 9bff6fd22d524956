//! Which folders of a tree may have changed, so that a pass over it need not read the others.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use crate::os::Watch;

pub struct ChangedFolders {
    watch: Option<Watch>,
    /// The folders that the watch had no room for.
    polled: BTreeSet<PathBuf>,
    added: BTreeSet<PathBuf>,
    is_complete: bool,
}

impl ChangedFolders {
    /// `tops` are the trees that it will be asked to follow.
    pub fn new(tops: &[PathBuf]) -> Self {
        let watch = tops
            .first()
            .filter(|_| tops.iter().all(|top| crate::os::is_local(top)))
            .and_then(|top| Watch::new(top));
        Self { watch, polled: BTreeSet::new(), added: BTreeSet::new(), is_complete: false }
    }

    /// Call this before reading the folder. Returns `true` if changes in it may have gone unreported so far.
    pub fn follow(&mut self, folder: &Path) -> bool {
        let Some(watch) = &mut self.watch else { return true };
        watch.add_if_new(folder).unwrap_or_else(|| self.polled.insert(folder.into()))
    }

    /// Returns `false` if every pass must read every folder. Otherwise the caller must `follow` each
    /// known folder, and `add` those that have changed.
    pub fn begin_survey(&mut self) -> bool {
        self.is_complete = self.watch.is_some();
        self.is_complete
    }

    /// Has the next pass read `folder`.
    pub fn add(&mut self, folder: &Path) {
        self.added.insert(folder.into());
    }

    /// Outer ones come first. `None` if every folder must be read.
    pub fn take(&mut self) -> Option<BTreeSet<PathBuf>> {
        let added = std::mem::take(&mut self.added);
        let touched = self.watch.as_mut()?.touched();
        let touched = touched.filter(|_| std::mem::replace(&mut self.is_complete, true))?;
        Some(
            touched
                .into_iter()
                .map(|event| event.folder)
                .chain(added)
                .chain(self.polled.clone())
                .collect(),
        )
    }

    /// For a pass that has failed half-way.
    pub fn forget(&mut self) {
        self.is_complete = false;
    }
}
