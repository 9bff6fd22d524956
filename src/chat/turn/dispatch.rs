//! The one path that every tool call takes: judge, ask, run, limit, audit. Each gets one result.

use std::panic::AssertUnwindSafe;
use std::path::PathBuf;
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use anyhow::{Result, anyhow, bail};
use futures::FutureExt;
use parking_lot::Mutex;
use serde_json::Value;
use tracing::Instrument;

use super::audit;
use super::ending::panic_message;
use super::masked_input;
use super::setup::TurnHandles;
use super::slow_calls::reporting_time;
use crate::chat::transcript::Transcript;
use crate::commands::edit_checks::EditChecks;
use crate::host::{Event, Events, Level};
use crate::model::{ToolCall, ToolResult};
use crate::permissions::{Caller, Reach};
use crate::policy::{Action, Target};
use crate::text::display::{head_and_tail, one_line};
use crate::tools::hooks::CallHooks;
use crate::tools::users_checkout;
use crate::tools::{self, AnyTool, EditBatch, Output, PlannedAction, ToolContext};
use crate::workspace::seen::FilesSeen;

/// How long a cancelled call may take to report what it had already done.
const CANCEL_GRACE_PERIOD: Duration = Duration::from_millis(400);
const MAX_OUTPUT_BYTES: usize = 64_000;
const SHOWN_OUTPUT_BYTES: usize = 2000;
const SHOWN_DIFF_BYTES: usize = 16_000;

pub struct Dispatched {
    /// The result that the model gets.
    pub result: ToolResult,
    /// The event that the user is shown.
    pub finished: Event,
    /// The files that the call worked on.
    pub paths: Vec<PathBuf>,
    pub took: Duration,
    pub was_declined: bool,
}

/// The state that the calls of one reply share. It is separate from `AgentHistory`, which is
/// borrowed to record results while other calls run.
pub struct SharedCallState {
    pub transcript: Arc<Transcript>,
    pub seen: Arc<Mutex<FilesSeen>>,
    pub checks: Arc<tokio::sync::Mutex<EditChecks>>,
}

impl SharedCallState {
    pub fn new(transcript: &Arc<Transcript>, seen: Arc<Mutex<FilesSeen>>) -> Self {
        Self { transcript: transcript.clone(), seen, checks: Arc::default() }
    }
}

pub fn tool_context(handles: TurnHandles, seen: &Arc<Mutex<FilesSeen>>, tool: &str) -> ToolContext {
    ToolContext {
        call_id: String::new(),
        caller: handles.caller.using(tool),
        workspace: handles.caller.workspace(),
        ledger: handles.chat.chats.ledger.clone(),
        runner: handles.chat.runner.clone(),
        tasks: handles.chat.tasks.clone(),
        seen: seen.clone(),
        subagents: handles.subagents.cloned(),
        edit_batch: None,
        checks: Arc::default(),
        printed: Arc::default(),
        // A token has about three bytes, so this is about a third of the context.
        output_room: MAX_OUTPUT_BYTES.min(handles.context_tokens as usize),
    }
}

/// A tool call that has run. Its changes may still be waiting in an `EditBatch`.
pub struct Call {
    /// The name that the model used.
    sent_name: String,
    context: ToolContext,
    start: Instant,
    span: tracing::Span,
    target: String,
    /// The input as the tool read it, and the action that it planned. `None` if the call failed or
    /// was refused before it ran.
    ran: Option<(Value, PlannedAction)>,
    outcome: Result<Output>,
}

impl Call {
    pub async fn start(
        handles: TurnHandles<'_>,
        call_state: &SharedCallState,
        sent: &ToolCall,
        edit_batch: Option<Arc<Mutex<EditBatch>>>,
    ) -> Self {
        let call = handles.registry.unwrapped(sent);
        Self::start_with(
            handles,
            call_state,
            handles.registry.find(&call.name),
            sent,
            &call,
            edit_batch,
        )
        .await
    }

