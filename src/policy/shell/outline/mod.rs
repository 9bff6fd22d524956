//! What each command of a line did, which its exit code alone does not tell.
//!
//! The line is rewritten so that each command appends its status to a file. `pipefail` would change
//! what the line does, and a `DEBUG` trap misses the end of a subshell. The rewritten line keeps its
//! output, its exit code, its line numbers, `$?`, `$_` and `PIPESTATUS`.

mod check_programs;
mod step;
mod steps;

use std::collections::BTreeMap;

use check_programs::is_among;
use step::Step;
use steps::Steps;

const REPORT: &str = "__bufmate_status";
const KILLED_BY_SIGPIPE: i32 = 128 + 13;

/// The simple commands of one line.
pub struct Outline(Steps);

/// What came of a line.
#[derive(Default)]
pub struct LineResult {
    /// Whether every command succeeded, as far as that is known.
    pub has_passed: bool,
    /// The failures that the line's exit code does not show.
    pub hidden_failures: Vec<Failure>,
    /// Nothing in the line but its checks could have changed a file.
    pub only_checks_write: bool,
    /// It has failed, and one of its checks is known to be the cause.
    pub has_failed_check: bool,
    /// Why it is not certain that its checks passed.
    pub doubt: Option<&'static str>,
    /// The tests, linters and builds that ran, each with its folder and without its wrappers.
    pub checks: Vec<String>,
    /// A line that runs those again, and does nothing else.
    pub checks_alone: Option<String>,
    /// A line that stages, commits, branches and tags as this one did, and edits nothing.
    pub git_alone: Option<String>,
}

#[derive(Clone)]
pub struct Failure {
    pub command: String,
    pub code: i32,
    pub is_check: bool,
}

impl Outline {
    pub fn of(line: &str) -> Self {
        Self(Steps::of(line))
    }

    pub fn has_check(&self) -> bool {
        self.0.all.iter().any(|step| step.is_check)
    }

    /// Whether the exit code could hide a status, and the line can be made to report it.
    pub fn needs_reports(&self) -> bool {
        !self.0.is_unwatchable && self.0.all.iter().any(Step::reports)
    }

    /// `line`, rewritten to append `STEP STATUS` to `file` after each command. `file` is a shell word.
    pub fn with_reports(&self, line: &str, file: &str) -> String {
        let mut insertions = Vec::new();
        for (step, number) in self.0.all.iter().zip(0..).filter(|(step, _)| step.reports()) {
            // The braces keep it out of `set -x`, and the last argument gives `$_` its value back.
            let report = format!("{{ {REPORT} {number} \"$_\"; }} 2>/dev/null");
            let end = match is_among(step.program(), "source . eval") {
                // Left of `&&`, `set -e` would not hold for the commands that these run.
                true => format!("; {report}; }}"),
                false => format!(" && {report} || {report}; }}"),
            };
            insertions.extend([(step.range.start, "{ ".to_owned()), (step.range.end, end)]);
        }
        insertions.sort_by_key(|(at, _)| *at);
        let mut rewritten = format!(
            r#"{REPORT}() {{ set -- "$?" "$1"; echo "$2 $1" >>{file} || :; return "$1"; }}; "#
        );
        let mut copied = 0;
        for (at, text) in insertions {
            rewritten.extend([&line[copied..at], &text]);
            copied = at;
        }
        rewritten + &line[copied..]
    }

