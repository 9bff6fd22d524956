//! Where a server runs, and what its file system shows.
//!
//! For a draft it gets an overlay of its own. There it finds the draft's new files, and its caches
//! reach neither the project nor the draft.

use std::collections::{BTreeSet, HashMap};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result};
use lsp_types::FileChangeType;
use tokio_util::sync::CancellationToken;

use crate::os::disk;
use crate::permissions::Rules;
use crate::process::Launch;
use crate::process::login_path;
use crate::sandbox::{Mount, PrivateLayer, Sandbox, WorkingCopyKind};
use crate::tree::write;
use crate::workspace::buffers::users_version;
use crate::workspace::search::Scope;
use crate::workspace::{Revision, Workspace};

const MAX_WATCHED_FILES: usize = 200_000;
/// A larger file is no source, and is not copied into the overlay.
const MAX_COPIED_BYTES: u64 = 4 << 20;

pub(super) struct Site {
    sandbox: Option<Sandbox>,
    layer: Option<(Arc<Mount>, PrivateLayer)>,
    /// The project's files as the server has been told of them; `None` before the first look.
    files: Option<HashMap<PathBuf, Revision>>,
}

/// What must stay the same for a server to be used again.
pub(super) fn identity(rules: &Rules) -> String {
    let sandbox = rules.sandbox.as_ref().map(|_| &rules.settings.sandbox);
    format!("{:?}", (rules.workspace.roots(), rules.workspace.draft().is_some(), sandbox))
}

/// The files whose text is not the disk's: unsaved buffers, and the draft's.
pub(super) fn covered(workspace: &Workspace) -> BTreeSet<PathBuf> {
    let roots = workspace.roots();
    let drafted = workspace.draft().into_iter().flat_map(|draft| draft.paths_below("/".as_ref()));
    let all = drafted
        .filter(|path| !workspace.is_folder(path))
        .chain(users_version::unsaved(&workspace.documents));
    all.filter(|path| roots.iter().any(|root| path.starts_with(root))).collect()
}

impl Site {
    /// Blocks.
    pub fn new(rules: &Rules) -> Result<Self> {
        let (mut sandbox, mut layer) = (rules.sandbox.clone(), None);
        if let Some(confined) = sandbox.as_mut().filter(|_| rules.workspace.draft().is_some()) {
            // A second copy of the project would cost too much.
            if confined.working_copy() == Ok(WorkingCopyKind::Overlay) {
                let overlay = confined.new_layer(Arc::default())?;
                layer = Some((Arc::new(overlay.mount(&confined.surroundings())?), overlay));
            } else {
                *confined = confined.read_only();
            }
        }
        let mut site = Self { sandbox, layer, files: None };
        site.changes(&rules.workspace)?;
        Ok(site)
    }

    pub fn has_overlay(&self) -> bool {
        self.layer.is_some()
    }

    pub fn has_file_of(&self, extensions: &[&str]) -> bool {
        let mut files = self.files.iter().flat_map(HashMap::keys);
        files.any(|file| file.extension().is_some_and(|own| extensions.iter().any(|it| own == *it)))
    }

    pub async fn confine(&self, launch: &mut Launch, rules: &Rules) {
        launch.environment.extend(login_path::variable().await);
        launch.environment.push(("RUSTUP_AUTO_INSTALL".to_owned(), "0".to_owned()));
        launch.mount = self.layer.as_ref().map(|(mount, _)| mount.clone());
        launch.sandbox.clone_from(&self.sandbox);
        // Cargo would try the network again and again, and the server would stay busy meanwhile.
        launch.environment.extend(
            self.sandbox.as_ref().map(|_| ("CARGO_NET_OFFLINE".to_owned(), "true".to_owned())),
        );
        // Go does not work without a cache, and the usual one is read-only in the sandbox.
        for name in ["GOCACHE", "GOPLSCACHE"].iter().filter(|_| self.sandbox.is_some()) {
            let folder = rules.shared_sandbox.temp_dir.tmp().join(name.to_lowercase());
            launch.environment.push(((*name).to_owned(), folder.to_string_lossy().into_owned()));
        }
    }

    /// What has changed since the last look. Ignored files are left out. Blocks.
    pub fn changes(&mut self, workspace: &Workspace) -> Result<Vec<(PathBuf, FileChangeType)>> {
        let covered = if self.has_overlay() { covered(workspace) } else { BTreeSet::new() };
        let scope = Scope::new(workspace, workspace.roots(), |_| None, CancellationToken::new())?;
        let mut now = HashMap::new();
        for path in scope.files(MAX_WATCHED_FILES, |_| true).items {
            if let Some(stamp) = disk::stamp(&path) {
                now.insert(path, Revision::Disk(Some(stamp)));
            }
        }
        now.retain(|path, _| !covered.contains(path));
        let present = covered.iter().filter(|path| workspace.exists(path));
        now.extend(present.map(|path| (path.clone(), workspace.revision(path))));

        let Some(before) = &self.files else {
            covered.iter().try_for_each(|path| self.show(path, workspace))?;
            self.files = Some(now);
            return Ok(Vec::new());
        };
        let gone = before.keys().filter(|path| !now.contains_key(*path));
        let mut changes: Vec<_> =
            gone.map(|path| (path.clone(), FileChangeType::DELETED)).collect();
        changes.extend(now.iter().filter_map(|(path, revision)| match before.get(path) {
            None => Some((path.clone(), FileChangeType::CREATED)),
            Some(old) => (old != revision).then(|| (path.clone(), FileChangeType::CHANGED)),
        }));
        // The kernel may miss a change beneath the mount, so those are written through it too.
        changes.iter().try_for_each(|(path, _)| self.show(path, workspace))?;
        self.files = Some(now);
        Ok(changes)
    }

    fn show(&self, path: &Path, workspace: &Workspace) -> Result<()> {
        let Some((mount, _)) = &self.layer else { return Ok(()) };
        if path.metadata().is_ok_and(|file| file.len() > MAX_COPIED_BYTES) {
            return Ok(());
        }
        let version = workspace.version(path)?.filter(|node| node.size() <= MAX_COPIED_BYTES);
        let written =
            write::put_in_layer(mount.root(), path, &version, std::time::SystemTime::now());
        written
            .map(drop)
            .with_context(|| format!("cannot show {} to the server", workspace.display(path)))
    }
}
