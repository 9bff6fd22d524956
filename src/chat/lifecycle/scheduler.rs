//! Runs schedules that are due, each as an ordinary chat in which nobody is asked.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, ensure};
use jiff::Timestamp;

use super::actor::Chat;
use super::chats::Chats;
use super::handle::SendOptions;
use crate::host::{Level, Outcome};
use crate::schedules::{self, Schedule};
use crate::text::display::one_line;

/// Timers stand still while a laptop sleeps, so a long wait is taken in parts.
const LONGEST_SLEEP: Duration = Duration::from_secs(60);

pub struct ScheduleOutcome {
    pub has_finished: bool,
    /// A one-line summary of how the run ended.
    pub report: String,
}

pub async fn fire(chats: &Arc<Chats>, schedule: &Schedule) -> ScheduleOutcome {
    let title = format!("Scheduled: {}", one_line(&schedule.prompt, 50));
    let run = async {
        ensure!(schedule.root.is_dir(), "{} no longer exists", schedule.root.display());
        let chat = Chat::start(chats)?;
        chat.transcript().rename(&title)?;
        let options = SendOptions { scheduled: true, ..SendOptions::default() };
        let sent = chat.send_with(schedule.prompt.as_str().into(), options).await?;
        chats.user.announce(Level::Info, &format!("a schedule is running: /resume {}", chat.id()));
        let ending = sent.until_ended().await;
        let how = ending.message.unwrap_or_else(|| format!("{:?}", ending.outcome).to_lowercase());
        let report = format!("{title}: {how} (chat {})", chat.id());
        anyhow::Ok(ScheduleOutcome { has_finished: ending.outcome == Outcome::Finished, report })
    };
    let failed =
        |error| ScheduleOutcome { has_finished: false, report: format!("{title}: {error:#}") };
    run.await.unwrap_or_else(failed)
}

/// Fires the project's schedules for as long as it is polled. With none, it sleeps until a turn
/// ends.
pub async fn serve(chats: Arc<Chats>) {
    loop {
        let wait = fire_due(&chats).await.unwrap_or_else(|error| {
            chats.user.announce(Level::Warning, &format!("Schedules do not run: {error:#}"));
            None
        });
        tokio::select! {
            () = chats.turn_ended.notified() => {}
            () = tokio::time::sleep(wait.unwrap_or_default()), if wait.is_some() => {}
        }
    }
}

/// Runs the schedules that are due, and returns how long to wait for the next one.
async fn fire_due(chats: &Arc<Chats>) -> Result<Option<Duration>> {
    let root = chats.workspace.root();
    while let Some(schedule) = schedules::claim_due(Some(&root))? {
        let ScheduleOutcome { has_finished, report } = fire(chats, &schedule).await;
        chats.user.announce(if has_finished { Level::Info } else { Level::Warning }, &report);
    }
    let next = schedules::list(Some(&root))?.iter().filter_map(Schedule::next).min();
    let until = |time: Timestamp| Duration::try_from(time.duration_since(Timestamp::now()));
    Ok(next.map(|next| until(next).unwrap_or_default().min(LONGEST_SLEEP)))
}
