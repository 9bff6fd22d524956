//! Accepts, discards and restores a draft, and then offers what could not be done in it.

use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};

use super::{checks, review, shown_command};
use crate::chat::context::agent_history::AgentHistory;
use crate::chat::lifecycle::services::ChatServices;
use crate::chat::transcript::Record;
use crate::commands::{Command, Purpose};
use crate::config::Mode;
use crate::draft::accept::{self, Accepted};
use crate::draft::checks::Check;
use crate::draft::editable_files::HandEdits;
use crate::draft::{CommandLog, Postponed};
use crate::host::{Approval, ApprovalKind, DRAFT_TOOL, Level, Risk};
use crate::permissions::Caller;
use crate::policy::{Action, Shell};
use crate::process::Exit;
use crate::text::display::one_line;
use crate::workspace::DraftFiles;

const POSTPONED_TIMEOUT: Duration = Duration::from_secs(3600);
/// The argument with which `/accept` runs no checks.
pub const WITHOUT_WAITING: &str = "now";

/// `/accept`. `None` if the draft goes back to the agent.
pub async fn accept(
    chat: &ChatServices,
    caller: &Caller,
    argument: &str,
    agent_history: &mut AgentHistory,
) -> Result<Option<String>> {
    ensure!(["", WITHOUT_WAITING].contains(&argument), "write it as /accept or /accept now");
    let (draft, caller) = (&chat.draft, &caller.using(DRAFT_TOOL));
    draft.ensure_readable()?;
    chat.editable_files.synchronise(HandEdits::AlsoUnsaved).await?;
    ensure!(draft.is_waiting(), "this chat has no draft to accept");
    let working_copy = &chat.runner.working_copy;
    working_copy
        .catch_up(caller)
        .await
        .context("Nothing has landed, because the draft lacks a command's changes")?;
    ensure!(
        !draft.has_stash(),
        "Nothing has landed: a `git stash` in the draft holds uncommitted work, yours too, which would leave your files. Send `/run git stash pop`, or `/run git stash drop` to give that work up."
    );
    if draft.log().has_unseen_changes {
        // Otherwise a job that keeps writing would never let the draft land.
        working_copy.stop_jobs().await;
        draft.mark_as_shown()?;
        review::show_unless_asked(chat, caller).await?;
        bail!(
            "Nothing has landed: the draft has changed since you saw it. Any job in it is stopped now; review it again."
        );
    }
    let mut failing = Vec::new();
    let may_land = async {
        // The rest of an accept that was cut short has been checked, or waved through, already.
        let has_begun = !accept::landed_part(&chat.chats.ledger, draft, caller).is_empty();
        let is_checked = argument.is_empty() && !has_begun && !draft.changes().is_empty();
        let landings = &chat.chats.landings;
        // The checks say nothing of this draft together with one that landed while they ran.
        let landing = loop {
            let seen = if is_checked { checks::before_landing(chat, caller).await? } else { None };
            let begun = caller.cancel.run_until_cancelled(landings.begin(seen.as_ref())).await;
            if let Some(landing) = begun.context("it was stopped.")?? {
                break landing;
            }
        };
        let was_edited = chat.editable_files.synchronise(HandEdits::AlsoUnsaved).await?;
        ensure!(!was_edited, "you have edited it while its checks ran. Review it again.");
        if is_checked {
            failing = checks::read(chat, caller).await?;
            failing.retain(Check::has_failed);
        }
        Ok(landing)
    };
    let accepted = accept::accept(&chat.chats.ledger, draft, caller, may_land).await;
    let note_failure = |error: &anyhow::Error| {
        agent_history.add_stored_note(format!("The user tried to accept the draft. {error:#}"))
    };
    let mut report = match accepted.inspect_err(note_failure)? {
        Accepted::Landed(report) => report,
        Accepted::Returned => return Ok(None),
    };
    for check in failing {
        report += &format!(" `{}` fails on it.", check.result.command);
    }
    let notes = draft.take_notes()?.join("\n");
    release(chat, caller).await;
    draft.clear_files()?;
    agent_history.add_stored_note(
        format!("{notes}\nThe user accepted the draft, and a new one begins. {report}")
            .trim()
            .to_owned(),
    );
    if draft.log().postponed.is_empty() {
        draft.end()?;
        return Ok(Some(report));
    }
    caller.notice(Level::Info, report);
    let told = offer_all_and_end(chat, caller).await?;
    agent_history.add_stored_note(told.clone());
    Ok(Some(told))
}

pub async fn discard(
    chat: &ChatServices,
    caller: &Caller,
    agent_history: &mut AgentHistory,
) -> Result<String> {
    let draft = &chat.draft;
    ensure!(
        draft.is_waiting() || draft.ensure_readable().is_err(),
        "this chat has no draft to discard"
    );
    let landed = accept::landed_part(&chat.chats.ledger, draft, caller);
    if draft.ensure_readable().is_ok() {
        chat.editable_files.synchronise(HandEdits::AlsoUnsaved).await?;
    }
    release(chat, caller).await;
    draft.discard()?;
    if !chat.transcript.activity().tries.is_empty() {
        chat.transcript.write(Record::Tries { chats: Vec::new() });
    }
    if !landed.is_empty() {
        let names = caller.workspace().display_all(&landed);
        agent_history.add_stored_note(format!("The user discarded the draft, after its changes to {names} had landed. Do not redo the rest unless they ask."));
        return Ok(format!(
            "Discarded the rest of the draft. {names} had landed, and `/undo` takes that out."
        ));
    }
    let note = "The user discarded the draft: none of its changes or commands took effect. Do not redo them unless they ask.";
    agent_history.add_stored_note(note.to_owned());
    Ok("Discarded the draft. None of it has reached the project, and `/restore` brings it back."
        .to_owned())
}

