//! The agent loop: ask the model, run its calls, and repeat until it stops.

use super::calls;
use super::ending::Ending;
use super::incomplete_replies::{IncompleteReplies, IncompleteReply};
use super::repeated_calls::RepeatedCalls;
use super::setup::TurnSetup;
use crate::chat::context::agent_history::AgentHistory;
use crate::chat::context::{compaction, news, system_prompt};
use crate::chat::transcript::Record;
use crate::commands::tasks::Kind;
use crate::config::Mode;
use crate::host::{Events, Level, Problem};
use crate::model::{
    Assistant, Delta, Failure, FailureKind, Message, Progress, Reply, Request, Stop, ToolCall,
};

/// Our count of tokens may be an estimate, so a prompt is refused only well past the context.
const OVERSIZED_PERCENT: u64 = 133;

pub async fn run(turn: &TurnSetup, agent_history: &mut AgentHistory) -> Ending {
    agent_history.history.close_calls();
    update_prefix(turn, agent_history);
    let rules = turn.caller.rules();
    if turn.registry.find("Bash").is_ok() && rules.policy.mode != Mode::Plan {
        turn.chat.runner.prepare(&turn.caller);
    }
    let max_steps = rules.settings.max_steps;
    let (mut repeats, mut incomplete_replies) =
        (RepeatedCalls::default(), IncompleteReplies::default());
    for step in 0..max_steps {
        if news::deliver(turn, agent_history).await {
            repeats.forget_failures();
        }
        if let Some(ending) = over_budget(turn) {
            return ending;
        }
        let reply = match ask_model(turn, agent_history).await {
            Ok(reply) => reply,
            Err(ending) => return ending,
        };
        let (stop, incomplete) =
            (reply.stop.clone(), IncompleteReply::in_reply(&reply, agent_history));
        let calls =
            record_reply(turn, agent_history, reply, incomplete == Some(IncompleteReply::Empty));
        let fault = || stop.fault().unwrap_or_default();
        match (&stop, incomplete) {
            _ if !calls.is_empty() => {
                // An unknown stop reason may be this server's name for a tool call, so the turn
                // goes on.
                if matches!(stop, Stop::Unknown(_)) {
                    turn.caller.notice(Level::Warning, format!("Going on, though {}.", fault()));
                }
                incomplete_replies = IncompleteReplies::default();
            }
            (Stop::Length | Stop::Looping, _) => return Ending::limit(fault()),
            (Stop::Refused(_) | Stop::Unknown(_), _) => return Ending::failed(fault()),
            (Stop::Done, Some(incomplete)) => match incomplete_replies.correct(incomplete, step) {
                Ok(note) => agent_history.notes.push(note.to_owned()),
                Err(why) => return Ending::failed(why),
            },
            (Stop::Done, None) if !has_more_to_say(turn, agent_history).await => {
                return Ending::FINISHED;
            }
            (Stop::Done | Stop::Paused, _) => {}
        }
        calls::run(turn, agent_history, &calls, &mut repeats).await;
        if turn.caller.cancel.is_cancelled() {
            return Ending::CANCELLED;
        }
        if let Some(stop_reason) = repeats.stop_reason {
            return Ending::limit(stop_reason);
        }
    }
    Ending::limit(format!(
        "the turn reached its limit of {max_steps} steps (`max_steps`); send a message to go on"
    ))
}

/// Adds the reply to the history and the token meter, and returns its tool calls.
fn record_reply(
    turn: &TurnSetup,
    agent_history: &mut AgentHistory,
    mut reply: Reply,
    is_empty: bool,
) -> Vec<ToolCall> {
    // Some servers number their calls from 0 in every reply.
    for call in
        reply.message.calls.iter_mut().filter(|call| agent_history.history.has_call(&call.id))
    {
        call.id = ToolCall::new_id();
    }
    let calls = reply.message.calls.clone();
    if !is_empty {
        agent_history.record_message(Message::Assistant(reply.message));
    }
    let history = &mut agent_history.history;
    let counted = reply.usage.total();
    history.reported_tokens = (counted > 0).then_some((counted, history.messages.len()));
    turn.meter.add(reply.usage, (!turn.is_subagent()).then(|| history.tokens()));
    calls
}

