//! The progress that the user is shown while a reply streams.

use std::time::Duration;

use super::Delta;
use crate::host::{Event, Level};

pub enum Progress {
    Delta(Delta),
    /// The text that was shown of this reply is withdrawn.
    Discard,
    Retry(Retry),
    /// A sentence about a server that is silent.
    Waiting(String),
    /// A warning that the request was changed to work around a server's refusal.
    Workaround(String),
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
            Progress::Waiting(text) => Event::Waiting { text },
            Progress::Retry(Retry { attempt, delay, reason }) => {
                Event::Retry { attempt, delay_ms: delay.as_millis() as u64, reason }
            }
            Progress::Workaround(text) => Event::Notice { level: Level::Warning, text },
        }
    }
}

impl Progress {
    /// Keeps only retries, waits and warnings, for a request whose reply the user does not watch.
    pub fn without_reply(self) -> Option<Event> {
        matches!(self, Self::Retry(_) | Self::Waiting(_) | Self::Workaround(_)).then(|| self.into())
    }
}

/// What the user has seen of a reply, as reasoning and text, so that a retry repeats none of it.
#[derive(Default)]
pub(super) struct ShownReply {
    parts: [String; 2],
    /// How many bytes of each part the current attempt has repeated.
    repeated: [usize; 2],
}

impl ShownReply {
    /// Prepares for a new attempt, which streams the reply from its start.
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

    /// Withdraws any shown text that the current attempt has not repeated.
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
