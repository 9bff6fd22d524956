//! Takes the agent's changes out again, and leaves everyone else's in. A revert is a change too.

use std::collections::{BTreeMap, HashSet};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};

use super::confirmation;
use super::plan::{Direction, Plan};
use super::target::Target;
use crate::changes::apply::transaction::{self, Operation, Transaction};
use crate::changes::ledger::Ledger;
use crate::changes::ledger::chat_ledger::{ChatLedger, TURNS_KEPT, TurnRecord};
use crate::changes::ledger::pending_change::Cause;
use crate::host::TurnId;
use crate::log::LogError;
use crate::os::disk;
use crate::permissions::Caller;
use crate::tree::Node;
use crate::tree::classify::git_folder_of;
use crate::workspace::{DiskState, Workspace};

const MAX_PROBLEMS_LISTED: usize = 20;

pub struct Report {
    pub text: String,
    /// Nothing that could be taken out is left.
    pub is_complete: bool,
    pub changed_files: bool,
}

/// The result of carrying out a revert's plan.
#[derive(Default)]
struct RevertOutcome {
    reverted: Vec<PathBuf>,
    /// Every path that has changed, with folders and both names of a move.
    changed: HashSet<PathBuf>,
    staying: Vec<(PathBuf, String)>,
    /// The files of which there is no copy.
    lost: Vec<PathBuf>,
    moves: Vec<String>,
    kept_folders: Vec<String>,
    /// What is left for the user to do in the editor.
    editor_steps: Vec<String>,
}

/// Reverts `wanted`, or else the latest turn that changed something or may have.
pub async fn undo(ledger: &Ledger, caller: &Caller, wanted: Option<&TurnId>) -> Result<Report> {
    ledger.refresh();
    notice_changes_that_are_back(ledger, caller);
    let workspace = caller.workspace();
    let found =
        ledger.read(&caller.chat_id, |chat_ledger| turn_to_undo(chat_ledger, wanted, &workspace));
    let (turn, mut unknown) = found.context("the chat is closed")??;
    let targets = whole_files(&turn);
    let by_command = |path: &Path| turn.files.get(path).is_some_and(|entry| entry.by_command);

    let mut plan = Plan::new(ledger, caller, &targets, Direction::Revert).await;
    confirmation::confirm(&mut plan, caller, by_command).await;
    confirmation::keep_only_copies(&mut plan, &workspace, &targets);
    let cause = |hunks| Cause::Revert { of: turn.id.clone(), hunks };
    let done = carry_out(ledger, caller, plan, cause).await;
    if !done.lost.is_empty() {
        unknown.push(format!(
            "{}: there is no copy. bufmate copies readable files of up to 16 MiB, 256 MiB in all, \
             and counts on git to keep the files that it has",
            workspace.display_all(&done.lost)
        ));
    }
    let staying: HashSet<&Path> = done.staying.iter().map(|(path, _)| path.as_path()).collect();
    let is_needed = done.still_needed();
    let lost: HashSet<&Path> = done.lost.iter().map(PathBuf::as_path).collect();
    let next = ledger.update(&caller.chat_id, |chat_ledger| {
        let is_settled = |path: &Path| !is_needed(path);
        let is_over = |path: &Path| done.changed.contains(path) || lost.contains(path);
        chat_ledger.remove_entries(|id, path| *id == turn.id && is_settled(path) && is_over(path));
        chat_ledger.pass_over(&turn.id, is_settled);
        if staying.is_empty() {
            chat_ledger.acknowledge_gaps(&turn.id);
        }
        chat_ledger.prune();
        let mut others = chat_ledger.undoable_turns().map(|other| other.id.clone());
        others.find(|other| *other != turn.id)
    });

    let only_unknown = done.changed.is_empty() && staying.is_empty() && !unknown.is_empty();
    let mut lines = vec![match done.reverted.as_slice() {
        [_, ..] if staying.is_empty() => {
            format!("Reverted {}.", workspace.display_all(&done.reverted))
        }
        [_, ..] => format!("Reverted {}, but not all.", workspace.display_all(&done.reverted)),
        [] if only_unknown => {
            format!("Nothing was reverted: turn {}'s changes are unknown.", turn.id)
        }
        [] if staying.is_empty() => "That turn's changes had been taken out already.".to_owned(),
        [] => "No file was fully reverted.".to_owned(),
    }];
    lines.extend(done.details());
    let unsaved = only_on_disk(ledger, &turn, &staying);
    if !unsaved.is_empty() {
        let names = workspace.display_all(&unsaved);
        lines.push(format!("- Save {names}: the turn's changes are still in the file on disk."));
    }

    let mut saved = Vec::from_iter(turn.saved_during_commands.iter().cloned());
    saved.retain(|path| !turn.files.contains_key(path));
    if !saved.is_empty() {
        let names = workspace.display_all(&saved);
        lines.push(format!("- Left alone: {names}, which you saved while a command ran."));
    }
    lines.extend(unknown.iter().map(|what| format!("- Cannot restore {what}.")));
    if !caller.can_answer && done.reverted.iter().any(|path| by_command(path)) {
        lines.push("- Whatever else changed these files while a command ran is gone too.".into());
    }
    // Closing a blank buffer that had no file leaves nothing to take back.
    let has_revert = |chat_ledger: &ChatLedger| {
        chat_ledger.latest_revert().is_some_and(|revert| revert.id == caller.turn_id)
    };
    if ledger.read(&caller.chat_id, has_revert) == Some(true) {
        lines.push("\n`/redo` takes this back.".to_owned());
    } else if let Some(next) = next.flatten() {
        if only_unknown {
            lines.push(format!("\nAnother `/undo` reverts turn {next}."));
        } else if !staying.is_empty() {
            lines.push(format!("\n`/undo {next}` leaves these, and reverts that turn."));
        }
    }
    let is_complete = staying.is_empty() && !only_unknown;
    Ok(Report { text: lines.join("\n"), is_complete, changed_files: !done.changed.is_empty() })
}

