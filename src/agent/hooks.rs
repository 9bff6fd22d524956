//! The user's commands around tool calls and at the end of a turn.

use std::time::Duration;

use anyhow::{Context, Result, bail};
use serde_json::{Value, json};

use super::turn::{Ending, Turn};
use crate::config::{Hook, Moment, Named};
use crate::host::Level;
use crate::model::Message;
use crate::os::{Exit, Launch};
use crate::policy::{self, Action};
use crate::session::{Call, Output, Ruling};
use crate::text::display::head_and_tail;

const USUAL_TIMEOUT: Duration = Duration::from_secs(60);
const MAX_SAID_BYTES: usize = 8000;

/// The hooks of one tool call.
pub struct Hooks<'a> {
    call: &'a Call,
    action: &'a Action,
    facts: Value,
}

impl<'a> Hooks<'a> {
    pub fn new(call: &'a Call, input: Value, target: &str, action: &'a Action) -> Self {
        Self { call, action, facts: json!({"tool": call.tool, "input": input, "target": target}) }
    }

    /// A hook that cannot say yes says no. None can allow what would otherwise ask.
    pub async fn before(&self) -> Result<()> {
        for hook in self.due(Moment::BeforeTool) {
            // A denied call needs no hook.
            self.call.question_for(self.action)?;
            if let Err(error) = run(&hook, &self.facts, self.call).await {
                let by = format!("hook {} from {}", hook.name, hook.origin);
                *self.call.ruling.lock() = Some(Ruling { allowed: false, by });
                bail!("Blocked by the hook `{}`, so nothing was done: {error:#}", hook.name);
            }
        }
        Ok(())
    }

    /// What the hooks print is added to the result.
    pub async fn after(mut self, mut outcome: Result<Output>) -> Result<Output> {
        let hooks = self.due(Moment::AfterTool);
        let was_refused = self.call.ruling.lock().as_ref().is_some_and(|ruling| !ruling.allowed);
        if hooks.is_empty() || self.call.cancel.is_cancelled() || outcome.is_err() && was_refused {
            return outcome;
        }
        (self.facts["ok"], self.facts["output"]) = match &outcome {
            Ok(output) => (json!(!output.failed), json!(output.content.text)),
            Err(error) => (json!(false), json!(format!("{error:#}"))),
        };
        let mut notes = Vec::new();
        for hook in hooks {
            match run(&hook, &self.facts, self.call).await {
                Ok(said) if said.is_empty() => {}
                Ok(said) => notes.push(format!("[The hook `{}` says: {said}]", hook.name)),
                Err(error) => notes
                    .push(format!("[The hook `{}` failed after the call: {error:#}]", hook.name)),
            }
        }
        notes.extend(self.call.reload_changed_buffers().await);
        for note in notes {
            match &mut outcome {
                Ok(output) => output.note(note),
                Err(error) => *error = anyhow::anyhow!("{error:#}\n{note}"),
            }
        }
        outcome
    }

    fn due(&self, moment: Moment) -> Vec<Named<Hook>> {
        // As in rules, so that a guard on Bash or Write is not passed by another tool that does the same.
        let kind = match self.action {
            Action::Shell(_) => "Bash",
            Action::Write { .. } => "Write",
            _ => &self.call.tool,
        };
        let covers = |pattern: &String| {
            [kind, &self.call.tool].iter().any(|name| policy::names_tool(pattern, name))
        };
        let mut hooks = due(moment, self.call);
        hooks.retain(|hook| hook.value.tools.is_empty() || hook.value.tools.iter().any(covers));
        hooks
    }
}

impl Turn<'_> {
    pub(super) async fn run_end_hooks(&self, ending: Ending) -> Ending {
        let call = self.call("bufmate");
        for hook in due(Moment::TurnEnd, &call) {
            let reply = match self.conversation.history.lock().await.messages.last() {
                Some(Message::Assistant(reply)) => reply.text.clone(),
                _ => String::new(),
            };
            let facts =
                json!({"outcome": ending.outcome, "message": ending.message, "reply": reply});
            match run(&hook, &facts, &call).await {
                _ if self.cancel.is_cancelled() => break,
                Ok(said) if said.is_empty() => {}
                Ok(said) => self
                    .session
                    .notice(Level::Info, format!("The hook `{}` says: {said}", hook.name)),
                Err(error) => self
                    .session
                    .notice(Level::Warning, format!("The hook `{}` failed: {error:#}", hook.name)),
            }
            call.reload_changed_buffers().await;
        }
        ending
    }
}

fn due(moment: Moment, call: &Call) -> Vec<Named<Hook>> {
    let hooks = &call.session.rules().settings.hooks;
    hooks.iter().filter(|hook| hook.value.when == Some(moment)).cloned().collect()
}

/// What it printed, if it succeeded.
async fn run(hook: &Named<Hook>, facts: &Value, call: &Call) -> Result<String> {
    let root = call.workspace.root();
    let mut input = json!({"event": hook.value.when.map(Moment::name), "chatId": call.session.chat_id,
        "turnId": call.turn_id, "agent": call.asker, "workspace": root.to_string_lossy()});
    for (name, value) in facts.as_object().into_iter().flatten() {
        input[name] = value.clone();
    }
    let launch = Launch {
        input: Some(format!("{input}\n").into_bytes()),
        ..Launch::shell(&hook.value.command, &root)
    };
    let running = launch.run(hook.value.timeout.unwrap_or(USUAL_TIMEOUT), |_| {});
    let finished =
        call.cancel.run_until_cancelled(running).await.context("cancelled by the user")??;
    let said = head_and_tail(finished.output.trim(), MAX_SAID_BYTES).into_owned();
    match finished.exit {
        Exit::Code(0) => Ok(said),
        exit => bail!("{}", format!("{said} ({exit})").trim_start()),
    }
}
