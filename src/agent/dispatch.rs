//! The one path that every tool call takes: judge, ask, run, limit, audit. Each gets exactly one result.

use std::panic::AssertUnwindSafe;
use std::time::{Duration, Instant};

use anyhow::{Result, anyhow, bail};
use futures::FutureExt;
use parking_lot::Mutex;

use super::audit;
use super::hooks::Hooks;
use super::turn::Turn;
use crate::host::{Event, Level};
use crate::model::{ToolCall, ToolResult};
use crate::policy::Action;
use crate::session::{Call, Output, Recorder};
use crate::text::display::{head_and_tail, one_line};
use crate::tools::AnyTool;

/// How long a cancelled call gets to say what it had done by then.
const GRACE: Duration = Duration::from_millis(400);
const SHOWN_OUTPUT_BYTES: usize = 2000;
const SHOWN_DIFF_BYTES: usize = 16_000;

impl Turn<'_> {
    pub(super) fn is_read_only(&self, request: &ToolCall) -> bool {
        self.registry
            .find(&self.registry.unwrapped(request).name)
            .is_ok_and(|tool| tool.spec().read_only)
    }

    /// `deliver` stores the result, before the user hears of it.
    pub(super) async fn dispatch(&self, request: &ToolCall, deliver: &(dyn Fn(ToolResult) + Sync)) {
        let start = Instant::now();
        let (sent_as, request) = (request.name.clone(), &self.registry.unwrapped(request));
        let tool = self.registry.find(&request.name);
        let name = tool
            .as_ref()
            .map_or_else(|_| one_line(&request.name, 80), |tool| tool.spec().name.into_owned());
        let call = Call { id: request.id.clone(), ..self.call(&name) };
        let target = Mutex::new(None);
        let started = |what: String| {
            let mut target = target.lock();
            if target.is_none() {
                self.log().emit(Event::ToolStarted {
                    call_id: call.id.clone(),
                    tool: name.clone(),
                    title: one_line(&what, 200),
                });
                *target = Some(what);
            }
        };

        let work = AssertUnwindSafe(async { execute(&*tool?, request, &call, &started).await })
            .catch_unwind();
        let outcome = tokio::select! {
            outcome = work => outcome.unwrap_or_else(|panic| Err(anyhow!("{name} crashed: {}", panic_message(&*panic)))),
            () = async { call.cancel.cancelled().await; tokio::time::sleep(GRACE).await } => {
                Err(anyhow!("Cancelled by the user while it ran. Check what it did before you rely on it."))
            }
        };
        started(likely_target(&request.input).unwrap_or_default().to_owned());

        let ruling = call.ruling.lock().clone();
        let refused = ruling.as_ref().is_some_and(|ruling| !ruling.allowed);
        let audited = match &outcome {
            Ok(output) if !output.failed => audit::Outcome::Ok,
            Ok(_) => audit::Outcome::Error,
            Err(_) if call.cancel.is_cancelled() => audit::Outcome::Cancelled,
            Err(_) if refused => audit::Outcome::Refused,
            Err(_) => audit::Outcome::Error,
        };
        let mut output = outcome.unwrap_or_else(|error| {
            let summary = match audited {
                audit::Outcome::Cancelled => "cancelled",
                audit::Outcome::Refused => "not allowed",
                _ => "failed",
            };
            Output { failed: true, ..Output::new(format!("{error:#}"), summary) }
        });
        output.content.text = match output.content.text.trim() {
            "" => "[No output.]".to_owned(),
            _ => head_and_tail(&output.content.text, call.output_room).into_owned(),
        };
        output.path.iter().for_each(|path| self.conversation.works_in(path, &call));

        let entry = audit::Entry {
            version: audit::Entry::VERSION,
            time: jiff::Timestamp::now(),
            chat: call.session.chat_id.clone(),
            agent: call.asker.clone(),
            tool: name.clone(),
            target: target.into_inner().unwrap_or_default(),
            bytes: output.bytes,
            decision: ruling.as_ref().map_or(audit::Decision::None, |_| {
                if refused { audit::Decision::Deny } else { audit::Decision::Allow }
            }),
            decided_by: ruling.map(|ruling| ruling.by).unwrap_or_default(),
            outcome: audited,
            duration_ms: start.elapsed().as_millis() as u64,
        };
        if let Err(error) = audit::append(entry) {
            call.session.notice(
                Level::Warning,
                format!("This call is missing from the audit log: {error:#}"),
            );
        }
        let finished = Event::ToolFinished {
            call_id: call.id.clone(),
            tool: name,
            ok: !output.failed,
            summary: output.summary,
            output: head_and_tail(&output.content.text, SHOWN_OUTPUT_BYTES).into_owned(),
            diff: output.diff.map(|diff| head_and_tail(&diff, SHOWN_DIFF_BYTES).into_owned()),
            path: output.path,
        };
        deliver(ToolResult {
            call_id: call.id.clone(),
            tool: sent_as,
            content: output.content,
            is_error: output.failed,
        });
        self.log().emit(finished);
    }
}

async fn execute(
    tool: &dyn AnyTool,
    request: &ToolCall,
    call: &Call,
    started: &(dyn Fn(String) + Sync),
) -> Result<Output> {
    if call.cancel.is_cancelled() {
        bail!("Cancelled by the user before it ran.");
    }
    if let Some(reason) = &request.malformed {
        bail!("The call did not run: {reason}");
    }
    let intent = tool.intent(&request.input, call).await?;
    let hooks = Hooks::new(call, tool.understood(&request.input), &intent.target, &intent.action);
    started(intent.target);
    hooks.before().await?;
    match &intent.action {
        // The question comes with the diff, in `Call::land`.
        Action::Write { .. } => drop(call.question_for(&intent.action)?),
        action => call.permit(action).await?,
    }
    hooks.after(tool.run(&request.input, &intent.action, call).await).await
}

/// For a call that failed before it named its target. Text to be typed may be a password.
fn likely_target(input: &serde_json::Value) -> Option<&str> {
    let fields = input.as_object()?.iter().filter(|(name, _)| !name.eq_ignore_ascii_case("text"));
    input["action"].as_str().or_else(|| fields.filter_map(|(_, value)| value.as_str()).next())
}

pub fn panic_message(panic: &(dyn std::any::Any + Send)) -> &str {
    panic
        .downcast_ref::<&str>()
        .copied()
        .or(panic.downcast_ref::<String>().map(String::as_str))
        .unwrap_or("no message")
}
