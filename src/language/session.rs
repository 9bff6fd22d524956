//! The requests of one tool call. They go to the editor's server, or else to bufmate's own.

use std::collections::{BTreeSet, HashMap};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result};
use lsp_types::{self as lsp, Url};
use ropey::Rope;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use tokio::time::Instant;

use super::mentions::{self, MAX_OPENED};
use super::server::Server;
use super::servers::{Servers, Start};
use super::wire;
use crate::host::{ServerAnswer, ServerRequest};
use crate::permissions::Caller;
use crate::text::position::{self, Position, Unit};
use crate::workspace::Workspace;

const WILL_MOVE: &str = "workspace/willRenameFiles";
/// The methods whose answers depend on the whole project.
const PROJECT_WIDE_METHODS: &[&str] =
    &["textDocument/references", "textDocument/rename", "workspace/symbol", WILL_MOVE];

/// A place in a file. Both numbers count from 0, and the column counts characters.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct FilePosition {
    pub path: PathBuf,
    pub line: usize,
    pub column: usize,
}

pub struct Session<'a> {
    pub caller: &'a Caller,
    pub workspace: Arc<Workspace>,
    servers: &'a Servers,
    start: Start,
    /// The files that the answers are likely to concern.
    related: Vec<PathBuf>,
    own_server: Option<Arc<Server>>,
    /// The files that `own_server` has already been synced with and has parsed.
    analysed: Vec<PathBuf>,
    texts: HashMap<PathBuf, Option<Rope>>,
    /// The name of the server that answered last.
    pub server_name: String,
    unit: Unit,
    /// Why the answers so far may be incomplete.
    pub caveats: BTreeSet<String>,
    /// How long to wait for `own_server` to finish indexing.
    deadline: Option<Instant>,
}

impl<'a> Session<'a> {
    pub fn new(
        caller: &'a Caller,
        servers: &'a Servers,
        start: Start,
        related: &[PathBuf],
    ) -> Self {
        Self {
            caller,
            workspace: caller.workspace(),
            servers,
            start,
            related: related.iter().take(MAX_OPENED).cloned().collect(),
            own_server: None,
            analysed: Vec::new(),
            texts: HashMap::new(),
            server_name: String::new(),
            unit: Unit::Utf16,
            caveats: BTreeSet::new(),
            deadline: None,
        }
    }

    /// Forgets the cached texts, so that files that may have changed are read and sent again.
    pub fn refresh(&mut self) {
        self.texts.clear();
        self.analysed.clear();
    }

    /// Sends a request about one position. `params` holds any parameters other than the document
    /// and the position.
    pub async fn ask_at<T: DeserializeOwned>(
        &mut self,
        spot: &FilePosition,
        method: &str,
        mut params: Value,
    ) -> Result<Option<T>> {
        let text = self.text(&spot.path).context("the file cannot be read")?;
        let line = text.get_line(spot.line).context("the file has changed meanwhile")?;
        let column = line.char_to_utf16_cu(spot.column.min(line.len_chars()));
        params["position"] = json!({"line": spot.line, "character": column});
        self.ask(&spot.path, method, params).await
    }

    /// Asks the server of `file`, which is also the document of a `textDocument/` request.
    pub async fn ask<T: DeserializeOwned>(
        &mut self,
        file: &Path,
        method: &str,
        params: Value,
    ) -> Result<Option<T>> {
        let with_document = |spelt: &Path| {
            let mut params = params.clone();
            if method.starts_with("textDocument/") {
                params["textDocument"] = json!({"uri": wire::uri(spelt)?});
            }
            anyhow::Ok(params)
        };
        if self.own_server.is_none() && self.asks_editor(file) {
            let params = with_document(&self.workspace.named(file))?;
            if let Some(answer) = self.ask_editor(file, method, params).await? {
                return self.read(answer, method);
            }
        }
        let server = self.own_server(file).await?;
        let deadline = *self.deadline.get_or_insert(Instant::now() + server.definition.timeout);
        let answer = server
            .ask(method, &with_document(file)?, PROJECT_WIDE_METHODS.contains(&method), deadline)
            .await?;
        self.read(answer, method)
    }

