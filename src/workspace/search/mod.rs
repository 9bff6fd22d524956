//! Finding files and text, in process and in parallel, with unsaved buffers over the disk.

mod grep;
mod walk;

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use globset::{GlobBuilder, GlobSet};
use ignore::WalkState;
use parking_lot::Mutex;
use ropey::Rope;
use tokio_util::sync::CancellationToken;

pub use grep::{FileMatches, Line, Query};

use super::Workspace;

/// Where to look. It owns its data, so that a search can run on its own threads.
pub struct Scope {
    starts: Vec<PathBuf>,
    buffers: HashMap<PathBuf, Rope>,
    is_visible: Box<dyn Fn(&Path) -> bool + Send + Sync>,
    cancel: CancellationToken,
}

pub struct Found<T> {
    pub items: Vec<T>,
    /// More was there than the limit.
    pub cut: bool,
    /// Folders and files that could not be read.
    pub unreadable: usize,
}

impl Scope {
    pub fn new(
        workspace: &Workspace,
        starts: Vec<PathBuf>,
        is_visible: impl Fn(&Path) -> bool + Send + Sync + 'static,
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
        Ok(Self { starts, buffers, is_visible: Box::new(is_visible), cancel })
    }

    /// Files whose path below the start matches `pattern`, sorted.
    pub fn glob(&self, pattern: &str, limit: usize) -> Result<Found<PathBuf>> {
        let matcher = matcher(pattern)?;
        Ok(self.files(limit, move |relative| matcher.is_match(relative)))
    }

    /// Files whose path below the start passes `wanted`, sorted.
    pub fn files(
        &self,
        limit: usize,
        wanted: impl Fn(&Path) -> bool + Send + Sync + 'static,
    ) -> Found<PathBuf> {
        let found = Mutex::new(Vec::new());
        let unreadable = self.walk(wanted, || {
            Box::new(|path, _| {
                if !(self.is_visible)(path) {
                    return WalkState::Continue;
                }
                let mut found = found.lock();
                found.push(path.to_owned());
                if found.len() > limit { WalkState::Quit } else { WalkState::Continue }
            })
        });
        let mut items = found.into_inner();
        items.sort();
        let cut = items.len() > limit;
        items.truncate(limit);
        Found { items, cut, unreadable }
    }
}

/// As in `.gitignore`, a pattern without a slash matches at any depth.
fn matcher(pattern: &str) -> Result<GlobSet> {
    let anchored = match pattern.strip_prefix("./") {
        Some(pattern) => pattern.to_owned(),
        None if pattern.contains('/') || pattern == "*" => pattern.to_owned(),
        None => format!("**/{pattern}"),
    };
    // Unlike a lone glob, a set needs no regular expression for the usual `*.rs`.
    let glob = GlobBuilder::new(&anchored)
        .literal_separator(true)
        .build()
        .and_then(|glob| GlobSet::new([glob]));
    glob.with_context(|| format!("`{pattern}` is not a valid glob"))
}
