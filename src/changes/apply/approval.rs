//! Asks one question about several changes.

use anyhow::Result;

use super::proposal;
use super::step::Step;
use crate::changes::ledger::Ledger;
use crate::host::{Approval, ApprovalKind};
use crate::permissions::Caller;
use crate::policy::Question;
use crate::text::display::counted;

/// A step, and the tool under whose name the rules judge it.
pub struct Item {
    pub tool: String,
    pub step: Step,
}

pub struct Approved {
    /// Its place among the items.
    pub index: usize,
    pub step: Step,
    pub was_asked: bool,
    /// A diff of the hunks that the user declined.
    pub left_out: String,
}

/// What may land, in the order that it should. A no to any question is an error.
pub async fn approve(ledger: &Ledger, caller: &Caller, items: Vec<Item>) -> Result<Vec<Approved>> {
    let mut items: Vec<(usize, Item)> = items.into_iter().enumerate().collect();
    items.sort_by_key(|(_, item)| item.step.rank());
    let (judges, mut all): (Vec<Caller>, Vec<Approved>) = (items.into_iter())
        .map(|(index, Item { tool, step })| {
            (
                Caller { tool, ..caller.clone() },
                Approved { index, step, was_asked: false, left_out: String::new() },
            )
        })
        .unzip();
    let joint_question = |all: &[Approved]| -> Result<Option<Question>> {
        let questions =
            all.iter().zip(&judges).map(|(next, judge)| next.step.question(ledger, judge));
        Ok(Question::for_all(
            questions.collect::<Result<Vec<_>>>()?.into_iter().flatten().collect(),
        ))
    };
    ledger.refresh();
    if joint_question(&all)?.is_none() {
        return Ok(all);
    }
    let _turn_to_ask = caller.permissions.turn_to_ask().await;
    // The answer to an earlier question may have settled this one.
    if let Some(question) = joint_question(&all)? {
        ask_about_all(ledger, caller, &mut all, &question).await?;
    }
    Ok(all)
}

async fn ask_about_all(
    ledger: &Ledger,
    caller: &Caller,
    all: &mut Vec<Approved>,
    question: &Question,
) -> Result<()> {
    let workspace = caller.workspace();
    let files: Vec<_> = all.iter().map(|next| next.step.as_file_change(&workspace)).collect();
    let is_moved = |path| files.iter().any(|file| file.new_path.as_ref() == Some(path));
    let title = match &all[..] {
        [only] => only.step.title(&workspace),
        _ => format!(
            "Change {}",
            counted(files.iter().filter(|file| !is_moved(&file.path)).count(), "file")
        ),
    };
    let request = Approval { kind: ApprovalKind::Edit, title, ..Approval::default() };
    let answer = caller.ask_permission(request.with_files(files), question).await;

    let mut staying = Vec::new();
    for (file, mut next) in std::mem::take(all).into_iter().enumerate() {
        let is_kept = match (&mut next.step, &answer) {
            (Step::Edit { edit, .. }, _) => {
                next.left_out =
                    proposal::take_answer(ledger, caller, edit, answer.as_ref().ok(), file);
                // An edit was meant for the file under the name that the user has not given it.
                if let Some((from, _)) = staying.iter().find(|(_, to)| *to == edit.path) {
                    edit.path.clone_from(from);
                }
                answer.as_ref().is_ok_and(|answer| !edit.hunks.is_empty() || answer.keeps(file, 0))
            }
            (step, answer) => {
                let is_kept = answer.as_ref().is_ok_and(|answer| answer.keeps(file, 0));
                if let Step::Move { from, to, .. } = step
                    && !is_kept
                {
                    staying.push((from.real.clone(), to.real.clone()));
                }
                is_kept
            }
        };
        all.extend(is_kept.then_some(Approved { was_asked: true, ..next }));
    }
    answer.map(drop)
}
