//! Takes out of a revert's plan what the user does not confirm, and what would not be safe.

use std::collections::{BTreeSet, HashSet};
use std::path::{Path, PathBuf};

use super::plan::Plan;
use super::target::Target;
use crate::changes::apply::transaction::{self, Operation};
use crate::host::Approval;
use crate::permissions::Caller;
use crate::text::display::counted;
use crate::tree::classify::git_folder_of;
use crate::tree::{FileDiff, Node};
use crate::workspace::{Change, Workspace};

const MAX_LISTED_FILES: usize = 200;

/// Asks once about the files that would be deleted, and the `unproven` ones, which may hold someone
/// else's work. With nobody to ask it goes ahead, because `/redo` brings all of it back.
pub async fn confirm(plan: &mut Plan, caller: &Caller, unproven: impl Fn(&Path) -> bool) {
    let workspace = caller.workspace();
    let is_doubtful =
        |operation: &Operation| operation.deletes_file() || unproven(operation.path());
    let mut files: Vec<&Operation> =
        plan.operations.iter().filter(|it| is_doubtful(it) && !it.is_about_folder()).collect();
    files.dedup_by_key(|operation| operation.path());
    if files.is_empty()
        || !caller.can_answer
        || caller.ask(question(plan, &workspace, &files, &unproven)).await.is_yes()
    {
        return;
    }
    for operation in plan.operations.extract_if(.., |operation| is_doubtful(operation)) {
        let why = match operation.deletes_file() {
            true => "the turn created it, and deleting it was not confirmed",
            false => "reverting it was not confirmed",
        };
        let line = format!("{}: {why}", workspace.display(operation.path()));
        plan.staying.push((operation.path().to_owned(), line));
    }
    plan.staying.dedup();
}

/// Takes out what the folders on disk have no place for. If a file's old content cannot come back,
/// the files that may now hold it are not deleted.
pub fn keep_only_copies(plan: &mut Plan, workspace: &Workspace, targets: &[Target]) {
    // The folders that stay are found again once nothing more leaves the plan.
    let blocked = transaction::fit_to_folders(&mut plan.operations.clone()).blocked;
    let blocked: HashSet<PathBuf> = blocked.into_iter().collect();
    plan.operations.retain(|operation| !blocked.contains(operation.path()));
    for target in targets.iter().filter(|target| blocked.contains(&target.path)) {
        plan.refuse(workspace, &target.path, "another file or folder is in its way");
    }

    keep_used_repositories(plan, workspace, targets);

    let lost: HashSet<&PathBuf> = plan.lost.iter().collect();
    let staying: HashSet<&PathBuf> = plan.staying.iter().map(|(path, _)| path).collect();
    let size = |node: &Option<Node>| node.as_ref().map_or(0, Node::size);
    let (mut may_be_anywhere, mut lost_sizes) = (false, HashSet::new());
    for Target { path, entry, .. } in targets.iter().filter(|it| !it.entry.is_folder()) {
        if lost.contains(path) {
            may_be_anywhere |= size(&entry.after) < size(&entry.before);
            lost_sizes.insert(size(&entry.before));
        } else if staying.contains(path) {
            may_be_anywhere |= entry.deleted && !entry.created;
        }
    }
    let may_hold_it = |operation: &mut Operation| {
        operation.put().is_some_and(|put| {
            may_be_anywhere && put.diff.deletes_file()
                || lost_sizes.contains(&size(&put.diff.before))
        })
    };
    for operation in Vec::from_iter(plan.operations.extract_if(.., may_hold_it)) {
        let why = "another file could not be restored, and this may be its only copy";
        plan.refuse(workspace, operation.path(), why);
    }
}

