use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use async_trait::async_trait;
use schemars::JsonSchema;
use serde::Deserialize;

use super::{present, until_cancelled, with_timeout};
use crate::host::Risk;
use crate::mcp::Server;
use crate::policy::{Action, Use};
use crate::text::display::{counted, one_line};
use crate::tools::framework::tool_search::is_denied;
use crate::tools::{Output, PlannedAction, Spec, Tool, ToolContext};

pub struct ListMcpResources(pub Vec<Arc<Server>>);

#[derive(Deserialize, JsonSchema)]
pub struct ListInput {
    /// Default: all servers
    server: Option<String>,
}

#[async_trait]
impl Tool for ListMcpResources {
    type Input = ListInput;

    fn spec(&self) -> Spec {
        Spec {
            name: "ListMcpResources".into(),
            description: "List the resources and resource templates of MCP servers.".into(),
            boundary: "Starts the configured servers that are not denied, and waits 15 s for each.",
            failure: "Names each server that did not answer, and lists the rest.",
            audit: "the server",
            read_only: true,
        }
    }

    async fn plan_action(&self, input: &ListInput, _: &ToolContext) -> Result<PlannedAction> {
        Ok(PlannedAction { target: input.server.clone().unwrap_or_default(), action: Action::Free })
    }

    async fn run(&self, input: ListInput, _: &Action, context: &ToolContext) -> Result<Output> {
        let servers = match input.server.filter(|name| !name.is_empty()) {
            Some(name) => vec![find(&self.0, &name, context)?],
            None => self.0.iter().filter(|server| !is_denied(&server.prefix, context)).collect(),
        };
        ensure!(!servers.is_empty(), "No MCP server is configured.");
        let lists = futures::future::join_all(
            servers.iter().map(|server| with_timeout(server, server.resources())),
        )
        .await;
        let summary = counted(lists.iter().flatten().map(Vec::len).sum(), "resource");
        let mut output =
            Output { failed: lists.iter().all(Result::is_err), ..Output::new("", summary) };
        for (server, list) in servers.iter().zip(lists) {
            output.note(match list {
                Ok(lines) if lines.is_empty() => {
                    format!("Server {} has no resources.", server.name)
                }
                Ok(lines) => format!("Server {}:\n{}", server.name, lines.join("\n")),
                Err(error) => format!("[{error:#}]"),
            });
        }
        Ok(output)
    }
}

pub struct ReadMcpResource(pub Vec<Arc<Server>>);

#[derive(Deserialize, JsonSchema)]
pub struct ReadInput {
    server: String,
    uri: String,
}

#[async_trait]
impl Tool for ReadMcpResource {
    type Input = ReadInput;

    fn spec(&self) -> Spec {
        Spec {
            name: "ReadMcpResource".into(),
            description: "Read a resource of an MCP server, as text or an image.".into(),
            boundary: "Asks unless allowed by a rule such as `ReadMcpResource(SERVER)`. At most 16 MiB.",
            failure: "Gives the server's error. Other binary data is described and left out.",
            audit: "the server and the URI",
            read_only: true,
        }
    }

    async fn plan_action(&self, input: &ReadInput, context: &ToolContext) -> Result<PlannedAction> {
        let server = &find(&self.0, &input.server, context)?.name;
        let action = Action::Other(Use {
            detail: input.uri.clone(),
            subject: server.clone(),
            risk: Risk::Low,
            reason: format!("sends a request to the MCP server `{server}`"),
            changes_things: false,
        });
        Ok(PlannedAction { target: format!("{server} {}", input.uri), action })
    }

    async fn run(&self, input: ReadInput, _: &Action, context: &ToolContext) -> Result<Output> {
        present(
            until_cancelled(context, find(&self.0, &input.server, context)?.read(&input.uri))
                .await?,
        )
        .await
    }
}

/// Finds a server by its name in the settings, or by the prefix of its tools' names.
fn find<'a>(
    servers: &'a [Arc<Server>],
    name: &str,
    context: &ToolContext,
) -> Result<&'a Arc<Server>> {
    let prefix = format!(
        "{0}{1}__",
        crate::mcp::PREFIX,
        name.trim_start_matches(crate::mcp::PREFIX).trim_end_matches('_')
    );
    let server = servers
        .iter()
        .find(|server| server.name == name || server.prefix == prefix)
        .with_context(|| {
            let names: Vec<&str> = servers.iter().map(|server| server.name.as_str()).collect();
            let known = if names.is_empty() { "none".to_owned() } else { names.join(", ") };
            format!("There is no MCP server `{}`. Configured: {known}.", one_line(name, 80))
        })?;
    ensure!(
        !is_denied(&server.prefix, context),
        "Denied: a rule denies the MCP server `{}`.",
        server.name
    );
    Ok(server)
}
