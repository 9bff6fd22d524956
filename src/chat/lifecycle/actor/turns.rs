//! Starts and ends a chat's turns, one at a time.

use std::sync::Arc;
use std::sync::atomic::Ordering;

use tokio::sync::oneshot;
use tokio_util::sync::CancellationToken;
use tracing::Instrument;

use crate::chat::context::rewind;
use crate::chat::drafts;
use crate::chat::guest::connection::Guest;
use crate::chat::lifecycle::handle::{ChatHandle, SendOptions};
use crate::chat::slash::{Input, Kind};
use crate::chat::turn::ending::Ending;
use crate::chat::turn::work::{Conversation, Work};
use crate::host::{Event, Events, Level, Outcome, TurnId};
use crate::permissions::Caller;

use super::{Chat, QueuedMessage, RunningTurn};

impl Chat {
    pub fn enqueue(
        &mut self,
        message: Option<(String, Input)>,
        options: SendOptions,
        waiter: oneshot::Sender<Ending>,
        handle: ChatHandle,
    ) -> TurnId {
        let is_prompt = |message: &Option<_>| matches!(message, Some((_, Input::Prompt(_))));
        let shares_turn = |last: &&QueuedMessage| {
            is_prompt(&message) && is_prompt(&last.message) && !last.cancel.is_cancelled()
        };
        let (turn_id, cancel) = match self.queue.back().filter(shares_turn) {
            Some(last) => (last.turn_id.clone(), last.cancel.clone()),
            None => {
                self.turns_started += 1;
                (TurnId::numbered(self.turns_started), CancellationToken::new())
            }
        };
        let queued =
            QueuedMessage { turn_id: turn_id.clone(), cancel, message, options, waiter, handle };
        self.queue.push_back(queued);
        self.start_next_turn();
        turn_id
    }

    fn start_next_turn(&mut self) {
        let Some(mut conversation) = self.conversation.take_if(|_| !self.queue.is_empty()) else {
            return;
        };
        let Some(first) = self.queue.pop_front() else { return };
        let QueuedMessage { turn_id, cancel, message, options, waiter, handle } = first;
        let SendOptions { scheduled, model, guest, shared_usage, .. } = options;
        *self.context.shared_usage.lock() = shared_usage;
        let transcript = self.context.transcript.clone();
        let is_rewrite = matches!(message, Some((_, Input::Rewrite(_))));
        // Rewind before `TurnStarted` is recorded, or the rewind would remove that record too.
        let rewound = match &message {
            Some((_, Input::Retry(earlier, _))) => {
                let agent_history = &mut conversation.agent_history;
                Some(
                    rewind::rewind(agent_history, Some(earlier))
                        .map(|told| told + drafts::after_rewind(&self.context, agent_history)),
                )
            }
            _ => None,
        };
        self.shared.is_running.store(true, Ordering::Relaxed);
        self.shared.has_guest.store(self.guest.is_some(), Ordering::Relaxed);
        transcript.emit(Event::TurnStarted {
            turn_id: turn_id.clone(),
            scheduled,
            rewrite: is_rewrite,
            guest: guest.as_ref().map(|guest| guest.name.clone()),
        });

        let (mut messages, mut waiters) = (Vec::from_iter(message), vec![waiter]);
        while let Some(next) = self.queue.pop_front_if(|next| next.turn_id == turn_id) {
            messages.extend(next.message);
            waiters.push(next.waiter);
        }
        let mut work = match messages.is_empty() {
            true => guest.clone().map_or(Work::OfferRecovery, Work::GuestTurn),
            false => Work::Converse(model.map(Box::new)),
        };
        let mut caller = self.context.caller(turn_id, cancel, scheduled);
        for (written, input) in messages {
            let mut send = |(written, prompt)| {
                conversation.agent_history.inbox.push(self.store(written, prompt, &caller))
            };
            match input {
                Input::Prompt(prompt) => {
                    send((written, prompt));
                    continue;
                }
                Input::Retry(_, prompts) => {
                    prompts.into_iter().for_each(send);
                    continue;
                }
                Input::Command(command) => work = Work::Slash(command),
                Input::Rewrite(rewrite) => work = Work::Rewrite(rewrite),
                Input::Try(tries) => work = Work::Try(tries),
            }
            self.show_command(written);
        }
        match rewound {
            Some(Ok(told)) => transcript.notice(Level::Info, &told),
            Some(Err(error)) => transcript.notice(Level::Warning, &format!("{error:#}")),
            None => {}
        }
        let is_conversation = match &work {
            Work::Converse(_) => true,
            Work::Slash(command) => matches!(command.kind, Kind::McpPrompt | Kind::Continue),
            Work::OfferRecovery | Work::Rewrite(_) | Work::Try(_) | Work::GuestTurn(_) => false,
        };
        // Two guests of one kind differ only in the number that ends the second one's title.
        let named = |guest: &Arc<Guest>| {
            transcript
                .title()
                .filter(|it| it.starts_with(&guest.name))
                .unwrap_or(guest.name.clone())
        };
        caller.guest = guest.as_ref().map(named);
        caller.asks_in_any_chat = guest.is_some();
        if is_conversation || guest.is_some() {
            self.context.status.report(|status| status.guest = caller.guest.clone());
        }
        self.spawn_work(conversation, caller.clone(), work);
        self.running = Some(RunningTurn {
            caller,
            is_conversation,
            is_rewrite,
            guest,
            waiters,
            keeps_open: handle,
        });
    }

