//! The chat file's buffer, and what it should show.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use parking_lot::Mutex;
use ropey::Rope;
use tokio::sync::{Notify, watch};

use super::body::{self, Body, DrawContext};
use super::claim::Claim;
use super::layout::{self, DrawnLines};
use super::unsent::Slot;
use crate::chat::{EditorContext, Prompt};
use crate::host::{ChatId, DRAFT_TOOL, Event};
use crate::text::endings::same_content;
use crate::workspace::{SCRATCH_FOLDER, Workspace};

/// Owns the mirror of the chat file, which the agent does not see as a buffer.
#[derive(Default)]
pub struct ChatFile {
    /// `didChange` needs this lock, so no file is touched under it.
    state: Mutex<State>,
    claim: Mutex<Option<Claim>>,
    stale: Notify,
    edited: watch::Sender<()>,
}

#[derive(Default)]
struct State {
    body: Body,
    /// The chat that the user has asked for, and that is not shown yet.
    switch_to: Option<ChatId>,
    hunks: usize,
    /// A line from outside the chat. It stays until the next turn.
    announcement: Option<String>,
    buffer: Option<Buffer>,
    drawn: DrawnLines,
    context: Option<EditorContext>,
    /// Whether the next message is an instruction to rewrite the lines of `context`.
    is_for_rewrite: bool,
    /// Text to take out of the prompt, because it has been used.
    sent: Option<String>,
    /// Text to put back into the prompt, which the user had left unsent in this chat.
    unsent: Option<(String, Slot)>,
    /// The user has typed in a draft's review, and has not been held back from accepting it yet.
    has_edited_review: bool,
    /// Whether the user has just been told that the chat is already open.
    was_reminded: bool,
    /// Whether this server process asked the editor to open the file.
    was_invited: bool,
}

struct Buffer {
    named: PathBuf,
    text: Rope,
    version: i32,
}

/// The buffer as it is, and as it should be.
pub struct Redraw {
    pub named: PathBuf,
    pub version: i32,
    pub before: String,
    pub after: String,
}

impl ChatFile {
    /// Returns whether the document is a chat file.
    pub fn opened(&self, named: &Path, text: &str, version: i32) -> bool {
        let is_in_folder = named.parent().is_some_and(|folder| folder.ends_with(SCRATCH_FOLDER));
        if !is_in_folder || named.extension().is_none_or(|extension| extension != "md") {
            return false;
        }
        let mut state = self.state.lock();
        let ours = layout::split(text).1;
        // The server was restarted while the chat file was open, so resume the chat that the file
        // shows.
        if !state.was_invited && state.body.chat_id.is_none() {
            state.switch_to = body::chat_in(ours);
        }
        state.drawn.remember(ours);
        state.buffer =
            Some(Buffer { named: named.to_owned(), text: Rope::from_str(text), version });
        self.refresh();
        true
    }

    /// Returns whether the document is the chat file.
    pub fn changed(&self, named: &Path, version: i32, edit: impl FnOnce(&mut Rope)) -> bool {
        let mut state = self.state.lock();
        let Some(buffer) = state.buffer.as_mut().filter(|buffer| buffer.named == named) else {
            return false;
        };
        edit(&mut buffer.text);
        buffer.version = version;
        self.edited.send_replace(());
        true
    }

    pub fn closed(&self, named: &Path) {
        self.state.lock().buffer.take_if(|buffer| buffer.named == named);
    }

    pub fn is_open(&self) -> bool {
        self.state.lock().buffer.is_some()
    }

    /// The text of the chat file's buffer, if `named` is that buffer's path.
    pub fn text_at(&self, named: &Path) -> Option<Rope> {
        let state = self.state.lock();
        Some(state.buffer.as_ref().filter(|buffer| buffer.named == named)?.text.clone())
    }

