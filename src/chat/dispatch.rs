//! The one path that every tool call takes: judge, ask, run, limit, audit. Each gets one result.

use std::panic::AssertUnwindSafe;
use std::path::PathBuf;
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use anyhow::{Result, anyhow, bail};
use futures::FutureExt;
use parking_lot::Mutex;
use tracing::Instrument;

use super::audit;
use super::ending::panic_message;
use super::hooks::CallHooks;
use super::transcript::Transcript;
use super::turn::Turn;
use crate::host::{Event, Events, Level};
use crate::model::{ToolCall, ToolResult};
use crate::permissions::Caller;
use crate::policy::Action;
use crate::text::display::{head_and_tail, one_line};
use crate::tools::{AnyTool, Output, ToolContext};
use crate::workspace::seen::Seen;

/// How long a cancelled call gets to say what it had done by then.
const GRACE: Duration = Duration::from_millis(400);
const MAX_OUTPUT_BYTES: usize = 64_000;
const SHOWN_OUTPUT_BYTES: usize = 2000;
const SHOWN_DIFF_BYTES: usize = 16_000;

pub(super) struct Dispatched {
    /// For the model.
    pub result: ToolResult,
    /// For the user.
    pub finished: Event,
    /// The files that the call worked on.
    pub paths: Vec<PathBuf>,
    pub took: Duration,
}

pub(super) fn tool_context(turn: &Turn, seen: &Arc<Mutex<Seen>>, tool: &str) -> ToolContext {
    ToolContext {
        call_id: String::new(),
        caller: turn.caller.using(tool),
        workspace: turn.caller.workspace(),
        ledger: turn.chat.chats.ledger.clone(),
        runner: turn.chat.runner.clone(),
        tasks: turn.chat.tasks.clone(),
        seen: seen.clone(),
        subagents: turn.subagents.clone(),
        // A token has about three bytes, so this is about a third of the context.
        output_room: MAX_OUTPUT_BYTES.min(turn.model.context_tokens as usize),
    }
}

pub(super) async fn dispatch(
    turn: &Turn,
    transcript: &Transcript,
    seen: &Arc<Mutex<Seen>>,
    sent: &ToolCall,
) -> Dispatched {
    let start = Instant::now();
    let call = turn.registry.unwrapped(sent);
    let tool = turn.registry.find(&call.name);
    let name = match &tool {
        Ok(tool) => tool.spec().name.into_owned(),
        Err(_) => one_line(&call.name, 80),
    };
    let context = ToolContext { call_id: call.id.clone(), ..tool_context(turn, seen, &name) };
    let caller = &context.caller;
    let target = OnceLock::new();
    let announce = |what: &str| {
        if target.set(what.to_owned()).is_ok() {
            let (call_id, title) = (call.id.clone(), one_line(what, 200));
            transcript.emit(Event::ToolStarted { call_id, tool: name.clone(), title });
        }
    };

    let span = tracing::info_span!("call", tool = %name, id = %call.id);
    let work = async { execute(&*tool?, &call, &context, &announce).await };
    let work = AssertUnwindSafe(work).catch_unwind().instrument(span.clone());
    let given_up = async {
        caller.cancel.cancelled().await;
        tokio::time::sleep(GRACE).await;
    };
    let outcome = tokio::select! {
        outcome = work => {
            outcome.unwrap_or_else(|panic| Err(anyhow!("{name} crashed: {}", panic_message(&*panic))))
        }
        () = given_up => {
            Err(anyhow!("Cancelled by the user while it ran. Check what it did before you rely on it."))
        }
    };
    announce(likely_target(&call.input).unwrap_or_default());

    let audited = classify(&outcome, caller);
    let mut output = outcome.unwrap_or_else(|error| {
        // The rest of an error may quote a file.
        span.in_scope(|| tracing::info!("{}", one_line(&format!("{error:#}"), 300)));
        let summary = match audited {
            audit::Outcome::Cancelled => "cancelled",
            audit::Outcome::Refused => "not allowed",
            _ => "failed",
        };
        Output { failed: true, ..Output::new(format!("{error:#}"), summary) }
    });
    output.content.text = match output.content.text.trim() {
        "" => "[No output.]".to_owned(),
        _ => head_and_tail(&output.content.text, context.output_room).into_owned(),
    };
    let target = target.get().cloned().unwrap_or_default();
    let entry = audit::Entry::new(caller, target, output.bytes, audited, start.elapsed());
    if let Err(error) = audit::append(entry) {
        caller
            .notice(Level::Warning, format!("This call is missing from the audit log: {error:#}"));
    }

    let finished = Event::ToolFinished {
        call_id: call.id.clone(),
        tool: name,
        ok: !output.failed,
        summary: output.summary,
        output: head_and_tail(&output.content.text, SHOWN_OUTPUT_BYTES).into_owned(),
        diff: output.diff.map(|diff| head_and_tail(&diff, SHOWN_DIFF_BYTES).into_owned()),
        path: output.path.clone(),
    };
    let result = ToolResult {
        call_id: call.id,
        tool: sent.name.clone(),
        content: output.content,
        is_error: output.failed,
    };
    let paths = output.path.into_iter().chain(output.other_paths).collect();
    Dispatched { result, finished, paths, took: start.elapsed() }
}

async fn execute(
    tool: &dyn AnyTool,
    call: &ToolCall,
    context: &ToolContext,
    announce: &(dyn Fn(&str) + Sync),
) -> Result<Output> {
    let caller = &context.caller;
    if caller.cancel.is_cancelled() {
        bail!("Cancelled by the user before it ran.");
    }
    if let Some(reason) = &call.malformed {
        bail!("The call did not run: {reason}");
    }
    let intent = tool.intent(&call.input, context).await?;
    announce(&intent.target);
    let hooks = CallHooks::new(context, tool.understood(&call.input), &intent);
    hooks.before().await?;
    match &intent.action {
        // The question comes later, with the diff.
        Action::Write { .. } | Action::WriteAll(_) => drop(caller.question_for(&intent.action)?),
        action => caller.permit(action).await?,
    }
    hooks.after(tool.run(&call.input, &intent.action, context).await).await
}

fn classify(outcome: &Result<Output>, caller: &Caller) -> audit::Outcome {
    match outcome {
        Ok(output) if !output.failed => audit::Outcome::Ok,
        Err(_) if caller.cancel.is_cancelled() => audit::Outcome::Cancelled,
        Err(_) if caller.was_refused() => audit::Outcome::Refused,
        Ok(_) | Err(_) => audit::Outcome::Error,
    }
}

/// For a call that failed before it named its target. Text to be typed may be a password.
fn likely_target(input: &serde_json::Value) -> Option<&str> {
    let fields = input.as_object()?.iter().filter(|(name, _)| !name.eq_ignore_ascii_case("text"));
    input["action"].as_str().or_else(|| fields.filter_map(|(_, value)| value.as_str()).next())
}
