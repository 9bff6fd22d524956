//! Proposes a tool's changes, and tells the model the truth about them.

use std::path::{Path, PathBuf};

use anyhow::{Result, anyhow, ensure};
use parking_lot::Mutex;

use crate::changes::apply::batch::{self, Done, Item, Step};
use crate::changes::apply::proposal::{self, Marks, Outcome};
use crate::permissions::Caller;
use crate::policy::{Action, Target};
use crate::text::diff;
use crate::text::display::{clip, counted, fenced};
use crate::tools::framework::context::ToolContext;
use crate::tools::framework::edit_batch::EditBatch;
use crate::tools::framework::output::Output;
use crate::tree::{FileDiff, Node};
use crate::workspace::Edit;

const MAX_DIFF_BYTES: usize = 4000;

/// `action` is the write that the rules judge.
pub async fn apply(edit: Edit, action: &Action, context: &ToolContext) -> Result<Output> {
    apply_all(vec![Step::Edit { edit, action: action.clone() }], context).await
}

/// Lands all of the steps, or says exactly which. In an `EditBatch` they wait for the rest.
pub async fn apply_all(steps: Vec<Step>, context: &ToolContext) -> Result<Output> {
    let tool = &context.caller.tool;
    if let Some(edit_batch) = &context.edit_batch {
        return edit_batch.lock().add(&context.call_id, tool, steps).map(|()| Output::default());
    }
    let items = steps.into_iter().map(|step| Item { tool: tool.clone(), step }).collect();
    Ok(combine_outputs(land(items, context).await?, context))
}

/// Asks about the changes that have been gathered, lands them, and leaves each call its result.
pub async fn settle(edit_batch: &Mutex<EditBatch>, context: &ToolContext) {
    let EditBatch { items, calls, mut results } = std::mem::take(&mut *edit_batch.lock());
    let landed = land(items, context).await;
    for (at, (id, own)) in calls.iter().enumerate() {
        let later = &calls[at + 1..];
        let result = landed.as_ref().map_err(|error| anyhow!("{error:#}")).map(|outputs| {
            // A file that several calls edited has one diff, which the last of them shows.
            let part = |item: &usize| match later.iter().any(|(_, items)| items.contains(item)) {
                true if !outputs[*item].failed => {
                    let text = "Sent with a later edit of the same file, whose result covers both.";
                    Output {
                        path: outputs[*item].path.clone(),
                        ..Output::new(text, "with a later edit")
                    }
                }
                true => Output { diff: None, ..outputs[*item].clone() },
                false => outputs[*item].clone(),
            };
            combine_outputs(own.iter().map(part).collect(), context)
        });
        results.push((id.clone(), result));
    }
    edit_batch.lock().results = results;
}

/// What each item came to.
async fn land(mut items: Vec<Item>, context: &ToolContext) -> Result<Vec<Output>> {
    let ToolContext { caller, ledger, runner, checks, .. } = context;
    let steps: Vec<&Step> = items.iter().map(|item| &item.step).collect();
    checks.lock().await.before(&steps, runner, caller).await;
    let is_lone = items.len() == 1;
    let outputs = match items.pop_if(|item| is_lone && matches!(item.step, Step::Edit { .. })) {
        Some(Item { tool, step: Step::Edit { edit, action } }) => {
            let (path, caller) = (edit.path.clone(), &Caller { tool, ..caller.clone() });
            let outcome =
                proposal::propose(ledger, caller, edit, &action, Marks::IfUnasked).await?;
            vec![describe_edit(&path, outcome, context)]
        }
        _ => {
            let done = batch::propose(ledger, caller, items).await?;
            done.into_iter().map(|done| describe(done, context)).collect()
        }
    };
    let landed = outputs.iter().filter(|output| !output.failed);
    checks.lock().await.note_changed(landed.filter_map(|output| output.path.clone()));
    Ok(outputs)
}

