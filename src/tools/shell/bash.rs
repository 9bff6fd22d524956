use std::time::Duration;

use anyhow::{Result, bail, ensure};
use async_trait::async_trait;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Map, Value};

use super::running::{self, MAX_SECONDS, within_limit};
use crate::commands::{Command, LONGEST_JOB, OnTimeout, Purpose, git_calls};
use crate::policy::{Action, Shell, shell_quote};
use crate::text::patch;
use crate::tools::framework::arguments;
use crate::tools::{Output, PlannedAction, Spec, Tool, ToolContext};

/// A `timeout` this large is taken as milliseconds, which other agents use. As seconds it would be
/// hours.
const SURELY_MILLISECONDS: f64 = 10_000.0;
/// Linux refuses a longer argument.
const MAX_COMMAND_BYTES: usize = 120 << 10;

pub struct Bash;

#[derive(Deserialize, JsonSchema)]
pub struct Input {
    command: String,
    workdir: Option<String>,
    /// Seconds until it is killed. With none, a slow command goes on in the background
    timeout: Option<f64>,
    run_in_background: Option<bool>,
    #[schemars(extend("unlisted" = true))]
    unsandboxed: Option<bool>,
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
            boundary: "Asks unless provably read-only or allowed by a rule; `auto` and `draft` mode confine it to the sandbox. `unsandboxed` asks to leave that, in a draft only after it is accepted. Never runs on text older than the agent's edits. Gets your login shell's `PATH`, and no model keys. Shows the first and last 12 kB of output, and keeps all of it in a file.",
            failure: "Reports the exit code, and any limit of the sandbox that it met. Its `timeout` or a cancel kills every process that it started. Past `bash_timeout`, or with something left in the background, it goes on as a job.",
            audit: "the command, after a `cd` if it has a `workdir`",
            read_only: false,
        }
    }

    /// Codex gives a command as a list of words, and a timeout in milliseconds.
    fn translate(&self, input: &mut Map<String, Value>) {
        for value in input.values_mut() {
            let words =
                value.as_array().and_then(|words| words.iter().map(Value::as_str).collect());
            if let Some(words) = words {
                *value = command_line(words).into();
            }
        }
        if let Some(given) = arguments::take(input, "timeout_ms") {
            let milliseconds =
                arguments::coerce(&given, "number").and_then(|number| number.as_f64());
            input
                .entry("timeout")
                .or_insert(milliseconds.map_or(given, |time| (time / 1000.0).into()));
        }
        if let Some(wish) = arguments::take(input, "sandbox_permissions") {
            input.entry("unsandboxed").or_insert((wish != "use_default").into());
        }
        input.retain(|name, value| match name.as_str() {
            "tty" => *value != false,
            "shell" => !value.as_str().is_some_and(is_shell),
            _ => true,
        });
    }

    async fn plan_action(&self, input: &Input, context: &ToolContext) -> Result<PlannedAction> {
        if input.command.trim_start().starts_with("apply_patch")
            && input.command.contains(patch::START)
        {
            bail!("Nothing was done: apply_patch is no program here. Give the patch to ApplyPatch");
        }
        plan_action(&input.command, input.workdir.as_deref(), context).await
    }

    async fn run(&self, input: Input, action: &Action, context: &ToolContext) -> Result<Output> {
        let Action::Shell(shell) = action else { bail!("the call was not judged as a command") };
        let rules = context.rules();
        let leaves = input.unsandboxed == Some(true) && rules.sandbox.is_some();
        if leaves && rules.runs_in_draft() {
            let folder = shell.folder.as_ref().map(|folder| folder.target.real.clone());
            let command = Command {
                folder,
                ..Command::new(&shell.line, Duration::ZERO, Purpose::Unconfined)
            };
            let why = "nothing runs outside the sandbox in a draft".to_owned();
            let note = running::postpone(&command, why, context)?;
            return Ok(Output { failed: true, ..Output::new(note, "put off") });
        }
        if leaves {
            context.caller.permit(&Action::Unconfined(shell.shown())).await?;
        }
        let is_job = input.run_in_background == Some(true);
        let limit = if is_job { LONGEST_JOB.as_secs_f64() } else { MAX_SECONDS };
        let (timeout, note) = match input.timeout {
            Some(given @ SURELY_MILLISECONDS..) if !is_job => {
                let (timeout, note) = within_limit(Some(given / 1000.0), limit);
                (
                    timeout,
                    note.or(Some(format!(
                        "[`timeout` counts seconds. {given} was taken for milliseconds.]"
                    ))),
                )
            }
            given => within_limit(given, limit),
        };
        let command = |usual: Duration, purpose| Command {
            folder: shell.folder.as_ref().map(|folder| folder.target.real.clone()),
            overrun: if timeout.is_some() { OnTimeout::Kill } else { OnTimeout::BecomeJob },
            ..Command::new(&shell.line, timeout.unwrap_or(usual), purpose)
        };
        let mut output = if is_job {
            let purpose = if leaves { Purpose::UnconfinedJob } else { Purpose::Job };
            running::start_job(command(LONGEST_JOB, purpose), context).await?
        } else {
            let purpose = if leaves { Purpose::Unconfined } else { Purpose::Tool };
            running::run(command(rules.settings.bash_timeout, purpose), &shell.shown(), context)
                .await?
        };
        output.note(note);
        Ok(output)
    }
}

