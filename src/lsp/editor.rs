//! The core's `Editor`, as requests to the client.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail};
use async_trait::async_trait;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tower_lsp::jsonrpc::Request;
use tower_lsp::{Client, lsp_types as lsp};
use tower_service::Service;

use super::client::{ClientProfile, Product};
use super::convert::{self, Converter};
use super::notebooks::Notebooks;
use super::protocol::{
    AskParams, AskResult, CheckParams, DiagnosticsParams, EditCellsParams, FileParams,
    ForwardedDiagnostic,
};
use crate::host::{
    Abilities, BufferEdit, Diagnostic, Diagnostics, EditReply, Editor, Findings, ServerAnswer,
    ServerRequest, Stage,
};
use crate::language::wire;
use crate::log::LogError;
use crate::os::paths;
use crate::text::display::head_and_tail;
use crate::text::position::Unit;

/// The request timeout until the settings have been read.
const DEFAULT_TIMEOUT: Duration = Duration::from_secs(30);
/// For a request that the editor holds while it asks the user.
const CONFIRMATION_TIMEOUT: Duration = Duration::from_secs(24 * 3600);
/// The extra time for a forwarded request, because the editor may first wait for its other server
/// to finish indexing.
const INDEXING_TIMEOUT: Duration = Duration::from_secs(20);
const MAX_CONFIRMATION_BYTES: usize = 64_000;

/// Sends every request to the client, each with a deadline and in a form that the client takes.
pub struct LspEditor {
    client: Client,
    pub profile: ClientProfile,
    pub converter: Converter,
    pub notebooks: Notebooks,
    timeout: Mutex<Duration>,
    showing: Mutex<Option<tokio::task::JoinHandle<()>>>,
}

/// The editor answered a request with an error.
#[derive(Debug)]
struct ErrorReply(String);

impl std::fmt::Display for ErrorReply {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        formatter.write_str(&self.0)
    }
}

#[derive(Clone, Copy)]
pub enum ShowPosition {
    /// At this zero-based line.
    At(usize),
    /// Beside the current file, without taking the focus. Helix makes a new split for it.
    Beside,
    AsItWas,
}

impl LspEditor {
    pub fn new(client: Client, profile: ClientProfile) -> Self {
        Self {
            client,
            converter: Converter::new(&profile),
            profile,
            notebooks: Notebooks::default(),
            showing: Mutex::default(),
            timeout: Mutex::new(DEFAULT_TIMEOUT),
        }
    }

    pub async fn request(&self, method: &'static str, params: impl Serialize) -> Result<Value> {
        self.request_within(self.timeout(), method, json!(params)).await
    }

    /// Shows a file. Use it only when the user has asked, because some editors move the focus
    /// whatever they are told.
    pub fn show_document(self: &Arc<Self>, named: &Path, how: ShowPosition) -> Result<()> {
        let start_of = |line: usize| lsp::Position::new(line as u32, 0);
        let line = match how {
            ShowPosition::At(line) => Some(line),
            ShowPosition::Beside => Some(0),
            ShowPosition::AsItWas => None,
        };
        let params = lsp::ShowDocumentParams {
            uri: self.converter.uri(named)?,
            external: None,
            take_focus: Some(!matches!(how, ShowPosition::Beside)),
            selection: line.map(|line| lsp::Range::new(start_of(line), start_of(line))),
        };
        // Files are shown in the order that they were asked for.
        let (editor, mut latest) = (self.clone(), self.showing.lock());
        let earlier = latest.take();
        *latest = Some(tokio::spawn(async move {
            futures::future::join_all(earlier).await;
            editor.request("window/showDocument", params).await.or_log("cannot show a file");
        }));
        Ok(())
    }

    pub async fn register(&self, registration: lsp::Registration) -> Result<()> {
        let params = lsp::RegistrationParams { registrations: vec![registration] };
        self.request("client/registerCapability", params).await.map(drop)
    }

    fn timeout(&self) -> Duration {
        *self.timeout.lock()
    }

    async fn request_within(
        &self,
        timeout: Duration,
        method: &'static str,
        params: Value,
    ) -> Result<Value> {
        let request = Request::build(method).id(self.client.next_request_id()).params(params);
        // tower-lsp panics if a reply arrives for a dropped future, or if the future outlives every
        // client. So the future gets its own task and client.
        let mut client = self.client.clone();
        let answer = client.call(request.finish());
        let answering = tokio::spawn(async move { (answer.await, client).0 });
        let Ok(answer) = tokio::time::timeout(timeout, answering).await else {
            bail!("the editor did not answer within {} s", timeout.as_secs_f64());
        };
        let response = answer?.ok().flatten().context("the editor has gone")?;
        response.into_parts().1.map_err(|error| anyhow!(ErrorReply(error.message.into_owned())))
    }

