//! What the user hears while a reply is on its way.

use std::time::Duration;

use super::Delta;
use crate::host::{Event, Level};

pub enum Progress {
    Delta(Delta),
    /// What was shown of this reply no longer holds.
    Discard,
    Retry(Retry),
    /// The request had to do without something.
    Mended(String),
}

pub struct Retry {
    pub(super) attempt: u64,
    pub(super) delay: Duration,
    pub(super) reason: String,
}

impl From<Progress> for Event {
    fn from(progress: Progress) -> Self {
        match progress {
            Progress::Delta(Delta::Text(text)) => Event::Text { text },
            Progress::Delta(Delta::Reasoning(text)) => Event::Reasoning { text },
            Progress::Discard => Event::Discard,
            Progress::Retry(Retry { attempt, delay, reason }) => {
                Event::Retry { attempt, delay_ms: delay.as_millis() as u64, reason }
            }
            Progress::Mended(text) => Event::Notice { level: Level::Warning, text },
        }
    }
}

impl Progress {
    /// For a reply that the user does not watch: only what concerns the request itself.
    pub fn without_reply(self) -> Option<Event> {
        matches!(self, Self::Retry(_) | Self::Mended(_)).then(|| self.into())
    }
}

/// What the user has seen of a reply, as reasoning and text, so that a retry repeats none of it.
#[derive(Default)]
pub(super) struct Shown {
    parts: [String; 2],
    /// How much of each the current attempt has said again.
    repeated: [usize; 2],
}

impl Shown {
    /// The reply is about to be given again from its start.
    pub fn rewind(&mut self) {
        self.repeated = [0, 0];
    }

    pub fn add(&mut self, delta: Delta, report: &mut (dyn FnMut(Progress) + Send)) {
        let (part, text) = match delta {
            Delta::Reasoning(text) => (0, text),
            Delta::Text(text) => (1, text),
        };
        let ahead = &self.parts[part][self.repeated[part]..];
        if ahead.starts_with(&text) {
            self.repeated[part] += text.len();
            return;
        }
        let fresh = match text.strip_prefix(ahead) {
            Some(fresh) => fresh,
            None => {
                self.settle(report);
                &text
            }
        };
        self.parts[part].push_str(fresh);
        self.repeated[part] = self.parts[part].len();
        report(Progress::Delta(Self::delta(part, fresh.to_owned())));
    }

    /// Takes back whatever the current attempt has not said.
    pub fn settle(&mut self, report: &mut (dyn FnMut(Progress) + Send)) {
        if self.repeated == [self.parts[0].len(), self.parts[1].len()] {
            return;
        }
        report(Progress::Discard);
        for (part, text) in self.parts.iter_mut().enumerate() {
            text.truncate(self.repeated[part]);
            if !text.is_empty() {
                report(Progress::Delta(Self::delta(part, text.clone())));
            }
        }
    }

    fn delta(part: usize, text: String) -> Delta {
        if part == 0 { Delta::Reasoning(text) } else { Delta::Text(text) }
    }
}
