//! Works out the operations that take a turn's changes out, and leave everyone else's in.

use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};

use super::moves;
use super::target::Target;
use crate::changes::apply::recording;
use crate::changes::apply::transaction::Operation;
use crate::changes::ledger::Ledger;
use crate::changes::ledger::file_record::FileRecord;
use crate::host::{Approval, ApprovalKind};
use crate::os::disk;
use crate::permissions::Caller;
use crate::text::display::counted;
use crate::text::endings::{first_lone_cr, lone_cr_to_lf, same_content};
use crate::text::tracked::Hunk;
use crate::text::{diff, edits};
use crate::tree::{self, Node, Version, merge_file, reads_alike};
use crate::workspace::apply::{landing, whole_file};
use crate::workspace::{Change, DiskState, Edit, Move, Workspace};

/// In a revert of up to this many files, the closed ones are opened, so that the editor can undo it.
const MAX_OPENED_FILES: usize = 20;

#[derive(Clone, Copy, Default)]
pub enum Direction {
    #[default]
    Revert,
    Redo,
}

impl Direction {
    pub fn done(self) -> &'static str {
        ["reverted", "redone"][self as usize]
    }
}

#[derive(Default)]
pub struct Plan {
    pub direction: Direction,
    pub operations: Vec<Operation>,
    /// The hunks that each file's operations take out.
    pub hunks: HashMap<PathBuf, Vec<usize>>,
    /// The files that keep some of the turn's work, each with a line for the report.
    pub staying: Vec<(PathBuf, String)>,
    /// The files of which no copy was made before a command changed them.
    pub lost: Vec<PathBuf>,
    /// The diffs of changes that hold the user's work: those left in, and those that they let go.
    mixed: Vec<(PathBuf, String)>,
    allowed: Vec<(PathBuf, String)>,
}

impl Plan {
    /// Asks once about the hunks in which the user has typed.
    pub async fn new(
        ledger: &Ledger,
        caller: &Caller,
        targets: &[Target],
        direction: Direction,
    ) -> Self {
        let mut plan = Self { direction, ..Self::default() }.with(ledger, caller, targets).await;
        let mixed = std::mem::take(&mut plan.mixed);
        if mixed.is_empty()
            || !caller.ask(question_about_typing(&caller.workspace(), &mixed)).await.is_yes()
        {
            return plan;
        }
        Self { direction, allowed: mixed, ..Self::default() }.with(ledger, caller, targets).await
    }

    async fn with(mut self, ledger: &Ledger, caller: &Caller, targets: &[Target]) -> Self {
        let workspace = caller.workspace();
        let files = targets.iter().filter(|target| !target.entry.is_folder());
        let may_open = files.count() <= MAX_OPENED_FILES;
        let moved = self.add_moves(ledger, &workspace, targets);
        for target in targets.iter().filter(|target| !moved.contains(&*target.path)) {
            if let Err(error) = self.add(caller, target, may_open).await {
                self.refuse(&workspace, &target.path, &format!("{error:#}"));
            }
        }
        self
    }

