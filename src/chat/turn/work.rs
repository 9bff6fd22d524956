//! What a turn does, from before its first step to after its last.

use std::panic::AssertUnwindSafe;
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use futures::FutureExt;
use tokio::sync::mpsc;

use super::ending::Ending;
use super::rewrite::{self, Rewrite};
use super::setup::TurnSetup;
use super::subagents::Subagents;
use super::{hooks, model_loop, users_command};
use crate::changes::recovery;
use crate::changes::review::Rejection;
use crate::changes::undo::revert::{self, Report};
use crate::chat::context::agent_history::AgentHistory;
use crate::chat::context::{compaction, rewind, situation};
use crate::chat::drafts;
use crate::chat::drafts::checks::{self, FinalChecks};
use crate::chat::guest::connection::Guest;
use crate::chat::guest::guest_turn;
use crate::chat::lifecycle::services::ChatServices;
use crate::chat::slash::mcp_prompts;
use crate::chat::slash::{self, Kind};
use crate::chat::tries::{self, Tries};
use crate::commands::saving;
use crate::config::{Mode, team_files};
use crate::draft::accept;
use crate::host::{Level, Outcome, Problem, TurnId};
use crate::model::{Message, Model, NoAddress, NoModel};
use crate::permissions::{Caller, Reach};
use crate::sandbox::Loopback;
use crate::text::display::one_line;

const NO_MODEL_IN_EDITOR: &str =
    "no model found. Name one in bufmate's settings, or start Ollama; `bufmate doctor` has more.";

pub enum Work {
    /// The model answers whatever is in the inbox.
    Converse(Option<Box<Model>>),
    Slash(slash::Command),
    Rewrite(Rewrite),
    Try(Tries),
    GuestTurn(Arc<Guest>),
    OfferRecovery,
}

/// The part of a chat's state that a turn takes with it, and gives back at its end.
pub struct Conversation {
    pub agent_history: AgentHistory,
    pub subagents: Subagents,
    /// The untrusted settings that the user has been warned of.
    pub warned_of: Vec<String>,
    /// The commands, sub-agents and skills that the user has been told cannot be used.
    pub unusable_files: Vec<String>,
    pub latest_rewrite: Option<rewrite::Earlier>,
}

impl Conversation {
    /// Never panics, and leaves nothing unrecorded.
    pub async fn perform(
        &mut self,
        chat: &Arc<ChatServices>,
        caller: &Caller,
        work: Work,
    ) -> Ending {
        let ledger = &chat.chats.ledger;
        let changes_before = ledger.change_count(&chat.id);
        let ending = match AssertUnwindSafe(self.run(chat, caller, work)).catch_unwind().await {
            Err(panic) => Ending::crashed(panic),
            // A revert that was stopped halfway must still say what it did.
            Ok(Ok(Ending { message: Some(report), .. })) if caller.cancel.is_cancelled() => {
                Ending { message: Some(report), ..Ending::CANCELLED }
            }
            Ok(_) if caller.cancel.is_cancelled() => Ending::CANCELLED,
            Ok(Err(error)) if error.is::<NoModel>() && chat.chats.workspace.editor().is_some() => {
                Ending { problem: Some(Problem::NoModel), ..Ending::failed(NO_MODEL_IN_EDITOR) }
            }
            Ok(Err(error)) if error.is::<NoAddress>() => {
                Ending { problem: Some(Problem::NoAddress), ..Ending::failed(format!("{error:#}")) }
            }
            Ok(result) => result.unwrap_or_else(|error| Ending::failed(format!("{error:#}"))),
        };
        chat.runner.until_recorded().await;
        chat.runner.record_jobs().await;
        if let Some(answer) = &ending.answer {
            caller.notice(Level::Info, answer);
        }
        for port in
            caller.rules().shared_sandbox.loopback().into_iter().flat_map(Loopback::take_new_ports)
        {
            let text = format!(
                "A server listens on port {port} in the sandbox. `/expose {port}` lets you reach it."
            );
            caller.notice(Level::Info, text);
        }
        ledger.refresh();
        if ledger.change_count(&chat.id) != changes_before {
            saving::save_own_buffers(&chat.chats.ledger, caller).await;
            saving::reminder(ledger, caller).await.inspect(|text| caller.notice(Level::Info, text));
        }
        ending
    }

