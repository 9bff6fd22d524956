//! Saves the agent's edits, so that unsaved work is never a surprise.

use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Result, bail};

use crate::changes::{Ledger, UnsavedFile, recovery};
use crate::draft::editable_files::chat_of_copy;
use crate::host::Level;
use crate::permissions::Caller;
use crate::policy::{Action, Target};
use crate::workspace::{DiskState, REPORT_TIMEOUT};

/// A turn must end even if the editor has stopped answering.
const SAVING_TIMEOUT: Duration = Duration::from_secs(10);
const SAVE_REPORT_DELAY: Duration = Duration::from_millis(300);
/// Helix will not write a file whose time has changed, even if its text has not.
const SAVE_IN_EDITOR: &str =
    "Save in the editor with `:wa`. If Helix skips a buffer, use `:w!` there.";

/// The user's own typing is saved only with their consent.
pub(super) async fn ask_consent(caller: &Caller, file: &UnsavedFile) -> Result<()> {
    if !file.holds_typing {
        return Ok(());
    }
    caller.permit(&Action::Save(Target { named: file.path.clone(), real: file.path.clone() })).await
}

/// Has the editor save a buffer. A failure is shown to the user.
pub(super) async fn save(caller: &Caller, path: &Path) {
    let workspace = caller.workspace();
    let documents = &workspace.documents;
    // The file may have changed while the user was being asked.
    let is_unsaved = || documents.disk_state(path) == Some(DiskState::Unsaved);
    let Some(editor) = workspace.editor().filter(|_| is_unsaved()) else { return };
    let since = std::time::Instant::now();
    match editor.save(&workspace.named(path)).await {
        Ok(()) => {
            let is_over = || !is_unsaved() || documents.was_saved_since(path, since);
            documents.within(REPORT_TIMEOUT, is_over).await;
        }
        Err(error) => {
            let name = workspace.display(path);
            caller.notice(Level::Warning, format!("Cannot save {name}: {error:#}"));
        }
    }
}

/// Saves the buffers that are open only because bufmate edited them, and hold nothing else.
pub async fn save_own_buffers(ledger: &Ledger, caller: &Caller) {
    if tokio::time::timeout(SAVING_TIMEOUT, save_each_own_buffer(ledger, caller)).await.is_err() {
        tracing::warn!("the editor did not save the agent's files in time");
    }
}

async fn save_each_own_buffer(ledger: &Ledger, caller: &Caller) {
    let workspace = caller.workspace();
    if !workspace.abilities().saves {
        return;
    }
    let is_own = |file: &UnsavedFile| {
        !file.holds_typing && workspace.documents.was_opened_for_agent(&file.path)
    };
    // Each is judged again right before its save, since the user may be typing.
    for path in ledger.unsaved_files().into_iter().filter(is_own).map(|file| file.path) {
        if ledger.unsaved_file(&path).is_some_and(|file| is_own(&file)) {
            save(caller, &path).await;
        }
    }
}

/// What the user should know of the agent's unsaved edits, if there are any.
pub async fn reminder(ledger: &Ledger, caller: &Caller) -> Option<String> {
    let workspace = caller.workspace();
    // The user's own save shows on disk before the editor reports it.
    let has_no_conflict = || ledger.unsaved_files().iter().all(|file| !file.disk_changed);
    workspace.documents.within(SAVE_REPORT_DELAY, has_no_conflict).await;
    let (conflicts, unsaved): (Vec<_>, Vec<_>) =
        ledger.unsaved_files().into_iter().partition(|file| file.disk_changed);
    let paths = |files: Vec<UnsavedFile>| files.into_iter().map(|file| file.path);
    let conflicts: Vec<PathBuf> = paths(conflicts).collect();
    let unsaved: Vec<PathBuf> =
        paths(unsaved).chain(workspace.documents.unreported_edits()).collect();
    let mut lines = Vec::new();
    if !unsaved.is_empty() {
        workspace.documents.take_back_touches(&unsaved);
        // The user hears of a draft's copies when that ends.
        let in_project = |test: fn(DiskState) -> bool| {
            let paths = workspace.documents.paths_where(test).into_iter();
            Vec::from_iter(paths.filter(|path| chat_of_copy(path).is_none()))
        };
        // In Helix, saving all would also hit the files that changed or went on disk.
        let is_behind = |state| !matches!(state, DiskState::Saved | DiskState::Unsaved);
        let may_save_all = in_project(is_behind).is_empty();
        let action = match (workspace.abilities().saves, may_save_all) {
            (true, _) => "`/save` saves the agent's edits.",
            (false, true) if workspace.abilities().may_skip_saves => SAVE_IN_EDITOR,
            (false, _) => "Save these in the editor.",
        };
        lines.push(format!("Unsaved: {}. {action}", workspace.display_all(&unsaved)));
        let gone = in_project(|state| matches!(state, DiskState::Deleted { .. }));
        if !gone.is_empty() && !workspace.abilities().saves {
            let names = workspace.display_all(&gone);
            lines.push(format!(
                "First close {names}: it is deleted, and saving all brings it back."
            ));
        }
    }
    if !conflicts.is_empty() {
        lines.push(format!(
            "{} changed on disk beneath the agent's unsaved edits. A save would overwrite that, \
             and a reload would drop the edits.",
            workspace.display_all(&conflicts)
        ));
    }
    (!lines.is_empty()).then(|| lines.join("\n"))
}

/// `/save`. It is an error if any of the agent's edits stays unsaved.
pub async fn save_all(ledger: &Ledger, caller: &Caller) -> Result<String> {
    let workspace = caller.workspace();
    let mut saved = Vec::new();
    for file in ledger.unsaved_files().into_iter().filter(|file| !file.disk_changed) {
        if workspace.abilities().saves && ask_consent(caller, &file).await.is_ok() {
            save(caller, &file.path).await;
            saved.push(file.path);
        }
    }
    let left = ledger.unsaved_files();
    saved.retain(|path| left.iter().all(|file| file.path != *path));
    let done = (!saved.is_empty()).then(|| format!("Saved {}.", workspace.display_all(&saved)));
    match (done, reminder(ledger, caller).await) {
        (Some(done), Some(left)) => bail!("{done} {left}"),
        (None, Some(left)) if workspace.abilities().saves => bail!("Nothing was saved. {left}"),
        (None, Some(left)) => bail!("bufmate cannot save in this editor. {left}"),
        (None, None) if recovery::has_lost_edits(ledger, &caller.chat_id) => {
            bail!(
                "Some edits died in an unsaved buffer. Resume the chat in an editor to restore them."
            )
        }
        (done, None) => {
            Ok(done.unwrap_or_else(|| "No buffer holds unsaved edits by the agent.".to_owned()))
        }
    }
}
