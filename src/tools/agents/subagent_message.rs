//! The message from an Agent or SendMessage call to the chat, which runs the sub-agents.

use std::sync::Arc;

use anyhow::Result;
use tokio::sync::{mpsc, oneshot};

use crate::config::team_files::AgentDefinition;
use crate::tools::framework::output::Output;

pub type SubagentSender = mpsc::UnboundedSender<SubagentMessage>;

pub struct SubagentMessage {
    pub to: Recipient,
    pub text: String,
    pub background: bool,
    /// The call that shows the sub-agent's steps while it waits for the report.
    pub call_id: String,
    pub reply: oneshot::Sender<Result<Output>>,
}

pub enum Recipient {
    New { name: Option<String>, role: Role },
    Known(String),
}

#[derive(Clone)]
pub enum Role {
    General,
    /// It only reads.
    Explorer,
    /// With the name under which it is defined.
    Defined(String, Arc<AgentDefinition>),
}
