//! Runs a draft's checks: when the agent is done, when the user changes the draft, and before it lands.

use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};

use super::shown_command;
use crate::chat::context::agent_history::AgentHistory;
use crate::chat::lifecycle::landings::LandingMark;
use crate::chat::lifecycle::services::ChatServices;
use crate::commands::{Command, Purpose};
use crate::config::kept_checks;
use crate::draft::Postponed;
use crate::draft::checks::{self, Check};
use crate::draft::editable_files::HandEdits;
use crate::draft::working_copy::SourceChanges;
use crate::host::{
    Approval, ApprovalKind, CHECK_TOOL, Choice, Decision, FAILED_CHECKS_TOOL, Level, Risk,
};
use crate::permissions::Caller;
use crate::policy::{Action, Shell};
use crate::process::Exit;
use crate::text::display::{counted, fenced, head_and_tail};

const TIMEOUT: Duration = Duration::from_secs(30 * 60);
/// How often in one turn a failure goes back to the model.
const MAX_RETURNS: usize = 3;
const MAX_OUTPUT_BYTES: usize = 8000;

/// The checks as they stand now. This reads every folder of the project.
pub async fn read(chat: &ChatServices, caller: &Caller) -> Result<Vec<Check>> {
    checks::read(&chat.draft, &chat.runner.working_copy.trees, &caller.rules()).await
}

/// A failure in a chat that is out of view has not been seen, and still holds up an accept.
pub fn mark_as_seen(chat: &ChatServices, checks: &[Check]) -> Result<()> {
    if chat.chats.user.shows(&chat.id) { checks::mark_as_seen(&chat.draft, checks) } else { Ok(()) }
}

/// Those of `checks` that have no result for the present files, and that can be run.
pub fn due(checks: &[Check], caller: &Caller) -> Vec<Check> {
    let can_run = || in_draft(caller).rules().runs_in_draft();
    checks
        .iter()
        .filter(|it| !it.is_current() && it.command.is_some() && can_run())
        .cloned()
        .collect()
}

/// Runs each of them. One that cannot run stays without a result, and the user is told why.
pub async fn run(
    chat: &ChatServices,
    caller: &Caller,
    checks: &[Check],
    changes: SourceChanges,
    is_in_turn: bool,
) {
    if !checks.is_empty() {
        install_again(chat, caller, is_in_turn).await;
    }
    for (check, line) in checks.iter().filter_map(|check| Some((check, check.command.as_ref()?))) {
        let (caller, action) =
            (&in_draft(caller).using("Bash"), Action::Shell(Shell::from(line.as_str())));
        let run = async {
            // The user has chosen a configured check, so only a denial stops it.
            match check.is_configured {
                true => drop(caller.question_for(&action)?),
                false => {
                    Caller { can_answer: caller.can_answer && is_in_turn, ..caller.clone() }
                        .permit(&action)
                        .await?
                }
            }
            let caller = &Caller { tool: CHECK_TOOL.to_owned(), ..caller.clone() };
            let command = Command::new(line, TIMEOUT, Purpose::DraftCheck(changes));
            shown_command::run(chat, caller, command, line, is_in_turn).await
        };
        match run.await {
            _ if caller.cancel.is_cancelled() => return,
            Err(error) => caller.notice(
                Level::Warning,
                format!("The check `{}` did not run: {error:#}", check.result.command),
            ),
            Ok(_) => {}
        }
    }
}

/// Gives the draft its packages back, if it has lost them. Without those its checks would fail, though
/// they pass in the project once it has landed.
pub async fn install_again(chat: &ChatServices, caller: &Caller, is_in_turn: bool) {
    let caller = &in_draft(caller).using(CHECK_TOOL);
    let lost = chat.runner.working_copy.lost_installs(&caller.workspace().root()).await;
    let Some(Postponed { line, folder, .. }) = lost.filter(|_| caller.rules().runs_in_draft())
    else {
        return;
    };
    let command = Command { folder, ..Command::new(&line, TIMEOUT, Purpose::DraftInstall) };
    let installing = async {
        caller.using("Bash").question_for(&Action::Shell(Shell::from(line.as_str())))?;
        let ran = shown_command::run(chat, caller, command, &line, is_in_turn).await?;
        ensure!(
            ran.finished.exit == Exit::Code(0),
            "{}. {}",
            ran.finished.exit,
            ran.notes.join(" ")
        );
        Ok(())
    };
    if let Err(error) =
        installing.await.or_else(
            |error: anyhow::Error| if caller.cancel.is_cancelled() { Ok(()) } else { Err(error) },
        )
    {
        caller.notice(
            Level::Warning,
            format!("The draft's packages could not be installed again: {error:#}"),
        );
    }
}

