//! How a turn ends.

use std::any::Any;

use crate::host::{Outcome, Problem};

#[derive(Clone, Debug)]
pub struct Ending {
    pub outcome: Outcome,
    /// Why the turn did not finish.
    pub message: Option<String>,
    /// What a slash command answered.
    pub answer: Option<String>,
    pub problem: Option<Problem>,
}

impl Ending {
    pub const FINISHED: Self =
        Self { outcome: Outcome::Finished, message: None, answer: None, problem: None };
    pub const CANCELLED: Self =
        Self { outcome: Outcome::Cancelled, message: None, answer: None, problem: None };

    pub fn failed(message: impl ToString) -> Self {
        Self {
            outcome: Outcome::Failed,
            message: Some(message.to_string()),
            answer: None,
            problem: None,
        }
    }

    pub fn limit(message: impl ToString) -> Self {
        Self {
            outcome: Outcome::Limit,
            message: Some(message.to_string()),
            answer: None,
            problem: None,
        }
    }

    pub fn answered(answer: String) -> Self {
        Self { answer: Some(answer), ..Self::FINISHED }
    }

    pub fn crashed(panic: Box<dyn Any + Send>) -> Self {
        Self::failed(format!("bufmate crashed in this turn: {}", panic_message(&*panic)))
    }
}

pub fn panic_message(panic: &(dyn Any + Send)) -> &str {
    let formatted = panic.downcast_ref::<String>().map(String::as_str);
    panic.downcast_ref::<&str>().copied().or(formatted).unwrap_or("no message")
}