/// One result for the steps of one call.
fn combine_outputs(outputs: Vec<Output>, context: &ToolContext) -> Output {
    let outputs = match <[Output; 1]>::try_from(outputs) {
        Ok([only]) => return only,
        Err(several) => several,
    };
    let landed = outputs.iter().filter(|output| !output.failed).count();
    let (summary, failed) = (counted(landed, "change"), landed < outputs.len());
    let mut all = Output { summary, failed, ..Output::default() };
    for output in outputs {
        all.note(output.content.text);
        if let (Some(path), Some(shown)) = (&output.path, output.diff) {
            let heading = format!("=== {}\n", context.workspace.display(path));
            all.diff.get_or_insert_default().extend([heading, shown]);
        }
        all.other_paths.extend(output.path);
    }
    all.path = all.other_paths.iter().find(|path| path.is_file()).cloned();
    all
}

fn describe(done: Done, context: &ToolContext) -> Output {
    let name = |path: &Path| context.workspace.display(path);
    match done {
        Done::Not(why) => Output { failed: true, ..Output::new(why, "not applied") },
        Done::Edited { path, outcome } => describe_edit(&path, outcome, context),
        Done::Moved { from, to, files } => {
            files.iter().for_each(|file| context.seen.lock().moved(&file.from, Some(&file.to)));
            let place = context.workspace.draft_for(&to).map_or("", |_| " in the draft");
            let mut text = format!("Moved {} to {}{place}.", name(&from), name(&to));
            if to.starts_with(context.caller.rules().shared_sandbox.temp_dir.folder()) {
                text += " That is this chat's own /tmp, which is deleted when the chat is left.";
            }
            Output { path: Some(to), ..Output::new(text, "moved") }
        }
        Done::Put(FileDiff { path, before, after }) => {
            context.seen.lock().moved(&path, None);
            let output = match after {
                Some(_) => Output::new(format!("Wrote {}.", name(&path)), "written"),
                None => Output::new(format!("Deleted {}.", name(&path)), "deleted"),
            };
            let shown = diff::unified(&Node::for_display(&before), &Node::for_display(&after));
            Output { diff: Some(shown), path: Some(path), ..output }
        }
    }
}

pub fn describe_edit(path: &Path, outcome: Outcome, context: &ToolContext) -> Output {
    let name = context.caller.workspace().display(path);
    let (change, left_out, caveat) = match outcome {
        Outcome::Landed { change, left_out, caveat } => (*change, left_out, caveat),
        Outcome::Unverified(reason) => {
            let text = format!(
                "Unverified: the edit to {name} was sent, but {reason}. Do not assume that it landed."
            );
            return Output {
                failed: true,
                path: Some(path.to_owned()),
                ..Output::new(text, "unverified")
            };
        }
    };
    let (before, after) = (change.text_before(), change.text_after());
    context.seen.lock().wrote(path, before, &change.shared_text_after(), change.in_buffer);

    let shown = diff::unified(before, after);
    let count = |sign: char| shown.lines().filter(|line| line.starts_with(sign)).count();
    let summary = format!("+{} -{}", count('+'), count('-'));
    let output = if left_out.is_empty() {
        let place = match context.workspace.draft_for(path) {
            Some(_) => " in the draft",
            None if change.in_buffer => " in the editor's buffer",
            None => "",
        };
        let caveat = caveat.map(|caveat| format!(" {caveat}")).unwrap_or_default();
        Output::new(format!("Applied to {name}{place} ({summary}).{caveat}"), summary)
    } else {
        let applied = fenced("diff", &clip(&shown, MAX_DIFF_BYTES));
        let left_out = fenced("diff", &clip(&left_out, MAX_DIFF_BYTES));
        let text = format!(
            "Partly applied to {name}. This landed:\n{applied}\
             The user declined the rest; do not redo it:\n{left_out}"
        );
        Output::new(text, format!("{summary}, partly applied"))
    };
    Output { diff: Some(shown), bytes: Some(after.len()), path: Some(path.to_owned()), ..output }
}

/// A miss must not reveal a file that reading would have asked about.
pub fn may_quote(target: &Target, context: &ToolContext) -> bool {
    context.rules().policy.judge("Read", &Action::Read(target.clone())).is_allow()
}

/// What a move or a deletion names. Its real path would be the target of a link, and not the link.
pub async fn whole_file(name: &str, context: &ToolContext) -> Result<Target> {
    let named: PathBuf = context.caller.target(name)?.named.components().collect();
    ensure!(!context.workspace.is_link(&named), "{name} is a link; use Bash to move or remove it");
    context.existing(name).await
}
