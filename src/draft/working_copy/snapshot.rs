//! Finds what commands have changed in the private layer, and makes that part of the draft.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::ffi::OsString;
use std::fs::Metadata;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};

use super::classifier::{Classifier, PathClass};
use super::layer::{Layer, Shown};
use crate::draft::state::MadeBy;
use crate::os::disk::{self, Stamp};
use crate::sandbox::{Written, WrittenFolder};
use crate::tree::{FileDiff, MAX_COPY_BYTES, MAX_TOTAL_COPY_BYTES, Node, Version, classify};

/// The draft is stored whole at each change, so it takes only so many new generated files.
const MAX_GENERATED_FILES: usize = 10_000;

/// What becomes of a command's changes to source files. Generated files join the draft in any case.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SourceChanges {
    JoinDraft,
    /// The user has reviewed the draft, so it must stay as they saw it.
    AreDropped,
}

#[derive(Default)]
pub(super) struct LayerChanges {
    pub sources: Vec<PathBuf>,
    /// What happened to `sources` and their folders.
    pub source_diffs: Vec<FileDiff>,
    pub generated: Vec<PathBuf>,
    /// Someone else changed the same lines meanwhile, so the command's change is not all kept.
    pub overtaken: Vec<PathBuf>,
    /// New generated files that the draft has no room for.
    pub dropped: Vec<PathBuf>,
    /// Files that were dropped earlier, and have since joined the draft or been removed.
    pub no_longer_dropped: Vec<PathBuf>,
    /// Whether anything has changed in the private layer, even if only a folder.
    pub has_changes: bool,
}

/// What the private layer has outside the caches.
#[derive(Default)]
struct Scan {
    found: BTreeMap<PathBuf, ScannedPath>,
    /// The files and folders that are as they were shown. Nothing more needs to be known of these.
    unchanged: HashSet<OsString>,
    caches: BTreeSet<PathBuf>,
    hidden_folders: BTreeSet<PathBuf>,
}

struct ScannedPath {
    /// `None` if the path has been removed.
    metadata: Option<Metadata>,
    is_generated: bool,
}

impl ScannedPath {
    fn file(&self) -> Option<&Metadata> {
        self.metadata.as_ref().filter(|found| !found.is_dir())
    }
}

impl Layer {
    /// The draft takes all of the changes or, with an error, none.
    pub fn snapshot(&mut self, source_changes: SourceChanges) -> Result<LayerChanges> {
        self.look_beneath();
        self.private.find_writes();
        self.is_ahead_of_draft = true;
        let Scan { mut found, unchanged, caches, hidden_folders } = self.scan();
        self.caches.extend(caches);

        for (path, shown) in
            self.shown.iter().filter(|(path, _)| !unchanged.contains(path.as_os_str()))
        {
            let metadata = || match self.private.written(path)? {
                Written::File(found) | Written::Folder(found) => Some(found),
                Written::Removal => None,
            };
            found.entry(path.clone()).or_insert_with(|| ScannedPath {
                metadata: metadata(),
                is_generated: shown.is_generated,
            });
        }
        found.retain(|path, found| {
            !unchanged.contains(path.as_os_str()) && self.has_changed(path, &found.metadata)
        });
        for (path, found) in found.iter_mut().filter(|(path, _)| !self.tracked.contains(path)) {
            let place = found.file().and(self.private.place(path));
            found.is_generated |= classify::is_compiled(place.as_deref().unwrap_or(path));
        }
        let oversized = self.past_budget(&found);
        found.retain(|path, _| !oversized.contains(path));

        let (mut snapshot, mut changes, mut shown) =
            (LayerChanges::default(), Vec::new(), Vec::new());
        // A write that came after the last look would pass for what the command started from, and the
        // draft would take it back. So the project is read first, and then looked at again.
        let unshown = found.keys().filter(|path| !self.shown.contains_key(*path));
        let mut on_disk = BTreeMap::from_iter(unshown.map(|path| (path.clone(), Node::read(path))));
        self.look_beneath();
        for (path, found) in found {
            let failure = || format!("cannot keep {}", path.display());
            let written = self.read(&path, &found).with_context(failure)?;
            let after = self.as_project_needs_it(written.clone()).with_context(failure)?;
            // Later commands must see a source file as it would land, and so it is written again.
            let is_relocated = written != after && !found.is_generated;
            match self.before(&path, on_disk.remove(&path)) {
                // The next checkout finds that the private layer differs from the draft, and restores it.
                _ if source_changes == SourceChanges::AreDropped && !found.is_generated => {}
                Ok(before) if before == after => {}
                Ok(before) => {
                    let made_by = if found.is_generated { MadeBy::Build } else { MadeBy::Command };
                    changes.push((
                        FileDiff { path: path.clone(), before, after: after.clone() },
                        made_by,
                    ));
                }
                // A private layer that hides the user's new file has not removed it.
                Err(_)
                    if after.is_none()
                        && !matches!(self.private.written(&path), Some(Written::Removal)) => {}
                Err(_) => snapshot.overtaken.push(path.clone()),
            }
            let mut as_shown = self.as_shown(&path, after, &found);
            as_shown.needs_new_time |= is_relocated;
            shown.push((as_shown, path));
        }
        snapshot.has_changes = !changes.is_empty();
        if snapshot.has_changes {
            snapshot.overtaken.extend(self.draft.take_in(&changes)?);
        }
        for (diff, made_by) in changes.iter().filter(|(diff, _)| !diff.is_about_folder()) {
            if *made_by == MadeBy::Build { &mut snapshot.generated } else { &mut snapshot.sources }
                .push(diff.path.clone());
        }
        changes.retain(|(_, made_by)| *made_by != MadeBy::Build);
        snapshot.source_diffs = changes.into_iter().map(|(diff, _)| diff).collect();
        self.generation += u64::from(!snapshot.sources.is_empty());
        self.shown.extend(shown.into_iter().map(|(shown, path)| (path, shown)));
        snapshot.dropped = oversized.difference(&self.oversized).cloned().collect();
        snapshot.no_longer_dropped = self.oversized.difference(&oversized).cloned().collect();
        self.oversized = oversized;
        self.hidden_folders.extend(hidden_folders);
        self.is_ahead_of_draft = false;
        self.publish();
        Ok(snapshot)
    }

