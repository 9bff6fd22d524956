//! One chat: it takes messages, and runs one turn at a time.

mod drive;
mod resume;

use std::sync::{Arc, Weak};

use anyhow::{Context, Result, ensure};
use parking_lot::Mutex;
use tokio::sync::watch;
use tokio_util::sync::CancellationToken;

use super::conversation::Conversation;
use super::crew::Roster;
use super::history::History;
use super::log::Log;
use super::restore::UnsavedEdit;
use super::slash::{self, Parsed};
use super::transcript::{self, Record};
use super::turn::Ending;
use super::{Agent, Prompt, view};
use crate::host::{Event, Level, Outcome, Status};
use crate::model::Model;
use crate::session::Session;
use crate::text::display::one_line;

const MAX_PROMPT_BYTES: usize = 4 << 20;

pub struct Chat {
    pub session: Arc<Session>,
    pub(super) conversation: Conversation,
    agent: Weak<Agent>,
    roster: Roster,
    state: Mutex<State>,
    /// The last turn that ended, and how; `None` while one runs.
    idle: watch::Sender<Option<Ending>>,
}

#[derive(Default)]
struct State {
    running: Option<(String, CancellationToken)>,
    turns: u64,
    last_used: Option<std::time::Instant>,
    /// Chosen with `/model`.
    model: Option<String>,
    /// Selected ahead of the next turn.
    prepared: Option<Model>,
    status: Status,
    unsaved_edits: Vec<UnsavedEdit>,
    warned_of: Vec<String>,
}

/// What a turn does before the model gets whatever is in the inbox.
enum Job {
    Converse,
    Slash(slash::Command),
    OfferUnsavedEdits,
}

impl Chat {
    pub(super) fn start(agent: &Arc<Agent>) -> Result<Arc<Self>> {
        let id = transcript::new_id();
        let log = Log::create(
            id.clone(),
            transcript::path_of(&id)?,
            &agent.workspace.root(),
            agent.user.clone(),
        );
        Self::new(agent, log, History::default(), State::default())
    }

    fn new(agent: &Arc<Agent>, log: Log, history: History, state: State) -> Result<Arc<Self>> {
        let (settings, registry) = agent.settings()?;
        let log = Arc::new(log);
        let session = Session::new(
            log.chat_id.clone(),
            agent.workspace.clone(),
            agent.approvals.clone(),
            log.clone(),
            settings,
            registry.names(),
        )?;
        Ok(Arc::new(Self {
            session: Arc::new(session),
            conversation: Conversation::new(log, history),
            agent: Arc::downgrade(agent),
            roster: Roster::default(),
            state: Mutex::new(state),
            idle: watch::Sender::new(Some(Ending::FINISHED)),
        }))
    }

    pub fn id(&self) -> &str {
        &self.session.chat_id
    }

    pub(super) fn agent(&self) -> Result<Arc<Agent>> {
        self.agent.upgrade().context("bufmate is shutting down")
    }

    /// Returns the id of the turn that takes the message, at once.
    pub fn send(self: &Arc<Self>, mut prompt: Prompt) -> Result<String> {
        ensure!(!prompt.text.trim().is_empty(), "the message is empty");
        ensure!(prompt.text.len() <= MAX_PROMPT_BYTES, "the message is larger than 4 MiB");
        let written = Event::UserMessage { text: prompt.text.clone() };
        let title = one_line(&prompt.text, 60);
        let job = match slash::parse(&prompt.text, &self.session.project().root())? {
            Parsed::Command(command) => Job::Slash(command),
            Parsed::Text(text) => {
                prompt.text = text;
                if !self.conversation.log.has_title() {
                    self.rename(&title)?;
                }
                Job::Converse
            }
        };

        let mut state = self.state.lock();
        let running = state.running.clone();
        if let (Some(_), Job::Slash(command)) = (&running, &job) {
            ensure!(!command.needs_idle_chat(), "a turn is running; stop it first");
        }
        let (turn_id, cancel) = running.clone().unwrap_or_else(|| self.begin(&mut state));
        self.session.emit(written);
        if matches!(job, Job::Converse) {
            self.conversation.inbox.lock().push(prompt);
            self.session.tasks.wake();
        }
        let (chat, id) = (self.clone(), turn_id.clone());
        match (running, job) {
            (None, job) => drop(tokio::spawn(chat.drive(id, cancel, job))),
            (Some(_), Job::Slash(command)) => drop(tokio::spawn(async move {
                if let Err(error) = command.run(&chat, &id, &cancel).await {
                    chat.session.notice(Level::Warning, format!("{error:#}"));
                }
            })),
            (Some(_), _) => {}
        }
        Ok(turn_id)
    }