    fn spawn_work(&mut self, mut conversation: Conversation, caller: Caller, work: Work) {
        let context = self.context.clone();
        let span = tracing::info_span!("turn", id = %caller.turn_id);
        let leaves_draft = matches!(&work, Work::Slash(command) if !command.needs_idle_chat());
        let withdrawn = (!leaves_draft).then(|| self.pending_review.withdraw());
        let turn = async move {
            if let Some(withdrawn) = withdrawn {
                withdrawn.await;
                context.take_news_of_landing();
            }
            let ending = conversation.perform(&context, &caller, work).await;
            if let Some(message) = &ending.message {
                tracing::warn!(outcome = ?ending.outcome, "{message}");
            }
            (conversation, ending)
        };
        self.turn_task.spawn(turn.instrument(span));
    }

    pub fn end_turn(&mut self, mut conversation: Conversation, ending: Ending) {
        let Some(running) = self.running.take() else { return };
        // A message may have come after the model's last look at the inbox.
        if ending.outcome == Outcome::Finished && !conversation.agent_history.inbox.is_empty() {
            self.spawn_work(conversation, running.caller.clone(), Work::Converse(None));
            self.running = Some(running);
            return;
        }
        if let Some(guest) = &running.guest {
            guest.end_turn(match ending.outcome {
                Outcome::Finished => None,
                _ => Some(ending.message.as_deref().unwrap_or("the user has stopped you.")),
            });
        }
        conversation.agent_history.keep_undelivered();
        let conversation_has_begun = conversation.agent_history.history.has_begun();
        self.conversation = Some(conversation);
        self.publish_state();
        self.shared.is_running.store(false, Ordering::Relaxed);
        self.context.transcript.emit(Event::TurnEnded {
            changed_files: self
                .context
                .chats
                .ledger
                .undoable_turns(&self.context.id)
                .contains(&running.caller.turn_id),
            problem: ending.problem,
            can_continue: running.is_conversation
                && ending.outcome != Outcome::Finished
                && conversation_has_begun,
            turn_id: running.caller.turn_id,
            outcome: ending.outcome,
            message: ending.message.clone(),
        });
        self.context.transcript.sync();
        for waiter in running.waiters {
            // Most senders do not wait for the end.
            let _ = waiter.send(ending.clone());
        }
        self.context.runner.late_checks.forget();
        self.context.runner.language_servers.end_turn();
        self.context.chats.turn_ended.notify_one();
        self.start_next_turn();
        self.start_guest_turn(running.keeps_open.clone());
        if running.caller.can_answer {
            self.offer_draft(running.keeps_open);
        }
    }
}
