//! The core's `User`: sends each event wherever this client can show it.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use parking_lot::Mutex;
use serde_json::json;
use tokio::sync::{Notify, watch};
use tower_lsp::lsp_types::MessageType;

use super::chat_file::ChatFile;
use super::editor::LspEditor;
use super::outbox::Outbox;
use super::protocol::EventParams;
use crate::chat::transcript::markdown;
use crate::host::{ChatId, DRAFT_TOOL, Event, Level, Outcome, User};
use crate::log::LogError;
use crate::text::display::one_line;

/// The length limit of a pop-up message. One that wraps makes Neovim wait for a key.
const TOAST_BYTES: usize = 66;
const ANNOUNCEMENT_BYTES: usize = 150;

/// Owns which kinds of view the client has asked for, and the progress of each running turn.
pub struct Presenter {
    /// Signalled when approvals or hunks may have changed.
    pub marks_changed: Notify,
    /// Signalled when the list of chats may have changed.
    pub chats_changed: Notify,
    /// The chats that have ended a turn since the user was last in them.
    unread: Mutex<HashSet<ChatId>>,
    /// The chats whose turn a schedule or a guest started, which tell of its end themselves.
    unattended: Mutex<HashSet<ChatId>>,
    outbox: Outbox,
    editor: Arc<LspEditor>,
    chat_file: Arc<ChatFile>,
    subscribed: AtomicBool,
    /// What each running turn is doing, by chat. `None` if the client shows no progress.
    progress: Option<Mutex<HashMap<ChatId, watch::Sender<String>>>>,
}

impl Presenter {
    pub fn new(outbox: Outbox, editor: Arc<LspEditor>, chat_file: Arc<ChatFile>) -> Self {
        let progress = editor.profile.shows_progress.then(Mutex::default);
        // A client with its own chat view is subscribed from the start, because a scheduled turn
        // may run before its first request.
        let subscribed = AtomicBool::new(editor.profile.glue.chat);
        Self {
            marks_changed: Notify::new(),
            chats_changed: Notify::new(),
            unread: Mutex::default(),
            unattended: Mutex::default(),
            outbox,
            editor,
            chat_file,
            subscribed,
            progress,
        }
    }

    pub fn subscribe(&self) {
        self.subscribed.store(true, Ordering::Relaxed);
    }

    pub fn is_subscribed(&self) -> bool {
        self.subscribed.load(Ordering::Relaxed)
    }

    pub fn has_worked_out_of_view(&self, chat_id: &ChatId) -> bool {
        self.unread.lock().contains(chat_id)
    }

    /// The chat in view is now this one, or none.
    pub fn note_switch(&self, to: Option<&ChatId>) {
        to.map(|id| self.unread.lock().remove(id));
        self.chats_changed.notify_one();
        self.marks_changed.notify_one();
    }

    fn follow_state(&self, chat_id: &ChatId, event: &Event) {
        match event {
            Event::TurnStarted { scheduled: true, .. }
            | Event::TurnStarted { guest: Some(_), .. } => {
                self.unattended.lock().insert(chat_id.clone());
            }
            Event::TurnEnded { .. } => {
                if !self.unattended.lock().remove(chat_id) && !self.shows(chat_id) {
                    self.unread.lock().insert(chat_id.clone());
                }
            }
            Event::ApprovalRequested { request, .. }
                if request.tool == DRAFT_TOOL && !self.shows(chat_id) =>
            {
                self.unread.lock().insert(chat_id.clone());
            }
            Event::TurnStarted { .. }
            | Event::ApprovalRequested { .. }
            | Event::ApprovalChanged { .. }
            | Event::ApprovalResolved { .. } => {}
            // These come at every step, and the chat in view shows its own.
            Event::Status(_) if !self.shows(chat_id) => {}
            _ => return,
        }
        self.chats_changed.notify_one();
    }

    pub fn toast(&self, kind: MessageType, text: &str) {
        if !self.editor.profile.glue.chat {
            let limit = if kind == MessageType::ERROR { 3 * TOAST_BYTES } else { TOAST_BYTES };
            self.outbox.notify(
                "window/showMessage",
                json!({"type": kind, "message": format!("bufmate: {}", one_line(text, limit))}),
            );
        }
    }

    pub fn report_error(&self, error: &anyhow::Error) {
        tracing::warn!("{error:#}");
        self.toast(MessageType::ERROR, &format!("{error:#}"));
    }

