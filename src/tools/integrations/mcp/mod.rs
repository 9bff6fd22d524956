//! The tools of MCP servers. None is in the request prefix, so no request waits for a server.

pub mod resources;

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, anyhow};
use async_trait::async_trait;
use serde_json::Value;

use crate::host::Risk;
use crate::mcp::{self, Part, Reply, Server};
use crate::policy::{self, Action, Use};
use crate::text;
use crate::text::display::{clip, counted};
use crate::tools::files::read::image;
use crate::tools::framework::arguments;
use crate::tools::{AnyTool, PlannedAction, Spec};
use crate::tools::{Output, ToolContext};

/// How long a list waits for one server before it goes on with the others. An older server
/// that ignores the probe for the newer revision takes 10 s to start.
const LIST_TIMEOUT: Duration = Duration::from_secs(15);
const MAX_INSTRUCTIONS_BYTES: usize = 4000;
const MAX_IMAGES: usize = 8;

/// The servers whose tools a chat has.
#[derive(Clone, Default)]
pub struct McpTools {
    pub servers: Vec<Arc<Server>>,
    /// The patterns in the `tools` setting, if there is one.
    chosen: Option<Vec<String>>,
}

impl McpTools {
    pub fn new(servers: Vec<Arc<Server>>) -> Self {
        Self { servers, chosen: None }
    }

    pub fn chosen(&self, patterns: &[&str]) -> Result<Self> {
        let reaches = |pattern: &str, server: &Server| {
            pattern.starts_with(&server.prefix) || policy::names_tool(pattern, &server.prefix)
        };
        if let Some(stray) = patterns
            .iter()
            .find(|pattern| !self.servers.iter().any(|server| reaches(pattern, server)))
        {
            anyhow::bail!("`{stray}` names no configured MCP server");
        }
        let servers = self
            .servers
            .iter()
            .filter(|server| patterns.iter().any(|pattern| reaches(pattern, server)));
        let chosen = Some(patterns.iter().map(|pattern| (*pattern).to_owned()).collect());
        Ok(Self { servers: servers.cloned().collect(), chosen })
    }

    /// The servers whose tools pass `keep`, which is shown each server's prefix as the name.
    pub fn only(&self, keep: impl Fn(&Spec) -> bool) -> Self {
        let servers = self.servers.iter().filter(|server| keep(&spec(&server.prefix, "")));
        Self { servers: servers.cloned().collect(), chosen: self.chosen.clone() }
    }

    /// The tool with this name, if a server has its prefix. Whether the server really has it is
    /// checked only when it is called.
    pub fn find(&self, name: &str) -> Option<Arc<dyn AnyTool>> {
        let server = self.servers.iter().find(|server| name.starts_with(&server.prefix))?.clone();
        let name = text::display::one_line(name, 80);
        self.is_chosen(&name).then(|| Arc::new(McpTool { server, name, listed: None }) as _)
    }

    /// Starts the servers. Also returns a line for each that did not answer.
    pub async fn list(&self) -> (Vec<Arc<dyn AnyTool>>, Vec<String>) {
        let lists = self.servers.iter().map(|server| with_timeout(server, server.tools()));
        let (mut tools, mut problems) = (Vec::<Arc<dyn AnyTool>>::new(), Vec::new());
        for (server, list) in self.servers.iter().zip(futures::future::join_all(lists).await) {
            for tool in list
                .map_err(|error| problems.push(format!("{error:#}")))
                .iter()
                .flat_map(|list| list.iter())
            {
                let name = server.full_name(&tool.name);
                if self.is_chosen(&name) {
                    tools.push(Arc::new(McpTool {
                        server: server.clone(),
                        name,
                        listed: Some(tool.clone()),
                    }));
                }
            }
        }
        (tools, problems)
    }

    /// What the servers of these tools say about their use, in about `room` bytes. It comes with the
    /// schemas, because the system prompt must not wait for a server or change with one.
    pub fn instructions_for(&self, tools: &[&str], room: usize) -> Option<String> {
        let is_used = |server: &&Arc<Server>| tools.iter().any(|it| it.starts_with(&server.prefix));
        let texts: Vec<(&str, String)> = (self.servers.iter().filter(is_used))
            .filter_map(|server| Some((server.name.as_str(), server.instructions()?)))
            .collect();
        let share = room.checked_div(texts.len())?.min(MAX_INSTRUCTIONS_BYTES);
        let notes = texts.iter().map(|(name, text)| {
            format!("[The MCP server `{name}` says of its tools:\n{}]", clip(text.trim(), share))
        });
        Some(notes.collect::<Vec<_>>().join("\n"))
    }

