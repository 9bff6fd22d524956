//! Several changes that were computed together. All are judged and asked about before any lands.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};

pub use super::approval::Item;
use super::approval::{self, Approved};
use super::buffer_reload;
use super::proposal::{self, Outcome};
use super::recording::{self, ApplyOptions};
pub use super::step::Step;
use crate::changes::ledger::Ledger;
use crate::changes::ledger::pending_change::Cause;
use crate::host::Level;
use crate::log::LogError;
use crate::permissions::Caller;
use crate::text::display::counted;
use crate::tree::{FileDiff, Node, reads_alike};
use crate::workspace::{Change, Edit, Landed, Move, Mover, Workspace};

/// The result of one step.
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
    Put(FileDiff),
    /// The step was not carried out. The string tells the model why.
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
    let mut done: Vec<Done> = items.iter().map(declined).collect();
    let approved = approval::approve(ledger, caller, items).await?;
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
    tell_of_stale_buffers(caller, &done).await;
    Ok(done)
}

/// The user may have typed while they were being asked.
fn ensure_unchanged(approved: &[Approved], workspace: &Workspace) -> Result<()> {
    let moves = approved.iter().flat_map(|next| match &next.step {
        Step::Move { files, .. } => files.as_slice(),
        _ => &[],
    });
    let read_after_moves = |path: &Path| match moves.clone().find(|file| file.to == path) {
        Some(file) => workspace.read(&file.from),
        None if moves.clone().any(|file| file.from == path) => Ok(None),
        None => workspace.read(path),
    };
    for Approved { step, .. } in approved {
        let (path, fits) = match step {
            Step::Move { from, .. } => (&from.real, workspace.exists(&from.real)),
            Step::Edit { edit, .. } => {
                let now = read_after_moves(&edit.path)?;
                (&edit.path, edit.fit(&now.unwrap_or_default()).is_some())
            }
            Step::Put { target, put } => {
                let now = workspace.version(&target.real)?;
                (&target.real, now == put.diff.after || reads_alike(&now, &put.diff.before))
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
    let options = ApplyOptions::new(Cause::Tool { reviewed }, label);
    match step {
        Step::Move { from, to, files, folders } => {
            let put_folder = async |path: &PathBuf, before: Option<&Node>, after: Option<&Node>| {
                let diff =
                    FileDiff { path: path.clone(), before: before.cloned(), after: after.cloned() };
                let options = ApplyOptions::new(Cause::Tool { reviewed: true }, label);
                recording::land(ledger, caller, &Change::Put(diff.into()), options).await
            };
            for (folder, node) in &folders {
                put_folder(&folder.to, None, Some(node)).await?;
            }
            for (file, moved) in files.iter().zip(0..) {
                let clashes = edits.iter().any(|edit| file.clashes_with(edit, &caller.workspace()));
                let mover = if clashes { Mover::Bufmate } else { Mover::Editor };
                let causes =
                    [Cause::Move { from: file.from.clone(), reviewed }, Cause::Tool { reviewed }];
                let landed = recording::land_move(ledger, caller, file, mover, causes).await;
                landed.with_context(|| {
                    format!("{} had been moved by then", counted(moved, "file"))
                })?;
            }
            for (folder, node) in folders.iter().rev() {
                put_folder(&folder.from, Some(node), None).await.or_log("a moved folder stays");
            }
            Ok(Done::Moved { from: from.real, to: to.real, files })
        }
        Step::Edit { edit, .. } => {
            let landed =
                recording::land(ledger, caller, &Change::Edit(edit.clone()), options).await?;
            let outcome = proposal::outcome(ledger, caller, &edit, landed, left_out)?;
            Ok(Done::Edited { path: edit.path, outcome })
        }
        Step::Put { put, .. } => {
            match recording::land(ledger, caller, &Change::Put(put.clone()), options).await? {
                Landed::Applied(_) => Ok(Done::Put(put.diff)),
                other => bail!(other.describe()),
            }
        }
    }
}

/// Some editors keep the buffer of a file that has gone.
async fn tell_of_stale_buffers(caller: &Caller, done: &[Done]) {
    let written = done.iter().flat_map(|done| match done {
        Done::Moved { files, .. } => files.iter().map(|file| file.from.clone()).collect(),
        Done::Put(diff) => vec![diff.path.clone()],
        Done::Edited { .. } | Done::Not(_) => Vec::new(),
    });
    let workspace = caller.workspace();
    let written: Vec<PathBuf> =
        written.filter(|path| workspace.draft_for(path).is_none()).collect();
    for editor_step in buffer_reload::update_buffers(&workspace, &written).await {
        caller.notice(Level::Warning, editor_step);
    }
}
