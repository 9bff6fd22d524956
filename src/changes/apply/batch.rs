//! Several changes that were computed together. All are judged and asked about before any lands.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};

pub use super::approving::Item;
use super::approving::{self, Approved};
use super::chores;
use super::intent::Cause;
use super::ledger::Ledger;
use super::proposal::{self, Outcome};
use super::recording::{self, Occasion};
pub use super::step::Step;
use crate::host::Level;
use crate::permissions::Caller;
use crate::policy::Target;
use crate::text::display::counted;
use crate::workspace::{Change, Edit, Landed, Move, Transition, Workspace, is_stand_in};

/// What a step came to.
pub enum Done {
    Moved {
        from: PathBuf,
        to: PathBuf,
        files: Vec<Move>,
    },
    Edited {
        path: PathBuf,
        outcome: Outcome,
    },
    Deleted {
        path: PathBuf,
        change: Transition,
    },
    /// With the reason, for the model.
    Not(String),
}

/// Gives what each item came to, in their order. An error means that nothing was changed.
pub async fn propose(ledger: &Ledger, caller: &Caller, items: Vec<Item>) -> Result<Vec<Done>> {
    let workspace = caller.workspace();
    let declined = |item: &Item| {
        Done::Not(format!(
            "Left out by the user, so do not redo it: {}.",
            item.step.title(&workspace)
        ))
    };
    let done = items.iter().map(declined).collect();
    let approved = approving::approve(ledger, caller, items).await?;
    land_all(ledger, caller, approved, done).await
}

/// The same for steps that the user has approved already.
pub(super) async fn land_approved(
    ledger: &Ledger,
    caller: &Caller,
    steps: Vec<Step>,
) -> Result<Vec<Done>> {
    let done = steps.iter().map(|_| Done::Not(String::new())).collect();
    let approve =
        |(index, step)| Approved { index, step, was_asked: true, left_out: String::new() };
    let mut approved: Vec<Approved> = steps.into_iter().enumerate().map(approve).collect();
    approved.sort_by_key(|next| next.step.rank());
    land_all(ledger, caller, approved, done).await
}

async fn land_all(
    ledger: &Ledger,
    caller: &Caller,
    approved: Vec<Approved>,
    mut done: Vec<Done>,
) -> Result<Vec<Done>> {
    let workspace = caller.workspace();
    ensure_unchanged(&approved, &workspace)?;

    let edit_of = |next: &Approved| match &next.step {
        Step::Edit { edit, .. } => Some(edit.clone()),
        _ => None,
    };
    let edits: Vec<Edit> = approved.iter().filter_map(edit_of).collect();
    let mut has_failed = false;
    for next in approved {
        let (index, title) = (next.index, next.step.title(&workspace));
        done[index] = match has_failed || caller.cancel.is_cancelled() {
            true => Done::Not(format!("Not done: {title}.")),
            false => match land(ledger, caller, next, &edits).await {
                Ok(Done::Edited { outcome: Outcome::Unverified(reason), .. }) => {
                    Done::Not(format!("Unverified: {title}. It was sent, but {reason}."))
                }
                landed => {
                    landed.unwrap_or_else(|error| Done::Not(format!("Failed: {title}. {error:#}")))
                }
            },
        };
        has_failed |= matches!(done[index], Done::Not(_));
    }
    tell_of_chores(caller, &done).await;
    Ok(done)
}

/// The user may have typed while they were being asked.
fn ensure_unchanged(approved: &[Approved], workspace: &Workspace) -> Result<()> {
    let moves = approved.iter().flat_map(|next| match &next.step {
        Step::Move { files, .. } => files.as_slice(),
        _ => &[],
    });
    let read_after_moves = |path: &Path| match moves.clone().find(|file| file.to == path) {
        Some(file) => workspace.read_whole(&file.from),
        None if moves.clone().any(|file| file.from == path) => Ok(None),
        None => workspace.read_whole(path),
    };
    for Approved { step, .. } in approved {
        let (path, fits) = match step {
            Step::Move { from, .. } => (&from.real, workspace.exists(&from.real)),
            Step::Edit { edit, .. } => {
                let now = read_after_moves(&edit.path)?;
                (&edit.path, edit.fit(&now.unwrap_or_default()).is_some())
            }
            Step::Create { target, .. } => (&target.real, !workspace.exists(&target.real)),
            Step::Delete { target, text } => {
                (&target.real, workspace.read_whole(&target.real)?.is_none_or(|now| now == *text))
            }
        };
        let name = workspace.display(path);
        ensure!(
            fits,
            "Nothing was changed: conflict. {name} was changed meanwhile. Read it again."
        );
    }
    Ok(())
}

async fn land(ledger: &Ledger, caller: &Caller, next: Approved, edits: &[Edit]) -> Result<Done> {
    let Approved { step, was_asked: reviewed, left_out, .. } = next;
    let label = &proposal::label(caller, &step.title(&caller.workspace()));
    let occasion = Occasion { cause: Cause::Tool { reviewed }, label, editor_confirms: false };
    match step {
        Step::Move { from, to, files } => {
            for (file, moved) in files.iter().zip(0..) {
                let causes = |creation: &Transition| {
                    // A binary file has no lines to mark.
                    let reviewed = reviewed || is_stand_in(creation.text_after());
                    [Cause::Move { from: file.from.clone(), reviewed }, Cause::Tool { reviewed }]
                };
                let landed = recording::land_move(ledger, caller, file, edits, causes).await;
                landed.with_context(|| {
                    format!("{} had been moved by then", counted(moved, "file"))
                })?;
            }
            if from.real.is_dir() && caller.workspace().draft_for(&from.real).is_none() {
                crate::workspace::remove_empty_folders(&from.real);
            }
            Ok(Done::Moved { from: from.real, to: to.real, files })
        }
        Step::Edit { edit, .. } => {
            let landed =
                recording::land(ledger, caller, &Change::Edit(edit.clone()), occasion).await?;
            let outcome = proposal::outcome(ledger, caller, &edit, landed, left_out)?;
            Ok(Done::Edited { path: edit.path, outcome })
        }
        Step::Create { target: Target { real: path, .. }, text, original } => {
            let creation = Change::Restore { path: path.clone(), text, original: Some(original) };
            match recording::land(ledger, caller, &creation, occasion).await? {
                Landed::Applied(change) => {
                    let outcome = Outcome::Landed { change, left_out };
                    Ok(Done::Edited { path, outcome })
                }
                other => bail!(other.describe()),
            }
        }
        Step::Delete { target, text } => {
            let deletion = Change::Delete { path: target.real.clone(), text };
            match recording::land(ledger, caller, &deletion, occasion).await? {
                Landed::Applied(change) => Ok(Done::Deleted { path: target.real, change }),
                other => bail!(other.describe()),
            }
        }
    }
}

/// Some editors keep the buffer of a file that has gone.
async fn tell_of_chores(caller: &Caller, done: &[Done]) {
    let gone = done.iter().flat_map(|done| match done {
        Done::Moved { files, .. } => files.iter().map(|file| file.from.clone()).collect(),
        Done::Deleted { path, .. } => vec![path.clone()],
        Done::Edited { .. } | Done::Not(_) => Vec::new(),
    });
    let workspace = caller.workspace();
    let gone = gone.filter(|path| !path.exists() && workspace.draft_for(path).is_none());
    let deletions: Vec<_> = gone.map(|path| Change::Delete { path, text: String::new() }).collect();
    for chore in chores::update_buffers(&workspace, &deletions).await {
        caller.notice(Level::Warning, chore);
    }
}
