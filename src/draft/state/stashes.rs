//! What `git stash` has taken out of a draft.
//!
//! Git keeps it in the working copy, which ends before the draft may. It holds the agent's work and
//! the user's uncommitted work, so the draft keeps a copy until it is popped or dropped.

use anyhow::Result;
use serde::{Deserialize, Serialize};

use super::{Draft, MadeBy};
use crate::tree::{FileDiff, Version};

#[derive(Clone, Serialize, Deserialize)]
pub struct Stash {
    id: String,
    /// What the command that made it did to source files.
    changes: Vec<FileDiff>,
}

impl Stash {
    pub(super) fn versions(&self) -> impl Iterator<Item = &Version> {
        self.changes.iter().flat_map(|diff| [&diff.before, &diff.after])
    }

    pub(super) fn versions_mut(&mut self) -> impl Iterator<Item = &mut Version> {
        self.changes.iter_mut().flat_map(|diff| [&mut diff.before, &mut diff.after])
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
                let mut stash = Stash { id, changes };
                stash.versions_mut().try_for_each(|version| self.store.keep(version))?;
                self.update_log(|log| log.stashes.push(stash)).map(|()| true)
            }
            id => {
                let left = ids.iter().position(|it| Some(it) == id.as_ref()).map_or(0, |at| at + 1);
                self.update_log(|log| log.stashes.truncate(left)).map(|()| false)
            }
        }
    }

    /// Does the work of `git stash pop`, for when the working copy has gone. Returns whether there
    /// was any stash.
    pub fn take_back_stashes(&self) -> Result<bool> {
        let stashes = self.state.lock().log.stashes.clone();
        for (at, stash) in stashes.iter().enumerate().rev() {
            let inverse = |FileDiff { path, before, after }: FileDiff| {
                (FileDiff { path, before: after, after: before }, MadeBy::Command)
            };
            let inverses = Vec::from_iter(stash.changes.iter().cloned().map(inverse));
            let overtaken = self.take_in(&inverses)?;
            let lost = overtaken.iter().map(|path| {
                format!(" In {}, later changes to the same lines have stayed.", path.display())
            });
            let note = format!(
                "The draft's `git stash` is gone, and what it held is back in the files.{}",
                String::from_iter(lost)
            );
            self.update_log(|log| {
                log.stashes.truncate(at);
                log.has_unseen_changes = true;
                log.notes.push(note);
            })?;
        }
        Ok(!stashes.is_empty())
    }
}
