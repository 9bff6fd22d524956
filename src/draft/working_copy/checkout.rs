//! Writes the draft and the user's unsaved text into the overlay, so that no build is stale.
//!
//! Builds compare times. So whatever changes gets the time of now, also when it goes back to an
//! older text, and the draft's files get it again once the project has been built beneath them.

use std::cmp::Reverse;
use std::collections::BTreeSet;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::SystemTime;

use anyhow::{Context, Result};

use super::layer::{GitState, Layer, Shown};
use crate::os::beneath::{self, Parents};
use crate::os::disk;
use crate::os::sandbox::{Loopback, Mount};
use crate::workspace::draft::{Version, outputs, users};

/// Past this many, as after a checkout, it is cheaper to start from the project again.
const MAX_SAVED_FILES: usize = 500;

pub(super) struct Showing {
    pub mount: Arc<Mount>,
    /// The draft's output that has been dropped for the project's.
    pub dropped: Vec<PathBuf>,
}

/// What the user's saves and builds have written.
#[derive(Default)]
pub(super) struct Beneath {
    pub sources: BTreeSet<PathBuf>,
    pub outputs: BTreeSet<PathBuf>,
}

/// The order of writing, and so of the new times. Whatever may have been generated comes before
/// what it may have been generated from.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Rank {
    Removed,
    WrittenBeneath,
    Unchanged(Reverse<Option<SystemTime>>),
    Changed,
}

impl Layer {
    /// Mounts the overlay, unless a job has it mounted, and brings it up to date.
    pub fn show(&mut self, loopback: Option<&Loopback>) -> Result<Showing> {
        let at = disk::file_clock();
        self.look_beneath();
        let Beneath { mut sources, outputs } = self.beneath();
        let documents = self.draft.documents.clone();
        let may_be_built =
            !outputs.is_empty() || sources.iter().any(|path| !documents.is_open(path));
        let mut dropped = Vec::new();
        let mount = match self.mount.upgrade() {
            Some(mount) => mount,
            None => {
                dropped = self.drop_overtaken(&mut sources, outputs)?;
                Arc::new(self.overlay.mount(loopback)?)
            }
        };
        self.mount = Arc::downgrade(&mount);

        let mut paths: BTreeSet<PathBuf> = self.shown.keys().cloned().collect();
        paths.extend(self.draft.paths().into_iter().chain(users::unsaved(&documents)));
        paths.extend(sources.iter().cloned());
        paths.retain(|path| {
            self.shown.contains_key(path)
                || self.draft.entry(path).is_some()
                || outputs::is_in_project(path, &self.roots)
        });
        let mut writes = Vec::new();
        for path in paths {
            let revision = Some(self.draft.revision(&path));
            let shown = self.shown.get_mut(&path);
            let is_due = may_be_built || shown.as_ref().is_none_or(|shown| shown.needs_new_time);
            if !is_due && shown.as_ref().is_some_and(|shown| shown.revision == revision) {
                continue;
            }
            let file = match self.draft.source(&path) {
                // It is too large to copy, and shows from beneath.
                Err(_) if shown.is_none() && sources.contains(&path) => continue,
                file => file?,
            };
            let rank = match shown {
                Some(shown) if shown.file == file && !is_due => {
                    shown.revision = revision;
                    continue;
                }
                _ if file.is_none() => Rank::Removed,
                _ if sources.contains(&path)
                    && !documents.is_open(&path)
                    && self.draft.entry(&path).is_none() =>
                {
                    Rank::WrittenBeneath
                }
                Some(shown) if shown.file == file => Rank::Unchanged(Reverse(shown.modified)),
                _ => Rank::Changed,
            };
            writes.push((rank, path, file, revision));
        }
        writes.sort_by(|a, b| a.0.cmp(&b.0));
        for (_, path, file, revision) in writes {
            let earlier = self.shown.get(&path);
            let modified =
                write(&mount, &path, &file, earlier.and_then(|it| it.modified), &self.roots)
                    .with_context(|| {
                        format!("{} cannot be shown to a command in the draft", path.display())
                    })?;
            // It came and went, as an editor's backup does.
            if modified.is_none() && earlier.is_none() {
                continue;
            }
            self.generation += u64::from(earlier.is_none_or(|shown| shown.file != file));
            let stamp = self.stamp(&path);
            self.shown
                .insert(path, Shown { file, stamp, revision, modified, needs_new_time: false });
        }
        let text = |path: PathBuf| Some((path.clone(), documents.get(&path)?.text));
        self.open_texts = documents.paths().into_iter().filter_map(text).collect();
        self.shown_at = at;
        self.touched.clear();
        self.publish();
        Ok(Showing { mount, dropped })
    }

