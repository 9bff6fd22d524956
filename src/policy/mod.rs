//! Decides whether something runs, asks or is refused. No I/O: it sees the disk only through
//! `Files`.

pub mod address;
mod desktop;
mod network;
mod paths;
mod rule;
mod shell;

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

use crate::config::{Mode, Permissions, RuleText};
use crate::host::Risk;
pub use network::Connection;
pub use rule::{NETWORK, Rule, names_tool};
pub use shell::outline::{Failure, LineResult, Outline, shell_quote};
pub use shell::{GitFacts, Shell, ShellAnalysis, Workdir};

pub trait Files: Send + Sync {
    fn real(&self, path: &Path) -> PathBuf;
    fn exists(&self, path: &Path) -> bool;
    /// The names in a folder; `None` if there are too many.
    fn list(&self, folder: &Path) -> Option<Vec<String>>;
    /// Whether any file below `folder` passes `test`; also true if there are too many to tell.
    fn any_below(&self, folder: &Path, skip_ignored: bool, test: &dyn Fn(&Path) -> bool) -> bool;
}

/// A path as it was named, and with its symlinks resolved.
#[derive(Clone, Debug)]
pub struct Target {
    pub named: PathBuf,
    pub real: PathBuf,
}

#[derive(Clone, Debug)]
pub enum Action {
    /// Changes nothing and reveals nothing outside the chat.
    Free,
    Read(Target),
    Write {
        target: Target,
        overwrites: bool,
    },
    /// The files of one change set.
    WriteAll(Vec<Target>),
    Shell(Shell),
    /// Running a command outside the sandbox.
    Unconfined(String),
    /// Seeing the user's screen, or using their mouse and keyboard.
    Desktop(Use),
    Fetch {
        url: String,
        host: String,
    },
    /// A connection to a loopback or private address; `host` includes the port.
    Private {
        url: String,
        host: String,
        class: address::Class,
    },
    /// A connection to a server in the chat's own sandbox.
    Inside {
        url: String,
        host: String,
    },
    /// A sandboxed command's connection to a host outside the sandbox.
    Connect(Connection),
    /// Saving a buffer that holds the user's own typing.
    Save(Target),
    /// A command from the settings, which runs in the sandbox if there is one.
    Program(Use),
    Other(Use),
}

