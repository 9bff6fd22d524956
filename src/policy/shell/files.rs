//! Judges the files that a command is seen to read and write.

use std::cell::OnceCell;
use std::path::{Path, PathBuf};

use super::parse::{Command, Direction};
use super::programs::{self, Reads};
use super::word::Word;
use super::{Findings, TOOL};
use crate::config::Mode;
use crate::config::secrets::FileKind;
use crate::host::Risk;
use crate::policy::{Question, Target, Verdict};

const MAX_GLOB_MATCHES: usize = 2000;
const STREAMS: &[&str] = &[
    "/dev/null",
    "/dev/stdin",
    "/dev/stdout",
    "/dev/stderr",
    "/dev/tty",
    "/dev/zero",
    "/dev/fd/1",
    "/dev/fd/2",
];

impl Findings<'_> {
    /// Judges the files that a command reads. Every argument is treated as a possible path.
    pub fn add_reads(&mut self, command: &Command, reads: Option<Reads>) {
        let policy = self.policy;
        let mut paths = Vec::new();
        let excludes = |word: &&Word| {
            reads == Some(Reads::History)
                && [":!", ":^", ":(exclude)"].iter().any(|start| word.text.starts_with(start))
        };
        for word in
            command.arguments().iter().filter(|word| !excludes(word)).flat_map(path_readings)
        {
            match self.targets(&word) {
                Some(targets) => paths.extend(targets),
                None if reads.is_some() => self.unproven(
                    Risk::Medium,
                    format!("it is unclear what `{}` stands for", word.text),
                    Vec::new(),
                ),
                None => {}
            }
        }
        paths.retain(|target| policy.files.exists(&target.real) || reads == Some(Reads::History));
        for target in &paths {
            self.add_read(target, reads != Some(Reads::Names));
        }
        let Some(Reads::Recursive { skips_ignored }) = reads else { return };
        // The first operand may be a pattern that happens to name a file.
        let everything = paths.len() < programs::operands(command.arguments()).len().max(2)
            && !self.names_its_folders(command);
        let starts = paths
            .into_iter()
            .map(|target| target.real)
            .chain(self.folders.iter().filter(|_| everything).cloned());
        let starts = Vec::from_iter(starts);
        if let Some(file) = self.unmasked_file_below(&starts, skips_ignored) {
            let reason = format!(
                "`{}` may print {}, which a rule keeps from being read; the Grep tool skips such files",
                command.program(),
                file.display()
            );
            self.guard(Some(Verdict::ask(Risk::Medium, reason, Vec::new())));
        }
        let guarded = |path: &Path| !policy.may_show(path, true);
        if starts.iter().any(|start| {
            policy.is_inside(start) && policy.files.any_below(start, skips_ignored, &guarded)
        }) {
            self.unproven(
                Risk::Medium,
                format!("`{}` may read secrets or denied files", command.program()),
                Vec::new(),
            );
        }
    }

    /// A sandbox lets a command read a guarded file, and masking hides only the values of secret files.
    fn unmasked_file_below(&self, starts: &[PathBuf], skips_ignored: bool) -> Option<PathBuf> {
        let (policy, found) = (self.policy, OnceCell::new());
        if !policy.is_confined() || policy.rules_on_reading().next().is_none() {
            return None;
        }
        let note = |path: &Path| {
            let name = path.file_name().unwrap_or_default().to_string_lossy();
            policy.is_guarded(path)
                && FileKind::of(&name, || false) != Some(FileKind::Secrets)
                && found.set(path.to_owned()).is_ok()
        };
        for start in starts {
            policy.files.any_below(start, skips_ignored, &note);
        }
        found.into_inner()
    }

    /// If `find` or `rg --files` supplies the command's arguments, returns the command without
    /// them. Returns `None` if any listed file may not be read, or could be taken for an option.
    pub fn without_listed_files(&self, command: &Command) -> Option<Command> {
        let (policy, listing) = (self.policy, command.listing.as_ref()?);
        let mut bare = command.clone();
        bare.words.retain(|word| !word.dynamic);
        let counts_only = ["wc", "ls", "stat", "du"].contains(&command.program());
        // Without a pattern of its own, or with `-r`, grep would do more than read these files.
        let is_plain =
            command.program() != "grep" || !programs::operands(bare.arguments()).is_empty();
        let takes_value =
            bare.words.last().is_some_and(|word| word.is_flag() && word.text.ends_with(['f', 'e']));
        if !is_plain
            || takes_value
            || matches!(programs::read_only(&bare)?, Reads::Recursive { .. })
        {
            return None;
        }
        let name = listing.name.as_ref().filter(|name| !name.contains(['{', '[', '\\']));
        let name =
            name.and_then(|name| globset::Glob::new(name).ok()).map(|glob| glob.compile_matcher());
        for start in listing
            .folders
            .iter()
            .map(|word| self.targets(word))
            .collect::<Option<Vec<_>>>()?
            .concat()
        {
            let is_unsafe = |path: &Path| {
                let below = path.strip_prefix(&start.real).unwrap_or(path).to_string_lossy();
                let is_listed = name
                    .as_ref()
                    .is_none_or(|glob| path.file_name().is_some_and(|name| glob.is_match(name)));
                // xargs splits a name at white space, and takes quotes out of it.
                let is_split = below.contains(|c: char| c.is_whitespace() || "'\"\\".contains(c));
                let may_be_option = below.starts_with('-') || is_split && below.contains('-');
                let may_read = || {
                    let real = policy.files.real(path);
                    !is_split && policy.is_inside(&real) && policy.may_show(&real, true)
                };
                is_listed && (may_be_option || !counts_only && !may_read())
            };
            if !policy.is_inside(&start.real)
                || policy.files.any_below(&start.real, listing.skips_ignored, &is_unsafe)
            {
                return None;
            }
        }
        listing.folders.iter().all(|word| !word.text.contains(char::is_whitespace)).then_some(bare)
    }

    /// Whether the last of several operands is a path, and not the value of an option.
    fn names_its_folders(&self, command: &Command) -> bool {
        let [.., before, last] = command.arguments() else { return false };
        let exists = |targets: Vec<Target>| {
            targets.iter().all(|target| self.policy.files.exists(&target.real))
        };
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

    pub fn add_read(&mut self, target: &Target, content: bool) {
        let policy = self.policy;
        let secret = policy.is_secret(&target.real) || policy.is_secret(&target.named);
        match policy.judge_read("Read", target) {
            Verdict::Ask(_) if secret && !content && policy.is_inside(&target.real) => {}
            Verdict::Ask(question) if !secret && !question.grants.is_empty() => {
                self.unproven_questions.push(question)
            }
            verdict => self.guard(Some(verdict)),
        }
    }

    pub fn add_written(&mut self, command: &Command, word: &Word) {
        let policy = self.policy;
        let mut targets = self.targets(word).unwrap_or_default();
        // `rm link` removes the link, and not what it points at.
        if command.program() == "rm" && !word.text.ends_with('/') {
            for target in &mut targets {
                if let (Some(folder), Some(name)) =
                    (target.named.parent(), target.named.file_name())
                {
                    target.real = policy.files.real(folder).join(name);
                }
            }
        }
        for target in targets {
            let whole_workspace =
                policy.places.roots.contains(&target.real) && command.program() == "rm";
            // With a private `/tmp`, a path that is not in the real `/tmp` can only be the chat's
            // own.
            let is_own = policy.is_temporary(&target.real)
                || policy.has_own_tmp
                    && target.real.starts_with("/tmp")
                    && !policy.files.exists(&target.real);
            if programs::is_recursive(command)
                && !is_own
                && (!policy.is_inside(&target.real) || whole_workspace)
            {
                self.destructive(format!(
                    "`{}` sweeps through {}, beyond the workspace's contents",
                    command.program(),
                    target.real.display()
                ));
            }
            self.add_device(&target);
            self.guard(
                policy.restrict_write(TOOL, &target, false).filter(|_| policy.mode != Mode::Plan),
            );
        }
    }

    fn add_device(&mut self, target: &Target) {
        let is_device = target.real.starts_with("/dev")
            && !["/dev/shm", "/dev/tcp", "/dev/udp"]
                .iter()
                .any(|folder| target.real.starts_with(folder));
        if is_device && !STREAMS.iter().any(|stream| target.real == Path::new(stream)) {
            self.destructive(format!("it writes to the device {}", target.real.display()));
        }
    }

    pub fn add_redirection(&mut self, direction: Direction, word: &Word) {
        let policy = self.policy;
        let Some(targets) = self
            .targets(word)
            .filter(|_| !word.text.starts_with("/dev/tcp") && !word.text.starts_with("/dev/udp"))
        else {
            self.cannot_rule_out(
                |rule| rule.names(if direction == Direction::Read { "Read" } else { "Write" }),
                "a file's name is computed",
            );
            return self.unproven(
                Risk::Medium,
                format!("it redirects to `{}`", word.text),
                Vec::new(),
            );
        };
        for target in targets {
            if direction == Direction::Read {
                self.add_read(&target, true);
                continue;
            }
            self.read_only = false;
            self.add_device(&target);
            let overwrites = direction == Direction::Overwrite && policy.files.exists(&target.real);
            match (
                policy.restrict_write(TOOL, &target, overwrites),
                policy.judge_write(TOOL, &target, overwrites),
            ) {
                (None, Verdict::Ask(question)) => {
                    let reason = format!("it writes {}", target.real.display());
                    self.unproven_questions.push(Question {
                        reason,
                        risk: question.risk.max(Risk::Medium),
                        ..question
                    });
                }
                (None, allowed) => self.allowance = Some(allowed),
                (restricted, _) => self.guard(restricted),
            }
        }
    }

    /// Every file that a word may name; `None` if that cannot be told.
    pub fn targets(&self, word: &Word) -> Option<Vec<Target>> {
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
        Some(
            paths
                .into_iter()
                .map(|named| Target { real: self.policy.files.real(&named), named })
                .collect(),
        )
    }

    fn expand(&self, folders: &[PathBuf], part: &str) -> Option<Vec<PathBuf>> {
        let glob =
            globset::Glob::new(part).ok().filter(|_| !part.contains("[:"))?.compile_matcher();
        let mut matches = Vec::new();
        for folder in folders {
            let mut names = self.policy.files.list(folder)?;
            names.retain(|name| {
                glob.is_match(name) && (part.starts_with('.') || !name.starts_with('.'))
            });
            // A matching file whose name starts with `-` would be taken for an option.
            if names.iter().any(|name| name.starts_with('-'))
                || matches.len() + names.len() > MAX_GLOB_MATCHES
            {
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

/// The paths that an argument could hold: itself, the value of `--file=x`, `-fx` or `if=x`, or
/// git's `HEAD:x`.
fn path_readings(word: &Word) -> Vec<Word> {
    let text = word.text.as_str();
    let attached = text.starts_with('-') && !text.starts_with("--");
    let letters =
        text.char_indices().skip(2).take(if attached { 8 } else { 0 }).map(|(at, _)| &text[at..]);
    let values = ['=', ':', '@']
        .into_iter()
        .filter_map(|separator| Some(text.split_once(separator)?.1))
        .filter(|value| !value.starts_with("//"));
    let parts = letters.chain(values).filter(|part| !part.is_empty() && *part != "/");
    let part = |text: &str| Word {
        text: text.to_owned(),
        in_home: text.starts_with("~/"),
        ..word.clone()
    };
    [word.clone()].into_iter().chain(parts.map(part)).collect()
}
