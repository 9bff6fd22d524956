//! How everything else reaches a chat's task.

use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use anyhow::{Context, Result};
use tokio::sync::{mpsc, oneshot};
use tokio_util::sync::CancellationToken;

use super::status::{SharedUsage, StatusLine};
use crate::changes::review::Rejection;
use crate::chat::context::prompt::Prompt;
use crate::chat::guest::connection::{Guest, GuestCall};
use crate::chat::transcript::Transcript;
use crate::chat::turn::ending::Ending;
use crate::chat::turn::rewrite::Rewrite;
use crate::draft::Draft;
use crate::host::approvals::Approvals;
use crate::host::{ChatId, Diagnostic, Event, Status, TurnId};
use crate::language::FilePosition;
use crate::model::Model;
use crate::permissions::ChatPermissions;

/// Keeps a chat open. Once the last one is dropped and its turn has ended, the chat closes.
#[derive(Clone)]
pub struct ChatHandle {
    requests: mpsc::UnboundedSender<(Request, ChatHandle)>,
    shared: Arc<SharedChatState>,
}

/// Finds a chat without keeping it open.
#[derive(Clone)]
pub struct WeakHandle {
    requests: mpsc::WeakUnboundedSender<(Request, ChatHandle)>,
    shared: Arc<SharedChatState>,
}

/// What can be read of a chat without waiting for its task.
pub struct SharedChatState {
    pub id: ChatId,
    pub transcript: Arc<Transcript>,
    pub permissions: Arc<ChatPermissions>,
    pub status: Arc<StatusLine>,
    pub draft: Arc<Draft>,
    pub is_running: AtomicBool,
    pub has_guest: AtomicBool,
    pub skip_checks: Arc<parking_lot::Mutex<Option<CancellationToken>>>,
    /// Cancelled once the chat has released all its resources.
    pub closed: CancellationToken,
}

pub enum Request {
    Send {
        prompt: Prompt,
        options: Box<SendOptions>,
        reply: oneshot::Sender<Result<Sent>>,
    },
    Rewrite {
        rewrite: Box<Rewrite>,
        reply: oneshot::Sender<Result<Sent>>,
    },
    /// This guest has a call waiting.
    GuestTurn(Arc<Guest>),
    Stop,
    OfferRecovery,
    /// Rejects hunks. The transcript is that of the chat on screen, where any question is shown.
    Reject(Rejection, Arc<Transcript>),
    DraftFile(DraftFileRequest),
    Close(CloseReason),
}

/// What an editor can ask about the files of a draft, beside any turn.
pub enum DraftFileRequest {
    /// Gives the editable copy of a file of the project.
    Open(PathBuf, oneshot::Sender<Result<PathBuf>>),
    Definition(FilePosition, oneshot::Sender<Result<Vec<FilePosition>>>),
    Diagnostics(oneshot::Sender<Result<Vec<Diagnostic>>>),
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum CloseReason {
    /// The user has left the chat. Its jobs are stopped, and the user is told.
    Left,
    /// bufmate is exiting, and the chat's jobs end with it.
    ShuttingDown,
}

#[derive(Default)]
pub struct SendOptions {
    pub replaces: Option<Replacement>,
    /// A schedule started this turn, so nobody can be asked anything in it.
    pub scheduled: bool,
    /// A model that the front end has already selected, so that it could report a missing one
    /// before the turn starts.
    pub model: Option<Model>,
    /// The turn is for this guest's calls.
    pub guest: Option<Arc<Guest>>,
    /// What all the tries of one task have used, if the turn is one of them.
    pub shared_usage: Option<SharedUsage>,
}

/// The turn that took a message.
pub struct Sent {
    pub turn_id: TurnId,
    pub ending: oneshot::Receiver<Ending>,
}

pub fn quoted_title(title: &str) -> String {
    format!("“{}”", crate::text::display::one_line(title, 40))
}

impl Sent {
    pub async fn until_ended(self) -> Ending {
        self.ending.await.unwrap_or(Ending::CANCELLED)
    }
}

impl ChatHandle {
    pub fn new(shared: Arc<SharedChatState>) -> (Self, mpsc::UnboundedReceiver<(Request, Self)>) {
        let (requests, receiver) = mpsc::unbounded_channel();
        (Self { requests, shared }, receiver)
    }

    pub fn id(&self) -> &ChatId {
        &self.shared.id
    }

    /// Returns as soon as a turn has taken the message.
    pub async fn send(&self, prompt: Prompt) -> Result<Sent> {
        self.send_with(prompt, SendOptions::default()).await
    }

    pub async fn send_with(&self, prompt: Prompt, options: SendOptions) -> Result<Sent> {
        let (reply, sent) = oneshot::channel();
        self.request(Request::Send { prompt, options: Box::new(options), reply });
        sent.await.ok().with_context(|| format!("chat {} has been closed", self.id()))?
    }