pub async fn plan_action(
    line: &str,
    workdir: Option<&str>,
    context: &ToolContext,
) -> Result<PlannedAction> {
    ensure!(!line.trim().is_empty() && !line.contains('\0'), "the command is empty or holds a NUL");
    ensure!(
        line.len() <= MAX_COMMAND_BYTES,
        "the command is longer than 120 KiB; write it to a script"
    );
    let mut shell = Shell::from(line);
    if let Some(name) = workdir.filter(|name| !name.is_empty()) {
        let target = context.caller.target(name)?;
        ensure!(
            context.workspace.is_folder(&target.real),
            "Nothing was done: the workdir {name} is no folder"
        );
        let name = shell_quote(&context.workspace.display(&target.real));
        let is_elsewhere = target.real != context.workspace.root();
        shell.folder = is_elsewhere.then_some(crate::policy::Workdir { target, name });
    }
    let folder = shell.folder.as_ref().map(|folder| folder.target.real.as_path());
    shell.git = git_calls::facts(&context.rules().policy, line, folder).await;
    Ok(PlannedAction { target: shell.shown(), action: Action::Shell(shell) })
}

/// The patch of a call that does nothing but run `apply_patch`, as Codex's models write it.
pub fn patch_in(input: &Value) -> Option<String> {
    let mut arguments = input.as_object()?.iter().filter(|(name, _)| {
        !arguments::is_remark(name) && !name.starts_with("timeout") && *name != "workdir"
    });
    let (_, command) = arguments
        .find(|(_, value)| **value != ".")
        .filter(|_| arguments.all(|(_, it)| *it == "."))?;
    let mut folder = std::path::PathBuf::from(
        input["workdir"].as_str().filter(|it| *it != ".").unwrap_or_default(),
    );
    let patch = match command.as_array().map(Vec::as_slice) {
        Some([program, patch]) => patch.as_str().filter(|_| program == "apply_patch")?,
        _ => {
            let (mut first, rest) = command.as_str()?.trim().split_once('\n')?;
            if let Some((name, after)) =
                first.strip_prefix("cd ").and_then(|it| it.split_once("&&"))
            {
                let name = name.trim().trim_matches(['\'', '"']);
                folder.push(Some(name).filter(|it| !it.contains(['$', '`', ';', '*', '\\']))?);
                first = after.trim_start();
            }
            let end = first.strip_prefix("apply_patch <<")?.trim().trim_matches(['\'', '"']);
            rest.strip_suffix(end).filter(|patch| patch.trim_end().ends_with(patch::END))?
        }
    };
    Some(patch::in_folder(patch, folder.to_str()?))
}

fn command_line(words: Vec<&str>) -> String {
    match words[..] {
        [shell, "-c" | "-lc", line] if is_shell(shell) => line.to_owned(),
        [line] => line.to_owned(),
        _ => words.into_iter().map(shell_quote).collect::<Vec<_>>().join(" "),
    }
}

fn is_shell(program: &str) -> bool {
    matches!(program.rsplit('/').next(), Some("bash" | "sh"))
}
