//! The one way to run a command: gate, confine, watch, run, record.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use parking_lot::Mutex;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;
use tracing::Instrument;

use super::tasks::{Kind, Status, Tasks};
use super::{save_gate, watching};
use crate::changes::Ledger;
use crate::git::{self, Repository};
use crate::host::Level;
use crate::log::LogError;
use crate::os::{Capture, Exit, Finished, Launch};
use crate::permissions::Caller;

/// The request to the model goes out before the first snapshot is taken.
const HEAD_START: Duration = Duration::from_millis(100);

/// Why a command runs, which decides what happens around it.
///
/// | | Waits for saves | Sandbox | Changes recorded | Reloads buffers |
/// |---|---|---|---|---|
/// | `Tool` | yes | yes | yes | yes |
/// | `Unconfined` | yes | no | yes | yes |
/// | `Job` | yes | yes | as unknown | no |
/// | `RequestedCheck` | yes | yes | no | no |
/// | `AutomaticCheck` | no | yes | no | no |
/// | `Guard` | no | no | no | no |
/// | `Hook` | no | no | no | yes |
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Purpose {
    /// Bash, or a custom tool.
    Tool,
    /// The same again, after the user has let it leave the sandbox.
    Unconfined,
    Job,
    RequestedCheck,
    /// Nobody should have to save for a check that they did not ask for.
    AutomaticCheck,
    /// A hook before a call.
    Guard,
    Hook,
}

impl Purpose {
    fn waits_for_saves(self) -> bool {
        matches!(self, Self::Tool | Self::Unconfined | Self::Job | Self::RequestedCheck)
    }

    /// Hooks are the user's own programs.
    fn is_confined(self) -> bool {
        !matches!(self, Self::Unconfined | Self::Guard | Self::Hook)
    }

    fn is_watched(self) -> bool {
        matches!(self, Self::Tool | Self::Unconfined)
    }

    fn reloads_buffers(self) -> bool {
        matches!(self, Self::Tool | Self::Unconfined | Self::Hook)
    }
}

/// A shell command that has been permitted.
pub struct Command {
    pub line: String,
    pub stdin: Option<String>,
    pub timeout: Duration,
    pub purpose: Purpose,
}

pub struct Ran {
    pub finished: Finished,
    /// For the model: what the command could not see, and which buffers are behind it.
    pub notes: Vec<String>,
}

/// Owns every process that one chat runs in the project: Bash, jobs, custom tools, checks, hooks.
///
/// Each runs in a task of its own, which a cancel stops but never drops, so that what a stopped
/// command changed is still recorded.
pub struct Runner {
    ledger: Arc<Ledger>,
    tasks: Arc<Tasks>,
    foreground: TaskTracker,
    /// Held so that it stays watched between commands.
    repository: Mutex<Option<Arc<Repository>>>,
    /// The check command's output for the files as they are.
    pub(super) last_check: Mutex<Option<String>>,
}

impl Runner {
    pub fn new(ledger: Arc<Ledger>, tasks: Arc<Tasks>) -> Self {
        let foreground = TaskTracker::new();
        // A closed tracker still takes tasks, and its `wait` returns whenever it has none.
        foreground.close();
        Self {
            ledger,
            tasks,
            foreground,
            repository: Mutex::default(),
            last_check: Mutex::default(),
        }
    }

    /// Runs it to its end. `live` gets the output as it comes.
    pub async fn run(
        &self,
        caller: &Caller,
        command: Command,
        live: impl FnMut(String) + Send + 'static,
    ) -> Result<Ran> {
        let purpose = command.purpose;
        let mut notes = self.pass_gate(caller, purpose).await?;
        let is_watched = purpose.is_watched() && !caller.rules().policy.is_read_only(&command.line);
        let repository = is_watched.then(|| self.repository(caller));

        let stop = caller.cancel.child_token();
        let _stop_if_dropped = stop.clone().drop_guard();
        let (ledger, owner) = (self.ledger.clone(), caller.clone());
        let work = async move {
            let watch = match repository {
                Some(repository) => watching::begin(&ledger, &owner, repository).await,
                None => None,
            };
            let finished = execute(&owner, command, &stop, live).await;
            if let Some(watch) = watch {
                watch.record(&ledger, &owner).await;
            }
            finished
        };
        let finished = self.foreground.spawn(work.in_current_span()).await?;
        if is_watched {
            self.forget_last_check();
        }
        let finished = finished.context("Cancelled by the user; the command was killed.")??;
        if purpose.reloads_buffers() {
            notes.extend(save_gate::reload_changed_buffers(caller).await);
        }
        Ok(Ran { finished, notes })
    }

