//! The agent loop: ask the model, run its calls, and repeat until it stops.

use super::ending::Ending;
use super::repeats::Repeats;
use super::slips::{Slip, Slips};
use super::thread::Thread;
use super::transcript::Record;
use super::turn::Turn;
use super::{calls, compaction, news, system_prompt};
use crate::commands::tasks::Kind;
use crate::config::Mode;
use crate::host::{Events, Level};
use crate::model::{
    Assistant, Delta, Failure, FailureKind, Message, Progress, Reply, Request, Stop, ToolCall,
};

/// Our count of tokens may be an estimate, so a prompt is refused only well past the context.
const OVERSIZED_PERCENT: u64 = 133;

pub(super) async fn run(turn: &Turn, thread: &mut Thread) -> Ending {
    thread.history.close_calls();
    settle_prefix(turn, thread);
    let rules = turn.caller.rules();
    if turn.registry.find("Bash").is_ok() && rules.policy.mode != Mode::Plan {
        turn.chat.runner.prepare(&turn.caller);
    }
    let max_steps = rules.settings.max_steps;
    let (mut repeats, mut slips) = (Repeats::default(), Slips::default());
    for step in 0..max_steps {
        if let Some(content) = news::next_message(turn, thread).await {
            thread.record_message(Message::User(content));
            repeats.forget_failures();
        }
        if let Some(ending) = over_budget(turn) {
            return ending;
        }
        let reply = match ask_model(turn, thread).await {
            Ok(reply) => reply,
            Err(ending) => return ending,
        };
        let (stop, slip) = (reply.stop.clone(), Slip::in_reply(&reply, thread));
        let calls = record_reply(turn, thread, reply, slip == Some(Slip::Empty));
        let fault = || stop.fault().unwrap_or_default();
        match (&stop, slip) {
            _ if !calls.is_empty() => {
                // It may be this server's word for a tool call, so the turn goes on.
                if matches!(stop, Stop::Unknown(_)) {
                    turn.caller.notice(Level::Warning, format!("Going on, though {}.", fault()));
                }
                slips = Slips::default();
            }
            (Stop::Length | Stop::Looping, _) => return Ending::limit(fault()),
            (Stop::Refused(_) | Stop::Unknown(_), _) => return Ending::failed(fault()),
            (Stop::Done, Some(slip)) => match slips.correct(slip, step) {
                Ok(note) => thread.notes.push(note.to_owned()),
                Err(why) => return Ending::failed(why),
            },
            (Stop::Done, None) if !has_more_to_say(turn, thread).await => return Ending::FINISHED,
            (Stop::Done | Stop::Paused, _) => {}
        }
        calls::run(turn, thread, &calls, &mut repeats).await;
        if turn.caller.cancel.is_cancelled() {
            return Ending::CANCELLED;
        }
        if let Some(verdict) = repeats.verdict {
            return Ending::limit(verdict);
        }
    }
    Ending::limit(format!(
        "the turn reached its limit of {max_steps} steps (`max_steps`); send a message to go on"
    ))
}

/// Returns the reply's calls.
fn record_reply(
    turn: &Turn,
    thread: &mut Thread,
    mut reply: Reply,
    is_empty: bool,
) -> Vec<ToolCall> {
    // Some servers number their calls from 0 in every reply.
    for call in reply.message.calls.iter_mut().filter(|call| thread.history.has_call(&call.id)) {
        call.id = ToolCall::new_id();
    }
    let calls = reply.message.calls.clone();
    if !is_empty {
        thread.record_message(Message::Assistant(reply.message));
    }
    let history = &mut thread.history;
    let counted = reply.usage.total();
    history.measured = (counted > 0).then_some((counted, history.messages.len()));
    turn.meter.add(reply.usage, (!turn.is_subagents()).then(|| history.tokens()));
    calls
}

