use std::time::Duration;

use anyhow::{Result, ensure};
use async_trait::async_trait;
use schemars::JsonSchema;
use serde::Deserialize;

use super::{Intent, Spec, Tool};
use crate::os::sandbox::{self, Sandbox};
use crate::os::{Exit, Finished, Launch};
use crate::policy::Action;
use crate::session::{Call, Output};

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

    async fn intent(&self, input: &Input, _: &Call) -> Result<Intent> {
        intent(&input.command)
    }

    async fn run(&self, input: Input, _: &Action, call: &Call) -> Result<Output> {
        let seconds =
            input.timeout.filter(|seconds| *seconds > 0.0).map(|seconds| seconds.min(MAX_SECONDS));
        if input.run_in_background == Some(true) {
            return call
                .start_in_background(&input.command, seconds.map(Duration::from_secs_f64))
                .await;
        }
        run_command(&input.command, None, seconds, call).await
    }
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
    call: &Call,
) -> Result<Output> {
    let seconds =
        timeout.filter(|seconds| *seconds > 0.0).unwrap_or(USUAL_SECONDS).min(MAX_SECONDS);
    let rules = call.session.rules();
    let mut output = attempt(command, stdin, seconds, rules.sandbox.clone(), call).await?;
    if output.failed && rules.sandbox.is_some() && sandbox::looks_blocked(&output.content.text) {
        match call.permit(&Action::Unconfined(command.to_owned())).await {
            Ok(()) => {
                output = attempt(command, stdin, seconds, None, call).await?;
                output.note(
                    "[The sandbox blocked it, so it ran again outside, with approval.]".to_owned(),
                );
            }
            Err(refusal) => output.note(format!(
                "[It ran in the sandbox, which may have blocked it. Running it outside: {refusal}]"
            )),
        }
    }
    Ok(output)
}

async fn attempt(
    command: &str,
    stdin: Option<&str>,
    seconds: f64,
    sandbox: Option<Sandbox>,
    call: &Call,
) -> Result<Output> {
    let unsaved = call.pass_save_gate().await?;
    let watched = !call.session.rules().policy.is_read_only(command);
    let before = if watched { Some(call.snapshot().await) } else { None };

    let launch = Launch {
        sandbox,
        input: stdin.map(Vec::from),
        ..Launch::shell(command, &call.workspace.root())
    };
    let finished = tokio::select! {
        biased;
        () = call.cancel.cancelled() => None,
        finished = launch.run(Duration::from_secs_f64(seconds), |text| call.live_output(text)) => Some(finished?),
    };
    // Also after a cancel: what a stopped command changed is part of the turn.
    if let Some(before) = before {
        call.record_changes_since(before).await;
    }
    let Finished { exit, output: text, left_running } = finished
        .ok_or_else(|| anyhow::anyhow!("Cancelled by the user; the command was killed."))?;

    let is_cut = text.contains(" bytes left out …]\n");
    let mut output =
        Output { failed: exit != Exit::Code(0), ..Output::new(text, exit.to_string()) };
    output.note(match exit {
        Exit::TimedOut => format!("[timed out after {seconds} s; all its processes were killed]"),
        _ => format!("[{exit}]"),
    });
    output.note(
        is_cut
            .then(|| "[To see all of it, redirect it to a file and use Read or Grep.]".to_owned()),
    );
    output.note(
        left_running.then(|| {
            "[A process that it started is still running, until bufmate exits.]".to_owned()
        }),
    );
    output.note(unsaved);
    output.note(call.reload_changed_buffers().await);
    Ok(output)
}