    /// The edits that go with a move, if the server of `file` offers any.
    pub async fn edits_for_move(
        &mut self,
        file: &Path,
        (from, to): (&Path, &Path),
    ) -> Result<Option<lsp::WorkspaceEdit>> {
        let params = |from: &Path, to: &Path| {
            anyhow::Ok(json!({"files": [{"oldUri": wire::uri(from)?, "newUri": wire::uri(to)?}]}))
        };
        if self.asks_editor(file) {
            let params = params(&self.workspace.named(from), &self.workspace.named(to))?;
            let answer = self.ask_editor(file, WILL_MOVE, params).await?;
            return answer.map_or(Ok(None), |answer| self.read(answer, WILL_MOVE));
        }
        if !self.servers.for_file(self.caller, file, self.start).await?.follows_moves() {
            return Ok(None);
        }
        if self.related.is_empty() {
            let module = from.with_extension(file.extension().unwrap_or_default());
            (self.related, _) = mentions::dependents(self.caller, &[module]).await?;
        }
        self.ask(file, WILL_MOVE, params(from, to)?).await
    }

    /// Converts a position in the last answer. Returns `None` for a URI that names no file.
    pub fn spot(&mut self, uri: &Url, at: lsp::Position) -> Option<FilePosition> {
        let (path, line) = (wire::real_path(uri)?, at.line as usize);
        let text = self.text(&path).filter(|text| line < text.len_lines());
        let column = text.map_or(0, |text| self.offset(&text, at) - text.line_to_char(line));
        Some(FilePosition { path, line, column })
    }

    /// The char index of a position in the last answer.
    pub fn offset(&self, text: &Rope, at: lsp::Position) -> usize {
        let position = Position { line: at.line as usize, column: at.character as usize };
        position::to_char(text, position, self.unit)
    }

    /// The file's text. It does not check the permission rules, so the caller must before it shows
    /// any.
    pub fn text(&mut self, file: &Path) -> Option<Rope> {
        let read = || Some(Rope::from_str(&self.workspace.read(file).ok()??));
        self.texts.entry(file.to_owned()).or_insert_with(read).clone()
    }

    pub fn line(&mut self, spot: &FilePosition) -> String {
        let line =
            self.text(&spot.path).and_then(|text| Some(text.get_line(spot.line)?.to_string()));
        line.unwrap_or_default()
    }

    fn asks_editor(&self, file: &Path) -> bool {
        self.workspace.asks_editors_servers(file)
    }

    async fn ask_editor(
        &self,
        file: &Path,
        method: &str,
        params: Value,
    ) -> Result<Option<ServerAnswer>> {
        let Some(editor) = self.workspace.editor() else { return Ok(None) };
        let related: Vec<_> = self.related.iter().map(|file| self.workspace.named(file)).collect();
        let file = &self.workspace.named(file);
        editor.ask_server(ServerRequest { file, method, params, related: &related }).await
    }

    async fn own_server(&mut self, file: &Path) -> Result<Arc<Server>> {
        let server = match self.own_server.clone().filter(|server| server.serves(file)) {
            Some(server) => server,
            None => {
                self.analysed.clear();
                self.servers.for_file(self.caller, file, self.start).await?
            }
        };
        self.own_server = Some(server.clone());
        if !self.analysed.iter().any(|analysed| analysed == file) {
            self.analysed.extend(self.related.iter().cloned().chain([file.to_owned()]));
            server.analyse(&self.workspace, &self.analysed).await?;
            self.caveats.extend(server.blind_spot(&self.workspace));
        }
        Ok(server)
    }

    fn read<T: DeserializeOwned>(
        &mut self,
        answer: ServerAnswer,
        method: &str,
    ) -> Result<Option<T>> {
        let ServerAnswer { server, result, unit, busy } = answer;
        self.caveats.extend(busy.map(|work| format!("{server} is still busy ({work})")));
        (self.server_name, self.unit) = (server, unit);
        // Lua encodes an empty table as either `[]` or `{}`.
        if result == json!([]) || result == json!({}) {
            return Ok(None);
        }
        serde_json::from_value(result)
            .with_context(|| format!("{}'s answer to {method} is not valid", self.server_name))
    }
}
