//! One simple command of a line: what it is for, and where it stands.

use std::ops::Range;

use super::check_programs::is_among;

/// These cannot fail in a way that matters. Some also read the status of the command before them.
const TRIVIAL: &str = "echo printf true : test [ exit return break continue shift set shopt trap wait exec \
    read umask ulimit jobs";
const SETUP: &str = "cd pushd popd source . umask ulimit shopt export";
const SEARCHES: &str = "grep egrep fgrep zgrep rg ag ack pgrep";

#[derive(Clone, Default)]
pub struct Step {
    /// The command in the line, without a leading `time` or any redirection that follows it.
    pub range: Range<usize>,
    /// What runs it again, with its input and without its output redirections.
    pub text: String,
    /// The program and its arguments, inside any wrapper such as `timeout`.
    pub words: Vec<String>,
    pub is_check: bool,
    /// It is known to change no file.
    pub is_harmless: bool,
    /// It runs a line of its own, whose exit code may hide a failure.
    pub hides_statuses: bool,
    /// The earlier steps that set its folder and variables.
    pub setup: Vec<usize>,
    pub place: Place,
}

#[derive(Clone, Copy, Default)]
pub struct Place {
    /// The line succeeds only if this command runs and succeeds.
    pub decides_exit: bool,
    /// It is a condition, or follows a `!`.
    pub is_tested: bool,
    /// It reads the output of the command before it in a pipeline.
    pub is_filter: bool,
    /// It stands in `$(…)`.
    pub is_substituted: bool,
    /// It cannot be made to report its status, as in the background or in a function.
    pub is_unwatchable: bool,
    /// It makes no sense outside its line, as in a loop.
    pub needs_its_line: bool,
}

impl Step {
    pub fn program(&self) -> &str {
        self.words.first().and_then(|path| path.rsplit('/').next()).unwrap_or_default()
    }

    /// An assignment, which has no words, is one too.
    pub fn is_setup(&self) -> bool {
        self.words.is_empty() || is_among(self.program(), SETUP)
    }

    pub fn is_trivial(&self) -> bool {
        self.words.is_empty() || is_among(self.program(), TRIVIAL)
    }

    /// Its exit code 1 only says that nothing was found.
    pub fn is_search(&self) -> bool {
        is_among(self.program(), SEARCHES) || self.git_arguments().is_some_and(|it| it[0] == "grep")
    }

    /// For a call of git, its subcommand and what follows that.
    pub fn git_arguments(&self) -> Option<&[String]> {
        let mut rest = self.words.get(1..).filter(|_| self.program() == "git")?;
        while let Some(option) = rest.first().filter(|word| word.starts_with('-')) {
            rest = rest.get(1 + usize::from(option == "-c" || option == "-C")..)?;
        }
        Some(rest).filter(|rest| !rest.is_empty())
    }

    /// Whether the line is made to report its status.
    pub fn reports(&self) -> bool {
        let Place { decides_exit, is_unwatchable, is_substituted, .. } = self.place;
        !decides_exit && !is_unwatchable && !self.is_trivial() && (self.is_check || !is_substituted)
    }
}
