//! What is allowed in a chat, from the settings, the grants and the user's choices.

use std::sync::Arc;

use anyhow::Result;

use super::disk_files::DiskFiles;
use crate::config::{Mode, RuleText, SandboxSettings, Settings, dirs, grants};
use crate::git::Worktree;
use crate::os::paths;
use crate::policy::{Places, Policy};
use crate::sandbox::{Sandbox, SharedSandbox, git_folders};
use crate::workspace::DraftFiles;
use crate::workspace::Workspace;

/// What the user chose in this chat, on top of the settings.
#[derive(Clone, Default, PartialEq)]
pub struct Choices {
    pub mode: Option<Mode>,
    pub grants: Vec<String>,
    pub approve_all: bool,
    /// The mode that leaving plan mode goes back to.
    pub before_plan: Option<Mode>,
    pub worktree: Option<Worktree>,
    /// Chosen with `/model`.
    pub model: Option<String>,
}

/// The settings and the policy in force. Replaced whole, so that a call sees one consistent set.
#[derive(Clone)]
pub struct Rules {
    pub settings: Arc<Settings>,
    pub policy: Policy,
    /// Commands are confined to this; only `auto` and `draft` mode have one.
    pub sandbox: Option<Sandbox>,
    /// The project, or the worktree that the agent is in.
    pub workspace: Arc<Workspace>,
    /// The chat's temporary files and loopback, in whatever mode.
    pub shared_sandbox: Arc<SharedSandbox>,
    pub(super) tools: Arc<[String]>,
    /// In `draft` mode, the same rules with the workspace as the model sees it.
    pub(super) drafted: Option<Arc<Rules>>,
}

impl Rules {
    pub fn new(
        settings: Arc<Settings>,
        tools: Arc<[String]>,
        project: &Arc<Workspace>,
        choices: &Choices,
        shared_sandbox: Arc<SharedSandbox>,
    ) -> Result<Self> {
        let (workspace, former_roots) = match &choices.worktree {
            Some(worktree) => (
                Arc::new(project.for_worktree(worktree.counterpart(&project.root()))),
                project.roots(),
            ),
            None => (project.clone(), Vec::new()),
        };
        let own =
            [dirs::config(), dirs::state()].iter().map(|folder| paths::real(folder)).collect();
        let places = Places {
            roots: workspace.roots(),
            former_roots,
            home: paths::real(&dirs::home()),
            own,
            hooks: workspace
                .roots()
                .iter()
                .flat_map(|root| git_folders::hooks_folders(root))
                .collect(),
        };
        let mode = choices.mode.unwrap_or(settings.mode);
        let names: Vec<&str> = tools.iter().map(String::as_str).collect();
        let mut policy = Policy::new(&settings.permissions, mode, places, &names, &DiskFiles)?;
        policy.approve_all = choices.approve_all;
        policy.chat_grants.clone_from(&choices.grants);
        for (rules, origin) in [
            (&grants::list(&project.root())?, "a grant for this project"),
            (&choices.grants, "a grant for this chat"),
        ] {
            for text in rules {
                policy.grant(&RuleText {
                    text: text.clone(),
                    origin: origin.to_owned(),
                    levels_up: 0,
                    is_foreign: false,
                })?;
            }
        }
        policy.opens_network = settings.sandbox.network;
        // A rule can only hold back what passes the proxy.
        let network = settings.sandbox.network && !policy.restricts_network();
        let sandbox = (mode.has_sandbox())
            .then(|| {
                Sandbox::new(
                    &SandboxSettings { network, ..settings.sandbox.clone() },
                    workspace.roots(),
                )
            })
            .transpose();
        let sandbox = sandbox.unwrap_or_else(|why| {
            policy.no_sandbox = Some(why.to_string());
            None
        });
        let sandbox = sandbox.map(|sandbox| sandbox.sharing(shared_sandbox.clone()));
        policy.temp_dir = Some(shared_sandbox.temp_dir.folder().to_owned());
        policy.has_own_tmp = sandbox.as_ref().is_some_and(Sandbox::has_own_tmp);
        Ok(Self { settings, policy, sandbox, workspace, shared_sandbox, tools, drafted: None })
    }

    pub(super) fn with_draft(self, draft: &Arc<dyn DraftFiles>) -> Self {
        let drafted = (self.policy.mode == Mode::Draft).then(|| {
            let workspace = Arc::new(self.workspace.with_draft(draft.clone()));
            Arc::new(Self { workspace, ..self.clone() })
        });
        Self { drafted, ..self }
    }

    pub fn runs_in_draft(&self) -> bool {
        self.workspace.draft().is_some() && self.why_no_working_copy().is_none()
    }

    /// Why commands cannot run in a draft; `None` if they can.
    pub fn why_no_working_copy(&self) -> Option<String> {
        self.sandbox.as_ref().map_or(self.policy.no_sandbox.clone(), |it| it.working_copy().err())
    }
}
