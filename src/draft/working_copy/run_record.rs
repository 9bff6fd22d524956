//! What a draft records of a command's run, and so what the review will say of it.

use std::path::PathBuf;

use super::snapshot::SourceChanges;
use crate::config::dirs;
use crate::draft::state::{CheckRun, Draft, Run, TreeId};
use crate::log::LogError;
use crate::policy::{LineResult, shell_quote};
use crate::process::{Exit, readable};
use crate::text::display::{clip, counted, one_line};
use crate::workspace::Workspace;

const LAST_LINES_OF_A_PASS: usize = 2;
const LAST_LINES_OF_A_FAILURE: usize = 8;
const MAX_LINE_BYTES: usize = 200;
const TAIL_BYTES: usize = 16 << 10;

pub struct DraftCommand {
    pub line: String,
    pub folder: Option<PathBuf>,
    /// It may change something, so the review lists it.
    pub is_listed: bool,
    /// One of its commands is a test, a linter or a build.
    pub has_check: bool,
    /// It repeats the draft's installs, whose changes to source files the draft already has.
    pub is_reinstall: bool,
    /// Set if bufmate runs it as a check, and not the agent or the user.
    pub own_check: Option<SourceChanges>,
}

pub(super) struct CheckStart {
    pub tree: TreeId,
    pub at: jiff::Timestamp,
    pub is_configured: bool,
}

#[derive(Default)]
pub struct RunEnd {
    /// `None` if it was stopped.
    pub exit: Option<Exit>,
    pub result: LineResult,
    /// All that it printed, if it is a check.
    pub output: Vec<u8>,
    /// A job's changes may come after the review.
    pub was_job: bool,
}

impl DraftCommand {
    pub(super) fn line_from_root(&self, workspace: &Workspace) -> String {
        self.in_its_folder(&self.line, workspace)
    }

    fn in_its_folder(&self, line: &str, workspace: &Workspace) -> String {
        match &self.folder {
            Some(folder) if *folder != workspace.root() => {
                format!("cd {} && {line}", shell_quote(&workspace.display(folder)))
            }
            _ => line.to_owned(),
        }
    }

    /// `doubt` says what else happened to the files meanwhile.
    pub(super) fn describe_run(
        &self,
        (draft, workspace): (&Draft, &Workspace),
        start: Option<&CheckStart>,
        end: RunEnd,
        doubt: Option<&str>,
        changed_files: usize,
    ) -> Run {
        let RunEnd { exit, result, output, .. } = end;
        let line = self.line_from_root(workspace);
        let is_configured = start.is_some_and(|check| check.is_configured);
        // The user may mean a search or any other command as the check, so its exit code counts in full.
        let ok = result.has_passed && (exit == Some(Exit::Code(0)) || !is_configured);
        let mut outcome = match (exit, result.hidden_failures.first()) {
            (None, _) => "stopped".to_owned(),
            (_, Some(failure)) => {
                format!("exit code {} from `{}`", failure.code, one_line(&failure.command, 60))
            }
            (Some(exit), None) if ok && exit != Exit::Code(0) => {
                format!("passed ({exit} is a filter's)")
            }
            (Some(exit), None) => exit.to_string(),
        };
        if changed_files > 0 {
            outcome += &format!(", changed {}", counted(changed_files, "file"));
        }
        // A line that bufmate runs is the check as a whole, whatever else it does.
        let is_whole_check = is_configured || self.own_check.is_some();
        let doubt = doubt.or(result.doubt).or(match () {
            () if is_configured => None,
            () if !ok && !result.has_failed_check && self.own_check.is_none() => {
                Some("another command of its line may be the cause")
            }
            () if !result.only_checks_write => Some("beside commands that can change files"),
            () => None,
        });
        let check = start.filter(|_| is_whole_check || !result.checks.is_empty()).map(|start| {
            let alone = result.checks_alone.map(|alone| self.in_its_folder(&alone, workspace));
            let in_folder = |name: &String| self.in_its_folder(name, workspace);
            let name = format!("{:.12}.log", crate::text::digest(line.as_bytes()));
            let text = readable(&output);
            let stored = dirs::write_private(&draft.output_path(&name), text.as_bytes());
            CheckRun {
                names: result.checks.iter().filter(|_| !is_configured).map(in_folder).collect(),
                command: alone
                    .filter(|_| !is_whole_check)
                    .or((is_whole_check || changed_files == 0).then(|| line.clone())),
                paths: result
                    .checked_paths
                    .into_iter()
                    .filter(|path| path.to_str().is_some())
                    .collect(),
                tree: start.tree.clone(),
                at: start.at,
                last_lines: last_lines(
                    &text,
                    if ok { LAST_LINES_OF_A_PASS } else { LAST_LINES_OF_A_FAILURE },
                ),
                output: stored
                    .or_log("cannot keep a check's output")
                    .map(|()| name)
                    .filter(|_| !text.trim().is_empty()),
            }
        });
        Run { line, outcome, ok, doubt: doubt.map(Into::into), check }
    }
}

fn last_lines(output: &str, count: usize) -> String {
    let tail = &output[output.ceil_char_boundary(output.len().saturating_sub(TAIL_BYTES))..];
    let lines: Vec<_> = tail
        .lines()
        .filter(|line| !line.trim().is_empty())
        .map(|line| clip(line.trim_end(), MAX_LINE_BYTES))
        .collect();
    lines[lines.len().saturating_sub(count)..].join("\n")
}
