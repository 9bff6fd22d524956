//! The user's commands around tool calls.

use std::time::Duration;

use anyhow::{Result, anyhow, bail};
use serde_json::{Value, json};

use super::context::ToolContext;
use super::output::Output;
use super::tool::PlannedAction;
use crate::commands::{Command, Purpose, Ran, Runner};
use crate::config::{Hook, HookEvent, Named};
use crate::permissions::{Caller, Decider};
use crate::policy::{self, Action, Target};
use crate::process::Exit;
use crate::text::display::head_and_tail;

const DEFAULT_TIMEOUT: Duration = Duration::from_secs(60);
const MAX_OUTPUT_BYTES: usize = 8000;

/// The hooks of one tool call.
pub struct CallHooks<'a> {
    context: &'a ToolContext,
    action: &'a Action,
    /// The JSON inputs for the hooks. Each hook runs once for each.
    facts: Vec<Value>,
}

impl<'a> CallHooks<'a> {
    pub fn new(context: &'a ToolContext, input: Value, planned: &'a PlannedAction) -> Self {
        let facts = json!({"tool": context.caller.tool, "input": input, "target": planned.target});
        // A call that changes several files runs the hooks for each, because a hook that was
        // written for Edit and Write expects one `file_path`.
        let about = |target: &Target| {
            let (mut facts, name) = (facts.clone(), context.workspace.display(&target.real));
            facts["input"]["file_path"] = name.as_str().into();
            facts["target"] = name.into();
            facts
        };
        let facts = match &planned.action {
            Action::WriteAll(targets) => targets.iter().map(about).collect(),
            _ => vec![facts],
        };
        Self { context, action: &planned.action, facts }
    }

    /// Runs the `before_tool` hooks. One that fails, times out or cannot start blocks the call. A
    /// hook cannot allow a call that would otherwise ask.
    pub async fn before(&self) -> Result<()> {
        let ToolContext { caller, runner, .. } = self.context;
        for (hook, facts) in self.with_facts(self.hooks_for(HookEvent::BeforeTool)) {
            // Do not run a hook for a call that the rules deny.
            caller.question_for(self.action)?;
            if let Err(error) = run(&hook, facts, runner, caller).await.output {
                let by = format!("hook {} from {}", hook.name, hook.origin);
                caller.record_ruling(false, Decider::Rule(by));
                bail!("Blocked by the hook `{}`, so nothing was done: {error:#}", hook.name);
            }
        }
        Ok(())
    }

    /// Runs the `after_tool` hooks, and adds what they print to the result.
    pub async fn after(mut self, mut outcome: Result<Output>) -> Result<Output> {
        let ToolContext { caller, runner, .. } = self.context;
        let hooks = self.hooks_for(HookEvent::AfterTool);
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
        // Skip the files that were deleted or moved away, on which a formatter would only fail.
        if matches!(self.action, Action::WriteAll(_)) {
            let workspace = &self.context.workspace;
            let exists = |name: &str| workspace.exists(&workspace.resolve(name));
            self.facts.retain(|facts| facts["target"].as_str().is_some_and(exists));
        }
        let (mut notes, mut about_buffers) = (Vec::new(), Vec::new());
        for (hook, facts) in self.with_facts(hooks) {
            let result = run(&hook, facts, runner, caller).await;
            let name = &hook.name;
            match result.output {
                Ok(output) if output.is_empty() => {}
                Ok(output) => notes.push(format!("[The hook `{name}` says: {output}]")),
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

    fn hooks_for(&self, moment: HookEvent) -> Vec<Named<Hook>> {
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
        let mut hooks = hooks_for(moment, &self.context.caller);
        hooks.retain(|hook| hook.value.tools.is_empty() || hook.value.tools.iter().any(covers));
        hooks
    }
}

pub fn hooks_for(moment: HookEvent, caller: &Caller) -> Vec<Named<Hook>> {
    let hooks = &caller.rules().settings.hooks;
    hooks.iter().filter(|hook| hook.value.when == Some(moment)).cloned().collect()
}

pub struct HookResult {
    /// What it printed, if it succeeded.
    pub output: Result<String>,
    /// Notes for the model about buffers that are out of date because the hook changed their files.
    notes: Vec<String>,
}

pub async fn run(
    hook: &Named<Hook>,
    facts: &Value,
    runner: &Runner,
    caller: &Caller,
) -> HookResult {
    let mut input = json!({
        "event": hook.value.when.map(HookEvent::name),
        "chatId": caller.chat_id,
        "turnId": caller.turn_id,
        "agent": caller.agent.as_ref().or(caller.guest.as_ref()),
        "workspace": caller.workspace().root().to_string_lossy(),
    });
    for (name, value) in facts.as_object().into_iter().flatten() {
        input[name] = value.clone();
    }
    let is_guard = hook.value.when == Some(HookEvent::BeforeTool);
    let command = Command {
        folder: caller.workspace().above_root(hook.levels_up),
        stdin: Some(format!("{input}\n")),
        ..Command::new(
            &hook.value.command,
            hook.value.timeout.unwrap_or(DEFAULT_TIMEOUT),
            if is_guard { Purpose::Guard } else { Purpose::Hook },
        )
    };
    let Ran { finished, notes, .. } = match runner.run(caller, command, drop).await {
        Ok(ran) => ran,
        Err(error) => return HookResult { output: Err(error), notes: Vec::new() },
    };
    let printed = head_and_tail(finished.output.trim(), MAX_OUTPUT_BYTES).into_owned();
    let output = match finished.exit {
        Exit::Code(0) => Ok(printed),
        exit => Err(anyhow!("{}", format!("{printed} ({exit})").trim_start())),
    };
    HookResult { output, notes }
}
