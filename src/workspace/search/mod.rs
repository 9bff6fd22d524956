//! Finding files and text, in process and in parallel, with unsaved buffers over the disk.

mod file_search;
mod grep;
mod left_out;
mod patterns;
mod walk;

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use ropey::Rope;
use tokio_util::sync::CancellationToken;

pub use file_search::{Line, Role};
pub use grep::{FileMatches, Query};
pub use left_out::{LeftOut, Reason};
use walk::{Kind, Visit};

use super::Workspace;

/// Gives the reason why a file may not be shown, if there is one.
type Guard = Box<dyn Fn(&Path) -> Option<Reason> + Send + Sync>;

/// Where to look. It owns its data, so that a search can run on its own threads.
pub struct Scope {
    starts: Vec<PathBuf>,
    buffers: HashMap<PathBuf, Rope>,
    guard: Guard,
    cancel: CancellationToken,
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

    /// Files and folders whose path below the start matches `pattern`.
    pub fn glob(&self, pattern: &str, limit: usize) -> Result<Found<PathBuf>> {
        let wants_files = !pattern.ends_with('/');
        // In a list of everything, the files' paths show the folders already.
        let wants_folders = !["**", "**/*"].iter().any(|end| pattern.ends_with(end));
        let pattern = pattern.trim_end_matches('/');
        let matcher = patterns::matcher(&[pattern])?;
        let wanted = |relative: &Path, kind| {
            (if kind == Kind::Folder { wants_folders } else { wants_files })
                && matcher.is_match(relative)
        };
        Ok(self.list(limit, patterns::depth(pattern), &wanted))
    }

    /// Files whose path below the start passes `wanted`.
    pub fn files(&self, limit: usize, wanted: impl Fn(&Path) -> bool + Sync) -> Found<PathBuf> {
        self.list(limit, usize::MAX, &|relative, kind| kind != Kind::Folder && wanted(relative))
    }

    fn list(&self, limit: usize, depth: usize, wanted: walk::Filter) -> Found<PathBuf> {
        self.walk(limit, depth, wanted, || |path: &Path, _| Visit::Found(path.to_owned(), 1))
    }
}
