//! One command's stay in a draft, and what the review will say of it.

use std::sync::Arc;

use anyhow::Result;
use parking_lot::Mutex;
use tokio_util::sync::CancellationToken;

use super::effects::Effects;
use super::gathering::Gathered;
use super::layer::Layer;
use crate::changes::draft_review::before_change;
use crate::os::Exit;
use crate::os::sandbox::{Mount, Sandbox};
use crate::text::display::counted;
use crate::workspace::Workspace;
use crate::workspace::draft::{Postponed, Run, Sight};

/// Keeps the overlay mounted.
pub struct Visit {
    pub mount: Arc<Mount>,
    /// Cancelled when the draft is accepted or discarded.
    pub draft_ended: CancellationToken,
    layer: Arc<Mutex<Layer>>,
    workspace: Arc<Workspace>,
    guest: Guest,
    generation: u64,
    effects: Effects,
}

pub struct Guest {
    pub line: String,
    pub folder: Option<std::path::PathBuf>,
    /// The review lists its result.
    pub is_listed: bool,
}

/// How a command left the draft.
#[derive(Clone, Copy)]
pub enum Departure {
    Ended(Exit),
    Stopped,
    /// It goes on as a job.
    NotYet,
}

impl Visit {
    /// Blocks. Also returns notes for the model.
    pub(super) fn begin(
        layer: Arc<Mutex<Layer>>,
        draft_ended: CancellationToken,
        (workspace, sandbox): (Arc<Workspace>, &Sandbox),
        guest: Guest,
    ) -> Result<(Self, Vec<String>)> {
        let mut locked = layer.lock();
        let mut notes = take_in_jobs(&mut locked, &workspace)?;
        let shown = locked.show(sandbox.loopback())?;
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
        Ok((Self { mount, draft_ended, layer, workspace, guest, generation, effects }, notes))
    }

    /// Returns notes for the model.
    pub async fn end(self: Arc<Self>, departure: Departure) -> Vec<String> {
        let ended = tokio::task::spawn_blocking(move || self.record(departure)).await;
        ended.unwrap_or_else(|panic| Err(panic.into())).unwrap_or_else(|error| {
            tracing::warn!("a command's changes may not be in the draft: {error:#}");
            vec![format!("[What it changed may not be in the draft: {error:#}]")]
        })
    }

    fn record(&self, departure: Departure) -> Result<Vec<String>> {
        let (layer, workspace) = (&mut *self.layer.lock(), &*self.workspace);
        if self.draft_ended.is_cancelled() {
            return Ok(Vec::new());
        }
        let was_alone = layer.generation == self.generation;
        let gathered = layer.gather()?;
        let mut notes = tell_of(&gathered, layer, workspace)?;
        let (outcome, ok) = match departure {
            _ if !self.guest.is_listed => return Ok(notes),
            Departure::NotYet => return Ok(notes),
            Departure::Stopped => ("stopped".to_owned(), false),
            Departure::Ended(exit) => (exit.to_string(), exit == Exit::Code(0)),
        };
        let Guest { line, folder, .. } = &self.guest;
        notes.extend(tell_of_stash(layer)?);
        if let Some(lost) = self.effects.lost(layer, line) {
            let mut why = lost.why();
            notes.push(match lost.is_gits() {
                true => postponed_note(&why),
                false => format!(
                    "[It holds for now, but {why}. After accepting, the user can run it for real.]"
                ),
            });
            if !gathered.changed.is_empty() {
                why += ". Its changes to files land with the draft, and running it again may repeat them";
            }
            let command = Postponed { line: line.clone(), folder: folder.clone(), why };
            layer.draft.update_log(|log| log.postpone(command))?;
            layer.git.is_drafts_own |= lost.is_gits();
            if lost.is_gits() && gathered.changed.is_empty() && ok {
                return Ok(notes);
            }
        }
        let is_mixed =
            layer.beneath().outputs.iter().any(|top| top.is_dir() || layer.outputs.contains(top));
        if is_mixed {
            notes.push("[The user built the project while this ran, so it may have used their build output. Run it again if that matters.]".to_owned());
        }
        let outdated = match () {
            () if is_mixed => Some("while the project was being built outside the draft"),
            () if !was_alone || !gathered.overtaken.is_empty() => {
                Some("while files were being changed")
            }
            () => None,
        };
        let outcome = match gathered.changed.len() {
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
    let has_stash = layer.has_stash();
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
    let id = |shown: &super::layer::Shown| shown.file.as_ref().map(|file| file.id.clone());
    let files = layer.shown.iter().map(|(path, shown)| (path.clone(), id(shown))).collect();
    let sight = Sight { files, at: layer.shown_at };
    let changed = draft.log().sight.first_difference(&sight);
    draft.update_log(|log| {
        changed.inspect(|path| log.outdate(&before_change(path, workspace)));
        log.add_run(run);
        log.sight = sight;
    })
}

/// Gathers what the jobs have changed, if any run. Returns notes for the model.
pub(super) fn take_in_jobs(layer: &mut Layer, workspace: &Workspace) -> Result<Vec<String>> {
    if layer.mount.strong_count() == 0 {
        return Ok(Vec::new());
    }
    let gathered = layer.gather()?;
    tell_of(&gathered, layer, workspace)
}

fn tell_of(gathered: &Gathered, layer: &Layer, workspace: &Workspace) -> Result<Vec<String>> {
    let Gathered { changed, overtaken, surplus, ignored } = gathered;
    if !surplus.is_empty() || !ignored.is_empty() {
        let names = |paths: &[std::path::PathBuf]| {
            paths.iter().map(|path| workspace.display(path)).collect::<Vec<_>>()
        };
        layer.draft.update_log(|log| log.leave_behind(names(surplus), names(ignored)))?;
    }
    let notes = [
        (changed, "It changed the draft"),
        (
            overtaken,
            "Someone changed the same file meanwhile, so not all of its changes are kept in",
        ),
        (surplus, "Too much for a draft, so these will not reach the project"),
        (ignored, "Git ignores these, so they will not reach the project"),
    ];
    let given = notes.into_iter().filter(|(paths, _)| !paths.is_empty());
    Ok(given.map(|(paths, what)| format!("[{what}: {}.]", workspace.display_all(paths))).collect())
}

pub fn postponed_note(why: &str) -> String {
    format!(
        "[Not done for real: {why}. The user will be offered to run this command outside the draft \
         after accepting. Tell them so, and do not repeat it.]"
    )
}

pub(super) fn dropped_note(
    paths: &[std::path::PathBuf],
    why: &str,
    workspace: &Workspace,
) -> String {
    format!(
        "[The draft's own {} was dropped, because {why}. Commands now start from the project's, \
         so build again before you run anything from there.]",
        workspace.display_all(paths)
    )
}