    async fn run(
        &mut self,
        chat: &Arc<ChatServices>,
        caller: &Caller,
        work: Work,
    ) -> Result<Ending> {
        ensure!(!caller.cancel.is_cancelled(), "cancelled");
        self.agent_history.git_query = match work {
            Work::Converse(_) => situation::ask_git_early(&caller.rules(), &self.agent_history),
            _ => None,
        };
        caller.learn_secrets(Reach::Everywhere).await;
        chat.runner.settle_interrupted(caller).await;
        chat.runner.record_jobs().await;
        if caller.can_answer && !matches!(work, Work::Slash(_) | Work::Rewrite(_)) {
            let own = Caller { guest: None, ..caller.using("Restore") };
            recovery::offer(&chat.chats.ledger, &own).await;
        }
        match work {
            Work::Converse(model) => self.converse(chat, caller, model.map(|model| *model)).await,
            Work::Slash(command) => self.run_slash(chat, caller, command).await,
            Work::Rewrite(wanted) => {
                let turn = TurnSetup::new(chat, caller, None).await?;
                rewrite::run(&turn, &self.agent_history, wanted, &mut self.latest_rewrite).await
            }
            Work::GuestTurn(guest) => {
                let caller = &Caller { uses_draft: true, ..caller.clone() };
                self.warn_of_untrusted_settings(caller);
                caller.workspace().draft().map(|_| chat.draft.ensure_readable()).transpose()?;
                let ending = guest_turn::run(chat, caller, &guest, &mut self.agent_history).await?;
                self.wrap_up(chat, caller, ending).await
            }
            Work::Try(wanted) => tries::run(chat, caller, wanted, &mut self.agent_history).await,
            Work::OfferRecovery => Ok(Ending::FINISHED),
        }
    }

    async fn converse(
        &mut self,
        chat: &Arc<ChatServices>,
        caller: &Caller,
        model: Option<Model>,
    ) -> Result<Ending> {
        let caller = &Caller { uses_draft: true, ..caller.clone() };
        let turn = TurnSetup::new(chat, caller, model).await;
        self.warn_of_untrusted_settings(caller);
        self.warn_of_unusable_files(caller);
        let (briefs, received) = mpsc::unbounded_channel();
        let turn = TurnSetup { subagents: Some(briefs), ..turn? };
        if caller.workspace().draft().is_some() {
            chat.draft.ensure_readable()?;
            drafts::mark_as_unfinished(chat);
        }

        checks::install_again(chat, caller, true).await;

        // Sub-agents end with the turn, however it ends.
        let dismissal = caller.cancel.child_token();
        let main = async {
            let _dismiss = dismissal.clone().drop_guard();
            let steps = async {
                let mut final_checks = FinalChecks::default();
                loop {
                    let ending = model_loop::run(&turn, &mut self.agent_history).await;
                    // A hook may format the files, so the checks come after it.
                    hooks::at_turn_end(chat, caller, &self.agent_history, &ending).await;
                    if ending.outcome != Outcome::Finished {
                        break ending;
                    }
                    match final_checks.run(chat, caller).await {
                        Ok(Some(failures)) => self.agent_history.notes.push(failures),
                        Ok(None) => break ending,
                        Err(error) => break Ending::failed(format!("{error:#}")),
                    }
                }
            };
            AssertUnwindSafe(steps).catch_unwind().await.unwrap_or_else(Ending::crashed)
        };
        let (ending, ()) = tokio::join!(main, self.subagents.serve(&turn, received, &dismissal));
        self.wrap_up(chat, caller, ending).await
    }

    async fn wrap_up(
        &mut self,
        chat: &ChatServices,
        caller: &Caller,
        ending: Ending,
    ) -> Result<Ending> {
        chat.runner.until_recorded().await;
        if let Some(told) = drafts::wrap_up(chat, caller, &ending, &self.agent_history).await? {
            caller.notice(Level::Info, &told);
            self.agent_history.add_stored_note(told);
        }
        Ok(if caller.cancel.is_cancelled() { Ending::CANCELLED } else { ending })
    }

