//! Shows pending approvals and unreviewed hunks as diagnostics, which every editor can draw.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use serde_json::json;
use tower_lsp::lsp_types::{Diagnostic, DiagnosticSeverity, Position, Range, Url};

use super::protocol::{self, HunkList, HunkState};
use super::server::Server;
use crate::changes::review::{Hunk, Source};
use crate::log::LogError;
use crate::text::diff;
use crate::text::display::{counted, escape};

/// Marks follow typing at most this often.
const PAUSE: Duration = Duration::from_millis(100);
const LONGEST_PAUSE: Duration = Duration::from_secs(1);
/// Finding the hunks is slow in a huge file, so after each update, pause for this many times as
/// long as it took.
const PAUSE_FACTOR: u32 = 30;
/// The pause factor for updates that only typing causes. It is larger because editors move the
/// marks with the text meanwhile.
const TYPING_PAUSE_FACTOR: u32 = 200;
/// A column past the end of a line means its end.
const END_OF_LINE: u32 = 10_000;

pub type Marks = BTreeMap<Url, Vec<Diagnostic>>;

/// Publishes the marks whenever they change. Asking for the hunks is also what makes the ledger
/// follow the user's typing.
pub async fn keep_current(server: Arc<Server>) {
    let chats = &server.chats;
    let mut buffers = chats.workspace.documents.mirror.subscribe();
    let mut ledger = chats.ledger.subscribe();
    let follows_typing = || chats.ledger.follows_typing() || !chats.approvals.pending().is_empty();
    let (mut shown_hunks, mut shown) = (Vec::new(), Marks::new());
    // The ledger may hold unreviewed changes from an earlier server process, so publish once at the
    // start.
    if follows_typing() {
        ledger.mark_changed();
        tokio::time::sleep(PAUSE).await;
    }
    let mut typing_is_due = Instant::now();
    loop {
        let typing = async {
            drop(buffers.changed().await);
            tokio::time::sleep_until(typing_is_due.into()).await;
        };
        tokio::select! {
            () = server.presenter.marks_changed.notified() => {}
            _ = ledger.changed() => {}
            () = typing, if follows_typing() => {}
        }
        let start = Instant::now();
        let hunks = server.hunks();
        let marks = marks(&server, &hunks);
        publish(&server, &shown, &marks);
        if hunks != shown_hunks {
            if server.presenter.is_subscribed() {
                server.outbox.notify("bufmate/review/changed", json!(hunk_list(&server, &hunks)));
            }
            server.chat_file.set_hunk_count(hunks.iter().filter(|hunk| hunk.has_landed()).count());
        }
        shown_hunks = hunks;
        shown = marks;
        typing_is_due = start + (start.elapsed() * TYPING_PAUSE_FACTOR).min(LONGEST_PAUSE);
        if follows_typing() {
            tokio::time::sleep((start.elapsed() * PAUSE_FACTOR).clamp(PAUSE, LONGEST_PAUSE)).await;
        }
    }
}

pub fn publish(server: &Server, shown: &Marks, marks: &Marks) {
    let cleared = shown.keys().filter(|uri| !marks.contains_key(*uri)).map(|uri| (uri, &[][..]));
    let changed = marks.iter().filter(|(uri, now)| shown.get(*uri) != Some(*now));
    for (uri, diagnostics) in cleared.chain(changed.map(|(uri, now)| (uri, now.as_slice()))) {
        let params = json!({"uri": uri, "diagnostics": diagnostics});
        server.outbox.notify("textDocument/publishDiagnostics", params);
    }
}

fn marks(server: &Server, hunks: &[Hunk]) -> Marks {
    let glue = server.editor.profile.glue;
    let how = server.keys.how_to_answer();
    // Helix draws a diagnostic over the code, so it does not repeat the diff that the chat shows.
    let is_in_chat = server.keys.is_helix && server.chat_file.is_open();
    let mut marks = Marks::new();
    // Our plugins draw their own signs, and diagnostics would be counted among the user's problems.
    for hunk in hunks.iter().filter(|_| !glue.review) {
        let Some(uri) = server.uri(&hunk.path).or_log("cannot mark a change") else { continue };
        let (severity, message) = describe(hunk, glue.chat || is_in_chat, &how);
        marks.entry(uri).or_default().push(mark(
            hunk.start_line,
            hunk.line_count,
            severity,
            message,
        ));
    }
    // Whatever is not on a line of an open file is shown where the user was last seen.
    let last_position = server.last_position.lock().clone().filter(|_| !glue.chat);
    let Some((named, line)) = last_position else { return marks };
    let documents = &server.chats.workspace.documents;
    for pending in server.chats.questions_in_view() {
        let request = &pending.remaining();
        let is_in_file =
            !pending.hunks.is_empty() && request.path.iter().any(|path| documents.is_open(path));
        if !is_in_file && let Ok(uri) = server.editor.converter.uri(&named) {
            let (title, detail) = (&request.title, request.detail.trim_end());
            let message = match is_in_chat && !pending.hunks.is_empty() {
                true => format!("{title}: see the chat"),
                false => format!("{title} ({}); {how}\n{detail}", pending.id),
            };
            marks.entry(uri).or_default().push(mark(line, 1, DiagnosticSeverity::WARNING, message));
        }
    }
    marks
}

fn describe(hunk: &Hunk, is_in_chat: bool, how: &str) -> (DiagnosticSeverity, String) {
    match &hunk.source {
        Source::Proposed { approval_id, .. } if is_in_chat => {
            (DiagnosticSeverity::INFORMATION, format!("Proposed edit ({approval_id})"))
        }
        Source::Proposed { approval_id, .. } => {
            let change = diff::hunk(&hunk.old_text, &hunk.new_text);
            let change = escape(change.trim_end());
            let message = format!("Proposed edit ({approval_id}); {how}\n{change}");
            (DiagnosticSeverity::WARNING, message)
        }
        Source::Landed { .. } if hunk.line_count == 0 => {
            let lines = counted(hunk.old_text.lines().count(), "line");
            (DiagnosticSeverity::HINT, format!("bufmate removed {lines}"))
        }
        Source::Landed { .. } => (DiagnosticSeverity::HINT, "Changed by bufmate".to_owned()),
    }
}

pub fn mark(
    line: usize,
    count: usize,
    severity: DiagnosticSeverity,
    message: String,
) -> Diagnostic {
    let last = line + count.max(1) - 1;
    Diagnostic {
        range: Range::new(Position::new(line as u32, 0), Position::new(last as u32, END_OF_LINE)),
        severity: Some(severity),
        source: Some("bufmate".to_owned()),
        message,
        ..Diagnostic::default()
    }
}

pub fn hunk_list(server: &Server, hunks: &[Hunk]) -> HunkList {
    let describe = |hunk: &Hunk| {
        let (state, approval_id) = match &hunk.source {
            Source::Proposed { approval_id, .. } => {
                (HunkState::Proposed, Some(approval_id.clone()))
            }
            Source::Landed { .. } => (HunkState::Landed, None),
        };
        Some(protocol::Hunk {
            id: hunk.id.clone(),
            uri: server.uri(&hunk.path).or_log("cannot list a change")?,
            state,
            start_line: hunk.start_line,
            line_count: hunk.line_count,
            old_text: hunk.old_text.clone(),
            new_text: hunk.new_text.clone(),
            mixed: hunk.mixed,
            approval_id,
        })
    };
    HunkList { hunks: hunks.iter().filter_map(describe).collect() }
}
