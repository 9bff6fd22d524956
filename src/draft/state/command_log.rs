//! What has happened in a draft beside its files: which commands ran, and on which tree.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::stashes::Stash;
use crate::git::new_history::NewHistory;
use crate::host::TurnId;
use crate::policy::shell_quote;

const COMMANDS_KEPT: usize = 20;
const NAMES_KEPT: usize = 10;

#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct CommandLog {
    pub runs: Vec<Run>,
    /// The source files that commands have seen in another state than the disk's.
    pub built_from: BTreeSet<PathBuf>,
    /// When the draft's first check began.
    pub first_check_at: Option<Timestamp>,
    /// Counts the changes to generated files that no check made.
    pub generated_changes: u64,
    /// The commands of the checks that the user has been shown as failed, since they last changed the draft.
    pub seen_failures: Vec<String>,
    /// Counts the user's edits of the draft by hand.
    pub hand_edits: u64,
    /// The agent's last message.
    pub summary: String,
    /// The review's note that the agent has not finished. It is set when a turn starts, and cleared when one finishes.
    pub unfinished: Option<String>,
    /// Commands whose effect a draft cannot keep.
    pub postponed: Vec<Postponed>,
    /// The first names of what commands made, and the draft has no room for.
    pub dropped: Vec<String>,
    /// The draft has changed since the user was last shown it, as through a job.
    pub has_unseen_changes: bool,
    /// The turn in which an accept began. Some of the draft may be in the project since then.
    pub landing_turn: Option<TurnId>,
    /// Each `git stash` that has not been popped, oldest first.
    pub stashes: Vec<Stash>,
    /// The files out of which the draft took the user's uncommitted work, at its last review.
    pub discarded: BTreeSet<PathBuf>,
    /// What the model has yet to be told.
    pub notes: Vec<String>,
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Run {
    pub line: String,
    pub outcome: String,
    pub ok: bool,
    /// Why its result says nothing certain of the files that it began with.
    #[serde(rename = "outdated")]
    pub doubt: Option<String>,
    /// `None` unless it ran a test, a linter or a build.
    pub check: Option<CheckRun>,
}

#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct CheckRun {
    /// Its tests, linters and builds. A later run of all of them replaces it. Empty for a check from
    /// the settings, which only a run of the same `command` replaces.
    pub names: Vec<String>,
    /// What runs it again from the project's folder, unless that would repeat an edit.
    pub command: Option<String>,
    /// The files and folders that it names.
    #[serde(default)]
    pub paths: Vec<PathBuf>,
    /// The files that it began with.
    pub tree: TreeId,
    pub at: Timestamp,
    pub last_lines: String,
    /// The name of the file with its whole output.
    pub output: Option<String>,
}

/// Two trees have the same id only if they have the same files.
#[derive(Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct TreeId(pub String);

#[derive(Clone, Serialize, Deserialize)]
pub struct Postponed {
    pub line: String,
    pub folder: Option<PathBuf>,
    /// Why the command was postponed, such as "a commit does not last in a draft".
    pub why: String,
    /// For what the draft has added to the repository in `folder`, which then gives the `line`.
    pub history: Option<NewHistory>,
    /// It changes the project's packages.
    #[serde(default)]
    pub is_install: bool,
}

impl Postponed {
    /// Makes one command of all installs, and one of each row of additions to repositories, so that
    /// each takes one question. `exists` tells whether a file is there once the draft has landed.
    pub fn joined(
        mut commands: Vec<Self>,
        root: &Path,
        exists: impl Fn(&Path) -> bool,
    ) -> Vec<Self> {
        for Self { line, folder, history, .. } in &mut commands {
            let Some((history, top)) = history.as_ref().zip(folder.take_if(|_| history.is_some()))
            else {
                continue;
            };
            let place = top.strip_prefix(root).unwrap_or(&top).to_string_lossy();
            let git = if top == root {
                "git".to_owned()
            } else {
                format!("git -C {}", shell_quote(&place))
            };
            let written = |words: Vec<String>| {
                format!(
                    "{git} {}",
                    Vec::from_iter(words.iter().map(|it| shell_quote(it))).join(" ")
                )
            };
            *line = Vec::from_iter(
                history.commands(|path| exists(&top.join(path))).into_iter().map(written),
            )
            .join(" && ");
        }
        commands.retain(|command| !command.line.is_empty());
        let installs = Self::all_installs(&commands, root);
        let first = commands.iter().position(|command| command.is_install).unwrap_or(0);
        commands.retain(|command| !command.is_install);
        commands.splice(first..first, installs);
        let join = |row: &[Self]| Self {
            line: Vec::from_iter(row.iter().map(|it| &*it.line)).join(" && "),
            ..row[0].clone()
        };
        commands.chunk_by(|a, b| a.history.is_some() && b.history.is_some()).map(join).collect()
    }

