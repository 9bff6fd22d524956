use std::time::Duration;

use anyhow::{Result, ensure};
use async_trait::async_trait;
use schemars::JsonSchema;
use serde::Deserialize;

use super::{Intent, NoInput, Spec, Tool, bash};
use crate::commands::tasks::{Kind, Status};
use crate::host::Level;
use crate::policy::Action;
use crate::text::display::counted;
use crate::tools::{Output, ToolContext};

const LONGEST_WAIT: f64 = 600.0;

pub struct TaskCreate;
pub struct TaskGet;
pub struct TaskList;
pub struct TaskUpdate;
pub struct TaskStop;

#[derive(Deserialize, JsonSchema)]
pub struct CreateInput {
    subject: Option<String>,
    /// Run this in the background, instead of adding a to-do
    command: Option<String>,
}

#[derive(Deserialize, JsonSchema)]
pub struct GetInput {
    id: usize,
    /// Seconds to wait for it to end
    wait: Option<f64>,
}

#[derive(Deserialize, JsonSchema)]
pub struct UpdateInput {
    id: usize,
    status: Option<Status>,
    subject: Option<String>,
}

#[derive(Deserialize, JsonSchema)]
pub struct StopInput {
    id: usize,
}

fn spec(name: &'static str, description: &'static str, boundary: &'static str) -> Spec {
    Spec {
        name: name.into(),
        description: description.into(),
        boundary,
        failure: "An unknown id, or a limit, is named.",
        audit: "the task",
        read_only: false,
    }
}

/// Shows the list to the user.
fn changed(context: &ToolContext, text: String) -> Output {
    context.caller.notice(Level::Info, context.tasks.checklist());
    Output::new(text, "done")
}

#[async_trait]
impl Tool for TaskCreate {
    type Input = CreateInput;

    fn spec(&self) -> Spec {
        let boundary = "A to-do runs unasked; a command is judged as Bash is. At most 500 tasks a chat, 16 of them running. Jobs end when their chat is left.";
        spec(
            "TaskCreate",
            "Add a to-do item to the user's checklist, or start a background command.",
            boundary,
        )
    }

    async fn intent(&self, input: &CreateInput, _: &ToolContext) -> Result<Intent> {
        let subject = input.subject.as_deref().unwrap_or_default();
        ensure!(
            input.command.is_some() || !subject.trim().is_empty(),
            "give a subject or a command"
        );
        input.command.as_deref().map_or_else(|| Ok(Intent::free(subject)), bash::intent)
    }

    async fn run(&self, input: CreateInput, _: &Action, context: &ToolContext) -> Result<Output> {
        if let Some(command) = &input.command {
            return bash::start_job(command, None, context).await;
        }
        let id = context.tasks.add(
            Kind::Todo,
            &input.subject.unwrap_or_default(),
            Default::default(),
        )?;
        Ok(changed(context, format!("Added task {id}.")))
    }
}

#[async_trait]
impl Tool for TaskGet {
    type Input = GetInput;

    fn spec(&self) -> Spec {
        spec(
            "TaskGet",
            "Get a task's status, and its output since you last read it.",
            "Runs unasked. Keeps the first and last 12 kB of unread output; waits at most 10 minutes.",
        )
    }

    async fn intent(&self, input: &GetInput, _: &ToolContext) -> Result<Intent> {
        Ok(Intent::free(input.id))
    }

    async fn run(&self, input: GetInput, _: &Action, context: &ToolContext) -> Result<Output> {
        let (tasks, wait) = (
            &context.tasks,
            Duration::from_secs_f64(input.wait.unwrap_or(0.0).clamp(0.0, LONGEST_WAIT)),
        );
        let _ = context
            .caller
            .cancel
            .run_until_cancelled(tokio::time::timeout(wait, tasks.until_ended(input.id)))
            .await;
        let (task, unread) = tasks.read(input.id)?;
        let unread =
            if unread.is_empty() && task.kind != Kind::Todo { "[No new output.]" } else { &unread };
        Ok(Output::new(
            format!("{}\n{unread}", task.line()),
            if task.is_open() { "open" } else { "ended" },
        ))
    }
}

#[async_trait]
impl Tool for TaskList {
    type Input = NoInput;

    fn spec(&self) -> Spec {
        spec("TaskList", "List this chat's to-do items and background tasks.", "Runs unasked.")
    }

    async fn intent(&self, _: &NoInput, _: &ToolContext) -> Result<Intent> {
        Ok(Intent::free(""))
    }

    async fn run(&self, _: NoInput, _: &Action, context: &ToolContext) -> Result<Output> {
        let count = context.tasks.list().len();
        Ok(Output::new(
            if count == 0 { "No tasks.".to_owned() } else { context.tasks.checklist() },
            counted(count, "task"),
        ))
    }
}

#[async_trait]
impl Tool for TaskUpdate {
    type Input = UpdateInput;

    fn spec(&self) -> Spec {
        spec("TaskUpdate", "Change a to-do item's status or subject.", "Runs unasked.")
    }

    async fn intent(&self, input: &UpdateInput, _: &ToolContext) -> Result<Intent> {
        Ok(Intent::free(input.id))
    }

    async fn run(&self, input: UpdateInput, _: &Action, context: &ToolContext) -> Result<Output> {
        context.tasks.update(input.id, input.status, input.subject.as_deref())?;
        Ok(changed(context, format!("Updated task {}.", input.id)))
    }
}

#[async_trait]
impl Tool for TaskStop {
    type Input = StopInput;

    fn spec(&self) -> Spec {
        spec(
            "TaskStop",
            "Stop a background command or agent, or drop a to-do item.",
            "Runs unasked. Kills every process that the task started.",
        )
    }

    async fn intent(&self, input: &StopInput, _: &ToolContext) -> Result<Intent> {
        Ok(Intent::free(input.id))
    }

    async fn run(&self, input: StopInput, _: &Action, context: &ToolContext) -> Result<Output> {
        context.tasks.stop(input.id).await?;
        Ok(changed(context, format!("Task {} is not running now.", input.id)))
    }
}
