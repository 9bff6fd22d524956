//! Keeps a repository's snapshot up to date, asking git only about the paths that were touched.

use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Weak};

use anyhow::Result;
use parking_lot::Mutex;

use super::snapshot::{FileChange, Snapshot};
use super::status::Status;
use crate::os::Watch;
use crate::os::sandbox::Sandbox;

/// Past this many, one status of everything is cheaper.
const MAX_NAMED_PATHS: usize = 100;

/// Chats share them, because a user has only so many watches.
static KNOWN: Mutex<Vec<Weak<Repository>>> = Mutex::new(Vec::new());

/// Owns what is known of one checkout's files, and the watches that keep that true.
pub struct Repository {
    top: PathBuf,
    state: tokio::sync::Mutex<State>,
}

#[derive(Default)]
struct State {
    snapshot: Arc<Snapshot>,
    /// `None` where changes cannot be watched; every snapshot then looks at everything.
    watch: Option<Watch>,
    /// Paths that `snapshot` may be wrong about. They stay here until it is right, in case a turn
    /// is cancelled.
    touched: Vec<PathBuf>,
}

impl Repository {
    pub fn at(top: &Path) -> Arc<Self> {
        let mut known = KNOWN.lock();
        known.retain(|repository| repository.strong_count() > 0);
        known
            .iter()
            .filter_map(Weak::upgrade)
            .find(|repository| repository.top == top)
            .unwrap_or_else(|| {
                let state = State {
                    watch: Watch::new(top),
                    touched: vec![top.to_owned()],
                    ..State::default()
                };
                let repository = Arc::new(Self { top: top.to_owned(), state: state.into() });
                known.push(Arc::downgrade(&repository));
                repository
            })
    }

    /// The files as they are now. It runs no program if none has been touched since the last one.
    pub async fn snapshot(&self, sandbox: Option<&Sandbox>) -> Result<Arc<Snapshot>> {
        let state = &mut *self.state.lock().await;
        let everything = || vec![self.top.clone()];
        state
            .touched
            .extend(state.watch.as_mut().and_then(Watch::touched).unwrap_or_else(everything));
        state.touched.sort();
        state.touched.dedup_by(|path, folder| path.starts_with(folder));
        if state.touched.is_empty() {
            return Ok(state.snapshot.clone());
        }
        if state.touched.len() > MAX_NAMED_PATHS {
            state.touched = everything();
        }
        let mut status = Status::of(&self.top, sandbox, &state.touched).await;
        if state.touched != everything()
            && !status.as_ref().is_ok_and(|status| status.head == state.snapshot.head)
        {
            state.touched = everything();
            status = Status::of(&self.top, sandbox, &state.touched).await;
        }
        let mut status = status?;
        if state.watch_new_folders(status.ignored.clone()).await {
            // They may have changed before they were watched.
            status = Status::of(&self.top, sandbox, &state.touched).await?;
        }
        state.snapshot = Arc::new(state.snapshot.updated(&state.touched, status));
        state.touched.clear();
        Ok(state.snapshot.clone())
    }

    pub async fn changes_since(
        &self,
        before: &Arc<Snapshot>,
        sandbox: Option<&Sandbox>,
    ) -> Result<Vec<FileChange>> {
        let later = self.snapshot(sandbox).await?;
        if Arc::ptr_eq(before, &later) {
            return Ok(Vec::new());
        }
        before.changes_until(&later, &self.top, sandbox).await
    }

    pub fn top(&self) -> &Path {
        &self.top
    }
}

impl State {
    /// Whether there were any.
    async fn watch_new_folders(&mut self, ignored: HashSet<PathBuf>) -> bool {
        let Some(mut watch) = self.watch.take() else { return false };
        let paths = self.touched.clone();
        let walk = tokio::task::spawn_blocking(move || {
            watch.extend(paths, &ignored).map(|grew| (watch, grew))
        });
        let Ok(Some((watch, grew))) = walk.await else { return false };
        self.watch = Some(watch);
        grew
    }
}