    /// One command for the installs among `commands`.
    pub fn all_installs(commands: &[Self], root: &Path) -> Option<Self> {
        let installs: Vec<&Self> = commands.iter().filter(|command| command.is_install).collect();
        let alone = |Self { line, folder, .. }: &&Self| {
            let place =
                folder.as_deref().map(|it| it.strip_prefix(root).unwrap_or(it).to_string_lossy());
            let enter =
                place.filter(|it| !it.is_empty()).map(|it| format!("cd {} && ", shell_quote(&it)));
            match (enter.unwrap_or_default() + line, line.contains(['\n', '#'])) {
                (line, true) => format!("( {line}\n)"),
                (line, false) if line.contains([';', '&', '|']) => format!("( {line} )"),
                (line, false) => line,
            }
        };
        match installs[..] {
            [] => None,
            [only] => Some(only.clone()),
            _ => Some(Self {
                line: Vec::from_iter(installs.iter().map(alone)).join(" && "),
                folder: None,
                ..(*installs.iter().max_by_key(|command| command.why.len())?).clone()
            }),
        }
    }
}

impl CommandLog {
    pub fn note_dropped(&mut self, names: impl IntoIterator<Item = String>) {
        let new = names.into_iter().filter(|name| !self.dropped.contains(name));
        self.dropped.extend(Vec::from_iter(new.take(NAMES_KEPT + 1)));
        if self.dropped.len() > NAMES_KEPT {
            self.dropped.splice(NAMES_KEPT.., ["and more".to_owned()]);
        }
    }

    /// Only the latest run of a command is kept. Other commands never push a check out.
    pub fn add_run(&mut self, run: Run) {
        let is_same = |earlier: &Run| {
            let commands = [earlier, &run].map(|it| it.check.as_ref()?.command.as_ref());
            earlier.line == run.line || commands[0].is_some() && commands[0] == commands[1]
        };
        let place = self.runs.iter().position(is_same).filter(|_| run.check.is_some());
        // A line that failed for another reason than its check stays among the other commands.
        let is_news =
            |earlier: &Run| !earlier.ok && earlier.doubt.is_some() && earlier.line != run.line;
        self.runs.iter_mut().filter(|it| is_same(it) && is_news(it)).for_each(|it| it.check = None);
        self.runs.retain(|earlier| !is_same(earlier));
        let names = |run: &Run| run.check.as_ref().map(|it| it.names.clone()).unwrap_or_default();
        // A check that runs again keeps its place, so that the review's lines do not jump.
        let is_rerun = place
            .is_some_and(|_| run.check.iter().any(|it| it.command.as_ref() == Some(&run.line)));
        self.runs.insert(place.filter(|_| is_rerun).unwrap_or(self.runs.len()), run);
        let mut by_time: Vec<&Run> = self.runs.iter().collect();
        by_time.sort_by_key(|run| std::cmp::Reverse(run.check.as_ref().map(|it| it.at)));
        let (mut later_names, mut replaced) = (Vec::new(), Vec::new());
        for run in by_time {
            let own = names(run);
            if !own.is_empty() && own.iter().all(|name| later_names.contains(name)) {
                replaced.push(run.line.clone());
            }
            later_names.extend(own);
        }
        self.runs.retain(|run| !replaced.contains(&run.line));
        let mut surplus = self
            .runs
            .iter()
            .filter(|run| run.check.is_none())
            .count()
            .saturating_sub(COMMANDS_KEPT);
        self.runs.retain(|run| {
            let is_dropped = surplus > 0 && run.check.is_none();
            surplus -= usize::from(is_dropped);
            !is_dropped
        });
    }

    pub fn postpone(&mut self, command: Postponed) {
        let is_repeat = |earlier: &Postponed| {
            command.history.is_none()
                && (&earlier.line, &earlier.folder) == (&command.line, &command.folder)
        };
        // The order of installs matters, as between a new virtual environment and what goes into it.
        match command.is_install {
            true => _ = self.postponed.pop_if(|latest| is_repeat(latest)),
            false => self.postponed.retain(|earlier| !is_repeat(earlier)),
        }
        self.postponed.push(command);
    }
}
