//! A draft between turns: its review, and accepting or discarding it.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use tokio_util::sync::CancellationToken;

use super::context::agent_history::AgentHistory;
use super::lifecycle::services::ChatServices;
use super::slash::Kind;
use super::turn::audit;
use crate::commands::{Command, Purpose};
use crate::draft::accept::{self, Accepted};
use crate::draft::review::Review;
use crate::draft::{MadeBy, Postponed, Winner};
use crate::host::approvals::{Answer, Pending};
use crate::host::{Approval, ApprovalKind, DRAFT_TOOL, Decision, Event, Level, Risk};
use crate::log::LogError;
use crate::permissions::Caller;
use crate::policy::{Action, Shell};
use crate::process::Exit;
use crate::text::display::{fenced, head_and_tail, one_line};
use crate::workspace::DraftFiles;

/// The results follow typing at most this often.
const PAUSE: Duration = Duration::from_millis(200);
const POSTPONED_TIMEOUT: Duration = Duration::from_secs(3600);
const MAX_SHOWN_BYTES: usize = 4000;

/// What the user made of a review.
pub enum Verdict {
    Command(Kind),
    Reply(String),
}

/// Whether the review can wait as a question.
pub(super) fn can_ask(caller: &Caller) -> bool {
    let project = caller.permissions.project();
    caller.can_answer && project.editor().is_some()
}

/// Asks until the user answers, or `withdrawn` is cancelled. Either way, what they have left out
/// leaves the draft.
pub(super) async fn ask(
    chat: Arc<ChatServices>,
    caller: Caller,
    withdrawn: CancellationToken,
) -> Option<Verdict> {
    let (ledger, caller) = (&chat.chats.ledger, &caller.using(DRAFT_TOOL));
    chat.draft.mark_as_shown().or_log("cannot store a draft");
    let review =
        withdrawn.run_until_cancelled(Review::thorough(ledger, &chat.draft, caller)).await?;
    if !review.has_changes() {
        return None;
    }
    let own = || {
        let is_own = |open: &Pending| open.chat_id == chat.id && open.request.tool == DRAFT_TOOL;
        chat.chats.approvals.pending().into_iter().find(is_own)
    };
    let left_open = async {
        withdrawn.run_until_cancelled(follow_typing(&chat, caller, &review, own)).await;
        own().map(|pending| pending.answer(Decision::Once, None))
    };
    let (answer, is_answered) = tokio::select! {
        biased;
        answer = caller.ask(review.request(&chat.draft, caller)) => (answer, true),
        so_far = left_open => (so_far?, false),
    };
    if (answer.is_yes() || answer.reason.is_some())
        && let Err(error) = review.leave_out(ledger, &chat.draft, caller, &answer)
    {
        caller.notice(Level::Warning, format!("The draft stays as it was: {error:#}"));
        return None;
    }
    if answer.is_yes() && is_answered && !chat.draft.is_waiting() {
        caller.notice(Level::Info, "You left all of the draft out, so nothing has landed.");
        chat.runner.working_copy.end().await;
        return None;
    }
    is_answered.then(|| verdict(answer))
}

fn verdict(answer: Answer) -> Verdict {
    match answer.reason {
        _ if answer.decision != Decision::Deny => Verdict::Command(Kind::Accept),
        Some(reply) => Verdict::Reply(reply),
        None => Verdict::Command(Kind::Discard),
    }
}

async fn follow_typing(
    chat: &ChatServices,
    caller: &Caller,
    review: &Review,
    own: impl Fn() -> Option<Pending>,
) {
    let mut buffers = chat.chats.workspace.documents.mirror.subscribe();
    loop {
        let remarks = review.remarks(&chat.draft, caller);
        let is_behind = |open: &Pending| {
            (&open.request.results, &open.request.notes) != (&remarks.0, &remarks.1)
        };
        if let Some(pending) = own().filter(is_behind) {
            chat.chats
                .approvals
                .revise(&pending.id, |request| (request.results, request.notes) = remarks);
        }
        tokio::time::sleep(PAUSE).await;
        if buffers.changed().await.is_err() {
            return std::future::pending().await;
        }
    }
}