    /// The file to show, which is created if need be.
    pub fn path(&self, workspace: &Workspace) -> Result<PathBuf> {
        {
            let mut state = self.state.lock();
            state.was_invited = true;
            if let Some(buffer) = &state.buffer {
                return Ok(buffer.named.clone());
            }
        }
        let mut slot = self.claim.lock();
        let claim = match slot.take().filter(|claim| claim.path.exists()) {
            Some(claim) => claim,
            None => Claim::take(workspace).context("cannot create the chat file")?,
        };
        Ok(workspace.named(&slot.insert(claim).path))
    }

    /// Shows another chat, or none. Each has its own unsent text.
    pub fn show_chat(&self, chat: Option<(&ChatId, &[Event])>) {
        let body = chat.map(|(id, events)| Body::new(id.clone(), events)).unwrap_or_default();
        let (left, file) = {
            let state = self.state.lock();
            // After a restart, only the file says which chat it shows.
            let in_file =
                || body::chat_in(layout::split(&state.buffer.as_ref()?.text.to_string()).1);
            (
                state.body.chat_id.clone().or_else(in_file),
                state.buffer.as_ref().map(|it| it.named.clone()),
            )
        };
        let slot = |chat_id| Slot::of(chat_id, file.as_deref().unwrap_or(Path::new("")));
        let (left, entered) = (slot(left.as_ref()), slot(chat.map(|(id, _)| id)));
        // A command is what the user switches with, and may not have left the prompt yet.
        let written = self.prompt().map(|it| it.text).filter(|text| !text.starts_with('/'));
        if let Some(text) = written.filter(|text| left != entered && left.keep(text)) {
            self.consume(&text);
        }
        let unsent = entered.read().map(|text| (text, entered));
        let mut state = self.state.lock();
        (state.body, state.unsent) = (body, unsent);
        (state.announcement, state.has_edited_review) = (None, false);
        self.refresh();
    }

    pub fn shows(&self, chat_id: &ChatId) -> bool {
        self.state.lock().body.chat_id.as_ref() == Some(chat_id)
    }

    pub fn take_switch(&self) -> Option<ChatId> {
        self.state.lock().switch_to.take()
    }

    pub fn show(&self, chat_id: &ChatId, event: &Event) {
        let mut state = self.state.lock();
        if state.body.chat_id.as_ref() == Some(chat_id) {
            state.body.apply(event);
            match event {
                Event::ChatSwitched { to } => state.switch_to = Some(to.clone()),
                Event::TurnStarted { .. } => {
                    (state.announcement, state.has_edited_review) = (None, false)
                }
                _ => {}
            }
        }
        if state.buffer.is_some() || state.switch_to.is_some() {
            self.refresh();
        }
    }

    pub fn announce(&self, text: &str) {
        self.state.lock().announcement = Some(format!("**Note:** {text}\n"));
        self.refresh();
    }

    pub fn set_hunk_count(&self, count: usize) {
        self.state.lock().hunks = count;
        self.refresh();
    }

    /// Keeps `context` for the next message, and returns whether to show the chat. Helix makes a
    /// new split each time and never says what is visible, so an open chat is shown only if asked
    /// twice.
    pub fn invite(&self, context: Option<EditorContext>, rewrites: bool) -> bool {
        let mut state = self.state.lock();
        let place = |context: &Option<EditorContext>| {
            context.as_ref().map(|context| (context.path.clone(), context.lines))
        };
        let insists = state.was_reminded && place(&state.context) == place(&context);
        state.was_reminded = state.buffer.is_some() && !insists;
        (state.context, state.is_for_rewrite) = (context, rewrites);
        self.refresh();
        !state.was_reminded
    }

    /// Whether the user has typed in the review since the last call. They then expect what they typed to land.
    pub fn take_edit_of_review(&self) -> bool {
        let mut state = self.state.lock();
        state.notice_edit_of_review();
        self.refresh();
        std::mem::take(&mut state.has_edited_review)
    }

    pub fn is_for_rewrite(&self) -> bool {
        self.state.lock().is_for_rewrite
    }

    pub fn lacks_model(&self) -> bool {
        self.state.lock().body.lacks_model()
    }

    pub fn can_continue(&self) -> bool {
        self.state.lock().body.can_continue()
    }

