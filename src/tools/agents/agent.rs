use anyhow::{Context, Result, bail, ensure};
use async_trait::async_trait;
use schemars::JsonSchema;
use serde::Deserialize;

use crate::config::team_files;
use crate::policy::Action;
use crate::tools::{Output, Recipient, Role, SubagentMessage, ToolContext};
use crate::tools::{PlannedAction, Spec, Tool};

pub struct Agent;
pub struct SendMessage;

#[derive(Deserialize, JsonSchema)]
pub struct AgentInput {
    /// The whole task; the agent sees nothing else
    prompt: String,
    name: Option<String>,
    /// general, explorer (only reads), or a listed agent
    kind: Option<String>,
    run_in_background: Option<bool>,
}

#[derive(Deserialize, JsonSchema)]
pub struct MessageInput {
    /// The agent's name
    to: String,
    message: String,
    run_in_background: Option<bool>,
}

async fn delegate(
    context: &ToolContext,
    to: Recipient,
    text: String,
    background: Option<bool>,
) -> Result<Output> {
    ensure!(!text.trim().is_empty(), "the message is empty");
    let subagents =
        context.subagents.as_ref().context("a sub-agent cannot start or message another")?;
    let (reply, report) = tokio::sync::oneshot::channel();
    let (background, call_id) = (background.unwrap_or(false), context.call_id.clone());
    let sent = subagents.send(SubagentMessage { to, text, background, call_id, reply });
    ensure!(sent.is_ok(), "the turn has ended");
    report.await.context("the sub-agent crashed")?
}

#[async_trait]
impl Tool for Agent {
    type Input = AgentInput;

    fn spec(&self) -> Spec {
        Spec {
            name: "Agent".into(),
            description:
                "Hand a task to a sub-agent with its own context, and get its report. Several calls run in parallel."
                    .into(),
            boundary: "Its calls are judged like the chat's own, and ask under its name. The turn's cancel and budget cover it, and the turn waits for it. Sub-agents start no others; at most 8 run at once, and 64 in a chat.",
            failure: "A sub-agent that fails or reaches a limit is reported as such, with its last words.",
            audit: "its name and task; each of its calls has its own entry",
            read_only: true,
        }
    }

    fn changes_things(&self) -> bool {
        true
    }

    async fn plan_action(&self, input: &AgentInput, _: &ToolContext) -> Result<PlannedAction> {
        Ok(PlannedAction::free(
            input.name.iter().chain([&input.prompt]).cloned().collect::<Vec<_>>().join(": "),
        ))
    }

    async fn run(&self, input: AgentInput, _: &Action, context: &ToolContext) -> Result<Output> {
        let mut defined = team_files::agents(&context.workspace.root());
        let kind = input.kind.unwrap_or_default().to_lowercase();
        let role = match (defined.remove(&kind), kind.as_str()) {
            (Some(definition), _) => Role::Defined(kind, definition.into()),
            (None, "" | "general" | "general-purpose" | "default" | "worker") => Role::General,
            (None, "explorer" | "explore" | "plan") => Role::Explorer,
            (None, _) => {
                let others: String = defined.keys().map(|name| format!(", {name}")).collect();
                bail!("there is no kind `{kind}`; the kinds are: general, explorer{others}")
            }
        };
        let new = Recipient::New { name: input.name, role };
        delegate(context, new, input.prompt, input.run_in_background).await
    }
}

#[async_trait]
impl Tool for SendMessage {
    type Input = MessageInput;

    fn spec(&self) -> Spec {
        Spec {
            name: "SendMessage".into(),
            description:
                "Send a follow-up to a sub-agent. A running one gets it at its next step; a finished one goes on."
                    .into(),
            boundary: "As Agent. Sub-agents are not kept once their chat is left.",
            failure: "An unknown name lists the known ones.",
            audit: "the name and the message",
            read_only: true,
        }
    }

    fn changes_things(&self) -> bool {
        true
    }

    async fn plan_action(&self, input: &MessageInput, _: &ToolContext) -> Result<PlannedAction> {
        Ok(PlannedAction::free(format!("{}: {}", input.to, input.message)))
    }

    async fn run(&self, input: MessageInput, _: &Action, context: &ToolContext) -> Result<Output> {
        delegate(context, Recipient::Known(input.to), input.message, input.run_in_background).await
    }
}