/// Takes the latest revert back.
pub async fn redo(ledger: &Ledger, caller: &Caller) -> Result<Report> {
    ledger.refresh();
    let revert =
        ledger.read(&caller.chat_id, |chat_ledger| chat_ledger.latest_revert().cloned()).flatten();
    let revert = revert.with_context(|| {
        format!("this chat has no revert left to take back. The last {TURNS_KEPT} are kept.")
    })?;
    notice_changes_that_are_back(ledger, caller);
    let targets = whole_files(&revert);
    let mut plan = Plan::new(ledger, caller, &targets, Direction::Redo).await;
    confirmation::keep_only_copies(&mut plan, &caller.workspace(), &targets);
    let cause = |hunks| Cause::Redo { of: revert.id.clone(), hunks };
    let done = carry_out(ledger, caller, plan, cause).await;
    let is_needed = done.still_needed();
    let staying: HashSet<&Path> = done.staying.iter().map(|(path, _)| path.as_path()).collect();
    ledger.update(&caller.chat_id, |chat_ledger| {
        chat_ledger.remove_entries(|turn_id, path| *turn_id == revert.id && !is_needed(path));
        chat_ledger.prune();
    });
    let headline = match done.reverted.as_slice() {
        [_, ..] => format!("Redid {}.", caller.workspace().display_all(&done.reverted)),
        [] if staying.is_empty() => "That revert had been taken back already.".to_owned(),
        [] => "No file was fully redone.".to_owned(),
    };
    let text = [vec![headline], done.details()].concat().join("\n");
    Ok(Report { text, is_complete: staying.is_empty(), changed_files: !done.changed.is_empty() })
}

