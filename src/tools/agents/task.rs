use std::time::Duration;

use anyhow::{Result, ensure};
use async_trait::async_trait;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Map, Value, json};

use crate::commands::tasks::{Kind, Status};
use crate::commands::{Command, LONGEST_JOB, Purpose};
use crate::host::Level;
use crate::policy::Action;
use crate::text::display::counted;
use crate::tools::framework::arguments;
use crate::tools::shell::{bash, running};
use crate::tools::{NoInput, PlannedAction, Spec, Tool};
use crate::tools::{Output, ToolContext};

const DEFAULT_WAIT: f64 = 30.0;
const LONGEST_WAIT: f64 = 600.0;

pub struct TaskCreate;
pub struct TaskGet;
pub struct TaskList;
pub struct TaskUpdate;
pub struct TaskStop;

#[derive(Deserialize, JsonSchema)]
pub struct CreateInput {
    subject: Option<String>,
    /// Several at once. A subject that is on the list gets the new status
    items: Option<Vec<Item>>,
    /// Run this in the background, instead of adding a to-do
    command: Option<String>,
    #[schemars(extend("unlisted" = true))]
    status: Option<Status>,
}

#[derive(Deserialize, JsonSchema)]
struct Item {
    subject: String,
    status: Option<Status>,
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

/// Shows the updated checklist to the user, and returns `text` as the result.
fn show_checklist_and_reply(context: &ToolContext, text: String) -> Output {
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
            "Add to-do items to the user's checklist, or update several; or start a background command.",
            boundary,
        )
    }

    fn translate(&self, input: &mut Map<String, Value>) {
        for item in input.values_mut().filter_map(Value::as_array_mut).flatten() {
            match item {
                Value::String(subject) => *item = json!({"subject": subject}),
                // Drop the ids that other agents let the model give its items. Here an item is
                // identified by its subject.
                Value::Object(fields) => drop(fields.shift_remove("id")),
                _ => {}
            }
        }
    }

    async fn plan_action(
        &self,
        input: &CreateInput,
        context: &ToolContext,
    ) -> Result<PlannedAction> {
        if let Some(command) = &input.command {
            ensure!(input.items.is_none(), "give `items` or a `command`, not both");
            return bash::plan_action(command, None, context).await;
        }
        let items = input.items.iter().flatten().map(|item| &item.subject);
        let subjects: Vec<&str> =
            input.subject.iter().chain(items).map(|text| text.trim()).collect();
        ensure!(!subjects.is_empty() && !subjects.contains(&""), "give a subject or a command");
        Ok(PlannedAction::free(subjects.join("; ")))
    }

    async fn run(&self, input: CreateInput, _: &Action, context: &ToolContext) -> Result<Output> {
        if let Some(command) = &input.command {
            return running::start_job(Command::new(command, LONGEST_JOB, Purpose::Job), context)
                .await;
        }
        let tasks = &context.tasks;
        let mut text = String::new();
        if let Some(subject) = &input.subject {
            let id = tasks.add(Kind::Todo, subject, Default::default())?;
            tasks.update(id, input.status, None)?;
            text = format!("Added task {id}.");
        }
        for Item { subject, status } in input.items.iter().flatten() {
            let add = || tasks.add(Kind::Todo, subject, Default::default());
            tasks.update(
                tasks.find_todo(subject).map_or_else(add, Ok)?,
                status.or(input.status),
                None,
            )?;
        }
        let mut output = show_checklist_and_reply(context, text);
        output.note(input.items.map(|_| tasks.checklist()));
        Ok(output)
    }
}

#[async_trait]
impl Tool for TaskGet {
    type Input = GetInput;

    fn spec(&self) -> Spec {
        spec(
            "TaskGet",
            "Get a task's status, and its output since you last read it.",
            "Runs unasked. Shows the first and last 12 kB of unread output, and names the file that has all of it; waits at most 10 minutes.",
        )
    }

    fn changes_things(&self) -> bool {
        false
    }

    /// Claude Code's `block` comes with a `timeout` in milliseconds. Crush's `wait` is a flag.
    fn translate(&self, input: &mut Map<String, Value>) {
        let blocks = arguments::take(input, "block")
            .or(input.get("wait").filter(|wait| wait.is_boolean()).cloned());
        let timeout = arguments::take(input, "timeout").and_then(|timeout| timeout.as_f64());
        let seconds = timeout.map(|time| if time > LONGEST_WAIT { time / 1000.0 } else { time });
        match (blocks.and_then(|flag| flag.as_bool()), seconds) {
            (None, None) => {}
            (Some(false), _) => drop(input.shift_remove("wait")),
            (_, seconds) => {
                drop(input.insert("wait".into(), seconds.unwrap_or(DEFAULT_WAIT).into()))
            }
        }
    }

    async fn plan_action(&self, input: &GetInput, _: &ToolContext) -> Result<PlannedAction> {
        Ok(PlannedAction::free(input.id))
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

    fn changes_things(&self) -> bool {
        false
    }

    async fn plan_action(&self, _: &NoInput, _: &ToolContext) -> Result<PlannedAction> {
        Ok(PlannedAction::free(""))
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

    async fn plan_action(&self, input: &UpdateInput, _: &ToolContext) -> Result<PlannedAction> {
        Ok(PlannedAction::free(input.id))
    }

    async fn run(&self, input: UpdateInput, _: &Action, context: &ToolContext) -> Result<Output> {
        context.tasks.update(input.id, input.status, input.subject.as_deref())?;
        Ok(show_checklist_and_reply(context, format!("Updated task {}.", input.id)))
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

    async fn plan_action(&self, input: &StopInput, _: &ToolContext) -> Result<PlannedAction> {
        Ok(PlannedAction::free(input.id))
    }

    async fn run(&self, input: StopInput, _: &Action, context: &ToolContext) -> Result<Output> {
        let id = input.id;
        let was_open = context.tasks.list().iter().any(|task| task.id == id && task.is_open());
        context.tasks.stop(id).await?;
        let how = if was_open { "was stopped, and" } else { "had ended already, and" };
        Ok(show_checklist_and_reply(context, format!("Task {id} {how} is not running now.")))
    }
}
