//! Whether the commands that ran in a draft still say anything about its files as they are now.

use std::path::{Path, PathBuf};

use jiff::Timestamp;

use super::state::{Draft, MadeBy};
use crate::host::CommandResult;
use crate::os::disk;
use crate::text::display::one_line;
use crate::tree::{Node, classify};
use crate::workspace::{Revision, Workspace};

pub(super) const MAX_COMMAND_BYTES: usize = 160;

/// The latest run of each command, with whatever the user has typed by now. `saved` are the files
/// that have been written on disk since.
pub(super) fn results(
    draft: &Draft,
    workspace: &Workspace,
    saved: &[PathBuf],
) -> Vec<CommandResult> {
    let (mut log, roots) = (draft.log(), workspace.roots());
    let open = workspace.documents.paths().into_iter().filter(|path| is_in_project(path, &roots));
    let suspects = saved.iter().cloned().chain(open);
    if let Some(path) = log.has_current_runs().then(|| first_change(draft, suspects)).flatten() {
        log.outdate(&before_change(&path, workspace));
    }
    overlapping(draft).first().inspect(|path| log.outdate(&before_change(path, workspace)));
    let results = log.runs.into_iter().map(|run| CommandResult {
        command: one_line(&run.line, MAX_COMMAND_BYTES),
        outcome: run.outcome,
        ok: run.ok,
        outdated: run.outdated,
    });
    results.collect()
}

/// The first file that no longer reads as it did for the latest runs. `suspects` are the files
/// outside the draft that may have changed. What a build writes does not count.
pub(super) fn first_change(
    draft: &Draft,
    suspects: impl IntoIterator<Item = PathBuf>,
) -> Option<PathBuf> {
    let at_run = draft.log().files_at_run;
    let is_source = |path: &PathBuf| {
        draft.entry(path).is_some_and(|it| it.made_by != MadeBy::Build && !it.is_about_folder())
    };
    let drafted =
        draft.paths().into_iter().filter(is_source).filter(|path| path.to_str().is_some());
    at_run.files.keys().cloned().chain(drafted).chain(suspects).find(|path| {
        let now = || Some(draft.source(path).ok()?.filter(|node| !Node::is_folder(node)));
        match at_run.files.get(path) {
            Some(seen) => now().as_ref() != Some(seen),
            // Most open files are as they were, and need not be read.
            None if matches!(draft.revision(path), Revision::Disk(_)) => {
                disk::stamp(path).is_some_and(|stamp| stamp.changed_at() > at_run.at)
            }
            None => !now().is_some_and(|now| at_run.had_on_disk(path, &now)),
        }
    })
}

pub(super) fn before_change(path: &Path, workspace: &Workspace) -> String {
    format!("before a change to {}", one_line(&workspace.display(path), MAX_COMMAND_BYTES))
}

/// The files in which the user and the draft have changed the same lines, by the user's names.
pub(super) fn overlapping(draft: &Draft) -> Vec<PathBuf> {
    let changes = draft.changes().into_iter().filter(|(_, entry)| entry.overlaps);
    changes.map(|(path, entry)| entry.moved_from.unwrap_or(path)).collect()
}

/// The source files on disk that have been written since the draft's latest command began.
pub(super) async fn saved_since_runs(draft: &Draft, workspace: &Workspace) -> Vec<PathBuf> {
    let (log, roots) = (draft.log(), workspace.roots());
    if !log.has_current_runs() {
        return Vec::new();
    }
    let walk = move || {
        let is_later =
            |(_, stamp): &(PathBuf, disk::Stamp)| stamp.changed_at() > log.files_at_run.at;
        let later = sources_on_disk(&roots).filter(is_later).map(|(path, _)| path);
        later.filter(|path| !classify::is_compiled(path)).collect()
    };
    tokio::task::spawn_blocking(walk).await.unwrap_or_default()
}

/// The modification time of the project's oldest source file.
pub(super) fn oldest_source_time(roots: &[PathBuf]) -> Option<Timestamp> {
    sources_on_disk(roots).map(|(_, stamp)| stamp.modified_at()).min()
}

fn sources_on_disk(roots: &[PathBuf]) -> impl Iterator<Item = (PathBuf, disk::Stamp)> {
    let mut walk = ignore::WalkBuilder::from_iter(roots);
    walk.hidden(false).ignore(false).require_git(false).filter_entry(|entry| {
        let is_folder = entry.file_type().is_some_and(|kind| kind.is_dir());
        !(is_private_name(entry.file_name())
            || classify::is_usually_ignored(entry.path())
            || is_folder && classify::is_cache_folder(entry.path(), Path::exists))
    });
    let files =
        walk.build().flatten().filter(|entry| entry.file_type().is_some_and(|it| it.is_file()));
    files.filter_map(|entry| disk::stamp(entry.path()).map(|stamp| (entry.into_path(), stamp)))
}

/// Whether a buffer of this file could matter to a command.
pub(super) fn is_in_project(path: &Path, roots: &[PathBuf]) -> bool {
    let below = roots.iter().find_map(|root| path.strip_prefix(root).ok());
    below.is_some_and(|below| !below.iter().any(is_private_name))
}

fn is_private_name(name: &std::ffi::OsStr) -> bool {
    name == ".git" || name == ".bufmate"
}
