//! Proposes a tool's edit, and tells the model the truth about it.

use anyhow::Result;

use super::context::ToolContext;
use super::output::Output;
use crate::changes::proposal::{self, Outcome};
use crate::commands::checks::Baseline;
use crate::policy::Action;
use crate::text::diff;
use crate::text::display::{clip, fenced};
use crate::workspace::Edit;

const MAX_DIFF_BYTES: usize = 4000;

/// `action` is the write that the rules judge.
pub(super) async fn apply(edit: Edit, action: &Action, context: &ToolContext) -> Result<Output> {
    let ToolContext { caller, ledger, runner, .. } = context;
    let path = edit.path.clone();
    let name = caller.workspace().display(&path);
    let baseline = Baseline::before_edit(runner, caller, &path).await;
    let (change, left_out) = match proposal::propose(ledger, caller, edit, action).await? {
        Outcome::Landed { change, left_out } => (change, left_out),
        Outcome::Unverified(reason) => {
            let text = format!(
                "Unverified: the edit to {name} was sent, but {reason}. Do not assume that it landed."
            );
            return Ok(Output {
                failed: true,
                path: Some(path),
                ..Output::new(text, "unverified")
            });
        }
    };
    let (before, after) = (change.text_before(), change.text_after());
    context.seen.lock().wrote(&path, before, after, change.in_buffer);

    let shown = diff::unified(before, after);
    let count = |sign: char| shown.lines().filter(|line| line.starts_with(sign)).count();
    let summary = format!("+{} -{}", count('+'), count('-'));
    let mut output = if left_out.is_empty() {
        let place = if change.in_buffer { " in the editor's buffer" } else { "" };
        Output::new(format!("Applied to {name}{place} ({summary})."), summary)
    } else {
        let applied = fenced("diff", &clip(&shown, MAX_DIFF_BYTES));
        let left_out = fenced("diff", &clip(&left_out, MAX_DIFF_BYTES));
        let text = format!(
            "Partly applied to {name}. This landed:\n{applied}\
             The user declined the rest; do not redo it:\n{left_out}"
        );
        Output::new(text, format!("{summary}, partly applied"))
    };
    output.note(baseline.report(runner, caller, &path).await);
    Ok(Output { diff: Some(shown), bytes: Some(after.len()), path: Some(path), ..output })
}