/// Takes out some hunks of a turn. The report's text is empty if there is nothing to add.
pub async fn reject(
    ledger: &Ledger,
    caller: &Caller,
    turn_id: &TurnId,
    hunks: &BTreeMap<PathBuf, Vec<usize>>,
) -> Result<Report> {
    let found = ledger.read(&caller.chat_id, |chat_ledger| {
        Some((chat_ledger.turn(turn_id)?.clone(), chat_ledger.unused_turn_id()))
    });
    let (turn, revert_id) = found.flatten().context("those changes are no longer known")?;
    let caller = &Caller { turn_id: revert_id, ..caller.clone() };
    let chosen =
        |target: Target| Some(Target { hunks: Some(hunks.get(&target.path)?.clone()), ..target });
    let mut targets: Vec<Target> = whole_files(&turn).into_iter().filter_map(chosen).collect();
    // Rejecting the new half of a move must bring the old one back.
    let moved_from: HashSet<&PathBuf> =
        targets.iter().flat_map(|target| &target.entry.moved_from).collect();
    let created = targets.iter().filter(|target| target.entry.created && target.entry.by_command);
    let created: Vec<Node> =
        created.filter_map(|target| target.entry.left_by_turn().ok()?).collect();
    let is_source = |Target { path, entry, .. }: &Target| {
        let was_moved = |old: Node| created.iter().any(|new| new.has_same_content(&old));
        entry.deleted
            && !hunks.contains_key(path)
            && (moved_from.contains(path)
                || entry.deleted_file().ok().flatten().is_some_and(was_moved))
    };
    let moved: Vec<Target> = whole_files(&turn).into_iter().filter(is_source).collect();
    let mut sources: Vec<PathBuf> = moved.iter().map(|target| target.path.clone()).collect();
    targets.extend(moved);

    let mut plan = Plan::new(ledger, caller, &targets, Direction::Revert).await;
    // The user is looking at these hunks, so only a deletion needs a question.
    confirmation::confirm(&mut plan, caller, |_| false).await;
    confirmation::keep_only_copies(&mut plan, &caller.workspace(), &targets);
    let cause = |hunks| Cause::Revert { of: turn.id.clone(), hunks };
    let done = carry_out(ledger, caller, plan, cause).await;
    let mut lines = done.details();
    sources.retain(|path| done.reverted.contains(path) && done.moves.is_empty());
    if !sources.is_empty() {
        lines.insert(0, format!("{} is back.", caller.workspace().display_all(&sources)));
    }
    let (text, is_complete) = (lines.join("\n"), done.staying.is_empty());
    Ok(Report { text, is_complete, changed_files: !done.changed.is_empty() })
}

fn notice_changes_that_are_back(ledger: &Ledger, caller: &Caller) {
    let workspace = caller.workspace();
    let read = |path: &Path| match workspace.documents.is_outdated(path) {
        true => None,
        false => {
            workspace.exact_rope(path).or_log("cannot read a reverted file")?.map(String::from)
        }
    };
    let version = |path: &Path| match workspace.documents.is_outdated(path) {
        true => Node::read(path).ok(),
        false => workspace.version(path).ok(),
    };
    ledger.update(&caller.chat_id, |chat_ledger| {
        chat_ledger.notice_undone_revert(read);
        chat_ledger.notice_returned_changes(version);
    });
}

/// The turn, and what is unknown about it.
fn turn_to_undo(
    chat_ledger: &ChatLedger,
    wanted: Option<&TurnId>,
    workspace: &Workspace,
) -> Result<(TurnRecord, Vec<String>)> {
    let found =
        chat_ledger.undoable_turns().find(|turn| wanted.is_none_or(|wanted| turn.id == *wanted));
    let Some(turn) = found else {
        let limit = format!("The last {TURNS_KEPT} turns with changes can be reverted.");
        let latest = chat_ledger.undoable_turns().next().map(|turn| {
            let id = &turn.id;
            format!(" The latest is {id}. A draft's changes belong to the turn that accepted it.")
        });
        match wanted {
            Some(wanted) => bail!(
                "turn {wanted} has no changes left to revert, or is no turn. {limit}{}",
                latest.unwrap_or_default()
            ),
            None => bail!("no turn of this chat has changes left to revert. {limit}"),
        }
    };
    let unverified = chat_ledger.pending_changes_of(&turn.id).map(|pending| {
        let name = workspace.display(&pending.path);
        format!("an edit to {name} that was sent and not seen to land; if it shows, undo it there")
    });
    Ok((turn.clone(), turn.gaps.iter().cloned().chain(unverified).collect()))
}

/// The files from whose buffers the user has taken the turn's changes, without saving that.
fn only_on_disk(ledger: &Ledger, turn: &TurnRecord, staying: &HashSet<&Path>) -> Vec<PathBuf> {
    let documents = &ledger.workspace().documents;
    let listed: HashSet<PathBuf> =
        ledger.unsaved_files().into_iter().map(|file| file.path).collect();
    let is_left = |path: &PathBuf| {
        let (entry, buffer) = (turn.files.get(path)?, documents.get(path)?);
        let file = disk::read_text(path).ok()??.text;
        Some(!entry.deleted && entry.is_only_in(&file, &buffer.text.to_string()))
    };
    let mut paths = documents.paths_where(|state| state == DiskState::Unsaved);
    paths.retain(|path| !listed.contains(path) && !staying.contains(path.as_path()));
    paths.retain(|path| is_left(path) == Some(true));
    paths
}