    /// `reports` is what the rewritten line wrote, if it ran. `code` is the line's exit code, if it has one.
    pub fn result(&self, reports: Option<&str>, code: Option<i32>) -> LineResult {
        let steps = &self.0.all;
        let mut statuses: BTreeMap<usize, Vec<i32>> = BTreeMap::new();
        for (step, status) in
            reports.unwrap_or_default().lines().filter_map(|it| it.split_once(' '))
        {
            if let Some((step, status)) =
                step.parse().ok().filter(|it| *it < steps.len()).zip(status.parse().ok())
            {
                statuses.entry(step).or_default().push(status);
            }
        }
        let all = || {
            statuses.iter().flat_map(|(at, all)| all.iter().map(|status| (&steps[*at], *status)))
        };
        let mut failures: Vec<Failure> = all()
            .filter(|(step, status)| is_failure(step, *status))
            .map(|(step, code)| Failure {
                command: step.text.clone(),
                code,
                is_check: step.is_check,
            })
            .collect();
        failures.dedup_by(|a, b| a.command == b.command);
        let has_deciding_step = steps.iter().any(|step| step.place.decides_exit);
        let is_exit_excused = !has_deciding_step
            && all().any(|(step, status)| {
                Some(status) == code
                    && (status == KILLED_BY_SIGPIPE || step.is_search() && step.place.is_filter)
            });
        let has_passed = failures.is_empty() && (code == Some(0) || is_exit_excused);
        let is_about_check = |step: &Step| step.is_check || step.is_trivial() || step.is_setup();
        let mut deciding = steps.iter().filter(|step| step.place.decides_exit);
        let has_failed_check = failures.iter().any(|failure| failure.is_check)
            || code != Some(0)
                && deciding.clone().any(|step| step.is_check)
                && deciding.all(is_about_check);
        if matches!(&failures[..], [only] if Some(only.code) == code && !has_deciding_step) {
            failures.clear();
        }

        let is_reported = |step: &Step| step.reports() && reports.is_some();
        let may_have_run = |at: usize| statuses.contains_key(&at) || !is_reported(&steps[at]);
        // A failure may have kept a check from running, and must not make it disappear.
        let counts = |at: usize| may_have_run(at) || !has_passed && steps[at].is_check;
        let has_succeeded =
            |at: usize| may_have_run(at) && statuses.get(&at).is_none_or(|all| all.contains(&0));
        let checks = || {
            steps
                .iter()
                .zip(0..)
                .filter(|(step, at)| step.is_check && counts(*at))
                .map(|(step, _)| step)
        };
        let is_known = |step: &Step| {
            !step.hides_statuses
                && (is_reported(step) || step.place.decides_exit && !self.0.is_unwatchable)
        };
        let doubt = match () {
            () if all().any(|(step, status)| step.is_check && status == KILLED_BY_SIGPIPE) => {
                Some("a pipe closed before its check had ended")
            }
            () if !has_passed => None,
            () if !checks().all(is_known) => Some("the status of its check is unknown"),

            () => None,
        };
        let name = |step: &Step| {
            let setup =
                step.setup.iter().filter(|at| may_have_run(**at)).map(|at| steps[*at].text.clone());
            Vec::from_iter(setup.chain([step.words.join(" ")])).join(" && ")
        };
        LineResult {
            has_passed,
            has_failed_check,
            hidden_failures: failures,
            only_checks_write: self.0.changes_no_files(),
            doubt,
            checks: checks().map(name).collect(),
            checks_alone: self.0.checks_alone(counts),
            git_alone: self.git_alone(has_succeeded),
        }
    }

    /// `None` if the line used git in a way that also changes files, as a merge does.
    fn git_alone(&self, has_succeeded: impl Fn(usize) -> bool) -> Option<String> {
        let mut chosen = Vec::new();
        for (step, _) in self.0.all.iter().zip(0..).filter(|(_, at)| has_succeeded(*at)) {
            let Some([subcommand, arguments @ ..]) = step.git_arguments() else { continue };
            let has = |options: &str| arguments.iter().any(|word| is_among(word, options));
            let text = match subcommand.as_str() {
                _ if step.is_harmless || step.place.is_substituted => continue,
                _ if step.place.needs_its_line => return None,
                "add" | "stage" | "commit" | "branch" | "tag" | "update-index" | "notes" => {
                    step.text.clone()
                }
                "checkout" if has("-b -B") => step.text.clone(),
                "switch" if has("-c -C --create") => step.text.clone(),
                "rm" | "restore" if has("--cached --staged") => step.text.clone(),
                // The files have moved or gone with the draft, and only the index lacks that.
                "rm" | "mv" => {
                    let paths = arguments.iter().filter(|word| !word.starts_with('-'));
                    format!(
                        "git add -A -- {}",
                        Vec::from_iter(paths.map(|path| shell_quote(path))).join(" ")
                    )
                }
                "stash" | "rev-parse" | "ls-files" | "config" | "push" => continue,
                _ => return None,
            };
            chosen.push((step, text));
        }
        self.0.in_their_setups(&chosen, has_succeeded)
    }
}

fn is_failure(step: &Step, status: i32) -> bool {
    let is_excused = step.place.is_tested || status == 1 && step.is_search();
    status != 0 && status != KILLED_BY_SIGPIPE && (step.is_check || !is_excused)
}

/// `word` as the shell must be given it.
pub fn shell_quote(word: &str) -> String {
    let is_plain = |c: char| c.is_alphanumeric() || "-_./:,@%+".contains(c);
    match !word.is_empty() && word.chars().all(is_plain) {
        true => word.to_owned(),
        false => format!("'{}'", word.replace('\'', r"'\''")),
    }
}
