//! Everything that a chat tells its user. Clients and transcripts hold these, so fields are only
//! ever added.

use std::path::PathBuf;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::ids::{ChatId, TurnId};
use super::question::{Approval, Resolution};
use crate::config::Mode;
use crate::text::display::compact_number;

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(tag = "type", rename_all = "camelCase", rename_all_fields = "camelCase")]
#[schemars(rename = "ChatEvent")]
pub enum Event {
    TurnStarted {
        turn_id: TurnId,
        /// Whether a schedule started the turn, and not the user.
        #[serde(default, skip_serializing_if = "std::ops::Not::not")]
        scheduled: bool,
        /// Whether the turn rewrites some lines in place, so that the chat need not be shown.
        #[serde(default, skip_serializing_if = "std::ops::Not::not")]
        rewrite: bool,
        /// The name of the guest agent whose calls make up this turn.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        guest: Option<String>,
    },
    UserMessage {
        text: String,
        /// What goes to the model with it. A command of bufmate's own has none.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        attached: Option<Attached>,
    },
    /// The model has forgotten this turn and all after it.
    Rewound {
        turn_id: TurnId,
    },
    /// What the turn waits for, and for how long. It holds until the next event, and is not stored.
    Waiting {
        text: String,
    },
    Text {
        text: String,
    },
    Reasoning {
        text: String,
    },
    /// A retry gave a different reply. Drop the text and reasoning that came since the last event
    /// of any other kind, not counting `retry` and `waiting`.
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
    /// The question without what the user has left out of it, and with its results as they stand
    /// now. It is not stored.
    ApprovalChanged {
        approval_id: String,
        #[serde(flatten)]
        request: Box<Approval>,
    },
    ApprovalResolved {
        approval_id: String,
        resolution: Resolution,
    },
    /// A draft's review, when there is no editor to show it as a question. `/accept` or `/discard`
    /// answers it.
    DraftWaits {
        #[serde(flatten)]
        review: Box<Approval>,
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
        /// Whether `/undo` has anything to take back for this turn.
        #[serde(default, skip_serializing_if = "std::ops::Not::not")]
        changed_files: bool,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        problem: Option<Problem>,
        /// Whether `/continue` would take up the model's work where it broke off.
        #[serde(default, skip_serializing_if = "std::ops::Not::not")]
        can_continue: bool,
    },
}

/// The names of what a message carries.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
pub struct Attached {
    /// The user's place in the editor, such as `src/a.py:3-4`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub context: Option<String>,
    /// The files that its text names.
    pub files: Vec<String>,
    /// Its text ends with a line for each of these.
    pub images: Vec<String>,
}

/// A failure for which a client can offer a next step of its own.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub enum Problem {
    NoModel,
    /// The model's server has no known address.
    NoAddress,
    /// The model's server refuses the API key, or wants one.
    Key,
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
    /// The usage of the whole chat.
    pub usage: Usage,
    pub context_tokens: u64,
    pub context_limit: u64,
    /// Set if the chat is compacted well before its context is full.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub compact_at: Option<u64>,
    /// All of the above on one line.
    pub summary: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub title: Option<String>,
    /// What is running in the background.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub tasks: Vec<RunningTask>,
    /// The other agent that works in this chat, in place of the model.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub guest: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct RunningTask {
    pub id: usize,
    /// `command` or `agent`.
    pub kind: String,
    pub title: String,
}

impl Status {
    pub fn summarized(mut self) -> Self {
        let worker = self.guest.clone().or(self.model.clone());
        let mut parts: Vec<String> =
            worker.into_iter().chain([self.mode.name().to_owned()]).collect();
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
            let early = self.compact_at.map(|at| {
                format!(", compacts at {}%", at.saturating_mul(100) / self.context_limit)
            });
            parts.push(format!("context {percent}%{}", early.unwrap_or_default()));
        }
        parts.extend(usage.cost_usd.map(|cost| format!("${cost:.3}")));
        self.summary = parts.join(" · ");
        self
    }
}
