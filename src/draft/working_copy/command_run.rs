//! One command's run in a draft, and what the review will say of it.

use std::collections::HashSet;
use std::path::PathBuf;
use std::sync::Arc;

use anyhow::Result;
use parking_lot::Mutex;
use tokio_util::sync::CancellationToken;

use super::effects::Effects;
use super::layer::{Layer, Shown};
use super::snapshot::{OverlayChanges, SourceChanges};
use crate::config::dirs;
use crate::draft::accepted_tree;
use crate::draft::state::{CheckRun, Postponed, Run, TreeId};
use crate::log::LogError;
use crate::policy::{LineResult, shell_quote};
use crate::process::{Exit, readable};
use crate::sandbox::{Mount, Sandbox};
use crate::text::display::{clip, counted, one_line};
use crate::tree::Node;
use crate::workspace::Workspace;

const LAST_LINES_OF_A_PASS: usize = 2;
const LAST_LINES_OF_A_FAILURE: usize = 8;
const MAX_LINE_BYTES: usize = 200;
const TAIL_BYTES: usize = 16 << 10;

/// Keeps the overlay mounted.
pub struct CommandRun {
    pub mount: Arc<Mount>,
    /// Cancelled when the draft is accepted or discarded.
    pub stop_job: CancellationToken,
    layer: Arc<Mutex<Layer>>,
    workspace: Arc<Workspace>,
    command_info: DraftCommand,
    check: Option<CheckStart>,
    generation: u64,
    effects: Effects,
}

pub struct DraftCommand {
    pub line: String,
    pub folder: Option<PathBuf>,
    /// It may change something, so the review lists it.
    pub is_listed: bool,
    /// One of its commands is a test, a linter or a build.
    pub has_check: bool,
    /// Set if bufmate runs it as a check, and not the agent or the user.
    pub own_check: Option<SourceChanges>,
}

impl DraftCommand {
    pub(super) fn line_from_root(&self, workspace: &Workspace) -> String {
        self.in_its_folder(&self.line, workspace)
    }

    fn in_its_folder(&self, line: &str, workspace: &Workspace) -> String {
        match &self.folder {
            Some(folder) if *folder != workspace.root() => {
                format!("cd {} && {line}", shell_quote(&workspace.display(folder)))
            }
            _ => line.to_owned(),
        }
    }
}

pub(super) struct CheckStart {
    pub tree: TreeId,
    pub at: jiff::Timestamp,
    pub is_configured: bool,
}

