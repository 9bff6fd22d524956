//! What the user is asked, and can answer. Clients and transcripts hold these, so fields are only
//! ever added.

use std::path::{Path, PathBuf};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::text::diff;
use crate::text::display::escape;

/// The `tool` of a draft's review.
pub const DRAFT_TOOL: &str = "Draft";
/// The `tool` of the question about lines that both the user and a draft have changed.
pub const OVERLAP_TOOL: &str = "Overlap";
/// The `tool` of a check that bufmate runs itself.
pub const CHECK_TOOL: &str = "Check";
/// The `tool` of the question whether a draft should land although a check fails.
pub const FAILED_CHECKS_TOOL: &str = "FailedChecks";
/// The reason for which a check's result is outdated once the user leaves out part of the draft.
pub const RAN_WITH_LEFT_OUT: &str = "with the changes that were left out";
/// The `outcome` of a check from the settings that has no result yet.
pub const NOT_RUN: &str = "not run yet";

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub enum Decision {
    Once,
    Chat,
    Always,
    /// Allow this, and everything else that would ask in this chat.
    All,
    Deny,
    /// Allow this, and all ordinary edits in this chat. Commands still ask.
    Edits,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub enum Resolution {
    Approved,
    Rejected,
    /// The question was cancelled, or what it waited for has happened.
    Withdrawn,
}

#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema,
)]
#[serde(rename_all = "camelCase")]
pub enum Risk {
    #[default]
    Low,
    Medium,
    High,
}