fn in_draft(caller: &Caller) -> Caller {
    Caller { uses_draft: true, ..caller.clone() }
}

/// Runs the checks each time that the model says that it is done, and counts how often they fail.
#[derive(Default)]
pub struct FinalChecks {
    returns: usize,
}

impl FinalChecks {
    /// Returns a note for the model if it should go on, because a configured check fails.
    pub async fn run(&mut self, chat: &ChatServices, caller: &Caller) -> Result<Option<String>> {
        let draft = &chat.draft;
        if !caller.rules().runs_in_draft()
            || draft.changes().is_empty()
            || !checks::overlapping(draft).is_empty()
        {
            return Ok(None);
        }
        chat.runner.until_recorded().await;
        let (earlier, seen) = (read(chat, caller).await?, draft.log().seen_failures);
        let mut checks = earlier.clone();
        // What a check writes, such as a lock file, is worth keeping. That makes another tree, though.
        for changes in [SourceChanges::JoinDraft, SourceChanges::AreDropped] {
            let due = due(&checks, caller);
            if !due.is_empty() && !caller.cancel.is_cancelled() {
                run(chat, caller, &due, changes, true).await;
                checks = read(chat, caller).await?;
            }
        }
        // The model or the user knows of such a failure, and the files have not changed since.
        let is_known = |check: &Check| {
            (self.returns > 0 || seen.contains(check.name()))
                && earlier.iter().any(|it| it.name() == check.name() && it.has_failed())
        };
        checks.retain(|check| check.is_configured && check.has_failed() && !is_known(check));
        if checks.is_empty() || self.returns == MAX_RETURNS || caller.cancel.is_cancelled() {
            return Ok(None);
        }
        self.returns += 1;
        let failing = counted(checks.len(), "failing check");
        caller.notice(
            Level::Info,
            format!(
                "The draft goes back to the agent, with {failing} ({} of {MAX_RETURNS}).",
                self.returns
            ),
        );
        let describe = |Check { result, .. }: &Check| {
            let output = result.output.as_ref().and_then(|path| std::fs::read_to_string(path).ok());
            format!(
                "{}\n{}",
                result.line(),
                fenced("", &head_and_tail(&output.unwrap_or_default(), MAX_OUTPUT_BYTES))
            )
        };
        Ok(Some(format!(
            "bufmate ran the project's checks on your draft, and these fail. Mend the cause without \
             weakening a check, or tell the user why you cannot.\n{}",
            checks.iter().map(describe).collect::<String>()
        )))
    }
}

/// The checks, once those that were due have run. `None` if the user does not wait for them.
async fn brought_up_to_date(chat: &ChatServices, caller: &Caller) -> Result<Option<Vec<Check>>> {
    let checks = read(chat, caller).await?;
    let was_due = due(&checks, caller);
    if was_due.is_empty() {
        return Ok(Some(checks));
    }
    caller.notice(Level::Info, "The files have changed since the checks ran, so they run first. `/accept now` lands the draft without waiting.");
    let skip = chat.skip_checks.lock().insert(caller.cancel.child_token()).clone();
    let skippable = Caller { cancel: skip.clone(), ..caller.clone() };
    run(chat, &skippable, &was_due, SourceChanges::AreDropped, true).await;
    chat.runner.until_recorded().await;
    chat.skip_checks.lock().take();
    ensure!(!caller.cancel.is_cancelled(), "it was stopped.");
    if skip.is_cancelled() { Ok(None) } else { read(chat, caller).await.map(Some) }
}

