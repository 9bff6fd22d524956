//! The errors that an edit introduced, from the editor's other language servers or the check command.
//! Not hearing in time is unknown, and never clean.

use std::collections::HashMap;
use std::hash::Hash;
use std::path::Path;
use std::time::Duration;

use anyhow::{Result, bail};

use super::Call;
use crate::host::{Diagnostic, Diagnostics};
use crate::os::{Exit, Finished, Launch};
use crate::text::display::{clip, head_and_tail};
use crate::workspace::buffers::DiskState;

pub const PATIENCE: Duration = Duration::from_secs(3);
const CHECK_TIMEOUT: Duration = Duration::from_secs(120);
const MAX_LISTED: usize = 30;

pub enum Baseline {
    Editor(Diagnostics),
    Command(String),
    Unavailable(String),
    NoSource,
}

impl Baseline {
    pub async fn before_edit(call: &Call, path: &Path) -> Self {
        let baseline = if call.workspace.abilities().forwards_diagnostics
            && call.workspace.editor_for(path).is_some()
        {
            forwarded(call, Some(path), Duration::ZERO).await.map(Baseline::Editor)
        } else if call.session.rules().settings.check_command.is_none() {
            Ok(Baseline::NoSource)
        } else {
            let known = call.session.last_check.lock().clone();
            match known {
                Some(output) => Ok(Baseline::Command(output)),
                None => run_check(call).await.map(|check| Baseline::Command(check.output)),
            }
        };
        baseline.unwrap_or_else(|error| Baseline::Unavailable(format!("{error:#}")))
    }

    pub async fn report(self, call: &Call, path: &Path) -> Option<String> {
        let report = match self {
            Baseline::NoSource => return None,
            Baseline::Unavailable(why) => Err(anyhow::anyhow!(why)),
            Baseline::Editor(before) => from_editor(call, path, before).await,
            Baseline::Command(before) => from_command(call, path, &before).await,
        };
        Some(report.unwrap_or_else(|why| format!("Diagnostics: unknown ({why:#}).")))
    }
}

async fn from_editor(call: &Call, path: &Path, before: Diagnostics) -> Result<String> {
    let after = forwarded(call, Some(path), PATIENCE).await?;
    let is_problem = |item: &&Diagnostic| matches!(item.severity, "error" | "warning");
    let new = added(before.items.iter(), after.items.iter().filter(is_problem), |item| {
        (item.path.clone(), item.message.clone())
    });
    match (new.is_empty(), after.fresh) {
        (true, true) => Ok("Diagnostics: none new.".to_owned()),
        (true, false) => bail!("no language server reported in time"),
        (false, _) if before.fresh => Ok(format!("New diagnostics:\n{}", list(call, new))),
        (false, _) => {
            Ok(format!("New diagnostics (some may predate the edit):\n{}", list(call, new)))
        }
    }
}

async fn from_command(call: &Call, path: &Path, before: &str) -> Result<String> {
    let buffers = &call.workspace.buffers;
    let on_disk = || matches!(buffers.disk_state(path), None | Some(DiskState::Saved));
    if tokio::time::timeout(PATIENCE, buffers.until(on_disk)).await.is_err() {
        bail!("the check command needs the file saved; the Diagnostics tool waits for that");
    }
    let check = run_check(call).await?;
    // Line numbers move with the edit.
    let new = added(before.lines(), check.output.lines(), |line| {
        line.replace(|c: char| c.is_ascii_digit(), "")
    });
    Ok(match (check.exit, new.is_empty()) {
        (Exit::Code(0), _) if !new.iter().any(|line| line.to_lowercase().contains("warning")) => {
            "Check: passes.".to_owned()
        }
        (exit, true) => format!("Check: fails as it did before the edit ({exit})."),
        (exit, false) => format!(
            "Check: {exit}, with this new output:\n{}",
            head_and_tail(&new.join("\n"), 4000)
        ),
    })
}

/// The items of `after` that `before` has no counterpart for.
fn added<T, K: Eq + Hash>(
    before: impl Iterator<Item = T>,
    after: impl Iterator<Item = T>,
    key: impl Fn(&T) -> K,
) -> Vec<T> {
    let mut unmatched: HashMap<K, usize> = HashMap::new();
    before.for_each(|item| *unmatched.entry(key(&item)).or_default() += 1);
    after
        .filter(|item| {
            unmatched.get_mut(&key(item)).filter(|left| **left > 0).map(|left| *left -= 1).is_none()
        })
        .collect()
}

pub async fn forwarded(
    call: &Call,
    path: Option<&Path>,
    patience: Duration,
) -> Result<Diagnostics> {
    let Some(editor) = call.workspace.editor() else { bail!("no editor is attached") };
    let mut found = call.workspace.in_time(editor.diagnostics(path, patience)).await?;
    let rules = call.session.rules();
    found.items.retain(|item| rules.policy.may_show(&item.path, true));
    Ok(found)
}

pub async fn run_check(call: &Call) -> Result<Finished> {
    let rules = call.session.rules();
    let Some(command) = &rules.settings.check_command else { bail!("no `check_command` is set") };
    let launch =
        Launch { sandbox: rules.sandbox.clone(), ..Launch::shell(command, &call.workspace.root()) };
    let check = launch.run(CHECK_TIMEOUT, drop).await?;
    match check.exit {
        Exit::TimedOut => bail!("the check command timed out"),
        Exit::Code(126 | 127) => {
            bail!("the check command does not start: {}", clip(check.output.trim(), 200))
        }
        _ => *call.session.last_check.lock() = Some(check.output.clone()),
    }
    Ok(check)
}

pub fn list(call: &Call, items: Vec<&Diagnostic>) -> String {
    let line = |item: &&Diagnostic| {
        format!(
            "{}:{}: {}: {}",
            call.workspace.display(&item.path),
            item.line,
            item.severity,
            clip(&item.message, 500)
        )
    };
    let more = items
        .len()
        .checked_sub(MAX_LISTED)
        .filter(|more| *more > 0)
        .map(|more| format!("[{more} more]"));
    items.iter().take(MAX_LISTED).map(line).chain(more).collect::<Vec<_>>().join("\n")
}
