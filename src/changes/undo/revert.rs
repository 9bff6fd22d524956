//! Takes the agent's changes out again, and leaves everyone else's in. A revert is a change too.

use std::collections::{BTreeMap, HashSet};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};

use super::book::{Book, TURNS_KEPT, Turn};
use super::intent::Cause;
use super::ledger::Ledger;
use super::recording::{self, Occasion};
use super::revert_plan::{Direction, Plan, Target};
use crate::host::TurnId;
use crate::log::LogError;
use crate::os::disk;
use crate::permissions::Caller;
use crate::workspace::{Change, DiskState, Landed, Move, Workspace};

const MAX_PROBLEMS_LISTED: usize = 20;

pub struct Report {
    pub text: String,
    /// Nothing that could be taken out is left.
    pub is_complete: bool,
    pub changed_files: bool,
}

/// What carrying out a plan came to.
#[derive(Default)]
struct Done {
    reverted: Vec<PathBuf>,
    changed_files: bool,
    staying: Vec<(PathBuf, String)>,
    moves: Vec<String>,
    /// What is left for the user to do in the editor.
    chores: Vec<String>,
}

/// Reverts `wanted`, or else the latest turn that changed something or may have.
pub async fn undo(ledger: &Ledger, caller: &Caller, wanted: Option<&TurnId>) -> Result<Report> {
    ledger.refresh();
    notice_undone_revert(ledger, caller);
    let workspace = caller.workspace();
    let found = ledger.read(&caller.chat_id, |book| turn_to_undo(book, wanted, &workspace));
    let (turn, unknown) = found.context("the chat is closed")??;
    let targets = whole_files(&turn);
    let by_command = |path: &Path| turn.files.get(path).is_some_and(|entry| entry.by_command);

    let mut plan = Plan::new(caller, &targets, Direction::Revert).await;
    plan.confirm(caller, by_command).await;
    let done =
        carry_out(ledger, caller, plan, |hunks| Cause::Revert { of: turn.id.clone(), hunks });
    let done = done.await;
    let staying: HashSet<&Path> = done.staying.iter().map(|(path, _)| path.as_path()).collect();
    let next = ledger.update(&caller.chat_id, |book| {
        if done.changed_files || !staying.is_empty() {
            book.remove_entries(|turn_id, path| *turn_id == turn.id && !staying.contains(path));
        } else {
            book.pass_over(&turn.id);
        }
        if staying.is_empty() {
            book.acknowledge_gaps(&turn.id);
        }
        book.prune();
        let mut others = book.undoable_turns().map(|other| other.id.clone());
        others.find(|other| *other != turn.id)
    });

    let only_unknown = !done.changed_files && staying.is_empty() && !unknown.is_empty();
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

    lines.extend(unknown.iter().map(|what| format!("- Cannot restore {what}.")));
    if !caller.can_answer && done.reverted.iter().any(|path| by_command(path)) {
        lines.push("- Whatever else changed these files while a command ran is gone too.".into());
    }
    if done.changed_files {
        lines.push("\n`/redo` takes this back.".to_owned());
    } else if let Some(next) = next.flatten() {
        if only_unknown {
            lines.push(format!("\nAnother `/undo` reverts turn {next}."));
        } else if !staying.is_empty() {
            lines.push(format!("\n`/undo {next}` leaves these, and reverts that turn."));
        }
    }
    let is_complete = staying.is_empty() && !only_unknown;
    Ok(Report { text: lines.join("\n"), is_complete, changed_files: done.changed_files })
}

/// Takes the latest revert back.
pub async fn redo(ledger: &Ledger, caller: &Caller) -> Result<Report> {
    ledger.refresh();
    let revert = ledger.read(&caller.chat_id, |book| book.latest_revert().cloned()).flatten();
    let revert = revert.with_context(|| {
        format!("this chat has no revert left to take back. The last {TURNS_KEPT} are kept.")
    })?;
    notice_undone_revert(ledger, caller);
    let plan = Plan::new(caller, &whole_files(&revert), Direction::Redo).await;
    let done =
        carry_out(ledger, caller, plan, |hunks| Cause::Redo { of: revert.id.clone(), hunks });
    let done = done.await;
    let staying: HashSet<&Path> = done.staying.iter().map(|(path, _)| path.as_path()).collect();
    ledger.update(&caller.chat_id, |book| {
        book.remove_entries(|turn_id, path| *turn_id == revert.id && !staying.contains(path));
        book.prune();
    });
    let headline = match done.reverted.as_slice() {
        [_, ..] => format!("Redid {}.", caller.workspace().display_all(&done.reverted)),
        [] if staying.is_empty() => "That revert had been taken back already.".to_owned(),
        [] => "No file was fully redone.".to_owned(),
    };
    let text = [vec![headline], done.details()].concat().join("\n");
    Ok(Report { text, is_complete: staying.is_empty(), changed_files: done.changed_files })
}

