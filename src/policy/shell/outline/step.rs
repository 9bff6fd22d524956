//! The simple commands of a line: what each is for, and where it stands.

use std::ops::Range;

use super::check_programs::is_among;
use super::install_programs::{is_install, repeat_of};

/// These cannot fail in a way that matters. Some also read the status of the command before them.
const TRIVIAL: &str = "echo printf true : test [ exit return break continue shift set shopt trap wait exec \
    read umask ulimit jobs";
const SETUP: &str = "cd pushd popd source . umask ulimit shopt export";
const SEARCHES: &str = "grep egrep fgrep zgrep rg ag ack pgrep";

#[derive(Default)]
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
    /// The line that it gives to another shell, as in `bash -c LINE`.
    pub inner: Option<InnerLine>,
    /// The earlier steps that set its folder and variables.
    pub setup: Vec<usize>,
    pub place: Place,
}

pub struct InnerLine {
    pub steps: Steps,
    /// Where the outer line has it as one word. `None` if it cannot be rewritten there.
    pub word: Option<Range<usize>>,
}

/// The simple commands of one line, in their order.
#[derive(Default)]
pub struct Steps {
    pub line: String,
    pub all: Vec<Step>,
    /// The line is not understood well enough to be rewritten, or would notice that it was.
    pub is_unwatchable: bool,
    pub has_background: bool,
    /// A redirection writes to a file that a check could read.
    pub writes_files: bool,
}

impl Steps {
    /// Whether nothing but its checks could have changed a file.
    pub fn changes_no_files(&self) -> bool {
        !self.writes_files && self.all.iter().all(|step| step.is_harmless)
    }

    /// A line that runs only the checks, each in its folder and with its variables. `counts` tells
    /// which steps to go by. Returns `None` if there are no checks, or they need the rest of the line.
    pub fn checks_alone(&self, counts: impl Fn(usize) -> bool) -> Option<String> {
        self.alone(|step| step.is_check.then_some(&step.text), counts)
    }

    /// Like `checks_alone`, for the commands that install packages.
    pub fn installs_alone(&self, counts: impl Fn(usize) -> bool) -> Option<String> {
        self.alone(|step| repeat_of(&step.text, &step.words), counts)
    }

    pub fn has_install(&self) -> bool {
        self.all.iter().any(|step| is_install(&step.words))
    }

    /// `wanted` gives the text that stands for a step, if that is to run.
    fn alone(
        &self,
        wanted: impl Fn(&Step) -> Option<&str>,
        counts: impl Fn(usize) -> bool,
    ) -> Option<String> {
        let steps = self.all.iter().zip(0..).filter(|(_, at)| counts(*at));
        let steps: Vec<(&Step, &str)> =
            steps.filter_map(|(step, _)| Some((step, wanted(step)?))).collect();
        let groups = steps.chunk_by(|a, b| a.0.setup == b.0.setup).map(|group| {
            let setup =
                group[0].0.setup.iter().filter(|at| counts(**at)).map(|at| &*self.all[*at].text);
            Vec::from_iter(setup.chain(group.iter().map(|(_, text)| *text))).join(" && ")
        });
        match &Vec::from_iter(groups)[..] {
            _ if self.has_background || steps.iter().any(|(step, _)| step.place.needs_its_line) => {
                None
            }
            [] => None,
            [only] => Some(only.clone()),
            groups => Some(format!("({})", groups.join(") && ("))),
        }
    }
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

    /// The operands that look like files or folders.
    pub fn named_paths(&self) -> impl Iterator<Item = &str> {
        let is_operand = |pair: &&[String]| {
            !pair[1].starts_with('-')
                && (!pair[0].starts_with('-') || is_among(&pair[0], "-C -q -v -x"))
        };
        let operands =
            self.words.windows(2).filter(is_operand).filter_map(|pair| pair[1].split("::").next());
        let has_extension = |word: &str| {
            word.rsplit_once('.').is_some_and(|(_, it)| is_among(it, "py js ts mjs sh rb php lua"))
        };
        operands.filter(move |word| {
            (word.contains('/') || has_extension(word))
                && !word.contains(['*', '?', '=', '@', ' '])
                && !word.ends_with("...")
        })
    }

    /// The line that it gives to another shell, and the word that holds that, if it can be rewritten.
    pub fn rewritable_line(&self) -> Option<(&Steps, Range<usize>)> {
        let InnerLine { steps, word } =
            self.inner.as_ref().filter(|_| !self.place.is_unwatchable)?;
        Some((steps, word.clone()?))
    }

    /// Whether the line is made to report its status.
    pub fn reports(&self) -> bool {
        let Place { decides_exit, is_unwatchable, is_substituted, .. } = self.place;
        // An install is repeated later only if it succeeded, which a failing line does not tell.
        (!decides_exit || is_install(&self.words))
            && !is_unwatchable
            && !self.is_trivial()
            && (self.is_check || !is_substituted)
    }
}
