//! Keeps the buffers and the disk in step around a command: saves before it, and reloads after it.

use std::path::PathBuf;
use std::time::Instant;

use anyhow::{Context, Result, bail, ensure};

use super::saving;
use crate::changes::Ledger;
use crate::config::dirs;
use crate::host::{Approval, Choice, Decision, Level};
use crate::log::LogError;
use crate::os::paths;
use crate::permissions::Caller;
use crate::workspace::{DiskState, REPORT_TIMEOUT, Workspace};

const CANCELLED: &str = "Cancelled by the user; the command did not run.";

/// Returns once everything that the agent changed is on disk, with a note on what is not.
pub async fn pass(ledger: &Ledger, caller: &Caller) -> Result<Option<String>> {
    let workspace = caller.workspace();
    if workspace.editor().is_none() {
        return Ok(None);
    }
    let overtaken = settle_conflicts(ledger, caller).await?;
    if workspace.abilities().saves {
        for file in ledger.unsaved_files().iter().filter(|file| !file.disk_changed) {
            saving::ask_consent(caller, file).await.with_context(|| {
                let name = workspace.display(&file.path);
                format!("The command did not run, because {name} was not saved")
            })?;
            saving::save(caller, &file.path).await;
        }
    }
    wait_for_saves(ledger, caller).await?;

    let mut notes = Vec::new();
    if !overtaken.is_empty() {
        notes.push(format!(
            "[{} changed on disk, and the user had the command run on that, without your unsaved \
             edits.]",
            workspace.display_all(&overtaken)
        ));
    }
    let typed = buffers_where(&workspace, |state| state == DiskState::Unsaved);
    if !typed.is_empty() {
        let names = workspace.display_all(&typed);
        notes.push(format!("[The command could not see the user's unsaved changes in {names}.]"));
    }
    Ok((!notes.is_empty()).then(|| notes.join("\n")))
}

/// Asks about the files that changed beneath the agent's unsaved edits, where a save would
/// overwrite that. Returns those whose edits the command goes without.
async fn settle_conflicts(ledger: &Ledger, caller: &Caller) -> Result<Vec<PathBuf>> {
    let conflicts = || unsaved_paths(ledger, true);
    let files = conflicts();
    let Some(first) = files.first() else { return Ok(files) };
    let names = caller.workspace().display_all(&files);
    let detail = format!(
        "{names} changed on disk while its buffer held unsaved edits by the agent. You can:\n\
         - reload the buffer, which drops those edits; the command then starts;\n\
         - approve, which runs the command on the disk's text and leaves the buffer as it is;\n\
         - reject, which skips the command."
    );
    let request = Approval {
        path: Some(first.clone()),
        choices: vec![
            Choice::new(Decision::Once, "Run it on the disk's text"),
            Choice::new(Decision::Deny, "Skip this step"),
        ],
        ..Approval::yes_or_no(
            format!("{names} changed on disk"),
            detail,
            "the command would not see the agent's edits",
        )
    };
    match caller.ask_until(request, || conflicts().is_empty()).await {
        None => Ok(Vec::new()),
        Some(answer) if answer.is_yes() => Ok(files),
        Some(_) if caller.cancel.is_cancelled() => bail!(CANCELLED),
        Some(_) => bail!(
            "The command did not run: {names} changed on disk, and its buffer holds unsaved edits \
             of yours. The user must choose between the two."
        ),
    }
}

async fn wait_for_saves(ledger: &Ledger, caller: &Caller) -> Result<()> {
    let workspace = caller.workspace();
    let documents = &workspace.documents;
    let waiting = || [documents.unreported_edits(), unsaved_paths(ledger, false)].concat();
    let (files, since) = (waiting(), Instant::now());
    let Some(first) = files.first() else { return Ok(()) };
    let names = workspace.display_all(&files);
    documents.take_back_touches(&files);
    let hint = if workspace.abilities().may_skip_saves {
        " If Helix leaves it unsaved, use `:w!`."
    } else {
        ""
    };
    let detail = format!(
        "The command needs the agent's edits on disk. It starts when you have saved {names}.{hint}"
    );
    let request = Approval::wait(format!("Save {names} to run the command"), detail, first);
    let is_done = || waiting().is_empty() && !files.iter().any(|it| documents.may_be_saving(it));
    if caller.ask_until(request, is_done).await.is_some() {
        ensure!(!caller.cancel.is_cancelled(), CANCELLED);
        if caller.can_answer {
            documents.forget_unreported_edits();
        }
        bail!(
            "The command did not run: the user did not save {names}, so it would have seen older \
             text."
        );
    }
    // The editor reports a save only when it has finished, backup file and all.
    let is_reported = |path: &PathBuf| {
        let is_being_saved = documents.is_open(path) && was_written_lately(path);
        !is_being_saved || documents.was_saved_since(path, since)
    };
    documents.within(REPORT_TIMEOUT, || files.iter().all(is_reported)).await;
    Ok(())
}

/// Leaves out bufmate's own files, such as an open log, which change through no command.
fn buffers_where(workspace: &Workspace, test: impl Fn(DiskState) -> bool) -> Vec<PathBuf> {
    let mut found = workspace.documents.paths_where(test);
    found.retain(|path| {
        path.starts_with(workspace.root()) || !path.starts_with(paths::real(&dirs::state()))
    });
    found
}

fn was_written_lately(path: &std::path::Path) -> bool {
    let modified = path.metadata().and_then(|file| file.modified());
    modified.is_ok_and(|time| time.elapsed().is_ok_and(|age| age < REPORT_TIMEOUT))
}

fn unsaved_paths(ledger: &Ledger, disk_changed: bool) -> Vec<PathBuf> {
    let files = ledger.unsaved_files().into_iter();
    files.filter(|file| file.disk_changed == disk_changed).map(|file| file.path).collect()
}

/// Brings open buffers up to date with the disk, or tells the user to. Returns a note for the
/// model.
pub async fn reload_changed_buffers(caller: &Caller) -> Option<String> {
    let workspace = caller.workspace();
    let documents = &workspace.documents;
    let mut outdated =
        buffers_where(&workspace, |state| matches!(state, DiskState::Outdated { .. }));
    for path in &outdated {
        workspace.try_reload(path).await;
    }
    if let Some(editor) = workspace.editor().filter(|editor| editor.abilities().reloads) {
        // Otherwise the next save would bring back the old encoding or line endings.
        let mut rewritten = documents.take_rewritten();
        rewritten.retain(|path| documents.disk_state(path) == Some(DiskState::Saved));
        for path in rewritten {
            editor.reload(&workspace.named(&path)).await.or_log("cannot reload a buffer");
        }
    }
    outdated.retain(|path| documents.is_outdated(path));
    if outdated.is_empty() {
        return None;
    }
    let names = workspace.display_all(&outdated);
    caller.notice(
        Level::Warning,
        format!("{names} changed on disk. Reload it in the editor; edits to it wait until then."),
    );
    Some(format!(
        "[{names} changed on disk, and the editor still shows older text. Edits to it wait for a \
         reload.]"
    ))
}
