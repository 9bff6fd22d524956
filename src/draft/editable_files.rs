//! Lets the user edit a draft's files in any editor, through copies that follow the draft.
//!
//! A save of a copy goes into the draft, and the draft's changes go into the copy. The copies lie in
//! the state folder, because a test runner would find them anywhere in the project.
//!
//! An open copy does not take up what the user changes in the project's own file. One undo there
//! would otherwise make the draft delete that.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};
use tokio::sync::Mutex;

use super::state::Draft;
use crate::config::dirs;
use crate::log::LogError;
use crate::os::disk::{self, Stamp};
use crate::os::paths;
use crate::text::endings::{in_endings_of, same_content};
use crate::text::merge::merge;
use crate::tree::{Node, Version};
use crate::workspace::apply::landing;
use crate::workspace::{Change, DeliveryOptions, DiskState, Edit, Landed, Workspace};

const FOLDER: &str = "in-draft";
const VERSION: u32 = 1;

/// Owns the copies of one chat's draft.
pub struct EditableFiles {
    draft: Arc<Draft>,
    /// The project, without the draft over it.
    workspace: Arc<Workspace>,
    folder: PathBuf,
    table: Mutex<Table>,
}

/// It is stored, so that a save while no server runs still reaches the draft.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
struct Table {
    version: u32,
    /// By the copy's own path.
    copies: BTreeMap<PathBuf, FileCopy>,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
struct FileCopy {
    original: PathBuf,
    /// The text that the copy and the draft last had in common.
    base: String,
    /// The project's text that the copy has the draft's changes on top of. `None` for a new file.
    project_text: Option<String>,
    /// The copy's file when it was last read or written.
    stamp: Option<Stamp>,
}

/// A file as the project has it now, and as the draft has.
struct Versions {
    project: Version,
    project_text: Option<String>,
    drafted: Version,
    drafted_text: Option<String>,
}

impl Versions {
    /// The draft's changes on top of the copy's `project_text`. If they build on what the user has
    /// changed in the project since, the copy moves on to the project's present text.
    fn drafted_for(&self, copy: &mut FileCopy) -> Option<String> {
        let drafted = self.drafted_text.as_ref()?;
        let both = self.project_text.as_ref().zip(copy.project_text.as_ref());
        let merged = both
            .map(|(now, earlier)| merge(now, drafted, earlier))
            .filter(|it| it.conflict.is_none());
        if merged.is_none() {
            copy.project_text.clone_from(&self.project_text);
        }
        Some(merged.map_or(drafted.clone(), |merged| merged.text))
    }
}

/// Which of the user's changes to a copy go into the draft.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum HandEdits {
    Saved,
    /// For when the user acts on the draft, and must get what they see.
    AlsoUnsaved,
}

/// The chat whose draft `real` is a copy from, if it is one.
pub fn chat_of_copy(real: &Path) -> Option<&str> {
    let folder = real.ancestors().filter(|it| it.ends_with(FOLDER)).last()?;
    let chat_id = folder.parent()?.file_name()?.to_str()?.strip_suffix(".files")?;
    (folder == folder_of(chat_id)).then_some(chat_id)
}

fn folder_of(chat_id: &str) -> PathBuf {
    paths::real(&dirs::chat_files(chat_id)).join(FOLDER)
}

impl EditableFiles {
    pub fn new(chat_id: &str, draft: Arc<Draft>, workspace: Arc<Workspace>) -> Self {
        let folder = folder_of(chat_id);
        let stored = std::fs::read(folder.with_extension("json")).ok();
        let table = stored.and_then(|bytes| {
            serde_json::from_slice::<Table>(&bytes).or_log("cannot read a draft's copies")
        });
        let table = table
            .filter(|it| it.version == VERSION)
            .unwrap_or(Table { version: VERSION, ..Table::default() });
        Self { draft, workspace, folder, table: table.into() }
    }

