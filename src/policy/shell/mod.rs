//! Judges a command line: every command in it, and every file that they are seen to touch.
//! Rules cannot see inside a script or an interpreter; the sandbox is the boundary.

mod files;
mod findings;
mod git;
mod listings;
pub mod outline;
mod parse;
mod pattern;
mod programs;
mod word;
mod wrappers;

use std::path::{Path, PathBuf};

use super::{Policy, Question, Target, Verdict, rule};
use crate::config::Mode;
use findings::Findings;

const TOOL: &str = "Bash";

/// A command line, and what had to be looked up before it can be judged.
#[derive(Clone, Debug, Default)]
pub struct Shell {
    pub line: String,
    /// `None` for the workspace's first folder.
    pub folder: Option<Workdir>,
    pub git: GitFacts,
}

#[derive(Clone, Debug)]
pub struct Workdir {
    pub target: Target,
    /// The folder's name, quoted as a shell word.
    pub name: String,
}

/// What was looked up about the read-only git commands of a line.
#[derive(Clone, Debug, Default)]
pub struct GitFacts {
    /// The files whose text they would print.
    pub printed: Vec<PathBuf>,
    /// The settings of an untrusted repository that would start programs.
    pub programs: Option<String>,
    /// Why this could not be found out.
    pub doubt: Option<String>,
}

/// The properties of a command line that do not depend on the mode.
pub struct ShellAnalysis {
    pub is_read_only: bool,
    /// Whether every command is known to be read-only, though its output may be redirected to a
    /// file.
    pub has_only_known_programs: bool,
    pub git_calls: Vec<git::GitCall>,
}

impl From<&str> for Shell {
    fn from(line: &str) -> Self {
        Self { line: line.to_owned(), ..Self::default() }
    }
}

impl Shell {
    /// The line with a `cd` to its folder, as the user is shown it and as an exact rule must match
    /// it.
    pub fn shown(&self) -> String {
        match &self.folder {
            Some(folder) => format!("cd {} && {}", folder.name, self.line),
            None => self.line.clone(),
        }
    }
}

pub fn judge(policy: &Policy, shell: &Shell) -> Verdict {
    let workdir = shell.folder.as_ref().map(|folder| &folder.target);
    let mut findings =
        Findings::of(policy, &shell.line, workdir.map(|target| target.real.as_path()));
    workdir.into_iter().for_each(|target| findings.add_read(target, false));
    findings.add_git_facts(
        &shell.git.printed,
        shell.git.programs.as_deref(),
        shell.git.doubt.as_deref(),
    );
    let line = &shell.shown();
    if let Some(denial) = findings.denial {
        return denial;
    }
    if policy.mode == Mode::Plan && !findings.read_only {
        return Verdict::deny(
            "mode plan",
            "plan mode runs only commands that provably change nothing",
        );
    }
    let line_rule = format!("{TOOL}({})", rule::literal(line));
    let whole = policy.by_allowance(|rule| {
        rule.names(TOOL) && rule.argument().is_none_or(|pattern| pattern == rule::literal(line))
    });
    let confined = policy.is_confined();
    let mut questions = findings.mandatory_questions;
    if questions.is_empty() {
        match whole {
            _ if findings.unproven_questions.is_empty() => {
                return findings.allowance.unwrap_or_else(|| Verdict::allow("read-only"));
            }
            Some(allowed) => return allowed,
            None if confined => return Verdict::allow("sandbox"),
            None => {}
        }
    }
    let grantable = questions.iter().all(|question| !question.grants.is_empty());
    if whole.is_none() && !confined {
        questions.extend(findings.unproven_questions);
    }
    // A question that offers no narrower rule is granted as this exact line.
    let mut grants: Vec<String> = (questions.iter())
        .flat_map(|question| {
            if question.grants.is_empty() {
                vec![line_rule.clone()]
            } else {
                question.grants.clone()
            }
        })
        .filter(|_| grantable)
        .collect();
    grants.sort();
    grants.dedup();
    let insistent = questions.iter().any(|question| question.insistent);
    let Some(worst) = questions.into_iter().rev().max_by_key(|question| question.risk) else {
        return Verdict::allow("read-only");
    };
    let reason = match &policy.no_sandbox {
        Some(why) if policy.mode.has_sandbox() => {
            format!("{}; there is no sandbox, because {why}", worst.reason)
        }
        _ => worst.reason,
    };
    Verdict::Ask(Question { risk: worst.risk, reason, grants, insistent })
}

impl Policy {
    pub fn is_read_only(&self, line: &str) -> bool {
        self.analyse(line, None).is_read_only
    }

    /// Why the line is not known to only read.
    pub fn why_not_read_only(&self, line: &str) -> Option<String> {
        let bare = Self { allow: Vec::new(), ..self.clone() };
        let findings = Findings::of(&bare, line, None);
        let mut questions =
            findings.unproven_questions.into_iter().chain(findings.mandatory_questions);
        questions.next().map(|question| question.reason)
    }

    pub fn analyse(&self, line: &str, folder: Option<&Path>) -> ShellAnalysis {
        let Findings { read_only, has_only_known_programs, git_calls, .. } =
            Findings::of(self, line, folder);
        ShellAnalysis { is_read_only: read_only, has_only_known_programs, git_calls }
    }
}
