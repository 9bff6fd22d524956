//! Where a draft can have no working copy, a command runs in the project. One that may write waits
//! until the draft has landed there.

use anyhow::{Context, Result, bail, ensure};

use super::accept::{self, Accepted};
use super::review::Review;
use super::state::Draft;
use crate::changes::Ledger;
use crate::host::{Approval, ApprovalKind, Choice, Decision, Level};
use crate::permissions::{Caller, Decider, declined};
use crate::text::display::one_line;

const MAX_TITLE_BYTES: usize = 60;

/// Returns a note for the model. `why` says why there is no working copy.
pub async fn land_first(
    ledger: &Ledger,
    draft: &Draft,
    caller: &Caller,
    (line, is_read_only): (&str, bool),
    why: &str,
) -> Result<Option<String>> {
    let caller = &caller.outside_draft();
    let (review, rules) = (Review::new(ledger, draft, caller), caller.rules());
    let (shown, reason) =
        (one_line(line, MAX_TITLE_BYTES), format!("commands cannot run in a draft here: {why}"));
    if !review.has_changes() {
        // Without a sandbox, the rules have asked already.
        if !is_read_only && rules.sandbox.is_some() && !rules.policy.approve_all {
            let request = Approval::yes_or_no(
                format!("Run {shown} in the project"),
                line.to_owned(),
                &reason,
            );
            caller.confirm(Approval { kind: ApprovalKind::Command, ..request }).await?;
        }
        return Ok(None);
    }
    if is_read_only {
        return Ok(Some(format!(
            "[It ran on the project, which lacks the draft's changes to {}. Read and Grep see those.]",
            rules.workspace.display_all(&review.shown_paths())
        )));
    }
    if !caller.can_answer {
        caller.record_ruling(false, Decider::Nobody);
        bail!("The command did not run: {reason}, and there is nobody to accept the draft first.");
    }
    let mut request = Approval {
        title: format!("Accept the draft, to run {shown}"),
        reason,
        choices: vec![
            Choice::new(Decision::Once, "Accept, and run it"),
            Choice::new(Decision::Deny, "Keep the draft, and skip the command"),
        ],
        ..review.request(draft, caller, &[])
    };
    request.notes.push(format!("The command: `{}`", one_line(line, usize::MAX)));
    let answer = caller.ask(request).await;
    caller.record_ruling(answer.is_yes(), Decider::User(None));
    ensure!(answer.is_yes(), declined(&answer));
    review.leave_out(ledger, draft, caller, &answer)?;
    match accept::accept(ledger, draft, caller, async { Ok(()) })
        .await
        .context("The command did not run")?
    {
        Accepted::Landed(report) => {
            draft.clear_files()?;
            caller.notice(Level::Info, &report);
            Ok(Some(
                "[The user accepted the draft first, and the command ran in the project.]".into(),
            ))
        }

        Accepted::Returned => {
            bail!("The command did not run: the user has changed the same lines as the draft.")
        }
    }
}
