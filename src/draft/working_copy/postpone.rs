//! Keeps what a command did that cannot last in a draft, to be offered after the accept.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::Result;
use tokio::runtime::Handle;

use super::effects::LostEffect;
use super::layer::Layer;
use super::run_record::DraftCommand;
use crate::draft::state::Postponed;
use crate::git;
use crate::git::new_history::NewHistory;
use crate::policy::LineResult;
use crate::sandbox::Mount;

/// `changed_refs` are the git folders whose refs the command changed. Returns a note for the model. Blocks.
pub(super) fn lost_effect(
    layer: &mut Layer,
    mount: &Arc<Mount>,
    command: &DraftCommand,
    lost: LostEffect,
    changed_refs: &[PathBuf],
    has_edited: bool,
) -> Result<String> {
    let why = lost.why();
    let as_written = as_written(command, &why, has_edited);
    if !lost.is_gits() {
        layer.draft.update_log(|log| log.postpone(as_written))?;
        return Ok(format!(
            "[It holds for now, but {why}. After accepting, the user can run it for real.]"
        ));
    }
    layer.git.is_drafts_own = true;
    for top in checkouts(layer, changed_refs) {
        let earlier = layer.git.postponed.get(&top).cloned();
        let read =
            Handle::current().block_on(NewHistory::read(&top, &layer.sandbox, mount.clone()));
        let history = match (read, &earlier) {
            (Ok(history), None | Some(Some(_))) => Some(history),
            // The real repository will not be in the state from which this command started.
            (Err(error), Some(Some(_))) => {
                return Ok(format!(
                    "[This cannot be repeated in the project, because {error:#}. The user will be offered only the commits from before it. Tell them so.]"
                ));
            }
            _ => None,
        };
        let entry = match &history {
            Some(_) => Postponed {
                line: String::new(),
                folder: Some(top.clone()),
                why: why.clone(),
                history: history.clone(),
                is_install: false,
            },
            None => as_written.clone(),
        };
        layer.draft.update_log(|log| {
            let replaced = earlier.flatten();
            log.postponed.retain(|it| {
                replaced.is_none() || (&it.history, &it.folder) != (&replaced, &entry.folder)
            });
            log.postpone(entry);
        })?;
        layer.git.postponed.insert(top, history);
    }
    Ok(postponed_note(&why))
}

/// Keeps the part of a line that has changed the draft's packages. Returns a note for the model.
pub(super) fn install(
    layer: &Layer,
    command: &DraftCommand,
    result: &LineResult,
    has_edited: bool,
) -> Result<Option<String>> {
    let why = "what is installed into an ignored folder does not last in a draft".to_owned();
    let entry = match &result.installs_alone {
        Some(line) => Postponed { line: line.clone(), ..as_written(command, &why, false) },
        None if result.has_install && !result.has_passed => return Ok(None),
        None => as_written(command, &why, has_edited),
    };
    layer.draft.update_log(|log| log.postpone(Postponed { is_install: true, ..entry }))?;
    Ok(Some(format!(
        "[It holds for now, but {why}. After accepting, one question repeats the installs in the project.]"
    )))
}

fn as_written(command: &DraftCommand, why: &str, has_edited: bool) -> Postponed {
    let repeats =
        ". Its changes to files land with the draft, and running it again may repeat them";
    Postponed {
        line: command.line.clone(),
        folder: command.folder.clone(),
        why: why.to_owned() + if has_edited { repeats } else { "" },
        history: None,
        is_install: false,
    }
}

/// The tops of the checkouts that those git folders belong to, inner ones first. Staging changes no
/// ref, and then they are the project's.
fn checkouts(layer: &Layer, git_folders: &[PathBuf]) -> Vec<PathBuf> {
    let of_project =
        || layer.roots.iter().filter_map(|root| git::top_folder(root)).map(Path::to_owned);
    let of_submodule = |folder: &Path| {
        let config = std::fs::read_to_string(folder.join("config")).ok()?;
        let relative = config.lines().find_map(|line| line.trim().strip_prefix("worktree = "))?;
        folder.join(relative).canonicalize().ok()
    };
    let mut tops = Vec::from_iter(of_project().filter(|_| git_folders.is_empty()));
    for folder in git_folders {
        match of_submodule(folder) {
            Some(top) => tops.push(top),
            None if layer.sandbox.git_folders().iter().any(|own| folder.starts_with(own)) => {
                tops.extend(of_project())
            }
            None => tops.extend(folder.parent().map(Path::to_owned)),
        }
    }
    tops.sort_by(|a, b| b.cmp(a));
    tops.dedup();
    tops
}

pub fn postponed_note(why: &str) -> String {
    format!(
        "[This has not happened in the project: {why}. The user will be offered to run this command outside the draft \
         after accepting. Tell them so, and do not repeat it.]"
    )
}