    /// Returns as soon as the rewrite has been given a turn.
    pub async fn rewrite(&self, rewrite: Rewrite) -> Result<Sent> {
        let (reply, sent) = oneshot::channel();
        self.request(Request::Rewrite { rewrite: Box::new(rewrite), reply });
        sent.await.ok().with_context(|| format!("chat {} has been closed", self.id()))?
    }

    /// The call joins the guest's turn, or waits for one.
    pub fn call_for(&self, guest: Arc<Guest>, call: GuestCall) {
        guest.push(call);
        self.request(Request::GuestTurn(guest));
    }

    /// Stops the running turn and the queued ones.
    pub fn stop(&self) {
        self.request(Request::Stop);
    }

    /// Starts a turn that offers to redo the edits that were lost with unsaved buffers, if there
    /// are any.
    pub fn offer_recovery(&self) {
        self.request(Request::OfferRecovery);
    }

    /// Reverts the hunks in the background, because that may have to ask the user.
    pub fn reject(&self, rejection: Rejection, on_show: &Self) {
        self.request(Request::Reject(rejection, on_show.shared.transcript.clone()));
    }

    pub async fn ask_about_draft<T>(
        &self,
        request: impl FnOnce(oneshot::Sender<Result<T>>) -> DraftFileRequest,
    ) -> Result<T> {
        let (reply, answer) = oneshot::channel();
        self.request(Request::DraftFile(request(reply)));
        answer.await.ok().with_context(|| format!("chat {} has been closed", self.id()))?
    }

    /// Its title in quotes, for a message about it.
    pub fn name(&self) -> String {
        quoted_title(&self.shared.transcript.title().unwrap_or_else(|| self.id().to_string()))
    }

    pub fn draft(&self) -> &Arc<Draft> {
        &self.shared.draft
    }

    pub fn status(&self) -> Status {
        self.shared.status.current()
    }

    pub fn permissions(&self) -> &ChatPermissions {
        &self.shared.permissions
    }

    pub fn transcript(&self) -> &Transcript {
        &self.shared.transcript
    }

    pub fn is_running(&self) -> bool {
        self.shared.is_running.load(Ordering::Relaxed)
    }

    /// Whether an accept waits for its checks.
    pub fn is_accept_waiting(&self) -> bool {
        self.shared.skip_checks.lock().is_some()
    }

    /// Whether a guest agent has made a call in this chat. A guest's turn ends early when the user
    /// runs `/undo`.
    pub fn has_guest(&self) -> bool {
        self.shared.has_guest.load(Ordering::Relaxed)
    }

    pub fn is_closed(&self) -> bool {
        self.requests.is_closed()
    }

    /// Hands the events so far to `use_them`. No new one is emitted until it returns.
    pub fn with_events<T>(
        &self,
        approvals: &Approvals,
        use_them: impl FnOnce(Vec<Event>) -> T,
    ) -> Result<T> {
        self.shared.transcript.with_records(|stored| {
            let mut events = stored.into_events();
            // A transcript does not store the full texts of an edit, so take them from the pending
            // approval.
            let pending = approvals.pending();
            for event in &mut events {
                if let Event::ApprovalRequested { approval_id, request } = event
                    && let Some(open) = pending.iter().find(|open| open.id == *approval_id)
                {
                    **request = open.remaining();
                }
            }
            use_them(events)
        })
    }

    pub fn close(&self, closing: CloseReason) {
        self.request(Request::Close(closing));
    }

    pub fn downgrade(&self) -> WeakHandle {
        WeakHandle { requests: self.requests.downgrade(), shared: self.shared.clone() }
    }

    /// The request carries a handle, so the chat stays open until it has been dealt with.
    fn request(&self, request: Request) {
        if self.requests.send((request, self.clone())).is_err() {
            tracing::debug!(chat = %self.id(), "a request came for a closed chat");
        }
    }
}

impl WeakHandle {
    /// `None` if the chat is closing.
    pub fn upgrade(&self) -> Option<ChatHandle> {
        let requests = self.requests.upgrade().filter(|requests| !requests.is_closed())?;
        Some(ChatHandle { requests, shared: self.shared.clone() })
    }

    pub async fn until_closed(&self) {
        self.shared.closed.cancelled().await;
    }
}

/// An edit of the message that started a turn.
#[derive(serde::Deserialize, schemars::JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Replacement {
    pub turn_id: TurnId,
    /// Whether that message's selection goes again, in place of any that is given now.
    pub keeps_context: bool,
    /// Which of its images go again, counted from 0.
    pub kept_images: Vec<usize>,
}
