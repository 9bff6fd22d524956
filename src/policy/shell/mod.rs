//! Judges a command line: every command in it, and every file that they are seen to touch.
//! Rules cannot see inside a script or an interpreter; the sandbox is the boundary.

mod parse;
mod pattern;
mod programs;
mod word;
mod wrappers;

use std::path::{Path, PathBuf};

use super::{Policy, Question, Rule, Target, Verdict, rule};
use crate::config::Mode;
use crate::host::Risk;
use parse::{Command, Direction, Script};
use pattern::Match;
use programs::Reads;
use word::Word;

const TOOL: &str = "Bash";
const MAX_FOLDERS: usize = 16;
const MAX_GLOB_MATCHES: usize = 2000;
const STREAMS: &[&str] =
    &["/dev/null", "/dev/stdin", "/dev/stdout", "/dev/stderr", "/dev/tty", "/dev/zero", "/dev/fd/1", "/dev/fd/2"];

pub fn judge(policy: &Policy, line: &str) -> Verdict {
    let findings = Findings::of(policy, line);
    if let Some(denial) = findings.denial {
        return denial;
    }
    if policy.mode == Mode::Plan && !findings.read_only {
        return Verdict::deny("mode plan", "plan mode runs only commands that provably change nothing");
    }
    let line_rule = format!("{TOOL}({})", rule::literal(line));
    let whole = policy
        .by_allowance(|rule| rule.names(TOOL) && rule.argument().is_none_or(|pattern| pattern == rule::literal(line)));
    let confined = policy.mode == Mode::Auto && policy.no_sandbox.is_none();
    let mut questions = findings.guarded;
    if questions.is_empty() {
        match whole {
            _ if findings.open.is_empty() => return findings.allowance.unwrap_or_else(|| Verdict::allow("read-only")),
            Some(allowed) => return allowed,
            None if confined => return Verdict::allow("sandbox"),
            None => {}
        }
    }
    let grantable = questions.iter().all(|question| !question.grants.is_empty());
    if whole.is_none() && !confined {
        questions.extend(findings.open);
    }
    // What no narrower rule describes is granted as this exact line.
    let mut grants: Vec<String> = (questions.iter())
        .flat_map(|question| if question.grants.is_empty() { vec![line_rule.clone()] } else { question.grants.clone() })
        .filter(|_| grantable)
        .collect();
    grants.sort();
    grants.dedup();
    let insistent = questions.iter().any(|question| question.insistent);
    let Some(worst) = questions.into_iter().rev().max_by_key(|question| question.risk) else {
        return Verdict::allow("read-only");
    };
    let reason = match &policy.no_sandbox {
        Some(why) if policy.mode == Mode::Auto => format!("{}; there is no sandbox, because {why}", worst.reason),
        _ => worst.reason,
    };
    Verdict::Ask(Question { risk: worst.risk, reason, grants, insistent })
}

impl Policy {
    pub fn is_read_only(&self, line: &str) -> bool {
        Findings::of(self, line).read_only
    }
}

struct Findings<'a> {
    policy: &'a Policy,
    /// Every folder that a command may run in.
    folders: Vec<PathBuf>,
    denial: Option<Verdict>,
    /// Asked even in the sandbox, and whatever rules allow the commands.
    guarded: Vec<Question>,
    /// Asked because nothing allows them.
    open: Vec<Question>,
    allowance: Option<Verdict>,
    read_only: bool,
}

