//! Notices a model that makes the same call over and over, and gets the same result.

use std::collections::HashMap;
use std::hash::{BuildHasher, RandomState};
use std::time::Duration;

use crate::model::{ToolCall, ToolResult};

const SAME_FAILURE_LIMIT: usize = 3;
const SAME_SUCCESS_WARNING: usize = 8;
const SAME_SUCCESS_LIMIT: usize = 25;
/// A call that takes this long is polling for something. It costs few requests, so it does not
/// count as a repeat.
const SLOW_CALL: Duration = Duration::from_secs(5);

#[derive(Default)]
pub struct RepeatedCalls {
    /// How often each failing call has been made since the last success.
    failures: HashMap<u64, usize>,
    /// How often each successful call has been made since the last one that was not a repeat.
    successes: HashMap<u64, usize>,
    hasher: RandomState,
    /// Why the turn must stop.
    pub stop_reason: Option<String>,
}

impl RepeatedCalls {
    /// Resets the failure counts, because a new message may change what a call does.
    pub fn forget_failures(&mut self) {
        self.failures.clear();
    }

    /// Adds a warning to the result of a call that has been made too often.
    pub fn count(&mut self, call: &ToolCall, result: &mut ToolResult, took: Duration) {
        let (tool, text) = (&call.name, &mut result.content.text);
        if result.is_error {
            let key = self.hasher.hash_one((tool, call.input.to_string(), &*text));
            let count = self.failures.entry(key).or_default();
            *count += 1;
            if *count >= SAME_FAILURE_LIMIT {
                self.stop_reason = Some(format!("the same {tool} call failed {count} times"));
            }
            return;
        }
        self.failures.clear();
        // Ignore digits, because times and process ids differ from run to run.
        let words = text.replace(|c: char| c.is_ascii_digit(), "");
        let key = self.hasher.hash_one((tool, call.input.to_string(), words));
        if took >= SLOW_CALL {
            return self.successes.clear();
        }
        if !self.successes.contains_key(&key) {
            self.successes.values_mut().for_each(|count| *count = 0);
        }
        let count = self.successes.entry(key).or_default();
        *count += 1;
        if *count >= SAME_SUCCESS_LIMIT {
            self.stop_reason = Some(format!("the same {tool} call was made {count} times"));
        } else if *count >= SAME_SUCCESS_WARNING {
            *text += &format!(
                "\n[You have made this same call {count} times, with the same result. Do something \
                 else, or answer: the turn stops at {SAME_SUCCESS_LIMIT}.]"
            );
        }
    }
}
