//! Merges a worktree's changes into the user's files, and lands them together.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsString;
use std::os::unix::ffi::OsStringExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};

use crate::changes::Cause;
use crate::changes::apply::approval::{self, Approved, Item};
use crate::changes::apply::recording;
use crate::changes::apply::step::Step;
use crate::changes::apply::transaction::{self, Operation, Transaction};
use crate::git::{Worktree, objects};
use crate::host::Approval;
use crate::os::disk;
use crate::policy::{Action, Target};
use crate::sandbox::Sandbox;
use crate::text::diff;
use crate::text::display::counted;
use crate::text::endings::same_content;
use crate::tools::{Output, ToolContext};
use crate::tree::{self, Blob, FileDiff, Node, Tree, Version};
use crate::workspace::apply::whole_file;
use crate::workspace::{Change, Edit};

const GIT_LINK_MODE: u32 = 0o120000;

/// The changed files as the worktree began and as it is, by their paths in the user's checkout.
pub(super) struct Changes {
    base: Tree,
    ours: Tree,
    files: Vec<PathBuf>,
    /// The files that cannot be merged, each with the reason.
    refused: BTreeMap<PathBuf, String>,
}

impl Changes {
    pub async fn of(worktree: &Worktree, sandbox: Option<&Sandbox>) -> Result<Self> {
        let (commit, names) = worktree.changes(sandbox).await?;
        let files = names.iter().map(|name| worktree.repository.join(name)).collect();
        let mut changes =
            Self { base: Tree::new(), ours: Tree::new(), files, refused: BTreeMap::new() };
        for name in &names {
            let path = worktree.repository.join(name);
            let read = async {
                let ours = Node::read(&worktree.folder.join(name))?;
                ensure!(
                    !worktree.folder.join(name).join(".git").exists(),
                    "it is a repository of its own"
                );
                let committed =
                    objects::checked_out(&worktree.repository, sandbox, &commit, name).await?;
                anyhow::Ok((committed.map(|(mode, bytes)| committed_node(mode, bytes)), ours))
            };
            match read.await {
                Ok((base, ours)) => {
                    changes.base.extend(base.map(|node| (path.clone(), node)));
                    changes.ours.extend(ours.map(|node| (path, node)));
                }
                Err(error) => _ = changes.refused.insert(path, format!("{error:#}")),
            }
        }
        // Git knows no folders, so those that the worktree has removed are added here.
        let old_folders =
            names.iter().filter(|name| changes.base.contains_key(&worktree.repository.join(name)));
        let old_folders: BTreeSet<&Path> =
            old_folders.flat_map(|name| name.ancestors().skip(1)).collect();
        for name in old_folders.into_iter().filter(|name| !worktree.folder.join(name).is_dir()) {
            let path = worktree.repository.join(name);
            changes
                .base
                .extend(Node::look_at(&path)?.filter(Node::is_folder).map(|node| (path, node)));
        }
        Ok(changes)
    }

    /// The chat is back in the project.
    pub async fn land(mut self, context: &ToolContext) -> Result<Output> {
        let (caller, workspace) = (&context.caller, context.caller.workspace());
        let mut steps = Vec::new();
        for diff in self.merge(context).await {
            let path = diff.path.clone();
            match steps_for(diff, context).await {
                Ok(own) => steps.extend(own),
                Err(error) => _ = self.refused.insert(path, format!("{error:#}")),
            }
        }
        self.confirm_deletions(&mut steps, context).await;
        context.checks.lock().await.before(&Vec::from_iter(&steps), &context.runner, caller).await;
        let asked: BTreeSet<PathBuf> = steps.iter().map(|step| step.paths()[0].into()).collect();
        let items = steps.into_iter().map(|step| Item { tool: caller.tool.clone(), step });
        let approved = approval::approve(&context.ledger, caller, items.collect()).await?;
        let kept: BTreeSet<PathBuf> = approved.iter().map(|it| it.step.paths()[0].into()).collect();
        self.refused.extend(
            asked.difference(&kept).map(|path| (path.clone(), "the user left it out".into())),
        );

        let reviewed = approved.iter().all(|it| it.was_asked);
        let (mut operations, mut lines, mut shown) = (Vec::new(), Vec::new(), String::new());
        for Approved { step, .. } in approved {
            let file = step.as_file_change(&workspace);
            let [old, new] = [file.old_text, file.new_text].map(Option::unwrap_or_default);
            shown += &format!("=== {}\n{}", file.name, diff::unified(&old, &new));
            lines.push(format!("{}.", step.title(&workspace)));
            operations.extend(
                match step {
                    Step::Edit { edit, .. } => Some(Change::Edit(edit)),
                    Step::Put { put, .. } => whole_file::on_disk(put),
                    Step::Move { .. } => None,
                }
                .map(Operation::Change),
            );
        }
        let blocked = transaction::fit_to_folders(&mut operations).blocked;
        ensure!(
            blocked.is_empty(),
            "Nothing was merged: something is in the way of {}",
            workspace.display_all(&blocked)
        );
        let cause = &|_: &Path, _: Option<&Path>| Cause::Tool { reviewed };
        let transaction = Transaction { ledger: &context.ledger, caller, verb: "Merge", cause };
        let outcome = transaction.land_all_or_none(operations).await;
        let landed: Vec<PathBuf> = outcome.landed.iter().map(|it| it.path().into()).collect();
        if let Some((path, why)) = outcome.failed.first() {
            let what = if landed.is_empty() {
                "Nothing".into()
            } else {
                format!("Only {}", workspace.display_all(&landed))
            };
            bail!(
                "{what} was merged, because {} could not be changed: {why}",
                workspace.display(path)
            );
        }
        context.checks.lock().await.note_changed(landed);

        let count = self.files.iter().filter(|path| !self.refused.contains_key(*path)).count();
        let summary = format!("{count} of {}", counted(self.files.len(), "file"));
        lines.insert(0, format!("Merged {summary}."));
        lines.extend(
            self.refused
                .iter()
                .map(|(path, why)| format!("{} was left behind: {why}.", workspace.display(path))),
        );
        lines.extend(outcome.editor_steps);
        let failed = !self.refused.is_empty();
        Ok(Output { failed, diff: Some(shown), ..Output::new(lines.join("\n"), summary) })
    }

