//! A call's message to a sub-agent, on its way to the chat that runs them.

use anyhow::Result;
use tokio::sync::{mpsc, oneshot};

use super::output::Output;

pub type BriefSender = mpsc::UnboundedSender<Brief>;

pub struct Brief {
    pub to: Recipient,
    pub text: String,
    pub background: bool,
    /// The call that shows the sub-agent's steps while it waits for the report.
    pub call_id: String,
    pub reply: oneshot::Sender<Result<Output>>,
}

pub enum Recipient {
    New { name: Option<String>, explorer: bool },
    Known(String),
}
