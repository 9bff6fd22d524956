//! Text sync, which runs on the read loop. Nothing here touches a file or waits for one.

use std::path::Path;

use anyhow::Result;
use ropey::Rope;
use serde_json::{Value, from_value};
use tower_lsp::lsp_types::{
    DidChangeTextDocumentParams, DidCloseTextDocumentParams, DidOpenTextDocumentParams,
    DidSaveTextDocumentParams, Range, RenameFilesParams, TextDocumentContentChangeEvent,
    TextDocumentItem,
};

use super::client::Product;
use super::convert::path_of;
use super::server::Server;
use crate::workspace::{BufferName, Mirror};

pub type Handler = fn(&Server, Value) -> Result<()>;

/// `None` for every method that is not text sync.
pub fn handler_for(method: &str) -> Option<Handler> {
    Some(match method {
        "textDocument/didOpen" => |server, params| Ok(from_value(params).map(|p| open(server, p))?),
        "textDocument/didChange" => {
            |server, params| Ok(from_value(params).map(|p| change(server, p))?)
        }
        "textDocument/didSave" => |server, params| Ok(from_value(params).map(|p| save(server, p))?),
        "textDocument/didClose" => {
            |server, params| Ok(from_value(params).map(|p| close(server, p))?)
        }
        "workspace/didRenameFiles" => {
            |server, params| Ok(from_value(params).map(|p| rename(server, p))?)
        }
        _ => return None,
    })
}

fn mirror(server: &Server) -> &Mirror {
    &server.chats.workspace.documents.mirror
}

fn open(server: &Server, params: DidOpenTextDocumentParams) {
    let TextDocumentItem { uri, text, version, .. } = params.text_document;
    let Some(named) = path_of(&uri) else { return };
    server.editor.converter.opened(&named, uri);
    if !server.chat_file.opened(&named, &text, version) {
        mirror(server).open(BufferName::text(&named), &text, version);
        server.note_use();
        server.last_position.lock().get_or_insert((named, 0));
    }
}

fn change(server: &Server, params: DidChangeTextDocumentParams) {
    let Some(named) = path_of(&params.text_document.uri) else { return };
    let version = params.text_document.version;
    let mut is_past_the_end = false;
    let mut apply =
        |text: &mut Rope, change| is_past_the_end |= server.editor.converter.apply(text, change);
    let converted = helix_conversion_to_lf(server, &named, &params.content_changes);
    let changes = &converted.map_or(params.content_changes, |whole| vec![whole]);
    let is_chat_file = changes.iter().all(|change| {
        server.chat_file.changed(&named, version, &mut |text: &mut Rope| apply(text, change))
    });
    if !is_chat_file {
        server.note_use();
    }
    if !is_chat_file && !mirror(server).change(BufferName::text(&named), version, changes, apply) {
        return server
            .log_to_client(format!("didChange for {}, which is not open", named.display()));
    }
    if is_past_the_end {
        server.log_to_client(format!(
            "didChange for {} has a range past the end; it was taken to mean the end",
            named.display()
        ));
    }
}

/// Helix reports the deletion of a CR as that of the whole CRLF, so its reload of a file that was
/// converted to LF would join all lines. Returns the true change if these are such a reload.
fn helix_conversion_to_lf(
    server: &Server,
    named: &Path,
    changes: &[TextDocumentContentChangeEvent],
) -> Option<TextDocumentContentChangeEvent> {
    if server.editor.profile.product != Product::Helix || changes.len() < 2 {
        return None;
    }
    let mut text = mirror(server).text(&BufferName::text(named))?;
    let mut lines = Vec::new();
    for change in changes {
        let (Range { start, end }, mut change) = (change.range?, change.clone());
        let last_line = text.get_line(end.line.saturating_sub(1) as usize)?;
        if end.character == 0 && end.line > start.line && last_line.chars().any(|c| c == '\r') {
            change.text.push('\n');
            lines.push(start.line);
        }
        server.editor.converter.apply(&mut text, &change);
    }
    // Had the lines really been joined, each deletion would start in the same line.
    let is_conversion =
        lines.len() > 1 && lines.is_sorted_by(|a, b| a < b) && !text.chars().any(|c| c == '\r');
    is_conversion.then(|| TextDocumentContentChangeEvent {
        range: None,
        range_length: None,
        text: text.into(),
    })
}

fn save(server: &Server, params: DidSaveTextDocumentParams) {
    if let Some(named) = path_of(&params.text_document.uri) {
        server.note_use();
        mirror(server).save(BufferName::text(&named), params.text.as_deref());
    }
}

fn close(server: &Server, params: DidCloseTextDocumentParams) {
    let Some(named) = path_of(&params.text_document.uri) else { return };
    server.chat_file.closed(&named);
    mirror(server).close(BufferName::text(&named));
    server.editor.converter.closed(&named);
}

fn rename(server: &Server, params: RenameFilesParams) {
    let path = |uri: &str| path_of(&uri.parse().ok()?);
    for file in params.files {
        if let Some((from, to)) = path(&file.old_uri).zip(path(&file.new_uri)) {
            mirror(server).rename(&from, to);
        }
    }
}
