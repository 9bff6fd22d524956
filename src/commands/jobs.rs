//! Commands that go on beside the chat. A job outlives a turn that finishes, and not one that is
//! cancelled.

use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use tracing::Instrument;

use super::change_recorder::RecordedCommand;
use super::connections::Connections;
use super::status_log::{self, StatusLog};
use super::tasks::{Kind, Status, Tasks};
use crate::draft::working_copy::{CommandRun, RunEnd};
use crate::host::Level;
use crate::permissions::Caller;
use crate::process::{Exit, Running};

pub const LONGEST_JOB: Duration = Duration::from_secs(24 * 3600);

/// Those who follow a command to its end. Its changes go to the ledger, or to the draft.
pub(super) struct CommandObservers {
    pub recorded: Option<RecordedCommand>,
    pub draft_run: Option<Arc<CommandRun>>,
    pub statuses: Arc<StatusLog>,
    pub connections: Arc<Connections>,
}

impl CommandObservers {
    /// `exit` is `None` for a command that was stopped.
    pub fn run_end(&self, exit: Option<Exit>, running: &Running) -> RunEnd {
        let is_check = self.draft_run.as_ref().is_some_and(|run| run.is_check());
        let output = if is_check { running.printout.lock().whole() } else { Vec::new() };
        RunEnd { exit, result: self.statuses.result(exit), output, was_job: false }
    }
}

/// Makes a task of `running`, and returns its id. If there is no room for one, it is killed.
pub(super) fn adopt(
    tasks: &Arc<Tasks>,
    caller: &Caller,
    line: &str,
    mut running: Running,
    timeout: Duration,
    observers: CommandObservers,
) -> Result<usize> {
    let stop = caller.cancel.child_token();
    let id = tasks.add_with_output(Kind::Command, line, stop.clone(), running.printout.clone())?;
    let (tasks, caller) = (tasks.clone(), caller.clone());
    let work = async move {
        let printout = running.printout.clone();
        let print = |notes: Vec<String>| notes.iter().for_each(|it| printout.lock().add_line(it));
        // A server may never end, so its refused connections are told in its output.
        let telling = async {
            loop {
                observers.connections.until_news().await;
                print(observers.connections.take_notes());
            }
        };
        let whole = async {
            let running = async {
                let exit = running.wait(timeout, drop).await?;
                running.wait_for_leftovers().await.map(|()| exit)
            };
            tokio::select! { exit = running => exit, never = telling => never }
        };
        let draft_ended = observers
            .draft_run
            .as_ref()
            .map(|draft_run| draft_run.stop_job.clone())
            .unwrap_or_default();
        let ended = stop.run_until_cancelled(tokio::time::timeout(timeout, whole));
        let (status, report, exit) = match draft_ended.run_until_cancelled(ended).await {
            None => (Status::Stopped, "stopped with its draft".to_owned(), None),
            Some(None) => (Status::Stopped, "stopped".to_owned(), None),
            Some(Some(Ok(Err(error)))) => (Status::Failed, error.to_string(), None),
            Some(Some(Ok(Ok(exit @ Exit::Code(0))))) => {
                (Status::Completed, exit.to_string(), Some(exit))
            }
            Some(Some(Ok(Ok(exit)))) => (Status::Failed, exit.to_string(), Some(exit)),
            Some(Some(Err(_))) => {
                (Status::Failed, Exit::TimedOut.to_string(), Some(Exit::TimedOut))
            }
        };
        // A refusal often ends the job at once, before it has been told.
        print(observers.connections.take_final_notes());
        let end = RunEnd { was_job: true, ..observers.run_end(exit, &running) };
        let CommandObservers { recorded, draft_run, connections, .. } = observers;
        let hidden = status_log::note_on(&end.result.hidden_failures);
        if running.has_live_processes() {
            drop(running)
        } else {
            running.release()
        }
        if let Some(recorded) = recorded {
            recorded.end().await;
        }
        let mut notes = match draft_run {
            Some(draft_run) => draft_run.end(Some(end)).await,
            None => Vec::new(),
        };
        notes.extend(hidden.into_iter().chain(connections.take_all_notes()));
        caller.notice(Level::Info, format!("Background task {id} ended: {report}."));
        let ending = format!("{report}. TaskGet has its output. {}", notes.join(" "));
        tasks.end(id, status, ending.trim_end());
    };
    tokio::spawn(work.in_current_span());
    Ok(id)
}
