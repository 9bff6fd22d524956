//! Commands that go on beside the chat. A job outlives a turn that finishes, and not one that is
//! cancelled.

use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use tracing::Instrument;

use super::change_recorder::RecordedCommand;
use super::tasks::{Kind, Status, Tasks};
use crate::draft::working_copy::{CommandRun, RunEnd};
use crate::host::Level;
use crate::permissions::Caller;
use crate::process::{Exit, Running};

pub const LONGEST_JOB: Duration = Duration::from_secs(24 * 3600);

/// Where a command's changes go: to the ledger, or to the draft.
pub(super) struct ChangeDestination {
    pub recorded: Option<RecordedCommand>,
    pub draft_run: Option<Arc<CommandRun>>,
}

/// Makes a task of `running`, and returns its id. If there is no room for one, it is killed.
pub(super) fn adopt(
    tasks: &Arc<Tasks>,
    caller: &Caller,
    line: &str,
    mut running: Running,
    timeout: Duration,
    ChangeDestination { recorded, draft_run }: ChangeDestination,
) -> Result<usize> {
    let stop = caller.cancel.child_token();
    let id = tasks.add_with_output(Kind::Command, line, stop.clone(), running.printout.clone())?;
    let (tasks, caller) = (tasks.clone(), caller.clone());
    let work = async move {
        let whole = async {
            let exit = running.wait(timeout, drop).await?;
            running.wait_for_leftovers().await.map(|()| exit)
        };
        let draft_ended =
            draft_run.as_ref().map(|draft_run| draft_run.stop_job.clone()).unwrap_or_default();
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
        if running.has_live_processes() {
            drop(running)
        } else {
            running.release()
        }
        if let Some(recorded) = recorded {
            recorded.end().await;
        }
        let notes = match draft_run {
            Some(draft_run) => draft_run.end(RunEnd::JobEnded(exit)).await,
            None => Vec::new(),
        };
        caller.notice(Level::Info, format!("Background task {id} ended: {report}."));
        let ending = format!("{report}. TaskGet has its output. {}", notes.join(" "));
        tasks.end(id, status, ending.trim_end());
    };
    tokio::spawn(work.in_current_span());
    Ok(id)
}
