//! Runs the calls of one reply: those that only read side by side, and its edits as one change set.

use std::path::PathBuf;
use std::sync::Arc;

use futures::StreamExt;
use parking_lot::Mutex;

use super::dispatch::{Call, Dispatched, Means};
use super::instructions;
use super::repeats::Repeats;
use super::thread::Thread;
use super::turn::Turn;
use crate::config::Mode;
use crate::host::Events;
use crate::model::{Message, ToolCall};
use crate::tools::{GATHERED, Gathering};

const MAX_PARALLEL_CALLS: usize = 8;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Company {
    Alone,
    SideBySide,
    Gathered,
}

/// A result is stored before the user sees it.
pub(super) async fn run(
    turn: &Turn,
    thread: &mut Thread,
    mut calls: &[ToolCall],
    repeats: &mut Repeats,
) {
    let means = Means::new(&thread.transcript, thread.seen.clone());
    while let Some(first) = calls.first() {
        let company = company_of(turn, first);
        let others = calls[1..]
            .iter()
            .take_while(|call| company != Company::Alone && company_of(turn, call) == company);
        let edits: Vec<&ToolCall> = calls.iter().take_while(|call| is_edit(turn, call)).collect();
        let batch;
        (batch, calls) = calls.split_at(1 + others.count());
        // Neighbouring edits are checked once, after the last.
        let is_checked = edits.len() <= batch.len();
        let later_files = edits.iter().skip(batch.len()).filter_map(|call| edited_file(turn, call));
        let later_files = later_files.collect();
        means.checks.lock().await.expect(later_files);
        let mut record = |Dispatched { mut result, finished, paths, took, .. }| {
            for path in paths {
                instructions::add_for_file(thread, &path, &turn.caller);
            }
            if let Some(call) = batch.iter().find(|call| call.id == result.call_id) {
                repeats.count(call, &mut result, took);
            }
            thread.record_message(Message::Tool(result));
            means.transcript.emit(finished);
        };
        if company == Company::Gathered && batch.len() > 1 {
            let mut gathered = gather(turn, &means, batch).await;
            if let Some(last) = gathered.last_mut() {
                last.report_checks().await;
            }
            for call in gathered {
                record(call.finish().await);
            }
            continue;
        }
        let running: Vec<_> =
            batch.iter().map(|call| run_alone(turn, &means, call, is_checked)).collect();
        let mut done = futures::stream::iter(running).buffer_unordered(MAX_PARALLEL_CALLS);
        while let Some(dispatched) = done.next().await {
            record(dispatched);
        }
    }
}

async fn run_alone(turn: &Turn, means: &Means, call: &ToolCall, is_checked: bool) -> Dispatched {
    let mut call = Call::start(turn.bench(), means, call, None).await;
    if is_checked {
        call.report_checks().await;
    }
    call.finish().await
}

fn is_edit(turn: &Turn, call: &ToolCall) -> bool {
    let tool = turn.registry.find(&turn.registry.unwrapped(call).name);
    tool.is_ok_and(|tool| GATHERED.contains(&&*tool.spec().name))
}

fn edited_file(turn: &Turn, call: &ToolCall) -> Option<PathBuf> {
    let call = turn.registry.unwrapped(call);
    let tool = turn.registry.find(&call.name).ok()?;
    let input =
        ["Edit", "Write"].contains(&&*tool.spec().name).then(|| tool.understood(&call.input))?;
    Some(turn.caller.target(input["file_path"].as_str()?).ok()?.real)
}

fn company_of(turn: &Turn, call: &ToolCall) -> Company {
    let Ok(tool) = turn.registry.find(&turn.registry.unwrapped(call).name) else {
        return Company::Alone;
    };
    let (spec, rules) = (tool.spec(), turn.caller.rules());
    // Where nobody is asked, each edit stays an undo step of its own.
    let asks_once = rules.policy.mode == Mode::Ask
        && !rules.policy.approve_all
        && turn.caller.can_answer
        && !rules.workspace.abilities().reviews_single_files;
    match spec.read_only {
        true => Company::SideBySide,
        false if asks_once && GATHERED.contains(&&*spec.name) => Company::Gathered,
        false => Company::Alone,
    }
}

async fn gather(turn: &Turn, means: &Means, batch: &[ToolCall]) -> Vec<Call> {
    let gathering = Arc::new(Mutex::new(Gathering::default()));
    let mut started = Vec::new();
    for sent in batch {
        let call = turn.registry.unwrapped(sent);
        let tool = turn.registry.find(&call.name).map(|tool| tool.spec().name).unwrap_or_default();
        if gathering.lock().is_in_the_way_of(&tool, &call.input) {
            Call::settle(&mut started, &gathering).await;
        }
        started.push(Call::start(turn.bench(), means, sent, Some(gathering.clone())).await);
    }
    Call::settle(&mut started, &gathering).await;
    started
}
