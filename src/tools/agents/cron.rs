use anyhow::{Result, ensure};
use async_trait::async_trait;
use schemars::JsonSchema;
use serde::Deserialize;

use crate::host::Risk;
use crate::policy::{Action, Use};
use crate::schedules::{self, Schedule};
use crate::text::display::counted;
use crate::tools::{NoInput, PlannedAction, Spec, Tool};
use crate::tools::{Output, ToolContext};

pub struct CronCreate;
pub struct CronList;
pub struct CronDelete;

#[derive(Deserialize, JsonSchema)]
pub struct CreateInput {
    /// Five fields, in local time
    cron: String,
    /// Runs in a new chat, so it must stand alone
    prompt: String,
    /// Delete it after it has fired
    once: Option<bool>,
}

#[derive(Deserialize, JsonSchema)]
pub struct DeleteInput {
    id: String,
}

fn changes_schedules(detail: String, reason: &str) -> PlannedAction {
    let using = Use {
        detail: detail.clone(),
        subject: String::new(),
        risk: Risk::Medium,
        reason: reason.to_owned(),
        changes_things: true,
    };
    PlannedAction { target: detail, action: Action::Other(using) }
}

#[async_trait]
impl Tool for CronCreate {
    type Input = CreateInput;

    fn spec(&self) -> Spec {
        Spec {
            name: "CronCreate".into(),
            description: "Schedule a prompt to run unattended in this project.".into(),
            boundary: "Asks. It fires while a server runs on this project, or from `bufmate cron run`, with only the settings' rules and the project's lasting grants. At most 50 a project.",
            failure: "An expression that is invalid or never comes is refused.",
            audit: "the expression and the prompt",
            read_only: false,
        }
    }

    async fn plan_action(&self, input: &CreateInput, _: &ToolContext) -> Result<PlannedAction> {
        ensure!(
            !input.prompt.trim().is_empty() && input.prompt.len() <= 16_000,
            "the prompt must have 1 to 16,000 bytes"
        );
        ensure!(
            !input.prompt.trim_start().starts_with('/'),
            "the prompt cannot be a slash command"
        );
        schedules::next_time(&input.cron, jiff::Timestamp::now(), jiff::tz::TimeZone::system())?;
        Ok(changes_schedules(
            format!("{}: {}", input.cron, input.prompt),
            "it will run later, with nobody watching",
        ))
    }

    async fn run(&self, input: CreateInput, _: &Action, context: &ToolContext) -> Result<Output> {
        let schedule = schedules::create(
            &context.caller.permissions.project().root(),
            &input.cron,
            &input.prompt,
            input.once.unwrap_or(false),
        )?;
        Ok(Output::new(format!("Scheduled: {}", schedule.line()), schedule.id))
    }
}

#[async_trait]
impl Tool for CronList {
    type Input = NoInput;

    fn spec(&self) -> Spec {
        Spec {
            name: "CronList".into(),
            description: "List this project's schedules.".into(),
            boundary: "Runs unasked.",
            failure: "A damaged store is named.",
            audit: "nothing more",
            read_only: true,
        }
    }

    async fn plan_action(&self, _: &NoInput, _: &ToolContext) -> Result<PlannedAction> {
        Ok(PlannedAction::free(""))
    }

    async fn run(&self, _: NoInput, _: &Action, context: &ToolContext) -> Result<Output> {
        let lines: Vec<String> =
            schedules::list(Some(&context.caller.permissions.project().root()))?
                .iter()
                .map(Schedule::line)
                .collect();
        Ok(Output::new(
            if lines.is_empty() { "No schedules.".to_owned() } else { lines.join("\n") },
            counted(lines.len(), "schedule"),
        ))
    }
}

#[async_trait]
impl Tool for CronDelete {
    type Input = DeleteInput;

    fn spec(&self) -> Spec {
        Spec {
            name: "CronDelete".into(),
            description: "Delete one of this project's schedules.".into(),
            boundary: "Asks.",
            failure: "An unknown id is refused.",
            audit: "the schedule",
            read_only: false,
        }
    }

    async fn plan_action(
        &self,
        input: &DeleteInput,
        context: &ToolContext,
    ) -> Result<PlannedAction> {
        let known = schedules::list(Some(&context.caller.permissions.project().root()))?
            .into_iter()
            .find(|schedule| schedule.id == input.id);
        let schedule = known.ok_or_else(|| {
            anyhow::anyhow!("there is no schedule `{}`; CronList lists them", input.id)
        })?;
        Ok(changes_schedules(schedule.line(), "it deletes a schedule"))
    }

    async fn run(&self, input: DeleteInput, _: &Action, context: &ToolContext) -> Result<Output> {
        schedules::delete(Some(&context.caller.permissions.project().root()), &input.id)?;
        Ok(Output::new("Deleted.", "deleted"))
    }
}
