//! The one way from a tool to a changed file: judge, ask, and land.

use anyhow::{Result, bail};

use super::recording::{self, ApplyOptions};
use crate::changes::ledger::Ledger;
use crate::changes::ledger::file_record::HunkFingerprint;
use crate::changes::ledger::pending_change::Cause;
use crate::host::approvals::Answer;
use crate::host::{Approval, ApprovalKind, Risk};
use crate::permissions::{Caller, Decider, declined};
use crate::policy::{Action, Question};
use crate::text::diff;
use crate::text::edits::{self, Replacement};
use crate::text::endings::{have_other_endings, same_content};
use crate::workspace::apply::landing;
use crate::workspace::{Change, Edit, Landed, Transition, Workspace};

/// What came of an edit that was not refused.
pub enum Outcome {
    Landed {
        change: Box<Transition>,
        /// A diff of the hunks that the user declined.
        left_out: String,
        /// Says where the editor gave the text other line endings than the edit has.
        caveat: Option<&'static str>,
    },
    /// The edit was sent, but may not have landed. The string says why that is unknown.
    Unverified(String),
}

/// When an edit that has landed is marked for review.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Marks {
    IfUnasked,
    Always,
}

/// `action` is the write that the rules judge. An edit that does not land is an error.
pub async fn propose(
    ledger: &Ledger,
    caller: &Caller,
    mut edit: Edit,
    action: &Action,
    marks: Marks,
) -> Result<Outcome> {
    let workspace = caller.workspace();
    let title = title(&edit, &workspace);
    let mut label = label(caller, &title);

    ledger.refresh();
    let mut turn_to_ask = None;
    if question_about(ledger, caller, &edit, action)?.is_some() {
        turn_to_ask = Some(caller.permissions.turn_to_ask().await);
    }
    // The answer to an earlier question may have settled this one.
    let question = question_about(ledger, caller, &edit, action)?;
    // Some editors create a file without asking, so that goes through the queue.
    let editor_confirms = question.is_some()
        && caller.can_answer
        && edit.base.is_some()
        && workspace.editor_for(&edit.path).is_some()
        && workspace.abilities().confirms_edits
        && !workspace.is_normalized(&edit.path)
        && !landing::needs_disk(&workspace, &edit);
    let mut left_out = String::new();
    match &question {
        Some(question) if editor_confirms => {
            label += &format!(" ({} risk: {})", question.risk.name(), question.reason);
            caller.record_ruling(false, Decider::NoAnswer);
        }
        Some(question) => left_out = review(ledger, caller, &mut edit, title, question).await?,
        None => {}
    }
    let _turn_to_ask = turn_to_ask.filter(|_| editor_confirms);

    let cause = Cause::Tool { reviewed: question.is_some() && marks == Marks::IfUnasked };
    let options = ApplyOptions { editor_confirms, ..ApplyOptions::new(cause, &label) };
    let landed = recording::land(ledger, caller, &Change::Edit(edit.clone()), options).await?;
    if editor_confirms {
        let is_allowed = !matches!(landed, Landed::Declined | Landed::DeclinedOrStale);
        caller.record_ruling(is_allowed, Decider::User(Some("in the editor")));
    }
    outcome(ledger, caller, &edit, landed, left_out)
}

pub fn title(edit: &Edit, workspace: &Workspace) -> String {
    let verb = if edit.base.is_some() { "Edit" } else { "Create" };
    format!("{verb} {}", workspace.display(&edit.path))
}

/// Names the undo step.
pub fn label(caller: &Caller, title: &str) -> String {
    format!("{}: {title}", caller.agent.as_deref().unwrap_or("bufmate"))
}

