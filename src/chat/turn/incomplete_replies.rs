//! Replies that end as if they were finished, and are not. The model gets another try.

use super::thread::Thread;
use crate::model::{Reply, has_call_as_text};

const TRIES: usize = 2;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Slip {
    Empty,
    CallAsText,
}

impl Slip {
    pub fn in_reply(reply: &Reply, thread: &Thread) -> Option<Self> {
        let (said, prefix) = (&reply.message, thread.history.prefix.as_ref()?);
        match () {
            () if !said.calls.is_empty() => None,
            () if said.text.trim().is_empty() => Some(Self::Empty),
            () => has_call_as_text(&said.text, &prefix.tools).then_some(Self::CallAsText),
        }
    }
}

/// Counts those since the last real call.
#[derive(Default)]
pub(super) struct Slips(usize);

impl Slips {
    /// A note for the model, or else why the turn fails.
    pub fn correct(&mut self, slip: Slip, step: u64) -> Result<&'static str, &'static str> {
        self.0 += 1;
        match slip {
            // Nothing has been done yet, so the user loses nothing by sending it again.
            Slip::Empty if step == 0 || self.0 > TRIES => {
                Err("the model sent an empty reply; send /retry, or choose another /model")
            }
            Slip::Empty => Ok(
                "Your last reply was empty. Go on with the task, or tell the user how it stands.",
            ),
            Slip::CallAsText if self.0 > TRIES => Err(
                "the model keeps writing its calls as text, so none of them ran. Its server may lack \
                 a template or parser for tools; `bufmate doctor` checks that",
            ),
            Slip::CallAsText => Ok(
                "You wrote a tool call as text, so it did not run. Make it again as a real call, \
                 through the tool interface.",
            ),
        }
    }
}
