//! Runs schedules that are due. Nobody is asked: a scheduled turn gets only standing permissions.

use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use jiff::Timestamp;

use super::Agent;
use crate::config::Overrides;
use crate::host::{Event, Outcome, User};
use crate::tasks::schedules::{self, Schedule};
use crate::text::display::one_line;
use crate::workspace::Workspace;

/// Timers stand still while a laptop sleeps, so a long wait is taken in parts.
const LONGEST_SLEEP: Duration = Duration::from_secs(60);

struct Nobody;

impl User for Nobody {
    fn show(&self, _: &str, _: &Event) {}

    fn can_answer(&self) -> bool {
        false
    }
}

/// Returns whether it finished, and a line about it.
pub async fn fire(
    schedule: &Schedule,
    workspace: Arc<Workspace>,
    overrides: Overrides,
) -> (bool, String) {
    let title = format!("Scheduled: {}", one_line(&schedule.prompt, 50));
    let agent = Agent::new(workspace, Arc::new(Nobody), overrides, Vec::new());
    let ran = async {
        anyhow::ensure!(schedule.root.is_dir(), "{} no longer exists", schedule.root.display());
        let chat = agent.new_chat()?;
        chat.rename(&title)?;
        chat.send(schedule.prompt.as_str().into())?;
        let (outcome, message) = chat.until_idle().await;
        chat.session.tasks.stop_all();
        let ending = message.unwrap_or_else(|| format!("{outcome:?}").to_lowercase());
        anyhow::Ok((
            outcome == Outcome::Finished,
            format!("{title}: {ending} (chat {})", chat.id()),
        ))
    };
    ran.await.unwrap_or_else(|error| (false, format!("{title}: {error:#}")))
}

impl Agent {
    /// Fires this project's schedules for as long as it is polled. With none, it sleeps until a turn ends.
    pub async fn serve_schedules(&self, report: impl Fn(bool, String)) {
        loop {
            let wait = self.fire_due(&report).await.unwrap_or_else(|error| {
                report(false, format!("Schedules do not run: {error:#}"));
                None
            });
            tokio::select! {
                () = self.turn_ended.notified() => {}
                () = tokio::time::sleep(wait.unwrap_or_default()), if wait.is_some() => {}
            }
        }
    }

    /// Returns how long to wait for the next.
    async fn fire_due(&self, report: &impl Fn(bool, String)) -> Result<Option<Duration>> {
        let root = self.workspace.root();
        while let Some(schedule) = schedules::claim_due(Some(&root))? {
            let overrides = self.overrides.lock().clone();
            let (finished, line) = fire(&schedule, self.workspace.clone(), overrides).await;
            report(finished, line);
        }
        let next = schedules::list(Some(&root))?.iter().filter_map(Schedule::next).min();
        Ok(next.map(|next| {
            Duration::try_from(next.duration_since(Timestamp::now()))
                .unwrap_or_default()
                .min(LONGEST_SLEEP)
        }))
    }
}
