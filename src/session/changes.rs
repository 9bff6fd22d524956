//! The one way from a tool to a changed file: judge, ask, land, record, and tell the model the truth.

use std::path::Path;

use anyhow::{Result, bail};

use super::permission::declined;
use super::{Call, Output, checks};
use crate::host::approvals::Answer;
use crate::host::{Approval, ApprovalKind, Risk};
use crate::policy::{Action, Question};
use crate::text::display::{clip, fenced};
use crate::text::{diff, edits};
use crate::workspace::journal::Entry;
use crate::workspace::{Change, Landed};

const MAX_DIFF_BYTES: usize = 4000;

impl Call {
    /// The text to compute a change against, once buffer and disk agree. `None` if there is no such file.
    pub async fn text_for_edit(&self, real: &Path) -> Result<Option<String>> {
        self.hold_until_reloaded(real).await?;
        self.workspace.text_for_edit(real).await
    }

    pub async fn land(&self, mut change: Change, action: &Action) -> Result<Output> {
        let name = self.workspace.display(&change.path);
        let title = format!("{} {name}", if change.base.is_some() { "Edit" } else { "Create" });
        let baseline = checks::Baseline::before_edit(self, &change.path).await;

        let mut turn = None;
        if self.question_about(&change, action)?.is_some() {
            turn = Some(self.session.asking.lock().await);
        }
        let question = self.question_about(&change, action)?;
        let in_buffer = self.workspace.editor_for(&change.path).is_some();
        let editor_asks =
            in_buffer && self.workspace.abilities().confirms_edits && self.session.can_answer();
        let (mut label, mut in_editor, mut left_out) = (
            format!("{}: {title}", self.asker.as_deref().unwrap_or("bufmate")),
            false,
            String::new(),
        );
        match &question {
            // Some editors create a file without asking, so that goes through the queue.
            Some(question) if editor_asks && change.base.is_some() => {
                in_editor = true;
                label += &format!(" ({} risk: {})", question.risk.name(), question.reason);
                self.rule(false, "no answer".to_owned());
            }
            Some(question) => left_out = self.review(&mut change, title, question).await?,
            None => {}
        }
        let _turn = turn.filter(|_| in_editor);

        let landed = self.workspace.land(&change, &label, in_editor).await?;
        if in_editor {
            self.rule(!matches!(landed, Landed::Declined), "user: in the editor".to_owned());
        }
        let (before, after) = match landed {
            Landed::Applied { before, after } => (before, after),
            Landed::Partly { before, after } => {
                left_out += &diff::unified(&after, &change.after());
                (before, after)
            }
            Landed::Declined => {
                self.refuse(&change, &change.hunks);
                bail!("{} {name} is unchanged by this edit.", declined(&Answer::no(None)))
            }
            Landed::Refused(reason) => {
                bail!("Not applied: the edit to {name} was refused: {reason}.")
            }
            Landed::Conflict => {
                bail!(
                    "Not applied: conflict. The same lines of {name} were changed meanwhile. Read it again."
                )
            }
            Landed::Unverified(reason) => {
                let text = format!(
                    "Unverified: the edit to {name} was sent, but {reason}. Do not assume that it landed."
                );
                return Ok(Output {
                    failed: true,
                    path: Some(change.path),
                    ..Output::new(text, "unverified")
                });
            }
        };

        let entry = Entry {
            turn_id: &self.turn_id,
            path: &change.path,
            before: change.base.as_ref().map(|_| before.as_str()),
            after: Some(&after),
            reviewed: question.is_some(),
        };
        self.session.record_change(&entry, in_buffer);
        self.seen.lock().wrote(&change.path, &before, &after, in_buffer);

        let shown = diff::unified(&before, &after);
        let count = |sign: char| shown.lines().filter(|line| line.starts_with(sign)).count();
        let summary = format!("+{} -{}", count('+'), count('-'));
        let mut output = if left_out.is_empty() {
            let place = if in_buffer { " in the editor's buffer" } else { "" };
            Output::new(format!("Applied to {name}{place} ({summary})."), summary)
        } else {
            let (applied, left_out) = (
                fenced("diff", &clip(&shown, MAX_DIFF_BYTES)),
                fenced("diff", &clip(&left_out, MAX_DIFF_BYTES)),
            );
            let text = format!(
                "Partly applied to {name}. This landed:\n{applied}The user declined the rest; do not redo it:\n{left_out}"
            );
            Output::new(text, format!("{summary}, partly applied"))
        };
        output.note(baseline.report(self, &change.path).await);
        Ok(Output {
            diff: Some(shown),
            bytes: Some(after.len()),
            path: Some(change.path),
            ..output
        })
    }

    /// A change that the user has already refused is never made again unasked.
    fn question_about(&self, change: &Change, action: &Action) -> Result<Option<Question>> {
        let question = self.question_for(action)?;
        let refused = self.session.refused.lock();
        if !change.hunks.iter().any(|hunk| refused.contains(&refusal(change, hunk))) {
            return Ok(question);
        }
        let reason = "it repeats a change that you rejected or undid".to_owned();
        Ok(Some(match question {
            Some(question) => {
                Question { reason: format!("{}; {reason}", question.reason), ..question }
            }
            None => Question { risk: Risk::Medium, reason, grants: Vec::new(), insistent: true },
        }))
    }

    /// Asks through the queue, and takes out the hunks that the user rejected. Returns those as a diff.
    async fn review(
        &self,
        change: &mut Change,
        title: String,
        question: &Question,
    ) -> Result<String> {
        let (before, after) = (change.before().to_owned(), change.after());
        let hunks = diff::lines(&before, &after);
        let request = Approval {
            kind: ApprovalKind::Edit,
            title,
            detail: diff::unified(&before, &after),
            path: Some(change.path.clone()),
            old_text: Some(before.clone()),
            new_text: Some(after),
            ..Approval::default()
        };
        let answer = self.ask_permission(request, question).await;
        if answer.is_err() && self.session.can_answer() && !self.cancel.is_cancelled() {
            self.refuse(change, &hunks);
        }
        let answer = answer?;
        let (rejected, kept): (Vec<_>, Vec<_>) =
            hunks.into_iter().enumerate().partition(|(at, _)| answer.rejected_hunks.contains(at));
        let rejected: Vec<_> = rejected.into_iter().map(|(_, hunk)| hunk).collect();
        self.refuse(change, &rejected);
        change.hunks = kept.into_iter().map(|(_, hunk)| hunk).collect();
        let mut refused = self.session.refused.lock();
        change.hunks.iter().for_each(|hunk| _ = refused.remove(&refusal(change, hunk)));
        Ok(diff::unified(&before, &edits::apply(&before, &rejected)))
    }

    fn refuse(&self, change: &Change, hunks: &[edits::Replacement]) {
        self.session.refused.lock().extend(hunks.iter().map(|hunk| refusal(change, hunk)));
    }
}

fn refusal(change: &Change, hunk: &edits::Replacement) -> (std::path::PathBuf, String, String) {
    (change.path.clone(), change.before()[hunk.range.clone()].to_owned(), hunk.text.clone())
}