    /// Starts a turn that offers again the edits which died in unsaved buffers, if there are any.
    pub fn offer_unsaved_edits(self: &Arc<Self>) {
        let mut state = self.state.lock();
        if state.running.is_none() && !state.unsaved_edits.is_empty() {
            let (id, cancel) = self.begin(&mut state);
            tokio::spawn(self.clone().drive(id, cancel, Job::OfferUnsavedEdits));
        }
    }

    /// Emits the status if `change`, or a change of mode, has made it differ.
    pub(super) fn report_status(&self, change: impl FnOnce(&mut Status)) {
        let mut state = self.state.lock();
        let mut status = Status { mode: self.session.rules().policy.mode, ..state.status.clone() };
        change(&mut status);
        let status = status.summarized();
        if status != state.status {
            state.status = status.clone();
            self.session.emit(Event::Status(status));
        }
    }

    pub fn status(&self) -> Status {
        let (rules, status) = (self.session.rules(), self.state.lock().status.clone());
        Status {
            mode: rules.policy.mode,
            model: status.model.clone().or(rules.settings.model.clone()),
            ..status
        }
        .summarized()
    }

    /// From the next turn on. `None` goes back to the configured one.
    pub fn choose_model(&self, id: Option<String>) {
        id.iter().for_each(|id| self.conversation.log.write(Record::Model { id: id.clone() }));
        self.state.lock().model = id;
    }

    pub fn chosen_model(&self) -> Option<String> {
        self.state.lock().model.clone()
    }

    /// For a front end that wants to know of a missing model before the turn starts.
    pub fn prepare(&self, model: Model) {
        self.state.lock().prepared = Some(model);
    }

    pub fn cancel(&self) {
        self.state.lock().running.iter().for_each(|(_, cancel)| cancel.cancel());
    }

    pub(super) fn last_used(&self) -> Option<std::time::Instant> {
        self.state.lock().last_used
    }

    pub fn is_running(&self) -> bool {
        self.state.lock().running.is_some()
    }

    /// How the last turn ended, once none is running.
    pub async fn until_idle(&self) -> (Outcome, Option<String>) {
        let ending = self
            .idle
            .subscribe()
            .wait_for(Option::is_some)
            .await
            .ok()
            .and_then(|ending| ending.clone());
        ending.map_or((Outcome::Cancelled, None), |ending| (ending.outcome, ending.message))
    }

    pub fn rename(&self, title: &str) -> Result<()> {
        self.conversation.log.write(transcript::title_record(title)?);
        Ok(())
    }

    pub(super) fn close(&self) -> bool {
        self.session.tasks.stop_all();
        self.conversation.log.close()
    }

    /// Hands the events so far to `use_them`. No new one is emitted until it returns.
    pub fn with_events<T>(&self, use_them: impl FnOnce(Vec<Event>) -> T) -> Result<T> {
        let approvals = self.agent()?.approvals.clone();
        self.conversation.log.with_records(|stored| {
            let mut events = stored.into_events();
            // Transcripts leave out the whole texts of an edit.
            for pending in approvals.pending() {
                let asked = events.iter_mut().rfind(
                    |event| matches!(event, Event::ApprovalRequested { approval_id, .. } if *approval_id == pending.id),
                );
                if let Some(Event::ApprovalRequested { request, .. }) = asked {
                    **request = (*pending.request).clone();
                }
            }
            use_them(events)
        })
    }

    pub fn export(&self) -> Result<String> {
        self.conversation.log.with_records(view::export)
    }
}
