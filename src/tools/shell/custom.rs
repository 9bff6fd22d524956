//! A tool that the settings define. Its input goes to the command's stdin, and never into the
//! command.

use anyhow::Result;
use async_trait::async_trait;
use serde_json::{Value, json};

use super::running;
use crate::commands::{Command, Purpose};
use crate::config::{CustomTool, Named};
use crate::host::Risk;
use crate::policy::{Action, Use};
use crate::tools::framework::schema;
use crate::tools::{AnyTool, PlannedAction, Spec};
use crate::tools::{Output, ToolContext};

const DEFAULT_TIMEOUT: std::time::Duration = std::time::Duration::from_secs(120);

pub struct Custom(pub Named<CustomTool>);

#[async_trait]
impl AnyTool for Custom {
    fn spec(&self) -> Spec {
        Spec {
            name: self.0.name.clone().into(),
            description: self.0.value.description.clone().into(),
            boundary: "Runs its command from the settings as Bash would. Asks unless allowed by a rule, or confined to the sandbox of `auto` mode.",
            failure: "Reports the exit code. A timeout or cancel kills every process that it started.",
            audit: "the input",
            read_only: false,
        }
    }

    fn schema(&self) -> Value {
        self.0.value.schema.clone().unwrap_or_else(|| json!({"type": "object", "properties": {}}))
    }

    fn is_custom(&self) -> bool {
        true
    }

    async fn plan_action(&self, input: &Value, _: &ToolContext) -> Result<PlannedAction> {
        schema::check(input, &self.schema())?;
        let action = Action::Program(Use {
            detail: format!("{}\n\nwith the input {input:#}", self.0.value.command),
            subject: String::new(),
            risk: Risk::Medium,
            reason: format!("runs a command from {}", self.0.origin),
            changes_things: true,
        });
        Ok(PlannedAction { target: input.to_string(), action })
    }

    async fn run(&self, input: &Value, _: &Action, context: &ToolContext) -> Result<Output> {
        let Named { value: tool, levels_up, .. } = &self.0;
        let seconds = tool.timeout.map(|timeout| timeout.as_secs_f64());
        let (timeout, note) = running::within_limit(seconds, running::MAX_SECONDS);
        let command = Command {
            folder: context.workspace.above_root(*levels_up),
            stdin: Some(format!("{input}\n")),
            ..Command::new(&tool.command, timeout.unwrap_or(DEFAULT_TIMEOUT), Purpose::Tool)
        };
        let mut output = running::run(command, &tool.command, context).await?;
        output.note(note);
        Ok(output)
    }
}
