//! A draft's checks, and whether each still holds for the files that accepting would give.

use std::path::PathBuf;

use anyhow::Result;

use super::accepted_tree::{AcceptedTree, TreeReader};
use super::state::{Draft, Run};
use crate::config::kept_checks;
use crate::host::{CommandResult, NOT_RUN};
use crate::log::LogError;
use crate::permissions::Rules;
use crate::text::display::{escape, one_line};
use crate::workspace::DraftFiles;

pub(super) const MAX_COMMAND_BYTES: usize = 160;

#[derive(Clone)]
pub struct Check {
    /// What runs it, from the project's folder. `None` if that would repeat an edit.
    pub command: Option<String>,
    /// It is from `draft.checks`, or the user has kept it for the project.
    pub is_configured: bool,
    pub result: CommandResult,
}

impl Check {
    pub fn is_current(&self) -> bool {
        self.result.outdated.is_none()
    }

    pub fn has_passed(&self) -> bool {
        self.is_current() && self.result.ok
    }

    pub fn has_failed(&self) -> bool {
        self.is_current() && !self.result.ok
    }

    /// What identifies it from one run to the next.
    pub fn name(&self) -> &String {
        self.command.as_ref().unwrap_or(&self.result.command)
    }
}

/// The checks that bufmate runs on every draft of the project, as lines for the project's folder.
pub fn configured(rules: &Rules) -> Vec<String> {
    let settings = &rules.settings;
    let Some(lines) = &settings.draft_checks else {
        return kept_checks::list(&rules.workspace.root())
            .or_log("cannot read the kept checks")
            .unwrap_or_default();
    };
    let in_their_folder = |line: &String| match settings.draft_checks_levels_up {
        0 => line.clone(),
        levels => format!("cd {} && {line}", vec![".."; levels].join("/")),
    };
    lines.iter().map(in_their_folder).collect()
}

/// Reads every folder of the project, if there is a check to judge.
pub async fn read(draft: &Draft, trees: &TreeReader, rules: &Rules) -> Result<Vec<Check>> {
    let has_runs = draft.log().runs.iter().any(|run| run.check.is_some());
    let tree = if has_runs { Some(trees.read(draft, rules).await?) } else { None };
    Ok(list(draft, trees, rules, tree.as_deref()))
}

/// The configured checks, or else those that have run in the draft. `tree` is the present one.
pub fn list(
    draft: &Draft,
    trees: &TreeReader,
    rules: &Rules,
    tree: Option<&AcceptedTree>,
) -> Vec<Check> {
    let overlap = overlapping(draft).into_iter().next();
    let before_change = |path: Option<PathBuf>| match path {
        Some(path) => format!(
            "before a change to {}",
            one_line(&rules.workspace.display(&path), MAX_COMMAND_BYTES)
        ),
        None => "before the files changed".to_owned(),
    };
    let judge = |Run { line, outcome, ok, doubt, check }: Run| {
        let check = check?;
        // A scratch test that the agent has deleted, or a wrong guess at a folder, is no check. A
        // test of the project's own that the draft deletes still is.
        let is_nowhere = |path: &PathBuf| {
            !path.exists()
                && draft.source(path).is_ok_and(|it| it.is_none())
                && !draft.command_output().is_some_and(|it| it.holds(path))
        };
        if !ok && !check.names.is_empty() && check.paths.iter().any(is_nowhere) {
            return None;
        }
        let outdated = match tree {
            _ if overlap.is_some() => Some(before_change(overlap.clone())),
            Some(tree) if tree.id == check.tree => doubt,
            _ => doubt.or_else(|| {
                Some(before_change(tree.and_then(|tree| trees.change_since(&check, tree))))
            }),
        };
        let result = CommandResult {
            command: one_line(&line, MAX_COMMAND_BYTES),
            outcome,
            ok,
            outdated,
            last_lines: escape(&check.last_lines).into_owned(),
            output: check.output.map(|name| draft.output_path(&name)),
            running: false,
        };
        Some(Check { command: check.command, is_configured: false, result })
    };
    let mut ran: Vec<Check> = draft.log().runs.into_iter().filter_map(judge).collect();
    let configured = configured(rules);
    if configured.is_empty() {
        return ran;
    }
    let latest_run = |line: String| {
        let found = ran.extract_if(.., |check| check.command.as_ref() == Some(&line)).last();
        let (outcome, outdated) = match rules.why_no_working_copy() {
            Some(_) => ("not run", "no command can run in a draft on this machine"),
            None => (NOT_RUN, "bufmate runs it before the draft lands"),
        };
        let not_run = || CommandResult {
            command: one_line(&line, MAX_COMMAND_BYTES),
            outcome: outcome.to_owned(),
            outdated: Some(outdated.to_owned()),
            ..CommandResult::default()
        };
        let result = found.map_or_else(not_run, |check| check.result);
        Check { command: Some(line), is_configured: true, result }
    };
    let mut checks: Vec<Check> = configured.into_iter().map(latest_run).collect();
    // The settings say what must pass, but no other failure on these files is kept from the user.
    checks.extend(ran.into_iter().filter(Check::has_failed));
    checks
}

/// The commands that ran in the draft and are not among its `checks`, one line each.
pub(super) fn other_commands(draft: &Draft, checks: &[Check]) -> Vec<String> {
    let runs = draft
        .log()
        .runs
        .into_iter()
        .map(|run| (one_line(&run.line, MAX_COMMAND_BYTES), run.outcome));
    let others = runs.filter(|(line, _)| checks.iter().all(|check| check.result.command != *line));
    others.map(|(line, outcome)| format!("`{line}`: {outcome}")).collect()
}

/// Notes which failures the user now has on screen, so that those do not hold up an accept.
pub fn mark_as_seen(draft: &Draft, checks: &[Check]) -> Result<()> {
    let earlier = draft.log().seen_failures;
    let is_seen = |check: &&Check| {
        check.has_failed() || !check.is_current() && earlier.contains(check.name())
    };
    let seen: Vec<String> =
        checks.iter().filter(is_seen).map(|check| check.name().clone()).collect();
    if seen == earlier { Ok(()) } else { draft.update_log(|log| log.seen_failures = seen) }
}

/// The files in which the user and the draft have changed the same lines, by the user's names.
pub fn overlapping(draft: &Draft) -> Vec<PathBuf> {
    let changes = draft.changes().into_iter().filter(|(_, entry)| entry.overlaps);
    changes.map(|(path, entry)| entry.moved_from.unwrap_or(path)).collect()
}