/// Runs the checks that no longer hold. Fails unless they pass, or the user lands the draft anyway.
/// After a landing later than the mark, this must be done again. The mark is `None` if the
/// user does not wait for the checks.
pub async fn before_landing(chat: &ChatServices, caller: &Caller) -> Result<Option<LandingMark>> {
    let (landings, seen) = (&chat.chats.landings, chat.draft.log().seen_failures);
    let (mut checks, landed) = loop {
        let landed = landings.mark();
        let Some(checks) = brought_up_to_date(chat, caller).await? else { return Ok(None) };
        let waiting = caller.cancel.run_until_cancelled(landings.has_overtaken(&landed));
        if !waiting.await.context("it was stopped.")?? {
            break (checks, landed);
        }
    };
    mark_as_seen(chat, &checks)?;
    // A check that can never run here has had no ✓ in the review either.
    let can_ever_run = caller.rules().why_no_working_copy().is_none();
    let is_in_the_way = |check: &Check| match check.is_current() {
        true => check.has_failed() && !seen.contains(check.name()),
        false => can_ever_run && check.command.is_some(),
    };
    checks.retain(is_in_the_way);
    if checks.is_empty() {
        return Ok(Some(landed));
    }
    let fails = checks.iter().any(Check::has_failed);
    let reason = if fails {
        "a check fails on the files that accepting would give"
    } else {
        "a check has no result for the files that accepting would give"
    };
    let lines = with_last_lines(&checks);
    let request = Approval {
        kind: ApprovalKind::Other,
        title: if fails {
            "Accept the draft, although a check fails"
        } else {
            "Accept the draft without its checks"
        }
        .to_owned(),
        risk: Risk::Medium,
        reason: reason.to_owned(),
        choices: vec![
            Choice::new(Decision::Once, "Accept anyway"),
            Choice::new(Decision::Deny, "Keep the draft"),
        ],
        detail: lines.clone(),
        ..Approval::default()
    };
    let answer = caller.using(FAILED_CHECKS_TOOL).ask(request).await;
    if let Some(reason) = &answer.reason {
        chat.draft.update_log(|log| log.notes.push(format!("The user says: {reason}")))?;
    }
    ensure!(answer.is_yes(), "{reason}.\n{lines}\n`/accept now` lands it anyway.");
    Ok(Some(landed))
}

/// `/check`. The flag says whether all have passed.
pub async fn on_request(
    chat: &ChatServices,
    caller: &Caller,
    argument: &str,
    agent_history: &mut AgentHistory,
) -> Result<(String, bool)> {
    let root = caller.workspace().root();
    if argument == "forget" {
        kept_checks::replace(&root, Vec::new())?;
        return Ok(("This project has no kept checks any more.".to_owned(), true));
    }
    chat.draft.ensure_readable()?;
    chat.editable_files.synchronise(HandEdits::AlsoUnsaved).await?;
    let checks = read(chat, caller).await?;
    let commands: Vec<String> = checks.iter().filter_map(|check| check.command.clone()).collect();
    ensure!(
        !commands.is_empty(),
        "the draft is not tested, and has no check to run. Run one with `/run COMMAND`, or set `draft.checks`"
    );
    match argument {
        "" => {}
        "keep" if caller.rules().settings.draft_checks.is_some() => {
            bail!("the setting `draft.checks` already names this project's checks")
        }
        "keep" => {
            let list = commands.join("`, `");
            kept_checks::replace(&root, commands)?;
            return Ok((
                format!(
                    "bufmate now runs `{list}` on every draft of this project, until `/check forget`."
                ),
                true,
            ));
        }
        _ => bail!("write it as /check, /check keep or /check forget"),
    }
    let rules = in_draft(caller).rules();
    ensure!(
        rules.workspace.draft().is_some(),
        "checks run only in draft mode; send `/mode draft` first"
    );
    if let Some(why) = rules.why_no_working_copy() {
        bail!("no command can run in a draft here, because {why}");
    }
    run(chat, caller, &checks, SourceChanges::AreDropped, true).await;
    chat.runner.until_recorded().await;
    let checks = read(chat, caller).await?;
    mark_as_seen(chat, &checks)?;
    let has_passed = checks.iter().all(Check::has_passed);
    agent_history
        .add_stored_note(format!("The user ran the draft's checks:\n{}", with_last_lines(&checks)));
    let lines: Vec<String> = checks.iter().map(|check| check.result.line()).collect();
    Ok((lines.join("\n\n"), has_passed))
}

fn with_last_lines(checks: &[Check]) -> String {
    Vec::from_iter(checks.iter().flat_map(|check| check.result.lines())).join("\n")
}
