//! The rules in force in one chat.

use std::sync::Arc;

use anyhow::Result;
use parking_lot::Mutex;
use tokio::sync::watch;

use super::queue::{Queue, QueueTicket};
use super::rules::{Choices, Rules};
use super::secret_files::{Reach, SecretFiles};
use crate::config::Settings;
use crate::workspace::DraftFiles;
use crate::workspace::Workspace;

/// Owns a chat's mode, grants and worktree. Its sub-agents share it.
pub struct ChatPermissions {
    project: Arc<Workspace>,
    draft: Arc<dyn DraftFiles>,
    /// Held while the rules are rebuilt, so that no choice is lost to another.
    choices: Mutex<Choices>,
    rules: watch::Sender<Arc<Rules>>,
    pub(super) asking: Queue,
    secret_files: Mutex<SecretFiles>,
}

impl ChatPermissions {
    /// `tools` are the names that rules may use.
    pub fn new(
        project: Arc<Workspace>,
        draft: Arc<dyn DraftFiles>,
        settings: Arc<Settings>,
        tools: Arc<[String]>,
        choices: Choices,
    ) -> Result<Self> {
        let rules = Rules::new(settings, tools, &project, &choices, Arc::default())?;
        let rules = watch::Sender::new(Arc::new(rules.with_draft(&draft)));
        Ok(Self {
            project,
            draft,
            choices: Mutex::new(choices),
            rules,
            asking: Default::default(),
            secret_files: Mutex::default(),
        })
    }

    pub fn rules(&self) -> Arc<Rules> {
        self.rules.borrow().clone()
    }

    pub fn choices(&self) -> Choices {
        self.choices.lock().clone()
    }

    /// The user's own checkout, wherever the agent is.
    pub fn project(&self) -> &Workspace {
        &self.project
    }

    /// The chat's draft, in whatever mode. It may be empty.
    pub fn draft(&self) -> &Arc<dyn DraftFiles> {
        &self.draft
    }

    /// Wakes whenever the rules are rebuilt.
    pub fn subscribe(&self) -> watch::Receiver<Arc<Rules>> {
        self.rules.subscribe()
    }

    /// Takes up the settings and the project's grants as they are now.
    pub fn configure(&self, settings: Arc<Settings>, tools: Arc<[String]>) -> Result<()> {
        let choices = self.choices.lock();
        let rules = Rules::new(
            settings,
            tools,
            &self.project,
            &choices,
            self.rules().shared_sandbox.clone(),
        )?;
        self.rules.send_replace(Arc::new(rules.with_draft(&self.draft)));
        Ok(())
    }

    pub fn choose(&self, change: impl FnOnce(&mut Choices)) -> Result<()> {
        change(&mut self.choices.lock());
        let rules = self.rules();
        self.configure(rules.settings.clone(), rules.tools.clone())
    }

    /// Reads the secret files that have changed, so that their values are masked from now on. Blocks.
    pub fn learn_secrets(&self, reach: Reach) {
        let rules = self.rules();
        self.secret_files.lock().learn(rules.drafted.as_ref().unwrap_or(&rules), reach);
    }

    pub async fn turn_to_ask(&self) -> QueueTicket<'_> {
        self.asking.wait().await
    }

    /// Whether a permission is waiting for the user's answer.
    pub fn is_asking(&self) -> bool {
        !self.asking.is_empty()
    }
}
