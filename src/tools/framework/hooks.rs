//! The user's commands around tool calls.

use std::time::Duration;

use anyhow::{Result, anyhow, bail};
use serde_json::{Value, json};

use super::context::ToolContext;
use super::output::Output;
use super::tool::Intent;
use crate::commands::{Command, Purpose, Ran, Runner};
use crate::config::{Hook, Moment, Named};
use crate::os::Exit;
use crate::permissions::{Caller, Decider};
use crate::policy::{self, Action, Target};
use crate::text::display::head_and_tail;

const USUAL_TIMEOUT: Duration = Duration::from_secs(60);
const MAX_SAID_BYTES: usize = 8000;

/// The hooks of one tool call.
pub struct CallHooks<'a> {
    context: &'a ToolContext,
    action: &'a Action,
    /// A hook runs once with each.
    facts: Vec<Value>,
}

impl<'a> CallHooks<'a> {
    pub fn new(context: &'a ToolContext, input: Value, intent: &'a Intent) -> Self {
        let facts = json!({"tool": context.caller.tool, "input": input, "target": intent.target});
        // A guard that was written for Edit and Write looks at one file.
        let about = |target: &Target| {
            let (mut facts, name) = (facts.clone(), context.workspace.display(&target.real));
            facts["input"]["file_path"] = name.as_str().into();
            facts["target"] = name.into();
            facts
        };
        let facts = match &intent.action {
            Action::WriteAll(targets) => targets.iter().map(about).collect(),
            _ => vec![facts],
        };
        Self { context, action: &intent.action, facts }
    }

    /// A hook that cannot say yes says no. None can allow what would otherwise ask.
    pub async fn before(&self) -> Result<()> {
        let ToolContext { caller, runner, .. } = self.context;
        for (hook, facts) in self.with_facts(self.due(Moment::BeforeTool)) {
            // A denied call needs no hook.
            caller.question_for(self.action)?;
            if let Err(error) = run(&hook, facts, runner, caller).await.said {
                let by = format!("hook {} from {}", hook.name, hook.origin);
                caller.record_ruling(false, Decider::Rule(by));
                bail!("Blocked by the hook `{}`, so nothing was done: {error:#}", hook.name);
            }
        }
        Ok(())
    }

    /// What the hooks print is added to the result.
    pub async fn after(mut self, mut outcome: Result<Output>) -> Result<Output> {
        let ToolContext { caller, runner, .. } = self.context;
        let hooks = self.due(Moment::AfterTool);
        let did_not_run = outcome.is_err() && caller.was_refused();
        if hooks.is_empty() || caller.cancel.is_cancelled() || did_not_run {
            return outcome;
        }
        for facts in &mut self.facts {
            facts["ok"] = outcome.as_ref().is_ok_and(|output| !output.failed).into();
            facts["output"] = match &outcome {
                Ok(output) => output.content.text.as_str().into(),
                Err(error) => format!("{error:#}").into(),
            };
        }
        // A formatter has nothing to do for a file that has gone.
        if matches!(self.action, Action::WriteAll(_)) {
            let workspace = &self.context.workspace;
            let exists = |name: &str| workspace.exists(&workspace.resolve(name));
            self.facts.retain(|facts| facts["target"].as_str().is_some_and(exists));
        }
        let (mut notes, mut about_buffers) = (Vec::new(), Vec::new());
        for (hook, facts) in self.with_facts(hooks) {
            let result = run(&hook, facts, runner, caller).await;
            let name = &hook.name;
            match result.said {
                Ok(said) if said.is_empty() => {}
                Ok(said) => notes.push(format!("[The hook `{name}` says: {said}]")),
                Err(error) => {
                    notes.push(format!("[The hook `{name}` failed after the call: {error:#}]"))
                }
            }
            about_buffers = result.notes;
        }
        for note in notes.into_iter().chain(about_buffers) {
            match &mut outcome {
                Ok(output) => output.note(note),
                Err(error) => *error = anyhow!("{error:#}\n{note}"),
            }
        }
        outcome
    }

    fn with_facts(&self, hooks: Vec<Named<Hook>>) -> Vec<(Named<Hook>, &Value)> {
        hooks.iter().flat_map(|hook| self.facts.iter().map(|facts| (hook.clone(), facts))).collect()
    }

    fn due(&self, moment: Moment) -> Vec<Named<Hook>> {
        let tool = self.context.caller.tool.as_str();
        // As in rules, so that a guard on Bash or Write also holds for a tool that does the same.
        let kinds: &[&str] = match self.action {
            Action::Shell(_) => &["Bash"],
            Action::Write { .. } => &["Write"],
            Action::WriteAll(_) => &["Write", "Edit"],
            _ => &[],
        };
        let covers = |pattern: &String| {
            kinds.iter().chain([&tool]).any(|name| policy::names_tool(pattern, name))
        };
        let mut hooks = due(moment, &self.context.caller);
        hooks.retain(|hook| hook.value.tools.is_empty() || hook.value.tools.iter().any(covers));
        hooks
    }
}

pub fn due(moment: Moment, caller: &Caller) -> Vec<Named<Hook>> {
    let hooks = &caller.rules().settings.hooks;
    hooks.iter().filter(|hook| hook.value.when == Some(moment)).cloned().collect()
}

pub struct HookResult {
    /// What it printed, if it succeeded.
    pub said: Result<String>,
    /// For the model: the buffers that it left behind their files.
    notes: Vec<String>,
}

pub async fn run(
    hook: &Named<Hook>,
    facts: &Value,
    runner: &Runner,
    caller: &Caller,
) -> HookResult {
    let mut input = json!({
        "event": hook.value.when.map(Moment::name),
        "chatId": caller.chat_id,
        "turnId": caller.turn_id,
        "agent": caller.agent.as_ref().or(caller.guest.as_ref()),
        "workspace": caller.workspace().root().to_string_lossy(),
    });
    for (name, value) in facts.as_object().into_iter().flatten() {
        input[name] = value.clone();
    }
    let is_guard = hook.value.when == Some(Moment::BeforeTool);
    let command = Command {
        folder: caller.workspace().above_root(hook.levels_up),
        stdin: Some(format!("{input}\n")),
        ..Command::new(
            &hook.value.command,
            hook.value.timeout.unwrap_or(USUAL_TIMEOUT),
            if is_guard { Purpose::Guard } else { Purpose::Hook },
        )
    };
    let Ran { finished, notes, .. } = match runner.run(caller, command, drop).await {
        Ok(ran) => ran,
        Err(error) => return HookResult { said: Err(error), notes: Vec::new() },
    };
    let printed = head_and_tail(finished.output.trim(), MAX_SAID_BYTES).into_owned();
    let said = match finished.exit {
        Exit::Code(0) => Ok(printed),
        exit => Err(anyhow!("{}", format!("{printed} ({exit})").trim_start())),
    };
    HookResult { said, notes }
}
