//! Several changes that a tool computed together. All are judged and asked about before any lands.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};

use super::chores;
use super::intent::Cause;
use super::ledger::Ledger;
use super::proposal::{self, Outcome};
use super::recording::{self, Occasion};
use crate::host::{Approval, ApprovalKind, Level, Risk};
use crate::permissions::Caller;
use crate::policy::{Action, Question, Target};
use crate::text::diff;
use crate::text::display::counted;
use crate::workspace::{Change, DiskState, Edit, Landed, Move, Transition, Workspace};

/// What the user is asked about as one. Moves land first and deletions last, so that no text is
/// ever in no file.
pub enum Step {
    /// A file, or all the files of a folder.
    Move {
        from: Target,
        to: Target,
        files: Vec<Move>,
    },
    Edit {
        edit: Edit,
        action: Action,
    },
    Delete {
        target: Target,
        text: String,
    },
}

/// What a step came to.
pub enum Done {
    Moved { from: PathBuf, to: PathBuf, files: Vec<Move> },
    Edited { path: PathBuf, outcome: Outcome },
    Deleted { path: PathBuf, change: Transition },
}

pub struct Report {
    pub done: Vec<Done>,
    /// Why the rest did not land, and what that rest is.
    pub failure: Option<String>,
}

struct Approved {
    step: Step,
    was_asked: bool,
    /// A diff of the hunks that the user declined.
    left_out: String,
}

/// An error means that nothing was changed.
pub async fn propose(ledger: &Ledger, caller: &Caller, mut steps: Vec<Step>) -> Result<Report> {
    let workspace = caller.workspace();
    steps.sort_by_key(Step::rank);
    let approved = approve(ledger, caller, steps).await?;
    ensure_unchanged(&approved, &workspace)?;

    let mut report = Report { done: Vec::new(), failure: None };
    let mut remaining = approved.into_iter();
    while let Some(next) = remaining.next() {
        let title = next.step.title(&workspace);
        let landed = match caller.cancel.is_cancelled() {
            true => Err(anyhow::anyhow!("the user stopped it")),
            false => land(ledger, caller, next).await,
        };
        let problem = match landed {
            Ok(Done::Edited { outcome: Outcome::Unverified(reason), .. }) => {
                format!("Unverified: {title}. It was sent, but {reason}.")
            }
            Ok(done) => {
                report.done.push(done);
                continue;
            }
            Err(error) => format!("Failed: {title}. {error:#}"),
        };
        let rest = remaining.map(|next| format!("\nNot done: {}.", next.step.title(&workspace)));
        report.failure = Some(problem + &rest.collect::<String>());
        break;
    }
    tell_of_chores(caller, &report.done).await;
    Ok(report)
}

