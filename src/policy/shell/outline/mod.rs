//! What each command of a line did, which its exit code alone does not tell.
//!
//! The line is rewritten so that each command appends its status to a file. `pipefail` would change
//! what the line does, and a `DEBUG` trap misses the end of a subshell. The rewritten line keeps its
//! output, its exit code, its line numbers, `$?`, `$_` and `PIPESTATUS`.

mod check_programs;
mod folders;
mod install_programs;
mod result;
mod step;
mod walk;

use std::path::{Path, PathBuf};

use check_programs::is_among;
use folders::Folders;
pub use result::{Failure, LineResult};
use step::{Step, Steps};

const REPORT: &str = "__bufmate_status";

/// The simple commands of one line.
pub struct Outline {
    steps: Steps,
    /// The files and folders that its checks name.
    checked_paths: Vec<PathBuf>,
}

impl Outline {
    /// The line starts in `folder`. Only what runs below one of `roots` can be a check.
    pub fn of(line: &str, folder: &Path, roots: &[PathBuf]) -> Self {
        let folders = Folders { start: folder, roots };
        let steps = walk::steps_of(line, folders, 0);
        let named_by = |step: &Step| {
            let folder = folders.of(step, &steps.all).unwrap_or_default();
            Vec::from_iter(step.named_paths().filter_map(|word| folders::resolve(&folder, word)))
        };
        let checks = steps.all.iter().filter(|step| step.is_check && step.inner.is_none());
        Self { checked_paths: checks.flat_map(named_by).collect(), steps }
    }

    pub fn has_check(&self) -> bool {
        self.steps.all.iter().any(|step| step.is_check)
    }

    /// Whether the exit code could hide a status, and the line can be made to report it.
    pub fn needs_reports(&self) -> bool {
        needs_reports(&self.steps)
    }

    /// The line, rewritten to append `STEP STATUS` to `file` after each command. `file` is a shell
    /// word. It is followed by the rewritten lines that it gives to other shells.
    pub fn with_reports(&self, file: &str) -> Vec<String> {
        with_reports(&self.steps, "", file)
    }

    /// `reports` is what the rewritten line wrote, if it ran. `code` is the line's exit code, if it has one.
    pub fn result(&self, reports: Option<&str>, code: Option<i32>) -> LineResult {
        let reports: Option<Vec<&str>> = reports.map(|text| text.lines().collect());
        LineResult {
            checked_paths: self.checked_paths.clone(),
            ..result::of(&self.steps, reports.as_deref(), code)
        }
    }
}

fn needs_reports(steps: &Steps) -> bool {
    let needs = |step: &Step| {
        step.reports() || step.rewritable_line().is_some_and(|(inner, _)| needs_reports(inner))
    };
    !steps.is_unwatchable && steps.all.iter().any(needs)
}

/// A step of an inner line is reported as `OUTER.INNER`, and `prefix` is the first part of that.
fn with_reports(steps: &Steps, prefix: &str, file: &str) -> Vec<String> {
    let (mut replacements, mut inner_lines) = (Vec::new(), Vec::new());
    for (step, number) in steps.all.iter().zip(0..) {
        if let Some((inner, word)) =
            step.rewritable_line().filter(|(inner, _)| needs_reports(inner))
        {
            let lines = with_reports(inner, &format!("{prefix}{number}."), file);
            replacements.push((word, shell_quote(&lines[0])));
            inner_lines.extend(lines);
        }
        // The braces keep it out of `set -x`, and the last argument gives `$_` its value back.
        let report = format!("{{ {REPORT} {prefix}{number} \"${{_-}}\"; }} 2>/dev/null");
        let end = match is_among(step.program(), "source . eval") {
            // Left of `&&`, `set -e` would not hold for the commands that these run.
            true => format!("; {report}; }}"),
            false => format!(" && {report} || {report}; }}"),
        };
        if step.reports() {
            let (first, last) = (step.range.start, step.range.end);
            replacements.extend([(first..first, "{ ".to_owned()), (last..last, end)]);
        }
    }
    replacements.sort_by_key(|(range, _)| (range.start, range.end));
    let mut rewritten =
        format!(r#"{REPORT}() {{ set -- "$?" "$1"; echo "$2 $1" >>{file} || :; return "$1"; }}; "#);
    let mut copied = 0;
    for (range, text) in replacements {
        rewritten.extend([&steps.line[copied..range.start], &text]);
        copied = range.end;
    }
    [vec![rewritten + &steps.line[copied..]], inner_lines].concat()
}

/// `word` as the shell must be given it.
pub fn shell_quote(word: &str) -> String {
    let is_plain = |c: char| c.is_alphanumeric() || "-_./:,@%+".contains(c);
    match !word.is_empty() && word.chars().all(is_plain) {
        true => word.to_owned(),
        false => format!("'{}'", word.replace('\'', r"'\''")),
    }
}
