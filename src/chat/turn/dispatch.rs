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
use super::transcript::Transcript;
use super::turn::Workbench;
use crate::commands::checks::Checks;
use crate::host::{Event, Events, Level};
use crate::model::{ToolCall, ToolResult};
use crate::permissions::Caller;
use crate::policy::{Action, Target};
use crate::text::display::{head_and_tail, one_line};
use crate::tools::hooks::CallHooks;
use crate::tools::{self, AnyTool, Gathering, Intent, Output, ToolContext};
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
    pub was_declined: bool,
}

/// What a call needs of its thread, which records results meanwhile.
pub(super) struct Means {
    pub transcript: Arc<Transcript>,
    pub seen: Arc<Mutex<Seen>>,
    pub checks: Arc<tokio::sync::Mutex<Checks>>,
}

impl Means {
    pub fn new(transcript: &Arc<Transcript>, seen: Arc<Mutex<Seen>>) -> Self {
        Self { transcript: transcript.clone(), seen, checks: Arc::default() }
    }
}

pub(super) fn tool_context(bench: Workbench, seen: &Arc<Mutex<Seen>>, tool: &str) -> ToolContext {
    ToolContext {
        call_id: String::new(),
        caller: bench.caller.using(tool),
        workspace: bench.caller.workspace(),
        ledger: bench.chat.chats.ledger.clone(),
        runner: bench.chat.runner.clone(),
        tasks: bench.chat.tasks.clone(),
        seen: seen.clone(),
        subagents: bench.subagents.cloned(),
        gathering: None,
        checks: Arc::default(),
        printed: Arc::default(),
        // A token has about three bytes, so this is about a third of the context.
        output_room: MAX_OUTPUT_BYTES.min(bench.context_tokens as usize),
    }
}

/// A call that has run, except that its changes may wait in a gathering.
pub(super) struct Call {
    /// The name that the model used.
    sent_name: String,
    context: ToolContext,
    start: Instant,
    span: tracing::Span,
    target: String,
    /// The input as the tool read it, and its intent. `None` if it did not get to run.
    ran: Option<(Value, Intent)>,
    outcome: Result<Output>,
}

impl Call {
    pub async fn start(
        bench: Workbench<'_>,
        thread: &Means,
        sent: &ToolCall,
        gathering: Option<Arc<Mutex<Gathering>>>,
    ) -> Self {
        let call = bench.registry.unwrapped(sent);
        Self::start_with(bench, thread, bench.registry.find(&call.name), sent, &call, gathering)
            .await
    }

    /// `call` is what `sent` stands for.
    pub async fn start_with(
        bench: Workbench<'_>,
        thread: &Means,
        tool: Result<Arc<dyn AnyTool>>,
        sent: &ToolCall,
        call: &ToolCall,
        gathering: Option<Arc<Mutex<Gathering>>>,
    ) -> Self {
        let start = Instant::now();
        let name = match &tool {
            Ok(tool) => tool.spec().name.into_owned(),
            Err(_) => one_line(&call.name, 80),
        };
        let context = ToolContext {
            call_id: call.id.clone(),
            gathering,
            checks: thread.checks.clone(),
            ..tool_context(bench, &thread.seen, &name)
        };
        let target = OnceLock::new();
        let announce = |what: &str| {
            if target.set(what.to_owned()).is_ok() {
                let (call_id, title) = (call.id.clone(), one_line(what, 200));
                thread.transcript.emit(Event::ToolStarted { call_id, tool: name.clone(), title });
            }
        };
        let span = tracing::info_span!("call", tool = %name, id = %call.id);
        let mut ran = None;
        let work = async {
            let tool = tool?;
            let judged = ran.insert(admit(&*tool, call, &context, &announce).await?);
            tool.run(&call.input, &judged.1.action, &context).await
        };
        let outcome = guarded(&context.caller, work).instrument(span.clone()).await;
        announce(likely_target(&call.input).unwrap_or_default());
        let target = target.into_inner().unwrap_or_default();
        Self { sent_name: sent.name.clone(), context, start, span, target, ran, outcome }
    }

