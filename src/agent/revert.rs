//! Takes the agent's changes out again, and leaves everyone else's in.

use anyhow::{Result, bail};

use super::Chat;
use super::transcript::Record;
use crate::host::{Approval, ApprovalKind, Level};
use crate::session::Call;
use crate::text::display::counted;
use crate::text::edits::{self, Replacement};
use crate::text::{diff, endings, tracked::Hunk};
use crate::workspace::journal::FileChanges;
use crate::workspace::{Change, Landed};

pub enum Reverted {
    Done,
    NothingLeft,
    /// What stays, and why.
    Partly(String),
}

/// Returns a report, and whether everything was taken out.
pub async fn turn(chat: &Chat, turn_id: Option<&str>, call: &Call) -> Result<(String, bool)> {
    let (turn_id, files, gaps) = {
        let journal = chat.session.journal.lock();
        let Some(turn_id) = turn_id.or(journal.latest_turn()).or(journal.latest_gap()) else {
            bail!("no turn of this chat has changes left to revert")
        };
        (turn_id.to_owned(), journal.of_turn(turn_id), journal.gaps(turn_id))
    };
    if files.is_empty() && gaps.is_empty() {
        bail!("turn {turn_id} has no changes left to revert");
    }
    let (mut done, mut problems) = (Vec::new(), Vec::new());
    for changes in &files {
        let name = call.workspace.display(&changes.path);
        match file(changes, |_| true, call).await {
            Ok(Reverted::Done) => done.push(name),
            Ok(Reverted::NothingLeft) => {}
            Ok(Reverted::Partly(what)) => problems.push(format!("- {name}: {what}")),
            Err(error) => problems.push(format!("- {name} was not reverted: {error:#}")),
        }
    }
    let complete = problems.is_empty();
    if complete {
        chat.session.journal.lock().forget(&turn_id);
        chat.conversation.log.write(Record::Reverted { turn_id });
    }
    let headline = match done.is_empty() {
        true if complete && gaps.is_empty() => {
            "That turn's changes had been taken out already.".to_owned()
        }
        true => "No file was fully reverted.".to_owned(),
        false => format!("Reverted {}.", done.join(", ")),
    };
    problems.extend(gaps.iter().map(|gap| format!("- Cannot restore {gap}.")));
    let report = [headline].into_iter().chain(problems).collect::<Vec<_>>().join("\n");
    chat.conversation.notes.lock().push(format!(
        "The user reverted one of your turns. Do not redo it unless they ask. {report}"
    ));
    Ok((report, complete))
}

/// Takes out the `chosen` hunks of one file.
pub async fn file(
    changes: &FileChanges,
    chosen: impl Fn(&Hunk) -> bool,
    call: &Call,
) -> Result<Reverted> {
    let name = call.workspace.display(&changes.path);
    let current = call.text_for_edit(&changes.path).await?;
    if current.is_none() && (changes.created || !changes.deleted) {
        return Ok(if changes.created {
            Reverted::NothingLeft
        } else {
            Reverted::Partly("it has been deleted since".to_owned())
        });
    }
    let text = current.as_deref().unwrap_or_default();
    let (mut undo, mut kept) = (Vec::new(), 0);
    for hunk in changes.tracked.locate(text).into_iter().filter(chosen) {
        if hunk.mixed {
            let reason =
                "you changed these lines after the agent did; reverting takes your changes out too";
            let request = Approval::yes_or_no(
                format!("Revert lines of {name} that you also changed"),
                diff::hunk(&text[hunk.range.clone()], &hunk.old),
                reason,
            );
            if !call
                .ask(Approval {
                    kind: ApprovalKind::Edit,
                    path: Some(changes.path.clone()),
                    ..request
                })
                .await
                .is_yes()
            {
                kept += 1;
                continue;
            }
        }
        undo.push(Replacement { range: hunk.range, text: hunk.old });
    }

    let removes = changes.created && endings::same_content(&edits::apply(text, &undo), "");
    if removes {
        let request = Approval::yes_or_no(
            format!("Delete {name}"),
            changes.path.display().to_string(),
            "the agent created it",
        );
        if !call.ask(Approval { path: Some(changes.path.clone()), ..request }).await.is_yes() {
            return Ok(Reverted::Partly(
                "the turn created it, and deleting it was not confirmed".to_owned(),
            ));
        }
    }
    let changed = !undo.is_empty() || current.is_none();
    if changed {
        let change = Change { path: changes.path.clone(), base: current, hunks: undo };
        match call.workspace.land(&change, &format!("bufmate: Revert {name}"), false).await? {
            Landed::Applied { after, .. } => _ = call.session.notice_undone(&changes.path, &after),
            other => bail!(other.describe()),
        }
    }
    // The user may have typed in it while they were being asked.
    if removes
        && call.workspace.read(&changes.path)?.is_none_or(|text| endings::same_content(&text, ""))
    {
        call.workspace.remove(&changes.path).await?;
        if call.workspace.buffers.get(&changes.path).is_some() {
            call.session.notice(
                Level::Info,
                format!("Deleted {name}. If its buffer is still open, close it without saving."),
            );
        }
    }
    Ok(match kept {
        0 if changed || removes => Reverted::Done,
        0 => Reverted::NothingLeft,
        kept => {
            Reverted::Partly(format!("{} that you also changed stayed in", counted(kept, "hunk")))
        }
    })
}