    async fn request_edit(
        &self,
        method: &'static str,
        params: Value,
        asks: bool,
    ) -> Result<EditReply> {
        let timeout = if asks { CONFIRMATION_TIMEOUT } else { self.timeout() };
        let reply = match self.request_within(timeout, method, params).await {
            // Eglot refuses an edit with an error, and applies no part of it.
            Err(error) if error.is::<ErrorReply>() && self.profile.product == Product::Emacs => {
                return Ok(EditReply::Refused(Some(error.to_string())));
            }
            reply => reply?,
        };
        Ok(match reply["applied"] == true {
            true => EditReply::Applied,
            false => EditReply::Refused(reply["failureReason"].as_str().map(str::to_owned)),
        })
    }

    async fn apply_edit(&self, label: Option<&str>, edit: Value, asks: bool) -> Result<EditReply> {
        if !self.profile.applies_edits {
            let reason = "this editor does not support workspace/applyEdit";
            return Ok(EditReply::Refused(Some(reason.to_owned())));
        }
        let mut params = json!({"edit": edit});
        if let Some(label) = label {
            params["label"] = label.into();
        }
        self.request_edit("workspace/applyEdit", params, asks).await
    }

    /// A `WorkspaceEdit` of one document.
    fn edit_of(&self, named: &Path, version: Option<i32>, edits: Value) -> Result<Value> {
        let uri = self.converter.uri(named)?;
        if !self.profile.takes_versions {
            return Ok(json!({"changes": {uri: edits}}));
        }
        // Neovim skips its version check for version 0, so send at least 1. Any typing takes a
        // buffer past 1, so a stale edit is still refused.
        let lowest = if self.profile.abilities.answers_truthfully { i32::MIN } else { 1 };
        let document = json!({"uri": uri, "version": version.map(|version| version.max(lowest))});
        Ok(json!({"documentChanges": [{"textDocument": document, "edits": edits}]}))
    }

    /// Applies the edit to a notebook's cells. Returns `None` if the file is not open as a
    /// notebook.
    async fn apply_to_cells(&self, edit: &BufferEdit<'_>) -> Result<Option<EditReply>> {
        let edits = match self.notebooks.translate(edit) {
            None => return Ok(None),
            Some(Ok(edits)) => edits,
            Some(Err(error)) => {
                let reason = format!("it is open as cells, and {error:#}. Use NotebookEdit");
                return Ok(Some(EditReply::Refused(Some(reason))));
            }
        };
        let confirm = edit.confirmation.is_some();
        let uri = self.converter.uri(edit.path)?;
        let label = edit.label.unwrap_or_default();
        let params = EditCellsParams { uri, version: edit.version, edits, label, confirm };
        self.request_edit("bufmate/editor/editCells", json!(params), confirm).await.map(Some)
    }

    async fn change_file(&self, kind: &str, mut change: Value) -> Result<()> {
        change["kind"] = kind.into();
        let edit = json!({"documentChanges": [change]});
        match self.apply_edit(Some(&format!("bufmate: {kind}")), edit, false).await? {
            EditReply::Applied => Ok(()),
            EditReply::Refused(reason) => {
                bail!("the editor refused: {}", reason.as_deref().unwrap_or("it gave no reason"))
            }
        }
    }

    fn uris(&self, named: &[PathBuf]) -> Result<Vec<lsp::Url>> {
        named.iter().map(|named| self.converter.uri(named)).collect()
    }

    /// Asks about each file in turn, for a client that forwards diagnostics but does not declare
    /// `languageServers`.
    async fn check_each(&self, named: &[PathBuf], max_wait: Duration) -> Result<Findings> {
        let asking = named.iter().map(|named| self.diagnostics(Some(named), max_wait));
        let mut findings = Findings::default();
        for (named, found) in named.iter().zip(futures::future::try_join_all(asking).await?) {
            let new: Vec<_> =
                found.items.into_iter().filter(|item| !findings.items.contains(item)).collect();
            findings.items.extend(new);
            findings.unheard.extend((!found.fresh).then(|| paths::real(named)));
        }
        Ok(findings)
    }

    async fn request_about(&self, method: &'static str, named: &Path) -> Result<()> {
        self.request(method, FileParams { uri: self.converter.uri(named)? }).await.map(drop)
    }
}

#[async_trait]
impl Editor for LspEditor {
    fn abilities(&self) -> Abilities {
        self.profile.abilities
    }

    fn set_timeout(&self, timeout: Duration) {
        *self.timeout.lock() = timeout;
    }

    async fn open(&self, named: &Path) -> Result<()> {
        if self.profile.glue.open {
            return self.request_about("bufmate/editor/open", named).await;
        }
        // Eglot would ask the user to confirm an edit that changes nothing.
        if self.profile.product == Product::Emacs && self.profile.shows_quietly {
            return self.show(named).await;
        }
        let nothing = self.edit_of(named, None, json!([]))?;
        self.apply_edit(Some("bufmate: open"), nothing, false).await.map(drop)
    }

    async fn show(&self, named: &Path) -> Result<()> {
        if !self.profile.shows_quietly {
            return self.open(named).await;
        }
        let params = json!({"uri": self.converter.uri(named)?, "takeFocus": false});
        self.request("window/showDocument", params).await.map(drop)
    }