    /// `sent` is the call as the model made it, and `call` is the same after `Registry::unwrapped`.
    pub async fn start_with(
        handles: TurnHandles<'_>,
        call_state: &SharedCallState,
        tool: Result<Arc<dyn AnyTool>>,
        sent: &ToolCall,
        call: &ToolCall,
        edit_batch: Option<Arc<Mutex<EditBatch>>>,
    ) -> Self {
        let start = Instant::now();
        let name = match &tool {
            Ok(tool) => tool.spec().name.into_owned(),
            Err(_) => one_line(&call.name, 80),
        };
        let context = ToolContext {
            call_id: call.id.clone(),
            edit_batch,
            checks: call_state.checks.clone(),
            ..tool_context(handles, &call_state.seen, &name)
        };
        let target = OnceLock::new();
        let announce = |what: &str| {
            if target.set(what.to_owned()).is_ok() {
                let (call_id, title) = (call.id.clone(), one_line(what, 200));
                call_state.transcript.emit(Event::ToolStarted {
                    call_id,
                    tool: name.clone(),
                    title,
                });
            }
        };
        let span = tracing::info_span!("call", tool = %name, id = %call.id);
        let mut ran = None;
        let work = async {
            let tool = tool?;
            let judged = ran.insert(authorize(&*tool, call, &context, &announce).await?);
            let input = masked_input::with_real_values(&call.input, &judged.1.action, &context)?;
            reporting_time(&context.caller, tool.run(&input, &judged.1.action, &context)).await
        };
        let outcome = catch_panic_and_cancel(&context.caller, work).instrument(span.clone()).await;
        announce(likely_target(&call.input).unwrap_or_default());
        let target = target.into_inner().unwrap_or_default();
        Self { sent_name: sent.name.clone(), context, start, span, target, ran, outcome }
    }

    /// Asks one question about the changes that `calls` have put in the batch, and applies them.
    pub async fn settle(calls: &mut [Self], edit_batch: &Mutex<EditBatch>) {
        let mut waiting: Vec<&mut Self> = calls.iter_mut().collect();
        waiting.retain(|call| edit_batch.lock().is_waiting(&call.context.call_id));
        let Some(last) = waiting.last() else { return };
        let settling = async {
            tools::settle(edit_batch, &last.context).await;
            Ok(())
        };
        let settled = catch_panic_and_cancel(&last.context.caller, settling)
            .instrument(last.span.clone())
            .await;
        let ruling = last.context.caller.ruling.lock().clone();
        for call in waiting {
            ruling.iter().for_each(|ruling| {
                call.context.caller.record_ruling(ruling.allowed, ruling.by.clone())
            });
            let result = edit_batch.lock().take_result(&call.context.call_id);
            let why = settled.as_ref().err().map(|error| format!("{error:#}")).unwrap_or_default();
            // So far, a batched call's output holds only the tool's remarks. Add them to the real
            // result.
            let remarks =
                call.outcome.as_ref().map(|output| output.content.text.clone()).unwrap_or_default();
            call.outcome = result.unwrap_or_else(|| Err(anyhow!(why))).map(|mut output| {
                output.note(Some(remarks).filter(|text| !text.is_empty() && !output.failed));
                output
            });
        }
    }

    /// Adds to this call's result the diagnostics that edits have caused since the last report.
    pub async fn report_checks(&mut self) {
        let ToolContext { caller, runner, checks, .. } = &self.context;
        let reporting = async { checks.lock().await.report(runner, caller).await };
        let notes =
            caller.cancel.run_until_cancelled(reporting).instrument(self.span.clone()).await;
        for note in notes.into_iter().flatten() {
            match &mut self.outcome {
                Ok(output) => output.note(note),
                Err(error) => *error = anyhow!("{error:#}\nAfter this reply's other edits: {note}"),
            }
        }
    }

