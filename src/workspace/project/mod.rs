//! The project's folders, and who takes a change to a file in them.

mod view;

pub use view::Cover;

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, ensure};
use parking_lot::{Mutex, RwLock};
use tokio::sync::OwnedMutexGuard;

use super::buffers::document::DiskState;
use super::buffers::documents::Documents;
use super::draft_files::DraftFiles;

use crate::config::dirs;
use crate::host::{Abilities, Editor};
use crate::log::LogError;
use crate::os::disk;
use crate::os::paths::{self, Root};
use crate::text::endings;
use crate::tree::Node;
use crate::workspace::search::LastGlob;

pub const SCRATCH_FOLDER: &str = ".bufmate/chat";
/// How long a save or reload may take to be reported, once the editor has said that it is done.
pub const REPORT_TIMEOUT: Duration = Duration::from_secs(2);
const NAMES_LISTED: usize = 10;

/// The project's folders, and the editor whose buffers lie over them. It knows no permissions.
pub struct Workspace {
    pub documents: Arc<Documents>,
    pub last_glob: Arc<LastGlob>,
    /// Never empty. The first is where commands run and relative paths start.
    roots: RwLock<Vec<Root>>,
    editor: Option<Arc<dyn Editor>>,
    /// The files of a worktree go through the editor only while the user has them open.
    is_worktree: bool,
    /// What lies over the buffers, and takes every change within the folders.
    draft: Option<Arc<dyn DraftFiles>>,
    /// Changes to one file land one at a time, whichever chat makes them.
    file_locks: Arc<Mutex<HashMap<PathBuf, Arc<tokio::sync::Mutex<()>>>>>,
}

impl Workspace {
    pub fn new(root: PathBuf, editor: Option<Arc<dyn Editor>>) -> Self {
        let abilities = editor.as_deref().map(Editor::abilities).unwrap_or_default();
        Self {
            documents: Arc::new(Documents::new(abilities)),
            last_glob: Arc::default(),
            roots: RwLock::new(vec![Root::new(root)]),
            editor,
            is_worktree: false,
            draft: None,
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

    /// The same folders, seen through a draft.
    pub fn with_draft(&self, draft: Arc<dyn DraftFiles>) -> Self {
        Self {
            documents: self.documents.clone(),
            last_glob: self.last_glob.clone(),
            roots: RwLock::new(self.roots.read().clone()),
            editor: self.editor.clone(),
            is_worktree: self.is_worktree,
            draft: Some(draft),
            file_locks: self.file_locks.clone(),
        }
    }

    pub fn draft(&self) -> Option<&Arc<dyn DraftFiles>> {
        self.draft.as_ref()
    }

    /// The draft, if it would take a change to this file.
    pub fn draft_for(&self, real: &Path) -> Option<&dyn DraftFiles> {
        let is_inside = || self.roots.read().iter().any(|root| real.starts_with(&root.real));
        self.draft.as_deref().filter(|_| is_inside())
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
            self.roots().iter().map(|root| self.real_path(&root.join(&name))).collect();
        let found = candidates.iter().position(|path| candidates.len() > 1 && self.exists(path));
        candidates.swap_remove(found.unwrap_or(0))
    }

    /// What `path` points at, by the draft's links where it has any. A link that the user has not
    /// yet accepted does not lead out of the workspace.
    fn real_path(&self, path: &Path) -> PathBuf {
        let Some(draft) = &self.draft else { return paths::real(path) };
        let resolve = |follows_drafted: bool| {
            paths::real_with(path, &|path| match draft.version(path) {
                Some(Some(Node::Link { target })) if follows_drafted => Some(target),
                Some(_) => None,
                None => path.read_link().ok().filter(|_| !paths::is_behind_link(path)),
            })
        };
        let real = resolve(true);
        if self.roots().iter().any(|root| real.starts_with(root)) { real } else { resolve(false) }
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

    pub fn editor(&self) -> Option<&dyn Editor> {
        self.editor.as_deref()
    }

    /// `None` if changes to the file go to the disk, or to a draft.
    pub fn editor_for(&self, real: &Path) -> Option<&dyn Editor> {
        let is_agents_own =
            self.is_worktree && real.starts_with(self.root()) || crate::os::scratch::holds(real);
        let is_editors =
            || self.documents.is_open(real) || !is_agents_own && self.loads_intact(real);
        self.editor().filter(|_| self.draft_for(real).is_none() && is_editors())
    }

    /// Whether a buffer would change the line endings of `text`.
    pub fn would_normalize(&self, text: &str) -> bool {
        self.abilities().normalizes_endings && endings::is_irregular(text)
    }

    /// Whether the buffer of a file that has no line ending yet would give `text` other ones.
    pub fn would_pick_other_endings(&self, real: &Path, text: &str) -> bool {
        let abilities = self.abilities();
        (abilities.is_plain_neovim || abilities.normalizes_endings)
            && text.contains('\r')
            && !self.documents.has_crlf(real)
    }

    /// Whether a buffer would keep the file's line endings. If not, its save changes lines that no
    /// edit has named.
    fn loads_intact(&self, real: &Path) -> bool {
        let is_irregular = |file: disk::TextFile| endings::is_irregular(&file.text);
        !self.abilities().normalizes_endings
            || !disk::read_text(real).ok().flatten().is_some_and(is_irregular)
    }

    /// Whether the file's buffer has no unsaved text, and differs from it in line endings that a
    /// save would lose. Changes then go to the disk, and the buffer is reloaded.
    pub fn is_normalized(&self, real: &Path) -> bool {
        self.abilities().normalizes_endings
            && self.documents.disk_state(real) == Some(DiskState::Saved)
            && !self.loads_intact(real)
    }

    pub fn abilities(&self) -> Abilities {
        let abilities = self.editor().map(Editor::abilities).unwrap_or_default();
        // The editor's other servers know nothing of a draft.
        let forwards_diagnostics = abilities.forwards_diagnostics && self.draft.is_none();
        Abilities { forwards_diagnostics, ..abilities }
    }

    /// Whether the editor's other language servers see this file as the agent does.
    pub fn asks_editors_servers(&self, real: &Path) -> bool {
        self.abilities().asks_servers && self.draft.is_none() && self.editor_for(real).is_some()
    }

    /// Reloads an outdated buffer, if the editor can and that discards nothing.
    pub async fn try_reload(&self, real: &Path) {
        if self.documents.disk_state(real) == Some(DiskState::Outdated { clean: true })
            && let Some(editor) = self.editor_for(real).filter(|editor| editor.abilities().reloads)
            && editor.reload(&self.named(real)).await.or_log("cannot reload a buffer").is_some()
        {
            self.documents.within(REPORT_TIMEOUT, || !self.documents.is_outdated(real)).await;
        }
    }

    pub(super) async fn lock_file(&self, real: &Path) -> OwnedMutexGuard<()> {
        let lock = {
            let mut locks = self.file_locks.lock();
            locks.retain(|_, lock| Arc::strong_count(lock) > 1);
            locks.entry(real.to_owned()).or_default().clone()
        };
        lock.lock_owned().await
    }
}