    /// A moved file goes back with what the user has typed in it since. Returns both names of each.
    fn add_moves<'a>(
        &mut self,
        ledger: &Ledger,
        workspace: &Workspace,
        targets: &'a [Target],
    ) -> HashSet<&'a Path> {
        let mut moved = HashSet::new();
        let mut over_others = Vec::new();
        for (here, gone) in moves::find(workspace, targets) {
            if !here.entry.created || !gone.entry.deleted {
                over_others.push((here, gone));
                continue;
            }
            let is_move = !here.entry.deleted
                && !moved.contains(&*gone.path)
                && (here.path.exists() && gone.path.symlink_metadata().is_err())
                && !workspace.documents.is_outdated(&here.path)
                && !workspace.documents.is_open(&gone.path);
            if is_move && self.add_move(ledger, workspace, here, gone).is_ok() {
                moved.extend([&*gone.path, &*here.path]);
            }
        }
        over_others.retain(|(here, source)| {
            !moved.contains(&*here.path) && !moved.contains(&*source.path)
        });
        if let Ok(changes) = moves::back_over_others(workspace, &over_others) {
            self.push(changes);
            for Target { path, entry, .. } in over_others.into_iter().flat_map(<[_; 2]>::from) {
                self.hunks.insert(path.clone(), entry.tracked.ids().collect());
                moved.insert(path);
            }
        }
        moved
    }

    fn add_move(
        &mut self,
        ledger: &Ledger,
        workspace: &Workspace,
        here: &Target,
        gone: &Target,
    ) -> Result<()> {
        let (left, original) = (here.entry.left_by_turn()?, gone.entry.deleted_file()?);
        let now = current_version(workspace, &here.path, &left)?.context("it has gone")?;
        let merged = merge_file(&left, &original, &Some(now.clone()));
        let restored =
            merged.version.filter(|_| merged.conflict.is_none()).context("it has changed")?;
        let (from, to) = (here.path.clone(), gone.path.clone());
        // The agent's unsaved edits are followed under a file's name, so those go to the disk.
        if restored.has_same_content(&now) && ledger.unsaved_file(&from).is_none() {
            self.operations.push(Operation::Move(Move { from, to: to.clone() }));
            let mode = restored.mode().filter(|mode| now.mode() != Some(*mode));
            self.push(mode.map(|mode| Change::SetMode { path: to, mode }));
        } else {
            ensure!(!restored.is_unstored(), "no copy of it was kept");
            self.push([gone.put(None, Some(restored)), here.put(Some(now), None)].map(Change::Put));
        }
        for Target { path, entry, .. } in [here, gone] {
            self.hunks.insert(path.clone(), entry.tracked.ids().collect());
        }
        Ok(())
    }

    async fn add(&mut self, caller: &Caller, target: &Target, may_open: bool) -> Result<()> {
        let (Target { path, entry, .. }, workspace) = (target, caller.workspace());
        if entry.only_changes_mode() {
            let current = Node::look_at(path)?.and_then(|node| node.mode());
            let mode =
                current.map(|mode| entry.reverted_mode(mode)).filter(|it| current != Some(*it));
            self.push(mode.map(|mode| Change::SetMode { path: path.clone(), mode }));
            return Ok(());
        }
        if entry.before.as_ref().is_some_and(Node::is_unstored) && !entry.follows_text {
            self.lost.push(path.clone());
            return Ok(());
        }
        workspace.try_reload(path).await;
        if entry.follows_text {
            if self.add_conversion(&workspace, target)? {
                return Ok(());
            }
            return self.add_text(caller, target, may_open).await;
        }

        landing::ensure_reported(&workspace, path)?;
        let current = current_version(&workspace, path, &entry.after)?;
        // Even `git status` rewrites the index, and that is no work of the user's.
        let left =
            if entry.created && path.ends_with(".git/index") { &current } else { &entry.after };
        let merged = merge_file(left, &entry.before, &current);
        let mut as_text = entry.clone();
        if merged.conflict.is_some() {
            ensure!(current.is_some(), "it has been deleted since");
            ensure!(!entry.deleted, "another file has taken its place");
            ensure!(as_text.follow_text(), "it has been changed since");
            let target = Target { path: path.clone(), entry: as_text, hunks: None };
            return self.add_text(caller, &target, may_open).await;
        }
        if merged.version == current || !self.may_take_out_mixed(&workspace, target, &current) {
            return Ok(());
        }
        // What a revert replaces is kept for `/redo`, so that it never deletes the only copy.
        let current = match current {
            Some(Node::Unstored { size, .. }) if size > tree::MAX_TOTAL_COPY_BYTES => {
                bail!("it is too large to keep a copy of, so change or delete it yourself")
            }
            Some(Node::Unstored { .. }) => workspace.version(path)?,
            current => current,
        };
        self.push(whole_file::through_buffer_if_open(
            &workspace,
            target.put(current, merged.version),
            path,
        )?);
        Ok(())
    }

    /// A command that converted the encoding or line endings has changed every line, so its work is
    /// merged out as a whole. Returns `false` if that does not apply, or meets the user's changes.
    fn add_conversion(&mut self, workspace: &Workspace, target: &Target) -> Result<bool> {
        let Target { path, entry, hunks } = target;
        let Some(original) = entry.before_conversion().filter(|_| hunks.is_none()) else {
            return Ok(false);
        };
        landing::ensure_reported(workspace, path)?;
        let current = workspace.version(path)?;
        let merged = merge_file(&entry.left_by_turn()?, &Some(original), &current);
        if merged.conflict.is_some() || merged.version == current {
            return Ok(false);
        }
        self.hunks.insert(path.clone(), entry.tracked.ids().collect());
        let put = target.put(current, merged.version);
        self.push(whole_file::through_buffer_if_open(workspace, put, path)?);
        Ok(true)
    }

    async fn add_text(&mut self, caller: &Caller, target: &Target, may_open: bool) -> Result<()> {
        let Target { path, entry, .. } = target;
        let workspace = caller.workspace();
        let documents = &workspace.documents;
        if entry.deleted {
            if let Some(original) = entry.deleted_file()?.filter(|_| !entry.created) {
                let (current, original) = (Node::read(path)?, Some(original));
                ensure!(
                    current.is_none() || reads_alike(&current, &original),
                    "another file has taken its place"
                );
                self.hunks.insert(path.clone(), entry.tracked.ids().collect());
                self.push(current.is_none().then(|| Change::Put(target.put(None, original))));
            }
            return Ok(());
        }

        // What was done on disk is taken back there, unless a buffer shows it exactly.
        let on_disk = match documents.is_open(path) {
            true => {
                entry.by_command && documents.is_outdated(path)
                    || workspace.is_normalized(path)
                    || disk::ensure_writable(path).is_err()
            }
            false => !may_open || !is_worth_opening(&workspace, target),
        };
        let text = match on_disk {
            true => {
                landing::ensure_reported(&workspace, path)?;
                let node = Node::read(path)?;
                node.map(|node| node.text()?.context("it has been changed since")).transpose()?
            }
            false => recording::text_for_edit(caller, path).await?,
        };
        let Some(text) = text else {
            ensure!(entry.created || entry.is_spent(), "it has been deleted since");
            return Ok(());
        };
        let current = workspace.version(path)?;

        let mut entry = entry.clone();
        if documents.disk_state(path) != Some(DiskState::Unsaved) {
            entry.tracked.adopt_formatting(&text);
        }
        // It may be a moved file, of which only the user's last few lines would be left.
        let may_be_moved = entry.by_command || entry.moved_from.is_some();
        if entry.created && may_be_moved && !same_content(&entry.tracked.anchor(), &text) {
            bail!("it would be deleted, and has been changed since, so it stays whole");
        }
        let (hunks, is_whole) = self.choose_hunks(&workspace, target, entry.clone(), &text);
        self.hunks.insert(path.clone(), hunks.iter().map(|hunk| hunk.id).collect());
        let mut undo: Vec<_> = hunks.into_iter().map(Hunk::into_undo).collect();
        // The user may have converted the line endings since.
        match [&entry.tracked.anchor(), &text].map(|it| it.contains("\r\n")) {
            [false, true] => undo.iter_mut().for_each(|it| it.text = it.text.replace('\n', "\r\n")),
            [true, false] if text.contains('\n') && entry.before_conversion().is_none() => {
                undo.iter_mut().for_each(|it| it.text = it.text.replace("\r\n", "\n"))
            }
            _ => {}
        }
        edits::keep_lines_apart(&text, &mut undo);
        let reverted_text = edits::apply(&text, &undo);
        if entry.created && same_content(&reverted_text, "") {
            self.push([Change::Put(target.put(current, None))]);
            return Ok(());
        }

        if entry.by_command && Node::from_text(&entry.before, &reverted_text).is_err() {
            let name = workspace.display(path);
            let line =
                format!("{name} keeps its new encoding, because the old one cannot hold its text");
            self.staying.push((path.clone(), line));
        }
        let edited = Node::from_text(&current, &reverted_text);
        let reverted = match is_whole {
            true => entry.reverted_file(&current, &text, &reverted_text),
            false => Node::from_text(&current, &reverted_text),
        };
        // A buffer cannot change its encoding or line endings, nor plain Neovim's its final newline.
        let needs_disk = |reverted: &Node| {
            !edited.as_ref().is_ok_and(|edited| edited.has_same_content(reverted))
                || entry.by_command && same_content(&text, &reverted_text)
                || workspace.would_normalize(&reverted_text)
                // A text without any line ending does not show which the buffer would use.
                || !text.contains('\n') && reverted_text.contains("\r\n")
        };
        let may_write = documents.disk_state(path).is_none_or(|state| state == DiskState::Saved)
            && (entry.by_command
                || workspace.abilities().reloads
                || !documents.is_open(path)
                || !text.contains('\n')
                    && workspace.would_pick_other_endings(path, &reverted_text));
        if on_disk || may_write && reverted.as_ref().is_ok_and(needs_disk) {
            let put = target.put(current, Some(reverted?));
            self.push(whole_file::on_disk(put));
            return Ok(());
        }
        if entry.by_command
            && !edited
                .as_ref()
                .is_ok_and(|it| reverted.as_ref().is_ok_and(|r| it.has_same_content(r)))
        {
            bail!(
                "its buffer has unsaved text, and cannot take its old encoding or line endings; save it first"
            );
        }
        if workspace.abilities().normalizes_endings && first_lone_cr(&reverted_text).is_some() {
            undo.iter_mut().for_each(|it| it.text = lone_cr_to_lf(&it.text));
        }
        let edit = Edit { path: path.clone(), base: Some(text.into()), hunks: undo };
        self.push((!edit.hunks.is_empty()).then_some(Change::Edit(edit)));
        let mode = reverted
            .ok()
            .and_then(|it| it.mode())
            .filter(|mode| path.exists() && current.as_ref().and_then(Node::mode) != Some(*mode));
        self.push(mode.map(|mode| Change::SetMode { path: path.clone(), mode }));
        Ok(())
    }

    /// Picks the hunks to revert in one file. The flag says whether they are all of the turn's
    /// hunks that are still in the file.
    fn choose_hunks(
        &mut self,
        workspace: &Workspace,
        target: &Target,
        mut entry: FileRecord,
        current: &str,
    ) -> (Vec<Hunk>, bool) {
        // The ledger follows one text, and this may be the other: the file, or a new buffer.
        entry.notice_redone(&target.path, current);
        let mut located = entry.tracked.locate(current);
        let standing = located.len();
        located.retain(|hunk| target.hunks.as_ref().is_none_or(|ids| ids.contains(&hunk.id)));
        let wanted = located.len();
        located.retain(|hunk| {
            !hunk.mixed
                || self
                    .is_allowed(&target.path, diff::hunk(&current[hunk.range.clone()], &hunk.old))
        });
        if located.len() < wanted {
            let (name, hunks) =
                (workspace.display(&target.path), counted(wanted - located.len(), "hunk"));
            self.staying.push((
                target.path.clone(),
                format!("{name}: {hunks} that you also changed stayed in"),
            ));
        }
        let is_whole = located.len() == standing;
        (located, is_whole)
    }

    /// `false` for a file that also holds someone else's change, until the user lets that go.
    fn may_take_out_mixed(
        &mut self,
        workspace: &Workspace,
        target: &Target,
        current: &Version,
    ) -> bool {
        let shown =
            || diff::unified(&Node::for_display(current), &Node::for_display(&target.entry.before));
        let may = !target.entry.is_mixed || self.is_allowed(&target.path, shown());
        if !may {
            self.refuse(workspace, &target.path, "someone else also changed it during the turn");
        }
        may
    }

    fn is_allowed(&mut self, path: &Path, diff: String) -> bool {
        let shown = (path.to_owned(), diff);
        let is_allowed = self.allowed.contains(&shown);
        self.mixed.extend((!is_allowed).then_some(shown));
        is_allowed
    }

    pub fn refuse(&mut self, workspace: &Workspace, path: &Path, why: &str) {
        let line = format!("{} was not {}: {why}", workspace.display(path), self.direction.done());
        self.staying.push((path.to_owned(), line));
    }

    fn push(&mut self, changes: impl IntoIterator<Item = Change>) {
        self.operations.extend(changes.into_iter().map(Operation::Change));
    }
}