impl Risk {
    pub fn name(self) -> &'static str {
        ["low", "medium", "high"][self as usize]
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub enum ApprovalKind {
    /// `detail` is a diff.
    Edit,
    /// `detail` is a shell command.
    Command,
    /// Waits for the user to do what `detail` says. It can be rejected, and not approved.
    Wait,
    /// Answered by `once` with the answer as the reason; `options` are suggestions.
    Question,
    #[default]
    Other,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Choice {
    pub decision: Decision,
    pub label: String,
    /// The rule that it would grant, to be shown after the label.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub rule: Option<String>,
}

impl Choice {
    pub fn new(decision: Decision, label: impl Into<String>) -> Self {
        Self { decision, label: label.into(), rule: None }
    }

    /// The label and the rule on one line.
    pub fn with_rule(&self) -> String {
        self.rule.as_ref().map_or(self.label.clone(), |rule| format!("{} ({rule})", self.label))
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub enum FileOperation {
    Edit,
    Create,
    Delete,
    Move,
}

/// One file's part of a question about several.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct FileChange {
    pub path: PathBuf,
    /// The file's name as the user sees it. For a move, it holds both names.
    pub name: String,
    pub change: FileOperation,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub new_path: Option<PathBuf>,
    /// Not kept in transcripts.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub old_text: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub new_text: Option<String>,
    /// In a draft's review, how many lines the file gains.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub added: Option<usize>,
    /// In a draft's review, how many lines the file loses.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub removed: Option<usize>,
}

impl FileChange {
    /// The same change, with its lines counted.
    pub fn with_size(self) -> Self {
        let [old, new] =
            [&self.old_text, &self.new_text].map(|it| it.as_deref().unwrap_or_default());
        let hunks = diff::lines(old, new);
        let added = hunks.iter().map(|hunk| hunk.text.lines().count()).sum();
        let removed = hunks.iter().map(|hunk| old[hunk.range.clone()].lines().count()).sum();
        Self { added: Some(added), removed: Some(removed), ..self }
    }

    /// Such as `src/a.py (new) +12`.
    pub fn line(&self) -> String {
        let size = |sign: char, lines: Option<usize>| {
            lines.filter(|it| *it > 0).map(|it| format!(" {sign}{it}")).unwrap_or_default()
        };
        format!("{}{}{}", escape(&self.heading()), size('+', self.added), size('-', self.removed))
    }

    fn heading(&self) -> String {
        self.name.clone() + ["", " (new)", " (deleted)", ""][self.change as usize]
    }
}

/// One of a draft's checks.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct CommandResult {
    pub command: String,
    /// Such as `exit 0`.
    pub outcome: String,
    pub ok: bool,
    /// Why the result may not hold, such as `before a change to a.py`. It is set unless the command
    /// ran on exactly the text that would be applied.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub outdated: Option<String>,
    /// The end of its output.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub last_lines: String,
    /// The file that holds its whole output.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub output: Option<PathBuf>,
    /// bufmate is running it again, or is about to. `outdated` is then set too.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub running: bool,
}

impl CommandResult {
    /// Its `line`, and beneath that the end of its output, if that still holds.
    pub fn lines(&self) -> impl Iterator<Item = String> {
        let output = self.last_lines.lines().filter(|_| self.outdated.is_none());
        std::iter::once(self.line()).chain(output.map(|line| format!("  │ {line}")))
    }
    pub fn line(&self) -> String {
        let Self { command, outcome, .. } = self;
        match &self.outdated {
            _ if self.running => format!("? `{command}`: running…"),
            _ if outcome == NOT_RUN => format!("? `{command}`: {outcome}"),
            Some(why) => format!("? `{command}`: {outcome}, but {why}"),
            None => format!("{} `{command}`: {outcome}", if self.ok { '✓' } else { '✗' }),
        }
    }
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct Approval {
    pub kind: ApprovalKind,
    pub tool: String,
    pub title: String,
    /// The whole command, diff or address, with deceptive characters escaped.
    pub detail: String,
    pub risk: Risk,
    pub reason: String,
    pub choices: Vec<Choice>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub options: Vec<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub path: Option<PathBuf>,
    /// The whole file before and after an edit. Not kept in transcripts.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub old_text: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub new_text: Option<String>,
    /// Used instead of `path`, `old_text` and `new_text` when the question covers more than one
    /// file's text.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub files: Vec<FileChange>,
    /// In a draft's review, the agent's last message.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub summary: String,
    /// In a draft's review, the commands that ran and are no checks, one line each.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub other_commands: Vec<String>,
    /// Whether `/check keep` would keep the draft's checks for the project.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub can_keep_checks: bool,
    /// In a draft's review, its checks.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub results: Vec<CommandResult>,
    /// What else the user should know before answering, one sentence each.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub notes: Vec<String>,
    /// Show it whichever chat is in view. Any other question is shown only in its own chat.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub in_any_chat: bool,
}

impl Approval {
    pub fn with_files(self, files: Vec<FileChange>) -> Self {
        let show = |file: &FileChange| {
            let [old, new] =
                [&file.old_text, &file.new_text].map(|text| text.as_deref().unwrap_or_default());
            format!("=== {}\n{}", file.heading(), diff::unified(old, new))
        };
        let detail = escape(&files.iter().map(show).collect::<String>()).into_owned();
        Self { detail, files, ..self }
    }

    /// The path of each file that it would change, and its text before and after.
    pub fn texts(&self) -> Vec<(&Path, &str, &str)> {
        fn text(text: &Option<String>) -> &str {
            text.as_deref().unwrap_or_default()
        }
        match (&self.path, &self.old_text, &self.new_text) {
            (Some(path), Some(old), Some(new)) => vec![(path, old, new)],
            _ => self
                .files
                .iter()
                .map(|file| (&*file.path, text(&file.old_text), text(&file.new_text)))
                .collect(),
        }
    }

    /// A draft's checks with their last lines, and the notes. A line that starts with a space belongs
    /// to the check above it.
    pub fn remarks(&self) -> Vec<String> {
        self.results
            .iter()
            .flat_map(CommandResult::lines)
            .chain(self.notes.iter().cloned())
            .collect()
    }

    /// The same as a Markdown list.
    pub fn remarks_as_markdown(&self) -> String {
        let item = |line: &String| {
            if line.starts_with(' ') { format!("{line}\n") } else { format!("- {line}\n") }
        };
        self.remarks().iter().map(item).collect()
    }

    /// Drops the files' full texts, which are not stored in a transcript.
    pub fn forget_texts(&mut self) {
        (self.old_text, self.new_text) = (None, None);
        self.files.iter_mut().for_each(|file| (file.old_text, file.new_text) = (None, None));
    }

    pub fn forget_diff(&mut self) {
        (self.detail, self.files) = Default::default();
    }

    /// A question with only Approve and Reject, which grants nothing for later.
    pub fn yes_or_no(title: String, detail: String, reason: &str) -> Self {
        Self {
            title,
            detail,
            risk: Risk::Medium,
            reason: reason.to_owned(),
            choices: vec![
                Choice::new(Decision::Once, "Approve"),
                Choice::new(Decision::Deny, "Reject"),
            ],
            ..Self::default()
        }
    }

    /// Waits for the user to do what `detail` says about `path`.
    pub fn wait(title: String, detail: String, path: &Path) -> Self {
        Self {
            kind: ApprovalKind::Wait,
            title,
            detail,
            path: Some(path.to_owned()),
            choices: vec![Choice::new(Decision::Deny, "Skip this step")],
            ..Self::default()
        }
    }

    /// The Markdown language of `detail`.
    pub fn language(&self) -> &'static str {
        match self.kind {
            ApprovalKind::Edit => "diff",
            ApprovalKind::Command => "sh",
            _ => "",
        }
    }
}