/// Takes out some hunks of a turn. The report's text is empty if there is nothing to add.
pub async fn reject(
    ledger: &Ledger,
    caller: &Caller,
    turn_id: &TurnId,
    hunks: &BTreeMap<PathBuf, Vec<usize>>,
) -> Result<Report> {
    let found = ledger
        .read(&caller.chat_id, |book| Some((book.turn(turn_id)?.clone(), book.unused_turn_id())));
    let (turn, revert_id) = found.flatten().context("those changes are no longer known")?;
    let caller = &Caller { turn_id: revert_id, ..caller.clone() };
    let chosen =
        |target: Target| Some(Target { hunks: Some(hunks.get(&target.path)?.clone()), ..target });
    let mut targets: Vec<Target> = whole_files(&turn).into_iter().filter_map(chosen).collect();
    // Rejecting the new half of a move must bring the old one back.
    let moved_from: HashSet<&PathBuf> =
        targets.iter().flat_map(|target| &target.entry.moved_from).collect();
    let created = targets.iter().filter(|target| target.entry.created && target.entry.by_command);
    let created: HashSet<String> = created.map(|target| target.entry.tracked.anchor()).collect();
    let is_source = |Target { path, entry, .. }: &Target| {
        entry.deleted
            && !hunks.contains_key(path)
            && (moved_from.contains(path) || created.contains(&*entry.tracked.without("")))
    };
    let moved: Vec<Target> = whole_files(&turn).into_iter().filter(is_source).collect();
    let mut sources: Vec<PathBuf> = moved.iter().map(|target| target.path.clone()).collect();
    targets.extend(moved);

    let mut plan = Plan::new(caller, &targets, Direction::Revert).await;
    // The user is looking at these hunks, so only a deletion needs a question.
    plan.confirm(caller, |_| false).await;
    let done =
        carry_out(ledger, caller, plan, |hunks| Cause::Revert { of: turn.id.clone(), hunks });
    let done = done.await;
    let mut lines = done.details();
    sources.retain(|path| done.reverted.contains(path) && done.moves.is_empty());
    if !sources.is_empty() {
        lines.insert(0, format!("{} is back.", caller.workspace().display_all(&sources)));
    }
    let (text, is_complete) = (lines.join("\n"), done.staying.is_empty());
    Ok(Report { text, is_complete, changed_files: done.changed_files })
}

fn notice_undone_revert(ledger: &Ledger, caller: &Caller) {
    let workspace = caller.workspace();
    let read = |path: &Path| match workspace.documents.is_outdated(path) {
        true => None,
        false => workspace.read(path).or_log("cannot read a reverted file")?,
    };
    ledger.update(&caller.chat_id, |book| book.notice_undone_revert(read));
}

/// The turn, and what is unknown about it.
fn turn_to_undo(
    book: &Book,
    wanted: Option<&TurnId>,
    workspace: &Workspace,
) -> Result<(Turn, Vec<String>)> {
    let found = book.undoable_turns().find(|turn| wanted.is_none_or(|wanted| turn.id == *wanted));
    let Some(turn) = found else {
        let limit = format!("The last {TURNS_KEPT} turns with changes can be reverted.");
        match wanted {
            Some(wanted) => {
                bail!("turn {wanted} has no changes left to revert, or is no turn. {limit}")
            }
            None => bail!("no turn of this chat has changes left to revert. {limit}"),
        }
    };
    let unverified = book.intents_of(&turn.id).map(|intent| {
        let name = workspace.display(&intent.path);
        format!("an edit to {name} that was sent and not seen to land; if it shows, undo it there")
    });
    Ok((turn.clone(), turn.gaps.iter().cloned().chain(unverified).collect()))
}

