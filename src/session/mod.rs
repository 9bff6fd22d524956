//! What a tool may use: the state of its chat, and the gates that stand between it and the user's files.

mod background;
mod call;
mod changes;
pub mod checks;
mod files;
mod permission;
mod rules;
mod save_gate;
mod snapshots;

use std::any::Any;
use std::collections::HashSet;
use std::path::PathBuf;
use std::sync::Arc;

use anyhow::Result;
use parking_lot::{Mutex, RwLock};

pub use call::{Brief, Call, Delegate, Output, Recipient, Ruling};
pub use files::DiskFiles;
pub use rules::{Choices, Rules};

use crate::config::Settings;
use crate::git::{Repository, Worktree};
use crate::host::approvals::{Answer, Approvals};
use crate::host::{Approval, Event, Level};
use crate::tasks::{Task, Tasks};
use crate::workspace::Workspace;
use crate::workspace::journal::{Entry, Journal};

/// A chat's transcript and its user.
pub trait Recorder: Send + Sync {
    fn emit(&self, event: Event);
    /// `in_buffer` changes are lost if the editor dies before a save.
    fn record_change(&self, entry: &Entry, in_buffer: bool);
    /// Something that a revert of the turn cannot restore.
    fn record_gap(&self, turn_id: &str, what: &str);
    fn record_state(&self, state: Lasting);
    fn can_answer(&self) -> bool;
}

/// What a resumed chat takes up again. Transcripts hold these.
#[derive(Clone, Debug, Default, serde::Serialize, serde::Deserialize)]
#[serde(default)]
pub struct Lasting {
    pub tasks: Vec<Task>,
    pub worktree: Option<Worktree>,
}

/// Shared by a chat and its sub-agents.
pub struct Session {
    pub chat_id: String,
    pub journal: Mutex<Journal>,
    /// Hunks that the user rejected or undid, as path, old text and new text.
    pub refused: Mutex<HashSet<(PathBuf, String, String)>>,
    pub tasks: Tasks,
    project: Arc<Workspace>,
    approvals: Arc<Approvals>,
    recorder: Arc<dyn Recorder>,
    choices: Mutex<Choices>,
    rules: RwLock<Arc<Rules>>,
    /// Questions come one at a time, because the answer to one may settle the next.
    asking: tokio::sync::Mutex<()>,
    /// Held so that it stays watched between commands.
    repository: Mutex<Option<Arc<Repository>>>,
    /// The check command's output for the files as they are.
    last_check: Mutex<Option<String>>,
    kept: Mutex<Vec<Arc<dyn Any + Send + Sync>>>,
}

impl Session {
    /// `tools` are the names that rules may use.
    pub fn new(
        chat_id: String,
        workspace: Arc<Workspace>,
        approvals: Arc<Approvals>,
        recorder: Arc<dyn Recorder>,
        settings: Arc<Settings>,
        tools: Arc<[String]>,
    ) -> Result<Self> {
        let rules = Rules::new(settings, tools, &workspace, &Choices::default())?;
        Ok(Self {
            chat_id,
            journal: Mutex::default(),
            refused: Mutex::default(),
            tasks: Tasks::default(),
            project: workspace,
            approvals,
            recorder,
            choices: Mutex::default(),
            rules: RwLock::new(Arc::new(rules)),
            asking: tokio::sync::Mutex::new(()),
            repository: Mutex::default(),
            last_check: Mutex::default(),
            kept: Mutex::default(),
        })
    }

    pub fn workspace(&self) -> Arc<Workspace> {
        self.rules.read().workspace.clone()
    }

    /// The user's own checkout, wherever the agent is.
    pub fn project(&self) -> &Workspace {
        &self.project
    }

    pub fn worktree(&self) -> Option<Worktree> {
        self.choices.lock().worktree.clone()
    }

    /// `None` goes back to the project.
    pub fn move_to(&self, worktree: Option<Worktree>) -> Result<()> {
        self.choose(|choices| choices.worktree = worktree)?;
        self.save_state();
        Ok(())
    }

    pub fn save_state(&self) {
        self.recorder.record_state(Lasting { tasks: self.tasks.list(), worktree: self.worktree() });
    }

    pub fn rules(&self) -> Arc<Rules> {
        self.rules.read().clone()
    }

    pub fn choices(&self) -> Choices {
        self.choices.lock().clone()
    }

    /// Takes up settings and grants as they are now, at the start of a turn.
    pub fn configure(&self, settings: Arc<Settings>, tools: Arc<[String]>) -> Result<()> {
        self.project.set_editor_timeout(settings.editor_timeout);
        self.last_check.lock().take();
        let choices = self.choices.lock();
        let rules = Rules::new(settings, tools, &self.project, &choices)?;
        *self.rules.write() = Arc::new(rules);
        Ok(())
    }

    pub fn choose(&self, change: impl FnOnce(&mut Choices)) -> Result<()> {
        change(&mut self.choices.lock());
        let rules = self.rules();
        self.configure(rules.settings.clone(), rules.tools.clone())
    }

    pub fn emit(&self, event: Event) {
        self.recorder.emit(event);
    }

    pub fn notice(&self, level: Level, text: impl Into<String>) {
        self.emit(Event::Notice { level, text: text.into() });
    }

    pub fn can_answer(&self) -> bool {
        self.recorder.can_answer()
    }

    /// Whether a permission is waiting for the user's answer.
    pub fn is_asking(&self) -> bool {
        self.asking.try_lock().is_err()
    }

    /// The chat's one `T`, made on first use. Tools are rebuilt for each turn, so what must last lives here.
    pub fn kept<T: Any + Default + Send + Sync>(&self) -> Arc<T> {
        let mut kept = self.kept.lock();
        kept.iter().find_map(|value| value.clone().downcast().ok()).unwrap_or_else(|| {
            let value = Arc::new(T::default());
            kept.push(value.clone());
            value
        })
    }

    /// With nobody to ask, the answer is no.
    pub async fn ask(&self, request: Approval) -> Answer {
        if !self.can_answer() {
            return Answer::no(None);
        }
        self.approvals.ask(&self.chat_id, request, &|event| self.emit(event)).await
    }

    /// Counts the agent's hunks that are gone from `current` as refused. Returns whether any is newly so.
    pub fn notice_undone(&self, path: &std::path::Path, current: &str) -> bool {
        let journal = self.journal.lock();
        let Some(file) = journal.files().iter().rfind(|file| file.path == path) else {
            return false;
        };
        let standing: HashSet<usize> =
            file.tracked.locate(current).iter().map(|hunk| hunk.id).collect();
        let mut refused = self.refused.lock();
        let undone = file.tracked.made().filter(|(id, ..)| !standing.contains(id));
        undone
            .filter(|(_, old, new)| {
                refused.insert((path.to_owned(), (*old).to_owned(), (*new).to_owned()))
            })
            .count()
            > 0
    }

    fn record_gap(&self, turn_id: &str, what: String) {
        if self.journal.lock().add_gap(turn_id, &what) {
            self.recorder.record_gap(turn_id, &what);
        }
    }

    pub fn record_change(&self, entry: &Entry, in_buffer: bool) {
        self.journal.lock().record(entry);
        self.recorder.record_change(entry, in_buffer);
    }
}