/// Whether the model has a new message or a finished task to respond to. It first waits for any
/// running sub-agents.
async fn has_more_to_say(turn: &TurnSetup, agent_history: &mut AgentHistory) -> bool {
    if turn.is_subagent() {
        return !agent_history.inbox.is_empty();
    }
    let tasks = &turn.chat.tasks;
    if agent_history.inbox.is_empty() {
        tokio::select! {
            () = tasks.until(|| tasks.has_endings() || !tasks.has_running(Kind::Agent)) => {}
            () = agent_history.inbox.until_message() => {}
            () = turn.caller.cancel.cancelled() => return true,
        }
    }
    !agent_history.inbox.is_empty() || tasks.has_endings()
}

/// Sets the system prompt and tool list. They change only when the tools do, because a change voids
/// the prompt cache and signed reasoning.
fn update_prefix(turn: &TurnSetup, agent_history: &mut AgentHistory) {
    let tools = turn.registry.definitions(&turn.model);
    if agent_history.history.prefix.as_ref().is_none_or(|prefix| *prefix.tools != tools) {
        agent_history.record(Record::Prefix { prefix: system_prompt::prefix(turn, tools) });
    }
}

fn over_budget(turn: &TurnSetup) -> Option<Ending> {
    let used = turn.meter.used();
    let settings = &turn.caller.rules().settings;
    if settings.budget_usd.is_some() && used.total() > 0 && used.cost_usd.is_none() {
        return Some(Ending::failed(
            "`budget.usd` is set and the model's price is unknown; set `price.input` and \
             `price.output`",
        ));
    }
    let used = turn.meter.charged();
    let budget = match (settings.budget_tokens, settings.budget_usd) {
        (Some(tokens), _) if used.total() >= tokens => format!("{tokens} tokens"),
        (_, Some(dollars)) if used.cost_usd >= Some(dollars) => format!("${dollars}"),
        _ => return None,
    };
    Some(Ending::limit(format!("the turn used up its budget of {budget}")))
}

async fn ask_model(turn: &TurnSetup, agent_history: &mut AgentHistory) -> Result<Reply, Ending> {
    let mut must_compact = agent_history.history.tokens() > turn.model.size().compact_at;
    loop {
        let can_compact = agent_history.history.messages.len() > 1;
        if must_compact && can_compact {
            compaction::compact(turn, agent_history, "").await?;
        }
        // Some servers silently truncate an oversized prompt, so refuse it here.
        let limit = turn.model.size().context_tokens;
        if agent_history.history.tokens() > limit.saturating_mul(OVERSIZED_PERCENT) / 100 {
            return Err(Ending::failed(format!(
                "the prompt does not fit in the context of {limit} tokens (`context_tokens`)"
            )));
        }
        match stream(turn, agent_history).await {
            None => return Err(Ending::CANCELLED),
            Some(Ok(reply)) => return Ok(reply),
            Some(Err(failure))
                if failure.kind == FailureKind::Overflow && can_compact && !must_compact =>
            {
                must_compact = true;
                if !turn.is_subagent() {
                    turn.chat.status.report_model(&turn.model);
                }
            }
            Some(Err(failure)) => {
                let problem =
                    matches!(failure.answer, Some((401 | 403, _))).then_some(Problem::Key);
                return Err(Ending { problem, ..Ending::failed(failure) });
            }
        }
    }
}

/// Streams one reply, or returns `None` if cancelled. If the reply breaks off, the text that the
/// user saw stays in the history.
async fn stream(
    turn: &TurnSetup,
    agent_history: &mut AgentHistory,
) -> Option<Result<Reply, Failure>> {
    let mut shown = String::new();
    let transcript = agent_history.transcript.clone();
    let mut report = |progress| {
        match &progress {
            Progress::Delta(Delta::Text(text)) => shown.push_str(text),
            Progress::Discard => shown.clear(),
            _ => {}
        }
        match progress {
            // Report a server quirk in the main chat, because the user does not see a sub-agent's
            // transcript.
            Progress::Workaround(_) | Progress::Waiting(_) => {
                turn.caller.events.emit(progress.into())
            }
            progress => transcript.emit(progress.into()),
        }
    };
    let request = Request {
        cache_key: &turn.chat.id,
        prefix: agent_history.history.prefix.as_ref()?,
        messages: &agent_history.history.messages,
    };
    let completing = turn.model.complete(&request, &mut report);
    let result = turn.caller.cancel.run_until_cancelled(completing).await;
    if !matches!(result, Some(Ok(_))) && !shown.trim().is_empty() {
        agent_history
            .record_message(Message::Assistant(Assistant { text: shown, ..Assistant::default() }));
    }
    result
}
