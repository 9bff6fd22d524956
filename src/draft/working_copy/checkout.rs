//! Writes the draft and the user's unsaved text into the private layer, so that no build is stale.
//!
//! Builds compare times. So a source that changes gets the time of now, also when it goes back to
//! an older text, and the draft's sources get it again once the project has been built beneath them.
//! A generated file never gets a new time.

use std::cmp::Reverse;
use std::collections::BTreeSet;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use anyhow::{Context, Result};

use super::classifier::PathClass;
use super::git_state::GitState;
use super::layer::{Layer, Shown};
use crate::draft::accepted_tree;
use crate::draft::state::MadeBy;
use crate::os::beneath::Parents;
use crate::os::disk;
use crate::sandbox::{Mount, Surroundings, Written};
use crate::tree::{Node, classify, write};
use crate::workspace::buffers::users_version;

/// Past this many, as after a checkout, it is cheaper to start from the project again.
const MAX_SAVED_FILES: usize = 500;
/// The time of a generated file of the user's in the private layer, which any build takes for outdated.
const LONG_AGO: Duration = Duration::from_secs(24 * 3600);

pub(super) struct CheckedOut {
    pub mount: Arc<Mount>,
    /// The draft's caches that have been dropped for the project's.
    pub dropped: Vec<PathBuf>,
}

/// What the user's saves and builds have written.
#[derive(Default)]
pub(super) struct WrittenBeneath {
    pub sources: BTreeSet<PathBuf>,
    /// Caches and generated files, each by its outermost folder.
    pub built: BTreeSet<PathBuf>,
}

/// The order of writing, and so of the new times. Whatever may have been generated comes before
/// what it may have been generated from.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Rank {
    /// Innermost first.
    Removed(Reverse<usize>),
    Folder,
    Generated(SystemTime),
    WrittenBeneath,
    Unchanged(Reverse<Option<SystemTime>>),
    Changed,
}

impl Layer {
    /// Mounts the private layer, unless a job has it mounted, and brings it up to date.
    pub fn check_out(&mut self, within: &Surroundings) -> Result<CheckedOut> {
        let at = disk::file_clock();
        self.look_beneath();
        let WrittenBeneath { mut sources, built } = self.written_beneath();
        let documents = self.draft.documents.clone();
        let may_be_built = !built.is_empty() || sources.iter().any(|path| !documents.is_open(path));
        let mut dropped = Vec::new();
        let shared_mount = self.mount.upgrade();
        let has_jobs = shared_mount.is_some();
        let mount = match shared_mount {
            Some(mount) => mount,
            None => {
                dropped = self.drop_overtaken(&mut sources, built)?;
                Arc::new(self.private.mount(within)?)
            }
        };
        self.private.follow_project()?;
        self.mount = Arc::downgrade(&mount);

        let mut writes = Vec::new();
        let (drafted, draft_revision) = self.draft.changed_since(self.draft_revision);
        for path in self.paths_to_show(&sources, drafted) {
            let (revision, entry) = (Some(self.draft.revision(&path)), self.draft.entry(&path));
            let shown = self.shown.get_mut(&path);
            let is_generated = match &entry {
                Some(entry) => entry.made_by == MadeBy::Build,
                None => shown.as_ref().is_some_and(|shown| shown.is_generated),
            };
            let keeps_time = is_generated && !disk::is_cached_by_second(&path);
            let is_due = shown.as_ref().is_none_or(|shown| {
                let is_file = shown.version.as_ref().is_some_and(Node::is_file);
                is_file && !keeps_time && (may_be_built || shown.needs_new_time)
            });
            if !is_due && shown.as_ref().is_some_and(|shown| shown.revision == revision) {
                continue;
            }
            let is_too_large = || path.metadata().is_ok_and(|it| it.len() > disk::MAX_FILE_BYTES);
            // A file that is too large to copy stays visible through the private layer's lower layer.
            if shown.is_none() && entry.is_none() && is_too_large() {
                continue;
            }
            let version = self.draft.source(&path)?;
            let rank = match (shown, &version) {
                (Some(shown), _) if shown.version == version && !is_due => {
                    (shown.revision, shown.is_generated) = (revision, is_generated);
                    continue;
                }
                (_, None) => Rank::Removed(Reverse(path.iter().count())),
                (_, Some(Node::Folder { .. })) => Rank::Folder,
                _ if keeps_time => {
                    let own = entry
                        .filter(|entry| entry.is_change())
                        .map(|it| disk::system_time(it.changed_at));
                    Rank::Generated(own.unwrap_or(SystemTime::UNIX_EPOCH + LONG_AGO))
                }
                _ if sources.contains(&path) && !documents.is_open(&path) && entry.is_none() => {
                    Rank::WrittenBeneath
                }
                (Some(shown), _) if shown.version == version => {
                    Rank::Unchanged(Reverse(shown.modified))
                }
                _ => Rank::Changed,
            };
            writes.push((
                rank,
                path,
                Shown { version, revision, is_generated, ..Shown::default() },
            ));
        }
        writes.sort_by(|a, b| a.0.cmp(&b.0));
        for (rank, path, shown) in writes {
            if has_jobs && self.shown.get(&path).is_some_and(|it| it.version == shown.version) {
                self.renew_time(&mount, &path, shown);
                continue;
            }
            let failure =
                || format!("{} cannot be shown to a command in the draft", path.display());
            self.write(&mount, &path, shown, rank).with_context(failure)?;
        }
        let text = |path: PathBuf| Some((path.clone(), documents.get(&path)?.text));
        self.open_texts = documents.paths().into_iter().filter_map(text).collect();
        (self.shown_at, self.draft_revision) = (at, Some(draft_revision));
        self.touched.clear();
        self.publish();
        Ok(CheckedOut { mount, dropped })
    }

