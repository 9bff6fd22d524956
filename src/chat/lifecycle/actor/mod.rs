//! One chat's task: it takes messages, runs one turn at a time, and closes when it is left.

mod closing;
mod messages;
mod turns;

use std::collections::VecDeque;
use std::sync::Arc;

use anyhow::{Result, bail, ensure};
use tokio::sync::{mpsc, oneshot};
use tokio::task::JoinSet;
use tokio_util::sync::CancellationToken;
use tracing::Instrument;

use super::chats::Chats;
use super::handle::{ChatHandle, CloseReason, Request, SendOptions, Sent, SharedChatState};
use super::pending_review::PendingReview;
use super::restore::{self, Opened};
use super::services::ChatServices;
use crate::changes::recovery;
use crate::chat::context::mentions::MAX_IMAGES;
use crate::chat::context::prompt::Prompt;
use crate::chat::drafts::ending::WITHOUT_WAITING;
use crate::chat::drafts::files;
use crate::chat::drafts::review::Verdict;
use crate::chat::guest::connection::Guest;
use crate::chat::slash::{self, Input, Kind};
use crate::chat::transcript::{Record, SavedState};
use crate::chat::turn::ending::Ending;
use crate::chat::turn::work::{self, Conversation};
use crate::host::{ChatId, Event, Events, Level, TurnId};
use crate::log::LogError;
use crate::permissions::{Caller, Reach};

const MAX_PROMPT_BYTES: usize = 4 << 20;

/// Owns one chat's conversation, running turn and message queue. Only the chat's own task touches
/// it; everything else goes through a `ChatHandle`.
pub struct Chat {
    context: Arc<ChatServices>,
    shared: Arc<SharedChatState>,
    /// `None` while a running turn owns the conversation.
    conversation: Option<Conversation>,
    inbox: mpsc::UnboundedSender<Prompt>,
    turns_started: u64,
    running: Option<RunningTurn>,
    /// Messages that cannot join the running turn, as after a Stop.
    queue: VecDeque<QueuedMessage>,
    /// Holds at most one task, that of the running turn.
    turn_task: JoinSet<(Conversation, Ending)>,
    /// The tasks that reject hunks, and those of slash commands that run beside a turn.
    side_tasks: JoinSet<()>,
    side_cancel: CancellationToken,
    pending_review: PendingReview,
    saved: SavedState,
    /// The guest agent that most recently made a call in this chat.
    guest: Option<Arc<Guest>>,
    closing: Option<CloseReason>,
}

struct RunningTurn {
    caller: Caller,
    /// Whether this turn runs the model loop, so that a new message can join it.
    is_conversation: bool,
    is_rewrite: bool,
    guest: Option<Arc<Guest>>,
    waiters: Vec<oneshot::Sender<Ending>>,
    keeps_open: ChatHandle,
}

struct QueuedMessage {
    turn_id: TurnId,
    cancel: CancellationToken,
    /// The message as the user wrote it, and as it was parsed. `None` is a guest's turn, or a turn
    /// that offers to recover lost edits.
    message: Option<(String, Input)>,
    options: SendOptions,
    waiter: oneshot::Sender<Ending>,
    handle: ChatHandle,
}

impl Chat {
    pub fn start(chats: &Arc<Chats>) -> Result<ChatHandle> {
        Self::spawn(chats, &chats.reserve(Default::default()))
    }

    /// Returns the chat, resuming it from its transcript if it is not open.
    pub async fn open(chats: &Arc<Chats>, id: &ChatId) -> Result<ChatHandle> {
        chats.take_from_other_editors(id).await;
        let _opening = chats.opening.lock().await;
        match chats.get_or_await_close(id).await {
            Some(chat) => Ok(chat),
            None => Self::spawn(chats, id),
        }
    }

