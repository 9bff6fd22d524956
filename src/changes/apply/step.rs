//! What a tool does to one file or folder, and what must be asked before that.

use std::path::{Path, PathBuf};

use anyhow::Result;

use super::proposal;
use crate::changes::ledger::Ledger;
use crate::host::{FileChange, FileOperation, Risk};
use crate::permissions::Caller;
use crate::policy::{Action, Question, Target};

use crate::text::diff;
use crate::tree::{FileDiff, Node};
use crate::workspace::{DiskState, Edit, Move, Put, Workspace};

/// A question about a file larger than this shows only the changed lines.
pub const MAX_SHOWN_BYTES: usize = 1 << 20;

pub enum Step {
    /// A file, or all the files of a folder.
    Move {
        from: Target,
        to: Target,
        files: Vec<Move>,
        /// The folders that move, outermost first, each with its mode.
        folders: Vec<(Move, Node)>,
    },
    Edit {
        edit: Edit,
        action: Action,
    },
    /// Deletes a file, or writes what no buffer can hold, such as a picture, a link or a mode.
    Put {
        target: Target,
        put: Put,
    },
}

impl Step {
    /// The rules judge the path itself, also where a link is there now.
    pub fn put(put: Put) -> Self {
        let path = &put.diff.path;
        Self::Put { target: Target { named: path.clone(), real: path.clone() }, put }
    }
    pub fn paths(&self) -> Vec<&Path> {
        match self {
            Step::Move { from, to, .. } => vec![&from.real, &to.real],
            Step::Edit { edit, .. } => vec![&edit.path],
            Step::Put { target, .. } => vec![&target.real],
        }
    }

    pub fn as_file_change(&self, workspace: &Workspace) -> FileChange {
        let (change, old_text, new_text) = match self {
            Step::Move { .. } => (FileOperation::Move, None, None),
            Step::Edit { edit, .. } => {
                let change =
                    if edit.base.is_some() { FileOperation::Edit } else { FileOperation::Create };
                (change, Some(edit.before().to_owned()), Some(edit.after()))
            }
            Step::Put { put, .. } => {
                let FileDiff { before, after, .. } = &put.diff;
                let change = match (before, after) {
                    (None, _) => FileOperation::Create,
                    (_, None) => FileOperation::Delete,
                    _ => FileOperation::Edit,
                };
                let [old, new] = match put.diff.only_new_mode() {
                    Some(_) => [before, after].map(|it| {
                        format!(
                            "(mode {:o})\n",
                            it.as_ref().and_then(Node::mode).unwrap_or_default()
                        )
                    }),
                    None => {
                        let [old, new] = [before, after].map(Node::for_display);
                        match old.len().max(new.len()) > MAX_SHOWN_BYTES {
                            true => diff::excerpts(&old, &new, MAX_SHOWN_BYTES),
                            false => [old, new],
                        }
                    }
                };
                (change, Some(old), Some(new))
            }
        };
        let paths = self.paths();
        let names: Vec<String> = paths.iter().map(|path| workspace.display(path)).collect();
        // JSON cannot hold a name that is not Unicode.
        let lossy = |path: &&Path| PathBuf::from(&*path.to_string_lossy());
        let new_path = paths.get(1).map(lossy);
        FileChange {
            path: lossy(&paths[0]),
            name: names.join(" → "),
            change,
            new_path,
            old_text,
            new_text,
            added: None,
            removed: None,
        }
    }

    /// Moves land first and deletions last, so that no text is ever in no file.
    pub fn rank(&self) -> u8 {
        match self {
            Step::Move { .. } => 0,
            Step::Put { put, .. } if put.diff.after.is_none() => 2,
            Step::Edit { .. } | Step::Put { .. } => 1,
        }
    }

    pub fn title(&self, workspace: &Workspace) -> String {
        match self {
            Step::Move { from, to, .. } => {
                format!("Move {} to {}", workspace.display(&from.real), workspace.display(&to.real))
            }
            Step::Edit { edit, .. } => proposal::title(edit, workspace),
            Step::Put { target, put } => {
                let verb = match (&put.diff.before, &put.diff.after) {
                    (None, _) => "Create",
                    (_, None) => "Delete",
                    _ => "Change",
                };
                format!("{verb} {}", workspace.display(&target.real))
            }
        }
    }

    /// An error if it is denied.
    pub fn question(&self, ledger: &Ledger, caller: &Caller) -> Result<Option<Question>> {
        match self {
            Step::Edit { edit, action } => proposal::question_about(ledger, caller, edit, action),
            Step::Move { from, to, files, .. } => {
                let inside = files.iter().flat_map(|file| [&file.from, &file.to]);
                let inside = inside.map(|path| Target { named: path.clone(), real: path.clone() });
                let targets = [from.clone(), to.clone()].into_iter().chain(inside).collect();
                let mut question = caller.question_for(&Action::WriteAll(targets))?;
                // Under its new name, a rule might no longer guard it.
                let rules = caller.rules();
                let mut sources = files.iter().map(|file| &file.from);
                if let Some(path) = sources.find(|path| !rules.policy.may_show(path, true)) {
                    let source = Target { named: path.clone(), real: path.clone() };
                    question = question.or(caller.question_for(&Action::Read(source))?);
                }
                Ok(question)
            }
            Step::Put { target, put } if !put.diff.deletes_file() => {
                caller.question_for(&Action::Write { target: target.clone(), overwrites: false })
            }
            Step::Put { target, .. } => {
                let action = Action::Write { target: target.clone(), overwrites: true };
                let question = caller.question_for(&action)?;
                let workspace = caller.workspace();
                let state = workspace.documents.disk_state(&target.real);
                let holds_typing = state.is_some_and(|state| state != DiskState::Saved)
                    && workspace.draft_for(&target.real).is_none()
                    && ledger.unsaved_file(&target.real).is_none_or(|file| file.holds_typing);
                let reason = "its buffer holds your unsaved typing".to_owned();
                let typing =
                    Question { risk: Risk::High, reason, grants: Vec::new(), insistent: true };
                Ok(if holds_typing { Some(typing) } else { question })
            }
        }
    }
}
