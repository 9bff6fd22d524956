use std::time::Duration;

use anyhow::{Result, ensure};
use async_trait::async_trait;
use schemars::JsonSchema;
use serde::Deserialize;

use super::{Intent, Output, Spec, Tool, ToolContext};
use crate::commands::{Command, Purpose, Ran};
use crate::host::Event;
use crate::os::{Exit, Finished, sandbox};
use crate::policy::Action;

const LONGEST_JOB: Duration = Duration::from_secs(24 * 3600);
const USUAL_SECONDS: f64 = 120.0;
const MAX_SECONDS: f64 = 3600.0;
/// Linux refuses a longer argument.
const MAX_COMMAND_BYTES: usize = 120 << 10;

pub struct Bash;

#[derive(Deserialize, JsonSchema)]
pub struct Input {
    command: String,
    /// Seconds, default 120
    timeout: Option<f64>,
    run_in_background: Option<bool>,
}

#[async_trait]
impl Tool for Bash {
    type Input = Input;

    fn spec(&self) -> Spec {
        Spec {
            name: "Bash".into(),
            description:
                "Run a command in a new shell in the workspace, with no terminal or stdin. Your edits are saved first."
                    .into(),
            boundary: "Asks unless provably read-only or allowed by a rule; `auto` mode confines it to the sandbox. Never runs on text older than the agent's edits. Gets no model keys. At most an hour; keeps the first and last 12 kB of output.",
            failure: "Reports the exit code. A timeout or cancel kills every process that it started.",
            audit: "the command",
            read_only: false,
        }
    }

    async fn intent(&self, input: &Input, _: &ToolContext) -> Result<Intent> {
        intent(&input.command)
    }

    async fn run(&self, input: Input, _: &Action, context: &ToolContext) -> Result<Output> {
        if input.run_in_background != Some(true) {
            return run_command(&input.command, None, input.timeout, context).await;
        }
        let (seconds, note) = within_limit(input.timeout, LONGEST_JOB.as_secs_f64());
        let timeout = seconds.map(Duration::from_secs_f64);
        let mut output = start_job(&input.command, timeout, context).await?;
        output.note(note);
        Ok(output)
    }
}

/// The timeout that counts, and a note if that is not the one that was asked for.
fn within_limit(seconds: Option<f64>, limit: f64) -> (Option<f64>, Option<String>) {
    let seconds = seconds.filter(|seconds| *seconds > 0.0);
    let note = format!("[The timeout was cut to the limit of {limit} s.]");
    (seconds.map(|seconds| seconds.min(limit)), (seconds > Some(limit)).then_some(note))
}

pub(super) fn intent(command: &str) -> Result<Intent> {
    ensure!(
        !command.trim().is_empty() && !command.contains('\0'),
        "the command is empty or holds a NUL"
    );
    ensure!(
        command.len() <= MAX_COMMAND_BYTES,
        "the command is longer than 120 KiB; write it to a script"
    );
    Ok(Intent { target: command.to_owned(), action: Action::Shell(command.to_owned()) })
}

/// Behind the save gate, and in the sandbox if there is one.
pub(super) async fn run_command(
    command: &str,
    stdin: Option<&str>,
    timeout: Option<f64>,
    context: &ToolContext,
) -> Result<Output> {
    let (seconds, note) = within_limit(timeout, MAX_SECONDS);
    let seconds = seconds.unwrap_or(USUAL_SECONDS);
    let rules = context.rules();
    let mut output = attempt(command, stdin, seconds, Purpose::Tool, context).await?;
    if output.failed && rules.sandbox.is_some() && sandbox::looks_blocked(&output.content.text) {
        match context.caller.permit(&Action::Unconfined(command.to_owned())).await {
            Ok(()) => {
                output = attempt(command, stdin, seconds, Purpose::Unconfined, context).await?;
                output.note(
                    "[The sandbox blocked it, so it ran again outside, with approval.]".to_owned(),
                );
            }
            Err(refusal) => output.note(format!(
                "[It ran in the sandbox, which may have blocked it. Running it outside: {refusal}]"
            )),
        }
    }
    output.note(note);
    Ok(output)
}

pub(super) async fn start_job(
    line: &str,
    timeout: Option<Duration>,
    context: &ToolContext,
) -> Result<Output> {
    let timeout = timeout.unwrap_or(LONGEST_JOB);
    let (id, notes) = context.runner.start_job(&context.caller, line, timeout).await?;
    let text = format!("Started task {id}. You will hear when it ends; TaskGet reads its output.");
    let mut output = Output::new(text, format!("task {id}"));
    notes.into_iter().for_each(|note| output.note(note));
    Ok(output)
}

async fn attempt(
    line: &str,
    stdin: Option<&str>,
    seconds: f64,
    purpose: Purpose,
    context: &ToolContext,
) -> Result<Output> {
    let timeout = Duration::from_secs_f64(seconds);
    let command =
        Command { line: line.to_owned(), stdin: stdin.map(str::to_owned), timeout, purpose };
    // A sub-agent's calls are not on show.
    let events = context.caller.agent.is_none().then(|| context.caller.events.clone());
    let call_id = context.call_id.clone();
    let show = move |text| {
        if let Some(events) = &events {
            events.emit(Event::ToolOutput { call_id: call_id.clone(), text });
        }
    };
    let Ran { finished, notes } = context.runner.run(&context.caller, command, show).await?;
    let Finished { exit, output: text, is_cut, left_running } = finished;

    let mut output =
        Output { failed: exit != Exit::Code(0), ..Output::new(text, exit.to_string()) };
    output.note(match exit {
        Exit::TimedOut => format!("[timed out after {seconds} s; all its processes were killed]"),
        _ => format!("[{exit}]"),
    });
    if is_cut {
        output.note("[To see all of it, redirect it to a file and use Read or Grep.]".to_owned());
    }
    if left_running {
        output
            .note("[A process that it started is still running, until bufmate exits.]".to_owned());
    }
    notes.into_iter().for_each(|note| output.note(note));
    Ok(output)
}