    /// What must change in the user's files. A file with a conflict is refused whole.
    async fn merge(&mut self, context: &ToolContext) -> Vec<FileDiff> {
        let (workspace, mut theirs) = (context.caller.workspace(), Tree::new());
        let paths: BTreeSet<PathBuf> = self.base.keys().chain(self.ours.keys()).cloned().collect();
        for path in &paths {
            let current = recording::ensure_current(&context.caller, path).await;
            match current.and_then(|()| workspace.version(path)) {
                Ok(version) => theirs.extend(version.map(|node| (path.clone(), node))),
                Err(error) => _ = self.refused.insert(path.clone(), format!("{error:#}")),
            }
        }
        let merged = tree::merge(&self.base, &self.ours, &theirs);
        let conflicts = merged.conflicts.into_keys();
        self.refused.extend(
            conflicts.map(|path| {
                (path, "the user has changed the same lines, or the whole file".into())
            }),
        );
        let refused: Vec<&Node> =
            self.refused.keys().filter_map(|path| self.ours.get(path)).collect();
        let is_moved_there = |path: &&PathBuf| {
            !self.ours.contains_key(*path)
                && refused.iter().any(|it| it.has_same_content(&self.base[*path]))
        };
        let held_back: Vec<PathBuf> = paths.iter().filter(is_moved_there).cloned().collect();
        self.refused.extend(
            held_back
                .into_iter()
                .map(|path| (path, "it was moved to a file that is left behind".into())),
        );
        let diff = |path: PathBuf| FileDiff {
            before: theirs.get(&path).cloned(),
            after: merged.tree.get(&path).cloned(),
            path,
        };
        let diffs = paths.into_iter().filter(|path| !self.refused.contains_key(path)).map(diff);
        diffs.filter(|diff| diff.before != diff.after).collect()
    }

    async fn confirm_deletions(&mut self, steps: &mut Vec<Step>, context: &ToolContext) {
        let deletes =
            |step: &Step| matches!(step, Step::Put { put, .. } if put.diff.deletes_file());
        let deleted: Vec<PathBuf> =
            steps.iter().filter(|step| deletes(step)).map(|it| it.paths()[0].into()).collect();
        if deleted.is_empty() {
            return;
        }
        let title = format!("Delete {}", context.caller.workspace().display_all(&deleted));
        let names: Vec<String> = deleted.iter().map(|path| path.display().to_string()).collect();
        let request =
            Approval::yes_or_no(title, names.join("\n"), "it was deleted in the worktree");
        if let Err(refusal) = context.caller.confirm(request).await {
            steps.retain(|step| !deletes(step));
            self.refused.extend(deleted.into_iter().map(|path| (path, format!("{refusal:#}"))));
        }
    }
}

/// The file as a checkout makes it. Git stores only whether it can be run.
fn committed_node(git_mode: u32, bytes: Vec<u8>) -> Node {
    if git_mode == GIT_LINK_MODE {
        return Node::Link { target: OsString::from_vec(bytes).into() };
    }
    let checked_out = if git_mode & 0o100 == 0 { disk::USUAL_MODE } else { 0o777 };
    Node::file(Blob::new(bytes), checked_out & !disk::umask())
}

/// Plain text becomes an edit, which the user can review and undo in the editor.
async fn steps_for(diff: FileDiff, context: &ToolContext) -> Result<Vec<Step>> {
    let (caller, FileDiff { path, before, after }) = (&context.caller, &diff);
    let target = Target { named: path.clone(), real: path.clone() };
    let action = Action::Write { target, overwrites: false };
    caller.question_for(&action)?;
    let text =
        |version: &Version| version.as_ref().map(Node::text).transpose().map(Option::flatten);
    let (old_text, new_text) = (text(before)?, text(after)?);
    let is_edit = |new: &String| {
        let saved =
            Node::from_text(before, &Edit::towards(path.clone(), old_text.clone(), new).after());
        old_text.as_ref().map_or(before.is_none(), |old| !same_content(old, new))
            && path.ancestors().all(|above| !above.is_file() || above == path)
            && saved.is_ok_and(|saved| Some(saved) == *after)
    };
    if let Some(new_text) = new_text.filter(is_edit) {
        let base = recording::text_for_edit(caller, path).await?;
        ensure!(
            same_content(
                base.as_deref().unwrap_or_default(),
                old_text.as_deref().unwrap_or_default()
            ),
            "it is being changed"
        );
        return Ok(vec![Step::Edit { edit: Edit::towards(path.clone(), base, &new_text), action }]);
    }
    let changes =
        whole_file::through_buffer_if_open(&caller.workspace(), diff.clone().into(), path)?;
    let step = |change| {
        anyhow::Ok(match change {
            Change::Edit(edit) => Step::Edit { edit, action: action.clone() },
            Change::Put(put) => Step::put(put),
            Change::SetMode { path, mode } => {
                let node = before.clone().context("it has been deleted")?;
                Step::put(
                    FileDiff {
                        path,
                        before: Some(node.clone()),
                        after: Some(node.with_mode(mode)),
                    }
                    .into(),
                )
            }
        })
    };
    changes.into_iter().map(step).collect()
}