    /// The copy of a file of the project, which is made if need be.
    pub async fn copy_of(&self, original: &Path) -> Result<PathBuf> {
        let (name, roots) = (self.workspace.display(original), self.workspace.roots());
        let place = roots
            .iter()
            .zip(1..)
            .find_map(|(root, number)| Some((original.strip_prefix(root).ok()?, number)));
        let (relative, root_number) =
            place.with_context(|| format!("{name} is outside the project"))?;
        ensure!(original.to_str().is_some(), "{name} has a name that is not Unicode");
        let top = if root_number == 1 {
            self.folder.clone()
        } else {
            self.folder.join(format!("folder {root_number}"))
        };
        let (path, mut table) = (top.join(relative), self.table.lock().await);
        let node = self
            .draft
            .source(original)?
            .with_context(|| format!("the draft has no file {name}"))?;
        let base = node.text()?.with_context(|| format!("{name} is {}", node.describe()))?;
        if !table.copies.contains_key(&path) || !path.exists() {
            dirs::write_private(&path, base.as_bytes())?;
            table.copies.insert(
                path.clone(),
                FileCopy {
                    original: original.into(),
                    base,
                    project_text: self.versions(original)?.project_text,
                    stamp: disk::stamp(&path),
                },
            );
            self.store(&table)?;
        }
        Ok(path)
    }

    /// Each copy, with the file that it stands for.
    pub async fn list(&self) -> Vec<(PathBuf, PathBuf)> {
        let table = self.table.lock().await;
        table.copies.iter().map(|(path, copy)| (path.clone(), copy.original.clone())).collect()
    }

    /// A file in whose copy the user has typed something that is not in the draft yet.
    pub async fn unsaved_file(&self) -> Option<PathBuf> {
        let table = self.table.lock().await;
        let is_ahead = |(path, copy): &(&PathBuf, &FileCopy)| {
            self.is_unsaved(path)
                && self
                    .workspace
                    .read(path)
                    .ok()
                    .flatten()
                    .is_some_and(|text| !same_content(&text, &copy.base))
        };
        table.copies.iter().find(is_ahead).map(|(_, copy)| copy.original.clone())
    }

    /// Brings the user's edits into the draft, and then the draft's changes into the copies. Returns
    /// whether the draft has changed.
    pub async fn synchronise(&self, edits: HandEdits) -> Result<bool> {
        let mut table = self.table.lock().await;
        let (before, mut has_changed) = (table.clone(), false);
        for (path, copy) in &mut table.copies {
            let name = self.workspace.display(&copy.original);
            has_changed |= self
                .take_edits(path, copy, edits)
                .with_context(|| format!("your edit of {name} cannot go into the draft"))?;
            self.update_copy(path, copy).await.or_log("cannot update a drafted file's copy");
        }
        if *table != before {
            self.store(&table)?;
        }
        Ok(has_changed)
    }

    /// Whether a copy has been saved since the last `synchronise`.
    pub async fn has_saved_edits(&self) -> bool {
        self.table.lock().await.copies.iter().any(|(path, copy)| disk::stamp(path) != copy.stamp)
    }

    /// Removes the copies, when the draft has ended. Returns a note if the user must close some.
    pub async fn close(&self) -> Option<String> {
        let copies = std::mem::take(&mut self.table.lock().await.copies);
        let mut still_open = Vec::new();
        for (path, copy) in copies.iter().filter(|(path, _)| self.workspace.documents.is_open(path))
        {
            let editor = self
                .workspace
                .editor()
                .filter(|it| it.abilities().deletes && it.abilities().reloads);
            let closing = async {
                editor?.delete(&self.workspace.named(path)).await.or_log("cannot close a copy")
            };
            still_open.extend(closing.await.is_none().then(|| copy.original.clone()));
        }
        if !copies.is_empty() {
            std::fs::remove_file(self.folder.with_extension("json"))
                .or_log("cannot remove a draft's copies");
            std::fs::remove_dir_all(&self.folder).or_log("cannot remove a draft's copies");
        }
        let names = self.workspace.display_all(&still_open);
        (!still_open.is_empty()).then(|| {
            format!(
                "Close the draft's copy of {names}: what you type there no longer reaches anything."
            )
        })
    }