/// The user's file, in a form that can be compared with the one that the turn `left`.
fn current_version(workspace: &Workspace, path: &Path, left: &Version) -> Result<Version> {
    match left.as_ref().is_some_and(Node::is_unstored) {
        true => Node::look_at(path),
        false => workspace.version(path),
    }
}

/// Whether a closed file should be reverted in a buffer. Editors give back only plain text exactly.
fn is_worth_opening(workspace: &Workspace, Target { path, entry, .. }: &Target) -> bool {
    let is_plain = |node: &Node| {
        let bytes = node.blob().and_then(|blob| blob.bytes().ok()).unwrap_or_default();
        let text = str::from_utf8(&bytes).unwrap_or_default();
        text.ends_with('\n') && !text.contains(['\r', '\0', '\u{feff}'])
    };
    (!entry.by_command || workspace.abilities().saves)
        && workspace.editor_for(path).is_some()
        && !entry.created
        && entry.moved_from.is_none()
        && disk::ensure_writable(path).is_ok()
        && [&entry.before, &entry.after].into_iter().flatten().all(is_plain)
}

fn question_about_typing(workspace: &Workspace, mixed: &[(PathBuf, String)]) -> Approval {
    let mut paths: Vec<PathBuf> = mixed.iter().map(|(path, _)| path.clone()).collect();
    paths.dedup();
    let show = |(path, diff): &(PathBuf, String)| match mixed {
        [_] => diff.clone(),
        _ => format!("=== {}\n{diff}", workspace.display(path)),
    };
    let request = Approval::yes_or_no(
        format!("Revert lines of {} that you also changed", workspace.display_all(&paths)),
        mixed.iter().map(show).collect(),
        "you changed these lines after the agent did; reverting takes your changes out too",
    );
    Approval { kind: ApprovalKind::Edit, path: paths.first().cloned(), ..request }
}
