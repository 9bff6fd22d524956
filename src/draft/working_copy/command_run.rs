//! One command's run in a draft, and what the review will say of it.

use std::collections::HashSet;
use std::path::PathBuf;
use std::sync::Arc;

use anyhow::Result;
use parking_lot::Mutex;
use tokio_util::sync::CancellationToken;

use super::effects::Effects;
use super::layer::{Layer, Shown};
use super::snapshot::OverlayChanges;
use crate::draft::checks::before_change;
use crate::draft::state::{FilesAtRun, Postponed, Run};
use crate::process::Exit;
use crate::sandbox::{Mount, Sandbox};
use crate::text::display::counted;
use crate::tree::Node;
use crate::workspace::Workspace;

/// Keeps the overlay mounted.
pub struct CommandRun {
    pub mount: Arc<Mount>,
    /// Cancelled when the draft is accepted or discarded.
    pub stop_job: CancellationToken,
    layer: Arc<Mutex<Layer>>,
    workspace: Arc<Workspace>,
    command_info: DraftCommand,
    generation: u64,
    effects: Effects,
}

pub struct DraftCommand {
    pub line: String,
    pub folder: Option<PathBuf>,
    /// The review lists its result.
    pub is_listed: bool,
}

/// How a command left the draft.
#[derive(Clone, Copy)]
pub enum RunEnd {
    Ended(Exit),
    Stopped,
    /// It was a job, whose changes may come after the review. `None` if it was stopped.
    JobEnded(Option<Exit>),
    /// It goes on as a job.
    NotYet,
}

impl CommandRun {
    /// Blocks. Also returns notes for the model.
    pub(super) fn begin(
        layer: Arc<Mutex<Layer>>,
        stop_job: CancellationToken,
        (workspace, sandbox): (Arc<Workspace>, &Sandbox),
        command_info: DraftCommand,
    ) -> Result<(Self, Vec<String>)> {
        let mut locked = layer.lock();
        let mut notes = take_in_jobs(&mut locked, &workspace)?;
        let shown = locked.check_out(sandbox.loopback())?;
        if !shown.dropped.is_empty() {
            notes.push(dropped_note(
                &shown.dropped,
                "the project was built or changed outside it",
                &workspace,
            ));
        }
        let (generation, effects) = (locked.generation, Effects::before(&locked));
        drop(locked);
        let mount = shown.mount;
        Ok((Self { mount, stop_job, layer, workspace, command_info, generation, effects }, notes))
    }

    /// Returns notes for the model.
    pub async fn end(self: Arc<Self>, run_end: RunEnd) -> Vec<String> {
        let ended = tokio::task::spawn_blocking(move || self.record(run_end)).await;
        ended.unwrap_or_else(|panic| Err(panic.into())).unwrap_or_else(|error| {
            tracing::warn!("a command's changes may not be in the draft: {error:#}");
            vec![format!("[What it changed may not be in the draft: {error:#}]")]
        })
    }

    fn record(&self, run_end: RunEnd) -> Result<Vec<String>> {
        let (layer, workspace) = (&mut *self.layer.lock(), &*self.workspace);
        if layer.has_ended {
            return Ok(Vec::new());
        }
        let was_alone = layer.generation == self.generation;
        let snapshot = layer.snapshot()?;
        let mut notes =
            tell_of(&snapshot, layer, workspace, matches!(run_end, RunEnd::JobEnded(_)))?;
        let mut git_folders = layer.sandbox.git_folders().to_vec();
        git_folders.extend(layer.caches.iter().filter(|cache| cache.ends_with(".git")).cloned());
        let changed_refs =
            layer.git.read_refs(&git_folders, &layer.overlay, &layer.sandbox, &self.mount);
        let (outcome, ok) = match run_end {
            _ if !self.command_info.is_listed => return Ok(notes),
            RunEnd::NotYet => return Ok(notes),
            RunEnd::Stopped | RunEnd::JobEnded(None) => ("stopped".to_owned(), false),
            RunEnd::Ended(exit) | RunEnd::JobEnded(Some(exit)) => {
                (exit.to_string(), exit == Exit::Code(0))
            }
        };
        let DraftCommand { line, folder, .. } = &self.command_info;
        notes.extend(tell_of_stash(layer)?);
        if let Some(lost_effect) = self.effects.lost_effect(layer, line, changed_refs) {
            let mut why = lost_effect.why();
            notes.push(match lost_effect.is_gits() {
                true => postponed_note(&why),
                false => format!(
                    "[It holds for now, but {why}. After accepting, the user can run it for real.]"
                ),
            });
            if !snapshot.sources.is_empty() {
                why += ". Its changes to files land with the draft, and running it again may repeat them";
            }
            let command = Postponed { line: line.clone(), folder: folder.clone(), why };
            layer.draft.update_log(|log| log.postpone(command))?;
            layer.git.is_drafts_own |= lost_effect.is_gits();
            if lost_effect.is_gits() && snapshot.sources.is_empty() && ok {
                return Ok(notes);
            }
        }
        let is_mixed = layer
            .written_beneath()
            .built
            .iter()
            .any(|top| top.is_dir() || layer.shown.contains_key(top));
        if is_mixed {
            notes.push("[The user built the project while this ran, so it may have used their build output. Run it again if that matters.]".to_owned());
        }
        let outdated = match () {
            () if is_mixed => Some("while the project was being built outside the draft"),
            () if !was_alone || !snapshot.overtaken.is_empty() => {
                Some("while files were being changed")
            }
            () => None,
        };
        let outcome = match snapshot.sources.len() {
            0 => outcome,
            count => format!("{outcome}, changed {}", counted(count, "file")),
        };
        let line = match folder {
            Some(folder) => format!("cd {} && {line}", workspace.display(folder)),
            None => line.clone(),
        };
        add_run(layer, workspace, Run { line, outcome, ok, outdated: outdated.map(Into::into) })?;
        Ok(notes)
    }
}

