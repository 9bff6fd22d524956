//! What kept files out of a search.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

const NAMES_KEPT: usize = 8;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Reason {
    Ignored,
    Binary,
    Link,
    /// A pipe, socket or device.
    Special,
    Unreadable,
    /// Reading the file needs the user's approval.
    Guarded,
    /// Not even its name may be shown.
    Denied,
}

/// For each reason, how many paths were left out, and the few with the shortest paths.
#[derive(Clone, Default)]
pub struct LeftOut(BTreeMap<Reason, (usize, BTreeSet<(usize, PathBuf)>)>);

impl LeftOut {
    pub(super) fn add(&mut self, reason: Reason, path: &Path) {
        let (count, first) = self.0.entry(reason).or_default();
        *count += 1;
        if reason != Reason::Denied {
            first.insert((path.components().count(), path.to_owned()));
        }
        if first.len() > NAMES_KEPT {
            first.pop_last();
        }
    }

    pub fn reasons(&self) -> impl Iterator<Item = (Reason, usize, Vec<&Path>)> {
        self.0.iter().map(|(reason, (count, first))| {
            (*reason, *count, first.iter().map(|(_, path)| path.as_path()).collect())
        })
    }
}