pub async fn restore(
    chat: &ChatServices,
    caller: &Caller,
    agent_history: &mut AgentHistory,
) -> Result<String> {
    let draft = &chat.draft;
    ensure!(draft.can_restore(), "this chat has no discarded draft to bring back");
    chat.editable_files.synchronise(HandEdits::AlsoUnsaved).await?;
    let has_draft = draft.is_waiting() || draft.ensure_readable().is_err();
    release(chat, caller).await;
    draft.restore(has_draft)?;
    draft.ensure_readable()?;
    let about_stash = draft.take_back_stashes(&caller.workspace())?;
    about_stash.inspect(|note| caller.notice(Level::Warning, note));
    draft.mark_as_shown()?;
    if caller.rules().policy.mode != Mode::Plan {
        chat.permissions.choose(|choices| choices.mode = Some(Mode::Draft))?;
        chat.status.report(|_| {});
    }
    let paths = Vec::from_iter(
        draft.changes().into_iter().filter(|(_, it)| !it.is_about_folder()).map(|(path, _)| path),
    );
    let names = caller.workspace().display_all(&paths);
    let instead = if has_draft {
        " The draft that was waiting is discarded in its place, and another `/restore` brings that back."
    } else {
        ""
    };
    agent_history.add_stored_note(format!("The user brought the discarded draft back, with its changes to {names}. Read those files first.{instead}"));
    review::show_unless_asked(chat, caller).await?;
    Ok(format!("The discarded draft is back.{instead}"))
}

/// Stops the draft's jobs, and removes its overlay and the copies of its files.
async fn release(chat: &ChatServices, caller: &Caller) {
    chat.runner.working_copy.end().await;
    chat.editable_files.close().await.inspect(|note| caller.notice(Level::Info, note));
}

/// For a draft whose files have landed. Returns what came of each command that was put off, for the
/// user and the model. After a stop, the rest waits for the next `/accept`.
pub async fn offer_all_and_end(chat: &ChatServices, caller: &Caller) -> Result<String> {
    release(chat, caller).await;
    let (draft, mut lines) = (&chat.draft, Vec::new());
    let exists = |path: &Path| path.symlink_metadata().is_ok() || caller.workspace().exists(path);
    let commands = Postponed::joined(draft.log().postponed, &caller.workspace().root(), exists);
    let mut has_git_failed = false;
    for (command, at) in commands.iter().zip(0..) {
        let rest = commands[at..].iter().map(|it| Postponed { history: None, ..it.clone() });
        draft.update_log(|log| {
            *log = CommandLog { postponed: rest.collect(), ..CommandLog::default() }
        })?;
        let (line, uses_git) = (
            one_line(&command.line, 160),
            command.line.split_whitespace().any(|word| word == "git"),
        );
        // A later git command, such as a reset or a push, would start from the wrong commit.
        if has_git_failed && uses_git {
            lines.push(format!(
                "Not run in the project, because an earlier git command was not: `{line}`."
            ));
            continue;
        }
        let offered = offer(chat, &caller.using("Bash"), command).await;
        has_git_failed |=
            uses_git && caller.can_answer && !matches!(offered, Ok(Some(Exit::Code(0))));
        lines.push(match offered {
            Ok(Some(exit)) => format!("Ran `{line}` in the project: {exit}."),
            _ if caller.cancel.is_cancelled() => return Ok(format!("`/accept` offers `{line}` again.")),
            Ok(None) if !caller.can_answer => {
                format!("Not run in the project: `{}`. There is no terminal to ask on, so run it yourself.", command.line)
            }
            Ok(None) => format!("Not run in the project: `{line}`."),
            Err(error) => format!("Not run in the project: `{line}`. {error:#}"),
        });
    }
    draft.end()?;
    Ok(lines.join("\n"))
}

/// `None` if the user does not want it.
async fn offer(
    chat: &ChatServices,
    caller: &Caller,
    Postponed { line, folder, why, .. }: &Postponed,
) -> Result<Option<Exit>> {
    // Only a denial matters here, since the user is asked in any case.
    caller.question_for(&Action::Shell(Shell::from(line.as_str())))?;
    caller.question_for(&Action::Unconfined(line.clone()))?;
    let place =
        folder.iter().map(|folder| format!("cd {} && ", caller.workspace().display(folder)));
    let shown = place.collect::<String>() + line;
    let title = format!("Run for real, outside the sandbox: {}", one_line(&shown, 80));
    let request = Approval::yes_or_no(title, shown.clone(), why);

    if caller
        .confirm(Approval { kind: ApprovalKind::Command, risk: Risk::High, ..request })
        .await
        .is_err()
    {
        return Ok(None);
    }
    let command = Command {
        folder: folder.clone(),
        ..Command::new(line, POSTPONED_TIMEOUT, Purpose::Unconfined)
    };
    Ok(Some(shown_command::run(chat, caller, command, &shown, true).await?.finished.exit))
}