async fn approve(ledger: &Ledger, caller: &Caller, steps: Vec<Step>) -> Result<Vec<Approved>> {
    let workspace = caller.workspace();
    ledger.refresh();
    let mut asking = 0;
    for step in &steps {
        asking += usize::from(step.question(ledger, caller)?.is_some());
    }
    let _turn_to_ask = match asking {
        0 => None,
        _ => Some(caller.permissions.turn_to_ask().await),
    };
    let (count, mut approved) = (steps.len(), Vec::new());
    for (mut step, number) in steps.into_iter().zip(1..) {
        // The answer to an earlier question may have settled this one.
        let Some(mut question) = step.question(ledger, caller)? else {
            approved.push(Approved { step, was_asked: false, left_out: String::new() });
            continue;
        };
        let mut title = step.title(&workspace);
        if count > 1 {
            title += &format!(" ({number} of {count})");
            question.reason += "; if you reject it, none of these changes is made";
        }
        let left_out = match &mut step {
            Step::Edit { edit, .. } => {
                proposal::review(ledger, caller, edit, title, &question).await?
            }
            other => {
                let request = Approval { title, ..other.request(&workspace) };
                caller.ask_permission(request, &question).await.map(|_| String::new())?
            }
        };
        approved.push(Approved { step, was_asked: true, left_out });
    }
    Ok(approved)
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

async fn land(ledger: &Ledger, caller: &Caller, next: Approved) -> Result<Done> {
    let Approved { step, was_asked: reviewed, left_out } = next;
    let label = &proposal::label(caller, &step.title(&caller.workspace()));
    let occasion = Occasion { cause: Cause::Tool { reviewed }, label, editor_confirms: false };
    match step {
        Step::Move { from, to, files } => {
            for (file, moved) in files.iter().zip(0..) {
                let landed = recording::land_move(ledger, caller, file, reviewed).await;
                landed.with_context(|| {
                    format!("{} had been moved by then", counted(moved, "file"))
                })?;
            }
            if from.real.is_dir() {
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
        Done::Edited { .. } => Vec::new(),
    });
    let gone = gone.filter(|path| !path.exists());
    let deletions: Vec<_> = gone.map(|path| Change::Delete { path, text: String::new() }).collect();
    for chore in chores::update_buffers(&caller.workspace(), &deletions).await {
        caller.notice(Level::Warning, chore);
    }
}

impl Step {
    fn rank(&self) -> u8 {
        match self {
            Step::Move { .. } => 0,
            Step::Edit { .. } => 1,
            Step::Delete { .. } => 2,
        }
    }

    fn title(&self, workspace: &Workspace) -> String {
        match self {
            Step::Move { from, to, .. } => {
                format!("Move {} to {}", workspace.display(&from.real), workspace.display(&to.real))
            }
            Step::Edit { edit, .. } => proposal::title(edit, workspace),
            Step::Delete { target, .. } => format!("Delete {}", workspace.display(&target.real)),
        }
    }

    /// An error if it is denied.
    fn question(&self, ledger: &Ledger, caller: &Caller) -> Result<Option<Question>> {
        match self {
            Step::Edit { edit, action } => proposal::question_about(ledger, caller, edit, action),
            Step::Move { from, to, files } => {
                let inside = files.iter().flat_map(|file| [&file.from, &file.to]);
                let inside = inside.map(|path| Target { named: path.clone(), real: path.clone() });
                let targets = [from.clone(), to.clone()].into_iter().chain(inside).collect();
                let mut question = caller.question_for(&Action::WriteAll(targets))?;
                // Under its new name, a rule might no longer guard it.
                let rules = caller.rules();
                let mut sources = files.iter().map(|file| &file.from);
                if let Some(path) = sources.find(|path| !rules.policy.may_show(path, true)) {
                    let source = Target { named: path.clone(), real: path.clone() };
                    question = question.or(caller.question_for(&Action::Read(source))?);
                }
                Ok(question)
            }
            Step::Delete { target, .. } => {
                let action = Action::Write { target: target.clone(), overwrites: true };
                let question = caller.question_for(&action)?;
                let state = caller.workspace().documents.disk_state(&target.real);
                let holds_typing = state.is_some_and(|state| state != DiskState::Saved)
                    && ledger.unsaved_file(&target.real).is_none_or(|file| file.holds_typing);
                let reason = "its buffer holds your unsaved typing".to_owned();
                let typing =
                    Question { risk: Risk::High, reason, grants: Vec::new(), insistent: true };
                Ok(if holds_typing { Some(typing) } else { question })
            }
        }
    }

    fn request(&self, workspace: &Workspace) -> Approval {
        let line = |file: &Move| {
            format!("{} → {}", workspace.display(&file.from), workspace.display(&file.to))
        };
        match self {
            Step::Move { files, .. } => {
                let detail = files.iter().map(line).collect::<Vec<_>>().join("\n");
                Approval { detail, ..Approval::default() }
            }
            Step::Delete { target, text } => Approval {
                kind: ApprovalKind::Edit,
                detail: diff::unified(text, ""),
                path: Some(target.real.clone()),
                ..Approval::default()
            },
            Step::Edit { .. } => Approval::default(),
        }
    }
}