    /// Starts a job, which outlives a turn that finishes, and not one that is cancelled.
    /// Returns its task's id, and notes for the model.
    pub async fn start_job(
        &self,
        caller: &Caller,
        line: &str,
        timeout: Duration,
    ) -> Result<(usize, Vec<String>)> {
        let notes = self.pass_gate(caller, Purpose::Job).await?;
        let stop = caller.cancel.child_token();
        let id = self.tasks.add(Kind::Command, line, stop.clone())?;
        if !caller.rules().policy.is_read_only(line) {
            let what = "whatever background commands changed".to_owned();
            self.ledger.add_gap(&caller.chat_id, &caller.turn_id, what);
        }
        let command =
            Command { line: line.to_owned(), stdin: None, timeout, purpose: Purpose::Job };
        let (tasks, caller) = (self.tasks.clone(), caller.clone());
        let work = async move {
            let finished = execute(&caller, command, &stop, |text| tasks.write(id, &text)).await;
            let (status, report) = match finished {
                None => (Status::Stopped, "stopped".to_owned()),
                Some(Ok(Finished { exit: exit @ Exit::Code(0), .. })) => {
                    (Status::Completed, exit.to_string())
                }
                Some(Ok(finished)) => (Status::Failed, finished.exit.to_string()),
                Some(Err(error)) => (Status::Failed, format!("{error:#}")),
            };
            caller.notice(Level::Info, format!("Background task {id} ended: {report}."));
            tasks.end(id, status, &format!("{report}. TaskGet has its output."));
        };
        tokio::spawn(work.in_current_span());
        Ok((id, notes))
    }

    /// Returns once the changes of every command but the jobs are in the ledger.
    pub async fn until_recorded(&self) {
        self.foreground.wait().await;
    }

    /// Records the changes of a command that an earlier process left running.
    pub async fn settle_interrupted(&self, caller: &Caller) {
        if let Some(command) = self.ledger.interrupted_command(&caller.chat_id) {
            watching::recover(&self.ledger, caller, command).await;
        }
    }

    /// Takes the slow first snapshot while the model thinks, so that no command has to wait for it.
    pub fn prepare(&self, caller: &Caller) {
        let is_first = self.repository.lock().is_none();
        if is_first && let Some(repository) = self.repository(caller) {
            let sandbox = caller.rules().sandbox.clone();
            tokio::spawn(async move {
                tokio::time::sleep(HEAD_START).await;
                repository.snapshot(sandbox.as_ref()).await.or_log("cannot take a first snapshot");
            });
        }
    }

    pub fn forget_last_check(&self) {
        self.last_check.lock().take();
    }

    pub(super) fn ledger(&self) -> &Ledger {
        &self.ledger
    }

    async fn pass_gate(&self, caller: &Caller, purpose: Purpose) -> Result<Vec<String>> {
        if !purpose.waits_for_saves() {
            return Ok(Vec::new());
        }
        Ok(save_gate::pass(&self.ledger, caller).await?.into_iter().collect())
    }

    fn repository(&self, caller: &Caller) -> Option<Arc<Repository>> {
        let repository = Repository::at(git::top_folder(&caller.workspace().root())?);
        Some(self.repository.lock().insert(repository).clone())
    }
}

/// `None` if it was stopped.
async fn execute(
    caller: &Caller,
    command: Command,
    stop: &CancellationToken,
    live: impl FnMut(String),
) -> Option<Result<Finished>> {
    let rules = caller.rules();
    let mut launch = Launch::shell(&command.line, &rules.workspace.root());
    launch.sandbox = rules.sandbox.clone().filter(|_| command.purpose.is_confined());
    launch.input = command.stdin.map(String::into_bytes);
    if command.purpose == Purpose::Job {
        launch.live_bytes = Capture::USUAL_BYTES;
    }
    let finished = stop.run_until_cancelled(launch.run(command.timeout, live)).await;
    let purpose = command.purpose;
    match &finished {
        Some(Ok(finished)) => tracing::debug!(?purpose, "a command ended: {}", finished.exit),
        Some(Err(error)) => tracing::warn!(?purpose, "a command did not run: {error:#}"),
        None => tracing::debug!(?purpose, "a command was stopped"),
    }
    finished
}
