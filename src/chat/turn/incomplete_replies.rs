//! Detects a reply that is empty, or has a tool call written as text, and lets the model try again.

use crate::chat::context::agent_history::AgentHistory;
use crate::model::{Reply, has_call_as_text};

const MAX_RETRIES: usize = 2;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum IncompleteReply {
    Empty,
    CallAsText,
}

impl IncompleteReply {
    pub fn in_reply(reply: &Reply, agent_history: &AgentHistory) -> Option<Self> {
        let (said, prefix) = (&reply.message, agent_history.history.prefix.as_ref()?);
        match () {
            () if !said.calls.is_empty() => None,
            () if said.text.trim().is_empty() => Some(Self::Empty),
            () => has_call_as_text(&said.text, &prefix.tools).then_some(Self::CallAsText),
        }
    }
}

/// Counts the incomplete replies since the last real tool call.
#[derive(Default)]
pub struct IncompleteReplies(usize);

impl IncompleteReplies {
    /// Returns a note that asks the model to try again, or as `Err` the reason to fail the turn.
    pub fn correct(
        &mut self,
        incomplete: IncompleteReply,
        step: u64,
    ) -> Result<&'static str, &'static str> {
        self.0 += 1;
        match incomplete {
            // Nothing has been done yet, so the user loses nothing by sending it again.
            IncompleteReply::Empty if step == 0 || self.0 > MAX_RETRIES => {
                Err("the model sent an empty reply; send /retry, or choose another /model")
            }
            IncompleteReply::Empty => Ok(
                "Your last reply was empty. Go on with the task, or tell the user how it stands.",
            ),
            IncompleteReply::CallAsText if self.0 > MAX_RETRIES => Err(
                "the model keeps writing its calls as text, so none of them ran. Its server may lack \
                 a template or parser for tools; `bufmate doctor` checks that",
            ),
            IncompleteReply::CallAsText => Ok(
                "You wrote a tool call as text, so it did not run. Make it again as a real call, \
                 through the tool interface.",
            ),
        }
    }
}
