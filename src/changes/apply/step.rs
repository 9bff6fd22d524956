//! What a tool does to one file or folder, and what must be asked before that.

use std::path::Path;

use anyhow::Result;

use super::ledger::Ledger;
use super::proposal;
use crate::host::{Approval, ApprovalKind, FileChange, FileOperation, Risk};
use crate::permissions::Caller;
use crate::policy::{Action, Question, Target};
use crate::text::diff;
use crate::workspace::{DiskState, Edit, Move, Original, Workspace};

pub enum Step {
    /// A file, or all the files of a folder.
    Move {
        from: Target,
        to: Target,
        files: Vec<Move>,
    },
    Edit {
        edit: Edit,
        action: Action,
    },
    /// A file that no buffer can be made to hold, such as a picture.
    Create {
        target: Target,
        text: String,
        original: Original,
    },
    Delete {
        target: Target,
        text: String,
    },
}

impl Step {
    pub fn paths(&self) -> Vec<&Path> {
        match self {
            Step::Move { from, to, .. } => vec![&from.real, &to.real],
            Step::Edit { edit, .. } => vec![&edit.path],
            Step::Create { target, .. } | Step::Delete { target, .. } => vec![&target.real],
        }
    }

    pub(super) fn as_file_change(&self, workspace: &Workspace) -> FileChange {
        let (change, old_text, new_text) = match self {
            Step::Move { .. } => (FileOperation::Move, None, None),
            Step::Edit { edit, .. } => {
                let change =
                    if edit.base.is_some() { FileOperation::Edit } else { FileOperation::Create };
                (change, Some(edit.before().to_owned()), Some(edit.after()))
            }
            Step::Create { text, .. } => {
                (FileOperation::Create, Some(String::new()), Some(text.clone()))
            }
            Step::Delete { text, .. } => {
                (FileOperation::Delete, Some(text.clone()), Some(String::new()))
            }
        };
        let paths = self.paths();
        let names: Vec<String> = paths.iter().map(|path| workspace.display(path)).collect();
        let new_path = paths.get(1).map(|path| path.to_path_buf());
        FileChange {
            path: paths[0].to_owned(),
            name: names.join(" → "),
            change,
            new_path,
            old_text,
            new_text,
        }
    }

    /// Moves land first and deletions last, so that no text is ever in no file.
    pub(super) fn rank(&self) -> u8 {
        match self {
            Step::Move { .. } => 0,
            Step::Edit { .. } | Step::Create { .. } => 1,
            Step::Delete { .. } => 2,
        }
    }

    pub(super) fn title(&self, workspace: &Workspace) -> String {
        match self {
            Step::Move { from, to, .. } => {
                format!("Move {} to {}", workspace.display(&from.real), workspace.display(&to.real))
            }
            Step::Edit { edit, .. } => proposal::title(edit, workspace),
            Step::Create { target, .. } => format!("Create {}", workspace.display(&target.real)),
            Step::Delete { target, .. } => format!("Delete {}", workspace.display(&target.real)),
        }
    }

    /// An error if it is denied.
    pub(super) fn question(&self, ledger: &Ledger, caller: &Caller) -> Result<Option<Question>> {
        match self {
            Step::Edit { edit, action } => proposal::question_about(ledger, caller, edit, action),
            Step::Move { from, to, files } => {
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
            Step::Create { target, .. } => {
                caller.question_for(&Action::Write { target: target.clone(), overwrites: false })
            }
            Step::Delete { target, .. } => {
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

    /// For a client that takes one file at a time.
    pub(super) fn request(&self, workspace: &Workspace) -> Approval {
        let line = |file: &Move| {
            format!("{} → {}", workspace.display(&file.from), workspace.display(&file.to))
        };
        match self {
            Step::Move { files, .. } => {
                let detail = files.iter().map(line).collect::<Vec<_>>().join("\n");
                Approval { detail, ..Approval::default() }
            }
            Step::Delete { target, text } => Approval {
                kind: ApprovalKind::Edit,
                detail: diff::unified(text, ""),
                path: Some(target.real.clone()),
                ..Approval::default()
            },
            Step::Edit { .. } | Step::Create { .. } => Approval::default(),
        }
    }
}
