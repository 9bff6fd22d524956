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
/// The reason for which a command's result is outdated once the user leaves out part of the draft.
pub const RAN_WITH_LEFT_OUT: &str = "with the changes that were left out";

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
}

/// A command that ran in a draft.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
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
}

impl CommandResult {
    pub fn line(&self) -> String {
        let Self { command, outcome, .. } = self;
        match &self.outdated {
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
    /// In a draft's review, the commands that ran, oldest first.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub results: Vec<CommandResult>,
    /// What else the user should know before answering, one sentence each.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub notes: Vec<String>,
}

impl Approval {
    pub fn with_files(self, files: Vec<FileChange>) -> Self {
        let show = |file: &FileChange| {
            let [old, new] =
                [&file.old_text, &file.new_text].map(|text| text.as_deref().unwrap_or_default());
            let how = ["", " (new)", " (deleted)", ""][file.change as usize];
            format!("=== {}{how}\n{}", file.name, diff::unified(old, new))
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

    /// The results and notes, one line each.
    pub fn remarks(&self) -> Vec<String> {
        self.results.iter().map(CommandResult::line).chain(self.notes.iter().cloned()).collect()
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
