//! A configured server, which starts when asked for something, and again after it has died.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use anyhow::{Context, Result, anyhow};
use futures::FutureExt;
use futures::future::{BoxFuture, Shared};
use parking_lot::Mutex;
use serde_json::{Map, Value, json};

use super::connection::Connection;
use super::content::{self, Prompt, Reply, Tool, convert};
use super::names;
use crate::config::McpServer;

const USUAL_TIMEOUT: Duration = Duration::from_secs(120);

/// Everyone who needs the server waits for the same start.
type Start = Shared<BoxFuture<'static, Result<Arc<Connection>, String>>>;

pub struct Server {
    pub name: String,
    /// `mcp__SERVER__`.
    pub prefix: String,
    settings: McpServer,
    root: PathBuf,
    start: Mutex<Option<Start>>,
}

impl Server {
    pub(super) fn new(name: &str, settings: &McpServer, root: &Path) -> Self {
        let (prefix, start) = (names::prefix(name), Mutex::default());
        Self {
            name: name.to_owned(),
            prefix,
            settings: settings.clone(),
            root: root.to_owned(),
            start,
        }
    }

    pub(super) fn is_same(&self, other: &Self) -> bool {
        (&self.name, &self.settings, &self.root) == (&other.name, &other.settings, &other.root)
    }

    /// What the model and the user call one of its tools or prompts.
    pub fn full_name(&self, name: &str) -> String {
        names::full(&self.prefix, name)
    }

    /// As last listed, unless the server has announced a change.
    pub async fn tools(&self) -> Result<Arc<[Tool]>> {
        self.with(async |connection| {
            if connection.tools_changed.swap(false, Ordering::SeqCst) {
                connection.tools.lock().take();
            }
            if let Some(tools) = connection.tools.lock().clone() {
                return Ok(tools);
            }
            let tools: Vec<Tool> = match connection.offers("tools") {
                true => convert(connection.answer(connection.peer.list_all_tools()).await?)?,
                false => Vec::new(),
            };
            Ok(connection.tools.lock().insert(tools.into()).clone())
        })
        .await
    }

    /// For a server that may have changed its tools without a word.
    pub fn forget_tools(&self) {
        self.running()
            .iter()
            .for_each(|connection| connection.tools_changed.store(true, Ordering::SeqCst));
    }

    /// Never sent twice, since it may have had its effect.
    pub async fn call(&self, tool: &str, input: &Value) -> Result<Reply> {
        let request = convert(json!({"name": tool, "arguments": input}))?;
        self.with(async |connection| {
            Ok(Reply::of_tool(&convert(
                connection.answer(connection.peer.call_tool(request)).await?,
            )?))
        })
        .await
    }

    /// One line for each resource and template.
    pub async fn resources(&self) -> Result<Vec<String>> {
        self.with(async |connection| {
            if !connection.offers("resources") {
                return Ok(Vec::new());
            }
            let mut all: Vec<Value> =
                convert(connection.answer(connection.peer.list_all_resources()).await?)?;
            // Many servers do not know this request.
            match connection.answer(connection.peer.list_all_resource_templates()).await {
                Ok(templates) => all.extend(convert::<Vec<Value>>(templates)?),
                Err(error) => tracing::debug!("cannot list resource templates: {error:#}"),
            }
            Ok(all.iter().map(content::describe_resource).collect())
        })
        .await
    }

    pub async fn read(&self, uri: &str) -> Result<Reply> {
        let request = convert(json!({"uri": uri}))?;
        self.with(async |connection| {
            Ok(Reply::of_resource(&convert(
                connection.answer(connection.peer.read_resource(request)).await?,
            )?))
        })
        .await
    }

    pub async fn prompts(&self) -> Result<Vec<Prompt>> {
        self.with(async |connection| match connection.offers("prompts") {
            true => convert(connection.answer(connection.peer.list_all_prompts()).await?),
            false => Ok(Vec::new()),
        })
        .await
    }

    pub async fn prompt(&self, name: &str, arguments: Map<String, Value>) -> Result<Reply> {
        let request = convert(json!({"name": name, "arguments": arguments}))?;
        self.with(async |connection| {
            Ok(Reply::of_prompt(&convert(
                connection.answer(connection.peer.get_prompt(request)).await?,
            )?))
        })
        .await
    }

    /// The values that the server suggests for an argument of a prompt.
    pub async fn suggestions(
        &self,
        prompt: &str,
        argument: &str,
        typed: &str,
    ) -> Result<Vec<String>> {
        self.with(async |connection| {
            connection.answer(connection.peer.complete_prompt_simple(prompt, argument, typed)).await
        })
        .await
    }

    pub(super) async fn close(&self) {
        if let Some(connection) = self.running() {
            connection.close().await;
        }
    }

    async fn with<T>(&self, work: impl AsyncFnOnce(Arc<Connection>) -> Result<T>) -> Result<T> {
        let connection = self
            .connection()
            .await
            .with_context(|| format!("The MCP server `{}` did not start", self.name))?;
        work(connection).await.with_context(|| format!("The MCP server `{}` failed", self.name))
    }

    fn running(&self) -> Option<Arc<Connection>> {
        self.start.lock().clone()?.now_or_never()?.ok()
    }

    async fn connection(&self) -> Result<Arc<Connection>> {
        let earlier = self.start.lock().clone();
        let is_over = match earlier.clone().and_then(FutureExt::now_or_never) {
            Some(Ok(connection)) => !connection.is_usable().await,
            Some(Err(_)) => true,
            None => false,
        };
        let start = {
            let mut current = self.start.lock();
            // Someone else may have replaced it meanwhile.
            current.take_if(|current| {
                is_over && earlier.is_some_and(|earlier| earlier.ptr_eq(current))
            });
            current.get_or_insert_with(|| self.begin()).clone()
        };
        start.await.map_err(|cause| anyhow!(cause))
    }

    /// In a task of its own, so that it goes on when whoever needed it stops waiting.
    fn begin(&self) -> Start {
        let (settings, root) = (self.settings.clone(), self.root.clone());
        let patience = settings.timeout.unwrap_or(USUAL_TIMEOUT);
        let opening =
            tokio::spawn(async move { Connection::open(&settings, &root, patience).await });
        let opened = async move { opening.await?.map(Arc::new) };
        opened.map(|opened| opened.map_err(|error| format!("{error:#}"))).boxed().shared()
    }
}
