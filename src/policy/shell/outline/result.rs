//! Judges a line by the statuses that its commands reported.

use std::collections::BTreeMap;
use std::path::PathBuf;

use super::install_programs::is_install;
use super::step::{Step, Steps};

const KILLED_BY_SIGPIPE: i32 = 128 + 13;
const NOT_FOUND: i32 = 127;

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
    /// One of its commands is known to install or remove packages.
    pub has_install: bool,
    /// A line that repeats the installs that succeeded, and does nothing else.
    pub installs_alone: Option<String>,
    /// The files and folders that its checks name.
    pub checked_paths: Vec<PathBuf>,
}

#[derive(Clone)]
pub struct Failure {
    pub command: String,
    pub code: i32,
    pub is_check: bool,
}

/// `reports` is `None` if the line ran as it was written.
pub fn of(line: &Steps, reports: Option<&[&str]>, code: Option<i32>) -> LineResult {
    let (steps, reports) = (&line.all, reports.filter(|_| !line.is_unwatchable));
    let mut statuses: BTreeMap<usize, Vec<i32>> = BTreeMap::new();
    for (step, status) in reports.into_iter().flatten().filter_map(|it| it.split_once(' ')) {
        if let Some((step, status)) =
            step.parse().ok().filter(|it| *it < steps.len()).zip(status.parse().ok())
        {
            statuses.entry(step).or_default().push(status);
        }
    }
    let inner_result = |at: usize| {
        let (inner, prefix) = (steps[at].inner.as_ref()?, format!("{at}."));
        let own = reports.filter(|_| steps[at].rewritable_line().is_some());
        let own: Option<Vec<&str>> =
            own.map(|all| all.iter().filter_map(|it| it.strip_prefix(&prefix)).collect());
        Some(of(&inner.steps, own.as_deref(), Some(0)))
    };
    let inner_results: Vec<LineResult> = (0..steps.len()).filter_map(inner_result).collect();
    let all = || {
        statuses.iter().flat_map(|(at, all)| all.iter().map(|status| (*at, &steps[*at], *status)))
    };
    // In `python -m pytest || pytest`, the first is no check if there is no such program.
    let has_passing_check = all().any(|(_, step, status)| step.is_check && status == 0);
    let is_missing = |at: usize| {
        has_passing_check && statuses.get(&at).is_some_and(|all| all.contains(&NOT_FOUND))
    };
    let failed =
        all().filter(|(_, step, status)| !step.place.decides_exit && is_failure(step, *status));
    let failed = failed.map(|(at, step, code)| Failure {
        command: step.text.clone(),
        code,
        is_check: step.is_check && !is_missing(at),
    });
    let mut failures: Vec<Failure> =
        inner_results.iter().flat_map(|it| it.hidden_failures.clone()).chain(failed).collect();
    failures.dedup_by(|a, b| a.command == b.command);

    let deciding = || steps.iter().filter(|step| step.place.decides_exit);
    let has_deciding_step = deciding().next().is_some();
    let is_exit_excused = !has_deciding_step
        && all().any(|(_, step, status)| {
            Some(status) == code
                && (status == KILLED_BY_SIGPIPE || step.is_search() && step.place.is_filter)
        });
    let has_passed = failures.is_empty() && (code == Some(0) || is_exit_excused);
    let is_about_check = |step: &Step| step.is_check || step.is_trivial() || step.is_setup();
    let has_failed_check = failures.iter().any(|failure| failure.is_check)
        || code != Some(0)
            && deciding().any(|step| step.is_check)
            && deciding().all(is_about_check);
    if matches!(&failures[..], [only] if Some(only.code) == code && !has_deciding_step) {
        failures.clear();
    }

    let is_reported = |step: &Step| step.reports() && reports.is_some();
    let counts = |at: usize| match statuses.get(&at) {
        Some(_) if steps[at].is_check => !is_missing(at),
        Some(all) => all.contains(&0),
        // A failure may have kept a check from running, and must not make it disappear.
        None => !is_reported(&steps[at]) || !has_passed && steps[at].is_check,
    };
    let checks = || {
        steps
            .iter()
            .zip(0..)
            .filter(|(step, at)| step.is_check && counts(*at))
            .map(|(step, _)| step)
    };
    let has_installed = |at: usize| {
        counts(at)
            && (statuses.contains_key(&at) || code == Some(0) || !is_install(&steps[at].words))
    };
    let is_known =
        |step: &Step| is_reported(step) || step.place.decides_exit && !line.is_unwatchable;
    let doubt = match () {
        () if all().any(|(_, step, status)| step.is_check && status == KILLED_BY_SIGPIPE) => {
            Some("a pipe closed before its check had ended")
        }
        () if !has_passed => None,
        () if !checks().all(is_known) => Some("the status of its check is unknown"),
        () => inner_results.iter().find_map(|inner| inner.doubt),
    };
    let name = |step: &Step| {
        let setup = step.setup.iter().filter(|at| counts(**at)).map(|at| steps[*at].text.clone());
        Vec::from_iter(setup.chain([step.words.join(" ")])).join(" && ")
    };
    LineResult {
        has_passed,
        has_failed_check,
        hidden_failures: failures,
        only_checks_write: line.changes_no_files(),
        doubt,
        checks: checks().map(name).collect(),
        checks_alone: line.checks_alone(counts),
        installs_alone: line.installs_alone(has_installed),
        has_install: line.has_install(),
        checked_paths: Vec::new(),
    }
}

fn is_failure(step: &Step, status: i32) -> bool {
    let is_excused = step.place.is_tested || status == 1 && step.is_search();
    status != 0 && status != KILLED_BY_SIGPIPE && (step.is_check || !is_excused)
}