pub fn outcome(
    ledger: &Ledger,
    caller: &Caller,
    edit: &Edit,
    landed: Landed,
    mut left_out: String,
) -> Result<Outcome> {
    let name = caller.workspace().display(&edit.path);
    match landed {
        Landed::Applied(change) => {
            let caveat =
                change.in_buffer.then(|| endings_caveat(change.text_after(), edit)).flatten();
            Ok(Outcome::Landed { change: change.into(), left_out, caveat })
        }
        Landed::Partly(change) => {
            left_out += &diff::unified(change.text_after(), &edit.after());
            Ok(Outcome::Landed { change: change.into(), left_out, caveat: None })
        }
        Landed::Unverified(reason) => Ok(Outcome::Unverified(reason)),
        Landed::Declined => {
            ledger.update(&caller.chat_id, |chat_ledger| {
                chat_ledger.refuse(fingerprints(edit, &edit.hunks))
            });
            bail!("{} {name} is unchanged by this edit.", declined(&Answer::no(None)))
        }
        Landed::DeclinedOrStale => bail!(
            "Not applied: the user declined it, or typed in {name} while it was on its way. The \
             editor does not say which, so ask before you repeat it."
        ),
        Landed::Refused(reason) => bail!("Not applied: the edit to {name} was refused: {reason}."),
        Landed::Conflict => bail!(
            "Not applied: conflict. The same lines of {name} were changed meanwhile. Read it again."
        ),
    }
}

fn endings_caveat(shown: &str, edit: &Edit) -> Option<&'static str> {
    let wanted = edit.after();
    if edit.before().is_empty() && have_other_endings(shown, &wanted) {
        return Some(
            "The buffer has kept its own line endings, which are not the ones that you wrote.",
        );
    }
    let differs_at_end = shown.ends_with('\n') != wanted.ends_with('\n')
        && !wanted.is_empty()
        && same_content(shown, &wanted);
    differs_at_end.then_some("This editor decides for itself whether the file ends in a newline.")
}

/// A change that the user has already refused is never made again unasked.
pub fn question_about(
    ledger: &Ledger,
    caller: &Caller,
    edit: &Edit,
    action: &Action,
) -> Result<Option<Question>> {
    let question = caller.question_for(action)?;
    let hunks = fingerprints(edit, &edit.hunks);
    let repeats = ledger
        .read(&caller.chat_id, |chat_ledger| hunks.iter().any(|hunk| chat_ledger.is_refused(hunk)));
    if repeats != Some(true) {
        return Ok(question);
    }
    let reason = "it repeats a change that you rejected or undid".to_owned();
    Ok(Some(match question {
        Some(question) => Question { reason: format!("{}; {reason}", question.reason), ..question },
        None => Question { risk: Risk::Medium, reason, grants: Vec::new(), insistent: true },
    }))
}

/// Asks through the queue, and takes out the hunks that the user rejected. Returns those as a diff.
async fn review(
    ledger: &Ledger,
    caller: &Caller,
    edit: &mut Edit,
    title: String,
    question: &Question,
) -> Result<String> {
    let (before, after) = (edit.before().to_owned(), edit.after());
    let request = Approval {
        kind: ApprovalKind::Edit,
        title,
        detail: diff::unified(&before, &after),
        path: Some(edit.path.clone()),
        old_text: Some(before),
        new_text: Some(after),
        ..Approval::default()
    };
    let answer = caller.ask_permission(request, question).await;
    let left_out = take_answer(ledger, caller, edit, answer.as_ref().ok(), 0);
    answer.map(|_| left_out)
}

/// Takes the hunks that the user rejected out of the question's `file`, and returns them as a diff.
/// With no `answer`, it was not approved.
pub fn take_answer(
    ledger: &Ledger,
    caller: &Caller,
    edit: &mut Edit,
    answer: Option<&Answer>,
    file: usize,
) -> String {
    if answer.is_none() && (!caller.can_answer || caller.cancel.is_cancelled()) {
        return String::new();
    }
    let hunks = diff::lines(edit.before(), &edit.after());
    let mut rejected = Vec::new();
    edit.hunks.clear();
    for (index, hunk) in hunks.into_iter().enumerate() {
        match answer.is_some_and(|answer| answer.keeps(file, index)) {
            true => edit.hunks.push(hunk),
            false => rejected.push(hunk),
        }
    }
    ledger.update(&caller.chat_id, |chat_ledger| {
        chat_ledger.refuse(fingerprints(edit, &rejected));
        chat_ledger.allow_again(fingerprints(edit, &edit.hunks));
    });
    diff::unified(edit.before(), &edits::apply(edit.before(), &rejected))
}

fn fingerprints(edit: &Edit, hunks: &[Replacement]) -> Vec<HunkFingerprint> {
    let of = |hunk: &Replacement| {
        HunkFingerprint::of(&edit.path, &edit.before()[hunk.range.clone()], &hunk.text)
    };
    hunks.iter().map(of).collect()
}
