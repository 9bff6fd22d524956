//! Serves the copies through which the user works in a draft: opens them, and gives their
//! definitions and errors. The editor's other servers know nothing of the draft.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use serde_json::json;
use tower_lsp::lsp_types::{
    self as lsp, DiagnosticSeverity, Location, Range, TextDocumentPositionParams,
};

use super::convert::path_of;
use super::marks;
use super::server::Server;
use crate::chat::{ChatHandle, DraftFileRequest};
use crate::draft::editable_files::chat_of_copy;
use crate::host::{ChatId, Severity};
use crate::language::FilePosition;
use crate::log::LogError;
use crate::os::{disk, paths};
use crate::text::edits::Replacement;

/// Errors are looked for once the user has paused this long.
const PAUSE: Duration = Duration::from_millis(300);

/// Returns the editable copy of a file in the draft of that chat, or else of the current one.
pub async fn open(server: &Server, chat_id: Option<&ChatId>, real: PathBuf) -> Result<PathBuf> {
    let chat = chat_id.map_or_else(|| server.current(), |id| server.chats.get(id));
    let chat = chat.context("no chat with a draft is open")?;
    chat.ask_about_draft(|reply| DraftFileRequest::Open(real, reply)).await
}

fn chat_of(server: &Server, copy: &Path) -> Option<ChatHandle> {
    server.chats.get(&chat_of_copy(copy)?.into())
}

/// Empty for any file but a copy.
pub async fn definition(server: &Server, at: TextDocumentPositionParams) -> Result<Vec<Location>> {
    let (workspace, converter) = (&server.chats.workspace, &server.editor.converter);
    let path = path_of(&at.text_document.uri).map(|named| paths::real(&named)).unwrap_or_default();
    let Some((chat, buffer)) = chat_of(server, &path).zip(workspace.documents.get(&path)) else {
        return Ok(Vec::new());
    };
    let offset = converter.chars(&buffer.text, Range::new(at.position, at.position)).start;
    let line = buffer.text.char_to_line(offset);
    let from = FilePosition { path, line, column: offset - buffer.text.line_to_char(line) };
    let locate = |FilePosition { path, line, column }: FilePosition| {
        let text = workspace.rope(&path).ok()??;
        let at = text.try_char_to_byte(text.try_line_to_char(line).ok()? + column).ok()?;
        let empty = Replacement { range: at..at, text: String::new() };
        let range = converter.text_edits(&text.to_string(), &[empty]).pop()?.range;
        Some(Location { uri: server.uri(&path).ok()?, range })
    };
    let places = chat.ask_about_draft(|reply| DraftFileRequest::Definition(from, reply)).await?;
    Ok(places.into_iter().filter_map(locate).collect())
}

/// Publishes the errors of the open copies whenever one is opened or written.
pub async fn keep_diagnostics_current(server: Arc<Server>) {
    let documents = &server.chats.workspace.documents;
    let (mut buffers, mut checked, mut shown) =
        (documents.mirror.subscribe(), Vec::new(), marks::Marks::new());
    let mut must_register = server.editor.profile.registers_definitions;
    while buffers.changed().await.is_ok() {
        tokio::time::sleep(PAUSE).await;
        let copies = documents.paths().into_iter().filter(|path| chat_of_copy(path).is_some());
        let copies: Vec<_> = copies.map(|path| (disk::stamp(&path), path)).collect();
        if copies == checked {
            continue;
        }
        if std::mem::take(&mut must_register) {
            server.editor.register(registration()).await.or_log("cannot offer definitions");
        }
        let chats = copies.iter().filter_map(|(_, path)| chat_of(&server, path));
        let mut found = marks::Marks::new();
        // Without a plugin, only a long path would tell the copy from the project's file.
        for (_, copy) in copies.iter().filter(|_| !server.editor.profile.glue.chat) {
            let name = copy.file_name().unwrap_or_default().display();
            let label = marks::mark(
                0,
                1,
                DiagnosticSeverity::HINT,
                format!("The draft's {name}. Saving edits the draft."),
            );
            found.extend(server.uri(copy).ok().map(|uri| (uri, vec![label])));
        }
        for chat in BTreeMap::from_iter(chats.map(|chat| (chat.id().clone(), chat))).into_values() {
            let items = chat.ask_about_draft(DraftFileRequest::Diagnostics).await;
            for item in items.or_log("cannot check a drafted file").unwrap_or_default() {
                let severity = match item.severity {
                    Severity::Error => DiagnosticSeverity::ERROR,
                    Severity::Warning => DiagnosticSeverity::WARNING,
                    Severity::Info | Severity::Hint => continue,
                };
                let mark = marks::mark(item.line.saturating_sub(1), 1, severity, item.message);
                let Ok(uri) = server.uri(&item.path) else { continue };
                found
                    .entry(uri)
                    .or_default()
                    .push(lsp::Diagnostic { source: Some("draft".to_owned()), ..mark });
            }
        }
        marks::publish(&server, &shown, &found);
        (checked, shown) = (copies, found);
    }
}

/// Has a client that can do so ask bufmate for definitions in the copies alone.
fn registration() -> lsp::Registration {
    lsp::Registration {
        id: "draft-definitions".to_owned(),
        method: "textDocument/definition".to_owned(),
        register_options: Some(
            json!({"documentSelector": [{"scheme": "file", "pattern": "**/*.files/in-draft/**"}]}),
        ),
    }
}
