//! What one tool call may use.

use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Result, bail};
use parking_lot::Mutex;

use super::edit_batch::EditBatch;
use crate::changes::Ledger;
use crate::changes::apply::recording;
use crate::commands::Runner;
use crate::commands::edit_checks::EditChecks;
use crate::commands::tasks::Tasks;
use crate::permissions::{Caller, Rules};
use crate::policy::Target;
use crate::tools::agents::subagent_message::SubagentSender;
use crate::workspace::Workspace;
use crate::workspace::search::{Reason, Scope};
use crate::workspace::seen::FilesSeen;

/// A file whose name is at least this alike is suggested for a missing one.
const LIKELY_NAME: f64 = 0.88;
const NAMES_COMPARED: usize = 50;
const NAMES_SUGGESTED: usize = 3;

/// Handles to the state that one call may use. It owns nothing itself, and only
/// `chat/turn/dispatch.rs` builds one.
pub struct ToolContext {
    pub call_id: String,
    pub caller: Caller,
    /// The project, or the worktree that the agent was in when the call began.
    pub workspace: Arc<Workspace>,
    pub ledger: Arc<Ledger>,
    pub runner: Arc<Runner>,
    pub tasks: Arc<Tasks>,
    /// What the calling model has read. A sub-agent has its own.
    pub seen: Arc<Mutex<FilesSeen>>,
    /// `None` for a sub-agent, which may start no others.
    pub subagents: Option<SubagentSender>,
    /// How many bytes of output the model's context has room for.
    pub output_room: usize,
    /// If set, the call adds its changes to this batch, to be approved together with those of the
    /// reply's other calls.
    pub edit_batch: Option<Arc<Mutex<EditBatch>>>,
    /// Shared by a reply's edits, which are checked once, after the last.
    pub checks: Arc<tokio::sync::Mutex<EditChecks>>,
    /// The end of what the call has printed so far, for the result if it is stopped.
    pub printed: Arc<Mutex<String>>,
}

impl ToolContext {
    pub fn rules(&self) -> Arc<Rules> {
        self.caller.rules()
    }

    /// The path that `name` means, or an error that points at the likely file if nothing is there.
    pub async fn existing(&self, name: &str) -> Result<Target> {
        let target = self.caller.target(name)?;
        let is_absent = target.real.symlink_metadata().is_err_and(|error| {
            matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory)
        });
        if !is_absent && self.workspace.draft_for(&target.real).is_none()
            || self.workspace.exists(&target.real)
            || self.gathered(&target.real).is_some()
        {
            return Ok(target);
        }
        let likely = self.files_named_like(&target.real).await?;
        if likely.is_empty() {
            let root = self.workspace.root();
            bail!("{name} does not exist. Paths are relative to {}", root.display());
        }
        bail!("{name} does not exist. Did you mean {}?", likely.join(" or "))
    }

    /// The text to compute an edit against, with the reply's earlier edits. `None` if there is no file.
    pub async fn text_for_edit(&self, real: &Path) -> Result<Option<String>> {
        match self.gathered(real) {
            Some((_, text)) => Ok(Some(text)),
            None => recording::text_for_edit(&self.caller, real).await,
        }
    }

    /// The file's text before and after the reply's earlier edits, if those are still in the batch.
    pub fn gathered(&self, real: &Path) -> Option<(Option<String>, String)> {
        self.edit_batch.as_ref()?.lock().edited(real)
    }

    /// A search scope without the files that the rules hide. With `content`, it also leaves out
    /// those whose text may not be read unasked.
    pub fn scope(&self, starts: Vec<PathBuf>, content: bool) -> Result<Scope> {
        let (rules, approved) = (self.rules(), starts.clone());
        // A file that the call names itself has been judged already.
        let guard = move |path: &Path| match rules.policy.may_show(path, content) {
            true => None,
            false if approved.iter().any(|start| start == path) => None,
            false if rules.policy.may_show(path, false) => Some(Reason::Guarded),
            false => Some(Reason::Denied),
        };
        Scope::new(&self.workspace, starts, guard, self.caller.cancel.clone())
    }

    async fn files_named_like(&self, missing: &Path) -> Result<Vec<String>> {
        let name_of =
            |path: &Path| path.file_name().unwrap_or_default().to_string_lossy().to_lowercase();
        let wanted = name_of(missing);
        let likeness = move |path: &Path| strsim::jaro(&name_of(path), &wanted);
        let scope = self.scope(self.workspace.roots(), false)?;
        let search = tokio::task::spawn_blocking(move || {
            let is_alike = likeness.clone();
            let mut found =
                scope.files(NAMES_COMPARED, move |path| is_alike(path) > LIKELY_NAME).items;
            found.sort_by(|a, b| likeness(b).total_cmp(&likeness(a)));
            found
        });
        let found = search.await?;
        Ok(found.iter().take(NAMES_SUGGESTED).map(|path| self.workspace.display(path)).collect())
    }
}
