//! Finding files and text, in process and in parallel, with unsaved buffers over the disk.

mod grep;

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use globset::{GlobBuilder, GlobMatcher};
use ignore::{WalkBuilder, WalkState};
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
        let nested = |start: &&PathBuf| starts.iter().any(|other| other != *start && start.starts_with(other));
        let starts: Vec<PathBuf> = starts.iter().filter(|start| !nested(start)).cloned().collect();
        let buffers = (workspace.buffers.paths().into_iter())
            .filter(|path| starts.iter().any(|start| path.starts_with(start)))
            .filter_map(|path| Some((path.clone(), workspace.buffers.get(&path)?.text)))
            .collect();
        Ok(Self { starts, buffers, is_visible: Box::new(is_visible), cancel })
    }

    /// Files whose path below the start matches `pattern`, sorted.
    pub fn glob(&self, pattern: &str, limit: usize) -> Result<Found<PathBuf>> {
        let matcher = matcher(pattern)?;
        Ok(self.files(limit, |relative| matcher.is_match(relative)))
    }

    /// Files whose path below the start passes `wanted`, sorted.
    pub fn files(&self, limit: usize, wanted: impl Fn(&Path) -> bool + Sync) -> Found<PathBuf> {
        let found = Mutex::new(Vec::new());
        let unreadable = self.walk(|| {
            Box::new(|path, _| {
                if !wanted(self.relative(path)) || !(self.is_visible)(path) {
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

    fn relative<'a>(&self, path: &'a Path) -> &'a Path {
        // Comparing bytes is several times faster than `strip_prefix`, and this runs for every file.
        use std::os::unix::ffi::OsStrExt;
        let bytes = path.as_os_str().as_bytes();
        let below = |start: &PathBuf| {
            let start = start.as_os_str().as_bytes();
            bytes.strip_prefix(start.strip_suffix(b"/").unwrap_or(start))?.strip_prefix(b"/")
        };
        match self.starts.iter().find_map(below) {
            Some(relative) => Path::new(std::ffi::OsStr::from_bytes(relative)),
            None => path.file_name().map_or(path, Path::new),
        }
    }

    /// Visits every file, and says whether it is a regular one. Returns how many entries could not be read.
    fn walk<'s>(&'s self, mut visitor: impl FnMut() -> Visitor<'s>) -> usize {
        let mut visit_new = visitor();
        for path in self.buffers.keys().filter(|path| !path.exists()) {
            if visit_new(path, true) == WalkState::Quit {
                return 0;
            }
        }
        let on_disk: Vec<&PathBuf> = self.starts.iter().filter(|start| start.exists()).collect();
        let Some((first, others)) = on_disk.split_first() else { return 0 };
        let mut builder = WalkBuilder::new(first);
        for start in others {
            builder.add(start);
        }
        builder.hidden(false).require_git(false).filter_entry(|entry| entry.file_name() != ".git");
        let unreadable = std::sync::Arc::new(Mutex::new(0));
        builder.build_parallel().run(|| {
            let (mut visit, unreadable) = (visitor(), unreadable.clone());
            Box::new(move |entry| match entry {
                _ if self.cancel.is_cancelled() => WalkState::Quit,
                Ok(entry) => match entry.file_type() {
                    Some(kind) if !kind.is_dir() => visit(entry.path(), kind.is_file()),
                    _ => WalkState::Continue,
                },
                Err(error) => {
                    *unreadable.lock() += usize::from(error.is_io());
                    WalkState::Continue
                }
            })
        });
        *unreadable.lock()
    }
}

type Visitor<'s> = Box<dyn FnMut(&Path, bool) -> WalkState + Send + 's>;

/// As in `.gitignore`, a pattern without a slash matches at any depth.
fn matcher(pattern: &str) -> Result<GlobMatcher> {
    let anchored = match pattern.strip_prefix("./") {
        Some(pattern) => pattern.to_owned(),
        None if pattern.contains('/') || pattern == "*" => pattern.to_owned(),
        None => format!("**/{pattern}"),
    };
    let glob = GlobBuilder::new(&anchored).literal_separator(true).build();
    Ok(glob.with_context(|| format!("`{pattern}` is not a valid glob"))?.compile_matcher())
}
