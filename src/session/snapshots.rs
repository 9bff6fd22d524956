//! Makes what a command changes part of the turn.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};

use super::{Call, Session};
use crate::git::{self, FileChange, Repository, Snapshot};
use crate::workspace::journal::Entry;

/// The request to the model goes out first.
const HEAD_START: Duration = Duration::from_millis(100);

/// The files as a command found them.
pub struct Before {
    time: Instant,
    repository: Arc<Repository>,
    snapshot: Arc<Snapshot>,
}

impl Session {
    /// Takes the slow first snapshot while the model thinks, so that no command has to wait for it.
    pub fn prepare_for_commands(&self) {
        let is_first = self.repository.lock().is_none();
        if is_first && let Some(repository) = self.repository() {
            let sandbox = self.rules().sandbox.clone();
            tokio::spawn(async move {
                tokio::time::sleep(HEAD_START).await;
                repository.snapshot(sandbox.as_ref()).await
            });
        }
    }

    fn repository(&self) -> Option<Arc<Repository>> {
        let repository = Repository::at(git::top_folder(&self.workspace().root())?);
        Some(self.repository.lock().insert(repository).clone())
    }
}

impl Call {
    pub async fn snapshot(&self) -> Result<Before> {
        let (time, repository) =
            (Instant::now(), self.session.repository().context("this is not a git repository")?);
        let snapshot = repository.snapshot(self.session.rules().sandbox.as_ref()).await?;
        Ok(Before { time, repository, snapshot })
    }

    /// Adds what a command changed to the turn, and says what a revert will not be able to restore.
    pub async fn record_changes_since(&self, before: Result<Before>) {
        self.session.last_check.lock().take();
        let gap = |what| self.session.record_gap(&self.turn_id, what);
        let found = async {
            let Before { time, repository, snapshot } = before?;
            anyhow::Ok((
                time,
                repository.changes_since(&snapshot, self.session.rules().sandbox.as_ref()).await?,
            ))
        };
        let (started, mut changes) = match found.await {
            Ok(found) => found,
            Err(error) => return gap(format!("whatever commands changed, because {error:#}")),
        };

        // The user's typing must never pass for the command's work, or a revert would take it out.
        let is_users =
            |change: &mut FileChange| self.workspace.buffers.was_saved_since(&change.path, started);
        let saved: Vec<PathBuf> =
            changes.extract_if(.., is_users).map(|change| change.path).collect();
        if !saved.is_empty() {
            gap(format!(
                "anything that a command did to {}, which you saved while it ran",
                self.names(&saved)
            ));
        }

        let mut lost = Vec::new();
        for change in changes {
            let (Ok(before), Ok(after)) = (change.before.text(), change.after.text()) else {
                lost.push(change.path);
                continue;
            };
            let (before, after) = (before.as_deref(), after.as_deref());
            let entry = Entry {
                turn_id: &self.turn_id,
                path: &change.path,
                before,
                after,
                reviewed: false,
            };
            self.session.record_change(&entry, false);
        }
        if !lost.is_empty() {
            gap(format!("{} (binary, too large or too many)", self.names(&lost)));
        }
    }
}