    fn take_edits(&self, path: &Path, copy: &mut FileCopy, edits: HandEdits) -> Result<bool> {
        let (stamp, is_unsaved) = (disk::stamp(path), self.is_unsaved(path));
        let text = match disk::read_text(path)?.map(|file| file.text) {
            _ if is_unsaved && edits == HandEdits::AlsoUnsaved => self.workspace.read(path)?,
            Some(saved) if stamp != copy.stamp => Some(saved),
            Some(saved) if !is_unsaved => {
                // The buffer shows the file, also if the user has dropped what bufmate put into it.
                copy.base = saved;
                None
            }
            _ => None,
        };
        let Some(text) = text.filter(|text| !same_content(text, &copy.base)) else {
            copy.stamp = stamp;
            return Ok(false);
        };
        let versions = self.versions(&copy.original)?;
        let drafted = versions.drafted_for(copy).unwrap_or(copy.base.clone());
        // Where the agent has changed the same lines meanwhile, the user's stay.
        let edited = in_endings_of(&drafted, &merge(&copy.base, &drafted, &text).text);
        let base = match &copy.project_text {
            Some(text) if copy.project_text != versions.project_text => {
                Some(Node::from_text(&versions.project, text)?)
            }
            _ => versions.project.clone(),
        };
        self.draft.put(&copy.original, base, Node::from_text(&versions.drafted, &edited)?)?;
        let note = format!(
            "The user has edited {} in the draft by hand. Keep their changes.",
            self.workspace.display(&copy.original)
        );
        self.draft
            .update_log(|log| log.notes.extend((!log.notes.contains(&note)).then_some(note)))?;
        (copy.base, copy.stamp) = (text, stamp);
        Ok(true)
    }

    async fn update_copy(&self, path: &Path, copy: &mut FileCopy) -> Result<()> {
        let (versions, state) =
            (self.versions(&copy.original)?, self.workspace.documents.disk_state(path));
        if state.is_none() {
            copy.project_text.clone_from(&versions.project_text);
        }
        let drafted = versions.drafted_for(copy);
        let Some(drafted) = drafted.filter(|text| !same_content(text, &copy.base)) else {
            return Ok(());
        };
        if state.is_none() || state == Some(DiskState::Saved) && self.workspace.abilities().reloads
        {
            dirs::write_private(path, drafted.as_bytes())?;
            (copy.base, copy.stamp) = (drafted, disk::stamp(path));
            self.workspace.try_reload(path).await;
            return Ok(());
        }
        let shown = self.workspace.read(path)?.unwrap_or_default();
        let merged = merge(&copy.base, &drafted, &shown).text;
        let edit = Change::Edit(Edit::towards(path.into(), Some(shown), &merged));
        let how = DeliveryOptions::unrecorded("bufmate: Follow the draft");
        if let Landed::Applied(_) = landing::land(&self.workspace, &edit, how).await? {
            copy.base = drafted;
        }
        Ok(())
    }

    fn is_unsaved(&self, path: &Path) -> bool {
        let state = self.workspace.documents.disk_state(path);
        matches!(state, Some(DiskState::Unsaved | DiskState::Outdated { clean: false }))
    }

    fn versions(&self, original: &Path) -> Result<Versions> {
        let drafted = self.draft.source(original)?;
        let project = self.draft.entry(original).map_or(drafted.clone(), |entry| entry.base);
        let text =
            |version: &Version| anyhow::Ok(version.as_ref().map(Node::text).transpose()?.flatten());
        Ok(Versions {
            project_text: text(&project)?,
            drafted_text: text(&drafted)?,
            project,
            drafted,
        })
    }

    fn store(&self, table: &Table) -> Result<()> {
        Ok(dirs::write_private(&self.folder.with_extension("json"), &serde_json::to_vec(table)?)?)
    }
}
