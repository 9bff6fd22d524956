//! Runs one turn of a chat, from its first event to its last.

use std::panic::AssertUnwindSafe;
use std::sync::Arc;

use anyhow::{Context, Result};
use futures::FutureExt;
use parking_lot::Mutex;
use tokio_util::sync::CancellationToken;

use super::{Chat, Job, State};
use crate::agent::crew::Crew;
use crate::agent::transcript::Record;
use crate::agent::turn::{Ending, Meter, Turn};
use crate::agent::{panic_message, restore};
use crate::host::{Event, Level, Outcome, Usage};
use crate::model::{Message, Model};
use crate::session::Call;
use crate::text::display::one_line;

impl Chat {
    pub(super) fn begin(&self, state: &mut State) -> (String, CancellationToken) {
        state.turns += 1;
        state.last_used = Some(std::time::Instant::now());
        let turn_id = format!("t{}", state.turns);
        self.idle.send_replace(None);
        self.session.emit(Event::TurnStarted { turn_id: turn_id.clone() });
        state.running.insert((turn_id, CancellationToken::new())).clone()
    }

    pub(super) async fn drive(
        self: Arc<Self>,
        turn_id: String,
        cancel: CancellationToken,
        mut job: Job,
    ) {
        loop {
            let work = AssertUnwindSafe(self.perform(&turn_id, &cancel, job)).catch_unwind().await;
            let ending = match work {
                _ if cancel.is_cancelled() => Ending::CANCELLED,
                Ok(result) => result.unwrap_or_else(|error| Ending::failed(format!("{error:#}"))),
                Err(panic) => Ending::failed(format!(
                    "bufmate crashed in this turn: {}",
                    panic_message(&*panic)
                )),
            };
            let history = &mut *self.conversation.history.lock().await;
            // Under the lock that `send` takes, so that no message falls between two turns.
            let mut state = self.state.lock();
            let mut inbox = self.conversation.inbox.lock();
            if ending.outcome == Outcome::Finished && !inbox.is_empty() {
                job = Job::Converse;
                continue;
            }
            for prompt in inbox.drain(..) {
                history.requests.push(prompt.text.clone());
                self.conversation.record(
                    history,
                    Record::Message { message: Message::User(prompt.text.into()) },
                );
            }
            state.running = None;
            self.session.emit(Event::TurnEnded {
                turn_id,
                outcome: ending.outcome,
                message: ending.message.clone(),
            });
            self.conversation.log.sync();
            self.idle.send_replace(Some(ending));
            self.agent.upgrade().inspect(|agent| agent.turn_ended.notify_one());
            return;
        }
    }

    async fn perform(
        self: &Arc<Self>,
        turn_id: &str,
        cancel: &CancellationToken,
        job: Job,
    ) -> Result<Ending> {
        if let Job::Slash(command) = job {
            let message = command.run(self, turn_id, cancel).await?;
            return Ok(message.unwrap_or(Ending::FINISHED));
        }
        if self.session.can_answer() {
            let unsaved = std::mem::take(&mut self.state.lock().unsaved_edits);
            if !unsaved.is_empty() {
                restore::offer_again(
                    unsaved,
                    &Call::new(&self.session, "Restore", turn_id, cancel),
                    &self.conversation.log,
                )
                .await;
            }
        }
        match job {
            Job::Converse => {
                self.with_turn(turn_id, cancel, async |turn| {
                    turn.run_end_hooks(turn.run().await).await
                })
                .await
            }
            _ => Ok(Ending::FINISHED),
        }
    }

    /// Takes up the settings as they are now, finds the model, and hands a turn to `work`.
    pub(in crate::agent) async fn with_turn(
        self: &Arc<Self>,
        id: &str,
        cancel: &CancellationToken,
        work: impl AsyncFnOnce(Turn<'_>) -> Ending,
    ) -> Result<Ending> {
        let (settings, registry) = self.agent()?.settings()?;
        self.session.configure(settings.clone(), registry.names())?;
        if std::mem::replace(&mut self.state.lock().warned_of, settings.untrusted_keys.clone())
            != settings.untrusted_keys
            && !settings.untrusted_keys.is_empty()
        {
            let keys = one_line(&settings.untrusted_keys.join(", "), 300);
            self.session.notice(Level::Warning, format!("This project's settings are not trusted, so these are ignored: {keys}. Use `/trust` or `bufmate trust`."));
        }
        let chosen = self.chosen_model();
        let prepared = self.state.lock().prepared.take();
        let model = match prepared {
            Some(model) => model,
            None => cancel
                .run_until_cancelled(Model::select(&settings, chosen.as_deref()))
                .await
                .context("cancelled")??,
        };
        self.report_status(|status| {
            (status.model, status.context_limit) = (Some(model.id.clone()), model.context_tokens)
        });

        let (chat, used) = (Arc::downgrade(self), Mutex::new(Usage::default()));
        let meter: Meter = Arc::new(move |usage, context_tokens| {
            if let Some(chat) = chat.upgrade() {
                chat.report_status(|status| {
                    status.usage.add(usage);
                    status.context_tokens = context_tokens.unwrap_or(status.context_tokens);
                });
            }
            let mut used = used.lock();
            used.add(usage);
            *used
        });
        let (conversation, session) = (&self.conversation, &self.session);
        let crew = Arc::new(Crew {
            turn_id: id.to_owned(),
            session: session.clone(),
            model: Arc::new(model),
            registry,
            meter,
            cancel: cancel.child_token(),
            roster: self.roster.clone(),
            transcript: conversation.log.path.clone(),
        });
        let dismissal = crew.cancel.clone().drop_guard();
        let Crew { model, registry, meter, .. } = &*crew;
        let ending = work(Turn {
            id,
            conversation,
            session,
            model,
            registry,
            cancel,
            meter,
            asker: None,
            crew: Some(crew.clone()),
        })
        .await;
        drop(dismissal);
        session.tasks.until(|| !session.tasks.has_running(crate::tasks::Kind::Agent)).await;
        Ok(ending)
    }
}
