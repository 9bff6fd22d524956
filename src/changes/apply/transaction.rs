//! Lands many changes together, for an accept or a revert. Their order keeps every file's content
//! somewhere at all times: what is written comes first, and what is deleted last.

use std::collections::{BTreeSet, HashSet};
use std::path::{Path, PathBuf};

use anyhow::{Result, bail};

use super::buffer_reload;
use super::recording::{self, ApplyOptions};
use crate::changes::ledger::Ledger;
use crate::changes::ledger::pending_change::Cause;
use crate::changes::ledger::running_command::StagedFiles;
use crate::log::LogError;
use crate::os::{self, disk};
use crate::permissions::Caller;
use crate::tree::classify::GitIgnoreRules;
use crate::tree::{self, FileDiff, Node, Tree, classify};
use crate::workspace::apply::whole_file;
use crate::workspace::{Change, Edit, Landed, Move, Mover, Put, Transition};

#[derive(Clone)]
pub enum Operation {
    Change(Change),
    Move(Move),
}

impl Operation {
    /// The path that the operation changes. For a move, this is the new name.
    pub fn path(&self) -> &Path {
        match self {
            Self::Change(change) => change.path(),
            Self::Move(file) => &file.to,
        }
    }

    /// Its path, and for a move the old name too.
    pub fn paths(&self) -> impl Iterator<Item = &Path> {
        let old_name = if let Self::Move(file) = self { Some(&*file.from) } else { None };
        old_name.into_iter().chain([self.path()])
    }

    pub fn put(&self) -> Option<&Put> {
        if let Self::Change(Change::Put(put)) = self { Some(put) } else { None }
    }

    pub fn deletes_file(&self) -> bool {
        matches!(self, Self::Change(change) if change.deletes_file())
    }

    /// Only what a build made is given another time than the present.
    pub fn is_generated(&self) -> bool {
        self.put().is_some_and(|put| put.modified.is_some())
    }

    pub fn is_about_folder(&self) -> bool {
        self.put().is_some_and(|put| put.diff.is_about_folder())
    }
}

/// What `fit_to_folders` has taken out of a list.
#[derive(Default)]
pub struct SkippedPaths {
    /// Paths that would have to be a file and a folder at once, with all that was meant for them.
    pub blocked: Vec<PathBuf>,
    /// Folders that are not removed, because they hold something else.
    pub kept_folders: Vec<PathBuf>,
}

/// Merges the operations with what else is in and above their folders on disk.
pub fn fit_to_folders(operations: &mut Vec<Operation>) -> SkippedPaths {
    let (mut base, mut ours) = (Tree::new(), Tree::new());
    let any_file = || Node::Unstored { size: 0, modified: Default::default(), mode: 0 };
    for operation in operations.iter() {
        match operation {
            Operation::Change(Change::Put(Put {
                diff: FileDiff { path, before, after }, ..
            })) => {
                base.extend(before.clone().map(|node| (path.clone(), node)));
                ours.extend(after.clone().map(|node| (path.clone(), node)));
            }
            Operation::Move(Move { from, to }) => {
                base.insert(from.clone(), any_file());
                ours.insert(to.clone(), any_file());
            }
            Operation::Change(_) => {}
        }
    }
    let removed = base
        .iter()
        .filter(|(path, node)| node.is_folder() && !ours.get(*path).is_some_and(Node::is_folder));
    let inside = removed.flat_map(|(folder, _)| folder.read_dir().into_iter().flatten().flatten());
    let inside =
        inside.map(|entry| entry.path()).filter(|path| !classify::is_disposable_cache(path));
    let above: BTreeSet<&Path> = ours.keys().flat_map(|path| path.ancestors().skip(1)).collect();
    let above =
        above.into_iter().filter(|path| path.symlink_metadata().is_ok_and(|it| !it.is_dir()));
    let others = inside.chain(above.map(Path::to_owned));
    let mut theirs = base.clone();
    theirs.extend(
        others
            .filter(|path| !base.contains_key(path) && !ours.contains_key(path))
            .map(|path| (path, any_file())),
    );

    let merged = tree::merge(&base, &ours, &theirs);
    let mut misfits = SkippedPaths::default();
    operations.retain(|operation| {
        let path = operation.path();
        if path.ancestors().any(|above| merged.conflicts.contains_key(above)) {
            misfits.blocked.push(path.into());
            return false;
        }
        let is_kept = operation.put().is_some_and(|put| put.diff.after.is_none())
            && merged.tree.contains_key(path);
        misfits.kept_folders.extend(is_kept.then(|| path.to_owned()));
        !is_kept
    });
    misfits.kept_folders.sort();
    misfits.kept_folders.dedup_by(|inner, outer| inner.starts_with(outer));
    misfits
}

