//! Gathers what speaks for and against each command of a line.

use std::path::PathBuf;

use super::TOOL;
use super::parse::{self, Command, Script};
use super::pattern::{self, Match};
use super::programs::{self, Reads};
use super::word::Word;
use crate::config::Mode;
use crate::host::Risk;
use crate::policy::{Policy, Question, Rule, Verdict};

const MAX_FOLDERS: usize = 16;

pub struct Findings<'a> {
    pub policy: &'a Policy,
    /// Every folder that a command may run in.
    pub folders: Vec<PathBuf>,
    pub denial: Option<Verdict>,
    /// Asked even in the sandbox, and whatever rules allow the commands.
    pub guarded: Vec<Question>,
    /// Asked because nothing allows them.
    pub open: Vec<Question>,
    pub allowance: Option<Verdict>,
    pub read_only: bool,
}

impl<'a> Findings<'a> {
    pub fn of(policy: &'a Policy, line: &str) -> Self {
        let folders = vec![policy.places.roots[0].clone()];
        let mut findings = Self {
            policy,
            folders,
            denial: None,
            guarded: Vec::new(),
            open: Vec::new(),
            allowance: None,
            read_only: true,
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
            Some(Verdict::Ask(question)) => self.guarded.push(question),
            _ => {}
        }
    }

    pub fn unproven(&mut self, risk: Risk, reason: String, grants: Vec<String>) {
        self.read_only = false;
        self.open.push(Question { risk, reason, grants, insistent: false });
    }

    /// Where nobody is asked, a deny rule holds only if doubt counts as a match.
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

    fn add_command(&mut self, command: &Command) {
        let (policy, program) = (self.policy, command.program());
        let meaning = |rule: &Rule| {
            rule.argument()
                .filter(|_| rule.names(TOOL))
                .map_or(Match::No, |pattern| pattern::means(pattern, command))
        };
        self.guard(policy.by_restrictions(|rule| meaning(rule) == Match::Yes));
        self.cannot_rule_out(|rule| meaning(rule) == Match::Perhaps, "an argument is computed");
        if let Some(effect) = programs::destructive(command) {
            self.destructive(format!("`{program}` {effect}"));
        }
        if command.transparent {
            return;
        }

        let allowed = policy.by_allowance(|rule| {
            rule.names(TOOL)
                && rule.argument().is_some_and(|pattern| pattern::spells(pattern, command))
        });
        let reads = programs::read_only(command);
        let asked_before = self.open.len();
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
                self.open.truncate(asked_before);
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
