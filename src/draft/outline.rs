//! A draft in brief, for the list of chats.

use std::collections::BTreeMap;
use std::path::PathBuf;

use super::state::{Draft, Entry, MadeBy};
use crate::text::diff;
use crate::tree::{Node, Version, merge_file};

/// A larger file counts as changed, without its lines.
const MAX_COUNTED_BYTES: u64 = 1 << 20;

#[derive(Default)]
pub struct DraftOutline {
    /// What builds made is left out, unless the draft holds nothing else.
    pub files: Vec<PathBuf>,
    pub added: usize,
    pub removed: usize,
    /// The files in which the project has changed the same lines.
    pub conflicts: Vec<PathBuf>,
    sources: BTreeMap<PathBuf, Entry>,
}

impl DraftOutline {
    pub fn of(draft: &Draft) -> Self {
        let (mut outline, changes) = (Self::default(), draft.changes());
        let moved = Vec::from_iter(changes.iter().filter_map(|(_, it)| it.moved_from.clone()));
        let mut generated = Vec::new();
        for (path, entry) in changes.into_iter().filter(|(_, it)| !it.is_about_folder()) {
            if entry.overlaps {
                outline.conflicts.push(entry.moved_from.clone().unwrap_or(path.clone()));
            }
            if entry.made_by == MadeBy::Build {
                generated.push(path);
                continue;
            }
            if !moved.contains(&path) {
                let (old, new) = (text_of(&entry.base), text_of(&entry.now));
                for hunk in diff::lines(&old, &new) {
                    outline.added += hunk.text.lines().count();
                    outline.removed += old[hunk.range].lines().count();
                }
                outline.files.push(path.clone());
            }
            outline.sources.insert(path, entry);
        }
        if outline.files.is_empty() {
            outline.files = generated;
        }
        outline
    }

    /// Whether either draft would conflict with the project once the other has landed.
    pub fn overlaps(&self, other: &Self) -> bool {
        self.sources.iter().any(|(path, own)| {
            let theirs = other.sources.get(path);
            theirs.is_some_and(|it| merge_file(&own.base, &own.now, &it.now).conflict.is_some())
        })
    }
}

fn text_of(version: &Version) -> String {
    let is_small = |node: &&Node| node.blob().is_some_and(|it| it.size() <= MAX_COUNTED_BYTES);
    version.as_ref().filter(is_small).and_then(|node| node.text().ok()?).unwrap_or_default()
}