/// Whether something has come up for the model, after waiting for the sub-agents still at work.
async fn has_more_to_say(turn: &Turn, thread: &mut Thread) -> bool {
    if turn.is_subagents() {
        return !thread.inbox.is_empty();
    }
    let tasks = &turn.chat.tasks;
    if thread.inbox.is_empty() {
        tokio::select! {
            () = tasks.until(|| tasks.has_endings() || !tasks.has_running(Kind::Agent)) => {}
            () = thread.inbox.until_message() => {}
            () = turn.caller.cancel.cancelled() => return true,
        }
    }
    !thread.inbox.is_empty() || tasks.has_endings()
}

/// The prefix stays as it was first sent, for caches and signed reasoning, unless the tools change.
fn settle_prefix(turn: &Turn, thread: &mut Thread) {
    let tools = turn.registry.definitions(&turn.model);
    if thread.history.prefix.as_ref().is_none_or(|prefix| prefix.tools != tools) {
        thread.record(Record::Prefix { prefix: system_prompt::prefix(turn, tools) });
    }
}

fn over_budget(turn: &Turn) -> Option<Ending> {
    let used = turn.meter.used();
    let settings = &turn.caller.rules().settings;
    if settings.budget_usd.is_some() && used.total() > 0 && used.cost_usd.is_none() {
        return Some(Ending::failed(
            "`budget.usd` is set and the model's price is unknown; set `price.input` and \
             `price.output`",
        ));
    }
    let budget = match (settings.budget_tokens, settings.budget_usd) {
        (Some(tokens), _) if used.total() >= tokens => format!("{tokens} tokens"),
        (_, Some(dollars)) if used.cost_usd >= Some(dollars) => format!("${dollars}"),
        _ => return None,
    };
    Some(Ending::limit(format!("the turn used up its budget of {budget}")))
}

async fn ask_model(turn: &Turn, thread: &mut Thread) -> Result<Reply, Ending> {
    let mut must_compact = thread.history.tokens() > turn.model.size().compact_at;
    loop {
        let can_compact = thread.history.messages.len() > 1;
        if must_compact && can_compact {
            compaction::compact(turn, thread, "").await?;
        }
        // Some servers silently truncate an oversized prompt, so refuse it here.
        let limit = turn.model.size().context_tokens;
        if thread.history.tokens() > limit.saturating_mul(OVERSIZED_PERCENT) / 100 {
            return Err(Ending::failed(format!(
                "the prompt does not fit in the context of {limit} tokens (`context_tokens`)"
            )));
        }
        match stream(turn, thread).await {
            None => return Err(Ending::CANCELLED),
            Some(Ok(reply)) => return Ok(reply),
            Some(Err(failure))
                if failure.kind == FailureKind::Overflow && can_compact && !must_compact =>
            {
                must_compact = true;
                if !turn.is_subagents() {
                    turn.chat.status.report_model(&turn.model);
                }
            }
            Some(Err(failure)) => return Err(Ending::failed(failure)),
        }
    }
}

/// `None` if cancelled. What the user saw of a broken reply stays in the history.
async fn stream(turn: &Turn, thread: &mut Thread) -> Option<Result<Reply, Failure>> {
    let mut shown = String::new();
    let transcript = thread.transcript.clone();
    let mut report = |progress| {
        match &progress {
            Progress::Delta(Delta::Text(text)) => shown.push_str(text),
            Progress::Discard => shown.clear(),
            _ => {}
        }
        match progress {
            // The user does not watch a sub-agent.
            Progress::Mended(_) => turn.caller.events.emit(progress.into()),
            progress => transcript.emit(progress.into()),
        }
    };
    let request = Request {
        cache_key: &turn.chat.id,
        prefix: thread.history.prefix.as_ref()?,
        messages: &thread.history.messages,
    };
    let completing = turn.model.complete(&request, &mut report);
    let result = turn.caller.cancel.run_until_cancelled(completing).await;
    if !matches!(result, Some(Ok(_))) && !shown.trim().is_empty() {
        thread
            .record_message(Message::Assistant(Assistant { text: shown, ..Assistant::default() }));
    }
    result
}
