//! Lands a draft in the user's buffers and files, merged with what they have done meanwhile. It
//! lands whole, or it stays and the error says why.

use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use anyhow::{Context, Result, bail, ensure};

use super::review::Review;
use super::state::{Draft, Entry, MadeBy, Winner};
use super::{accepted_tree, checks};
use crate::changes::apply::recording;
use crate::changes::apply::transaction::{self, Operation, Transaction};
use crate::changes::{Cause, Ledger};
use crate::config::Mode;
use crate::host::{Approval, ApprovalKind, Choice, Decision, OVERLAP_TOOL, Risk};
use crate::log::LogError;
use crate::os::disk;
use crate::permissions::Caller;
use crate::text::diff;
use crate::tree::{FileDiff, Node, merge_file};
use crate::workspace::apply::whole_file;
use crate::workspace::buffers::users_version;
use crate::workspace::{Move, Put, Workspace};

pub enum Accepted {
    /// The draft has landed, and the string is the report. The caller ends the draft.
    Landed(String),
    /// The user keeps their own lines, and wants the agent to mend the draft. Nothing has landed.
    Returned,
}

/// `caller` is outside the draft. `may_land` is awaited once nothing else is in the way, and its
/// error keeps the draft. What it gives is held until the draft has landed.
pub async fn accept<Guard>(
    ledger: &Ledger,
    draft: &Draft,
    caller: &Caller,
    may_land: impl Future<Output = Result<Guard>>,
) -> Result<Accepted> {
    draft.ensure_readable()?;
    ensure!(
        caller.rules().policy.mode != Mode::Plan,
        "plan mode is read-only; choose another /mode"
    );
    match Box::pin(try_to_accept(ledger, draft, caller, may_land)).await {
        Err(error) => {
            let landed = landed_part(ledger, draft, caller);
            if landed.is_empty() {
                draft.update_log(|log| log.landing_turn = None).or_log("cannot store a draft");
                bail!("Nothing has landed, and the draft stays: {error:#}");
            }
            bail!(
                "Only {} has landed: {error:#}\n`/accept` lands the rest, and `/undo` takes that part out.",
                caller.workspace().display_all(&landed)
            )
        }
        accepted => accepted,
    }
}

/// The files that an accept which was cut short has changed in the project.
pub fn landed_part(ledger: &Ledger, draft: &Draft, caller: &Caller) -> Vec<PathBuf> {
    ledger.refresh();
    let turn_id = draft.log().landing_turn;
    turn_id.map(|turn_id| ledger.files_of_turn(&caller.chat_id, &turn_id)).unwrap_or_default()
}

async fn try_to_accept<Guard>(
    ledger: &Ledger,
    draft: &Draft,
    caller: &Caller,
    may_land: impl Future<Output = Result<Guard>>,
) -> Result<Accepted> {
    if final_review(ledger, draft, caller).await?.is_none() {
        return Ok(Accepted::Returned);
    }
    let _guard = may_land.await?;
    // That may have taken minutes.
    match final_review(ledger, draft, caller).await? {
        Some(review) => land(ledger, draft, caller, review).await.map(Accepted::Landed),
        None => Ok(Accepted::Returned),
    }
}

/// What would land now. `None` if the user keeps their own lines where the draft overlaps them.
async fn final_review(ledger: &Ledger, draft: &Draft, caller: &Caller) -> Result<Option<Review>> {
    let workspace = caller.workspace();
    let documents = &workspace.documents;
    let may_have_buffer: HashSet<PathBuf> =
        documents.paths().into_iter().chain(documents.unreported_edits()).collect();
    for path in draft.paths().iter().filter(|path| may_have_buffer.contains(*path)) {
        if draft.entry(path).is_some_and(|entry| entry.is_change()) {
            recording::ensure_current(caller, path).await?;
        }
    }
    let review = loop {
        // The user may type on while they are asked.
        let review = Review::new(ledger, draft, caller);
        if !review.changes.iter().any(|(_, entry)| entry.overlaps) {
            break review;
        }
        if !may_replace_users_lines(draft, caller).await? {
            return Ok(None);
        }
    };
    ensure!(!draft.mark_as_shown()?, "a job has changed it since you saw it. Review it again.");
    ensure!(
        review.denied.is_empty(),
        "a rule denies the change to {}. Leave that out in the review, or have the agent take it back.",
        workspace.display_all(&review.denied)
    );
    Ok(Some(review))
}

/// Asks about the lines that both have changed, and at a yes gives them to the draft.
async fn may_replace_users_lines(draft: &Draft, caller: &Caller) -> Result<bool> {
    let workspace = caller.workspace();
    let names = workspace.display_all(&checks::overlapping(draft));
    ensure!(
        caller.can_answer,
        "you and the draft have changed the same lines of {names}. Send a \
         message, and the agent adapts the draft to yours."
    );
    let detail = overlaps_shown(draft, &workspace)?;
    let request = Approval {
        kind: ApprovalKind::Edit,
        title: format!("Replace your lines in {names} with the draft's"),
        detail: detail.clone(),
        risk: Risk::Medium,
        reason: "you and the draft have changed the same lines".to_owned(),
        choices: vec![
            Choice::new(Decision::Once, "Use the draft's lines"),
            Choice::new(Decision::Deny, "Keep mine, and have the agent adapt the draft"),
        ],
        ..Approval::default()
    };
    let answer = caller.using(OVERLAP_TOOL).ask(request).await;
    ensure!(!caller.cancel.is_cancelled(), "it was stopped.");
    if answer.is_yes() && overlaps_shown(draft, &workspace)? == detail {
        draft.settle_overlaps(Winner::Draft)?;
    }
    if let Some(reason) = &answer.reason {
        draft.update_log(|log| log.notes.push(format!("The user says: {reason}")))?;
    }
    Ok(answer.is_yes())
}