    fn toast_event(&self, event: &Event) {
        match event {
            Event::ApprovalRequested { request, .. } => {
                self.toast(MessageType::INFO, &format!("waiting for you: {}", request.title))
            }
            Event::TurnStarted { rewrite: true, .. } => self.toast(MessageType::INFO, "rewriting…"),
            Event::Notice { level: Level::Warning, text } => self.toast(MessageType::WARNING, text),
            Event::TurnEnded { outcome, message, .. } => {
                match markdown::ending(*outcome, message.as_deref()) {
                    Some((word, rest)) if *outcome == Outcome::Failed => {
                        self.toast(MessageType::ERROR, &format!("{word}{rest}"))
                    }
                    Some((word, rest)) => self.toast(MessageType::INFO, &format!("{word}{rest}")),
                    None => self.toast(MessageType::INFO, "done"),
                }
            }
            _ => {}
        }
    }

    fn report_progress(&self, chat_id: &ChatId, event: &Event) {
        let Some(mut turns) = self.progress.as_ref().map(Mutex::lock) else { return };
        let doing = match event {
            Event::TurnStarted { turn_id, .. } => {
                let (sender, receiver) = watch::channel("thinking".to_owned());
                turns.insert(chat_id.clone(), sender);
                tokio::spawn(show_progress(
                    self.editor.clone(),
                    self.outbox.clone(),
                    format!("bufmate/{chat_id}/{turn_id}"),
                    receiver,
                ));
                return;
            }
            Event::TurnEnded { .. } => return drop(turns.remove(chat_id)),
            Event::ToolStarted { tool, title, .. } => {
                one_line(&format!("{tool} {title}"), TOAST_BYTES)
            }
            Event::ApprovalRequested { .. } => "waiting for you".to_owned(),
            Event::ApprovalResolved { .. } => "working".to_owned(),
            Event::Retry { attempt, .. } => format!("retry {attempt}"),
            Event::Waiting { text } => one_line(text, TOAST_BYTES),
            Event::ToolFinished { .. } => "thinking".to_owned(),
            _ => return,
        };
        let doing = if self.shows(chat_id) { doing } else { "another chat works".to_owned() };
        turns.get(chat_id).iter().for_each(|sender| _ = sender.send_replace(doing.clone()));
    }
}

/// Shows a turn's progress in the editor until the sender is dropped.
async fn show_progress(
    editor: Arc<LspEditor>,
    outbox: Outbox,
    token: String,
    mut doing: watch::Receiver<String>,
) {
    let created = editor.request("window/workDoneProgress/create", json!({"token": token})).await;
    if created.or_log("cannot show progress").is_none() {
        return;
    }
    let report = |value| outbox.notify("$/progress", json!({"token": token, "value": value}));
    report(json!({"kind": "begin", "title": "bufmate", "message": *doing.borrow_and_update()}));
    while doing.changed().await.is_ok() {
        report(json!({"kind": "report", "message": *doing.borrow_and_update()}));
    }
    // Without a message, Helix would clear the line that says how the turn ended.
    report(json!({"kind": "end", "message": "ended"}));
}

impl User for Presenter {
    fn show(&self, chat_id: &ChatId, event: &Event) {
        let is_in_view = self.shows(chat_id)
            || matches!(event, Event::ApprovalRequested { request, .. } if request.in_any_chat);
        if !self.is_subscribed() {
            if is_in_view {
                self.toast_event(event);
            }
        } else if let Some(params) =
            serde_json::to_value(EventParams { event, chat_id }).or_log("cannot send an event")
        {
            self.outbox.notify("bufmate/chat/event", params);
        }
        self.report_progress(chat_id, event);
        self.chat_file.show(chat_id, event);
        self.follow_state(chat_id, event);
        if !matches!(event, Event::Text { .. } | Event::Reasoning { .. } | Event::ToolOutput { .. })
        {
            self.marks_changed.notify_one();
        }
    }

    fn announce(&self, level: Level, text: &str) {
        tracing::info!("{text}");
        let kind = if level == Level::Warning { MessageType::WARNING } else { MessageType::INFO };
        let text = one_line(text, ANNOUNCEMENT_BYTES);
        let params = json!({"type": kind, "message": format!("bufmate: {text}")});
        self.outbox.notify("window/showMessage", params);
        self.chat_file.announce(&text);
    }

    fn shows(&self, chat_id: &ChatId) -> bool {
        self.chat_file.shows(chat_id)
    }

    fn can_answer(&self) -> bool {
        true
    }
}