    /// `drafted` are the paths whose entries have changed since the last checkout.
    fn paths_to_show(&self, saved: &BTreeSet<PathBuf>, drafted: Vec<PathBuf>) -> BTreeSet<PathBuf> {
        let mut paths: BTreeSet<PathBuf> = saved.iter().cloned().collect();
        paths.extend(users_version::unsaved(&self.draft.documents));
        // The draft's generated files may have been built from these, before this private layer was made.
        if self.shown.is_empty() {
            paths.extend(self.draft.log().built_from);
        }
        paths.retain(|path| accepted_tree::is_in_project(path, &self.roots));
        // A build may have made thousands of files. They need no look while nobody else changes them.
        let is_settled = |path: &Path, shown: &Shown| {
            shown.is_generated
                && shown.revision.is_some()
                && !self.open_texts.contains_key(path)
                && !disk::is_cached_by_second(path)
                && !path.ancestors().any(|it| self.touched.contains(it))
        };
        paths.extend(
            self.shown
                .iter()
                .filter(|(path, shown)| !is_settled(path, shown))
                .map(|(path, _)| path.clone()),
        );
        paths.extend(drafted);
        paths
    }

    fn write(&mut self, mount: &Mount, path: &Path, mut shown: Shown, rank: Rank) -> Result<()> {
        let earlier = self.shown.get(path);
        let time_of = |path: &Path| path.symlink_metadata().ok()?.modified().ok();
        let in_layer = mount.root().place(path, Parents::MustExist).ok();
        let latest = in_layer.as_deref().and_then(time_of).max(time_of(path));
        shown.modified = latest.max(earlier.and_then(|it| it.modified));
        // There is nothing to write for a file that was created and deleted again, such as an
        // editor's backup.
        if shown.version.is_none() && shown.modified.is_none() && earlier.is_none() {
            return Ok(());
        }
        let modified = match rank {
            Rank::Generated(time) => time,
            _ => disk::next_time(path, shown.modified),
        };
        let version = self.as_commands_need_it(path, &shown)?;
        let is_written = write::put_in_layer(mount.root(), path, &version, modified)?;
        if !is_written && shown.version.is_some() {
            return Ok(());
        }
        if shown.version.is_some() {
            shown.modified = Some(modified);
        } else if !is_written {
            // The folder holds other files, and it is looked at again next time.
            (shown.version, shown.revision) =
                (in_layer.map_or(Ok(None), |it| Node::read_in_layer(&it))?, None);
        }
        let is_source = !shown.is_generated && !matches!(rank, Rank::Folder) && is_written;
        self.generation +=
            u64::from(is_source && earlier.is_none_or(|it| it.version != shown.version));
        shown.stamp = self.stamp(path);
        self.shown.insert(path.into(), shown);
        // The folders that were made or copied for it are no command's work.
        for folder in
            path.ancestors().skip(1).take_while(|it| !self.roots.iter().any(|root| root == it))
        {
            if self.shown.get(folder).is_none_or(|it| it.version.is_none())
                && let Some(Written::Folder(found)) = self.private.written(folder)
            {
                let version = Some(Node::folder(found.mode()));
                self.shown.insert(folder.into(), Shown { version, ..Shown::default() });
            }
        }
        Ok(())
    }

