//! What stays the same while a model works through one turn.

use std::sync::Arc;

use anyhow::{Context, Result};

use super::context::ChatContext;
use super::status::Meter;
use crate::model::Model;
use crate::permissions::Caller;
use crate::tools::{BriefSender, Registry};

/// A sub-agent gets a copy with its own name, tools and cancel.
#[derive(Clone)]
pub(super) struct Turn {
    pub chat: Arc<ChatContext>,
    pub caller: Caller,
    pub model: Arc<Model>,
    pub registry: Registry,
    pub meter: Arc<Meter>,
    /// `None` where no sub-agent may be started.
    pub subagents: Option<BriefSender>,
}

/// What a tool call needs of its turn. A guest's turn has one, and no model.
#[derive(Clone, Copy)]
pub(super) struct Workbench<'a> {
    pub chat: &'a ChatContext,
    pub caller: &'a Caller,
    pub registry: &'a Registry,
    pub subagents: Option<&'a BriefSender>,
    pub context_tokens: u64,
}

impl Turn {
    /// Takes up the settings as they are now, and finds the model unless one is `prepared`.
    pub async fn new(
        chat: &Arc<ChatContext>,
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
            meter: Arc::new(Meter::new(chat.status.clone())),
            subagents: None,
        })
    }

    pub fn bench(&self) -> Workbench<'_> {
        Workbench {
            chat: &self.chat,
            caller: &self.caller,
            registry: &self.registry,
            subagents: self.subagents.as_ref(),
            context_tokens: self.model.size().context_tokens,
        }
    }

    pub fn is_subagents(&self) -> bool {
        self.caller.agent.is_some()
    }
}