    pub async fn finish(self) -> Dispatched {
        let Self { sent_name, context, start, span, target, ran, mut outcome } = self;
        let caller = &context.caller;
        if let Some((input, mut planned)) = ran.filter(|_| !caller.cancel.is_cancelled()) {
            if let (Action::WriteAll(targets), Ok(output)) = (&mut planned.action, &outcome) {
                add_changed_files(targets, output);
            }
            if let Ok(output) = &mut outcome {
                let changed = Vec::from_iter(output.path.iter().chain(&output.other_paths));
                users_checkout::note(caller, &planned.action, &changed)
                    .into_iter()
                    .for_each(|it| output.note(it));
            }
            let hooks = CallHooks::new(&context, input, &planned);
            outcome =
                catch_panic_and_cancel(caller, hooks.after(outcome)).instrument(span.clone()).await;
        }
        let audited = classify(&outcome, caller);
        let mut output = outcome.unwrap_or_else(|error| {
            // Log only the start of the error, because the rest may quote a file.
            span.in_scope(|| tracing::info!("{}", one_line(&format!("{error:#}"), 300)));
            let (summary, printed) = match audited {
                audit::Outcome::Cancelled => ("cancelled", context.printed.lock().clone()),
                audit::Outcome::Refused => ("not allowed", String::new()),
                _ => ("failed", String::new()),
            };
            let mut output = Output { failed: true, ..Output::new(printed, summary) };
            output.note(format!("{error:#}"));
            output
        });
        // Masking comes before any cut, because part of a secret is harder to recognise.
        caller.learn_secrets(Reach::NearTheTop).await;
        context.seen.lock().revealed.mask_others(&mut output.content.text);
        output.content.text = match output.content.text.trim() {
            "" => "[No output.]".to_owned(),
            _ => head_and_tail(&output.content.text, context.output_room).into_owned(),
        };
        let entry = audit::AuditEntry::new(caller, target, output.bytes, audited, start.elapsed());
        if let Err(error) = audit::append(entry) {
            caller.notice(
                Level::Warning,
                format!("This call is missing from the audit log: {error:#}"),
            );
        }

        let finished = Event::ToolFinished {
            call_id: context.call_id.clone(),
            tool: caller.tool.clone(),
            ok: !output.failed,
            summary: output.summary,
            output: head_and_tail(&output.content.text, SHOWN_OUTPUT_BYTES).into_owned(),
            diff: output.diff.map(|diff| head_and_tail(&diff, SHOWN_DIFF_BYTES).into_owned()),
            path: output.path.clone(),
        };
        let call_id = context.call_id.clone();
        let result = ToolResult {
            call_id,
            tool: sent_name,
            content: output.content,
            is_error: output.failed,
        };
        let paths = output.path.into_iter().chain(output.other_paths).collect();
        let was_declined = caller
            .ruling
            .lock()
            .as_ref()
            .is_some_and(|ruling| ruling.is_users() && !ruling.allowed);
        Dispatched { result, finished, paths, took: start.elapsed(), was_declined }
    }
}

/// A language server may have led a call to files that it did not name.
fn add_changed_files(targets: &mut Vec<Target>, output: &Output) {
    for path in output.other_paths.iter().chain(&output.path) {
        if !targets.iter().any(|target| target.real == *path) {
            targets.push(Target { named: path.clone(), real: path.clone() });
        }
    }
}

/// Runs `work`, and turns a panic into an error. It also gives up on work that continues too long
/// after a cancel.
async fn catch_panic_and_cancel<T>(
    caller: &Caller,
    work: impl Future<Output = Result<T>>,
) -> Result<T> {
    let given_up = async {
        caller.cancel.cancelled().await;
        tokio::time::sleep(CANCEL_GRACE_PERIOD).await;
    };
    tokio::select! {
        outcome = AssertUnwindSafe(work).catch_unwind() => {
            outcome.unwrap_or_else(|panic| Err(anyhow!("{} crashed: {}", caller.tool, panic_message(&*panic))))
        }
        () = given_up => {
            Err(anyhow!("Cancelled by the user while it ran. Check what it did before you rely on it."))
        }
    }
}

/// Lets the hooks and the rules judge the call. Returns its input as the tool reads it.
async fn authorize(
    tool: &dyn AnyTool,
    call: &ToolCall,
    context: &ToolContext,
    announce: &(dyn Fn(&str) + Sync),
) -> Result<(Value, PlannedAction)> {
    let caller = &context.caller;
    if caller.cancel.is_cancelled() {
        bail!("Cancelled by the user before it ran.");
    }
    if let Some(reason) = &call.malformed {
        bail!("The call did not run: {reason}");
    }
    let (planned, input) =
        (tool.plan_action(&call.input, context).await?, tool.normalized_input(&call.input));
    announce(&planned.target);
    masked_input::refuse_in_command(&planned.action)?;
    CallHooks::new(context, input.clone(), &planned).before().await?;
    match &planned.action {
        // Only check for a denial here. The user is asked later, when there is a diff to show.
        Action::Write { .. } | Action::WriteAll(_) => drop(caller.question_for(&planned.action)?),
        action => caller.permit(action).await?,
    }
    Ok((input, planned))
}

fn classify(outcome: &Result<Output>, caller: &Caller) -> audit::Outcome {
    match outcome {
        Ok(output) if !output.failed => audit::Outcome::Ok,
        Err(_) if caller.cancel.is_cancelled() => audit::Outcome::Cancelled,
        Err(_) if caller.was_refused() => audit::Outcome::Refused,
        Ok(_) | Err(_) => audit::Outcome::Error,
    }
}

/// Guesses the target of a call that failed before it named one. It skips `text`, which may be a
/// password to type.
fn likely_target(input: &Value) -> Option<&str> {
    let fields = input.as_object()?.iter().filter(|(name, _)| !name.eq_ignore_ascii_case("text"));
    input["action"].as_str().or_else(|| fields.filter_map(|(_, value)| value.as_str()).next())
}