/// What the model must know of the draft before its next step.
pub(super) async fn news(chat: &ChatServices, caller: &Caller) -> Result<Vec<String>> {
    let workspace = caller.workspace();
    if workspace.draft().is_none() {
        chat.runner.record_jobs().await;
        return Ok(Vec::new());
    }
    let draft = &chat.draft;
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

/// After the model's last step.
pub(super) async fn wrap_up(chat: &ChatServices, caller: &Caller) -> Result<Option<String>> {
    let draft = &chat.draft;
    chat.runner.working_copy.catch_up(caller).await?;
    chat.runner.working_copy.limit_output(caller).await?;
    chat.runner.working_copy.notice_removals(caller).await?;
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
    let caller = &caller.outside_draft();
    if draft.changes().is_empty() && caller.can_answer {
        let postponed = end(chat).await?;
        return Ok(Some(offer_all(chat, caller, postponed).await));
    }
    show_unless_asked(chat, caller).await;
    Ok(None)
}

/// Shows the review where it cannot wait as a question.
async fn show_unless_asked(chat: &ChatServices, caller: &Caller) {
    if can_ask(caller) {
        return;
    }
    let mut review = Review::thorough(&chat.chats.ledger, &chat.draft, caller)
        .await
        .request(&chat.draft, caller);
    review.forget_texts();
    match caller.permissions.project().editor() {
        None => caller.events.emit(Event::DraftWaits { review: Box::new(review) }),
        Some(_) => caller.notice(Level::Info, in_words(&review)),
    }
}

fn in_words(review: &Approval) -> String {
    let remarks: String = review.remarks().iter().map(|line| format!("- {line}\n")).collect();
    let diff = fenced("diff", &review.detail);
    format!("{}\n\n{remarks}\n{diff}\n`/accept` lands it, and `/discard` ends it.", review.title)
}

/// `/accept`. `None` if the draft goes back to the agent.
pub(super) async fn accept(
    chat: &ChatServices,
    caller: &Caller,
    agent_history: &mut AgentHistory,
) -> Result<Option<String>> {
    let (draft, caller) = (&chat.draft, &caller.using(DRAFT_TOOL));
    draft.ensure_readable()?;
    ensure!(draft.is_waiting(), "this chat has no draft to accept");
    let working_copy = &chat.runner.working_copy;
    working_copy
        .catch_up(caller)
        .await
        .context("Nothing has landed, because the draft lacks a command's changes")?;
    if draft.log().has_unseen_changes {
        // Otherwise a job that keeps writing would never let the draft land.
        working_copy.stop_jobs().await;
        draft.mark_as_shown()?;
        show_unless_asked(chat, caller).await;
        bail!(
            "Nothing has landed: a job has changed the draft since you saw it. Its jobs are stopped now; review it again."
        );
    }
    working_copy.notice_removals(caller).await?;
    let accepted = accept::accept(&chat.chats.ledger, draft, caller).await;
    let note_failure = |error: &anyhow::Error| {
        agent_history.add_stored_note(format!("The user tried to accept the draft. {error:#}"))
    };
    let report = match accepted.inspect_err(note_failure)? {
        Accepted::Landed(report) => report,
        Accepted::Returned => return Ok(None),
    };
    let notes = draft.take_notes()?.join("\n");
    let postponed = end(chat).await?;
    agent_history.add_stored_note(
        format!("{notes}\nThe user accepted the draft, and a new one begins. {report}")
            .trim()
            .to_owned(),
    );
    if postponed.is_empty() {
        return Ok(Some(report));
    }
    caller.notice(Level::Info, report);
    let told = offer_all(chat, caller, postponed).await;
    agent_history.add_stored_note(told.clone());
    Ok(Some(told))
}

pub(super) async fn discard(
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
    end(chat).await?;
    if !landed.is_empty() {
        let names = caller.workspace().display_all(&landed);
        agent_history.add_stored_note(format!("The user discarded the draft, after its changes to {names} had landed. Do not redo the rest unless they ask."));
        return Ok(format!(
            "Discarded the rest of the draft. {names} had landed, and `/undo` takes that out."
        ));
    }
    let note = "The user discarded the draft: none of its changes or commands took effect. Do not redo them unless they ask.";
    agent_history.add_stored_note(note.to_owned());
    Ok("Discarded the draft. None of it has reached the project.".to_owned())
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

/// Returns the commands that were put off.
async fn end(chat: &ChatServices) -> Result<Vec<Postponed>> {
    let draft = &chat.draft;
    let postponed = draft.log().postponed;
    chat.runner.working_copy.end().await;
    draft.end().map(|()| postponed)
}

/// Returns what came of each, for the user and the model.
async fn offer_all(chat: &ChatServices, caller: &Caller, commands: Vec<Postponed>) -> String {
    let mut lines = Vec::new();
    for (command, number) in commands.iter().zip(1..) {
        let (line, call_id) =
            (one_line(&command.line, 160), format!("{}-real-{number}", caller.turn_id));
        lines.push(match offer(chat, &caller.using("Bash"), command, call_id).await {
            Ok(Some(exit)) => format!("Ran `{line}` in the project: {exit}."),
            Ok(None) if !caller.can_answer => {
                format!("Not run in the project: `{line}`. There is no terminal to ask on, so run it yourself.")
            }
            Ok(None) => format!("Not run in the project: `{line}`."),
            Err(error) => format!("Not run in the project: `{line}`. {error:#}"),
        });
    }
    lines.join("\n")
}

/// `None` if the user does not want it.
async fn offer(
    chat: &ChatServices,
    caller: &Caller,
    Postponed { line, folder, why }: &Postponed,
    call_id: String,
) -> Result<Option<Exit>> {
    // Only a denial matters here, since the user is asked in any case.
    caller.question_for(&Action::Shell(Shell::from(line.as_str())))?;
    caller.question_for(&Action::Unconfined(line.clone()))?;
    let place =
        folder.iter().map(|folder| format!("cd {} && ", caller.workspace().display(folder)));
    let shown = place.collect::<String>() + line;
    let title = format!("Run for real, outside the sandbox: {}", one_line(&shown, 80));
    let request = Approval::yes_or_no(title, shown.clone(), why);
    let start = std::time::Instant::now();
    if caller
        .confirm(Approval { kind: ApprovalKind::Command, risk: Risk::High, ..request })
        .await
        .is_err()
    {
        return Ok(None);
    }
    let (tool, title) = (caller.tool.clone(), one_line(&shown, 200));
    caller.events.emit(Event::ToolStarted { call_id: call_id.clone(), tool: tool.clone(), title });
    let (events, id) = (caller.events.clone(), call_id.clone());
    let live = move |text| events.emit(Event::ToolOutput { call_id: id.clone(), text });
    let command = Command {
        folder: folder.clone(),
        ..Command::new(line, POSTPONED_TIMEOUT, Purpose::Unconfined)
    };
    let finished = chat.runner.run(caller, command, live).await.map(|ran| ran.finished);
    let (ok, summary, output) = match &finished {
        Ok(ran) => (ran.exit == Exit::Code(0), ran.exit.to_string(), ran.output.clone()),
        Err(error) => (false, "failed".to_owned(), format!("{error:#}")),
    };
    let outcome = if ok { audit::Outcome::Ok } else { audit::Outcome::Error };
    if let Err(error) =
        audit::append(audit::AuditEntry::new(caller, shown, None, outcome, start.elapsed()))
    {
        caller
            .notice(Level::Warning, format!("This call is missing from the audit log: {error:#}"));
    }
    let output = head_and_tail(&output, MAX_SHOWN_BYTES).into_owned();
    caller.events.emit(Event::ToolFinished {
        call_id,
        tool,
        ok,
        summary,
        output,
        diff: None,
        path: None,
    });
    finished.map(|ran| Some(ran.exit))
}