/// What a tool does that none of the kinds above describes.
#[derive(Clone, Debug)]
pub struct Use {
    pub detail: String,
    /// What a rule's parentheses are matched against.
    pub subject: String,
    pub risk: Risk,
    pub reason: String,
    pub changes_things: bool,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Verdict {
    Allow { by: String },
    Ask(Question),
    Deny { by: String, reason: String },
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Question {
    pub risk: Risk,
    pub reason: String,
    /// The narrowest useful rules that would allow it; none if it must be asked each time.
    pub grants: Vec<String>,
    /// Whether it is asked even in `yolo` mode, and after "approve everything".
    pub insistent: bool,
}

impl Question {
    /// Combines several questions into one, with the highest risk and all their grants.
    pub fn for_all(questions: Vec<Self>) -> Option<Self> {
        let insistent = questions.iter().any(|question| question.insistent);
        let mut grants: Vec<String> = questions.iter().flat_map(|one| one.grants.clone()).collect();
        grants.sort();
        grants.dedup();
        grants.retain(|_| questions.iter().all(|question| !question.grants.is_empty()));
        let worst =
            questions.into_iter().max_by_key(|question| (question.risk, question.insistent))?;
        Some(Self { grants, insistent, ..worst })
    }
}

impl Verdict {
    fn allow(by: impl Into<String>) -> Self {
        Verdict::Allow { by: by.into() }
    }

    fn ask(risk: Risk, reason: impl Into<String>, grants: Vec<String>) -> Self {
        Verdict::Ask(Question { risk, reason: reason.into(), grants, insistent: false })
    }

    fn deny(by: &str, reason: impl Into<String>) -> Self {
        Verdict::Deny { by: by.to_owned(), reason: reason.into() }
    }

    pub fn is_allow(&self) -> bool {
        matches!(self, Verdict::Allow { .. })
    }
}

/// The places that rules and boundaries refer to. All are real paths.
#[derive(Clone, Debug)]
pub struct Places {
    /// Commands start in the first.
    pub roots: Vec<PathBuf>,
    /// The project's own folders, while the agent is in a worktree. Ask and deny rules apply there
    /// too.
    pub former_roots: Vec<PathBuf>,
    pub home: PathBuf,
    /// bufmate's own settings and state.
    pub own: Vec<PathBuf>,
    /// The folders from which git runs hooks, other than its own.
    pub hooks: Vec<PathBuf>,
}

impl Places {
    /// These places as seen by a rule from a settings file `levels` folders above the workspace.
    fn levels_above(&self, levels: usize) -> Self {
        let raise = |roots: &[PathBuf]| {
            let count = if levels == 0 { roots.len() } else { 1 };
            roots
                .iter()
                .take(count)
                .filter_map(|root| root.ancestors().nth(levels))
                .map(Path::to_owned)
                .collect()
        };
        Self { roots: raise(&self.roots), former_roots: raise(&self.former_roots), ..self.clone() }
    }
}

#[derive(Clone)]
pub struct Policy {
    pub mode: Mode,
    /// The user approved everything in this chat.
    pub approve_all: bool,
    /// The rules that the user granted for this chat alone.
    pub chat_grants: Vec<String>,
    /// Why commands cannot be confined; `None` if they can.
    pub no_sandbox: Option<String>,
    /// The folder of the chat's own temporary files.
    pub temp_dir: Option<PathBuf>,
    /// Commands see a folder in `temp_dir` as `/tmp`.
    pub has_own_tmp: bool,
    /// `sandbox.network` allows every connection that no rule restricts.
    pub opens_network: bool,
    pub places: Places,
    allow: Vec<Rule>,
    ask: Vec<Rule>,
    deny: Vec<Rule>,
    allow_destructive: bool,
    forbid_overwrite: bool,
    files: &'static dyn Files,
}

impl Policy {
    /// `tools` are the names that a rule may use.
    pub fn new(
        permissions: &Permissions,
        mode: Mode,
        places: Places,
        tools: &[&str],
        files: &'static dyn Files,
    ) -> Result<Self> {
        let parse = |rules: &[RuleText], restricts: bool| -> Result<Vec<Rule>> {
            let parse = |rule: &RuleText| {
                Rule::parse(rule, restricts, &places, files)
                    .and_then(|parsed| {
                        if rule.is_foreign {
                            Ok(parsed)
                        } else {
                            parsed.ensure_tool_exists(tools).map(|()| parsed)
                        }
                    })
                    .with_context(|| format!("{}: the rule `{}`", rule.origin, rule.text))
            };
            rules.iter().map(parse).collect()
        };
        Ok(Self {
            mode,
            approve_all: false,
            chat_grants: Vec::new(),
            no_sandbox: None,
            temp_dir: None,
            has_own_tmp: false,
            opens_network: false,
            allow: parse(&permissions.allow, false)?,
            ask: parse(&permissions.ask, true)?,
            deny: parse(&permissions.deny, true)?,
            places,
            allow_destructive: permissions.destructive,
            forbid_overwrite: permissions.forbid_overwrite,
            files,
        })
    }

    pub fn grant(&mut self, rule: &RuleText) -> Result<()> {
        self.allow.push(Rule::parse(rule, false, &self.places, self.files)?);
        Ok(())
    }

    pub fn judge(&self, tool: &str, action: &Action) -> Verdict {
        match self.judge_as_if_asking(tool, action) {
            Verdict::Ask(question) if !question.insistent && self.mode == Mode::Yolo => {
                self.by_mode()
            }
            Verdict::Ask(question) if !question.insistent && self.approve_all => {
                Verdict::allow("user: everything in this chat")
            }
            verdict => verdict,
        }
    }

    /// A sentence for the model about the rules that let a command run unasked, if it needs any.
    pub fn allowed_commands(&self) -> Option<String> {
        let needs_none =
            self.is_confined() || self.approve_all || matches!(self.mode, Mode::Yolo | Mode::Plan);
        let rules = self.allow.iter().filter(|rule| rule.names("Bash") && !needs_none);
        let rules = Vec::from_iter(rules.map(|rule| rule.text.as_str())).join(", ");
        (!rules.is_empty()).then(|| {
            format!(
                "Commands run unasked if they are known to only read, like ls, grep and git diff, or match {}.",
                crate::text::display::one_line(&rules, 1500)
            )
        })
    }

    /// Whether some use of `tool` may need no approval, by the mode or by a rule.
    pub fn may_allow(&self, tool: &str) -> bool {
        self.approve_all
            || self.mode == Mode::Yolo
            || self.allow.iter().any(|rule| rule.names(tool))
    }

    pub fn has_denials(&self) -> bool {
        !self.deny.is_empty()
    }

    /// The rules that keep files from being read unasked.
    pub fn rules_on_reading(&self) -> impl Iterator<Item = &Rule> {
        self.deny.iter().chain(&self.ask).filter(|rule| rule.has_argument() && rule.names("Read"))
    }

    fn is_confined(&self) -> bool {
        self.mode.has_sandbox() && self.no_sandbox.is_none()
    }

    /// Whether a search or a mention may show this file without asking.
    pub fn may_show(&self, path: &Path, content: bool) -> bool {
        // This is a fast path: a search calls this for every file, and most projects have no rules.
        let is_private =
            || self.is_secret(path) || self.is_confined() && self.is_hidden_in_sandbox(path);
        if self.deny.is_empty() && self.ask.is_empty() && !(content && is_private()) {
            return true;
        }
        let target = Target { named: path.to_owned(), real: path.to_owned() };
        let matches = |rule: &Rule| rule.covers_path("Read", &target);
        if self.deny.iter().any(matches) {
            return false;
        }
        let guarded = content
            && (is_private() || self.ask.iter().any(|rule| rule.has_argument() && matches(rule)));
        !guarded || self.judge("Read", &Action::Read(target)).is_allow()
    }

    fn judge_as_if_asking(&self, tool: &str, action: &Action) -> Verdict {
        // A rule that denies a tool by name applies to every kind of action.
        if let Some(denial @ Verdict::Deny { .. }) =
            self.by_restrictions(|rule| !rule.has_argument() && rule.names(tool))
        {
            return denial;
        }
        match action {
            Action::Free => self
                .by_rules(|rule| rule.covers_use(tool, ""))
                .unwrap_or_else(|| Verdict::allow("harmless")),
            Action::Read(target) => self.judge_read(tool, target),
            Action::Write { target, overwrites } => self.judge_write(tool, target, *overwrites),
            Action::WriteAll(targets) => self.judge_writes(tool, targets),
            Action::Desktop(using) => self.judge_desktop(tool, using),
            Action::Shell(command) => shell::judge(self, command),
            Action::Connect(connection) => self.judge_connection(connection),
            Action::Unconfined(command) => {
                self.by_rules(|rule| rule.covers_use("Unsandboxed", command)).unwrap_or_else(|| {
                    let grant = format!("Unsandboxed({})", rule::literal(command));
                    Verdict::ask(
                        Risk::High,
                        "it may need more than the sandbox allows, and this runs it without one",
                        vec![grant],
                    )
                })
            }
            Action::Fetch { host, .. } => {
                (self.by_rules(|rule| rule.covers_host(tool, host, false))).unwrap_or_else(|| {
                    Verdict::ask(
                        Risk::Low,
                        format!("sends a request to {host}"),
                        vec![format!("WebFetch({host})")],
                    )
                })
            }
            Action::Inside { host, .. } => self
                .by_restrictions(|rule| rule.covers_host(tool, host, true))
                .unwrap_or_else(|| Verdict::allow("sandbox")),
            Action::Private { host, class, .. } => {
                self.by_rules(|rule| rule.covers_host(tool, host, true)).unwrap_or_else(|| {
                    Verdict::ask(
                        Risk::High,
                        format!("{host} is a {} address", class.name()),
                        vec![format!("WebFetch({host})")],
                    )
                })
            }
            Action::Save(target) => {
                self.by_rules(|rule| rule.covers_path("Save", target)).unwrap_or_else(|| {
                    let reason =
                        "the buffer holds your own typing beside the agent's edits".to_owned();
                    Verdict::Ask(Question {
                        risk: Risk::Low,
                        reason,
                        grants: vec!["Save".to_owned()],
                        insistent: true,
                    })
                })
            }
            Action::Program(using) if self.is_confined() => self
                .by_rules(|rule| rule.covers_use(tool, &using.subject))
                .unwrap_or_else(|| self.by_mode()),
            Action::Program(using) | Action::Other(using) => {
                match self.by_rules(|rule| rule.covers_use(tool, &using.subject)) {
                    Some(denial @ Verdict::Deny { .. }) => denial,
                    _ if using.changes_things && self.mode == Mode::Plan => self.refused_in_plan(),
                    Some(verdict) => verdict,
                    None if using.subject.is_empty() => {
                        Verdict::ask(using.risk, &using.reason, vec![tool.to_owned()])
                    }
                    None => Verdict::ask(
                        using.risk,
                        &using.reason,
                        vec![format!("{tool}({})", rule::literal(&using.subject))],
                    ),
                }
            }
        }
    }

    /// Deny beats ask, and ask beats allow.
    fn by_rules(&self, covers: impl Fn(&Rule) -> bool) -> Option<Verdict> {
        self.by_restrictions(&covers).or_else(|| self.by_allowance(&covers))
    }

    fn by_restrictions(&self, covers: impl Fn(&Rule) -> bool) -> Option<Verdict> {
        if let Some(rule) = self.deny.iter().find(|rule| covers(rule)) {
            return Some(Verdict::deny(
                &rule.describe(),
                format!("the rule {} denies it", rule.text),
            ));
        }
        let rule = self.ask.iter().find(|rule| covers(rule))?;
        Some(Verdict::ask(Risk::Medium, format!("the rule {} asks", rule.text), Vec::new()))
    }

    fn by_allowance(&self, covers: impl Fn(&Rule) -> bool) -> Option<Verdict> {
        self.allow.iter().find(|rule| covers(rule)).map(|rule| Verdict::allow(rule.describe()))
    }

    fn by_mode(&self) -> Verdict {
        Verdict::allow(format!("mode {}", self.mode.name()))
    }

    fn refused_in_plan(&self) -> Verdict {
        Verdict::deny("mode plan", "plan mode is read-only")
    }
}
