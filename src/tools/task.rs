use std::time::Duration;

use anyhow::{Result, ensure};
use async_trait::async_trait;
use schemars::JsonSchema;
use serde::Deserialize;

use super::{Intent, NoInput, Spec, Tool, bash};
use crate::host::Level;
use crate::policy::Action;
use crate::session::{Call, Output};
use crate::tasks::{Kind, Status};
use crate::text::display::counted;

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

/// Stores the list, and shows it to the user.
fn changed(call: &Call, text: String) -> Output {
    call.session.save_state();
    call.session.notice(Level::Info, call.session.tasks.checklist());
    Output::new(text, "done")
}

#[async_trait]
impl Tool for TaskCreate {
    type Input = CreateInput;

    fn spec(&self) -> Spec {
        let boundary = "A to-do runs unasked; a command is judged as Bash is. At most 500 tasks a chat, 16 of them running. Jobs end with bufmate.";
        spec(
            "TaskCreate",
            "Add a to-do item to the user's checklist, or start a background command.",
            boundary,
        )
    }

    async fn intent(&self, input: &CreateInput, _: &Call) -> Result<Intent> {
        let subject = input.subject.as_deref().unwrap_or_default();
        ensure!(
            input.command.is_some() || !subject.trim().is_empty(),
            "give a subject or a command"
        );
        input.command.as_deref().map_or_else(|| Ok(Intent::free(subject)), bash::intent)
    }

    async fn run(&self, input: CreateInput, _: &Action, call: &Call) -> Result<Output> {
        if let Some(command) = &input.command {
            return call.start_in_background(command, None).await;
        }
        let id = call.session.tasks.add(
            Kind::Todo,
            &input.subject.unwrap_or_default(),
            Default::default(),
        )?;
        Ok(changed(call, format!("Added task {id}.")))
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

    async fn intent(&self, input: &GetInput, _: &Call) -> Result<Intent> {
        Ok(Intent::free(input.id))
    }

    async fn run(&self, input: GetInput, _: &Action, call: &Call) -> Result<Output> {
        let (tasks, wait) = (
            &call.session.tasks,
            Duration::from_secs_f64(input.wait.unwrap_or(0.0).clamp(0.0, LONGEST_WAIT)),
        );
        let _ = call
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

    async fn intent(&self, _: &NoInput, _: &Call) -> Result<Intent> {
        Ok(Intent::free(""))
    }

    async fn run(&self, _: NoInput, _: &Action, call: &Call) -> Result<Output> {
        let count = call.session.tasks.list().len();
        Ok(Output::new(
            if count == 0 { "No tasks.".to_owned() } else { call.session.tasks.checklist() },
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

    async fn intent(&self, input: &UpdateInput, _: &Call) -> Result<Intent> {
        Ok(Intent::free(input.id))
    }

    async fn run(&self, input: UpdateInput, _: &Action, call: &Call) -> Result<Output> {
        call.session.tasks.update(input.id, input.status, input.subject.as_deref())?;
        Ok(changed(call, format!("Updated task {}.", input.id)))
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

    async fn intent(&self, input: &StopInput, _: &Call) -> Result<Intent> {
        Ok(Intent::free(input.id))
    }

    async fn run(&self, input: StopInput, _: &Action, call: &Call) -> Result<Output> {
        call.session.tasks.stop(input.id).await?;
        Ok(changed(call, format!("Task {} is not running now.", input.id)))
    }
}
