//! bufmate as an MCP server, on stdio.

use std::sync::Arc;

use anyhow::{Context, Result};
use async_trait::async_trait;
use rmcp::model::{
    CallToolRequestParams, CallToolResponse, CallToolResult, ContentBlock, Implementation,
    ListToolsResult, PaginatedRequestParams, ProgressNotificationParam, ServerCapabilities,
    ServerConfig, Tool, ToolAnnotations,
};
use rmcp::service::RequestContext;
use rmcp::{ErrorData, RoleServer, ServerHandler, ServiceExt};
use serde_json::Value;
use tokio::io::AsyncRead;
use tokio::sync::watch;
use tokio_util::sync::CancellationToken;

use crate::log::LogError;

pub struct OfferedTool {
    pub name: String,
    pub description: String,
    pub schema: Value,
    pub effect: Effect,
    /// Whether to omit the annotation hints that are true, which is MCP's default for them.
    pub implies_hints: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Effect {
    Reads,
    /// The tool changes only the user's own files and jobs.
    Changes,
    Anything,
}

pub struct Call {
    /// The name that the client gave.
    pub client: String,
    pub tool: String,
    pub input: Value,
}

pub struct Answer {
    pub text: String,
    /// Each image's media type and base64 data.
    pub images: Vec<(String, String)>,
    pub is_error: bool,
}

impl Answer {
    pub fn new(text: String, is_error: bool) -> Self {
        Self { text, images: Vec::new(), is_error }
    }
}

#[async_trait]
pub trait Tools: Send + Sync + 'static {
    /// Runs a call. The future is dropped if the client cancels it or disconnects.
    async fn call(&self, call: Call, progress: &watch::Sender<String>) -> Answer;
}

struct Handler<T> {
    tools: T,
    offered: Vec<OfferedTool>,
    instructions: &'static str,
    client_has_gone: CancellationToken,
}

/// Returns when the client has closed its end.
pub async fn serve(
    tools: impl Tools,
    offered: Vec<OfferedTool>,
    instructions: &'static str,
) -> Result<()> {
    let client_has_gone = CancellationToken::new();
    let input = stdin_that_reports_its_end(client_has_gone.clone());
    let handler = Handler { tools, offered, instructions, client_has_gone };
    let running = handler.serve((input, tokio::io::stdout())).await;
    running.context("no MCP client spoke on stdin")?.waiting().await?;
    Ok(())
}

/// Wraps stdin so that its end cancels `ended`. rmcp alone would wait for the open calls, and leave
/// their questions in front of the user.
fn stdin_that_reports_its_end(ended: CancellationToken) -> impl AsyncRead + Send + Unpin {
    use tokio::io::AsyncReadExt;
    let end = futures::stream::poll_fn(move |_| {
        ended.cancel();
        std::task::Poll::Ready(None::<std::io::Result<&[u8]>>)
    });
    tokio::io::stdin().chain(tokio_util::io::StreamReader::new(end))
}

impl<T: Tools> ServerHandler for Handler<T> {
    fn get_info(&self) -> ServerConfig {
        ServerConfig::new(ServerCapabilities::builder().enable_tools().build())
            .with_server_info(Implementation::new("bufmate", env!("CARGO_PKG_VERSION")))
            .with_instructions(self.instructions)
    }

    async fn list_tools(
        &self,
        _: Option<PaginatedRequestParams>,
        _: RequestContext<RoleServer>,
    ) -> Result<ListToolsResult, ErrorData> {
        let tool = |offered: &OfferedTool| {
            let schema = Arc::new(offered.schema.as_object().cloned().unwrap_or_default());
            let reads = offered.effect == Effect::Reads;
            let hint = |is_so: bool| (!is_so || !offered.implies_hints).then_some(is_so);
            let mut annotations = ToolAnnotations::new().read_only(reads).idempotent(reads);
            annotations.destructive_hint = hint(!reads);
            annotations.open_world_hint = hint(offered.effect == Effect::Anything);
            Tool::new(offered.name.clone(), offered.description.clone(), schema)
                .with_annotations(annotations)
        };
        Ok(ListToolsResult::with_all_items(self.offered.iter().map(tool).collect()))
    }

    async fn call_tool(
        &self,
        request: CallToolRequestParams,
        context: RequestContext<RoleServer>,
    ) -> Result<CallToolResponse, ErrorData> {
        let tool = request.name.into_owned();
        if !self.offered.iter().any(|offered| offered.name == tool) {
            return Err(ErrorData::invalid_params(format!("there is no tool `{tool}`"), None));
        }
        let client = context.client_info().map(|client| client.name).unwrap_or_default();
        let call = Call { client, tool, input: request.arguments.unwrap_or_default().into() };
        let (progress, reported) = watch::channel(String::new());
        let answer = tokio::select! {
            answer = self.tools.call(call, &progress) => answer,
            never = forward(reported, &context) => match never {},
            () = context.ct.cancelled() => Answer::new("Cancelled.".to_owned(), true),
            () = self.client_has_gone.cancelled() => {
                Answer::new("Cancelled, because the client closed its input.".to_owned(), true)
            }
        };
        let images = answer.images.into_iter().map(|(kind, data)| ContentBlock::image(data, kind));
        let content = [ContentBlock::text(answer.text)].into_iter().chain(images).collect();
        Ok(match answer.is_error {
            true => CallToolResult::error(content).into(),
            false => CallToolResult::success(content).into(),
        })
    }
}

async fn forward(
    mut reported: watch::Receiver<String>,
    context: &RequestContext<RoleServer>,
) -> std::convert::Infallible {
    let mut count = 0.0;
    while let (Some(token), Ok(())) = (context.meta.get_progress_token(), reported.changed().await)
    {
        count += 1.0;
        let message = reported.borrow_and_update().clone();
        let progress = ProgressNotificationParam::new(token, count).with_message(message);
        context.peer.notify_progress(progress).await.or_log("cannot send progress");
    }
    std::future::pending().await
}
