//! Opens a stored chat where it left off.

use std::sync::Arc;

use anyhow::Result;

use super::{Chat, State};
use crate::agent::log::Log;
use crate::agent::transcript::{self, Record};
use crate::agent::{Agent, History, restore};
use crate::host::{Event, Level};

impl Chat {
    pub(in crate::agent) fn resume(agent: &Arc<Agent>, id: &str) -> Result<Arc<Self>> {
        let log = Log::reopen(id, agent.user.clone())?;
        let transcript::Stored { mut records, warning } = transcript::load(id)?;
        for record in restore::loose_ends(&records) {
            log.write(record.clone());
            records.push(record);
        }
        let mut state = State {
            unsaved_edits: restore::unsaved_edits(&records, &log.path),
            ..State::default()
        };
        for record in &records {
            match record {
                Record::Model { id } => state.model = Some(id.clone()),
                Record::Event { event: Event::Status(status) } => state.status = status.clone(),
                Record::Event {
                    event: Event::TurnStarted { turn_id } | Event::TurnEnded { turn_id, .. },
                } => {
                    state.turns =
                        state.turns.max(turn_id.trim_start_matches('t').parse().unwrap_or(0));
                }
                _ => {}
            }
        }
        let journal = restore::journal(&records, &log.path);
        let chat = Self::new(agent, log, History::restore(&records), state)?;
        *chat.session.journal.lock() = journal;
        if let Some(Record::State { state }) =
            records.into_iter().rfind(|record| matches!(record, Record::State { .. }))
        {
            chat.session.tasks.restore(state.tasks);
            match state.worktree {
                Some(worktree) if !worktree.folder.is_dir() => chat
                    .conversation
                    .notes
                    .lock()
                    .push("The worktree is gone; you are in the project again.".to_owned()),
                worktree => chat.session.choose(|choices| choices.worktree = worktree)?,
            }
            chat.session.save_state();
        }
        warning.into_iter().for_each(|warning| chat.session.notice(Level::Warning, warning));
        chat.report_status(|_| {});
        Ok(chat)
    }
}
