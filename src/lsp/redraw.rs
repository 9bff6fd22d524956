//! Keeps the chat buffer showing the chat, through edits that leave the user's prompt alone.

use std::sync::Arc;
use std::time::Duration;

use tokio::time::{sleep, timeout};

use super::chat_file::DrawContext;
use super::server::Server;
use crate::host::{BufferEdit, EditReply, Editor, Status};
use crate::log::LogError;
use crate::text::{edits, endings};
use crate::workspace::DiskState;

/// Helix spends much CPU on a long buffer that changes often.
const PAUSE: Duration = Duration::from_millis(125);
/// After this many redraws in a row that the editor did not take, wait for the next event.
const ATTEMPTS: usize = 40;
const COUNTDOWN_STEP: Duration = Duration::from_secs(1);
/// A redraw that gets no answer in this time is sent again. It names a buffer version, so a late
/// duplicate does no harm.
const ANSWER_TIMEOUT: Duration = Duration::from_secs(2);
const REPORT_TIMEOUT: Duration = Duration::from_millis(500);
const LATE_REPORT_TIMEOUT: Duration = Duration::from_secs(60);

pub async fn keep_current(server: Arc<Server>) {
    let file = &server.chat_file;
    loop {
        tokio::select! {
            () = file.until_stale() => {}
            () = sleep(COUNTDOWN_STEP), if file.is_counting_down() => {}
        }
        for _ in 0..ATTEMPTS {
            server.follow_switch().await;
            if !redraw(&server).await {
                break;
            }
            sleep(PAUSE).await;
        }
    }
}

/// Sends an edit if the buffer is out of date. Returns whether one was sent, which may or may not
/// have been applied.
async fn redraw(server: &Server) -> bool {
    let file = &server.chat_file;
    if !file.is_open() {
        return false;
    }
    let status = server.chats.status(server.current().as_ref());
    let around = DrawContext {
        workspace: &server.chats.workspace,
        status: &status
            .unwrap_or_else(|error| Status { summary: format!("{error:#}"), ..Status::default() }),
        keys: &server.keys,
        has_unsaved: !server
            .chats
            .workspace
            .documents
            .paths_where(|state| state == DiskState::Unsaved)
            .is_empty(),
        pending: &server.chats.questions_in_view(),
        other_chats: &server.other_chats(),
    };
    let mut edited = file.subscribe();
    let Some(redraw) = file.redraw(&around) else { return false };
    let before = &redraw.before;
    let mut changes = edits::tighten(before, &endings::edits_towards(before, &redraw.after));
    edits::keep_before_final_newline(before, &mut changes);
    let edit = BufferEdit {
        path: &redraw.named,
        base: before,
        version: Some(redraw.version),
        edits: &changes,
        // Neovim prints a label, which would push a question that is open off the screen.
        label: None,
        confirmation: None,
    };
    let applying = server.editor.apply(edit);
    let answer = match server.editor.abilities().checks_versions {
        true => timeout(ANSWER_TIMEOUT, applying).await.unwrap_or_else(|late| Err(late.into())),
        false => applying.await,
    };
    // An editor that refused the edit reports no change. One that applied it may report late, and a
    // second redraw before then could apply the same edit twice.
    let wait = match answer.or_log("cannot redraw the chat file") {
        Some(EditReply::Applied) if !server.editor.abilities().checks_versions => {
            LATE_REPORT_TIMEOUT
        }
        _ => REPORT_TIMEOUT,
    };
    let _ = timeout(wait, edited.changed()).await;
    file.redrawn();
    true
}
