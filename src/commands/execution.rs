//! Starts a command's process, and waits until it ends or becomes a job.

use std::sync::Arc;

use anyhow::Result;

use super::command::{Command, OnTimeout, Purpose, Ran};
use super::jobs::{self, CommandObservers, LONGEST_JOB};
use super::tasks::Tasks;
use super::{git_calls, status_log};
use crate::draft::working_copy::RunEnd;
use crate::permissions::Caller;
use crate::policy::ShellAnalysis;
use crate::process::{Exit, Finished, Launch, Printout, Running, login_path};

/// Starts the command's process. Returns it with a note for the model, if there is one.
pub(super) async fn start(
    caller: &Caller,
    command: &Command,
    analysis: &ShellAnalysis,
    CommandObservers { draft_run, statuses, connections, .. }: &CommandObservers,
) -> Result<(Running, Option<String>)> {
    let rules = caller.rules();
    let folder = command.folder.clone().unwrap_or_else(|| rules.workspace.root());
    let mut launch = Launch::shell(statuses.rewritten_line().unwrap_or(&command.line), &folder);
    launch.mount = draft_run.as_ref().map(|draft_run| draft_run.mount.clone());
    launch.input = command.stdin.clone().map(String::into_bytes);
    let mut note = None;
    if command.purpose.is_models_own() {
        (launch.environment, note) = git_calls::safeguards(analysis).await?;
    }
    launch.environment.extend(login_path::variable().await);
    if let Some(sandbox) = rules.sandbox.as_ref().filter(|_| command.purpose.is_confined()) {
        let sandbox = sandbox.with_gate(connections.clone()).await?;
        let starts_clean = draft_run.as_ref().is_some_and(|run| run.needs_empty_tmp());
        launch.sandbox = Some(if starts_clean { sandbox.with_empty_tmp()? } else { sandbox });
    }
    let temp_dir = command.purpose.is_watched().then(|| rules.shared_sandbox.temp_dir.clone());
    Ok((launch.start(Printout::new(temp_dir))?, note))
}

/// Also returns how the command ended, unless it goes on as a job.
pub(super) async fn execute(
    tasks: &Arc<Tasks>,
    caller: &Caller,
    command: Command,
    analysis: &ShellAnalysis,
    observers: CommandObservers,
    mut live: impl FnMut(String),
) -> Result<(Ran, Option<RunEnd>)> {
    let (mut running, note) = start(caller, &command, analysis, &observers).await?;
    let mut notes = Vec::from_iter(note);
    let mut exit = running.wait(command.timeout, &mut live).await?;
    // The time that the user takes to answer about a host is not the command's.
    while exit == Exit::TimedOut
        && let asked = observers.connections.take_time_asked().await
        && !asked.is_zero()
    {
        exit = running.wait(asked.min(command.timeout), &mut live).await?;
    }
    let may_become_job = exit != Exit::TimedOut || command.overrun == OnTimeout::BecomeJob;
    let becomes_job =
        command.purpose.is_models_own() && may_become_job && running.has_live_processes();
    let connections = &observers.connections;
    // As part of the output, these also reach the user, and a check's last lines.
    for note in if becomes_job { connections.take_notes() } else { connections.take_final_notes() }
    {
        running.printout.lock().add_line(&note);
    }
    let socket_events = connections.events();
    let end = observers.run_end(Some(exit), &running);
    let hidden_failures = end.result.hidden_failures.clone();
    notes.extend(status_log::note_on(&hidden_failures));
    if !becomes_job {
        if matches!(command.purpose, Purpose::DraftCheck(_)) && running.has_live_processes() {
            // Dropping it ends what the check left in the background, which nobody could stop later.
            let (output, rest) = running.printout.lock().finish();
            let finished = Finished { exit, output, rest };
            return Ok((
                Ran { finished, job: None, hidden_failures, socket_events, notes },
                Some(end),
            ));
        }
        let finished = running.finish().await;
        return Ok((Ran { finished, job: None, hidden_failures, socket_events, notes }, Some(end)));
    }
    let (output, rest) = running.printout.lock().take();
    let job = jobs::adopt(tasks, caller, &command.line, running, LONGEST_JOB, observers);
    if let Err(error) = &job {
        notes.push(format!("[What was still running has been killed: {error:#}.]"));
    }
    let (finished, end) = (Finished { exit, output, rest }, job.is_err().then_some(end));
    Ok((Ran { finished, job: job.ok(), hidden_failures, socket_events, notes }, end))
}