fn whole_files(turn: &TurnRecord) -> Vec<Target> {
    let whole = |(path, entry)| Target { path, entry, hunks: None };
    turn.files.clone().into_iter().map(whole).collect()
}

async fn carry_out(
    ledger: &Ledger,
    caller: &Caller,
    mut plan: Plan,
    cause: impl Fn(Vec<usize>) -> Cause + Sync,
) -> RevertOutcome {
    let workspace = caller.workspace();
    let misfits = transaction::fit_to_folders(&mut plan.operations);
    for path in &misfits.blocked {
        plan.refuse(&workspace, path, "another file or folder is in its way");
    }
    let hunks = std::mem::take(&mut plan.hunks);
    let cause =
        &|path: &Path, _: Option<&Path>| cause(hunks.get(path).cloned().unwrap_or_default());
    let transaction = Transaction { ledger, caller, verb: "Revert", cause };
    let outcome = Box::pin(transaction.land_each(std::mem::take(&mut plan.operations))).await;
    outcome.failed.iter().for_each(|(path, why)| plan.refuse(&workspace, path, why));

    let staying: HashSet<&Path> = plan.staying.iter().map(|(path, _)| path.as_path()).collect();
    let holding: HashSet<&Path> = staying.iter().flat_map(|path| path.ancestors()).collect();
    let describe_folder = |folder: &PathBuf| {
        format!("The folder {} stays, because it holds other files.", workspace.display(folder))
    };
    let describe_move = |operation: &Operation| {
        let Operation::Move(file) = operation else { return None };
        Some(format!("{} is {} again.", workspace.display(&file.from), workspace.display(&file.to)))
    };
    // A folder is named only if nothing in it is.
    let has_files = outcome.landed.iter().any(|operation| !operation.is_about_folder());
    let named =
        outcome.landed.iter().filter(|operation| !has_files || !operation.is_about_folder());
    let mut named: Vec<&Operation> = named.filter(|it| !staying.contains(it.path())).collect();
    // Only the first few are shown, so sources come before what a build made.
    named.sort_by_key(|operation| (operation.is_generated(), operation.path()));
    let mut reverted: Vec<PathBuf> =
        named.iter().map(|it| git_folder_of(it.path()).unwrap_or(it.path()).into()).collect();
    reverted.dedup();
    RevertOutcome {
        reverted,
        changed: outcome.landed.iter().flat_map(Operation::paths).map(Into::into).collect(),
        moves: outcome.landed.iter().filter_map(describe_move).collect(),
        kept_folders: misfits
            .kept_folders
            .iter()
            .filter(|it| !holding.contains(it.as_path()))
            .map(describe_folder)
            .collect(),
        editor_steps: outcome.editor_steps,
        staying: plan.staying,
        lost: plan.lost,
    }
}

impl RevertOutcome {
    /// Tells whether a later `/undo` needs a path's record: for what stays, the folders above and the
    /// files below that, and the lost files, for whose sake it may be staying.
    fn still_needed(&self) -> impl Fn(&Path) -> bool {
        let staying: HashSet<&Path> = self.staying.iter().map(|(path, _)| path.as_path()).collect();
        let lost = self.lost.iter().filter(|_| !staying.is_empty()).map(PathBuf::as_path);
        let above: HashSet<&Path> =
            staying.iter().flat_map(|it| it.ancestors()).chain(lost).collect();
        move |path| {
            above.contains(path)
                || !self.changed.contains(path) && path.ancestors().any(|it| staying.contains(it))
        }
    }

    fn details(&self) -> Vec<String> {
        let problems = self.staying.iter().take(MAX_PROBLEMS_LISTED).map(|(_, why)| why.clone());
        let unlisted = self.staying.len().saturating_sub(MAX_PROBLEMS_LISTED);
        let more = (unlisted > 0).then(|| format!("and {unlisted} more"));
        problems
            .chain(more)
            .chain(self.moves.iter().take(MAX_PROBLEMS_LISTED).cloned())
            .chain(self.kept_folders.iter().take(MAX_PROBLEMS_LISTED).cloned())
            .chain(self.editor_steps.iter().cloned())
            .map(|line| format!("- {line}"))
            .collect()
    }
}
