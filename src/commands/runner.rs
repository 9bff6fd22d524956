//! The one way to run a command: gate, confine, watch, run, record.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use parking_lot::Mutex;
use tokio_util::task::TaskTracker;
use tracing::Instrument;

use super::change_recorder::{ChangeRecorder, RecordedCommand};
use super::checked_files::LateChecks;
use super::command::{Command, Purpose, Ran};
use super::connections::Connections;
use super::discarded_work::UncommittedWork;
use super::execution::{execute, start};
use super::jobs::{self, CommandObservers};
use super::status_log::StatusLog;
use super::tasks::{Kind, Tasks};
use super::{check_queue, save_gate};
use crate::changes::Ledger;
use crate::config::ancestry;
use crate::draft::working_copy::{CommandRun, DraftCommand, RunEnd, WorkingCopy};
use crate::draft::{Draft, without_working_copy};
use crate::host::{Approval, ApprovalKind};
use crate::language;
use crate::log::LogError;
use crate::permissions::{Caller, Reach};
use crate::policy::{Outline, ShellAnalysis};
use crate::process::Exit;
use crate::process::login_path;
use crate::text::display::one_line;

/// The request to the model goes out before the first snapshot is taken.
const HEAD_START: Duration = Duration::from_millis(100);

/// Where a command is about to run.
struct CommandContext {
    caller: Caller,
    analysis: ShellAnalysis,
    /// `None` in the project itself.
    draft_run: Option<Arc<CommandRun>>,
    statuses: Arc<StatusLog>,
    notes: Vec<String>,
}

/// Owns every process that one chat runs in the project: Bash, jobs, custom tools, checks, hooks
/// and language servers.
///
/// Each runs in a task of its own, which a cancel stops but never drops, so that what a stopped
/// command changed is still recorded.
pub struct Runner {
    ledger: Arc<Ledger>,
    tasks: Arc<Tasks>,
    foreground: TaskTracker,
    pub working_copy: Arc<WorkingCopy>,
    pub language_servers: language::Servers,
    pub late_checks: LateChecks,
    recorder: Arc<ChangeRecorder>,
    /// The check command's output for the files as they are.
    pub(super) last_check: Mutex<Option<String>>,
}

impl Runner {
    pub fn new(ledger: Arc<Ledger>, tasks: Arc<Tasks>, draft: Arc<Draft>) -> Self {
        let foreground = TaskTracker::new();
        // A closed tracker still takes tasks, and its `wait` returns whenever it has none.
        foreground.close();
        Self {
            recorder: ChangeRecorder::new(ledger.clone()),
            ledger,
            tasks,
            foreground,
            working_copy: Arc::new(WorkingCopy::new(draft)),
            language_servers: language::Servers::default(),
            late_checks: LateChecks::default(),
            last_check: Mutex::default(),
        }
    }

