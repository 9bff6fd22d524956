//! One chat's task: it takes messages, runs one turn at a time, and closes when it is left.

mod closing;
mod turns;

use std::collections::VecDeque;
use std::sync::Arc;

use anyhow::{Result, bail, ensure};
use tokio::sync::{mpsc, oneshot};
use tokio::task::JoinSet;
use tokio_util::sync::CancellationToken;
use tracing::Instrument;

use crate::changes::recovery;
use crate::chat::chats::Chats;
use crate::chat::context::ChatContext;
use crate::chat::drafts::Verdict;
use crate::chat::ending::Ending;
use crate::chat::guest::Guest;
use crate::chat::handle::{ChatHandle, Closing, Request, SendOptions, Sent, Shared};
use crate::chat::mentions::MAX_IMAGES;
use crate::chat::offer::Offer;
use crate::chat::prompt::{Prompt, without_attachments};
use crate::chat::restore::{self, Opened};
use crate::chat::rewind;
use crate::chat::slash::{self, Input, Kind};
use crate::chat::transcript::{Record, SavedState};
use crate::chat::work::{self, Conversation};
use crate::host::{ChatId, Event, Events, Level, TurnId};
use crate::log::LogError;
use crate::permissions::Caller;

const MAX_PROMPT_BYTES: usize = 4 << 20;

/// Owns one chat's plain state: its threads, its turn and its queue. Only its own task touches it;
/// everything else goes through a `ChatHandle`.
pub struct Chat {
    context: Arc<ChatContext>,
    shared: Arc<Shared>,
    /// `None` while a turn has it.
    conversation: Option<Conversation>,
    inbox: mpsc::UnboundedSender<Prompt>,
    turns_started: u64,
    running: Option<Running>,
    /// Messages that cannot join the running turn, as after a Stop.
    queue: VecDeque<Queued>,
    /// At most one: the running turn.
    turn_task: JoinSet<(Conversation, Ending)>,
    /// Rejections, and slash commands that run beside a turn.
    side_tasks: JoinSet<()>,
    side_cancel: CancellationToken,
    offer: Offer,
    saved: SavedState,
    /// Newest first, with what the transcript does not keep of them.
    recent_prompts: VecDeque<(TurnId, Prompt)>,
    /// The other agent that last called here.
    guest: Option<Arc<Guest>>,
    closing: Option<Closing>,
}

struct Running {
    caller: Caller,
    /// Whether the model is at work, so that a message can join it.
    is_conversation: bool,
    is_rewrite: bool,
    guest: Option<Arc<Guest>>,
    waiters: Vec<oneshot::Sender<Ending>>,
    keeps_open: ChatHandle,
}

struct Queued {
    turn_id: TurnId,
    cancel: CancellationToken,
    /// As the user wrote it, and as it was understood. `None` offers recovery.
    message: Option<(String, Input)>,
    options: SendOptions,
    waiter: oneshot::Sender<Ending>,
    handle: ChatHandle,
}

impl Chat {
    pub fn start(chats: &Arc<Chats>) -> Result<ChatHandle> {
        Self::spawn(chats, &chats.reserve())
    }

    /// The chat, resumed from its transcript if it is not open.
    pub async fn open(chats: &Arc<Chats>, id: &ChatId) -> Result<ChatHandle> {
        let _opening = chats.opening.lock().await;
        match chats.settled(id).await {
            Some(chat) => Ok(chat),
            None => Self::spawn(chats, id),
        }
    }

