//! Runs the tool calls of one reply. Read-only calls run in parallel, and neighbouring edits are
//! approved as one batch.

use std::path::PathBuf;
use std::sync::Arc;

use futures::StreamExt;
use parking_lot::Mutex;

use super::dispatch::{Call, Dispatched, SharedCallState};
use super::repeated_calls::RepeatedCalls;
use super::setup::TurnSetup;
use crate::chat::context::agent_history::AgentHistory;
use crate::chat::context::instructions;
use crate::config::Mode;
use crate::host::Events;
use crate::model::{Message, ToolCall};
use crate::tools::{BATCHED_TOOLS, EditBatch};

const MAX_PARALLEL_CALLS: usize = 8;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Scheduling {
    Alone,
    Parallel,
    Batched,
}

/// Runs the calls, and stores each result before the user is shown it.
pub async fn run(
    turn: &TurnSetup,
    agent_history: &mut AgentHistory,
    mut calls: &[ToolCall],
    repeats: &mut RepeatedCalls,
) {
    let call_state = SharedCallState::new(&agent_history.transcript, agent_history.seen.clone());
    while let Some(first) = calls.first() {
        let scheduling = scheduling_of(turn, first);
        let others = calls[1..].iter().take_while(|call| {
            scheduling != Scheduling::Alone && scheduling_of(turn, call) == scheduling
        });
        let edits: Vec<&ToolCall> = calls.iter().take_while(|call| is_edit(turn, call)).collect();
        let batch;
        (batch, calls) = calls.split_at(1 + others.count());
        // Neighbouring edits are checked once, after the last.
        let is_checked = edits.len() <= batch.len();
        let later_files = edits.iter().skip(batch.len()).filter_map(|call| edited_file(turn, call));
        let later_files = later_files.collect();
        call_state.checks.lock().await.expect(later_files);
        let mut record = |Dispatched { mut result, finished, paths, took, .. }| {
            for path in paths {
                instructions::add_for_file(agent_history, &path, &turn.caller);
            }
            if let Some(call) = batch.iter().find(|call| call.id == result.call_id) {
                repeats.count(call, &mut result, took);
            }
            agent_history.record_message(Message::Tool(result));
            call_state.transcript.emit(finished);
        };
        if scheduling == Scheduling::Batched && batch.len() > 1 {
            let mut batched = run_batched(turn, &call_state, batch).await;
            if let Some(last) = batched.last_mut() {
                last.report_checks().await;
            }
            for call in batched {
                record(call.finish().await);
            }
            continue;
        }
        let running: Vec<_> =
            batch.iter().map(|call| run_alone(turn, &call_state, call, is_checked)).collect();
        let mut done = futures::stream::iter(running).buffer_unordered(MAX_PARALLEL_CALLS);
        while let Some(dispatched) = done.next().await {
            record(dispatched);
        }
    }
}

async fn run_alone(
    turn: &TurnSetup,
    call_state: &SharedCallState,
    call: &ToolCall,
    is_checked: bool,
) -> Dispatched {
    let mut call = Call::start(turn.handles(), call_state, call, None).await;
    if is_checked {
        call.report_checks().await;
    }
    call.finish().await
}

fn is_edit(turn: &TurnSetup, call: &ToolCall) -> bool {
    let tool = turn.registry.find(&turn.registry.unwrapped(call).name);
    tool.is_ok_and(|tool| !tool.is_custom() && BATCHED_TOOLS.contains(&&*tool.spec().name))
}

fn edited_file(turn: &TurnSetup, call: &ToolCall) -> Option<PathBuf> {
    let call = turn.registry.unwrapped(call);
    let tool = turn.registry.find(&call.name).ok()?;
    let input = ["Edit", "Write"]
        .contains(&&*tool.spec().name)
        .then(|| tool.normalized_input(&call.input))?;
    Some(turn.caller.target(input["file_path"].as_str()?).ok()?.real)
}

fn scheduling_of(turn: &TurnSetup, call: &ToolCall) -> Scheduling {
    let Ok(tool) = turn.registry.find(&turn.registry.unwrapped(call).name) else {
        return Scheduling::Alone;
    };
    let (spec, rules) = (tool.spec(), turn.caller.rules());
    // Edits are batched only to ask one question. If nobody is asked, each edit stays its own undo
    // step.
    let asks_once =
        rules.policy.mode == Mode::Ask && !rules.policy.approve_all && turn.caller.can_answer;
    match spec.read_only {
        true => Scheduling::Parallel,
        false if asks_once && is_edit(turn, call) => Scheduling::Batched,
        false => Scheduling::Alone,
    }
}

async fn run_batched(
    turn: &TurnSetup,
    call_state: &SharedCallState,
    batch: &[ToolCall],
) -> Vec<Call> {
    let edit_batch = Arc::new(Mutex::new(EditBatch::default()));
    let mut started = Vec::new();
    for sent in batch {
        let call = turn.registry.unwrapped(sent);
        let tool = turn.registry.find(&call.name).map(|tool| tool.spec().name).unwrap_or_default();
        if edit_batch.lock().conflicts_with(&tool, &call.input) {
            Call::settle(&mut started, &edit_batch).await;
        }
        started.push(Call::start(turn.handles(), call_state, sent, Some(edit_batch.clone())).await);
    }
    Call::settle(&mut started, &edit_batch).await;
    started
}