    /// Asks about the changes that wait in the gathering of `calls`, and lands them.
    pub async fn settle(calls: &mut [Self], gathering: &Mutex<Gathering>) {
        let mut waiting: Vec<&mut Self> = calls.iter_mut().collect();
        waiting.retain(|call| gathering.lock().is_waiting(&call.context.call_id));
        let Some(last) = waiting.last() else { return };
        let settling = async {
            tools::settle(gathering, &last.context).await;
            Ok(())
        };
        let settled = guarded(&last.context.caller, settling).instrument(last.span.clone()).await;
        let ruling = last.context.caller.ruling.lock().clone();
        for call in waiting {
            ruling.iter().for_each(|ruling| {
                call.context.caller.record_ruling(ruling.allowed, ruling.by.clone())
            });
            let result = gathering.lock().take_result(&call.context.call_id);
            let why = settled.as_ref().err().map(|error| format!("{error:#}")).unwrap_or_default();
            // What the tool had to add is all that it has said so far.
            let remarks =
                call.outcome.as_ref().map(|output| output.content.text.clone()).unwrap_or_default();
            call.outcome = result.unwrap_or_else(|| Err(anyhow!(why))).map(|mut output| {
                output.note(Some(remarks).filter(|text| !text.is_empty() && !output.failed));
                output
            });
        }
    }

    /// Adds what the edits since the last such call have broken to this call's result.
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
        if let Some((input, mut intent)) = ran.filter(|_| !caller.cancel.is_cancelled()) {
            if let (Action::WriteAll(targets), Ok(output)) = (&mut intent.action, &outcome) {
                add_changed_files(targets, output);
            }
            let hooks = CallHooks::new(&context, input, &intent);
            outcome = guarded(caller, hooks.after(outcome)).instrument(span.clone()).await;
        }
        let audited = classify(&outcome, caller);
        let mut output = outcome.unwrap_or_else(|error| {
            // The rest of an error may quote a file.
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
        output.content.text = match output.content.text.trim() {
            "" => "[No output.]".to_owned(),
            _ => head_and_tail(&output.content.text, context.output_room).into_owned(),
        };
        let entry = audit::Entry::new(caller, target, output.bytes, audited, start.elapsed());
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

/// A panic, or work that outlasts a cancel, becomes an error.
async fn guarded<T>(caller: &Caller, work: impl Future<Output = Result<T>>) -> Result<T> {
    let given_up = async {
        caller.cancel.cancelled().await;
        tokio::time::sleep(GRACE).await;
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
async fn admit(
    tool: &dyn AnyTool,
    call: &ToolCall,
    context: &ToolContext,
    announce: &(dyn Fn(&str) + Sync),
) -> Result<(Value, Intent)> {
    let caller = &context.caller;
    if caller.cancel.is_cancelled() {
        bail!("Cancelled by the user before it ran.");
    }
    if let Some(reason) = &call.malformed {
        bail!("The call did not run: {reason}");
    }
    let (intent, input) = (tool.intent(&call.input, context).await?, tool.understood(&call.input));
    announce(&intent.target);
    CallHooks::new(context, input.clone(), &intent).before().await?;
    match &intent.action {
        // The question comes later, with the diff.
        Action::Write { .. } | Action::WriteAll(_) => drop(caller.question_for(&intent.action)?),
        action => caller.permit(action).await?,
    }
    Ok((input, intent))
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
fn likely_target(input: &Value) -> Option<&str> {
    let fields = input.as_object()?.iter().filter(|(name, _)| !name.eq_ignore_ascii_case("text"));
    input["action"].as_str().or_else(|| fields.filter_map(|(_, value)| value.as_str()).next())
}