    fn spawn(chats: &Arc<Chats>, id: &ChatId) -> Result<ChatHandle> {
        let Opened { context, conversation, turns, saved } = restore::open(chats, id)?;
        let shared = Arc::new(SharedChatState {
            id: id.clone(),
            transcript: context.transcript.clone(),
            permissions: context.permissions.clone(),
            status: context.status.clone(),
            draft: context.draft.clone(),
            is_running: false.into(),
            has_guest: false.into(),
            skip_checks: context.skip_checks.clone(),
            closed: CancellationToken::new(),
        });
        let (handle, requests) = ChatHandle::new(shared.clone());
        chats.register(&handle);
        let chat = Self {
            context: Arc::new(context),
            shared,
            inbox: conversation.agent_history.inbox.sender(),
            conversation: Some(conversation),
            turns_started: turns,
            running: None,
            queue: VecDeque::new(),
            turn_task: JoinSet::new(),
            side_tasks: JoinSet::new(),
            side_cancel: CancellationToken::new(),
            pending_review: PendingReview::default(),
            saved,

            guest: None,
            closing: None,
        };
        tokio::spawn(chat.run(requests).instrument(tracing::info_span!(parent: None, "chat", %id)));
        Ok(handle)
    }

    async fn run(mut self, mut requests: mpsc::UnboundedReceiver<(Request, ChatHandle)>) {
        let mut tasks = self.context.tasks.subscribe();
        let mut rules = self.context.permissions.subscribe();
        self.publish_state();
        while self.closing.is_none() || self.running.is_some() {
            tokio::select! {
                Some(joined) = self.turn_task.join_next() => {
                    // A turn catches its own panics, so this only fails as the runtime ends.
                    let Some((conversation, ending)) = joined.or_log("a turn was lost") else {
                        break;
                    };
                    self.end_turn(conversation, ending);
                }
                request = requests.recv() => match request {
                    Some((request, handle)) => self.handle(request, handle),
                    None => break,
                },
                Some(joined) = self.side_tasks.join_next() => {
                    joined.or_log("a task was lost");
                }
                verdict = self.pending_review.answered() => verdict.into_iter().for_each(|(it, handle)| self.act_on_review(it, handle)),
                Ok(()) = tasks.changed() => self.publish_state(),
                Ok(()) = rules.changed() => self.publish_state(),
            }
        }
        drop(requests);
        self.close().await;
    }

    fn handle(&mut self, request: Request, handle: ChatHandle) {
        match request {
            Request::Send { prompt, options, reply } => {
                // The sender may have stopped waiting; the turn goes on all the same.
                let _ = reply.send(self.accept(prompt, *options, handle));
            }
            Request::Rewrite { rewrite, reply } => {
                let written = rewrite.describe(&self.context.chats.workspace);
                let _ = reply.send(self.join_or_enqueue(
                    written,
                    Input::Rewrite(*rewrite),
                    SendOptions::default(),
                    handle,
                ));
            }
            Request::GuestTurn(guest) => {
                self.guest = Some(guest);
                self.start_guest_turn(handle);
            }
            Request::Stop => self.stop(),
            Request::OfferRecovery => {
                let context = &self.context;
                if self.running.is_none()
                    && recovery::has_lost_edits(&context.chats.ledger, &context.id)
                {
                    self.enqueue(
                        None,
                        SendOptions::default(),
                        oneshot::channel().0,
                        handle.clone(),
                    );
                }
                self.offer_draft(handle);
            }
            Request::Reject(rejection, events) => {
                let context = self.context.clone();
                let caller =
                    context.caller(rejection.turn_id.clone(), self.side_cancel.clone(), false);
                let rejecting = async move {
                    work::reject(
                        &context,
                        &Caller { events, asks_in_any_chat: true, ..caller.using("Revert") },
                        rejection,
                    )
                    .await;
                    drop(handle);
                };
                self.side_tasks.spawn(rejecting.in_current_span());
            }
            Request::DraftFile(request) => {
                let (context, cancel) = (self.context.clone(), self.side_cancel.clone());
                let caller =
                    context.caller(TurnId::numbered(self.turns_started), cancel.clone(), false);
                let answering = async move {
                    cancel.run_until_cancelled(files::answer(&context, &caller, request)).await;
                };
                self.side_tasks.spawn(answering.in_current_span());
            }
            Request::Close(closing) => {
                self.closing = Some(closing);
                self.queue.clear();
                self.stop();
            }
        }
    }