    /// Gives a file a new time in place. Writing it again would bring it back if a job has just moved
    /// it, and would lose what a job that has it open writes later.
    fn renew_time(&mut self, mount: &Mount, path: &Path, mut shown: Shown) {
        let earlier = &self.shown[path];
        let on_disk = path.symlink_metadata().and_then(|it| it.modified()).ok();
        let modified = disk::next_time(path, earlier.modified.max(on_disk));
        let Ok(place) = mount.root().place(path, Parents::MustExist) else { return };
        // A file that a job has changed meanwhile is left to the next snapshot.
        if self.stamp(path) != earlier.stamp || write::set_modified(&place, modified).is_err() {
            return;
        }
        let stamp = self.stamp(path);
        let is_same = Node::read_in_layer(&place)
            .and_then(|found| self.as_project_needs_it(found))
            .is_ok_and(|found| found == shown.version);
        (shown.stamp, shown.modified) = (stamp.filter(|_| is_same), Some(modified));
        self.shown.insert(path.into(), shown);
    }

    pub fn written_beneath(&self) -> WrittenBeneath {
        let mut found = WrittenBeneath::default();
        if self.touched.is_empty() {
            return found;
        }
        let mut classifier = self.classifier();
        for path in &self.touched {
            if found.built.last().is_some_and(|top| path.starts_with(top)) {
                continue;
            }
            let is_shown_source = self.shown.get(path).is_some_and(|shown| !shown.is_generated);
            let built = match classifier.kind(path, path.is_dir()) {
                PathClass::Cache(top) | PathClass::Generated(top) => Some(top),
                PathClass::Source => classify::is_compiled(path).then(|| path.clone()),
            };
            match built {
                // A shown file is compared in any case.
                Some(_) if is_shown_source => {}
                Some(top) if top.exists() || self.caches.contains(&top) => {
                    _ = found.built.insert(top)
                }
                None if !path.is_dir() => _ = found.sources.insert(path.clone()),
                _ => {}
            }
        }
        found
    }

    /// A cache that is half the draft's and half a later build's fits neither.
    fn drop_overtaken(
        &mut self,
        sources: &mut BTreeSet<PathBuf>,
        built: BTreeSet<PathBuf>,
    ) -> Result<Vec<PathBuf>> {
        if sources.len() > MAX_SAVED_FILES && !self.git.has_stash() {
            sources.clear();
            self.generation += 1;
            return self.start_again();
        }
        let mut dropped: Vec<PathBuf> = self
            .caches
            .extract_if(.., |cache| cache.ancestors().any(|it| built.contains(it)))
            .collect();
        let (folders, now) = (self.sandbox.git_folders(), GitState::of(self.sandbox.git_folders()));
        // A stash may hold the only copy of the draft's work.
        if self.git.is_overtaken_by(&now) && !self.git.has_stash() {
            folders.iter().try_for_each(|folder| self.private.forget(folder))?;
            dropped.extend(folders.iter().filter(|_| self.git.is_drafts_own).cloned());
            self.git = now;
        }
        dropped.iter().try_for_each(|top| self.private.forget(top))?;
        Ok(dropped)
    }

    /// Empties the private layer, which nothing has mounted. Returns the caches that it held.
    pub fn start_again(&mut self) -> Result<Vec<PathBuf>> {
        let (mut dropped, folders) =
            (Vec::from_iter(std::mem::take(&mut self.caches)), self.sandbox.git_folders());
        dropped.retain(|path| self.git.is_drafts_own || !folders.contains(path));
        dropped.extend(std::mem::take(&mut self.oversized));
        self.private.folders().try_for_each(|folder| self.private.forget(folder))?;
        self.shown.clear();
        self.draft_revision = None;
        self.hidden_folders.clear();
        self.git = GitState::of(folders);
        Ok(dropped)
    }
}
