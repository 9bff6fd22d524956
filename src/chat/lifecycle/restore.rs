//! Builds a chat: a new one, or one from its transcript, however abruptly that ended.

use std::sync::Arc;

use anyhow::Result;

use super::chats::Chats;
use super::services::ChatServices;
use super::status::StatusLine;
use crate::changes::Imported;
use crate::chat::context::agent_history::AgentHistory;
use crate::chat::context::history::History;
use crate::chat::transcript::{self, Record, SavedState, Transcript};
use crate::chat::turn::subagents::Subagents;
use crate::chat::turn::work::Conversation;
use crate::commands::Runner;
use crate::commands::tasks::Tasks;
use crate::config::Mode;
use crate::draft::Draft;
use crate::draft::editable_files::EditableFiles;
use crate::host::{ChatId, Event, Events, Level, Outcome, Resolution, Status};
use crate::model::{Assistant, Message};
use crate::permissions::{ChatPermissions, Choices};
use crate::tools::Browser;
use crate::workspace::DraftFiles;

pub struct Opened {
    pub context: ChatServices,
    pub conversation: Conversation,
    /// How many turns it has had.
    pub turns: u64,
    pub saved: SavedState,
}

/// What a transcript says beside the history.
#[derive(Default)]
struct Past {
    turns: u64,
    model: Option<String>,
    status: Option<Status>,
    state: SavedState,
    /// What the model has yet to be told.
    notes: Vec<String>,
    changes: Vec<Imported>,
}

pub fn open(chats: &Arc<Chats>, id: &ChatId) -> Result<Opened> {
    let closed = chats.closed_chat(id);
    let (transcript, records, warning) = if closed.is_some() && !transcript::exists(id) {
        (Transcript::new(id, &chats.workspace.root(), chats.user.clone())?, Vec::new(), None)
    } else {
        let transcript = Transcript::reopen(id, chats.user.clone())?;
        let transcript::Stored { mut records, warning } = transcript::load(id)?;
        for record in loose_ends(&records) {
            transcript.write(record.clone());
            records.push(record);
        }
        (transcript, records, warning)
    };
    let transcript = Arc::new(transcript);
    let history = History::restore(&records);
    let mut past = Past::read(records);

    let settings = chats.settings()?;
    let browser = Arc::new(Browser::default());
    let tools = chats.registry(&settings, browser.clone())?.names();
    let documents = chats.workspace.documents.clone();
    let draft = Arc::new(Draft::open(id, documents));
    let mut choices = match &closed {
        Some(closed) => closed.choices.clone(),
        None => past.choices(chats, settings.mode, draft.is_waiting()),
    };
    if choices.worktree.take_if(|worktree| !worktree.folder.is_dir()).is_some() {
        past.notes.push("The worktree is gone; you are in the project again.".to_owned());
    }
    let permissions = Arc::new(ChatPermissions::new(
        chats.workspace.clone(),
        draft.clone(),
        settings,
        tools,
        choices,
    )?);
    chats.ledger.open(id, transcript.clone(), past.changes)?;

    let warning = warning.or(draft.ensure_readable().err().map(|error| format!("{error:#}.")));
    if let Some(note) = draft.take_back_stashes(&chats.workspace)? {
        transcript.notice(Level::Warning, &note);
    }
    if !draft.log().runs.is_empty() {
        past.notes.push(
            "What was cached or installed in the draft is gone; its changes are kept.".to_owned(),
        );
    }
    warning.iter().for_each(|warning| transcript.notice(Level::Warning, warning));
    let mode = permissions.rules().policy.mode;
    let shown = past.status.unwrap_or(Status { mode, ..Status::default() });
    for task in past.state.tasks.iter().filter(|task| task.is_running()) {
        transcript.notice(
            Level::Warning,
            &format!("`{}` was running in the background, and ended when bufmate did.", task.title),
        );
    }
    let shown = Status { tasks: Vec::new(), ..shown };
    if shown.mode != mode {
        let level = if shown.mode.is_stricter_than(mode) { Level::Warning } else { Level::Info };
        let text = format!(
            "This chat was in {} mode, and is now in {} mode.",
            shown.mode.name(),
            mode.name()
        );
        transcript.notice(level, &text);
    }
    let tasks = Arc::new(Tasks::default());
    tasks.restore(past.state.tasks.clone());
    let context = ChatServices {
        id: id.clone(),
        chats: chats.clone(),
        status: Arc::new(StatusLine::new(shown, permissions.clone(), transcript.clone())),
        runner: Arc::new(Runner::new(chats.ledger.clone(), tasks.clone(), draft.clone())),
        editable_files: EditableFiles::new(id, draft.clone(), chats.workspace.clone()),
        skip_checks: Default::default(),
        stop_checks: Default::default(),
        landed: chats.landings.mark().into(),
        shared_usage: Default::default(),
        draft,
        transcript: transcript.clone(),
        permissions,
        tasks,
        browser,
    };
    let conversation = Conversation {
        latest_rewrite: None,
        agent_history: AgentHistory::new(transcript, history, past.notes),
        subagents: Subagents::default(),
        warned_of: Vec::new(),
        unusable_files: Vec::new(),
    };
    let turns = past.turns.max(closed.map_or(0, |closed| closed.turns));
    Ok(Opened { context, conversation, turns, saved: past.state })
}