    fn accept(
        &mut self,
        prompt: Prompt,
        mut options: SendOptions,
        handle: ChatHandle,
    ) -> Result<Sent> {
        let written = prompt.written();
        let input = match options.replaces.take() {
            Some(replacement) => self.replace(replacement, prompt)?,
            None => match ensure_sendable(&prompt)
                .and_then(|()| slash::parse(prompt.clone(), &self.context.chats.workspace.root()))?
            {
                Input::Command(command) if command.kind == Kind::Retry => {
                    self.retry(&command.argument, prompt)?
                }
                input => input,
            },
        };
        self.join_or_enqueue(written, input, options, handle)
    }

    fn start_guest_turn(&mut self, handle: ChatHandle) {
        let Some(guest) = self.guest.clone().filter(|guest| guest.is_waiting()) else { return };
        if self.closing.is_some() {
            guest.end_turn(Some("the editor is closing this chat."));
        } else if self.running.is_none() {
            let options = SendOptions { guest: Some(guest), ..SendOptions::default() };
            self.enqueue(None, options, oneshot::channel().0, handle);
        }
    }

    fn present_guest(&self) -> Option<&Guest> {
        self.guest.as_deref().filter(|guest| !guest.has_left())
    }

    fn offer_draft(&mut self, handle: ChatHandle) {
        if self.running.is_none() && self.closing.is_none() {
            let turn_id = TurnId::numbered(self.turns_started);
            let caller = self.context.caller(turn_id, CancellationToken::new(), false);
            self.pending_review.make(&self.context, caller, handle);
        }
    }

    /// Starts the turn that an answer to the draft's review calls for.
    fn act_on_review(&mut self, verdict: Verdict, handle: ChatHandle) {
        if let (Verdict::Reply(text), Some(guest)) = (&verdict, self.present_guest()) {
            let told = format!("{} gets your reply with its next call.", guest.name);
            self.context.transcript.notice(Level::Info, &told);
            let note = format!("The user has not accepted the draft yet. They said: {text}");
            self.conversation
                .iter_mut()
                .for_each(|it| it.agent_history.add_stored_note(note.clone()));
            return self.offer_draft(handle);
        }
        let message = match verdict {
            Verdict::Reply(text) => (text.clone(), Input::Prompt(text.as_str().into())),
            Verdict::Command(kind) => {
                let command = slash::Command { kind, argument: String::new() };
                (command.written(), Input::Command(command))
            }
        };
        self.enqueue(Some(message), SendOptions::default(), oneshot::channel().0, handle);
    }

    fn join_or_enqueue(
        &mut self,
        written: String,
        input: Input,
        options: SendOptions,
        handle: ChatHandle,
    ) -> Result<Sent> {
        ensure!(self.closing.is_none(), "the chat is closing");
        if let (
            Input::Prompt(_)
            | Input::Retry(..)
            | Input::Try(_)
            | Input::Command(slash::Command { kind: Kind::Continue, .. }),
            Some(guest),
        ) = (&input, self.present_guest())
        {
            bail!(
                "{} cannot hear you here. Write in its own window, or start a /new chat",
                guest.name
            );
        }
        // The message is stored before its turn has looked for secrets.
        self.context.permissions.learn_secrets(Reach::NearTheTop);
        if !matches!(input, Input::Command(_) | Input::Retry(..)) {
            self.context.transcript.title_after(&written)?;
        }
        // A second rewrite is a follow-up to the running one, so it cancels and replaces that.
        if matches!(input, Input::Rewrite(_))
            && self.running.as_ref().is_some_and(|running| running.is_rewrite)
        {
            self.stop();
        }

        let (waiter, ending) = oneshot::channel();
        let is_accept_now = matches!(&input, Input::Command(it) if it.kind == Kind::Accept && it.argument == WITHOUT_WAITING);
        let skip_checks = self.context.skip_checks.lock().take_if(|_| is_accept_now);
        let turn_id = match self.running.as_mut() {
            Some(running) if skip_checks.is_some() => {
                self.context.transcript.emit(Event::UserMessage { text: written, attached: None });
                skip_checks.inspect(CancellationToken::cancel);
                running.waiters.push(waiter);
                running.caller.turn_id.clone()
            }
            Some(running) if running.accepts_input(&input, self.queue.is_empty())? => {
                running.waiters.push(waiter);
                let caller = running.caller.clone();
                self.join(&caller, written, input, handle);
                caller.turn_id
            }
            _ => self.enqueue(Some((written, input)), options, waiter, handle),
        };
        Ok(Sent { turn_id, ending })
    }