    /// Runs it to its end. `live` gets the output as it comes.
    pub async fn run(
        &self,
        caller: &Caller,
        command: Command,
        mut live: impl FnMut(String) + Send + 'static,
    ) -> Result<Ran> {
        let purpose = command.purpose;
        // The wait comes first, so that the check sees the files as they are when it starts.
        let _place = match is_check_in_draft(caller, &command) {
            true => {
                let queued = caller.cancel.run_until_cancelled(check_queue::take_place(&mut live));
                queued.await.context("Cancelled by the user before the command started.")?
            }
            false => None,
        };
        let CommandContext { caller, analysis, draft_run, statuses, mut notes } =
            self.site(caller, &command).await?;
        let may_change = purpose.is_models_own() && !analysis.is_read_only;
        let is_recorded = !analysis.is_read_only && draft_run.is_none();
        let reloads_buffers = purpose.reloads_buffers() && draft_run.is_none();

        let stop = caller.cancel.child_token();
        let _stop_if_dropped = stop.clone().drop_guard();
        let (recorder, tasks, owner) = (self.recorder.clone(), self.tasks.clone(), caller.clone());
        let work = async move {
            let recorded = match is_recorded {
                true => match begin_recording(&recorder, &owner, &command).await {
                    Ok(recorded) => recorded,
                    Err(refusal) => return Some(Err(refusal)),
                },
                false => None,
            };
            let observers = CommandObservers {
                recorded: recorded.clone(),
                draft_run: draft_run.clone(),
                statuses: statuses.clone(),
                connections: Arc::new(Connections::new(&owner, &command.line)),
            };
            let uncommitted = match is_recorded && purpose.is_models_own() {
                true => UncommittedWork::before(&owner, &command.line).await,
                false => None,
            };
            let running = execute(&tasks, &owner, command, &analysis, observers, live);
            let mut ran = stop.run_until_cancelled(running).await;
            if let (Some(uncommitted), Some(Ok((ran, _)))) = (uncommitted, &mut ran) {
                ran.notes.extend(uncommitted.tell_if_discarded(&owner).await);
            }
            // The user may answer a failure by fetching, in their own terminal, what was missing.
            let has_failed = matches!(&ran, Some(Ok((ran, _)))
                if ran.finished.exit != Exit::Code(0) || !ran.hidden_failures.is_empty());
            if !purpose.is_confined() || has_failed {
                owner.rules().shared_sandbox.note_change_of_caches();
            }
            match &ran {
                Some(Ok((ran, _))) => {
                    tracing::debug!(?purpose, "a command ended: {}", ran.finished.exit)
                }
                Some(Err(error)) => tracing::warn!(?purpose, "a command did not run: {error:#}"),
                None => tracing::debug!(?purpose, "a command was stopped"),
            }
            match (recorded, &ran) {
                (Some(recorded), Some(Ok((Ran { job: Some(_), .. }, _)))) => {
                    recorded.continue_as_job().await
                }
                (Some(recorded), _) => recorded.end().await,
                (None, _) => {}
            }
            match (draft_run, ran) {
                (Some(draft_run), Some(Ok((mut ran, end)))) => {
                    ran.notes.extend(draft_run.end(end).await);
                    Some(Ok(ran))
                }
                (Some(draft_run), None) => {
                    let end = RunEnd { result: statuses.result(None), ..RunEnd::default() };
                    draft_run.end(Some(end)).await;
                    None
                }
                (_, ran) => Some(ran?.map(|(ran, _)| ran)),
            }
        };
        let ran = self.foreground.spawn(work.in_current_span()).await?;
        if may_change {
            self.forget_last_check();
        }
        let mut ran = ran.context("Cancelled by the user; the command was killed.")??;
        notes.append(&mut ran.notes);
        if reloads_buffers {
            notes.extend(save_gate::reload_changed_buffers(&caller).await);
        }
        Ok(Ran { notes, ..ran })
    }

    /// Returns its task's id, and notes for the model.
    pub async fn start_job(
        &self,
        caller: &Caller,
        command: Command,
    ) -> Result<(usize, Vec<String>)> {
        self.tasks.ensure_room(Kind::Command)?;
        let CommandContext { caller, analysis, draft_run, statuses, mut notes } =
            self.site(caller, &command).await?;
        let (recorder, tasks) = (self.recorder.clone(), self.tasks.clone());
        // A cancel must not drop it between the start of the recording and that of the job.
        let work = async move {
            let is_recorded = !analysis.is_read_only && draft_run.is_none();
            let recorded = if is_recorded {
                begin_recording(&recorder, &caller, &command).await?
            } else {
                None
            };
            let connections = Arc::new(Connections::new(&caller, &command.line));
            let observers =
                CommandObservers { recorded: recorded.clone(), draft_run, statuses, connections };
            let started = start(&caller, &command, &analysis, &observers).await;
            let job = started.and_then(|(running, note)| {
                Ok((
                    jobs::adopt(
                        &tasks,
                        &caller,
                        &command.line,
                        running,
                        command.timeout,
                        observers,
                    )?,
                    note,
                ))
            });
            if let (Err(_), Some(recorded)) = (&job, recorded) {
                recorded.end().await;
            }
            job
        };
        let (id, note) = self.foreground.spawn(work.in_current_span()).await??;
        notes.extend(note);
        Ok((id, notes))
    }

    /// Records what the jobs have changed in the project so far.
    pub async fn record_jobs(&self) {
        self.recorder.catch_up().await;
    }

    /// Returns once the changes of every command but the jobs are in the ledger.
    pub async fn until_recorded(&self) {
        self.foreground.wait().await;
    }

    /// Records the changes of a command that an earlier process left running.
    pub async fn settle_interrupted(&self, caller: &Caller) {
        if let Some(command) = self.ledger.interrupted_command(&caller.chat_id) {
            self.recorder.recover(caller, command).await;
        }
    }

    /// Finds `PATH` and takes the first snapshot while the model thinks, so that no command waits.
    pub fn prepare(&self, caller: &Caller) {
        let (recorder, working_copy) = (self.recorder.clone(), self.working_copy.clone());
        let (runs_in_draft, caller) = (caller.rules().runs_in_draft(), caller.clone());
        tokio::spawn(async move {
            tokio::time::sleep(HEAD_START).await;
            login_path::variable().await;
            if runs_in_draft {
                working_copy.prepare(&caller).await.or_log("cannot make a working copy");
            } else {
                recorder.prepare(&caller).await;
            }
        });
    }

