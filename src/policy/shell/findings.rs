//! Collects the denials, questions and allowances for the commands of a line.

use std::path::{Path, PathBuf};

use super::TOOL;
use super::git::{self, GitCall};
use super::parse::{self, Command, Script};
use super::pattern::{self, Match};
use super::programs::{self, Reads};
use super::word::Word;
use crate::config::Mode;
use crate::host::Risk;
use crate::policy::{Policy, Question, Rule, Target, Verdict};

const MAX_FOLDERS: usize = 16;

pub struct Findings<'a> {
    pub policy: &'a Policy,
    /// Every folder that a command may run in.
    pub folders: Vec<PathBuf>,
    pub denial: Option<Verdict>,
    /// The questions that are asked even in the sandbox, and even if a rule allows the command.
    pub mandatory_questions: Vec<Question>,
    /// The questions that are asked only because no rule or sandbox allows the command.
    pub unproven_questions: Vec<Question>,
    pub allowance: Option<Verdict>,
    pub read_only: bool,
    pub has_only_known_programs: bool,
    pub git_calls: Vec<GitCall>,
}

impl<'a> Findings<'a> {
    pub fn of(policy: &'a Policy, line: &str, folder: Option<&Path>) -> Self {
        let folders = vec![folder.unwrap_or(&policy.places.roots[0]).to_owned()];
        let mut findings = Self {
            policy,
            folders,
            denial: None,
            mandatory_questions: Vec::new(),
            unproven_questions: Vec::new(),
            allowance: None,
            read_only: true,
            has_only_known_programs: true,
            git_calls: Vec::new(),
        };
        findings.add_script(line, &parse::parse(line));
        findings
    }

    fn add_script(&mut self, line: &str, script: &Script) {
        self.guard(self.policy.by_restrictions(|rule| rule.covers_use(TOOL, line.trim())));
        if let Some(reason) = &script.hidden {
            self.cannot_rule_out(|rule| rule.names(TOOL), reason);
        }
        if let Some(reason) = script.hidden.as_ref().or(script.unusual.as_ref()) {
            self.has_only_known_programs = false;
            let risk = if script.hidden.is_some() { Risk::High } else { Risk::Medium };
            self.unproven(risk, format!("it cannot be analysed: {reason}"), Vec::new());
        }
        for command in &script.commands {
            self.add_command(command);
        }
        for (direction, word) in &script.redirections {
            self.add_redirection(*direction, word);
        }
    }

    pub fn guard(&mut self, verdict: Option<Verdict>) {
        match verdict {
            Some(denial @ Verdict::Deny { .. }) => drop(self.denial.get_or_insert(denial)),
            Some(Verdict::Ask(question)) => self.mandatory_questions.push(question),
            _ => {}
        }
    }

    pub fn unproven(&mut self, risk: Risk, reason: String, grants: Vec<String>) {
        self.read_only = false;
        self.unproven_questions.push(Question { risk, reason, grants, insistent: false });
    }

    /// Handles a deny or ask rule that cannot be checked. It normally asks. In a mode that asks
    /// nothing, a deny rule denies, or it could be bypassed.
    pub fn cannot_rule_out(&mut self, might_match: impl Fn(&Rule) -> bool, why: &str) {
        let unattended = self.policy.mode == Mode::Yolo || self.policy.approve_all;
        let denying = self.policy.deny.iter().find(|rule| might_match(rule));
        if let Some(rule) =
            denying.or_else(|| self.policy.ask.iter().find(|rule| might_match(rule)))
        {
            let reason = format!("the rule {} cannot be checked, because {why}", rule.text);
            self.guard(Some(match denying {
                Some(_) if unattended => {
                    Verdict::deny(&rule.describe(), format!("{reason}; spell the command out"))
                }
                _ => Verdict::ask(Risk::High, reason, Vec::new()),
            }));
        }
    }

    pub fn destructive(&mut self, what: String) {
        if !self.policy.allow_destructive {
            let reason = format!(
                "{what}, which is denied until the user sets `permissions.destructive = true`"
            );
            self.guard(Some(Verdict::deny("permissions.destructive", reason)));
        }
    }

    fn add_git_call(&mut self, command: &Command) {
        let (entered, arguments) = git::split(command.arguments());
        let arguments: Vec<String> = arguments.iter().map(|word| word.text.clone()).collect();
        for start in self.folders.clone() {
            let enter = |folder: PathBuf, word: &&Word| match word.text.strip_prefix('~') {
                Some(rest) if word.in_home => {
                    self.policy.places.home.join(rest.trim_start_matches('/'))
                }
                _ => folder.join(&word.text),
            };
            let named = entered.iter().fold(start, enter);
            let folder = self.policy.files.real(&named);
            if !entered.is_empty() {
                self.add_read(&Target { named, real: folder.clone() }, false);
            }
            self.git_calls.push(GitCall { folder, arguments: arguments.clone() });
        }
    }

