//! `bufmate cron`: schedules, for a system timer and for the user.

use std::sync::Arc;

use anyhow::Result;

use super::say;
use crate::chat::Chats;
use crate::chat::lifecycle::scheduler;
use crate::config::Overrides;
use crate::host::{ChatId, Event, User};
use crate::schedules;
use crate::workspace::Workspace;

#[derive(clap::Subcommand)]
pub enum Action {
    /// Run every project's schedules that are due, then exit
    Run,
    /// List every project's schedules
    List {
        /// Print JSON
        #[arg(long)]
        json: bool,
    },
    /// Delete a schedule
    Delete { id: String },
}

pub async fn main(action: Action) -> Result<u8> {
    match action {
        Action::List { json: true } => say(serde_json::to_string(&schedules::list(None)?)?),
        Action::List { json: false } => schedules::list(None)?.iter().for_each(|schedule| {
            say(format!("{}  ({})", schedule.line(), schedule.root.display()))
        }),
        Action::Delete { id } => schedules::delete(None, &id)?,
        Action::Run => {
            return tokio::select! {
                code = run_due() => code,
                () = super::interruption() => Ok(130),
            };
        }
    }
    Ok(0)
}

async fn run_due() -> Result<u8> {
    let mut all_finished = true;
    while let Some(schedule) = schedules::claim_due(None)? {
        let workspace = Arc::new(Workspace::new(schedule.root.clone(), None));
        let chats = Chats::new(workspace, Arc::new(NoUser), Overrides::default(), Vec::new());
        let fired = scheduler::fire(&chats, &schedule).await;
        chats.close_all().await;
        all_finished &= fired.has_finished;
        say(fired.report);
    }
    Ok(u8::from(!all_finished))
}

struct NoUser;

impl User for NoUser {
    fn show(&self, _: &ChatId, _: &Event) {}

    fn can_answer(&self) -> bool {
        false
    }
}
