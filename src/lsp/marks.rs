//! Shows pending approvals and unreviewed hunks as diagnostics, which every editor can draw and list.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};

use serde_json::{Value, json};
use tower_lsp::lsp_types::{Diagnostic, DiagnosticSeverity, Position, Range, Url};

use super::server::Server;
use crate::agent::review::{Hunk, Source};
use crate::text::diff;
use crate::text::display::{counted, escape};

/// Marks follow typing at most this often.
const PAUSE: Duration = Duration::from_millis(100);
/// Finding the hunks reads their whole files, so huge ones get this much rest for each unit of work.
const REST: u32 = 30;

pub async fn keep_current(server: Arc<Server>) {
    let mut buffers = server.agent.workspace.buffers.subscribe();
    let (mut shown_hunks, mut shown) = (Vec::new(), BTreeMap::new());
    loop {
        tokio::select! {
            () = server.presenter.marks_changed.notified() => {}
            // Typing matters only while there is something to follow, which an undo may have hidden.
            _ = buffers.changed(), if server.agent.has_changes_to_review() => {}
        }
        let start = Instant::now();
        let hunks = server.agent.hunks();
        let marks = server.marks(&hunks);
        for uri in shown.keys().filter(|uri| !marks.contains_key(*uri)) {
            server
                .outbox
                .notify("textDocument/publishDiagnostics", json!({"uri": uri, "diagnostics": []}));
        }
        for (uri, diagnostics) in marks.iter().filter(|(uri, now)| shown.get(*uri) != Some(*now)) {
            server.outbox.notify(
                "textDocument/publishDiagnostics",
                json!({"uri": uri, "diagnostics": diagnostics}),
            );
        }
        if hunks != shown_hunks {
            if server.presenter.is_subscribed() {
                server.outbox.notify("bufmate/review/changed", server.hunks_as_json(&hunks));
            }
            server.chat_file.set_hunk_count(
                hunks.iter().filter(|hunk| matches!(hunk.source, Source::Landed { .. })).count(),
            );
        }
        (shown_hunks, shown) = (hunks, marks);
        if server.agent.has_changes_to_review() {
            tokio::time::sleep((start.elapsed() * REST).clamp(PAUSE, 10 * PAUSE)).await;
        }
    }
}

impl Server {
    fn marks(&self, hunks: &[Hunk]) -> BTreeMap<Url, Vec<Diagnostic>> {
        let mut marks: BTreeMap<Url, Vec<Diagnostic>> = BTreeMap::new();
        let mut mark = |path: &PathBuf, line: usize, count: usize, severity, message: String| {
            let last = (line + count.max(1) - 1) as u32;
            // A column past the end of a line means its end.
            let range = Range::new(Position::new(line as u32, 0), Position::new(last, 10_000));
            let diagnostic = Diagnostic {
                range,
                severity: Some(severity),
                source: Some("bufmate".to_owned()),
                message,
                ..Diagnostic::default()
            };
            self.editor
                .documents
                .uri(path)
                .into_iter()
                .for_each(|uri| marks.entry(uri).or_default().push(diagnostic.clone()));
        };
        let own_view = self.editor.glue.chat;
        // Our glue draws its own signs, and diagnostics would be counted among the user's problems.
        for hunk in hunks.iter().filter(|_| !self.editor.glue.review) {
            let change = escape(&diff::hunk(&hunk.old_text, &hunk.new_text)).trim_end().to_owned();
            let (severity, message) = match &hunk.source {
                Source::Proposed { approval_id, .. } if own_view => {
                    (DiagnosticSeverity::INFORMATION, format!("Proposed edit ({approval_id})"))
                }
                Source::Proposed { approval_id, .. } => (
                    DiagnosticSeverity::WARNING,
                    format!("Proposed edit ({approval_id}); answer with a code action\n{change}"),
                ),
                Source::Landed { .. } if hunk.line_count == 0 => (
                    DiagnosticSeverity::HINT,
                    format!("bufmate removed {}", counted(hunk.old_text.lines().count(), "line")),
                ),
                Source::Landed { .. } => {
                    (DiagnosticSeverity::HINT, "Changed by bufmate".to_owned())
                }
            };
            mark(&hunk.path, hunk.start_line, hunk.line_count, severity, message);
        }
        // Whatever is not on a line of an open file is shown where the user was last seen.
        if let Some((path, line)) = self.whereabouts.lock().as_ref().filter(|_| !own_view) {
            for pending in self.agent.approvals.pending() {
                let request = &pending.request;
                if pending.hunks.is_empty()
                    || request
                        .path
                        .as_ref()
                        .is_none_or(|path| self.agent.workspace.buffers.get(path).is_none())
                {
                    let message = format!(
                        "{} ({}); answer with a code action\n{}",
                        request.title,
                        pending.id,
                        request.detail.trim_end()
                    );
                    mark(path, *line, 1, DiagnosticSeverity::WARNING, message);
                }
            }
        }
        marks
    }

    pub fn hunks_as_json(&self, hunks: &[Hunk]) -> Value {
        let describe = |hunk: &Hunk| {
            let mut described = json!({
                "id": hunk.id,
                "uri": self.editor.documents.uri(&hunk.path).ok()?,
                "state": "landed",
                "startLine": hunk.start_line,
                "lineCount": hunk.line_count,
                "oldText": hunk.old_text,
                "newText": hunk.new_text,
                "mixed": hunk.mixed,
            });
            if let Source::Proposed { approval_id, .. } = &hunk.source {
                (described["state"], described["approvalId"]) =
                    ("proposed".into(), approval_id.as_str().into());
            }
            Some(described)
        };
        json!({"hunks": hunks.iter().filter_map(describe).collect::<Value>()})
    }
}
