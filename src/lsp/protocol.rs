//! The parameters and results of the `bufmate/*` methods, as `docs/protocol.md` gives them.

use serde::{Deserialize, Deserializer, Serialize};
use serde_json::Value;
use tower_lsp::lsp_types::{Diagnostic, Range, Url};

use crate::changes::review::Verdict;
use crate::chat::transcript::Summary;
use crate::host::{ChatId, Decision, Event, Outcome, TurnId};
use crate::text::notebook::live::{CellEdit, LiveCell};

/// What a client declares under `capabilities.experimental.bufmate`.
#[derive(Clone, Copy, Default, PartialEq, Deserialize)]
#[serde(default)]
pub struct Glue {
    pub chat: bool,
    pub review: bool,
    pub open: bool,
    pub save: bool,
    pub reload: bool,
    pub diagnostics: bool,
}

#[derive(Deserialize)]
pub struct NoParams {}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ChatParams {
    pub chat_id: ChatId,
}

/// Where the user is in the editor.
#[derive(Deserialize)]
pub struct Context {
    pub uri: Option<Url>,
    #[serde(alias = "range")]
    pub selection: Option<Range>,
    pub diagnostics: Option<Vec<Diagnostic>>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct SendParams {
    pub chat_id: Option<ChatId>,
    pub text: String,
    #[serde(default, deserialize_with = "context_if_object")]
    pub context: Option<Context>,
}

/// Lua encodes an empty table as a list.
pub(super) fn context_if_object<'de, D: Deserializer<'de>>(
    deserializer: D,
) -> Result<Option<Context>, D::Error> {
    let given = Some(Value::deserialize(deserializer)?).filter(Value::is_object);
    given.map(serde_json::from_value).transpose().map_err(serde::de::Error::custom)
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct SendResult {
    pub chat_id: ChatId,
    pub turn_id: TurnId,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct StatusParams {
    pub chat_id: Option<ChatId>,
}

#[derive(Deserialize)]
pub struct CompleteParams {
    pub text: String,
}

#[derive(Serialize)]
pub struct ChatList {
    pub chats: Vec<Summary>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct ResumeResult {
    pub chat_id: ChatId,
    pub events: Vec<Event>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct RenameParams {
    pub chat_id: ChatId,
    pub title: String,
}

#[derive(Serialize)]
pub struct ExportResult {
    pub markdown: String,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct AnswerParams {
    pub approval_id: String,
    pub decision: Decision,
    pub reason: Option<String>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct RevertParams {
    pub chat_id: ChatId,
    pub turn_id: Option<TurnId>,
}

#[derive(Serialize)]
pub struct RevertResult {
    pub outcome: Outcome,
    pub message: String,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct DecideParams {
    pub decision: Verdict,
    pub hunk_id: Option<String>,
    pub uri: Option<String>,
}

#[derive(Serialize)]
pub struct HunkList {
    pub hunks: Vec<Hunk>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Hunk {
    pub id: String,
    pub uri: Url,
    pub state: HunkState,
    pub start_line: usize,
    pub line_count: usize,
    pub old_text: String,
    pub new_text: String,
    pub mixed: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub approval_id: Option<String>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub enum HunkState {
    Proposed,
    Landed,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct EventParams<'a> {
    #[serde(flatten)]
    pub event: &'a Event,
    pub chat_id: &'a ChatId,
}

#[derive(Serialize)]
pub struct FileParams {
    pub uri: Url,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct DiagnosticsParams {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub uri: Option<Url>,
    pub wait_ms: u64,
}

#[derive(Deserialize)]
pub struct ForwardedDiagnostic {
    pub uri: Url,
    #[serde(flatten)]
    pub diagnostic: Diagnostic,
}

#[derive(Deserialize)]
pub struct NotebookReport {
    pub uri: Url,
    pub version: i32,
    /// `None` when it closes.
    pub cells: Option<Vec<LiveCell>>,
    #[serde(default)]
    pub saved: bool,
}

#[derive(Serialize)]
pub struct EditCellsParams<'a> {
    pub uri: Url,
    pub version: Option<i32>,
    pub edits: Vec<CellEdit>,
    pub label: &'a str,
    pub confirm: bool,
}
