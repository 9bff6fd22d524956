//! The files that a draft has changed, and how each reads with the user's later changes.
//!
//! What the agent did is kept as it did it, and merged with the user's version whenever that
//! changes. So a change that the user makes and takes back, such as a checkout, loses nothing.

use std::collections::{BTreeMap, HashMap};
use std::path::{Path, PathBuf};

use anyhow::Result;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::tree::{MergedFile, Node, Version, merge_file, reads_alike};
use crate::workspace::buffers::users_version;
use crate::workspace::{Documents, Rename, Revision};

#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Entry {
    /// The user's version, which the draft's differs from by the agent's work alone.
    pub base: Version,
    pub now: Version,
    /// For the new half of a move. `base` is then the file under that name.
    pub moved_from: Option<PathBuf>,
    pub made_by: MadeBy,
    /// When the agent last changed it.
    pub changed_at: Timestamp,
    /// The user has since changed the same lines, so `base` is no longer what they have.
    #[serde(skip)]
    pub overlaps: bool,
}

#[derive(Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum MadeBy {
    #[default]
    Tool,
    Command,
    /// Only commands have written it, and git ignores it or it is compiled.
    Build,
}

impl Entry {
    pub fn new(base: Version, now: Version, made_by: MadeBy) -> Self {
        Self { base, now, made_by, changed_at: Timestamp::now(), ..Self::default() }
    }

    pub fn is_change(&self) -> bool {
        self.base != self.now || self.moved_from.is_some()
    }

    pub fn is_about_folder(&self) -> bool {
        [&self.base, &self.now].into_iter().flatten().all(Node::is_folder)
    }

    /// The same change, on top of `theirs` unless that overlaps.
    fn merged_with(&self, theirs: Version) -> Self {
        match merge_file(&self.base, &self.now, &theirs) {
            MergedFile { version: now, conflict: None } => {
                Self { base: theirs, now, ..self.clone() }
            }
            // The user has built it too. The draft's sources land later, so the next build renews it.
            _ if self.made_by == MadeBy::Build
                && theirs.as_ref().is_some_and(Node::is_compiled) =>
            {
                Self { base: theirs.clone(), now: theirs, ..self.clone() }
            }
            _ => self.overlapping(),
        }
    }

    fn overlapping(&self) -> Self {
        Self { overlaps: true, ..self.clone() }
    }
}

/// Whose lines stay where the user and the draft have changed the same ones.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Winner {
    User,
    Draft,
}

#[derive(Clone, Default)]
pub(super) struct Entries {
    own: BTreeMap<PathBuf, Entry>,
    /// For the old name of each move, the new one.
    new_names: HashMap<PathBuf, PathBuf>,
    /// Each entry as it was last merged, with the user's revisions of its one or two names.
    merged: HashMap<PathBuf, ([Option<Revision>; 2], Entry)>,
    /// Counts the changes to `own`.
    revision: u64,
    /// The revision at which each path last changed, also one that has left the draft.
    changed_at: HashMap<PathBuf, u64>,
}

impl Entries {
    /// The paths whose entries were set after `revision`, or ever, and the revision of now.
    pub fn changed_since(&self, revision: Option<u64>) -> (Vec<PathBuf>, u64) {
        let changed = self.changed_at.iter().filter(|(_, at)| Some(**at) > revision);
        (changed.map(|(path, _)| path.clone()).collect(), self.revision)
    }

    pub fn clear(&mut self) {
        Vec::from_iter(self.own.keys().cloned()).iter().for_each(|path| self.set(path, None));
    }
    /// The entries as the agent made them.
    pub fn own(&self) -> &BTreeMap<PathBuf, Entry> {
        &self.own
    }

    pub fn for_own(&mut self, visit: impl FnMut(&mut Entry) -> Result<()>) -> Result<()> {
        self.own.values_mut().try_for_each(visit)
    }

    /// The entry on top of what the user has now.
    pub fn merged(&mut self, documents: &Documents, path: &Path) -> Option<Entry> {
        let own = self.own.get(path)?;
        let old_name = own.moved_from.as_deref().unwrap_or(path);
        let new_name = self.new_names.get(old_name).map(PathBuf::as_path);
        let revisions =
            [Some(old_name), new_name].map(|name| Some(users_version::revision(documents, name?)));
        if let Some((_, merged)) = self.merged.get(path).filter(|(known, _)| *known == revisions) {
            return Some(merged.clone());
        }
        let merge = || {
            let at_old_name = users_version::read(documents, old_name)?;
            // The new name is taken once a part of an accept has landed, or by a file of the user's.
            let is_move = revisions[1] == Some(Revision::Disk(None));
            anyhow::Ok(match (&own.moved_from, is_move) {
                (None, true) => Entry { base: at_old_name, ..own.clone() },
                (None, false) => own.merged_with(at_old_name),
                (Some(_), true) if at_old_name.is_none() => own.overlapping(),
                (Some(_), true) => own.merged_with(at_old_name),
                (Some(_), false) => {
                    let theirs = users_version::read(documents, path)?;
                    let has_moved = at_old_name.is_none() || reads_alike(&own.base, &theirs);
                    let base = own.base.clone().filter(|_| has_moved);
                    Entry { base, moved_from: None, ..own.clone() }.merged_with(theirs)
                }
            })
        };
        let merged = merge()
            .inspect_err(|error| tracing::debug!("a draft cannot follow its file: {error:#}"));
        let merged = merged.unwrap_or_else(|_| own.overlapping());
        self.merged.insert(path.into(), (revisions, merged.clone()));
        Some(merged)
    }

