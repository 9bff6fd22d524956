//! Prompts that run on a schedule, in local time.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use croner::Cron;
use croner::parser::{CronParser, FixedTimeRule, Seconds};
use jiff::Timestamp;
use jiff::tz::TimeZone;
use serde::{Deserialize, Serialize};

use crate::config::dirs;

const STORE: &str = "schedules.json";
const MAX_IN_PROJECT: usize = 50;

#[derive(Default, Serialize, Deserialize)]
struct Store {
    schedules: Vec<Schedule>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Schedule {
    pub id: String,
    pub root: PathBuf,
    pub cron: String,
    pub prompt: String,
    pub once: bool,
    /// When it last fired, or was made.
    pub since: Timestamp,
}

/// As in the usual cron, a fixed time that a clock change skips fires right after it, and one that
/// it repeats fires once.
pub fn next_time(cron: &str, after: Timestamp, zone: TimeZone) -> Result<Timestamp> {
    let parser = CronParser::builder()
        .seconds(Seconds::Disallowed)
        .fixed_time_rule(FixedTimeRule::NoWildcard)
        .build();
    let invalid = || {
        format!(
            "`{cron}` is not a cron expression of five fields: minute, hour, day, month and weekday"
        )
    };
    let parsed: Cron = parser.parse(cron).with_context(invalid)?;
    let next = parsed.find_next_occurrence(&after.to_zoned_datetime(zone), false);
    Ok(next.ok().with_context(|| format!("`{cron}` never comes"))?.timestamp())
}

impl Schedule {
    pub fn next(&self) -> Option<Timestamp> {
        next_time(&self.cron, self.since, TimeZone::system()).ok()
    }

    pub fn line(&self) -> String {
        let next = self.next().map(|next| {
            next.to_zoned_datetime(TimeZone::system()).strftime("%Y-%m-%d %H:%M %Z").to_string()
        });
        let (repeat, prompt) = (
            if self.once { ", once" } else { "" },
            crate::text::display::one_line(&self.prompt, 200),
        );
        format!(
            "{}  `{}`{repeat}, next {}: {prompt}",
            self.id,
            self.cron,
            next.as_deref().unwrap_or("never")
        )
    }
}

/// The schedules of one project, or of all.
pub fn list(root: Option<&Path>) -> Result<Vec<Schedule>> {
    let mut schedules = dirs::load_state::<Store>(STORE)?.schedules;
    schedules.retain(|schedule| root.is_none_or(|root| schedule.root == root));
    Ok(schedules)
}

pub fn create(root: &Path, cron: &str, prompt: &str, once: bool) -> Result<Schedule> {
    ensure!(
        list(Some(root))?.len() < MAX_IN_PROJECT,
        "a project can have {MAX_IN_PROJECT} schedules"
    );
    let id = format!("s{:06x}", fastrand::u32(..1 << 24));
    let schedule = Schedule {
        id,
        root: root.to_owned(),
        cron: cron.trim().to_owned(),
        prompt: prompt.to_owned(),
        once,
        since: Timestamp::now(),
    };
    dirs::update_state(STORE, |store: &mut Store| store.schedules.push(schedule.clone()))?;
    Ok(schedule)
}

pub fn delete(root: Option<&Path>, id: &str) -> Result<()> {
    let is_it = |schedule: &mut Schedule| {
        schedule.id == id && root.is_none_or(|root| schedule.root == root)
    };
    let deleted = dirs::update_state(STORE, |store: &mut Store| {
        store.schedules.extract_if(.., is_it).count()
    })?;
    ensure!(deleted > 0, "there is no schedule `{id}`");
    Ok(())
}

/// Takes one schedule that is due, under the lock that all processes share, so that only one of
/// them runs it.
/// However many times were missed, it fires once.
pub fn claim_due(root: Option<&Path>) -> Result<Option<Schedule>> {
    let now = Timestamp::now();
    let is_due = |schedule: &Schedule| {
        root.is_none_or(|root| schedule.root == root)
            && schedule.next().is_some_and(|next| next <= now)
    };
    if !list(root)?.iter().any(is_due) {
        return Ok(None);
    }
    dirs::update_state(STORE, |store: &mut Store| {
        let at = store.schedules.iter().position(is_due)?;
        store.schedules[at].since = now;
        Some(if store.schedules[at].once {
            store.schedules.remove(at)
        } else {
            store.schedules[at].clone()
        })
    })
}
