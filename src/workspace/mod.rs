//! The project as the agent sees it: open buffers over the disk.

pub mod buffers;
mod change;

pub mod journal;
mod landing;
mod misplaced;

pub mod search;
pub mod seen;
mod unseen;

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, anyhow};
use parking_lot::{Mutex, RwLock};

use crate::config::dirs;
use crate::host::{Abilities, Editor};
use crate::os::disk;
use crate::os::paths::{self, Root};
use buffers::Buffers;
pub use change::{Change, Landed};

pub const SCRATCH_FOLDER: &str = ".bufmate/chat";

pub struct Workspace {
    pub buffers: Arc<Buffers>,
    /// Never empty. The first is where commands run and relative paths start.
    roots: RwLock<Vec<Root>>,
    editor: Option<Arc<dyn Editor>>,
    editor_timeout: Arc<Mutex<Duration>>,
    /// The agent's own copy of the project, whose files go through the editor only while the user has them open.
    is_agents_copy: bool,
    unseen: Mutex<HashMap<PathBuf, unseen::Unseen>>,
    /// Edits to one file land one at a time, whichever chat makes them.
    landing_turns: Mutex<HashMap<PathBuf, Arc<tokio::sync::Mutex<()>>>>,
}

/// What identifies a file's content without reading it.
#[derive(Clone)]
pub enum Revision {
    Buffer(ropey::Rope),
    Disk(Option<disk::Stamp>),
}

impl PartialEq for Revision {
    fn eq(&self, other: &Self) -> bool {
        match (self, other) {
            (Revision::Buffer(a), Revision::Buffer(b)) => a.is_instance(b),
            (Revision::Disk(a), Revision::Disk(b)) => a == b,
            _ => false,
        }
    }
}

impl Workspace {
    pub fn new(root: PathBuf, editor: Option<Arc<dyn Editor>>) -> Self {
        Self {
            buffers: Arc::default(),
            is_agents_copy: false,
            roots: RwLock::new(vec![Root::new(root)]),
            editor,
            editor_timeout: Arc::new(Mutex::new(Duration::from_secs(30))),
            unseen: Mutex::default(),
            landing_turns: Mutex::default(),
        }
    }

    /// The same editor, on a worktree.
    pub fn agents_copy(&self, root: PathBuf) -> Self {
        let (buffers, editor_timeout) = (self.buffers.clone(), self.editor_timeout.clone());
        Self {
            buffers,
            editor_timeout,
            is_agents_copy: true,
            ..Self::new(root, self.editor.clone())
        }
    }

    /// A folder in the project for files that the user opens. It ignores itself, so git never shows it.
    pub fn scratch_folder(&self) -> Result<PathBuf> {
        let folder = self.root().join(SCRATCH_FOLDER);
        anyhow::ensure!(paths::real(&folder) == folder, "{} is a link", folder.display());
        std::fs::create_dir_all(self.root().join(".bufmate"))?;
        dirs::write_private(&folder.join(".gitignore"), b"*\n")?;
        Ok(folder)
    }

    pub fn root(&self) -> PathBuf {
        self.roots.read()[0].real.clone()
    }

    pub fn roots(&self) -> Vec<PathBuf> {
        self.roots.read().iter().map(|root| root.real.clone()).collect()
    }

    /// The last folder stays, because something must anchor relative paths.
    pub fn change_roots(&self, added: Vec<PathBuf>, removed: &[PathBuf]) {
        let mut roots = self.roots.write();
        for root in added.into_iter().map(Root::new) {
            if roots.iter().all(|known| known.real != root.real) {
                roots.push(root);
            }
        }
        if roots.iter().any(|root| !removed.contains(&root.named)) {
            roots.retain(|root| !removed.contains(&root.named));
        }
    }

    /// The real path for a name from the model or the user. A relative one is tried in each folder.
    pub fn resolve(&self, name: &str) -> PathBuf {
        let name = dirs::expand_home(name);
        let mut candidates: Vec<PathBuf> =
            self.roots().iter().map(|root| paths::real(&root.join(&name))).collect();
        let found = candidates.iter().position(|path| candidates.len() > 1 && self.exists(path));
        candidates.swap_remove(found.unwrap_or(0))
    }

    /// Relative to the first folder where possible.
    pub fn display(&self, real: &Path) -> String {
        match real.strip_prefix(self.root()) {
            Ok(relative) if relative.as_os_str().is_empty() => ".".to_owned(),
            Ok(relative) => relative.display().to_string(),
            Err(_) => real.display().to_string(),
        }
    }

    /// The spelling that the editor knows, so that it opens no second buffer for the same file.
    pub fn named(&self, real: &Path) -> PathBuf {
        if let Some(buffer) = self.buffers.get(real) {
            return buffer.named;
        }
        let roots = self.roots.read();
        let inside = roots
            .iter()
            .find_map(|root| Some(root.named.join(real.strip_prefix(&root.real).ok()?)));
        inside.unwrap_or_else(|| real.to_owned())
    }

    pub fn exists(&self, real: &Path) -> bool {
        real.exists() || self.buffers.get(real).is_some()
    }

    /// The buffer's text, or else the disk's. `None` if there is neither.
    pub fn read(&self, real: &Path) -> Result<Option<String>> {
        match self.buffers.get(real) {
            Some(buffer) => Ok(Some(buffer.text.to_string())),
            None => Ok(disk::read_text(real)?.map(|file| file.text)),
        }
    }

    pub fn revision(&self, real: &Path) -> Revision {
        self.buffers.get(real).map_or_else(
            || Revision::Disk(disk::stamp(real)),
            |buffer| Revision::Buffer(buffer.text),
        )
    }

    pub fn editor(&self) -> Option<&dyn Editor> {
        self.editor.as_deref()
    }

    /// `None` if changes to the file go to the disk.
    pub fn editor_for(&self, real: &Path) -> Option<&dyn Editor> {
        self.editor().filter(|_| {
            !self.is_agents_copy
                || !real.starts_with(self.root())
                || self.buffers.get(real).is_some()
        })
    }

    pub fn abilities(&self) -> Abilities {
        self.editor().map(Editor::abilities).unwrap_or_default()
    }

    pub fn set_editor_timeout(&self, timeout: Duration) {
        *self.editor_timeout.lock() = timeout;
    }

    /// Gives up on an editor that does not answer.
    pub async fn in_time<T>(&self, request: impl Future<Output = Result<T>>) -> Result<T> {
        let timeout = *self.editor_timeout.lock();
        let late = || anyhow!("the editor did not answer within {} s", timeout.as_secs_f64());
        tokio::time::timeout(timeout, request).await.map_err(|_| late())?
    }
}