    /// Adds a message to the turn that is running.
    fn join(&mut self, caller: &Caller, written: String, input: Input, handle: ChatHandle) {
        if !matches!(input, Input::Prompt(_)) {
            self.show_command(written.clone());
        }
        match input {
            Input::Prompt(prompt) => {
                let prompt = self.store(written, prompt, caller);
                match self.answer_question(&prompt, caller) {
                    true => self
                        .context
                        .transcript
                        .write(Record::Delivered { prompts: Vec::from_iter(prompt.id) }),
                    false => drop(self.inbox.send(prompt).or_log("cannot deliver a message")),
                }
            }
            Input::Command(command) if command.stops(&self.context.id) => {
                if command.argument == "all" {
                    self.context.chats.stop_all();
                }
                self.stop()
            }
            Input::Retry(..) | Input::Rewrite(_) | Input::Try(_) => {
                tracing::error!("it needs a turn of its own")
            }
            Input::Command(command) => {
                let context = self.context.clone();
                let caller = context.caller(caller.turn_id.clone(), caller.cancel.clone(), false);
                let running = async move {
                    match slash::run_beside_turn(&command, &context, &caller).await {
                        Ok(answer) => {
                            answer.iter().for_each(|text| caller.notice(Level::Info, text))
                        }
                        Err(error) => caller.notice(Level::Warning, format!("{error:#}")),
                    }
                    drop(handle);
                };
                self.side_tasks.spawn(running.in_current_span());
            }
        }
    }

    fn stop(&self) {
        self.running.iter().flat_map(|running| &running.guest).for_each(|it| it.set_stopped(true));
        self.running.iter().for_each(|running| running.caller.cancel.cancel());
        self.queue.iter().for_each(|queued| queued.cancel.cancel());
        self.context.stop_checks();
    }

    /// Stores the state that a resumed chat needs, and reports any change of mode or tasks.
    fn publish_state(&mut self) {
        let ChatServices { permissions, tasks, transcript, status, .. } = &*self.context;
        let choices = permissions.choices();
        let state = SavedState {
            tasks: tasks.list(),
            worktree: choices.worktree,
            mode: choices.mode,
            before_plan: choices.before_plan,
        };
        if state != self.saved {
            // Even a chat with no message yet must stay as strict after a restart.
            if state
                .mode
                .is_some_and(|mode| mode.is_stricter_than(permissions.rules().settings.mode))
            {
                transcript.keep();
            }
            transcript.write(Record::State { state: state.clone() });
            self.saved = state;
        }
        status.report(|status| status.tasks = tasks.running());
    }
}

fn ensure_sendable(prompt: &Prompt) -> Result<()> {
    ensure!(!prompt.text.trim().is_empty() || !prompt.images.is_empty(), "the message is empty");
    ensure!(prompt.text.len() <= MAX_PROMPT_BYTES, "the message is larger than 4 MiB");
    ensure!(prompt.images.len() <= MAX_IMAGES, "a message can have {MAX_IMAGES} images");
    Ok(())
}

impl RunningTurn {
    /// Returns true if `input` joins this turn, and false if it must wait for its own. It fails for
    /// input that needs an idle chat.
    fn accepts_input(&self, input: &Input, is_next: bool) -> Result<bool> {
        let is_going_on = is_next && !self.caller.cancel.is_cancelled();
        let needs_idle_chat = match input {
            Input::Command(command) => command.needs_idle_chat(),
            _ => true,
        };
        // Between calls, a guest's turn is only waiting, so it can end early to let the user's
        // input run.
        if is_going_on && needs_idle_chat && self.guest.as_ref().is_some_and(|it| it.try_yield()) {
            return Ok(false);
        }
        Ok(match input {
            Input::Command(command) if command.kind == Kind::Stop => true,
            Input::Command(command) if is_going_on => {
                ensure!(!command.needs_idle_chat(), "a turn is running; stop it first");
                true
            }
            Input::Retry(..) | Input::Rewrite(_) | Input::Try(_) if is_going_on => {
                bail!("a turn is running; stop it first")
            }
            Input::Command(_) | Input::Retry(..) | Input::Rewrite(_) | Input::Try(_) => false,
            Input::Prompt(_) => is_going_on && self.is_conversation,
        })
    }
}