    pub fn beneath(&self) -> Beneath {
        let mut found = Beneath::default();
        if self.touched.is_empty() {
            return found;
        }
        let mut judge = self.judge();
        for path in &self.touched {
            if found.outputs.last().is_some_and(|top| path.starts_with(top)) {
                continue;
            }
            let is_output = self.outputs.contains(path) || outputs::is_compiled(path);
            match judge.top_of(path, path.is_dir()).or(is_output.then(|| path.clone())) {
                // A shown file is compared in any case.
                Some(_) if self.shown.contains_key(path) => {}
                Some(top) if top.exists() || self.outputs.contains(&top) => {
                    found.outputs.insert(top);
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
        if sources.len() > MAX_SAVED_FILES && !self.has_stash() {
            sources.clear();
            self.generation += 1;
            return self.start_again();
        }
        let mut dropped: Vec<PathBuf> =
            built.into_iter().filter(|top| self.outputs.remove(top)).collect();
        let (folders, was) = (self.sandbox.git_folders(), &self.git);
        let now = GitState::of(folders);
        let is_overtaken =
            now.history != was.history || now.indexes != was.indexes && !was.is_drafts_own;
        // A stash may hold the only copy of the draft's work.
        if is_overtaken && !self.has_stash() {
            folders.iter().try_for_each(|folder| self.overlay.forget(folder))?;
            dropped.extend(folders.iter().filter(|_| was.is_drafts_own).cloned());
            self.git = now;
        }
        dropped.iter().try_for_each(|top| self.overlay.forget(top))?;
        Ok(dropped)
    }

    /// Empties the overlay, which nothing has mounted. Returns the output that it held.
    pub fn start_again(&mut self) -> Result<Vec<PathBuf>> {
        let (mut dropped, folders) =
            (Vec::from_iter(std::mem::take(&mut self.outputs)), self.sandbox.git_folders());
        dropped.retain(|path| self.git.is_drafts_own || !folders.contains(path));
        self.overlay.folders().try_for_each(|folder| self.overlay.forget(folder))?;
        self.shown.clear();
        self.git = GitState::of(folders);
        Ok(dropped)
    }
}

/// Returns the latest time that the file has had; `None` if there was and is no such file.
fn write(
    mount: &Mount,
    path: &Path,
    file: &Version,
    earlier: Option<SystemTime>,
    roots: &[PathBuf],
) -> std::io::Result<Option<SystemTime>> {
    let parents = if file.is_some() { Parents::AreCreated } else { Parents::MustExist };
    let place = match mount.root().place(path, parents) {
        Err(_) if file.is_none() => return Ok(earlier),
        place => place?,
    };
    let found = [&*place, path].map(|path| path.symlink_metadata().ok());
    let is_folder = found[0].as_ref().is_some_and(|found| found.is_dir());
    let times = found.iter().flatten().filter_map(|found| found.modified().ok());
    let latest = times.chain(earlier).max();
    let Some(file) = file else {
        if !is_folder {
            match std::fs::remove_file(&*place) {
                Err(error) if error.kind() == ErrorKind::NotFound => {}
                removed => removed.map(|()| remove_emptied_folders(mount, path, roots))?,
            }
        }
        return Ok(latest);
    };
    if is_folder {
        beneath::remove_all(&place)?;
    }
    let modified = disk::next_time(path, latest);
    file.put_at(&place, modified).map(|()| Some(modified))
}

fn remove_emptied_folders(mount: &Mount, file: &Path, roots: &[PathBuf]) {
    let remove =
        |folder| outputs::remove_if_empty(&mount.root().place(folder, Parents::MustExist)?);
    let folders =
        file.ancestors().skip(1).take_while(|folder| !roots.iter().any(|root| root == folder));
    folders.take_while(|folder| remove(*folder).is_ok()).for_each(drop);
}
