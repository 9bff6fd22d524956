//! Gives a file another name. Its buffer follows, with whatever is unsaved in it.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};

use super::change_set::{Change, Edit, Landed, Original, Transition};
use super::delivery::Sending;
use super::document::DiskState;
use super::{REPORT_PATIENCE, Workspace, landing};
use crate::config::languages;
use crate::os::disk;

#[derive(Clone, Debug)]
pub struct Move {
    pub from: PathBuf,
    pub to: PathBuf,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Mover {
    /// Where it can, so that the buffer follows.
    Editor,
    Bufmate,
}

impl Move {
    /// The creation and the deletion that it amounts to, with the file as it is now.
    pub fn transitions(&self, workspace: &Workspace) -> Result<[Transition; 2]> {
        let text = workspace.read_whole(&self.from)?.map(Into::into);
        ensure!(text.is_some(), "{} no longer exists", workspace.display(&self.from));
        let original = Original::of(&self.from)?;
        Ok([
            Transition { after: text.clone(), ..Transition::default() },
            Transition { before: text, original, ..Transition::default() },
        ])
    }

    /// Whether the editor, if it made this move, might change the same imports as `edit` does.
    pub fn clashes_with(&self, edit: &Edit, workspace: &Workspace) -> bool {
        let names = [Some(&*self.from), self.from.parent()].map(|path| path?.file_stem()?.to_str());
        let is_import = |lines: &str| {
            let is_own = edit.path == self.to || edit.path == self.from;
            names.iter().flatten().any(|name| lines.contains(name))
                || is_own && lines.contains("./")
        };
        let extension = self.from.extension().unwrap_or_default().to_string_lossy();
        workspace.abilities().updates_imports
            && languages::of(&extension).is_some()
            && edit.hunks.iter().any(|hunk| is_import(&edit.before()[hunk.range.clone()]))
    }

    /// `deletion` is the second of its transitions.
    pub async fn land(
        &self,
        workspace: &Workspace,
        deletion: &Transition,
        mover: Mover,
    ) -> Result<()> {
        let (from, to, documents) = (&self.from, &self.to, &workspace.documents);
        ensure!(!workspace.exists(to), "{} exists", workspace.display(to));
        ensure!(
            !documents.is_open(to) || workspace.abilities().reloads,
            "the editor still shows the deleted {}, and saving that would overwrite this file; the \
             user must close it first",
            workspace.display(to)
        );
        let is_open = documents.is_open(from);
        let editor = workspace
            .editor_for(from)
            .filter(|_| mover == Mover::Editor)
            .filter(|editor| editor.abilities().renames && (is_open || editor.abilities().opens));
        if is_open && (editor.is_none() || !from.exists()) || documents.is_open(to) {
            return self.copy_and_delete(workspace, deletion).await;
        }
        let _locks =
            (workspace.lock_file(from.min(to)).await, workspace.lock_file(from.max(to)).await);
        disk::create_parent(to)?;
        let Some(editor) = editor else {
            return std::fs::rename(from, to).context("the file cannot be renamed");
        };
        let is_unsaved = documents.disk_state(from) == Some(DiskState::Unsaved);
        let is_agents_own = documents.was_opened_for_agent(from);
        editor.rename(&workspace.named(from), &workspace.named(to)).await?;
        ensure!(to.exists() && !from.exists(), "the editor left the file where it was");
        let has_followed = || {
            let shows_text =
                || documents.get(to).is_some_and(|buffer| buffer.text == deletion.text_before());
            !documents.is_open(from) && (!is_unsaved || shows_text())
        };
        documents.within(REPORT_PATIENCE, has_followed).await;
        documents.note_deleted(from);
        if is_agents_own {
            documents.note_opened_for_agent(to);
        }
        if is_unsaved && !documents.is_open(to) {
            documents.note_unreported(to, deletion.text_before(), 1);
        }
        Ok(())
    }

    /// Where the editor cannot take the buffer along, the new file gets the buffer's text.
    async fn copy_and_delete(&self, workspace: &Workspace, deletion: &Transition) -> Result<()> {
        let (text, original) = (deletion.text_before().to_owned(), deletion.original.clone());
        let copy = Change::Restore { path: self.to.clone(), text: text.clone(), original };
        for change in [copy, Change::Delete { path: self.from.clone(), text }] {
            let landed =
                landing::land(workspace, &change, Sending::unrecorded("bufmate: move")).await?;
            ensure!(matches!(landed, Landed::Applied(_)), landed.describe());
        }
        Ok(())
    }
}

/// Removes `folder` and those below it, as far as they are empty.
pub fn remove_empty_folders(folder: &Path) {
    let entries = folder.read_dir().into_iter().flatten().flatten();
    let folders = entries.filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_dir()));
    folders.for_each(|entry| remove_empty_folders(&entry.path()));
    if let Err(error) = std::fs::remove_dir(folder) {
        tracing::debug!("{} stays: {error}", folder.display());
    }
}
