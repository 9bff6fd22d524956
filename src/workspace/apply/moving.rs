//! Gives a file another name. Its buffer follows, with whatever is unsaved in it.

use std::path::PathBuf;

use anyhow::{Context, Result, ensure};

use super::change::{Change, Edit, Landed, Transition};
use super::delivery::DeliveryOptions;
use super::landing;
use crate::config::languages;
use crate::os::{disk, paths};
use crate::tree::{FileDiff, MAX_COPY_BYTES, Node};
use crate::workspace::buffers::document::DiskState;
use crate::workspace::buffers::users_version;
use crate::workspace::{REPORT_TIMEOUT, Workspace};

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
        let file = match Node::look_at(&self.from)? {
            Some(large)
                if large.size() > MAX_COPY_BYTES && !workspace.documents.is_open(&self.from) =>
            {
                Some(large)
            }
            _ => users_version::read(&workspace.documents, &self.from)?,
        };
        ensure!(file.is_some(), "{} no longer exists", workspace.display(&self.from));
        Ok([Transition::of_nodes(None, file.clone()), Transition::of_nodes(file, None)])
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
        ensure!(!workspace.exists(to) && !to.is_symlink(), "{} exists", workspace.display(to));
        ensure!(!paths::is_behind_link(to), "a link is in the way of {}", workspace.display(to));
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
        let text = documents.get(from).map(|buffer| buffer.text).unwrap_or_default();
        let is_agents_own = documents.was_opened_for_agent(from);
        editor.rename(&workspace.named(from), &workspace.named(to)).await?;
        ensure!(to.exists() && !from.exists(), "the editor left the file where it was");
        let has_followed = || {
            let shows_text = || documents.get(to).is_some_and(|buffer| buffer.text == text);
            !documents.is_open(from) && (!is_unsaved || shows_text())
        };
        documents.within(REPORT_TIMEOUT, has_followed).await;
        documents.note_deleted(from);
        if is_agents_own {
            documents.note_opened_for_agent(to);
        }
        if is_unsaved && !documents.is_open(to) {
            documents.note_unreported(to, &text.to_string(), 1);
        }
        Ok(())
    }

    /// Where the editor cannot take the buffer along, the new file gets the buffer's text.
    async fn copy_and_delete(&self, workspace: &Workspace, deletion: &Transition) -> Result<()> {
        let [file, _] = deletion.nodes.clone().unwrap_or_default();
        let copy = FileDiff { path: self.to.clone(), before: None, after: file.clone() };
        let removal = FileDiff { path: self.from.clone(), before: file, after: None };
        for change in [copy, removal].map(|diff| Change::Put(diff.into())) {
            let landed =
                landing::land(workspace, &change, DeliveryOptions::unrecorded("bufmate: move"))
                    .await?;
            ensure!(matches!(landed, Landed::Applied(_)), landed.describe());
        }
        Ok(())
    }
}