#[derive(Default)]
pub struct RunEnd {
    /// `None` if it was stopped.
    pub exit: Option<Exit>,
    pub result: LineResult,
    /// All that it printed, if it is a check.
    pub output: Vec<u8>,
    /// A job's changes may come after the review.
    pub was_job: bool,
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
        Ok((
            Self { mount, stop_job, layer, workspace, command_info, check, generation, effects },
            notes,
        ))
    }

    pub fn is_check(&self) -> bool {
        self.check.is_some()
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
        let snapshot = take_snapshot(
            layer,
            own_check.filter(|_| !has_jobs).unwrap_or(SourceChanges::JoinDraft),
        )?;
        let is_unseen = run_end.as_ref().is_some_and(|end| end.was_job)
            || own_check == Some(SourceChanges::AreDropped) && !snapshot.sources.is_empty();
        let is_checks_work = self.check.is_some()
            && run_end
                .as_ref()
                .is_none_or(|end| end.result.only_checks_write || own_check.is_some());
        let mut notes = tell_of(&snapshot, layer, workspace, is_unseen)?;
        count_generated_changes(&snapshot, layer, is_checks_work)?;
        let mut git_folders = layer.sandbox.git_folders().to_vec();
        git_folders.extend(layer.caches.iter().filter(|cache| cache.ends_with(".git")).cloned());
        let changed_refs =
            layer.git.read_refs(&git_folders, &layer.overlay, &layer.sandbox, &self.mount);
        let Some(end) = run_end.filter(|_| self.command_info.is_listed || self.check.is_some())
        else {
            return Ok(notes);
        };
        // The check's earlier result says more than a run that bufmate itself has called off.
        if own_check.is_some() && end.exit.is_none() {
            return Ok(notes);
        }
        notes.extend(tell_of_stash(layer)?);
        if own_check.is_none() {
            notes.extend(self.postpone_lost_effect(layer, &end, &snapshot, changed_refs)?);
        }
        let beneath = layer.written_beneath();
        let is_mixed =
            beneath.built.iter().any(|top| top.is_dir() || layer.shown.contains_key(top));
        if is_mixed {
            notes.push("[The user built the project while this ran, so it may have used their build output. Run it again if that matters.]".to_owned());
        }
        // A file that the overlay has no copy of shows each write at once, also one that is taken back.
        let shows_through = |path: &PathBuf| {
            !layer.shown.contains_key(path)
                && path.exists()
                && !workspace.documents.is_editors_temporary(path)
        };
        let doubt = match () {
            () if end.exit.is_none() => Some("it did not end"),
            () if is_mixed => Some("while the project was being built outside the draft"),
            () if !was_alone
                || !snapshot.overtaken.is_empty()
                || beneath.sources.iter().any(shows_through) =>
            {
                Some("while files were being changed")
            }
            () => None,
        };
        let run = self.describe(layer, end, doubt, snapshot.sources.len());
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

    /// Keeps what the command did that cannot last in a draft, for after it. Returns a note for the model.
    fn postpone_lost_effect(
        &self,
        layer: &mut Layer,
        end: &RunEnd,
        snapshot: &OverlayChanges,
        changed_refs: bool,
    ) -> Result<Option<String>> {
        let DraftCommand { line, folder, .. } = &self.command_info;
        let Some(lost_effect) = self.effects.lost_effect(layer, line, changed_refs) else {
            return Ok(None);
        };
        let mut why = lost_effect.why();
        let note = match lost_effect.is_gits() {
            true => postponed_note(&why),
            false => format!(
                "[It holds for now, but {why}. After accepting, the user can run it for real.]"
            ),
        };
        let git_alone = end.result.git_alone.clone().filter(|_| lost_effect.is_gits());
        if git_alone.is_none() && !snapshot.sources.is_empty() {
            why +=
                ". Its changes to files land with the draft, and running it again may repeat them";
        }
        let is_git_alone = git_alone.is_some();
        let command = Postponed {
            line: git_alone.unwrap_or(line.clone()),
            folder: folder.clone(),
            why,
            is_git_alone,
        };
        layer.draft.update_log(|log| log.postpone(command))?;
        layer.git.is_drafts_own |= lost_effect.is_gits();
        Ok(Some(note))
    }

    fn describe(
        &self,
        layer: &Layer,
        end: RunEnd,
        doubt: Option<&str>,
        changed_files: usize,
    ) -> Run {
        let (RunEnd { exit, result, output, .. }, info) = (end, &self.command_info);
        let line = info.line_from_root(&self.workspace);
        let is_configured = self.check.as_ref().is_some_and(|check| check.is_configured);
        // The user may mean a search or any other command as the check, so its exit code counts in full.
        let ok = result.has_passed && (exit == Some(Exit::Code(0)) || !is_configured);
        let mut outcome = match (exit, result.hidden_failures.first()) {
            (None, _) => "stopped".to_owned(),
            (_, Some(failure)) => {
                format!("exit code {} from `{}`", failure.code, one_line(&failure.command, 60))
            }
            (Some(exit), None) if ok && exit != Exit::Code(0) => {
                format!("passed ({exit} is a filter's)")
            }
            (Some(exit), None) => exit.to_string(),
        };
        if changed_files > 0 {
            outcome += &format!(", changed {}", counted(changed_files, "file"));
        }
        // A line that bufmate runs is the check as a whole, whatever else it does.
        let is_whole_check = is_configured || info.own_check.is_some();
        let is_muddled = ok && !is_whole_check && !result.only_checks_write;
        let doubt = doubt
            .or(result.doubt)
            .or(is_muddled.then_some("beside commands that can change files"));
        let check = self
            .check
            .as_ref()
            .filter(|_| is_whole_check || !result.checks.is_empty())
            .map(|start| {
                let alone =
                    result.checks_alone.map(|alone| info.in_its_folder(&alone, &self.workspace));
                let in_folder = |name: &String| info.in_its_folder(name, &self.workspace);
                let name = format!("{:.12}.log", crate::text::digest(line.as_bytes()));
                let text = readable(&output);
                let stored = dirs::write_private(&layer.draft.output_path(&name), text.as_bytes());
                CheckRun {
                    names: result.checks.iter().filter(|_| !is_configured).map(in_folder).collect(),
                    command: alone
                        .filter(|_| !is_whole_check)
                        .or((is_whole_check || changed_files == 0).then(|| line.clone())),
                    tree: start.tree.clone(),
                    at: start.at,
                    last_lines: last_lines(
                        &text,
                        if ok { LAST_LINES_OF_A_PASS } else { LAST_LINES_OF_A_FAILURE },
                    ),
                    output: stored
                        .or_log("cannot keep a check's output")
                        .map(|()| name)
                        .filter(|_| !text.trim().is_empty()),
                }
            });
        Run { line, outcome, ok, doubt: doubt.map(Into::into), check }
    }
}

/// A failure is named in the review and at the accept, until a later snapshot makes up for it.
fn take_snapshot(layer: &mut Layer, source_changes: SourceChanges) -> Result<OverlayChanges> {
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

fn last_lines(output: &str, count: usize) -> String {
    let tail = &output[output.ceil_char_boundary(output.len().saturating_sub(TAIL_BYTES))..];
    let lines: Vec<_> = tail
        .lines()
        .filter(|line| !line.trim().is_empty())
        .map(|line| clip(line.trim_end(), MAX_LINE_BYTES))
        .collect();
    lines[lines.len().saturating_sub(count)..].join("\n")
}

/// What a check writes to generated files leaves every result standing. Any other change to them,
/// as to an ignored `.env`, makes another tree.
fn count_generated_changes(
    snapshot: &OverlayChanges,
    layer: &Layer,
    is_checks_work: bool,
) -> Result<()> {
    if is_checks_work || snapshot.generated.iter().all(|path| accepted_tree::is_noise(path)) {
        return Ok(());
    }
    layer.draft.update_log(|log| log.generated_changes += 1)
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
    snapshot: &OverlayChanges,
    layer: &Layer,
    workspace: &Workspace,
    is_unseen: bool,
) -> Result<Vec<String>> {
    let OverlayChanges { sources, generated, overtaken, dropped, no_longer_dropped, has_changes } =
        snapshot;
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