pub struct Transaction<'a> {
    pub ledger: &'a Ledger,
    pub caller: &'a Caller,
    /// Begins the name of each undo step, such as `Revert`.
    pub verb: &'a str,
    /// Why a path changes. For the new name of a move, it is also given the old one.
    pub cause: &'a (dyn Fn(&Path, Option<&Path>) -> Cause + Sync),
}

#[derive(Default)]
pub struct Outcome {
    pub landed: Vec<Operation>,
    /// Each with the reason.
    pub failed: Vec<(PathBuf, String)>,
    /// What is left for the user to do in the editor.
    pub editor_steps: Vec<String>,
}

impl Transaction<'_> {
    /// Lands as many as it can. Once something could not be written, no more files are deleted.
    pub async fn land_each(&self, operations: Vec<Operation>) -> Outcome {
        let (operations, mut outcome) = (in_order(operations), Outcome::default());
        let open = self.ledger.begin_transaction();
        self.note_staging(&operations);
        let mut has_failed_write = false;
        for operation in operations {
            let landed = match has_failed_write && operation.deletes_file() {
                true => {
                    Err("another file could not be restored, and this may be its only copy".into())
                }
                false => self.land_unless_stopped(&operation).await,
            };
            match landed {
                Ok(_) => outcome.landed.push(operation),
                Err(why) => {
                    has_failed_write |= operation.put().is_none_or(|put| put.diff.after.is_some());
                    outcome.failed.push((operation.path().into(), why));
                }
            }
        }
        self.finish(&mut outcome).await;
        drop(open);
        outcome
    }

    /// Lands all of them, or takes back what has landed when one fails. Then `landed` holds only
    /// what could not be taken back.
    pub async fn land_all_or_none(&self, operations: Vec<Operation>) -> Outcome {
        let (mut operations, mut outcome) = (in_order(operations), Outcome::default());
        let open = self.ledger.begin_transaction();
        self.note_staging(&operations);
        let mut inverses = Vec::new();
        let mut failure = operations.iter_mut().find_map(|operation| {
            let staged = self.stage(operation);
            Some((operation.path().to_owned(), format!("{:#}", staged.err()?)))
        });
        for operation in operations {
            if failure.is_some() {
                break;
            }
            match self.land_unless_stopped(&operation).await {
                Ok(transition) => {
                    inverses.push(inverse(&operation, transition));
                    outcome.landed.push(operation);
                }
                Err(why) => failure = Some((operation.path().into(), why)),
            }
        }
        if let Some(failure) = failure {
            outcome.failed.push(failure);
            self.roll_back(&mut outcome, inverses).await;
        }
        self.finish(&mut outcome).await;
        drop(open);
        outcome
    }

    /// Uses up all the space that the operation needs, in the project and in the ledger.
    fn stage(&self, operation: &mut Operation) -> Result<()> {
        let Operation::Change(Change::Put(put)) = operation else { return Ok(()) };
        let store = recording::store_of(self.caller);
        store.keep(&mut put.diff.after)?;
        store.keep(&mut put.diff.before)?;
        whole_file::stage(put, whole_file::staging_folder(&put.diff.path))
    }

    async fn roll_back(&self, outcome: &mut Outcome, inverses: Vec<Operation>) {
        let mut taken_back = Vec::new();
        for inverse in inverses.into_iter().rev() {
            if self.land(&inverse, false).await.or_log("cannot take a change back").is_none() {
                break;
            }
            taken_back.extend(outcome.landed.pop());
        }
        let workspace = self.caller.workspace();
        outcome.editor_steps =
            buffer_reload::update_buffers(&workspace, &written(&taken_back)).await;
        self.ledger.update(&self.caller.chat_id, |chat_ledger| {
            let files =
                chat_ledger.turn(&self.caller.turn_id).into_iter().flat_map(|turn| &turn.files);
            let spent: HashSet<PathBuf> =
                files.filter(|(_, entry)| entry.is_spent()).map(|(path, _)| path.clone()).collect();
            chat_ledger.remove_entries(|turn_id, path| {
                *turn_id == self.caller.turn_id && spent.contains(path)
            });
            chat_ledger.prune();
        });
    }

    async fn land_unless_stopped(
        &self,
        operation: &Operation,
    ) -> Result<Option<Transition>, String> {
        // Writing to the disk never waits, and other tasks must still get their turn.
        tokio::task::yield_now().await;
        if self.caller.cancel.is_cancelled() {
            return Err("it was stopped".to_owned());
        }
        match self.caller.cancel.run_until_cancelled(self.land(operation, true)).await {
            Some(landed) => landed.map_err(|error| format!("{error:#}")),
            None => Err("it was stopped on its way, and may still land".to_owned()),
        }
    }

    /// A move has no single transition.
    async fn land(&self, operation: &Operation, needs_copy: bool) -> Result<Option<Transition>> {
        let (Self { ledger, caller, verb, cause }, path) = (self, operation.path());
        let workspace = caller.workspace();
        match operation {
            Operation::Change(change) => {
                let label = &format!("bufmate: {verb} {}", workspace.display(path));
                let options = ApplyOptions::new(cause(path, None), label);
                let options = ApplyOptions { prefers_editor: false, needs_copy, ..options };
                match recording::land(ledger, caller, change, options).await? {
                    Landed::Applied(transition) => Ok(Some(transition)),
                    other => bail!(other.describe()),
                }
            }
            Operation::Move(file) => {
                let is_open = workspace.documents.is_open(&file.from);
                let mover = if is_open { Mover::Editor } else { Mover::Bufmate };
                let causes = [cause(path, Some(&file.from)), cause(&file.from, None)];
                recording::land_move(ledger, caller, file, mover, causes).await?;
                // Builds must see a source as new. An editor would take a new time for somebody
                // else's change, and a large file is recognised by its time.
                let is_small = path
                    .symlink_metadata()
                    .is_ok_and(|it| it.is_file() && it.len() <= tree::MAX_COPY_BYTES);
                let is_generated = || {
                    classify::is_compiled(path)
                        || GitIgnoreRules::on_disk(&workspace.roots()).ignores(path, false)
                };
                if is_small && !is_open && !is_generated() {
                    disk::touch(path).or_log("cannot give a moved file a new time");
                }
                Ok(None)
            }
        }
    }

    /// Stores where temporary files may be, so that the next process can remove them after a crash.
    fn note_staging(&self, operations: &[Operation]) {
        let written =
            operations.iter().filter_map(Operation::put).filter(|put| put.diff.after.is_some());
        let above = written.flat_map(|put| put.diff.path.ancestors().skip(1));
        let folders: BTreeSet<PathBuf> =
            above.filter(|it| it.to_str().is_some()).map(Into::into).collect();
        if !folders.is_empty() {
            let staged = StagedFiles { process: os::process_mark().into(), folders };
            self.ledger.update(&self.caller.chat_id, |it| it.set_staged(Some(staged)));
        }
    }

    async fn finish(&self, outcome: &mut Outcome) {
        self.ledger.update(&self.caller.chat_id, |chat_ledger| chat_ledger.set_staged(None));
        let (workspace, written) = (self.caller.workspace(), written(&outcome.landed));
        outcome.editor_steps.extend(buffer_reload::update_buffers(&workspace, &written).await);
    }
}

