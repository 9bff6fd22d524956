//! What is left to do in the editor after files have changed beneath it.

use std::path::PathBuf;

use crate::log::LogError;
use crate::workspace::{DiskState, Workspace};

/// Has the editor catch up with the files that were `written` or removed on disk. Returns what it
/// cannot do by itself, as steps for the user.
pub async fn update_buffers(workspace: &Workspace, written: &[PathBuf]) -> Vec<String> {
    let documents = &workspace.documents;
    let [mut to_close, mut to_reload, mut in_conflict, mut touched] = [const { Vec::new() }; 4];
    for path in written.iter().filter(|path| documents.is_open(path)) {
        let is_clean = matches!(
            documents.disk_state(path),
            Some(DiskState::Saved | DiskState::Outdated { clean: true })
        );
        match (path.is_file(), workspace.editor().filter(|editor| editor.abilities().reloads)) {
            (false, None) => to_close.push(path.to_owned()),
            (false, Some(_)) => {}
            // Even with the same text, the editor would object to the file's new time at a save.
            (_, Some(editor)) if is_clean => {
                editor.reload(&workspace.named(path)).await.or_log("cannot reload a buffer");
            }
            _ if is_clean => to_reload.push(path.to_owned()),
            _ if documents.is_outdated(path) => in_conflict.push(path.to_owned()),
            _ => touched.push(path.to_owned()),
        }
    }
    let mut editor_steps = Vec::new();
    if let Some(first) = to_close.first() {
        editor_steps.push(format!(
            "Close {} without saving, or a save creates it again. In Helix that is `:bc! {}`.",
            workspace.display_all(&to_close),
            workspace.display(first)
        ));
    }
    if !touched.is_empty() {
        editor_steps.push(format!(
            "The editor may say that {} changed on disk. It has the text that your unsaved \
             changes started from, so a forced save loses nothing.",
            workspace.display_all(&touched)
        ));
    }
    if !to_reload.is_empty() {
        let names = workspace.display_all(&to_reload);
        editor_steps.push(format!("Reload {names} in the editor: it has changed on disk."));
    }
    if !in_conflict.is_empty() {
        editor_steps.push(format!(
            "The buffer of {} has unsaved changes, and was left as it is. A reload would drop \
             them, and a save would overwrite the file.",
            workspace.display_all(&in_conflict)
        ));
    }
    editor_steps
}
