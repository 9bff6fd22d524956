//! The project as the agent sees it: open buffers over the disk.

mod change_set;
mod delivery;
mod document;
mod documents;
pub mod landing;
mod mirror;
mod misplaced;
mod moving;
pub mod search;
pub mod seen;

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, ensure};
use parking_lot::{Mutex, RwLock};
use tokio::sync::OwnedMutexGuard;

use change_set::stand_in;
pub use change_set::{Change, ChangeSet, Edit, Landed, Original, Transition, is_stand_in};
pub use delivery::Sending;
pub use document::{DiskState, matches_disk};
pub use documents::{Buffer, Documents};
pub use mirror::{BufferName, Form, Mirror};
pub use moving::{Move, remove_empty_folders};

use crate::config::dirs;
use crate::host::{Abilities, Editor};
use crate::log::LogError;
use crate::os::disk::{self, Stamp};
use crate::os::paths::{self, Root};
use crate::text::charset;

pub const SCRATCH_FOLDER: &str = ".bufmate/chat";
/// How long a save or reload may take to be reported, once the editor has said that it is done.
pub const REPORT_PATIENCE: Duration = Duration::from_secs(2);
const NAMES_LISTED: usize = 10;

/// The project's folders, and the editor whose buffers lie over them. It knows no permissions.
pub struct Workspace {
    pub documents: Arc<Documents>,
    /// Never empty. The first is where commands run and relative paths start.
    roots: RwLock<Vec<Root>>,
    editor: Option<Arc<dyn Editor>>,
    /// The files of a worktree go through the editor only while the user has them open.
    is_worktree: bool,
    /// Changes to one file land one at a time, whichever chat makes them.
    file_locks: Arc<Mutex<HashMap<PathBuf, Arc<tokio::sync::Mutex<()>>>>>,
}

/// What identifies a file's content without reading it.
#[derive(Clone)]
pub enum Revision {
    Buffer(ropey::Rope),
    Disk(Option<Stamp>),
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
            documents: Arc::default(),
            roots: RwLock::new(vec![Root::new(root)]),
            editor,
            is_worktree: false,
            file_locks: Arc::default(),
        }
    }

    /// The same editor, on a worktree.
    pub fn for_worktree(&self, root: PathBuf) -> Self {
        Self {
            documents: self.documents.clone(),
            file_locks: self.file_locks.clone(),
            is_worktree: true,
            ..Self::new(root, self.editor.clone())
        }
    }

    /// A folder in the project for files that the user opens. Git never shows it.
    pub fn scratch_folder(&self) -> Result<PathBuf> {
        let folder = self.root().join(SCRATCH_FOLDER);
        ensure!(paths::real(&folder) == folder, "{} is a link", folder.display());
        std::fs::create_dir_all(self.root().join(".bufmate"))?;
        dirs::write_private(&folder.join(".gitignore"), b"*\n")?;
        Ok(folder)
    }

    pub fn root(&self) -> PathBuf {
        self.roots.read()[0].real.clone()
    }

    /// The folder of a setting that comes from further up in the repository.
    pub fn above_root(&self, levels: usize) -> Option<PathBuf> {
        self.root().ancestors().nth(levels).map(Path::to_owned)
    }

    pub fn roots(&self) -> Vec<PathBuf> {
        self.roots.read().iter().map(|root| root.real.clone()).collect()
    }

    /// The last folder stays, because something must anchor relative paths.
    pub fn change_roots(&self, added: Vec<PathBuf>, removed: &[PathBuf]) {
        let added: Vec<Root> = added.into_iter().map(Root::new).collect();
        let mut roots = self.roots.write();
        for root in added {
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

    /// `a, b, 3 more`.
    pub fn display_all(&self, paths: &[PathBuf]) -> String {
        let mut names: Vec<String> =
            paths.iter().take(NAMES_LISTED).map(|path| self.display(path)).collect();
        if paths.len() > NAMES_LISTED {
            names.push(format!("{} more", paths.len() - NAMES_LISTED));
        }
        names.join(", ")
    }

    /// The spelling that the editor knows, so that it opens no second buffer for the same file.
    pub fn named(&self, real: &Path) -> PathBuf {
        let in_root = |root: &Root| Some(root.named.join(real.strip_prefix(&root.real).ok()?));
        let known = self.documents.named(real);
        known.or_else(|| self.roots.read().iter().find_map(in_root)).unwrap_or(real.to_owned())
    }

    pub fn exists(&self, real: &Path) -> bool {
        real.exists() || self.documents.get(real).is_some()
    }

    /// The buffer's text, or else the disk's. `None` if there is neither.
    pub fn read(&self, real: &Path) -> Result<Option<String>> {
        match self.documents.get(real) {
            Some(buffer) => Ok(Some(buffer.text.to_string())),
            None => Ok(disk::read_text(real)?.map(|file| file.text)),
        }
    }

    /// As `read`, with a line that stands for a binary file. A move or a deletion needs no more.
    pub fn read_whole(&self, real: &Path) -> Result<Option<String>> {
        match self.documents.get(real) {
            Some(buffer) => Ok(Some(buffer.text.to_string())),
            None => Ok(disk::read(real)?
                .map(|bytes| charset::decode(&bytes).unwrap_or_else(|| stand_in(&bytes)))),
        }
    }

    pub fn revision(&self, real: &Path) -> Revision {
        match self.documents.get(real) {
            Some(buffer) => Revision::Buffer(buffer.text),
            None => Revision::Disk(disk::stamp(real)),
        }
    }

    pub fn editor(&self) -> Option<&dyn Editor> {
        self.editor.as_deref()
    }

    /// `None` if changes to the file go to the disk.
    pub fn editor_for(&self, real: &Path) -> Option<&dyn Editor> {
        let is_agents_own =
            self.is_worktree && real.starts_with(self.root()) || crate::os::scratch::holds(real);
        self.editor().filter(|_| !is_agents_own || self.documents.is_open(real))
    }

    pub fn abilities(&self) -> Abilities {
        self.editor().map(Editor::abilities).unwrap_or_default()
    }

    /// Reloads an outdated buffer, if the editor can and that discards nothing.
    pub async fn try_reload(&self, real: &Path) {
        if let Some(editor) = self.editor().filter(|editor| editor.abilities().reloads)
            && self.documents.disk_state(real) == Some(DiskState::Outdated { clean: true })
            && editor.reload(&self.named(real)).await.or_log("cannot reload a buffer").is_some()
        {
            self.documents.within(REPORT_PATIENCE, || !self.documents.is_outdated(real)).await;
        }
    }

    async fn lock_file(&self, real: &Path) -> OwnedMutexGuard<()> {
        let lock = {
            let mut locks = self.file_locks.lock();
            locks.retain(|_, lock| Arc::strong_count(lock) > 1);
            locks.entry(real.to_owned()).or_default().clone()
        };
        lock.lock_owned().await
    }
}
