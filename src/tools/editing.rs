//! Proposes a tool's changes, and tells the model the truth about them.

use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use futures::future::join_all;

use super::context::ToolContext;
use super::output::Output;
use crate::changes::batch::{self, Done, Step};
use crate::changes::proposal::{self, Outcome};
use crate::commands::checks::Baseline;
use crate::policy::{Action, Target};
use crate::text::diff;
use crate::text::display::{clip, counted, fenced};
use crate::workspace::Edit;

const MAX_DIFF_BYTES: usize = 4000;

/// `action` is the write that the rules judge.
pub(super) async fn apply(edit: Edit, action: &Action, context: &ToolContext) -> Result<Output> {
    let ToolContext { caller, ledger, runner, .. } = context;
    let path = edit.path.clone();
    let baseline = Baseline::before_edit(runner, caller, &path).await;
    let outcome = proposal::propose(ledger, caller, edit, action).await?;
    let mut output = describe_edit(&path, outcome, context);
    if !output.failed {
        output.note(baseline.report(runner, caller, &path).await);
    }
    Ok(output)
}

/// Lands all of the steps, or says exactly which.
pub(super) async fn apply_all(mut steps: Vec<Step>, context: &ToolContext) -> Result<Output> {
    let ToolContext { caller, ledger, runner, .. } = context;
    let is_lone = steps.len() == 1;
    if let Some(Step::Edit { edit, action }) =
        steps.pop_if(|step| is_lone && matches!(step, Step::Edit { .. }))
    {
        return apply(edit, &action, context).await;
    }
    let mut baselines = Vec::new();
    for (before, after) in checked_files(&steps, context) {
        baselines.push((Baseline::before_edit(runner, caller, &before).await, after));
    }
    let report = batch::propose(ledger, caller, steps).await?;

    let mut all = Output { summary: counted(report.done.len(), "change"), ..Output::default() };
    for output in report.done.into_iter().map(|done| describe(done, context)) {
        all.note(output.content.text);
        if let (Some(path), Some(shown)) = (&output.path, output.diff) {
            let heading = format!("=== {}\n", context.workspace.display(path));
            all.diff.get_or_insert_default().extend([heading, shown]);
        }
        all.other_paths.extend(output.path);
    }
    all.path = all.other_paths.iter().find(|path| path.is_file()).cloned();
    all.failed = report.failure.is_some();
    if all.failed {
        all.note(report.failure);
        return Ok(all);
    }
    let checking = baselines
        .into_iter()
        .map(async |(baseline, path)| baseline.report(runner, caller, &path).await);
    let mut findings: Vec<String> = join_all(checking).await.into_iter().flatten().collect();
    findings.sort();
    findings.dedup();
    findings.into_iter().for_each(|finding| all.note(finding));
    Ok(all)
}

/// The files to check, each by its name before and after. An editor has diagnostics for each
/// file, and a check command runs once for all.
fn checked_files(steps: &[Step], context: &ToolContext) -> Vec<(PathBuf, PathBuf)> {
    if !context.workspace.abilities().forwards_diagnostics {
        return vec![(context.workspace.root(), context.workspace.root())];
    }
    let old_name = |path: &PathBuf| {
        steps.iter().find_map(|step| match step {
            Step::Move { from, to, .. } if to.real == *path => Some(from.real.clone()),
            _ => None,
        })
    };
    let edited = steps.iter().filter_map(|step| match step {
        Step::Edit { edit, .. } => Some(&edit.path),
        _ => None,
    });
    edited.map(|path| (old_name(path).unwrap_or_else(|| path.clone()), path.clone())).collect()
}

fn describe(done: Done, context: &ToolContext) -> Output {
    let name = |path: &Path| context.workspace.display(path);
    match done {
        Done::Edited { path, outcome } => describe_edit(&path, outcome, context),
        Done::Moved { from, to, files } => {
            files.iter().for_each(|file| context.seen.lock().moved(&file.from, Some(&file.to)));
            let text = format!("Moved {} to {}.", name(&from), name(&to));
            Output { path: Some(to), ..Output::new(text, "moved") }
        }
        Done::Deleted { path, change } => {
            context.seen.lock().moved(&path, None);
            let output = Output::new(format!("Deleted {}.", name(&path)), "deleted");
            Output {
                diff: Some(diff::unified(change.text_before(), "")),
                path: Some(path),
                ..output
            }
        }
    }
}

fn describe_edit(path: &Path, outcome: Outcome, context: &ToolContext) -> Output {
    let name = context.caller.workspace().display(path);
    let (change, left_out) = match outcome {
        Outcome::Landed { change, left_out } => (change, left_out),
        Outcome::Unverified(reason) => {
            let text = format!(
                "Unverified: the edit to {name} was sent, but {reason}. Do not assume that it landed."
            );
            return Output {
                failed: true,
                path: Some(path.to_owned()),
                ..Output::new(text, "unverified")
            };
        }
    };
    let (before, after) = (change.text_before(), change.text_after());
    context.seen.lock().wrote(path, before, after, change.in_buffer);

    let shown = diff::unified(before, after);
    let count = |sign: char| shown.lines().filter(|line| line.starts_with(sign)).count();
    let summary = format!("+{} -{}", count('+'), count('-'));
    let output = if left_out.is_empty() {
        let place = if change.in_buffer { " in the editor's buffer" } else { "" };
        Output::new(format!("Applied to {name}{place} ({summary})."), summary)
    } else {
        let applied = fenced("diff", &clip(&shown, MAX_DIFF_BYTES));
        let left_out = fenced("diff", &clip(&left_out, MAX_DIFF_BYTES));
        let text = format!(
            "Partly applied to {name}. This landed:\n{applied}\
             The user declined the rest; do not redo it:\n{left_out}"
        );
        Output::new(text, format!("{summary}, partly applied"))
    };
    Output { diff: Some(shown), bytes: Some(after.len()), path: Some(path.to_owned()), ..output }
}

/// A miss must not reveal a file that reading would have asked about.
pub(super) fn may_quote(target: &Target, context: &ToolContext) -> bool {
    context.rules().policy.judge("Read", &Action::Read(target.clone())).is_allow()
}

/// What a move or a deletion names. Its real path would be the target of a link, and not the link.
pub(super) async fn whole_file(name: &str, context: &ToolContext) -> Result<Target> {
    let named: PathBuf = context.caller.target(name)?.named.components().collect();
    ensure!(!named.is_symlink(), "{name} is a link; use Bash to move or remove it");
    context.existing(name).await
}
