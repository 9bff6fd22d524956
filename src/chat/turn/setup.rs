//! What stays the same while a model works through one turn.

use std::sync::Arc;

use anyhow::{Context, Result};

use crate::chat::lifecycle::services::ChatServices;
use crate::chat::lifecycle::status::Meter;
use crate::model::Model;
use crate::permissions::Caller;
use crate::tools::{Registry, SubagentSender};

/// The model, tools and token meter of one turn. A sub-agent gets a copy with its own name, tools
/// and cancellation token.
#[derive(Clone)]
pub struct TurnSetup {
    pub chat: Arc<ChatServices>,
    pub caller: Caller,
    pub model: Arc<Model>,
    pub registry: Registry,
    pub meter: Arc<Meter>,
    /// `None` where no sub-agent may be started.
    pub subagents: Option<SubagentSender>,
}

/// The parts of a turn that a tool call needs. A guest's turn has no model, so it builds this
/// without a `TurnSetup`.
#[derive(Clone, Copy)]
pub struct TurnHandles<'a> {
    pub chat: &'a ChatServices,
    pub caller: &'a Caller,
    pub registry: &'a Registry,
    pub subagents: Option<&'a SubagentSender>,
    pub context_tokens: u64,
}

impl TurnSetup {
    /// Reads the current settings, and selects the model unless one is `prepared`.
    pub async fn new(
        chat: &Arc<ChatServices>,
        caller: &Caller,
        prepared: Option<Model>,
    ) -> Result<Self> {
        let settings = chat.chats.settings()?;
        let registry = chat.chats.registry(&settings, chat.browser.clone())?;
        chat.take_up(settings.clone(), &registry)?;
        let model = match prepared {
            Some(model) => model,
            None => {
                let chosen = chat.permissions.choices().model;
                let selecting = Model::select(&settings, chosen.as_deref());
                caller.cancel.run_until_cancelled(selecting).await.context("cancelled")??
            }
        };
        chat.status.report_model(&model);
        Ok(Self {
            chat: chat.clone(),
            caller: caller.clone(),
            model: Arc::new(model),
            registry,
            meter: Arc::new(Meter::new(chat.status.clone(), chat.shared_usage.lock().clone())),
            subagents: None,
        })
    }

    pub fn handles(&self) -> TurnHandles<'_> {
        TurnHandles {
            chat: &self.chat,
            caller: &self.caller,
            registry: &self.registry,
            subagents: self.subagents.as_ref(),
            context_tokens: self.model.size().context_tokens,
        }
    }

    pub fn is_subagent(&self) -> bool {
        self.caller.agent.is_some()
    }
}