    fn has_changed(&self, path: &Path, found: &Option<Metadata>) -> bool {
        match (self.shown.get(path), found) {
            (None, _) => true,
            (Some(shown), None) => shown.version.is_some(),
            (Some(shown), Some(it)) if it.is_dir() => {
                shown.version != Some(Node::folder(it.mode()))
            }
            (Some(shown), Some(file)) => shown.stamp != Some(Stamp::from(file)),
        }
    }

    /// The new generated files that do not fit, largest first. Any of them may hold what the draft
    /// deletes, so the budget never takes a file when a deletion comes with it.
    fn past_budget(&self, found: &BTreeMap<PathBuf, ScannedPath>) -> BTreeSet<PathBuf> {
        let is_file_on_disk = |path: &Path| path.symlink_metadata().is_ok_and(|it| it.is_file());
        let deletes = found.iter().any(|(path, it)| it.metadata.is_none() && is_file_on_disk(path));
        let is_new = |path: &Path| {
            self.shown.get(path).is_none_or(|it| it.is_generated) && !is_file_on_disk(path)
        };
        let new = found.iter().filter(|(path, it)| it.is_generated && !deletes && is_new(path));
        let mut new: Vec<(u64, &PathBuf)> =
            new.filter_map(|(path, it)| Some((it.file()?.len(), path))).collect();
        new.sort();
        let kept = self
            .shown
            .iter()
            .filter(|(path, shown)| shown.is_generated && !found.contains_key(*path));
        let sizes: Vec<u64> =
            kept.filter_map(|(_, shown)| Some(shown.version.as_ref()?.size())).collect();
        let (mut count, mut bytes) = (sizes.len(), sizes.iter().sum::<u64>());
        new.retain(|(size, path)| {
            (count, bytes) = (count + 1, bytes + size);
            let fits = *size <= MAX_COPY_BYTES
                && bytes <= MAX_TOTAL_COPY_BYTES
                && count <= MAX_GENERATED_FILES;
            // What the draft has taken in stays in it.
            !fits && self.shown.get(*path).is_none_or(|shown| shown.version.is_none())
        });
        new.into_iter().map(|(_, path)| path.clone()).collect()
    }

    fn read(&self, path: &Path, found: &ScannedPath) -> Result<Version> {
        match found.metadata.as_ref().and(self.private.place(path)) {
            Some(place) => self.draft.store.add_path(&place),
            None => Ok(None),
        }
    }