    /// The commands that need the thread. The others can also run beside a turn.
    async fn run_slash(
        &mut self,
        chat: &Arc<ChatServices>,
        caller: &Caller,
        command: slash::Command,
    ) -> Result<Ending> {
        let ledger = &chat.chats.ledger;
        let turn_id = command.given().map(TurnId::from);
        match command.kind {
            Kind::Accept => match drafts::ending::accept(
                chat,
                caller,
                &command.argument,
                &mut self.agent_history,
            )
            .await?
            {
                Some(report) => {
                    Ok(Ending::answered(report + &tries::discard_others(chat, caller).await))
                }
                None => {
                    chat.permissions.choose(|choices| choices.mode = Some(Mode::Draft))?;
                    self.agent_history.inbox.push("Adapt the draft to my changes.".into());
                    self.converse(chat, caller, None).await
                }
            },
            Kind::Discard => drafts::ending::discard(chat, caller, &mut self.agent_history)
                .await
                .map(Ending::answered),
            Kind::Restore => drafts::ending::restore(chat, caller, &mut self.agent_history)
                .await
                .map(Ending::answered),
            Kind::Check => {
                chat.take_up_settings()?;
                let (report, has_passed) =
                    checks::on_request(chat, caller, &command.argument, &mut self.agent_history)
                        .await?;
                caller.notice(Level::Info, report);
                Ok(if has_passed {
                    Ending::FINISHED
                } else {
                    Ending::failed("not every check has passed")
                })
            }
            Kind::Run => {
                chat.take_up_settings()?;
                users_command::run(chat, caller, &command.argument, &mut self.agent_history).await
            }
            Kind::Undo => {
                ensure!(
                    turn_id.is_some()
                        || caller.rules().policy.mode != Mode::Draft
                        || !chat.permissions.draft().is_waiting()
                        || !accept::landed_part(ledger, &chat.draft, caller).is_empty(),
                    "the draft has changed none of your files, and `/discard` ends it. `/undo TURN` reverts an earlier turn"
                );
                let report = revert::undo(ledger, caller, turn_id.as_ref()).await?;
                let note = "The user reverted one of your turns. Do not redo it unless they ask.";
                Ok(self.tell_of_revert(chat, note, report))
            }
            Kind::Redo => {
                let report = revert::redo(ledger, caller).await?;
                Ok(self.tell_of_revert(
                    chat,
                    "The user took back their revert of your changes.",
                    report,
                ))
            }
            Kind::Save => saving::save_all(ledger, caller).await.map(Ending::answered),
            Kind::Rewind => {
                let answer = rewind::rewind(&mut self.agent_history, turn_id.as_ref())?
                    + drafts::after_rewind(chat, &mut self.agent_history);
                chat.status
                    .report(|status| status.context_tokens = self.agent_history.history.tokens());
                Ok(Ending::answered(answer))
            }
            Kind::Compact => {
                ensure!(
                    self.agent_history.history.messages.len() > 1,
                    "there is nothing to compact yet"
                );
                let turn = TurnSetup::new(chat, caller, None).await?;
                let compacted =
                    compaction::compact(&turn, &mut self.agent_history, &command.argument).await;
                chat.status
                    .report(|status| status.context_tokens = self.agent_history.history.tokens());
                Ok(compacted.err().unwrap_or(Ending::FINISHED))
            }
            Kind::Continue => {
                let history = &self.agent_history.history;
                ensure!(history.has_begun(), "this chat has nothing to go on with");
                if history.undelivered.is_empty()
                    && matches!(history.messages.last(), Some(Message::Assistant(_)))
                {
                    self.agent_history.notes.push("The user asks you to go on from where you broke off. Repeat nothing that is done.".to_owned());
                }
                self.converse(chat, caller, None).await
            }
            Kind::McpPrompt => {
                let expanding = mcp_prompts::expand(&chat.chats, &command.argument);
                let text =
                    caller.cancel.run_until_cancelled(expanding).await.context("cancelled")??;
                chat.transcript.title_after(&text)?;
                self.agent_history.inbox.push(text.as_str().into());
                self.converse(chat, caller, None).await
            }
            Kind::Stop
                if command.stops(&chat.id) && command.argument != "all" && chat.stop_checks() =>
            {
                Ok(Ending::answered("Stopped the checks.".to_owned()))
            }
            _ => {
                let answer = slash::run_beside_turn(&command, chat, caller).await?;
                Ok(answer.map_or(Ending::FINISHED, Ending::answered))
            }
        }
    }

    fn tell_of_revert(&mut self, chat: &ChatServices, note: &str, report: Report) -> Ending {
        if report.changed_files {
            chat.chats.landings.note_revert();
            self.agent_history.add_stored_note(format!("{note} {}", report.text));
        }
        if report.is_complete { Ending::answered(report.text) } else { Ending::failed(report.text) }
    }

    fn warn_of_unusable_files(&mut self, caller: &Caller) {
        let problems = team_files::problems(&caller.workspace().root());
        for problem in problems.iter().filter(|it| !self.unusable_files.contains(it)) {
            caller.notice(Level::Warning, format!("This file is not used: {problem}"));
        }
        self.unusable_files = problems;
    }

    fn warn_of_untrusted_settings(&mut self, caller: &Caller) {
        let untrusted = caller.rules().settings.untrusted_keys.clone();
        if !untrusted.is_empty() && untrusted != self.warned_of {
            let text = format!(
                "This project's settings are not trusted, so these are ignored: {}. Use `/trust` \
                 or `bufmate trust`.",
                one_line(&untrusted.join(", "), 300)
            );
            caller.notice(Level::Warning, text);
        }
        self.warned_of = untrusted;
    }
}

/// Takes out the hunks that the user rejected. It is no turn, so it can run beside one.
pub async fn reject(chat: &ChatServices, caller: &Caller, rejection: Rejection) {
    let Rejection { turn_id, hunks, .. } = rejection;
    match revert::reject(&chat.chats.ledger, caller, &turn_id, &hunks).await {
        Ok(report) if report.text.is_empty() => {}
        Ok(report) if report.is_complete => caller.notice(Level::Info, report.text),
        Ok(report) => caller.notice(Level::Warning, report.text),
        Err(error) => caller.notice(Level::Warning, format!("Nothing was rejected: {error:#}")),
    }
    saving::save_own_buffers(&chat.chats.ledger, caller).await;
}