impl<'a> Findings<'a> {
    fn of(policy: &'a Policy, line: &str) -> Self {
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

    fn guard(&mut self, verdict: Option<Verdict>) {
        match verdict {
            Some(denial @ Verdict::Deny { .. }) => drop(self.denial.get_or_insert(denial)),
            Some(Verdict::Ask(question)) => self.guarded.push(question),
            _ => {}
        }
    }

    fn unproven(&mut self, risk: Risk, reason: String, grants: Vec<String>) {
        self.read_only = false;
        self.open.push(Question { risk, reason, grants, insistent: false });
    }

    /// Where nobody is asked, a deny rule holds only if doubt counts as a match.
    fn cannot_rule_out(&mut self, might_match: impl Fn(&Rule) -> bool, why: &str) {
        let unattended = self.policy.mode == Mode::Yolo || self.policy.approve_all;
        let denying = self.policy.deny.iter().find(|rule| might_match(rule));
        if let Some(rule) = denying.or_else(|| self.policy.ask.iter().find(|rule| might_match(rule))) {
            let reason = format!("the rule {} cannot be checked, because {why}", rule.text);
            self.guard(Some(match denying {
                Some(_) if unattended => Verdict::deny(&rule.describe(), format!("{reason}; spell the command out")),
                _ => Verdict::ask(Risk::High, reason, Vec::new()),
            }));
        }
    }

    fn destructive(&mut self, what: String) {
        if !self.policy.allow_destructive {
            let reason = format!("{what}, which is denied until the user sets `permissions.destructive = true`");
            self.guard(Some(Verdict::deny("permissions.destructive", reason)));
        }
    }

    fn add_command(&mut self, command: &Command) {
        let (policy, program) = (self.policy, command.program());
        let meaning = |rule: &Rule| {
            rule.argument().filter(|_| rule.names(TOOL)).map_or(Match::No, |pattern| pattern::means(pattern, command))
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
            rule.names(TOOL) && rule.argument().is_some_and(|pattern| pattern::spells(pattern, command))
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
                let task: Vec<&str> = command.words[..length].iter().map(|word| word.text.as_str()).collect();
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
            // A rule for `cat` does not move the workspace boundary; a rule for a build tool covers its arguments.
            if reads.is_none() {
                self.open.truncate(asked_before);
            }
            self.allowance = allowed;
        }
        if matches!(program, "cd" | "pushd") {
            let home = Word { in_home: true, ..Word::fixed("~") };
            let entered = self.targets(programs::operands(command.arguments()).first().copied().unwrap_or(&home));
            match entered {
                Some(entered) if self.folders.len() < MAX_FOLDERS => {
                    entered
                        .iter()
                        .filter(|_| command.arguments().is_empty())
                        .for_each(|home| self.add_read(home, false));
                    self.folders.extend(entered.into_iter().map(|target| target.real));
                }
                _ => self.unproven(Risk::Medium, "it is unclear which folder it runs in".to_owned(), Vec::new()),
            }
        }
    }

    /// Takes every argument for a path, which it may be.
    fn add_reads(&mut self, command: &Command, reads: Option<Reads>) {
        let policy = self.policy;
        let mut paths = Vec::new();
        for word in command.arguments().iter().flat_map(path_readings) {
            match self.targets(&word) {
                Some(targets) => paths.extend(targets),
                None if reads.is_some() => {
                    self.unproven(Risk::Medium, format!("it is unclear what `{}` stands for", word.text), Vec::new())
                }
                None => {}
            }
        }
        paths.retain(|target| policy.files.exists(&target.real) || reads == Some(Reads::History));
        for target in &paths {
            self.add_read(target, reads != Some(Reads::Names));
        }
        let skips_ignored = match reads {
            Some(Reads::Tree { skips_ignored }) => skips_ignored,
            Some(Reads::History) if policy.deny.iter().any(|rule| rule.names("Read")) => true,
            _ => return,
        };
        // The first operand may be a pattern that happens to name a file.
        let everything = paths.len() < programs::operands(command.arguments()).len().max(2)
            && !self.names_its_folders(command)
            || reads == Some(Reads::History);
        let starts =
            paths.into_iter().map(|target| target.real).chain(self.folders.iter().filter(|_| everything).cloned());
        let guarded = |path: &Path| !policy.may_show(path, true);
        if starts
            .collect::<Vec<_>>()
            .iter()
            .any(|start| policy.is_inside(start) && policy.files.any_below(start, skips_ignored, &guarded))
        {
            self.unproven(
                Risk::Medium,
                format!("`{}` may read secrets or denied files", command.program()),
                Vec::new(),
            );
        }
    }

    /// Whether the last of several operands is a path, and not the value of an option.
    fn names_its_folders(&self, command: &Command) -> bool {
        let [.., before, last] = command.arguments() else { return false };
        let exists = |targets: Vec<Target>| targets.iter().all(|target| self.policy.files.exists(&target.real));
        let plain = |word: &Word| {
            !word.is_flag()
                || word.text.contains('=')
                || word.text[1..].chars().all(|letter| "rniIlLwvcEFHhos".contains(letter))
        };
        !before.is_flag()
            && !last.is_flag()
            && command.arguments().iter().all(plain)
            && self.targets(last).is_some_and(exists)
    }

    fn add_read(&mut self, target: &Target, content: bool) {
        let policy = self.policy;
        let secret = policy.is_secret(&target.real) || policy.is_secret(&target.named);
        match policy.judge_read("Read", target) {
            Verdict::Ask(_) if secret && !content && policy.is_inside(&target.real) => {}
            Verdict::Ask(question) if !secret && !question.grants.is_empty() => self.open.push(question),
            verdict => self.guard(Some(verdict)),
        }
    }

    fn add_written(&mut self, command: &Command, word: &Word) {
        let policy = self.policy;
        let mut targets = self.targets(word).unwrap_or_default();
        // `rm link` removes the link, and not what it points at.
        if command.program() == "rm" && !word.text.ends_with('/') {
            for target in &mut targets {
                if let (Some(folder), Some(name)) = (target.named.parent(), target.named.file_name()) {
                    target.real = policy.files.real(folder).join(name);
                }
            }
        }
        for target in targets {
            let whole_workspace = policy.places.roots.contains(&target.real) && command.program() == "rm";
            if programs::sweeps(command) && (!policy.is_inside(&target.real) || whole_workspace) {
                self.destructive(format!(
                    "`{}` sweeps through {}, beyond the workspace's contents",
                    command.program(),
                    target.real.display()
                ));
            }
            self.add_device(&target);
            self.guard(policy.restrict_write(TOOL, &target, false).filter(|_| policy.mode != Mode::Plan));
        }
    }

    fn add_device(&mut self, target: &Target) {
        let is_device = target.real.starts_with("/dev")
            && !["/dev/shm", "/dev/tcp", "/dev/udp"].iter().any(|folder| target.real.starts_with(folder));
        if is_device && !STREAMS.iter().any(|stream| target.real == Path::new(stream)) {
            self.destructive(format!("it writes to the device {}", target.real.display()));
        }
    }

    fn add_redirection(&mut self, direction: Direction, word: &Word) {
        let policy = self.policy;
        let Some(targets) =
            self.targets(word).filter(|_| !word.text.starts_with("/dev/tcp") && !word.text.starts_with("/dev/udp"))
        else {
            self.cannot_rule_out(
                |rule| rule.names(if direction == Direction::Read { "Read" } else { "Write" }),
                "a file's name is computed",
            );
            return self.unproven(Risk::Medium, format!("it redirects to `{}`", word.text), Vec::new());
        };
        for target in targets {
            if direction == Direction::Read {
                self.add_read(&target, true);
                continue;
            }
            self.read_only = false;
            self.add_device(&target);
            let overwrites = direction == Direction::Overwrite && policy.files.exists(&target.real);
            match (policy.restrict_write(TOOL, &target, overwrites), policy.judge_write(TOOL, &target, overwrites)) {
                (None, Verdict::Ask(question)) => {
                    let reason = format!("it writes {}", target.real.display());
                    self.open.push(Question { reason, risk: question.risk.max(Risk::Medium), ..question });
                }
                (None, allowed) => self.allowance = Some(allowed),
                (restricted, _) => self.guard(restricted),
            }
        }
    }

    /// Every file that a word may name; `None` if that cannot be told.
    fn targets(&self, word: &Word) -> Option<Vec<Target>> {
        if word.dynamic {
            return None;
        }
        if STREAMS.contains(&word.text.as_str()) {
            return Some(Vec::new());
        }
        let (mut paths, rest) = match word.text.strip_prefix('~').filter(|_| word.in_home) {
            Some(rest) => (vec![self.policy.places.home.clone()], rest),
            None if word.text.starts_with('/') => (vec![PathBuf::from("/")], word.text.as_str()),
            None => (self.folders.clone(), word.text.as_str()),
        };
        for part in rest.split('/').filter(|part| !part.is_empty()) {
            paths = if word.glob && part.contains(['*', '?', '[']) {
                self.expand(&paths, part)?
            } else {
                paths.iter().map(|path| path.join(part)).collect()
            };
        }
        Some(paths.into_iter().map(|named| Target { real: self.policy.files.real(&named), named }).collect())
    }

    fn expand(&self, folders: &[PathBuf], part: &str) -> Option<Vec<PathBuf>> {
        let glob = globset::Glob::new(part).ok().filter(|_| !part.contains("[:"))?.compile_matcher();
        let mut matches = Vec::new();
        for folder in folders {
            let mut names = self.policy.files.list(folder)?;
            names.retain(|name| glob.is_match(name) && (part.starts_with('.') || !name.starts_with('.')));
            // A file named like an option would become one.
            if names.iter().any(|name| name.starts_with('-')) || matches.len() + names.len() > MAX_GLOB_MATCHES {
                return None;
            }
            if names.is_empty() {
                names.push(part.to_owned());
            }
            matches.extend(names.iter().map(|name| folder.join(name)));
        }
        Some(matches)
    }
}

/// The paths that an argument could hold: itself, the value of `--file=x`, `-fx` or `if=x`, or git's `HEAD:x`.
fn path_readings(word: &Word) -> Vec<Word> {
    let text = word.text.as_str();
    let attached = text.starts_with('-') && !text.starts_with("--");
    let letters = text.char_indices().skip(2).take(if attached { 8 } else { 0 }).map(|(at, _)| &text[at..]);
    let values = ['=', ':', '@']
        .into_iter()
        .filter_map(|separator| Some(text.split_once(separator)?.1))
        .filter(|value| !value.starts_with("//"));
    let parts = letters.chain(values).filter(|part| !part.is_empty() && *part != "/");
    let part = |text: &str| Word { text: text.to_owned(), in_home: text.starts_with("~/"), ..word.clone() };
    [word.clone()].into_iter().chain(parts.map(part)).collect()
}