    /// What the user has written and not sent yet.
    pub fn prompt(&self) -> Option<Prompt> {
        let state = self.state.lock();
        let written = state.written()?;
        let sent = state.sent.as_deref().unwrap_or_default();
        let text = written.strip_prefix(sent).unwrap_or(&written).trim();
        (!text.is_empty()).then(|| Prompt {
            context: state.context.clone(),
            is_typed: true,
            ..text.into()
        })
    }

    /// Removes `text` from the start of the prompt, and keeps whatever the user has typed after it.
    pub fn consume(&self, text: &str) {
        let mut state = self.state.lock();
        let written = state.written().unwrap_or_default();
        let sent = state.sent.as_deref().unwrap_or_default();
        let unsent = written.strip_prefix(sent).unwrap_or(&written).trim_start();
        if let Some(rest) = unsent.strip_prefix(text).filter(|_| !text.is_empty()) {
            state.sent = Some(written[..written.len() - rest.len()].to_owned());
            state.context = None;
            state.was_reminded = false;
            self.refresh();
        }
    }

    pub fn refresh(&self) {
        self.stale.notify_one();
    }

    pub async fn until_stale(&self) {
        self.stale.notified().await;
    }

    pub fn is_counting_down(&self) -> bool {
        self.state.lock().body.is_counting_down()
    }

    /// Wakes at every change of the buffer.
    pub fn subscribe(&self) -> watch::Receiver<()> {
        self.edited.subscribe()
    }

    /// The buffer's current and wanted text. Returns `None` if the buffer is closed or up to date.
    pub fn redraw(&self, around: &DrawContext) -> Option<Redraw> {
        let state = &mut *self.state.lock();
        state.forget_sent_if_gone();
        if around.pending.iter().any(|pending| pending.request.tool == DRAFT_TOOL) {
            state.notice_edit_of_review();
        }
        let buffer = state.buffer.as_ref()?;
        let takes_messages = around.status.guest.is_none() || state.is_for_rewrite;
        let subject = state.context.iter().filter(|_| takes_messages).map(|context| {
            let what = if state.is_for_rewrite { "says how to rewrite" } else { "is about" };
            format!("Your next message {what} `{}`.\n", context.name(around.workspace))
        });
        let notes = state.announcement.iter().cloned().chain(subject).collect();
        let body = state.body.draw(around, notes, state.hunks);
        let before = buffer.text.to_string();
        let mut after = state.drawn.redraw(&before, state.sent.as_deref(), &body);
        if let Some((text, _)) = state.unsent.as_ref().filter(|(text, _)| !after.starts_with(text))
        {
            after = format!("{text}\n{}", after.strip_prefix('\n').unwrap_or(&after));
        }
        let (named, version) = (buffer.named.clone(), buffer.version);
        (!same_content(&before, &after)).then_some(Redraw { named, version, before, after })
    }

    /// Forgets the sent text as soon as it is gone from the prompt, because the user may type the
    /// same words again before the next redraw.
    pub fn redrawn(&self) {
        let restored = {
            let state = &mut *self.state.lock();
            state.forget_sent_if_gone();
            let written = state.written().unwrap_or_default();
            state.unsent.take_if(|(text, _)| written.starts_with(text.as_str()))
        };
        restored.inspect(|(_, slot)| slot.forget());
    }
}

impl State {
    fn notice_edit_of_review(&mut self) {
        if self.buffer.as_ref().is_some_and(|buffer| self.drawn.take_edit(&buffer.text.to_string()))
        {
            self.has_edited_review = true;
            self.announcement = Some(
                "**Note:** Typing in the diff does not change the draft. To mend a file, pick **Edit … in the draft** from the code actions, and save it.\n".to_owned(),
            );
        }
    }

    fn written(&self) -> Option<String> {
        Some(self.drawn.prompt(&self.buffer.as_ref()?.text.to_string()).trim().to_owned())
    }

    fn forget_sent_if_gone(&mut self) {
        if self.sent.is_some() {
            let written = self.written().unwrap_or_default();
            self.sent.take_if(|sent| !written.starts_with(sent.as_str()));
        }
    }
}