    fn spawn(chats: &Arc<Chats>, id: &ChatId) -> Result<ChatHandle> {
        let Opened { context, conversation, turns, saved } = restore::open(chats, id)?;
        let shared = Arc::new(Shared {
            id: id.clone(),
            transcript: context.transcript.clone(),
            permissions: context.permissions.clone(),
            status: context.status.clone(),
            is_running: false.into(),
            has_guest: false.into(),
            closed: CancellationToken::new(),
        });
        let (handle, requests) = ChatHandle::new(shared.clone());
        chats.register(&handle);
        let chat = Self {
            context: Arc::new(context),
            shared,
            inbox: conversation.thread.inbox.sender(),
            conversation: Some(conversation),
            turns_started: turns,
            running: None,
            queue: VecDeque::new(),
            turn_task: JoinSet::new(),
            side_tasks: JoinSet::new(),
            side_cancel: CancellationToken::new(),
            offer: Offer::default(),
            saved,
            recent_prompts: VecDeque::new(),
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
                verdict = self.offer.answered() => verdict.into_iter().for_each(|it| self.follow(it)),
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
                let _ = reply.send(self.admit(
                    written,
                    Input::Rewrite(*rewrite),
                    SendOptions::default(),
                    handle,
                ));
            }
            Request::Visit(guest) => {
                self.guest = Some(guest);
                self.admit_guest(handle);
            }
            Request::Stop => self.stop(),
            Request::OfferRecovery => {
                let context = &self.context;
                if self.running.is_none()
                    && recovery::has_lost_edits(&context.chats.ledger, &context.id)
                {
                    self.enqueue(None, SendOptions::default(), oneshot::channel().0, handle);
                }
                self.offer_draft();
            }
            Request::Reject(rejection, events) => {
                let context = self.context.clone();
                let caller =
                    context.caller(rejection.turn_id.clone(), self.side_cancel.clone(), false);
                let rejecting = async move {
                    work::reject(&context, &Caller { events, ..caller.using("Revert") }, rejection)
                        .await;
                    drop(handle);
                };
                self.side_tasks.spawn(rejecting.in_current_span());
            }
            Request::Close(closing) => {
                self.closing = Some(closing);
                self.queue.clear();
                self.stop();
            }
        }
    }

    fn accept(&mut self, prompt: Prompt, options: SendOptions, handle: ChatHandle) -> Result<Sent> {
        ensure!(
            !prompt.text.trim().is_empty() || !prompt.images.is_empty(),
            "the message is empty"
        );
        ensure!(prompt.text.len() <= MAX_PROMPT_BYTES, "the message is larger than 4 MiB");
        ensure!(prompt.images.len() <= MAX_IMAGES, "a message can have {MAX_IMAGES} images");
        let written = prompt.written();
        let (written, input) = match slash::parse(prompt, &self.context.chats.workspace.root())? {
            Input::Command(command) if command.kind == Kind::Retry => {
                self.again(&command.argument)?
            }
            input => (written, input),
        };
        self.admit(written, input, options, handle)
    }

    fn admit_guest(&mut self, handle: ChatHandle) {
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

    fn offer_draft(&mut self) {
        if self.running.is_none() && self.closing.is_none() {
            let turn_id = TurnId::numbered(self.turns_started);
            let caller = self.context.caller(turn_id, CancellationToken::new(), false);
            self.offer.make(&self.context, caller);
        }
    }

    /// Starts the turn that an answer to the draft's review calls for.
    fn follow(&mut self, verdict: Verdict) {
        if let (Verdict::Reply(text), Some(guest)) = (&verdict, self.present_guest()) {
            let told = format!("{} gets your reply with its next call.", guest.name);
            self.context.transcript.notice(Level::Info, &told);
            let note = format!("The user has not accepted the draft yet. They said: {text}");
            self.conversation.iter_mut().for_each(|it| it.thread.add_lasting_note(note.clone()));
            return self.offer_draft();
        }
        let message = match verdict {
            Verdict::Reply(text) => (text.clone(), Input::Prompt(text.as_str().into())),
            Verdict::Command(kind) => {
                let command = slash::Command { kind, argument: String::new() };
                (command.written(), Input::Command(command))
            }
        };
        if let Some(handle) = self.context.chats.get(&self.context.id) {
            self.enqueue(Some(message), SendOptions::default(), oneshot::channel().0, handle);
        }
    }

    /// The message for `/retry`. In the process that took it, it keeps its selection and images.
    fn again(&self, argument: &str) -> Result<(String, Input)> {
        let (turn_id, message, new_text) = rewind::to_retry(&self.context.transcript, argument)?;
        let first = self.recent_prompts.iter().find(|(id, _)| *id == turn_id);
        let prompt = Prompt {
            text: without_attachments(new_text.unwrap_or(&message)).to_owned(),
            is_typed: true,
            ..first.map(|(_, prompt)| prompt.clone()).unwrap_or_default()
        };
        let written = prompt.written();
        match slash::parse(prompt, &self.context.chats.workspace.root())? {
            Input::Prompt(prompt) => Ok((written, Input::Retry(turn_id, prompt))),
            _ => bail!("only a message for the model can be sent again"),
        }
    }

    fn admit(
        &mut self,
        written: String,
        input: Input,
        options: SendOptions,
        handle: ChatHandle,
    ) -> Result<Sent> {
        ensure!(self.closing.is_none(), "the chat is closing");
        if let (Input::Prompt(_) | Input::Retry(..), Some(guest)) = (&input, self.present_guest()) {
            bail!(
                "{} cannot hear you here. Write in its own window, or start a /new chat",
                guest.name
            );
        }
        if !matches!(input, Input::Command(_)) {
            self.context.transcript.title_after(&written)?;
        }
        // A second rewrite follows the first up, and takes its place.
        if matches!(input, Input::Rewrite(_))
            && self.running.as_ref().is_some_and(|running| running.is_rewrite)
        {
            self.stop();
        }
        let (waiter, ending) = oneshot::channel();
        let turn_id = match self.running.as_mut() {
            Some(running) if running.takes(&input, self.queue.is_empty())? => {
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
        self.context.transcript.emit(Event::UserMessage { text: written });
        match input {
            Input::Prompt(prompt) => _ = self.inbox.send(prompt).or_log("cannot deliver a message"),
            Input::Command(command) if command.kind == Kind::Stop => self.stop(),
            Input::Retry(..) | Input::Rewrite(_) => tracing::error!("it needs a turn of its own"),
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
    }

    /// Stores what a resumed chat takes up again, and shows a change of mode.
    fn publish_state(&mut self) {
        let ChatContext { permissions, tasks, transcript, status, .. } = &*self.context;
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

impl Running {
    /// Whether `input` joins this turn, or waits for one of its own. Some commands can do neither.
    fn takes(&self, input: &Input, is_next: bool) -> Result<bool> {
        let is_going_on = is_next && !self.caller.cancel.is_cancelled();
        let needs_idle_chat = match input {
            Input::Command(command) => command.needs_idle_chat(),
            _ => true,
        };
        // Between its calls, a guest's turn only waits for more.
        if is_going_on && needs_idle_chat && self.guest.as_ref().is_some_and(|it| it.make_way()) {
            return Ok(false);
        }
        Ok(match input {
            Input::Command(command) if command.kind == Kind::Stop => true,
            Input::Command(command) if is_going_on => {
                ensure!(!command.needs_idle_chat(), "a turn is running; stop it first");
                true
            }
            Input::Retry(..) | Input::Rewrite(_) if is_going_on => {
                bail!("a turn is running; stop it first")
            }
            Input::Command(_) | Input::Retry(..) | Input::Rewrite(_) => false,
            Input::Prompt(_) => is_going_on && self.is_conversation,
        })
    }
}
