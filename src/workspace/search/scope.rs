//! Where a search looks, and what it finds.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use ropey::Rope;
use tokio_util::sync::CancellationToken;

use super::left_out::{LeftOut, Reason};
use crate::workspace::Workspace;

/// Gives the reason why a file may not be shown, if there is one.
type Guard = Box<dyn Fn(&Path) -> Option<Reason> + Send + Sync>;

/// Where to look. It owns its data, so that a search can run on its own threads.
pub struct Scope {
    pub(super) starts: Vec<PathBuf>,
    pub(super) buffers: HashMap<PathBuf, Rope>,
    pub(super) guard: Guard,
    pub(super) cancel: CancellationToken,
    /// What `.gitignore` and the like exclude is searched too.
    pub includes_ignored: bool,
}

/// The first results in the order of their paths. None before the last one is missing.
pub struct Found<T> {
    pub items: Vec<T>,
    /// More was there than the limit.
    pub cut: bool,
    pub left_out: LeftOut,
    /// No file passed the filter on names.
    pub had_no_files: bool,
}

impl Scope {
    pub fn new(
        workspace: &Workspace,
        starts: Vec<PathBuf>,
        guard: impl Fn(&Path) -> Option<Reason> + Send + Sync + 'static,
        cancel: CancellationToken,
    ) -> Result<Self> {
        for start in &starts {
            ensure!(workspace.exists(start), "{} does not exist", workspace.display(start));
        }
        let nested = |start: &&PathBuf| {
            starts.iter().any(|other| other != *start && start.starts_with(other))
        };
        let starts: Vec<PathBuf> = starts.iter().filter(|start| !nested(start)).cloned().collect();
        let buffers = (workspace.documents.paths().into_iter())
            .filter(|path| starts.iter().any(|start| path.starts_with(start)))
            .filter_map(|path| Some((path.clone(), workspace.documents.get(&path)?.text)))
            .collect();
        Ok(Self { starts, buffers, guard: Box::new(guard), cancel, includes_ignored: false })
    }
}