/// The paths at which the operations change the disk beneath any buffer.
fn written(operations: &[Operation]) -> Vec<PathBuf> {
    let path = |operation: &Operation| match operation {
        Operation::Change(Change::Put(put)) => Some(put.diff.path.clone()),
        Operation::Move(file) => Some(file.from.clone()),
        Operation::Change(Change::Edit(_) | Change::SetMode { .. }) => None,
    };
    operations.iter().filter_map(path).collect()
}

fn inverse(operation: &Operation, transition: Option<Transition>) -> Operation {
    let Transition { before, after, nodes, modified_before, .. } = transition.unwrap_or_default();
    let path = operation.path().to_owned();
    Operation::Change(match operation {
        Operation::Move(Move { from, .. }) => {
            return Operation::Move(Move { from: path, to: from.clone() });
        }
        Operation::Change(Change::Edit(_)) if before.is_none() => {
            let created = Node::from_text(&None, after.as_deref().unwrap_or_default()).ok();
            Change::Put(FileDiff { path, before: created, after: None }.into())
        }
        Operation::Change(Change::Edit(_)) => Change::Edit(Edit::towards(
            path,
            after.as_deref().map(Into::into),
            before.as_deref().unwrap_or_default(),
        )),
        Operation::Change(Change::SetMode { mode, .. }) => {
            let earlier = nodes.and_then(|[before, _]| before?.mode());
            Change::SetMode { path, mode: earlier.unwrap_or(*mode) }
        }
        Operation::Change(Change::Put(put)) => {
            let diff =
                FileDiff { path, before: put.diff.after.clone(), after: put.diff.before.clone() };
            let modified = modified_before.map(disk::system_time);
            Change::Put(Put { modified, keeps_hard_links: put.keeps_hard_links, ..diff.into() })
        }
    })
}

