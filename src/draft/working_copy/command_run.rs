//! One command's run in a draft, from the checkout before it to the snapshot after it.

use std::collections::HashSet;
use std::ffi::OsString;
use std::path::PathBuf;
use std::sync::Arc;

use anyhow::Result;
use parking_lot::Mutex;
use tokio_util::sync::CancellationToken;

use super::effects::Effects;
use super::layer::{Layer, Shown};
use super::postpone;
use super::run_record::{CheckStart, DraftCommand, RunEnd};
use super::snapshot::{LayerChanges, SourceChanges};
use crate::draft::accepted_tree;

use crate::log::LogError;

use crate::sandbox::{Mount, Sandbox};
use crate::tree::Node;
use crate::workspace::Workspace;

const STASH_NOTE: &str = "[The draft cannot land with a stash, and this one also holds the user's \
                          uncommitted and unsaved work. Pop it before your last message.]";

/// Keeps the private layer mounted.
pub struct CommandRun {
    pub mount: Arc<Mount>,
    /// Cancelled when the draft is accepted or discarded.
    pub stop_job: CancellationToken,
    layer: Arc<Mutex<Layer>>,
    workspace: Arc<Workspace>,
    command_info: DraftCommand,
    check: Option<CheckStart>,
    generation: u64,
    /// How many runs had begun in the layer, with this one.
    number: u64,
    effects: Effects,
    /// The names in `/tmp` when a check began.
    temporary_files: Vec<OsString>,
}

impl CommandRun {
    /// Blocks. Also returns notes for the model.
    pub(super) fn begin(
        layer: Arc<Mutex<Layer>>,
        stop_job: CancellationToken,
        (workspace, sandbox): (Arc<Workspace>, &Sandbox),
        command_info: DraftCommand,
        check: Option<CheckStart>,
    ) -> Result<(Self, Vec<String>)> {
        let mut locked = layer.lock();
        let mut notes = take_in_jobs(&mut locked, &workspace)?;
        let shown = locked.check_out(&sandbox.surroundings_with_caches())?;
        if !shown.dropped.is_empty() {
            notes.push(dropped_note(
                &shown.dropped,
                "the project was built or changed outside it",
                &workspace,
            ));
        }
        let (generation, effects) = (locked.generation, Effects::before());
        locked.runs_begun += 1;
        let number = locked.runs_begun;
        drop(locked);
        let mount = shown.mount;
        let temporary_files = check.as_ref().map(|_| sandbox.temporary_files()).unwrap_or_default();
        Ok((
            Self {
                mount,
                stop_job,
                layer,
                workspace,
                command_info,
                check,
                generation,
                number,
                effects,
                temporary_files,
            },
            notes,
        ))
    }

    pub fn is_check(&self) -> bool {
        self.check.is_some()
    }

    /// Nothing in `/tmp` lands, so bufmate's own checks must pass without it, unless they name it.
    pub fn needs_empty_tmp(&self) -> bool {
        self.command_info.own_check.is_some() && !names_tmp(&self.command_info.line)
    }

    /// Whether a check that passed may have read what other commands left in `/tmp`.
    fn may_rest_on_tmp(&self, layer: &Layer, end: &RunEnd) -> bool {
        let is_others = |name: &OsString| !layer.temporary_files_of_checks.contains(name);
        let again = end.result.checks_alone.as_ref().unwrap_or(&self.command_info.line);
        end.result.has_passed
            && self.command_info.own_check.is_none()
            && !names_tmp(again)
            && self.temporary_files.iter().any(is_others)
    }

    /// `run_end` is `None` if the command goes on as a job. Returns notes for the model.
    pub async fn end(self: Arc<Self>, run_end: Option<RunEnd>) -> Vec<String> {
        let ended = tokio::task::spawn_blocking(move || self.record(run_end)).await;
        ended.unwrap_or_else(|panic| Err(panic.into())).unwrap_or_else(|error| {
            tracing::warn!("a command's changes may not be in the draft: {error:#}");
            vec![format!("[What it changed may not be in the draft: {error:#}]")]
        })
    }