impl Past {
    fn read(records: Vec<Record>) -> Self {
        let mut past = Self::default();
        for record in records {
            match record {
                Record::Model { id } => past.model = Some(id),
                Record::State { state } => past.state = state,
                Record::Note { text } => past.notes.push(text),
                Record::Message { message: Message::User(content) } => {
                    past.notes.retain(|note| !content.text.contains(note));
                }
                Record::Event { event: Event::Status(status) } => past.status = Some(status),
                Record::Event {
                    event: Event::TurnStarted { turn_id, .. } | Event::TurnEnded { turn_id, .. },
                } => past.turns = past.turns.max(turn_id.number().unwrap_or(0)),
                Record::Change { turn_id, path, before, after, in_buffer, at } => {
                    let unsaved_since = (in_buffer && after.is_some()).then_some(at);
                    past.changes.push(Imported::Change {
                        turn_id,
                        path,
                        before,
                        after,
                        unsaved_since,
                    });
                }
                Record::Gap { turn_id, what } => past.changes.push(Imported::Gap { turn_id, what }),
                Record::Reverted { turn_id } => past.changes.push(Imported::Reverted { turn_id }),
                Record::Offered => past.changes.push(Imported::Offered),
                _ => {}
            }
        }
        past
    }

    /// A restart keeps a mode that is as strict as the settings', and drops every grant. A draft
    /// that waits keeps its mode, so that a reply goes on in it.
    fn choices(&self, chats: &Chats, configured: Mode, has_draft: bool) -> Choices {
        let is_overruled = chats.overrides.lock().flags.iter().any(|flag| flag.path == ["mode"]);
        let is_kept = |mode: &Mode| !is_overruled && !configured.is_stricter_than(*mode);
        let shown = self.status.as_ref().map(|status| status.mode);
        let working_copy = shown.filter(|mode| *mode == Mode::Draft && has_draft && !is_overruled);
        Choices {
            mode: working_copy.or(self.state.mode.filter(is_kept)),
            before_plan: self.state.before_plan.filter(is_kept),
            worktree: self.state.worktree.clone(),
            model: self.model.clone(),
            ..Choices::default()
        }
    }
}

/// The records that close whatever the last process left open.
fn loose_ends(records: &[Record]) -> Vec<Record> {
    let mut turn = OpenTurn::default();
    for record in records {
        match record {
            Record::Message { message: Message::Assistant(_) } => turn.streamed.clear(),
            Record::Message { message: Message::User(content) } => {
                turn.undelivered.retain(|text| !content.text.contains(text));
            }
            Record::Event { event } => turn.follow(event),
            _ => {}
        }
    }
    let OpenTurn { ending, streamed, undelivered, unfinished } = turn;
    let said = (!streamed.trim().is_empty())
        .then(|| Message::Assistant(Assistant { text: streamed, ..Assistant::default() }));
    let messages =
        said.into_iter().chain(undelivered.into_iter().map(|text| Message::User(text.into())));
    let events = unfinished.into_iter().rev().map(|(_, event)| event).chain(ending);
    let messages = messages.map(|message| Record::Message { message });
    messages.chain(events.map(|event| Record::Event { event })).collect()
}

#[derive(Default)]
struct OpenTurn {
    ending: Option<Event>,
    /// What the user saw of a reply that is not in the history.
    streamed: String,
    undelivered: Vec<String>,
    /// The id of each open call or question, and the event that closes it.
    unfinished: Vec<(String, Event)>,
}

impl OpenTurn {
    fn follow(&mut self, event: &Event) {
        match event {
            Event::TurnStarted { turn_id, .. } => {
                self.ending = Some(Event::TurnEnded {
                    // Nobody knows yet what it had done.
                    changed_files: true,
                    problem: None,
                    can_continue: false,
                    turn_id: turn_id.clone(),
                    outcome: Outcome::Failed,
                    message: Some(transcript::INTERRUPTED.to_owned()),
                });
            }
            Event::TurnEnded { .. } => *self = Self::default(),
            Event::UserMessage { attached: Some(_), .. } => {
                if let Some(Event::TurnEnded { can_continue, .. }) = &mut self.ending {
                    *can_continue = true;
                }
            }
            // An earlier release stored only the text of a message.
            Event::UserMessage { text, .. } if !text.starts_with('/') => {
                self.undelivered.push(text.clone());
            }
            Event::Text { text } => self.streamed.push_str(text),
            Event::Discard => self.streamed.clear(),
            Event::ToolStarted { call_id, tool, .. } => {
                let interrupted = Event::ToolFinished {
                    call_id: call_id.clone(),
                    tool: tool.clone(),
                    ok: false,
                    summary: "interrupted".to_owned(),
                    output: String::new(),
                    diff: None,
                    path: None,
                };
                self.unfinished.push((call_id.clone(), interrupted));
            }
            Event::ApprovalRequested { approval_id, .. } => {
                let resolution = Resolution::Withdrawn;
                let withdrawn =
                    Event::ApprovalResolved { approval_id: approval_id.clone(), resolution };
                self.unfinished.push((approval_id.clone(), withdrawn));
            }
            Event::ToolFinished { call_id: id, .. }
            | Event::ApprovalResolved { approval_id: id, .. } => {
                self.unfinished.retain(|(open, _)| open != id);
            }
            _ => {}
        }
    }
}
