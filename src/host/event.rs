//! Everything that a chat tells its user. Clients and transcripts hold these, so fields are only
//! ever added.

use std::path::{Path, PathBuf};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::ids::{ChatId, TurnId};
use crate::config::Mode;
use crate::text::display::compact_number;

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(tag = "type", rename_all = "camelCase", rename_all_fields = "camelCase")]
#[schemars(rename = "ChatEvent")]
pub enum Event {
    TurnStarted {
        turn_id: TurnId,
        /// A schedule started it, and not the user.
        #[serde(default, skip_serializing_if = "std::ops::Not::not")]
        scheduled: bool,
    },
    UserMessage {
        text: String,
    },
    Text {
        text: String,
    },
    Reasoning {
        text: String,
    },
    /// A retry went another way: drop the text and reasoning that came since any other kind of
    /// event, not counting `retry`.
    Discard,
    Retry {
        attempt: u64,
        delay_ms: u64,
        reason: String,
    },
    ToolStarted {
        call_id: String,
        tool: String,
        title: String,
    },
    ToolOutput {
        call_id: String,
        text: String,
    },
    ToolFinished {
        call_id: String,
        tool: String,
        ok: bool,
        summary: String,
        output: String,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        diff: Option<String>,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        path: Option<PathBuf>,
    },
    ApprovalRequested {
        approval_id: String,
        #[serde(flatten)]
        request: Box<Approval>,
    },
    ApprovalResolved {
        approval_id: String,
        resolution: Resolution,
    },
    Status(Status),
    Notice {
        level: Level,
        text: String,
    },
    /// The user asked to go on in another chat.
    ChatSwitched {
        to: ChatId,
    },
    TurnEnded {
        turn_id: TurnId,
        outcome: Outcome,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        message: Option<String>,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub enum Level {
    Info,
    Warning,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub enum Outcome {
    Finished,
    Cancelled,
    Failed,
    Limit,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub enum Decision {
    Once,
    Chat,
    Always,
    /// Everything else that would ask in this chat, too.
    All,
    Deny,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub enum Resolution {
    Approved,
    Rejected,
    /// Cancelled, or what it waited for has happened.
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
}

impl Choice {
    pub fn new(decision: Decision, label: impl Into<String>) -> Self {
        Self { decision, label: label.into() }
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
}

impl Approval {
    /// A question that is answered for this time only.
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

/// Token counts. `input_tokens` includes the cached ones.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct Usage {
    pub input_tokens: u64,
    pub output_tokens: u64,
    pub cached_tokens: u64,
    pub cache_write_tokens: u64,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cost_usd: Option<f64>,
}

impl Usage {
    pub fn add(&mut self, other: Usage) {
        self.input_tokens = self.input_tokens.saturating_add(other.input_tokens);
        self.output_tokens = self.output_tokens.saturating_add(other.output_tokens);
        self.cached_tokens = self.cached_tokens.saturating_add(other.cached_tokens);
        self.cache_write_tokens = self.cache_write_tokens.saturating_add(other.cache_write_tokens);
        self.cost_usd =
            other.cost_usd.map(|cost| cost + self.cost_usd.unwrap_or(0.0)).or(self.cost_usd);
    }

    pub fn total(&self) -> u64 {
        self.input_tokens.saturating_add(self.output_tokens)
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct Status {
    pub model: Option<String>,
    pub mode: Mode,
    /// Of the whole chat.
    pub usage: Usage,
    pub context_tokens: u64,
    pub context_limit: u64,
    /// All of the above on one line.
    pub summary: String,
}

impl Status {
    pub fn summarized(mut self) -> Self {
        let mut parts: Vec<String> =
            self.model.iter().cloned().chain([self.mode.name().to_owned()]).collect();
        let usage = self.usage;
        if usage.total() > 0 {
            let cached = match usage.cached_tokens {
                0 => String::new(),
                cached => format!(" ({} cached)", compact_number(cached)),
            };
            let (input, output) =
                (compact_number(usage.input_tokens), compact_number(usage.output_tokens));
            parts.push(format!("{input} in{cached}, {output} out"));
        }
        if let Some(percent) =
            self.context_tokens.saturating_mul(100).checked_div(self.context_limit)
        {
            parts.push(format!("context {percent}%"));
        }
        parts.extend(usage.cost_usd.map(|cost| format!("${cost:.3}")));
        self.summary = parts.join(" · ");
        self
    }
}
