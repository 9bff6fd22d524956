//! One tool call in progress.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Result, bail};
use parking_lot::Mutex;
use tokio_util::sync::CancellationToken;

use super::Session;
use crate::config::dirs;
use crate::host::Event;
use crate::model::{Content, Image};
use crate::policy::Target;
use crate::workspace::Workspace;
use crate::workspace::search::Scope;
use crate::workspace::seen::Seen;

pub struct Call {
    pub id: String,
    pub tool: String,
    pub turn_id: String,
    pub session: Arc<Session>,
    pub workspace: Arc<Workspace>,
    /// What the calling model has read. A sub-agent has its own.
    pub seen: Arc<Mutex<Seen>>,
    /// The name of the sub-agent that calls, if one does.
    pub asker: Option<String>,
    /// `None` for a sub-agent, which may start no others.
    pub delegate: Option<Arc<dyn Delegate>>,
    pub cancel: CancellationToken,
    /// How many bytes of output the model's context has room for.
    pub output_room: usize,
    pub ruling: Mutex<Option<Ruling>>,
}

/// Runs sub-agents.
#[async_trait::async_trait]
pub trait Delegate: Send + Sync {
    async fn send(self: Arc<Self>, call: &Call, brief: Brief) -> Result<Output>;
}

pub struct Brief {
    pub to: Recipient,
    pub text: String,
    pub background: bool,
}

pub enum Recipient {
    New { name: Option<String>, explorer: bool },
    Known(String),
}

/// Whether a call was allowed, and by whom or what.
#[derive(Clone, Debug)]
pub struct Ruling {
    pub allowed: bool,
    pub by: String,
}

#[derive(Debug, Default)]
pub struct Output {
    /// For the model.
    pub content: Content,
    /// A few words for the user.
    pub summary: String,
    /// It ran, and what it ran for did not succeed.
    pub failed: bool,
    pub diff: Option<String>,
    pub path: Option<PathBuf>,
    /// The size of the file, for the audit log.
    pub bytes: Option<usize>,
}

impl Output {
    pub fn new(text: impl Into<String>, summary: impl Into<String>) -> Self {
        Self { content: text.into().into(), summary: summary.into(), ..Self::default() }
    }

    pub fn with_images(mut self, images: Vec<Image>) -> Self {
        self.content.images = images;
        self
    }

    /// Adds a line for the model, if there is one.
    pub fn note(&mut self, line: impl Into<Option<String>>) {
        if let Some(line) = line.into() {
            let text = &mut self.content.text;
            if !text.is_empty() && !text.ends_with('\n') {
                text.push('\n');
            }
            text.push_str(&line);
        }
    }
}

impl Call {
    pub const MAX_OUTPUT_BYTES: usize = 64_000;

    pub fn new(
        session: &Arc<Session>,
        tool: &str,
        turn_id: &str,
        cancel: &CancellationToken,
    ) -> Self {
        Self {
            id: String::new(),
            tool: tool.to_owned(),
            turn_id: turn_id.to_owned(),
            session: session.clone(),
            workspace: session.workspace(),
            seen: Arc::default(),
            asker: None,
            delegate: None,
            cancel: cancel.clone(),
            output_room: Self::MAX_OUTPUT_BYTES,
            ruling: Mutex::default(),
        }
    }

    pub fn live_output(&self, text: String) {
        if self.asker.is_none() {
            self.session.emit(Event::ToolOutput { call_id: self.id.clone(), text });
        }
    }

    pub fn target(&self, name: &str) -> Result<Target> {
        if name.is_empty() || name.contains('\0') || name.len() > 4096 {
            bail!("the path is empty, too long or holds a NUL");
        }
        Ok(Target {
            named: self.workspace.root().join(dirs::expand_home(name)),
            real: self.workspace.resolve(name),
        })
    }

    /// Like `target`, with an error that points at the likely file when nothing is there.
    pub async fn existing(&self, name: &str) -> Result<Target> {
        let target = self.target(name)?;
        let is_absent = |error: std::io::Error| {
            matches!(error.kind(), std::io::ErrorKind::NotFound | std::io::ErrorKind::NotADirectory)
        };
        if !target.real.symlink_metadata().is_err_and(is_absent)
            || self.workspace.exists(&target.real)
        {
            return Ok(target);
        }
        let wanted = target.real.file_name().unwrap_or_default().to_string_lossy().to_lowercase();
        let likeness = move |path: &Path| {
            strsim::jaro(
                &path.file_name().unwrap_or_default().to_string_lossy().to_lowercase(),
                &wanted,
            )
        };
        let (scope, is_alike) = (self.scope(self.workspace.roots(), false)?, likeness.clone());
        let likely = tokio::task::spawn_blocking(move || {
            let mut found = scope.files(50, move |path| is_alike(path) > 0.88).items;
            found.sort_by(|a, b| likeness(b).total_cmp(&likeness(a)));
            found
        });
        let likely: Vec<String> =
            likely.await?.iter().take(3).map(|path| self.workspace.display(path)).collect();
        match likely.is_empty() {
            true => bail!(
                "{name} does not exist. Paths are relative to {}",
                self.workspace.root().display()
            ),
            false => bail!("{name} does not exist. Did you mean {}?", likely.join(" or ")),
        }
    }

    /// A search that leaves out what the model may not see: names, or also `content`.
    pub fn scope(&self, starts: Vec<PathBuf>, content: bool) -> Result<Scope> {
        let (rules, approved) = (self.session.rules(), starts.clone());
        // A file that the call names itself has been judged already.
        let is_visible = move |path: &Path| {
            approved.iter().any(|start| start == path) || rules.policy.may_show(path, content)
        };
        Scope::new(&self.workspace, starts, is_visible, self.cancel.clone())
    }
}
