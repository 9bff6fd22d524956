//! Keeps the chat buffer showing the chat, through edits that leave the user's prompt alone.

use std::sync::Arc;
use std::time::Duration;

use tokio::time::Instant;

use crate::host::{BufferEdit, Editor};
use crate::lsp::server::Server;
use crate::os::paths;
use crate::text::{edits, endings};

/// Helix spends much CPU on a long buffer that changes often.
const PAUSE: Duration = Duration::from_millis(125);
/// After this many redraws in a row that the editor did not take, wait for the next event.
const ATTEMPTS: usize = 40;

impl Server {
    pub async fn keep_chat_file_current(self: Arc<Self>) {
        let file = &self.chat_file;
        loop {
            let counting_down =
                file.state.lock().retry.as_ref().is_some_and(|(at, _)| *at > Instant::now());
            tokio::select! {
                () = file.stale.notified() => {}
                () = tokio::time::sleep(Duration::from_secs(1)), if counting_down => {}
            }
            let switch_to = file.state.lock().switch_to.clone();
            if let Some(chat) = switch_to.and_then(|id| self.agent.open_chat(&id))
                && self.follow(&chat).is_ok()
            {
                chat.offer_unsaved_edits();
            }
            for _ in 0..ATTEMPTS {
                if !self.redraw_chat_file().await {
                    break;
                }
                tokio::time::sleep(PAUSE).await;
            }
        }
    }

    /// Whether an edit was sent, which may or may not have landed.
    async fn redraw_chat_file(&self) -> bool {
        if !self.chat_file.is_open() {
            return false;
        }
        let chat = self.chat_file.chat_id().and_then(|id| self.agent.open_chat(&id));
        let status = chat
            .map_or_else(|| self.agent.status(), |chat| Ok(chat.status()))
            .map_or_else(|error| format!("{error:#}"), |status| status.summary);
        let pending = self.agent.approvals.pending();
        let mut edited = self.chat_file.edited.subscribe();
        let (named, base, version, target) = {
            let state = &mut *self.chat_file.state.lock();
            let body = self.body(state, &status, &pending);
            let Some(buffer) = &state.buffer else { return false };
            let base = buffer.text.to_string();
            state
                .sent
                .take_if(|sent| !state.drawn.prompt(&base).trim_start().starts_with(sent.as_str()));
            let target = state.drawn.redraw(&base, state.sent.as_deref(), &body);
            (buffer.named.clone(), base, buffer.version, target)
        };
        if endings::same_content(&base, &target) {
            return false;
        }
        let mut changes = edits::tighten(&base, &endings::edits_towards(&base, &target));
        edits::keep_before_final_newline(&base, &mut changes);
        let path = paths::real(&named);
        let edit = BufferEdit {
            path: &path,
            base: &base,
            version: Some(version),
            edits: &changes,
            label: "bufmate: chat",
            confirmation: None,
        };
        let _ = self.editor.apply(edit).await;
        let _ = tokio::time::timeout(Duration::from_millis(500), edited.changed()).await;
        // The user may write the same words again before the next redraw.
        let state = &mut *self.chat_file.state.lock();
        let written = state
            .buffer
            .as_ref()
            .map(|buffer| state.drawn.prompt(&buffer.text.to_string()))
            .unwrap_or_default();
        state.sent.take_if(|sent| !written.trim_start().starts_with(sent.as_str()));
        true
    }
}