    fn as_shown(&self, path: &Path, version: Version, found: &ScannedPath) -> Shown {
        let written = found.file().and_then(|file| file.modified().ok());
        // `mv` and `cp -p` bring an older time along.
        let is_older = written.is_some_and(|time| time < disk::system_time(self.shown_at));
        Shown {
            version,
            stamp: found.file().map(Stamp::from),
            revision: None,
            modified: self.shown.get(path).and_then(|shown| shown.modified).max(written),
            needs_new_time: is_older || disk::is_cached_by_second(path),
            is_generated: found.is_generated,
        }
    }

    /// The file as the command found it. `on_disk` is given unless the private layer has shown it.
    fn before(&self, path: &Path, on_disk: Option<Result<Version>>) -> Result<Version> {
        let Some(on_disk) = on_disk.transpose()? else {
            return Ok(self.shown[path].version.clone());
        };
        let is_touched =
            self.touched.contains(path) && !on_disk.as_ref().is_some_and(Node::is_folder);
        match (is_touched, self.open_texts.get(path)) {
            (false, _) => Ok(on_disk),
            (true, Some(text)) => Node::from_text(&on_disk, &text.to_string()).map(Some),
            (true, None) => bail!("it has changed on disk since"),
        }
    }

    fn scan(&self) -> Scan {
        let (mut scan, mut classifier) = (Scan::default(), self.classifier());
        for folder in self.private.folders() {
            match self.roots.iter().any(|root| root == folder) {
                true => self.scan_root(folder, &mut classifier, &mut scan),
                false if self.private.entries(folder).is_empty() => {}
                false => {
                    scan.caches.insert(folder.to_owned());
                    let inner = self.roots.iter().filter(|root| root.starts_with(folder));
                    inner.for_each(|root| self.scan_root(root, &mut classifier, &mut scan));
                }
            }
        }
        scan
    }

    fn scan_root(&self, root: &Path, classifier: &mut Classifier, scan: &mut Scan) {
        if let Some(folder) = self.private.open(root) {
            self.scan_folder(&folder, true, classifier, scan);
        }
    }

    /// `is_in_project` is false for a folder that only the private layer has.
    fn scan_folder(
        &self,
        folder: &WrittenFolder,
        is_in_project: bool,
        classifier: &mut Classifier,
        scan: &mut Scan,
    ) {
        for (path, written) in folder.entries() {
            let was_folder = is_in_project && path.symlink_metadata().is_ok_and(|it| it.is_dir());
            let metadata = match written {
                Written::Folder(found) => Some(found),
                // A pipe or a socket is no file that could land.
                Written::File(found) => Some(found).filter(|it| it.is_file() || it.is_symlink()),
                Written::Removal => None,
            };
            let is_folder = metadata.as_ref().is_some_and(Metadata::is_dir);
            // An ignored folder may yet become a cache, which the classifier finds at its first new file.
            if !was_folder && metadata.is_some() && !self.has_changed(&path, &metadata) {
                scan.unchanged.insert(path.clone().into());
            } else {
                let kind = classifier.kind(&path, is_folder || was_folder && metadata.is_none());
                if let PathClass::Cache(top) = kind {
                    scan.caches.insert(top);
                    continue;
                }
                if was_folder
                    && (!is_folder || self.private.is_replaced(&path))
                    && !self.hidden_folders.contains(&path)
                {
                    add_files_of_removed_folder(&path, classifier, scan);
                }
                let found = ScannedPath { metadata, is_generated: kind != PathClass::Source };
                scan.found.insert(path.clone(), found);
            }
            if let Some(inner) = is_folder.then(|| folder.open(&path)).flatten() {
                self.scan_folder(&inner, was_folder, classifier, scan);
            }
        }
    }
}

/// Adds the project's files below a folder that a command has removed.
fn add_files_of_removed_folder(folder: &Path, classifier: &mut Classifier, scan: &mut Scan) {
    scan.hidden_folders.insert(folder.into());
    for entry in folder.read_dir().into_iter().flatten().flatten() {
        let (path, is_folder) = (entry.path(), entry.file_type().is_ok_and(|kind| kind.is_dir()));
        match classifier.kind(&path, is_folder) {
            PathClass::Cache(top) => _ = scan.caches.insert(top),
            kind => {
                if is_folder {
                    add_files_of_removed_folder(&path, classifier, scan);
                }
                scan.found.entry(path).or_insert(ScannedPath {
                    metadata: None,
                    is_generated: kind != PathClass::Source,
                });
            }
        }
    }
}