    fn record(&self, run_end: Option<RunEnd>) -> Result<Vec<String>> {
        let (layer, workspace) = (&mut *self.layer.lock(), &*self.workspace);
        if layer.has_ended {
            return Ok(Vec::new());
        }
        let (was_alone, own_check) =
            (layer.generation == self.generation, self.command_info.own_check);
        // A job's changes cannot be told from the check's, and must not be dropped with those.
        let has_jobs = layer.mount.strong_count() > 1;
        let mut snapshot = take_snapshot(
            layer,
            own_check
                .or(self.command_info.is_reinstall.then_some(SourceChanges::AreDropped))
                .filter(|_| !has_jobs)
                .unwrap_or(SourceChanges::JoinDraft),
        )?;
        let is_unseen = run_end.as_ref().is_some_and(|end| end.was_job)
            || own_check == Some(SourceChanges::AreDropped) && !snapshot.sources.is_empty();
        let is_checks_work = self.check.is_some()
            && run_end
                .as_ref()
                .is_none_or(|end| end.result.only_checks_write || own_check.is_some());
        let mut notes = tell_of(&snapshot, layer, workspace, is_unseen)?;
        count_generated_changes(&snapshot, layer, is_checks_work)?;
        if is_checks_work {
            let new = layer
                .sandbox
                .temporary_files()
                .into_iter()
                .filter(|it| !self.temporary_files.contains(it));
            layer.temporary_files_of_checks.extend(new);
        }
        let mut git_folders = layer.sandbox.git_folders().to_vec();
        git_folders.extend(layer.caches.iter().filter(|cache| cache.ends_with(".git")).cloned());
        let changed_refs =
            layer.git.read_refs(&git_folders, &layer.private, &layer.sandbox, &self.mount);
        let source_diffs = std::mem::take(&mut snapshot.source_diffs);
        if layer.draft.follow_stash(layer.git.stash_id(), source_diffs)? {
            notes.push(STASH_NOTE.to_owned());
        }
        let Some(end) = run_end.filter(|_| self.command_info.is_listed || self.check.is_some())
        else {
            return Ok(notes);
        };
        // The check's earlier result says more than a run that bufmate itself has called off.
        if own_check.is_some() && end.exit.is_none() {
            return Ok(notes);
        }

        if own_check.is_none() {
            let (command, has_edited) = (&self.command_info, !snapshot.sources.is_empty());
            let (result, lost) = (
                &end.result,
                self.effects.lost_effect(layer, &command.line, !changed_refs.is_empty()),
            );
            let changes_packages = match result.has_install {
                // Removing a package that the draft has added leaves no trace.
                true => {
                    self.effects.has_changed_packages(layer)
                        || layer.draft.log().postponed.iter().any(|it| it.is_install)
                }
                // Beside another command, it is unknown whose work that is.
                false => {
                    layer.runs_begun == self.number
                        && !has_jobs
                        && self.effects.has_changed_packages(layer)
                }
            };
            if changes_packages && (lost.is_none() || result.installs_alone.is_some()) {
                notes.extend(postpone::install(layer, command, result, has_edited)?);
            }
            if let Some(lost) = lost {
                notes.push(postpone::lost_effect(
                    layer,
                    &self.mount,
                    command,
                    lost,
                    &changed_refs,
                    has_edited,
                )?);
            }
        }
        let beneath = layer.written_beneath();
        let is_mixed =
            beneath.built.iter().any(|top| top.is_dir() || layer.shown.contains_key(top));
        if is_mixed {
            notes.push("[The user built the project while this ran, so it may have used their build output. Run it again if that matters.]".to_owned());
        }
        // A file that the private layer has no copy of shows each write at once, also one that is taken back.
        let shows_through = |path: &PathBuf| {
            !layer.shown.contains_key(path)
                && path.exists()
                && !workspace.documents.is_editors_temporary(path)
        };
        let doubt = match () {
            () if end.exit.is_none() => Some("it gave no result"),
            () if is_mixed => Some("while the project was being built outside the draft"),
            () if !was_alone
                || !snapshot.overtaken.is_empty()
                || beneath.sources.iter().any(shows_through) =>
            {
                Some("while files were being changed")
            }
            () if self.may_rest_on_tmp(layer, &end) => {
                Some("beside files in /tmp, which do not land")
            }
            () => None,
        };
        let run = self.command_info.describe_run(
            (&layer.draft, workspace),
            self.check.as_ref(),
            end,
            doubt,
            snapshot.sources.len(),
        );
        let is_source = |shown: &Shown| {
            !shown.is_generated && shown.version.as_ref().is_some_and(Node::is_file)
        };
        let sources =
            layer.shown.iter().filter(|(path, shown)| is_source(shown) && path.to_str().is_some());
        layer.draft.update_log(|log| {
            log.built_from = sources.map(|(path, _)| path.clone()).collect();
            log.add_run(run);
        })?;
        Ok(notes)
    }
}