    fn is_chosen(&self, name: &str) -> bool {
        self.chosen
            .as_ref()
            .is_none_or(|patterns| patterns.iter().any(|pattern| policy::names_tool(pattern, name)))
    }
}

async fn with_timeout<T>(server: &Server, list: impl Future<Output = Result<T>>) -> Result<T> {
    let late =
        |_| anyhow!("The MCP server `{}` has not answered yet; try again later.", server.name);
    tokio::time::timeout(LIST_TIMEOUT, list).await.map_err(late)?
}

fn spec(name: &str, description: &str) -> Spec {
    Spec {
        name: name.to_owned().into(),
        description: description.to_owned().into(),
        boundary: "Whatever its MCP server can do, outside the sandbox. Asks unless allowed by a rule.",
        failure: "Gives the server's error. A server that has died starts again at the next call.",
        audit: "the input",
        // A server's own read-only hint is not trusted.
        read_only: false,
    }
}

struct McpTool {
    server: Arc<Server>,
    name: String,
    listed: Option<mcp::Tool>,
}

impl McpTool {
    /// The tool as its server lists it, without our prefix.
    async fn on_server(&self) -> Result<mcp::Tool> {
        let find = |tools: &[mcp::Tool]| {
            tools.iter().find(|tool| self.server.full_name(&tool.name) == self.name).cloned()
        };
        if let Some(tool) = find(&self.server.tools().await?) {
            return Ok(tool);
        }
        self.server.forget_tools();
        let tools = self.server.tools().await?;
        find(&tools).with_context(|| {
            let names: Vec<String> =
                tools.iter().map(|tool| self.server.full_name(&tool.name)).collect();
            let hint = text::suggestion(&self.name, names.iter().map(String::as_str));
            format!("There is no tool `{}`.{hint} ToolSearch finds the server's tools.", self.name)
        })
    }
}

#[async_trait]
impl AnyTool for McpTool {
    fn spec(&self) -> Spec {
        spec(&self.name, self.listed.as_ref().map_or("", |tool| &tool.description))
    }

    fn schema(&self) -> Value {
        let mut schema = self.listed.as_ref().map(|tool| tool.schema.clone()).unwrap_or_default();
        schema.as_object_mut().map(|fields| fields.shift_remove("$schema"));
        schema
    }

    async fn plan_action(&self, input: &Value, context: &ToolContext) -> Result<PlannedAction> {
        let action = Action::Other(Use {
            detail: format!("{input:#}"),
            subject: String::new(),
            risk: Risk::Medium,
            reason: format!("the MCP server `{}` runs it, outside any sandbox", self.server.name),
            changes_things: true,
        });
        // Nobody is asked about a tool that does not exist, and no server starts for one that is
        // denied.
        if !matches!(
            context.rules().policy.judge(&self.name, &action),
            policy::Verdict::Deny { .. }
        ) {
            until_cancelled(context, self.on_server()).await?;
        }
        Ok(PlannedAction { target: input.to_string(), action })
    }

    async fn run(&self, input: &Value, _: &Action, context: &ToolContext) -> Result<Output> {
        let reply = until_cancelled(context, async {
            let tool = self.on_server().await?;
            self.server.call(&tool.name, &arguments::with_declared_types(input, &tool.schema)).await
        })
        .await?;
        let mut output = present(reply).await?;
        output.note(crate::commands::save_gate::reload_changed_buffers(&context.caller).await);
        Ok(output)
    }
}

async fn until_cancelled<T>(
    context: &ToolContext,
    work: impl Future<Output = Result<T>>,
) -> Result<T> {
    let finished = context.caller.cancel.run_until_cancelled(work).await;
    finished
        .context("Cancelled by the user. Check what the server had done before you rely on it.")?
}

async fn present(reply: Reply) -> Result<Output> {
    let decoding = tokio::task::spawn_blocking(move || {
        let mut output = Output { failed: reply.failed, ..Output::default() };
        for part in reply.parts {
            let line = match part {
                Part::Text(text) => text,
                Part::Image(_) if output.content.images.len() == MAX_IMAGES => {
                    "[Left out: one more image.]".to_owned()
                }
                Part::Image(bytes) => match image::prepare(&bytes) {
                    Ok(picture) => {
                        output.content.images.push(picture.image);
                        format!("[{}]", picture.description)
                    }
                    Err(error) => format!("[Left out: an image that cannot be read: {error:#}]"),
                },
            };
            output.note(line);
        }
        output.summary = if reply.failed {
            "failed".to_owned()
        } else {
            counted(output.content.text.lines().count(), "line")
        };
        output
    });
    Ok(decoding.await?)
}
