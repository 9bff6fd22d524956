//! A chat's draft: what the model hears of it, its checks and review, and how it ends.

pub(super) mod checks;
pub(super) mod ending;
pub(super) mod files;
pub(super) mod review;
pub(super) mod shown_command;

use anyhow::Result;

use super::context::agent_history::AgentHistory;
use super::lifecycle::services::ChatServices;
use crate::chat::turn::ending::Ending;
use crate::draft::editable_files::HandEdits;
use crate::draft::{MadeBy, Winner};
use crate::host::{Level, Outcome};
use crate::log::LogError;
use crate::model::Message;
use crate::permissions::Caller;
use crate::text::display::{fenced, head_and_tail, one_line};
use crate::workspace::DraftFiles;

const UNFINISHED: &str = "The agent has not finished this draft";
const MAX_SHOWN_BYTES: usize = 4000;

/// What the model must know of the draft before its next step.
pub(super) async fn news(chat: &ChatServices, caller: &Caller) -> Result<Vec<String>> {
    let workspace = caller.workspace();
    if workspace.draft().is_none() {
        chat.runner.record_jobs().await;
        return Ok(Vec::new());
    }
    let draft = &chat.draft;
    chat.editable_files.synchronise(HandEdits::AlsoUnsaved).await?;
    let mut notes = chat.runner.working_copy.catch_up(caller).await?;
    // A sub-agent may not be the one whose lines they were.
    if caller.agent.is_some() {
        return Ok(notes);
    }
    notes.extend(draft.take_notes()?);
    let settled = draft.settle_overlaps(Winner::User)?.into_iter();
    let (generated, sources): (Vec<_>, Vec<_>) =
        settled.partition(|(_, entry, _)| entry.made_by == MadeBy::Build);
    if !generated.is_empty() {
        let names =
            workspace.display_all(&Vec::from_iter(generated.into_iter().map(|(path, ..)| path)));
        notes.push(format!("The user or their build has also written {names}. Their version stays; build again if you need yours."));
    }
    for (path, _, lost) in sources {
        let name = workspace.display(&path);
        let lost = match caller.rules().policy.may_show(&path, true) {
            true => fenced("diff", &head_and_tail(&lost, MAX_SHOWN_BYTES)),
            false => String::new(),
        };
        notes.push(format!(
            "The user has changed the same lines of {name} as you. Theirs stay, and this part of \
             your change has left the draft. Read the file, and make it again if it still fits.\n{lost}"
        ));
        caller.notice(Level::Info, format!("You changed the same lines of {name} as the draft. Yours stay, and the agent has been told."));
    }
    Ok(notes)
}

/// Before the model's first step, so that the mark is also there after a kill.
pub(super) fn mark_as_unfinished(chat: &ChatServices) {
    chat.draft
        .update_log(|log| log.unfinished = Some(format!("{UNFINISHED}.")))
        .or_log("cannot mark a draft as unfinished");
}

/// After the model's last step.
pub(super) async fn wrap_up(
    chat: &ChatServices,
    caller: &Caller,
    turn_ending: &Ending,
    agent_history: &AgentHistory,
) -> Result<Option<String>> {
    let draft = &chat.draft;
    if draft.log().unfinished.is_some() {
        let note = match &turn_ending.message {
            _ if turn_ending.outcome == Outcome::Finished => None,
            Some(why) => Some(format!("{UNFINISHED}: {}", one_line(why, 200))),
            None => Some(format!("{UNFINISHED}: it was stopped.")),
        };
        draft.update_log(|log| log.unfinished = note)?;
    }
    chat.runner.working_copy.catch_up(caller).await?;
    chat.runner.working_copy.limit_output(caller).await?;

    if draft.ensure_readable().is_ok() {
        draft.mark_as_shown()?;
        draft.remove_unused_content();
    }
    if !draft.is_waiting() {
        if draft.log().dropped.is_empty() {
            return Ok(None);
        }
        let names = draft.update_log(|log| std::mem::take(&mut log.dropped))?.join(", ");
        return Ok(Some(format!("Too large for a draft, so not in the project: {names}.")));
    }
    if let Some(Message::Assistant(reply)) = agent_history.history.messages.last() {
        let summary = head_and_tail(reply.text.trim(), MAX_SHOWN_BYTES).into_owned();
        draft.update_log(|log| log.summary = summary)?;
    }
    let caller = &caller.outside_draft();
    if draft.changes().is_empty() && caller.can_answer {
        return ending::offer_all_and_end(chat, caller).await.map(Some);
    }
    review::show_unless_asked(chat, caller).await?;
    Ok(None)
}

/// A rewind leaves the draft as it is. Returns what to add for the user.
pub(super) fn after_rewind(chat: &ChatServices, agent_history: &mut AgentHistory) -> &'static str {
    let paths = chat.draft.paths();
    if paths.is_empty() {
        return "";
    }
    let names = chat.chats.workspace.display_all(&paths);
    agent_history.add_stored_note(format!(
        "The draft already has changes to {names}. Read those files first."
    ));
    " The draft stays as it is, until `/discard`."
}