/// Part of a `.git` is worth nothing, so one that somebody has used since the turn stays whole. So
/// do its files, if the turn made their folder too.
fn keep_used_repositories(plan: &mut Plan, workspace: &Workspace, targets: &[Target]) {
    let mut fitted = plan.operations.clone();
    fitted.retain(|operation| git_folder_of(operation.path()).is_some());
    let kept_folders = transaction::fit_to_folders(&mut fitted).kept_folders;
    let staying = plan.staying.iter().map(|(path, _)| path).chain(&kept_folders);
    let git_folders: BTreeSet<&Path> = staying.filter_map(|path| git_folder_of(path)).collect();
    let is_new = |folder: &&Path| targets.iter().any(|it| it.path == **folder && it.entry.created);
    let whole =
        |git_folder: &Path| git_folder.parent().filter(is_new).unwrap_or(git_folder).to_owned();
    let used: BTreeSet<PathBuf> =
        git_folders.into_iter().filter(|it| it.exists()).map(whole).collect();
    let is_in_used = |path: &Path| used.iter().any(|folder| path.starts_with(folder));
    let dropped = Vec::from_iter(plan.operations.extract_if(.., |it| it.paths().any(is_in_used)));
    // A file that would have moved back out of there comes back as it was instead.
    let old_names = dropped.iter().map(Operation::path).filter(|path| !is_in_used(path));
    let old_names: HashSet<&Path> = old_names.collect();
    for Target { path, entry, .. } in targets.iter().filter(|it| old_names.contains(&*it.path)) {
        let diff = FileDiff {
            path: path.clone(),
            before: None,
            after: entry.deleted_file().ok().flatten(),
        };
        plan.operations.push(Operation::Change(Change::Put(diff.into())));
    }
    plan.staying.retain(|(path, _)| !is_in_used(path));
    for folder in &used {
        plan.refuse(workspace, folder, "that repository has been used since, so it stays whole");
    }
}

fn question(
    plan: &Plan,
    workspace: &Workspace,
    doubtful: &[&Operation],
    unproven: impl Fn(&Path) -> bool,
) -> Approval {
    let paths = doubtful.iter().map(|operation| operation.path().to_owned());
    let (by_commands, created): (Vec<_>, Vec<_>) = paths.partition(|path| unproven(path));
    let names = workspace.display_all(&created);
    if by_commands.is_empty() {
        // Where a file is moved back, the deletion alone would look like a loss.
        let restored =
            plan.operations.iter().filter(|it| verb(it) == RESTORE && !it.is_about_folder());
        let listed: Vec<&Operation> = restored.chain(doubtful.iter().copied()).collect();
        let reason = match created.len() {
            _ if listed.len() > created.len() => "the agent created or moved what is deleted here",
            1 => "the agent created it",
            _ => "the agent created them",
        };
        let request =
            Approval::yes_or_no(format!("Delete {names}"), list(workspace, &listed), reason);
        let path = created.into_iter().next().filter(|path| path.to_str().is_some());
        return Approval { path, ..request };
    }
    let count = counted(by_commands.len(), "file");
    let others = if created.is_empty() { String::new() } else { format!(", and delete {names}") };
    Approval::yes_or_no(
        format!("Revert {count} that changed while commands ran{others}"),
        list(workspace, doubtful),
        "whatever else changed them meanwhile goes too, until `/redo`; if you reject, these files \
         stay as they are",
    )
}

const RESTORE: &str = "restore";

fn verb(operation: &Operation) -> &'static str {
    match operation.put() {
        Some(put) if put.diff.after.is_none() => "delete",
        Some(put) if put.diff.before.is_none() => RESTORE,
        _ => "revert",
    }
}

fn list(workspace: &Workspace, operations: &[&Operation]) -> String {
    let line = |it: &&Operation| format!("{} {}", verb(it), workspace.display(it.path()));
    let mut lines: Vec<String> = operations.iter().take(MAX_LISTED_FILES).map(line).collect();
    if operations.len() > lines.len() {
        lines.push(format!("and {} more", operations.len() - lines.len()));
    }
    lines.join("\n")
}