    pub fn add_git_facts(
        &mut self,
        printed: &[PathBuf],
        programs: Option<&str>,
        doubt: Option<&str>,
    ) {
        for path in printed {
            let target = Target { named: path.clone(), real: path.clone() };
            // Only the rules and secrets count here, not the workspace boundary, because a
            // workspace may be a subfolder of its repository.
            if !self.policy.may_show(path, true) {
                let told = |reason: &str| {
                    format!(
                        "git would print {}, and {reason}; `-- ':!NAME'` leaves a file out",
                        path.display()
                    )
                };
                self.guard(Some(match self.policy.judge_read("Read", &target) {
                    Verdict::Ask(question) => {
                        Verdict::Ask(Question { reason: told("that may hold secrets"), ..question })
                    }
                    Verdict::Deny { by, reason } => Verdict::Deny { by, reason: told(&reason) },
                    allowed => allowed,
                }));
            }
        }
        if let Some(names) = programs {
            let reason =
                format!("git would start programs that this untrusted repository sets: {names}");
            self.unproven(Risk::High, reason, Vec::new());
        }
        if let Some(why) = doubt {
            let reason = format!("it is unclear which files git would print: {why}");
            self.cannot_rule_out(|rule| rule.names("Read"), &reason);
            self.guard(Some(Verdict::ask(Risk::Medium, reason, Vec::new())));
        }
    }

    fn add_command(&mut self, command: &Command) {
        let (policy, program) = (self.policy, command.program());
        let meaning = |rule: &Rule| {
            rule.argument()
                .filter(|_| rule.names(TOOL))
                .map_or(Match::No, |pattern| pattern::matches_semantically(pattern, command))
        };
        self.guard(policy.by_restrictions(|rule| meaning(rule) == Match::Yes));
        self.cannot_rule_out(|rule| meaning(rule) == Match::Maybe, "an argument is computed");
        if let Some(effect) = programs::destructive(command) {
            self.destructive(format!("`{program}` {effect}"));
        }
        if command.transparent {
            return;
        }

        let allowed = policy.by_allowance(|rule| {
            rule.names(TOOL)
                && rule
                    .argument()
                    .is_some_and(|pattern| pattern::matches_literally(pattern, command))
        });
        let spelled_out = self.without_listed_files(command);
        let command = spelled_out.as_ref().unwrap_or(command);
        let reads = programs::read_only(command);
        self.has_only_known_programs &= reads.is_some();
        if program == "git" && reads.is_some() {
            self.add_git_call(command);
        }
        let asked_before = self.unproven_questions.len();
        if reads != Some(Reads::Nothing) {
            self.add_reads(command, reads);
        }
        for word in programs::written(command) {
            self.add_written(command, &word);
        }
        if reads.is_none() {
            let hazard = programs::hazard(command);
            let grant = programs::task_length(command).map(|length| {
                let task: Vec<&str> =
                    command.words[..length].iter().map(|word| word.text.as_str()).collect();
                format!("{TOOL}({} *)", task.join(" "))
            });
            let reason = format!("`{program}` {}", hazard.unwrap_or("may change things"));
            self.unproven(
                if hazard.is_some() { Risk::High } else { Risk::Medium },
                reason,
                grant.into_iter().collect(),
            );
        }
        if allowed.is_some() {
            // A rule for `cat` does not move the workspace boundary; a rule for a build tool covers
            // its arguments.
            if reads.is_none() {
                self.unproven_questions.truncate(asked_before);
            }
            self.allowance = allowed;
        }
        if matches!(program, "cd" | "pushd") {
            let home = Word { in_home: true, ..Word::fixed("~") };
            let entered = self
                .targets(programs::operands(command.arguments()).first().copied().unwrap_or(&home));
            match entered {
                Some(entered) if self.folders.len() < MAX_FOLDERS => {
                    entered
                        .iter()
                        .filter(|_| command.arguments().is_empty())
                        .for_each(|home| self.add_read(home, false));
                    self.folders.extend(entered.into_iter().map(|target| target.real));
                }
                _ => self.unproven(
                    Risk::Medium,
                    "it is unclear which folder it runs in".to_owned(),
                    Vec::new(),
                ),
            }
        }
    }
}
