//! Runs a tool's command, and tells the model the truth about it.

use std::time::Duration;

use anyhow::Result;

use crate::commands::tasks::Kind;
use crate::commands::{Command, Purpose, Ran};
use crate::config::secrets;
use crate::draft::{Postponed, working_copy};
use crate::host::Event;
use crate::policy::Action;
use crate::process::{Exit, Finished};
use crate::sandbox::network::gate::SocketEvent;
use crate::sandbox::{Limit, Limits, WorkingCopyKind};
use crate::text::display::one_line;
use crate::tools::framework::context::ToolContext;
use crate::tools::framework::output::Output;

const KEPT_IF_STOPPED_BYTES: usize = 1800;
pub const MAX_SECONDS: f64 = 3600.0;

/// The timeout that counts, and a note if that is not the one that was asked for.
pub fn within_limit(seconds: Option<f64>, limit: f64) -> (Option<Duration>, Option<String>) {
    let seconds = seconds.filter(|seconds| *seconds > 0.0);
    let note = format!("[The timeout was cut to the limit of {limit} s. It counts seconds.]");
    let timeout = seconds.map(|seconds| Duration::from_secs_f64(seconds.min(limit)));
    (timeout, (seconds > Some(limit)).then_some(note))
}

/// Runs a tool's command. If it fails at a limit of the sandbox, outside a draft, asks to run it
/// again unconfined. `shown` is the command as that question shows it.
pub async fn run(command: Command, shown: &str, context: &ToolContext) -> Result<Output> {
    let (rules, has_jobs) = (context.rules(), context.tasks.has_running(Kind::Command));
    let (mut output, printed, socket_events) = attempt(command.clone(), context).await?;
    let sandbox = rules.sandbox.as_ref().filter(|_| command.purpose == Purpose::Tool);
    if has_jobs
        && sandbox.is_some_and(|sandbox| sandbox.limits().hide_processes_from(&command.line))
    {
        output.note("[In the sandbox a command sees only its own processes, and not the jobs that are running. TaskList lists those, and TaskStop ends one.]".to_owned());
    }
    let limit = sandbox.and_then(|sandbox| {
        let hides_project =
            rules.runs_in_draft() && sandbox.working_copy() == Ok(WorkingCopyKind::RelocatedCopy);
        Limits { hides_project, ..sandbox.limits() }.met_by(&socket_events, &printed)
    });
    // A command that only reads may just be showing such words.
    let limit = limit.filter(|limit| {
        *limit == Limit::Original && output.failed || !rules.policy.is_read_only(&command.line)
    });
    if rules.runs_in_draft() {
        output.note(working_copy::limit_of_overlay(&printed).filter(|_| output.failed));
        if let Some(limit) = limit {
            let why = format!("in a draft, {}", limit.explanation());
            let note = match output.failed && limit != Limit::Original {
                true => postpone(&command, why, context)?,
                false => format!("[It ran in the sandbox, where {}.]", limit.explanation()),
            };
            output.note(note);
        }
        return Ok(output);
    }
    let Some(limit) = limit else { return Ok(output) };
    let limit = format!("It ran in the sandbox, where {}.", limit.explanation());
    if !output.failed {
        output.note(format!("[{limit} With unsandboxed=true, Bash asks the user to run outside.]"));
        return Ok(output);
    }
    match context.caller.permit(&Action::Unconfined(shown.to_owned())).await {
        Ok(()) => {
            (output, ..) =
                attempt(Command { purpose: Purpose::Unconfined, ..command }, context).await?;
            output.note(
                "[The sandbox blocked it, so it ran again outside, with approval.]".to_owned(),
            );
        }
        Err(refusal) => output.note(format!("[{limit} Running it outside: {refusal}]")),
    }
    Ok(output)
}

/// Keeps a command that cannot do its work in a draft for after it. Returns a note for the model.
pub fn postpone(command: &Command, why: String, context: &ToolContext) -> Result<String> {
    context.caller.question_for(&Action::Unconfined(command.line.clone()))?;
    // A postponed command does not store stdin, so a command that has any cannot be postponed.
    if command.stdin.is_some() {
        return Ok(format!("[Not done: {why}.]"));
    }
    let note = working_copy::postponed_note(&why);
    let command = Postponed {
        line: command.line.clone(),
        folder: command.folder.clone(),
        why,
        history: None,
        is_install: false,
    };
    context.runner.working_copy.draft.update_log(|log| log.postpone(command)).map(|()| note)
}

pub async fn start_job(command: Command, context: &ToolContext) -> Result<Output> {
    let is_confined = command.purpose == Purpose::Job;
    let (id, notes) = context.runner.start_job(&context.caller, command).await?;
    let text = format!("Started task {id}. You will hear when it ends; TaskGet reads its output.");
    let mut output = Output::new(text, format!("task {id}"));
    notes.into_iter().for_each(|note| output.note(note));
    if let Some(sandbox) = context.rules().sandbox.as_ref().filter(|_| is_confined) {
        let limit = sandbox.limits().on_servers();
        output.note(limit.map(|limit| format!("[In the sandbox, {}.]", limit.explanation())));
    }
    Ok(output)
}

/// Runs the command once. Returns the tool's result, the command's output without our notes, and what
/// the sandbox saw of its sockets.
async fn attempt(
    command: Command,
    context: &ToolContext,
) -> Result<(Output, String, Vec<SocketEvent>)> {
    let seconds = command.timeout.as_secs_f64();
    // A sub-agent's calls are not on show.
    let events = context.caller.agent.is_none().then(|| context.caller.events.clone());
    let (call_id, so_far) = (context.call_id.clone(), context.printed.clone());
    let show = move |text: String| {
        let kept = &mut *so_far.lock();
        *kept = secrets::mask(&(std::mem::take(kept) + &text)).into_owned();
        kept.drain(..kept.ceil_char_boundary(kept.len().saturating_sub(KEPT_IF_STOPPED_BYTES)));
        if let Some(events) = &events {
            events.emit(Event::ToolOutput { call_id: call_id.clone(), text });
        }
    };
    let Ran { finished, job, hidden_failures, socket_events, notes } =
        context.runner.run(&context.caller, command, show).await?;
    let Finished { exit, output: printed, rest } = finished;

    let mut output = Output::new(printed.clone(), exit.to_string());
    output.failed = exit != Exit::Code(0);
    if let Some(check) = hidden_failures.iter().find(|it| it.is_check).filter(|_| !output.failed) {
        output.failed = true;
        output.summary += &format!(", but `{}` failed", one_line(&check.command, 60));
    }
    match (exit, job) {
        (Exit::TimedOut, Some(id)) => {
            (output.failed, output.summary) = (false, format!("goes on as task {id}"));
            output.note(format!(
                "[It has not ended after {seconds} s, and goes on as task {id}. TaskGet with `wait` \
                 waits for it and reads the rest; TaskStop ends it.]"
            ));
        }
        (Exit::TimedOut, None) => output.note(format!(
            "[timed out after {seconds} s; all its processes were killed. To wait longer, give Bash \
             a larger `timeout` in seconds, or none, or use run_in_background.]"
        )),
        (_, None) => output.note(format!("[{exit}]")),
        (_, Some(id)) => output.note(format!(
            "[{exit}]\n[A process that it started is still running, as task {id}. TaskGet reads its \
             output; TaskStop ends it.]"
        )),
    }
    rest.into_iter().chain(notes).for_each(|note| output.note(note));
    Ok((output, printed, socket_events))
}