    pub fn forget_last_check(&self) {
        self.last_check.lock().take();
    }

    pub(super) fn ledger(&self) -> &Ledger {
        &self.ledger
    }

    /// Makes the files ready: shows the draft in its working copy, or has the agent's edits saved.
    async fn site(&self, caller: &Caller, command: &Command) -> Result<CommandContext> {
        let Command { line, folder, purpose, .. } = command;
        caller.learn_secrets(Reach::NearTheTop).await;
        let rules = caller.rules();
        let analysis = rules.policy.analyse(line, folder.as_deref());
        let (workspace, watched) = (&rules.workspace, if purpose.is_watched() { line } else { "" });
        let tops = Vec::from_iter(
            workspace
                .roots()
                .iter()
                .flat_map(|root| [ancestry::top(root).to_owned(), workspace.named(root)]),
        );
        let outline = Outline::of(watched, &folder.clone().unwrap_or(workspace.root()), &tops);
        let has_check = outline.has_check();
        let statuses = Arc::new(StatusLog::new(outline, &rules.shared_sandbox.temp_dir).await);
        let mut notes = Vec::new();
        if let Some(draft) = rules.workspace.draft() {
            let Some(why) = rules.why_no_working_copy() else {
                let is_reviewed = purpose.is_confined() && *purpose != Purpose::DraftInstall;
                let command_info = DraftCommand {
                    line: line.clone(),
                    folder: folder.clone(),
                    is_listed: is_reviewed && !analysis.is_read_only,
                    has_check: is_reviewed && has_check,
                    is_reinstall: *purpose == Purpose::DraftInstall,
                    own_check: if let Purpose::DraftCheck(changes) = purpose {
                        Some(*changes)
                    } else {
                        None
                    },
                };
                let (draft_run, notes) = self.working_copy.enter(caller, command_info).await?;
                return Ok(CommandContext {
                    caller: caller.clone(),
                    analysis,
                    draft_run: Some(draft_run),
                    statuses,
                    notes,
                });
            };
            if purpose.waits_for_saves() {
                let command = (line.as_str(), analysis.is_read_only);
                notes.extend(
                    without_working_copy::land_first(
                        &self.ledger,
                        &self.working_copy.draft,
                        caller,
                        command,
                        &why,
                    )
                    .await?,
                );
            } else if *purpose != Purpose::Guard {
                ensure!(!draft.is_waiting(), "it did not run, since it would not see the draft");
            }
        }
        let caller = caller.outside_draft();
        if purpose.waits_for_saves() {
            notes.extend(save_gate::pass(&self.ledger, &caller).await?);
        }
        Ok(CommandContext { caller, analysis, draft_run: None, statuses, notes })
    }
}

fn is_check_in_draft(caller: &Caller, command: &Command) -> bool {
    let rules = caller.rules();
    let has_check = || {
        let folder = command.folder.clone().unwrap_or(rules.workspace.root());
        Outline::of(&command.line, &folder, &rules.workspace.roots()).has_check()
    };
    match command.purpose {
        _ if !rules.runs_in_draft() => false,
        Purpose::DraftCheck(_) | Purpose::RequestedCheck | Purpose::AutomaticCheck => true,
        Purpose::Tool => has_check(),
        _ => false,
    }
}

/// `None` if the command runs unrecorded. Where copies cannot be stored, as on a full disk, the
/// model's command could destroy the only copy of a file, so the user decides.
async fn begin_recording(
    recorder: &Arc<ChangeRecorder>,
    caller: &Caller,
    command: &Command,
) -> Result<Option<RecordedCommand>> {
    let is_job = matches!(command.purpose, Purpose::Job | Purpose::UnconfinedJob);
    let error = match recorder.begin(caller, is_job).await {
        Ok(recorded) => return Ok(Some(recorded)),
        Err(error) => error,
    };
    if command.purpose.is_models_own() && error.chain().any(|cause| cause.is::<std::io::Error>()) {
        let reason = format!("bufmate cannot keep copies for `/undo`: {error:#}");
        let title = format!("Run with no undo: {}", one_line(&command.line, 80));
        let request = Approval::yes_or_no(title, command.line.clone(), &reason);
        let confirmed = caller.confirm(Approval { kind: ApprovalKind::Command, ..request }).await;
        confirmed.with_context(|| format!("The command did not run, because {reason}"))?;
    }
    recorder.go_without(caller, &error);
    Ok(None)
}