fn names_tmp(line: &str) -> bool {
    line.contains("/tmp/") || line.contains("TMPDIR")
}

/// A failure is named in the review and at the accept, until a later snapshot makes up for it.
fn take_snapshot(layer: &mut Layer, source_changes: SourceChanges) -> Result<LayerChanges> {
    const LOST: &str = "the changes of a command that could not be stored";
    let was_ahead = layer.is_ahead_of_draft;
    let snapshot = layer.snapshot(source_changes);
    if was_ahead != layer.is_ahead_of_draft {
        let noted = layer.draft.update_log(|log| match was_ahead {
            true => log.dropped.retain(|name| name != LOST),
            false => log.dropped.insert(0, LOST.to_owned()),
        });
        noted.or_log("cannot store a draft");
    }
    snapshot
}

/// What a check writes to generated files leaves every result standing. Any other change to them,
/// as to an ignored `.env`, makes another tree.
fn count_generated_changes(
    snapshot: &LayerChanges,
    layer: &Layer,
    is_checks_work: bool,
) -> Result<()> {
    if is_checks_work || snapshot.generated.iter().all(|path| accepted_tree::is_noise(path)) {
        return Ok(());
    }
    layer.draft.update_log(|log| log.generated_changes += 1)
}

/// Takes in what the jobs have changed, and what an earlier snapshot could not store. Returns notes for the model.
pub fn take_in_jobs(layer: &mut Layer, workspace: &Workspace) -> Result<Vec<String>> {
    if layer.mount.strong_count() == 0 && !layer.is_ahead_of_draft {
        return Ok(Vec::new());
    }
    let snapshot = take_snapshot(layer, SourceChanges::JoinDraft)?;
    count_generated_changes(&snapshot, layer, false)?;
    tell_of(&snapshot, layer, workspace, true)
}

fn tell_of(
    snapshot: &LayerChanges,
    layer: &Layer,
    workspace: &Workspace,
    is_unseen: bool,
) -> Result<Vec<String>> {
    let LayerChanges {
        sources, generated, overtaken, dropped, no_longer_dropped, has_changes, ..
    } = snapshot;
    if !dropped.is_empty() || !no_longer_dropped.is_empty() || is_unseen && *has_changes {
        layer.draft.update_log(|log| {
            let stale: HashSet<String> =
                no_longer_dropped.iter().map(|it| workspace.display(it)).collect();
            log.dropped.retain(|name| !stale.contains(name));
            log.note_dropped(dropped.iter().map(|path| workspace.display(path)));
            log.has_unseen_changes |= is_unseen && *has_changes;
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

pub fn dropped_note(paths: &[PathBuf], why: &str, workspace: &Workspace) -> String {
    format!(
        "[The draft's own {} was dropped, because {why}. Commands now start from the project's, \
         so build again before you run anything from there.]",
        workspace.display_all(paths)
    )
}