#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Phase {
    /// An editor is the likeliest to fail, so it goes first.
    Buffers,
    /// Outermost first.
    Folders(usize),
    Moves,
    /// What is inside a folder that becomes a file, innermost first.
    Clearing(isize),
    Writes,
    /// Innermost first.
    Deletions(isize),
    /// Nothing could be written to such a folder afterwards.
    ReadOnlyFolders(isize),
}

/// Operations of one phase keep their order, and with it the order of the files' new times.
fn in_order(mut operations: Vec<Operation>) -> Vec<Operation> {
    let moved: HashSet<PathBuf> = operations
        .iter()
        .filter(|it| matches!(it, Operation::Move(_)))
        .map(|it| it.path().into())
        .collect();
    let puts = operations.iter().filter_map(Operation::put);
    let replaced = puts.filter(|put| {
        put.diff.before.as_ref().is_some_and(Node::is_folder) && !put.diff.is_about_folder()
    });
    let replaced: HashSet<PathBuf> = replaced.map(|put| put.diff.path.clone()).collect();
    operations.sort_by_cached_key(|operation| {
        let path = operation.path();
        let depth = path.iter().count();
        let for_folder = |mode: u32| match mode & 0o700 == 0o700 {
            true => Phase::Folders(depth),
            false => Phase::ReadOnlyFolders(-(depth as isize)),
        };
        match operation {
            Operation::Move(_) => Phase::Moves,
            Operation::Change(Change::Edit(_)) if !moved.contains(path) => Phase::Buffers,
            Operation::Change(Change::SetMode { mode, .. }) if path.is_dir() => for_folder(*mode),
            Operation::Change(Change::Put(put)) => match &put.diff.after {
                Some(Node::Folder { .. }) if !put.diff.is_about_folder() => Phase::Folders(depth),
                Some(Node::Folder { mode }) => for_folder(*mode),
                Some(_) => Phase::Writes,
                None if path.ancestors().any(|it| replaced.contains(it)) => {
                    Phase::Clearing(-(depth as isize))
                }
                None => Phase::Deletions(-(depth as isize)),
            },
            Operation::Change(_) => Phase::Writes,
        }
    });
    operations
}
