//! What `git stash` has taken out of a draft.
//!
//! Git keeps it in the working copy, which ends before the draft may. It holds the agent's work and
//! the user's uncommitted work, so the draft keeps a copy until it is popped or dropped.

use std::path::PathBuf;

use anyhow::Result;
use serde::{Deserialize, Serialize};

use super::{Draft, Entry, MadeBy};
use crate::tree::{FileDiff, Version};
use crate::workspace::Workspace;
use crate::workspace::buffers::users_version;

#[derive(Clone, Serialize, Deserialize)]
pub struct Stash {
    id: String,
    files: Vec<StashedFile>,
}

#[derive(Clone, Serialize, Deserialize)]
struct StashedFile {
    /// What the command that made the stash did to it.
    diff: FileDiff,
    /// What the user had at that time.
    users: Version,
}

impl Stash {
    pub(super) fn versions(&self) -> impl Iterator<Item = &Version> {
        self.files.iter().flat_map(|it| [&it.diff.before, &it.diff.after, &it.users])
    }

    pub(super) fn versions_mut(&mut self) -> impl Iterator<Item = &mut Version> {
        self.files
            .iter_mut()
            .flat_map(|it| [&mut it.diff.before, &mut it.diff.after, &mut it.users])
    }
}

impl Draft {
    pub fn has_stash(&self) -> bool {
        !self.state.lock().log.stashes.is_empty()
    }

    /// Notes that git's latest stash is `id`, after a command that made `changes`. Returns whether
    /// that is a new one.
    pub fn follow_stash(&self, id: Option<String>, changes: Vec<FileDiff>) -> Result<bool> {
        let ids = Vec::from_iter(self.state.lock().log.stashes.iter().map(|it| it.id.clone()));
        if ids.last() == id.as_ref() {
            return Ok(false);
        }
        match id {
            Some(id) if !ids.contains(&id) => {
                let with_users = |diff: FileDiff| {
                    users_version::read(&self.documents, &diff.path)
                        .map(|users| StashedFile { diff, users })
                };
                let files = changes.into_iter().map(with_users).collect::<Result<_>>()?;
                let mut stash = Stash { id, files };
                stash.versions_mut().try_for_each(|version| self.store.keep(version))?;
                self.update_log(|log| log.stashes.push(stash)).map(|()| true)
            }
            id => {
                let left = ids.iter().position(|it| Some(it) == id.as_ref()).map_or(0, |at| at + 1);
                self.update_log(|log| log.stashes.truncate(left)).map(|()| false)
            }
        }
    }

    /// Takes back the commands that stashed, for when the working copy has gone. Returns what the
    /// user must be told, if there were any.
    pub fn take_back_stashes(&self, workspace: &Workspace) -> Result<Option<String>> {
        let stashes = self.state.lock().log.stashes.clone();
        let mut overtaken = Vec::new();
        for (at, stash) in stashes.iter().enumerate().rev() {
            overtaken.extend(self.take_back(stash)?);
            self.update_log(|log| {
                log.stashes.truncate(at);

                log.has_unseen_changes = true;
            })?;
        }
        if stashes.is_empty() {
            return Ok(None);
        }
        let mut note =
            "A `git stash` was not popped, and has ended with the draft's working copy. \
                        Its files are again as they were before the command that stashed them. \
                        Any edits that the same command made are lost."
                .to_owned();
        if !overtaken.is_empty() {
            let names = workspace.display_all(&overtaken);
            note += &format!(" What the draft has done to {names} since did not fit, and is gone.");
        }
        self.update_log(|log| log.notes.push(note.clone())).map(|()| Some(note))
    }

    /// Returns the files whose later changes in the draft had to give way.
    fn take_back(&self, stash: &Stash) -> Result<Vec<PathBuf>> {
        let has_changed_since = |file: &&StashedFile| {
            let own = self.state().entries.own().get(&file.diff.path).map(|it| it.now.clone());
            own.as_ref().unwrap_or(&file.users) != &file.diff.after
        };
        let (changed, untouched): (Vec<_>, Vec<_>) =
            stash.files.iter().partition(has_changed_since);
        let inverse = |StashedFile { diff, .. }: &&StashedFile| {
            let FileDiff { path, before, after } = diff.clone();
            (FileDiff { path, before: after, after: before }, MadeBy::Command)
        };
        let overtaken = self.take_in(&Vec::from_iter(changed.iter().map(inverse)))?;
        // A merge that keeps the later lines would take the user's own out of their file.
        let unmerged = changed.into_iter().filter(|it| overtaken.contains(&it.diff.path));
        let earlier = |StashedFile { diff, users }: &StashedFile| {
            (
                diff.path.clone(),
                Some(Entry::new(users.clone(), diff.before.clone(), MadeBy::Command)),
            )
        };
        self.replace(unmerged.chain(untouched).map(earlier).collect())?;
        Ok(overtaken)
    }
}