fn tell_of_stash(layer: &Layer) -> Result<Option<String>> {
    let has_stash = layer.git.has_stash();
    if has_stash == layer.draft.log().has_stash {
        return Ok(None);
    }
    layer.draft.update_log(|log| log.has_stash = has_stash)?;
    let note = "[A stash ends with the draft, and this one also holds the user's uncommitted and \
                unsaved work. Pop it before your last message.]";
    Ok(has_stash.then(|| note.to_owned()))
}

/// The earlier runs stay current only if this one saw what they did.
fn add_run(layer: &Layer, workspace: &Workspace, run: Run) -> Result<()> {
    let draft = &layer.draft;
    let is_source = |(path, shown): &(&PathBuf, &Shown)| {
        !shown.is_generated
            && path.to_str().is_some()
            && (!shown.version.as_ref().is_some_and(Node::is_folder)
                || draft.entry(path).is_some_and(|entry| !entry.is_about_folder()))
    };
    let files =
        layer.shown.iter().filter(is_source).map(|(path, shown)| {
            (path.clone(), shown.version.clone().filter(|it| !it.is_folder()))
        });
    let files_at_run = FilesAtRun { files: files.collect(), at: layer.shown_at };
    let changed = draft.log().files_at_run.first_difference(&files_at_run);
    draft.update_log(|log| {
        changed.inspect(|path| log.outdate(&before_change(path, workspace)));
        log.add_run(run);
        log.files_at_run = files_at_run;
    })
}

/// Takes in what the jobs have changed, and what an earlier snapshot could not store. Returns notes for the model.
pub fn take_in_jobs(layer: &mut Layer, workspace: &Workspace) -> Result<Vec<String>> {
    if layer.mount.strong_count() == 0 && !layer.is_ahead_of_draft {
        return Ok(Vec::new());
    }
    let snapshot = layer.snapshot()?;
    tell_of(&snapshot, layer, workspace, true)
}

fn tell_of(
    snapshot: &OverlayChanges,
    layer: &Layer,
    workspace: &Workspace,
    is_job: bool,
) -> Result<Vec<String>> {
    let OverlayChanges { sources, generated, overtaken, dropped, no_longer_dropped, has_changes } =
        snapshot;
    if !dropped.is_empty() || !no_longer_dropped.is_empty() || is_job && *has_changes {
        layer.draft.update_log(|log| {
            let stale: HashSet<String> =
                no_longer_dropped.iter().map(|it| workspace.display(it)).collect();
            log.dropped.retain(|name| !stale.contains(name));
            log.note_dropped(dropped.iter().map(|path| workspace.display(path)));
            log.has_unseen_changes |= is_job && *has_changes;
        })?;
    }
    let notes = [
        (sources, "It changed the draft"),
        (generated, "It changed ignored or built files, which are part of the draft too"),
        (
            overtaken,
            "Someone changed the same file meanwhile, so not all of its changes are kept in",
        ),
        (dropped, "Ignored and too large for a draft, so these will not reach the project"),
    ];
    let given = notes.into_iter().filter(|(paths, _)| !paths.is_empty());
    Ok(given.map(|(paths, what)| format!("[{what}: {}.]", workspace.display_all(paths))).collect())
}

pub fn postponed_note(why: &str) -> String {
    format!(
        "[This has not happened in the project: {why}. The user will be offered to run this command outside the draft \
         after accepting. Tell them so, and do not repeat it.]"
    )
}

pub fn dropped_note(paths: &[PathBuf], why: &str, workspace: &Workspace) -> String {
    format!(
        "[The draft's own {} was dropped, because {why}. Commands now start from the project's, \
         so build again before you run anything from there.]",
        workspace.display_all(paths)
    )
}