/// What the user's text would become, in the lines that both have changed.
fn overlaps_shown(draft: &Draft, workspace: &Workspace) -> Result<String> {
    let mut shown = String::new();
    for (path, entry) in draft.changes().into_iter().filter(|(_, entry)| entry.overlaps) {
        let path = entry.moved_from.unwrap_or(path);
        let theirs = users_version::read(&draft.documents, &path)?;
        let [users_win, draft_wins] =
            [(&entry.now, &theirs), (&theirs, &entry.now)].map(|(loser, winner)| {
                Node::for_display(&merge_file(&entry.base, loser, winner).version)
            });
        shown += &format!(
            "=== {}\n{}",
            workspace.display(&path),
            diff::unified(&users_win, &draft_wins)
        );
    }
    Ok(shown)
}

async fn land(ledger: &Ledger, draft: &Draft, caller: &Caller, review: Review) -> Result<String> {
    let workspace = caller.workspace();

    let (shown_paths, mut changes) = (review.shown_paths(), review.into_changes());
    // A build compares times, so a file must not seem newer than those that the agent changed later.
    changes.sort_by_key(|(_, entry)| entry.changed_at);
    let mut operations = operations(&changes, &workspace)?;
    let misfits = transaction::fit_to_folders(&mut operations);
    ensure!(
        misfits.blocked.is_empty(),
        "a file or folder of yours is in the way of {}. Move that, or have the agent adapt the draft.",
        workspace.display_all(&misfits.blocked)
    );
    let earlier = landed_part(ledger, draft, caller);
    if earlier.is_empty() {
        draft.update_log(|log| log.landing_turn = None)?;
    }
    let caller =
        &Caller { turn_id: draft.begin_landing(&changes, &caller.turn_id)?, ..caller.clone() };
    let cause = &|_: &Path, moved_from: Option<&Path>| match moved_from {
        Some(from) => Cause::Move { from: from.into(), reviewed: true },
        None => Cause::Tool { reviewed: true },
    };
    let outcome =
        Transaction { ledger, caller, verb: "Accept", cause }.land_all_or_none(operations).await;
    let steps = outcome.editor_steps.iter().map(|step| format!("\n- {step}"));
    let mut remarks: String = steps.collect();
    if let Some((path, why)) = outcome.failed.first() {
        bail!("{} could not be changed: {why}.{remarks}", workspace.display(path));
    }

    let landed = if shown_paths.is_empty() { earlier } else { shown_paths };
    let headline = match landed.is_empty() {
        true => "Accepted the draft, which changes no file.".to_owned(),
        false => {
            format!("Accepted the draft: {}. `/undo` takes it out.", workspace.display_all(&landed))
        }
    };
    if !misfits.kept_folders.is_empty() {
        let names = workspace.display_all(&misfits.kept_folders);
        remarks += &format!("\n- The folder {names} stays, because it holds other files.");
    }
    let dropped = draft.log().dropped;
    if !dropped.is_empty() {
        remarks +=
            &format!("\n- Too large to keep, so not in the project: {}.", dropped.join(", "));
    }
    Ok(headline + &remarks)
}

fn operations(changes: &[(PathBuf, Entry)], workspace: &Workspace) -> Result<Vec<Operation>> {
    let moved: HashSet<&PathBuf> =
        changes.iter().flat_map(|(_, entry)| &entry.moved_from).collect();
    let before_all_sources = std::cell::LazyCell::new(|| {
        let oldest = accepted_tree::oldest_source_time(&workspace.roots());
        oldest.map_or(SystemTime::now(), disk::system_time).min(SystemTime::now())
            - Duration::from_secs(2)
    });
    let mut operations = Vec::new();
    for (path, entry) in changes.iter().filter(|(path, _)| !moved.contains(path)) {
        // Python would take an older file of the same size for the one in its cache.
        let is_generated = entry.made_by == MadeBy::Build && !disk::is_cached_by_second(path);
        let diff =
            FileDiff { path: path.clone(), before: entry.base.clone(), after: entry.now.clone() };
        let put = Put {
            modified: is_generated.then(|| *before_all_sources),
            keeps_hard_links: entry.made_by == MadeBy::Tool,
            ..diff.into()
        };
        let buffers_name = entry.moved_from.as_deref().unwrap_or(path);
        let changes = whole_file::through_buffer_if_open(workspace, put, buffers_name)
            .with_context(|| workspace.display(buffers_name))?;
        operations.extend(
            entry.moved_from.clone().map(|from| Operation::Move(Move { from, to: path.clone() })),
        );
        operations.extend(changes.into_iter().map(Operation::Change));
    }
    Ok(operations)
}
