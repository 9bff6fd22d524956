//! `/run`: the user's own command, where the agent's would run.

use anyhow::{Result, ensure};

use super::ending::Ending;
use crate::chat::context::agent_history::AgentHistory;
use crate::chat::drafts::{review, shown_command};
use crate::chat::lifecycle::services::ChatServices;
use crate::commands::{Command, OnTimeout, Purpose, Ran};
use crate::config::Mode;
use crate::draft::editable_files::HandEdits;
use crate::host::Level;
use crate::permissions::Caller;
use crate::policy::{Action, Shell};
use crate::process::Exit;
use crate::text::display::{fenced, head_and_tail};
use crate::workspace::DraftFiles;

const MAX_OUTPUT_BYTES: usize = 8000;

pub async fn run(
    chat: &ChatServices,
    caller: &Caller,
    line: &str,
    agent_history: &mut AgentHistory,
) -> Result<Ending> {
    let caller = &Caller { uses_draft: true, ..caller.using("Bash") };
    let rules = caller.rules();
    ensure!(
        rules.policy.mode == Mode::Draft || !chat.draft.is_waiting(),
        "a draft waits, and this mode would run it outside that; send `/mode draft` first"
    );
    // The user has typed it, so only a denial stops it.
    caller.question_for(&Action::Shell(Shell::from(line)))?;
    // Even a chat with no other message must be stored, so that `/undo` finds it.
    chat.transcript.title_after(&format!("/run {line}"))?;
    chat.editable_files.synchronise(HandEdits::AlsoUnsaved).await?;
    let command = Command {
        overrun: OnTimeout::BecomeJob,
        ..Command::new(line, rules.settings.bash_timeout, Purpose::Tool)
    };
    let Ran { finished, job, hidden_failures, notes, .. } =
        shown_command::run(chat, caller, command, line, true).await?;
    let outcome = match job {
        Some(id) if finished.exit == Exit::TimedOut => format!("it goes on as task {id}"),
        _ => finished.exit.to_string(),
    };
    let output = fenced("", &head_and_tail(&finished.output, MAX_OUTPUT_BYTES));
    agent_history.add_stored_note(format!(
        "The user ran `{line}`: {outcome}.\n{output}{}",
        notes.join("\n")
    ));
    if chat.chats.workspace.editor().is_none() {
        caller.notice(Level::Info, finished.output.trim_end());
    }
    chat.runner.until_recorded().await;
    if rules.workspace.draft().is_some() && chat.draft.is_waiting() {
        review::show_unless_asked(chat, &caller.outside_draft()).await?;
    }
    Ok(match hidden_failures.first() {
        _ if job.is_some() => Ending::answered(format!("`/tasks` lists it: {outcome}.")),
        _ if finished.exit != Exit::Code(0) => Ending::failed(outcome),
        Some(failure) => {
            Ending::failed(format!("`{}` failed with exit code {}", failure.command, failure.code))
        }
        None => Ending::FINISHED,
    })
}
