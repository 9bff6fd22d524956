//! Runs a guest's calls one at a time until it pauses. Those calls form one turn, which `/undo`
//! takes back as a whole.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, ensure};

use super::connection::{self, Guest, GuestCall};
use crate::chat::context::agent_history::AgentHistory;
use crate::chat::context::news;
use crate::chat::lifecycle::services::ChatServices;
use crate::chat::turn::dispatch::{Call, SharedCallState};
use crate::chat::turn::ending::Ending;
use crate::chat::turn::hooks;
use crate::chat::turn::setup::TurnHandles;
use crate::commands::saving;
use crate::config::{Profile, Settings};
use crate::host::{Approval, Events};
use crate::model::{Message, ToolCall};
use crate::permissions::Caller;
use crate::text::display::head_and_tail;
use crate::tools::Registry;

/// For this long after a Stop, the guest needs the user's consent to go on.
const STOP_DURATION: Duration = Duration::from_secs(300);
/// We do not know the guest's model, so only the usual limit on output applies.
const CONTEXT_TOKENS: u64 = u64::MAX;
const MAX_LATE_RESULT_BYTES: usize = 2000;

pub async fn run(
    chat: &Arc<ChatServices>,
    caller: &Caller,
    guest: &Guest,
    agent_history: &mut AgentHistory,
) -> Result<Ending> {
    let pause = chat.chats.settings()?.guests.pause;
    while let Some(Some(call)) = caller.cancel.run_until_cancelled(guest.next_call(pause)).await {
        // A guest's turn can be long, and the user expects a new rule to hold at its next call.
        match tools(chat) {
            Ok(registry) => answer(chat, caller, &registry, guest, call, agent_history).await,
            Err(error) => call.refuse(&format!("{error:#}.")),
        }
        guest.end_call();
    }
    hooks::at_turn_end(chat, caller, agent_history, &Ending::FINISHED).await;
    Ok(Ending::FINISHED)
}

fn tools(chat: &ChatServices) -> Result<Registry> {
    let settings = chat.chats.settings()?;
    ensure!(settings.guests.enabled, "`guests.enabled` is off in bufmate's settings");
    // The `profile` setting limits the tools of bufmate's own model, so it does not apply to a
    // guest.
    let for_guests = Settings { profile: Profile::Full, ..(*settings).clone() };
    let registry = chat.chats.registry(&for_guests, chat.browser.clone())?;
    chat.take_up(settings, &registry)?;
    Ok(registry.only(|spec| connection::may_use(&spec.name)))
}

async fn answer(
    chat: &Arc<ChatServices>,
    caller: &Caller,
    registry: &Registry,
    guest: &Guest,
    mut sent: GuestCall,
    agent_history: &mut AgentHistory,
) {
    if sent.reply.is_closed() {
        return;
    }
    let caller = &Caller { cancel: caller.cancel.child_token(), ..caller.clone() };
    let handles =
        TurnHandles { chat, caller, registry, subagents: None, context_tokens: CONTEXT_TOKENS };
    let (name, input, own_tool) = (sent.tool.clone(), sent.input.take(), sent.selection());
    let call = ToolCall { id: ToolCall::new_id(), name, input, malformed: None };
    let working = async {
        if guest.was_stopped_within(STOP_DURATION) {
            ask_to_go_on(caller, guest).await?;
        }
        // Collect the notes before the call runs, because a Read would mark the change as already
        // reported.
        let news = news::for_guest(chat, caller, agent_history).await;
        let call_state =
            SharedCallState::new(&agent_history.transcript, agent_history.seen.clone());
        let mut running = match own_tool {
            Some(tool) => {
                Call::start_with(handles, &call_state, Ok(tool), &call, &call, None).await
            }
            None => Call::start(handles, &call_state, &call, None).await,
        };
        running.report_checks().await;
        let done = running.finish().await;
        // Save the edits, because the guest's own shell reads the disk.
        if !done.paths.is_empty() {
            saving::save_own_buffers(&chat.chats.ledger, &caller.outside_draft()).await;
        }
        guest.end_call();
        agent_history.transcript.emit(done.finished);
        anyhow::Ok((news, done.result))
    };
    let withdrawal = async {
        sent.reply.closed().await;
        caller.cancel.cancel();
        std::future::pending().await
    };
    let outcome = tokio::select! {
        outcome = working => outcome,
        never = withdrawal => never,
    };
    let (mut news, mut result) = match outcome {
        Ok(both) => both,
        Err(error) => return sent.refuse(&format!("{error:#}")),
    };
    let own_text = head_and_tail(&result.content.text, MAX_LATE_RESULT_BYTES).replacen(
        "Cancelled by the user",
        "Cancelled",
        1,
    );
    let note = news::note(&news);
    result.content.text.extend(note.iter().map(|note| format!("\n\n{note}")));
    agent_history.mask(&mut result.content.text);
    match (sent.reply.send((result.content, result.is_error)), note) {
        // Record the note, so that a resumed chat knows which stored notes were delivered.
        (Ok(()), Some(note)) => agent_history.record_message(Message::User(note.into())),
        (Ok(()), None) => {}
        (Err(_), _) => {
            news.push(format!(
                "You stopped waiting for your call of {}. It ended: {own_text}",
                call.name
            ));
            agent_history.notes.splice(..0, news);
        }
    }
}

/// Asks whether a stopped guest may continue. bufmate cannot stop the guest's own loop, which would
/// simply make its next call.
async fn ask_to_go_on(caller: &Caller, guest: &Guest) -> Result<()> {
    let request = Approval::yes_or_no(
        "Go on after your Stop".to_owned(),
        String::new(),
        "you stopped this agent, and it is calling again",
    );
    let is_allowed = caller.ask(request).await.is_yes();
    guest.set_stopped(!is_allowed);
    ensure!(
        is_allowed,
        "the user has stopped you. End your turn, and wait for their next message."
    );
    Ok(())
}