    async fn create(&self, named: &Path) -> Result<()> {
        let uri = self.converter.uri(named)?;
        self.change_file("create", json!({"uri": uri, "options": {"ignoreIfExists": true}})).await
    }

    async fn delete(&self, named: &Path) -> Result<()> {
        let uri = self.converter.uri(named)?;
        self.change_file("delete", json!({"uri": uri, "options": {"ignoreIfNotExists": true}}))
            .await
    }

    async fn rename(&self, named: &Path, new_name: &Path) -> Result<()> {
        let (old, new) = (self.converter.uri(named)?, self.converter.uri(new_name)?);
        self.change_file("rename", json!({"oldUri": old, "newUri": new})).await
    }

    async fn apply(&self, edit: BufferEdit<'_>) -> Result<EditReply> {
        if let Some(reply) = self.apply_to_cells(&edit).await? {
            return Ok(reply);
        }
        let mut edits = json!(self.converter.text_edits(edit.base, edit.edits));
        let Some(shown) = edit.confirmation else {
            let whole = self.edit_of(edit.path, edit.version, edits)?;
            return self.apply_edit(edit.label, whole, false).await;
        };
        for text_edit in edits.as_array_mut().into_iter().flatten() {
            text_edit["annotationId"] = "bufmate".into();
        }
        let annotation = lsp::ChangeAnnotation {
            label: edit.label.unwrap_or_default().to_owned(),
            needs_confirmation: Some(true),
            description: Some(format!(
                "\n{}",
                head_and_tail(shown.trim_end(), MAX_CONFIRMATION_BYTES)
            )),
        };
        let mut whole = self.edit_of(edit.path, edit.version, edits)?;
        whole["changeAnnotations"] = json!({"bufmate": annotation});
        self.apply_edit(edit.label, whole, true).await
    }

    async fn save(&self, named: &Path) -> Result<()> {
        self.request_about("bufmate/editor/save", named).await
    }

    async fn reload(&self, named: &Path) -> Result<()> {
        self.request_about("bufmate/editor/reload", named).await
    }

    async fn diagnostics(&self, named: Option<&Path>, max_wait: Duration) -> Result<Diagnostics> {
        let uri = named.map(|named| self.converter.uri(named)).transpose()?;
        let params = DiagnosticsParams { uri, wait_ms: max_wait.as_millis() as u64 };
        let reply = self.request("bufmate/editor/diagnostics", params).await?;
        Ok(Diagnostics { items: diagnostics_in(&reply), fresh: reply["fresh"] == true })
    }

    async fn check(&self, named: &[PathBuf], stage: Stage, max_wait: Duration) -> Result<Findings> {
        let baseline = stage == Stage::BeforeEdits;
        if !self.profile.glue.language_servers {
            return self.check_each(named, if baseline { Duration::ZERO } else { max_wait }).await;
        }
        let params =
            CheckParams { uris: self.uris(named)?, wait_ms: max_wait.as_millis() as u64, baseline };
        let reply = self.request("bufmate/editor/check", params).await?;
        let files = |key: &str| {
            let uris = Vec::<lsp::Url>::deserialize(&reply[key]).unwrap_or_default();
            uris.iter().filter_map(wire::real_path).collect()
        };
        let items = diagnostics_in(&reply);
        Ok(Findings {
            items,
            unheard: files("unheard"),
            unserved: files("unserved"),
            ..Findings::default()
        })
    }

    async fn ask_server(&self, request: ServerRequest<'_>) -> Result<Option<ServerAnswer>> {
        let ServerRequest { file, method, params, related } = request;
        let (uri, related) = (self.converter.uri(file)?, self.uris(related)?);
        let params = json!(AskParams { uri, method, params, related });
        let timeout = self.timeout() + INDEXING_TIMEOUT;
        let reply = self.request_within(timeout, "bufmate/editor/ask", params).await?;
        // Lua encodes an empty table as a list.
        if !reply.is_object() {
            return Ok(None);
        }
        let AskResult { server, result, encoding, busy } = serde_json::from_value(reply)?;
        let unit = match encoding.as_deref() {
            Some("utf-8") => Unit::Utf8,
            Some("utf-32") => Unit::Utf32,
            _ => Unit::Utf16,
        };
        Ok(server.map(|server| ServerAnswer { server, result, unit, busy }))
    }
}

fn diagnostics_in(reply: &Value) -> Vec<Diagnostic> {
    // A malformed item is logged and skipped, so that the others still count.
    let read = |item: &Value| {
        let found = ForwardedDiagnostic::deserialize(item).or_log("cannot read a diagnostic")?;
        let path = wire::real_path(&found.uri)?;
        convert::is_foreign(&found.diagnostic)
            .then(|| convert::diagnostic(&path, &found.diagnostic))
    };
    reply["diagnostics"].as_array().into_iter().flatten().filter_map(read).collect()
}
