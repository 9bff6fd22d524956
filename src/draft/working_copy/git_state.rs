//! How the private layer's copy of git's own files stands to the user's.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use tokio::runtime::Handle;

use crate::git::new_history::NewHistory;
use crate::git::refs::{self, Refs, STASH};
use crate::os::disk::{self, Stamp};
use crate::sandbox::{Mount, PrivateLayer, Sandbox, Written};

/// The names in a git folder under which git stores refs, in either of its formats.
const REF_STORES: [&str; 4] = ["HEAD", "packed-refs", "refs", "reftable"];

#[derive(Default)]
pub(super) struct GitState {
    /// The stamps of the user's git files that change with their commits and checkouts.
    history: Vec<Option<Stamp>>,
    /// Even `git status` writes these.
    indexes: Vec<Option<Stamp>>,
    /// A command has committed or staged something in the draft.
    pub is_drafts_own: bool,
    /// For each git folder in which commands have written refs, the stamps of those files.
    ref_files: BTreeMap<PathBuf, Vec<(PathBuf, Option<Stamp>)>>,
    refs: BTreeMap<PathBuf, Refs>,
    /// For each checkout, what has been put off for it since this copy of git's files was made. `None`
    /// means that commands themselves have been, because their work could not be read.
    pub postponed: BTreeMap<PathBuf, Option<NewHistory>>,
    /// The latest stash of each git folder in which that is the draft's own.
    stashes: BTreeMap<PathBuf, String>,
}

impl GitState {
    pub fn of(folders: &[PathBuf]) -> Self {
        let stamps = |names: &[&str]| {
            let files =
                folders.iter().flat_map(|folder| names.iter().map(|name| folder.join(name)));
            files.map(|path| disk::stamp(&path)).collect()
        };
        Self {
            history: stamps(&["HEAD", "logs/HEAD", "reftable/tables.list"]),
            indexes: stamps(&["index"]),
            ..Self::default()
        }
    }

    /// Whether the user's repository has moved on, so that the private layer's copy should go.
    pub fn is_overtaken_by(&self, now: &Self) -> bool {
        now.history != self.history || now.indexes != self.indexes && !self.is_drafts_own
    }

    pub fn has_stash(&self) -> bool {
        !self.stashes.is_empty()
    }

    /// It changes whenever a stash is made, popped or dropped.
    pub fn stash_id(&self) -> Option<String> {
        self.has_stash().then(|| self.stashes.values().cloned().collect())
    }

    /// Asks git about the refs that commands have written below `folders`. Returns the git folders in
    /// which a branch or tag has changed since the last call. Blocks.
    pub fn read_refs(
        &mut self,
        folders: &[PathBuf],
        private: &PrivateLayer,
        sandbox: &Sandbox,
        mount: &Arc<Mount>,
    ) -> Vec<PathBuf> {
        let mut written = BTreeMap::new();
        folders.iter().for_each(|folder| find_ref_files(private, folder, &mut written));
        let mut changed = Vec::new();
        for (folder, _) in
            written.iter().filter(|(folder, files)| self.ref_files.get(*folder) != Some(files))
        {
            let (drafts, users) = Handle::current().block_on(async {
                tokio::join!(
                    refs::list(folder, sandbox, Some(mount.clone())),
                    refs::list(folder, sandbox, None)
                )
            });
            match drafts.get(STASH).filter(|stash| users.get(STASH) != Some(stash)) {
                Some(stash) => self.stashes.insert(folder.clone(), stash.clone()),
                None => self.stashes.remove(folder),
            };
            let earlier = self.refs.insert(folder.clone(), drafts.clone()).unwrap_or(users);
            let [earlier, now] =
                [earlier, drafts].map(|refs| refs.into_iter().filter(|(name, _)| name != STASH));
            changed.extend(earlier.ne(now).then(|| folder.clone()));
        }
        self.ref_files = written;
        changed
    }
}

/// Also looks into the git folders of submodules and linked worktrees.
fn find_ref_files(
    private: &PrivateLayer,
    folder: &Path,
    found: &mut BTreeMap<PathBuf, Vec<(PathBuf, Option<Stamp>)>>,
) {
    for (path, written) in private.entries(folder) {
        if REF_STORES.iter().any(|name| path.ends_with(name)) {
            let files = found.entry(folder.into()).or_default();
            add_stamps(private, path, written, files);
            files.sort_by(|a, b| a.0.cmp(&b.0));
            files.dedup();
        } else if matches!(written, Written::Folder(_))
            && !path.ends_with("objects")
            && !path.ends_with("logs")
        {
            find_ref_files(private, &path, found);
        }
    }
}

fn add_stamps(
    private: &PrivateLayer,
    path: PathBuf,
    written: Written,
    files: &mut Vec<(PathBuf, Option<Stamp>)>,
) {
    match written {
        Written::File(file) => files.push((path, Some(Stamp::from(&file)))),
        Written::Removal => files.push((path, None)),
        Written::Folder(_) => private
            .entries(&path)
            .into_iter()
            .for_each(|(path, written)| add_stamps(private, path, written, files)),
    }
}