    /// Makes the merged entry the agent's own, so that the next change builds on what it has seen.
    pub fn rebase(&mut self, documents: &Documents, path: &Path) -> Option<Entry> {
        let merged = self.merged(documents, path)?;
        self.set(path, Some(Entry { overlaps: false, ..merged.clone() }));
        Some(merged)
    }

    /// `None` takes the path out of the draft.
    pub fn set(&mut self, path: &Path, entry: Option<Entry>) {
        self.revision += 1;
        self.changed_at.insert(path.into(), self.revision);
        self.merged.remove(path);
        if let Some(old_name) = self.own.remove(path).and_then(|old| old.moved_from) {
            self.merged.remove(&old_name);
            self.new_names.remove(&old_name);
        }
        if let Some(entry) = entry {
            self.new_names.extend(entry.moved_from.clone().map(|old_name| (old_name, path.into())));
            self.own.insert(path.into(), entry);
        }
    }

    pub fn put(
        &mut self,
        documents: &Documents,
        path: &Path,
        now: Version,
        made_by: MadeBy,
    ) -> Result<()> {
        // A move lasts only while its old name is free and a file has its new one.
        let is_file = now.as_ref().is_some_and(Node::is_file);
        let new_name = self.new_names.get(path).cloned().filter(|_| now.is_some());
        for name in new_name.into_iter().chain((!is_file).then(|| path.into())) {
            self.split_move(documents, &name);
        }
        let entry = match self.rebase(documents, path) {
            Some(earlier) => {
                let is_source = made_by == MadeBy::Build && earlier.made_by != MadeBy::Build;
                let made_by = if is_source { MadeBy::Command } else { made_by };
                Entry { moved_from: earlier.moved_from, ..Entry::new(earlier.base, now, made_by) }
            }
            None => Entry::new(users_version::read(documents, path)?, now, made_by),
        };
        self.set(path, Some(entry).filter(Entry::is_change));
        Ok(())
    }

    /// `now` is the file under its new name.
    pub fn rename(
        &mut self,
        documents: &Documents,
        [from, to]: [&Path; 2],
        now: Version,
        made_by: MadeBy,
    ) -> Result<()> {
        let (source, base) = match self.merged(documents, from) {
            Some(entry) => (entry.moved_from.unwrap_or(from.into()), entry.base),
            None => (from.to_owned(), users_version::read(documents, from)?),
        };
        self.put(documents, from, None, made_by)?;
        self.put(documents, to, now, made_by)?;
        let is_gone = self.own.get(&source).is_some_and(|entry| entry.now.is_none());
        if let Some(entry) = self.own.get(to).filter(|entry| entry.base.is_none()).cloned()
            && is_gone
            && !to.starts_with(&source)
            && !source.starts_with(to)
            && source.to_str().is_some()
            && base.as_ref().is_some_and(Node::is_file)
        {
            self.set(to, Some(Entry { base, moved_from: Some(source), ..entry }));
        }
        Ok(())
    }

    /// Ends an overlap. Returns a diff of what the loser had changed there.
    pub fn settle(&mut self, documents: &Documents, path: &Path, winner: Winner) -> Result<String> {
        let Some(entry) = self.merged(documents, path) else { return Ok(String::new()) };
        let theirs = users_version::read(documents, entry.moved_from.as_deref().unwrap_or(path))?;
        let merged = match winner {
            Winner::User => merge_file(&entry.base, &entry.now, &theirs),
            Winner::Draft => merge_file(&entry.base, &theirs, &entry.now),
        };
        let moved_from = entry.moved_from.filter(|_| theirs.is_some());
        let now = merged.version.filter(|_| theirs.is_some() || winner == Winner::Draft);
        let settled = Entry { moved_from, ..Entry::new(theirs, now, entry.made_by) };
        self.set(path, Some(settled).filter(Entry::is_change));
        Ok(merged.conflict.unwrap_or_default())
    }

    /// Has the changes to a file or folder follow it to the name that the user has given it. Returns
    /// whether there were any.
    pub fn follow_rename(&mut self, rename: &Rename) -> bool {
        let is_free = |(_, new): &(PathBuf, PathBuf)| !self.own.contains_key(new);
        let renamed = self.own.keys().filter_map(|old| Some((old.clone(), rename.apply(old)?)));
        let renamed: Vec<_> = renamed.filter(is_free).collect();
        for (old, new) in &renamed {
            let entry = self.own.get(old).cloned();
            self.set(old, None);
            self.set(new, entry);
            if let Some(moved) = self.new_names.get(old).cloned() {
                let entry = self
                    .own
                    .get(&moved)
                    .map(|it| Entry { moved_from: Some(new.clone()), ..it.clone() });
                self.set(&moved, entry);
            }
        }
        !renamed.is_empty()
    }

    /// Makes a move to `path` a creation and a deletion.
    fn split_move(&mut self, documents: &Documents, path: &Path) {
        let is_move = self.own.get(path).is_some_and(|entry| entry.moved_from.is_some());
        let Some(entry) = is_move.then(|| self.rebase(documents, path)).flatten() else { return };
        if let Some(source) = &entry.moved_from {
            self.set(source, Some(Entry::new(entry.base.clone(), None, entry.made_by)));
            self.set(path, Some(Entry::new(None, entry.now, entry.made_by)));
        }
    }
}
