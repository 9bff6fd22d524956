//! The parameters and results of the `bufmate/*` methods, as `docs/protocol.md` gives them.
//! `editors/vscode/src/protocol.ts` is generated from them.

use schemars::JsonSchema;
use serde::{Deserialize, Deserializer, Serialize};
use serde_json::Value;
use tower_lsp::lsp_types::{Diagnostic, Range, Url};

use crate::changes::review::Verdict;
use crate::chat::overview::Summary;
use crate::host::{ChatId, Decision, Event, Outcome, TurnId};
use crate::text::notebook::live::{CellEdit, LiveCell};

/// The features that an editor's plugin declares under `capabilities.experimental.bufmate`.
#[derive(Clone, Copy, Default, PartialEq, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct Glue {
    pub chat: bool,
    pub review: bool,
    pub open: bool,
    pub save: bool,
    pub reload: bool,
    pub diagnostics: bool,
    pub language_servers: bool,
    pub context: bool,
    pub normalizes_endings: bool,
}

#[derive(Deserialize, JsonSchema)]
pub struct NoParams {}

#[derive(Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ChatParams {
    pub chat_id: ChatId,
}

#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ShowParams {
    pub chat_id: ChatId,
    /// The user has not asked for it, so a chat in which they are writing stays in view.
    pub unless_writing: bool,
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct DeleteParams {
    pub chat_id: ChatId,
    /// The user has agreed to lose the chat's draft too. Without this, a chat with a draft stays.
    pub with_draft: Option<bool>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct DraftFileParams {
    pub chat_id: ChatId,
    /// A file of the project.
    pub path: std::path::PathBuf,
}

#[derive(Serialize, JsonSchema)]
pub struct DraftFileResult {
    /// The file to open. What the user saves there goes into the draft.
    pub path: std::path::PathBuf,
}

/// Where the user is in the editor.
#[derive(Deserialize, JsonSchema)]
pub struct Context {
    #[schemars(with = "Option<String>")]
    pub uri: Option<Url>,
    #[serde(alias = "range")]
    #[schemars(with = "Option<RangeSchema>")]
    pub selection: Option<Range>,
    #[schemars(with = "Option<Vec<DiagnosticSchema>>")]
    pub diagnostics: Option<Vec<Diagnostic>>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct SendParams {
    pub chat_id: Option<ChatId>,
    pub text: String,
    #[serde(default, deserialize_with = "context_if_object")]
    pub context: Option<Context>,
    pub images: Option<Vec<PastedImage>>,
    pub replaces: Option<crate::chat::lifecycle::handle::Replacement>,
}

#[derive(Deserialize, JsonSchema)]
pub struct PastedImage {
    pub name: Option<String>,
    /// Base64.
    pub data: String,
}

#[derive(Serialize, JsonSchema)]
pub struct HistoryResult {
    pub prompts: Vec<String>,
}

/// Reads a context only if it is an object, because Lua encodes an empty table as a list.
pub(super) fn context_if_object<'de, D: Deserializer<'de>>(
    deserializer: D,
) -> Result<Option<Context>, D::Error> {
    let given = Some(Value::deserialize(deserializer)?).filter(Value::is_object);
    given.map(serde_json::from_value).transpose().map_err(serde::de::Error::custom)
}

#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct SendResult {
    pub chat_id: ChatId,
    pub turn_id: TurnId,
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct StatusParams {
    pub chat_id: Option<ChatId>,
}

#[derive(Deserialize, JsonSchema)]
pub struct CompleteParams {
    pub text: String,
}

#[derive(Serialize, JsonSchema)]
pub struct ChatList {
    pub chats: Vec<Summary>,
}

#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ResumeResult {
    pub chat_id: ChatId,
    pub events: Vec<Event>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct RenameParams {
    pub chat_id: ChatId,
    pub title: String,
}

#[derive(Serialize, JsonSchema)]
pub struct ExportResult {
    pub markdown: String,
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct AnswerParams {
    pub approval_id: String,
    pub decision: Decision,
    pub reason: Option<String>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct RevertParams {
    pub chat_id: ChatId,
    pub turn_id: Option<TurnId>,
}

#[derive(Serialize, JsonSchema)]
pub struct RevertResult {
    pub outcome: Outcome,
    pub message: String,
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct DecideParams {
    pub decision: Verdict,
    pub hunk_id: Option<String>,
    pub uri: Option<String>,
}

#[derive(Serialize, JsonSchema)]
pub struct HunkList {
    pub hunks: Vec<Hunk>,
}

#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Hunk {
    pub id: String,
    #[schemars(with = "String")]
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

#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub enum HunkState {
    Proposed,
    Landed,
}

#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct EventParams<'a> {
    #[serde(flatten)]
    pub event: &'a Event,
    pub chat_id: &'a ChatId,
}

#[derive(Serialize, JsonSchema)]
pub struct FileParams {
    #[schemars(with = "String")]
    pub uri: Url,
}

#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct DiagnosticsParams {
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Option<String>")]
    pub uri: Option<Url>,
    pub wait_ms: u64,
}

#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct CheckParams {
    #[schemars(with = "Vec<String>")]
    pub uris: Vec<Url>,
    pub wait_ms: u64,
    pub baseline: bool,
}

#[derive(Serialize, JsonSchema)]
pub struct AskParams<'a> {
    #[schemars(with = "String")]
    pub uri: Url,
    pub method: &'a str,
    pub params: Value,
    #[schemars(with = "Vec<String>")]
    pub related: Vec<Url>,
}

#[derive(Deserialize, JsonSchema)]
pub struct AskResult {
    /// The name of the server that answered, or `None` if the editor has none for that request.
    pub server: Option<String>,
    #[serde(default)]
    pub result: Value,
    pub encoding: Option<String>,
    pub busy: Option<String>,
}

#[derive(Deserialize, JsonSchema)]
pub struct ForwardedDiagnostic {
    #[schemars(with = "String")]
    pub uri: Url,
    #[serde(flatten)]
    #[schemars(with = "DiagnosticSchema")]
    pub diagnostic: Diagnostic,
}

#[derive(Deserialize, JsonSchema)]
pub struct NotebookReport {
    #[schemars(with = "String")]
    pub uri: Url,
    pub version: i32,
    /// The notebook's cells, or `None` when it has been closed.
    pub cells: Option<Vec<LiveCell>>,
    #[serde(default)]
    pub saved: bool,
}

#[derive(Serialize, JsonSchema)]
pub struct EditCellsParams<'a> {
    #[schemars(with = "String")]
    pub uri: Url,
    pub version: Option<i32>,
    pub edits: Vec<CellEdit>,
    pub label: &'a str,
    pub confirm: bool,
}

/// Stands for LSP's own type, which has no schema.
#[derive(JsonSchema)]
#[schemars(inline, extend("lspType" = "Range"))]
pub struct RangeSchema {}

/// Stands for LSP's own type, which has no schema.
#[derive(JsonSchema)]
#[schemars(inline, extend("lspType" = "Diagnostic"))]
pub struct DiagnosticSchema {}
