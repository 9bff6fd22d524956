//! The user's `check_command`, and what an edit adds to its output.

use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result, bail};

use super::findings::{TIMEOUT, added};
use super::{Command, Purpose, Runner};
use crate::permissions::Caller;
use crate::process::{Exit, Finished};
use crate::text::display::{clip, head_and_tail};

const CHECK_TIMEOUT: Duration = Duration::from_secs(120);
const MAX_NEW_OUTPUT_BYTES: usize = 4000;

/// The check command's output for the files as they are now.
pub(super) async fn baseline(runner: &Runner, caller: &Caller) -> Result<String> {
    let last_check = runner.last_check.lock().clone();
    match last_check {
        Some(output) => Ok(output),
        None => Ok(run(runner, caller, Purpose::AutomaticCheck).await?.output),
    }
}

/// A note for the model on what has been added to the output `before`.
pub(super) async fn report(runner: &Runner, caller: &Caller, before: &str) -> Result<String> {
    let workspace = caller.workspace();
    // Any unsaved edit counts, since the check would pass without it.
    let unsaved = || -> Vec<PathBuf> {
        let known = runner.ledger().unsaved_files().into_iter().map(|file| file.path);
        known.chain(workspace.documents.unreported_edits()).collect()
    };
    let is_visible = || workspace.draft().is_some() || unsaved().is_empty();
    if !workspace.documents.within(TIMEOUT, is_visible).await {
        bail!(
            "the check command needs the file saved: {}; the Diagnostics tool waits for that",
            workspace.display_all(&unsaved())
        );
    }
    let check = run(runner, caller, Purpose::AutomaticCheck).await?;
    // Line numbers move with the edit.
    let without_numbers = |line: &&str| line.replace(|c: char| c.is_ascii_digit(), "");
    let new = added(before.lines(), check.output.lines(), without_numbers);
    let has_new_warning = new.iter().any(|line| line.to_lowercase().contains("warning"));
    Ok(match check.exit {
        Exit::Code(0) if !has_new_warning => "Check: passes.".to_owned(),
        exit if new.is_empty() => format!("Check: fails as it did before the edit ({exit})."),
        exit => {
            let output = new.join("\n");
            let shown = head_and_tail(&output, MAX_NEW_OUTPUT_BYTES);
            format!("Check: {exit}, with this new output:\n{shown}")
        }
    })
}

pub async fn run(runner: &Runner, caller: &Caller, purpose: Purpose) -> Result<Finished> {
    let settings = &caller.rules().settings;
    let line = settings.check_command.as_ref().context("no `check_command` is set")?;
    let folder = caller.workspace().above_root(settings.check_levels_up);
    let command = Command { folder, ..Command::new(line, CHECK_TIMEOUT, purpose) };
    let check = runner.run(caller, command, drop).await?.finished;
    match check.exit {
        Exit::TimedOut => bail!("the check command timed out"),
        Exit::Code(126 | 127) => {
            bail!("the check command does not start: {}", clip(check.output.trim(), 200))
        }
        _ => *runner.last_check.lock() = Some(check.output.clone()),
    }
    Ok(check)
}