/// The files from whose buffers the user has taken the turn's changes, without saving that.
fn only_on_disk(ledger: &Ledger, turn: &Turn, staying: &HashSet<&Path>) -> Vec<PathBuf> {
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

fn whole_files(turn: &Turn) -> Vec<Target> {
    let whole = |(path, entry)| Target { path, entry, hunks: None };
    turn.files.clone().into_iter().map(whole).collect()
}

async fn carry_out(
    ledger: &Ledger,
    caller: &Caller,
    mut plan: Plan,
    cause: impl Fn(Vec<usize>) -> Cause,
) -> Done {
    let workspace = caller.workspace();
    let mut done = Done { staying: plan.staying, ..Done::default() };
    let mut landed = Vec::new();
    let mut has_failed = false;
    let mut moved_back = Vec::new();
    let mut moved_away = HashSet::new();
    let edit_of = |change: &Change| match change {
        Change::Edit(edit) | Change::EditOnDisk(edit) => Some(edit.clone()),
        _ => None,
    };
    let edits: Vec<_> = plan.changes.changes().iter().filter_map(edit_of).collect();
    for change in plan.changes {
        let path = change.path().to_owned();
        if moved_away.contains(&path) {
            landed.push(change);
            continue;
        }
        // The user may have opened the file while they were being asked.
        let is_shown =
            workspace.documents.is_open(&path) && !workspace.documents.is_outdated(&path);
        let change = match change {
            Change::EditOnDisk(edit) if is_shown => Change::Edit(edit),
            other => other,
        };
        let name = workspace.display(&path);
        let mut cause_for = |path: &Path| cause(plan.hunks.remove(path).unwrap_or_default());
        let cause = cause_for(&path);
        // The agent's unsaved edits are followed under a file's name, so those go to the disk.
        let source = plan.moves.remove(&path).filter(|from| ledger.unsaved_file(from).is_none());
        let label = &format!("bufmate: Revert {name}");
        let failure = if caller.cancel.is_cancelled() {
            Some("it was stopped".to_owned())
        } else if has_failed && matches!(change, Change::Delete { .. }) {
            Some("another file could not be restored, and this may be its only copy".to_owned())
        } else if let Some(from) = source {
            let causes = [cause, cause_for(&from)];
            let file = Move { from, to: path.clone() };
            match recording::land_move(ledger, caller, &file, &edits, |_| causes).await {
                Ok(()) => {
                    let [from, to] = [&file.from, &file.to].map(|path| workspace.display(path));
                    done.moves.push(format!("{from} is {to} again."));
                    moved_away.insert(file.from);
                    moved_back.push(file.to);
                    continue;
                }
                Err(error) => Some(format!("{error:#}")),
            }
        } else {
            let occasion = Occasion { cause, label, editor_confirms: false };
            let landing = recording::land(ledger, caller, &change, occasion);
            match caller.cancel.run_until_cancelled(landing).await {
                Some(Ok(Landed::Applied(_))) => None,
                Some(Ok(other)) => Some(other.describe()),
                Some(Err(error)) => Some(format!("{error:#}")),
                None => Some("it was stopped on its way, and may still land".to_owned()),
            }
        };
        match failure {
            Some(reason) => {
                has_failed |= !matches!(change, Change::Delete { .. });
                done.staying
                    .push((path, format!("{name} was not {}: {reason}", plan.direction.done())));
            }
            None => landed.push(change),
        }
    }
    let staying: HashSet<&Path> = done.staying.iter().map(|(path, _)| path.as_path()).collect();
    let whole = landed.iter().map(Change::path).filter(|path| !staying.contains(path));
    done.reverted = moved_back.into_iter().chain(whole.map(Path::to_owned)).collect();
    done.changed_files = !landed.is_empty();
    done.chores = super::chores::update_buffers(&workspace, &landed).await;
    done
}

impl Done {
    fn details(&self) -> Vec<String> {
        let problems = self.staying.iter().take(MAX_PROBLEMS_LISTED).map(|(_, why)| why.clone());
        let unlisted = self.staying.len().saturating_sub(MAX_PROBLEMS_LISTED);
        let more = (unlisted > 0).then(|| format!("and {unlisted} more"));
        problems
            .chain(more)
            .chain(self.moves.iter().take(MAX_PROBLEMS_LISTED).cloned())
            .chain(self.chores.iter().cloned())
            .map(|line| format!("- {line}"))
            .collect()
    }
}
