//! A configured server, which starts when asked for something, and again after it has died.

use std::sync::Arc;
use std::sync::atomic::Ordering;

use anyhow::{Context, Result, anyhow, ensure};
use futures::FutureExt;
use futures::future::{BoxFuture, Shared};
use parking_lot::Mutex;
use serde_json::{Map, Value, json};

use super::client::Roots;
use super::connection::Connection;
use super::content::{self, Prompt, Reply, Tool, convert};
use super::definition::Definition;
use super::remote::Remote;
use super::{names, oauth, pages};

/// A shared future for starting the server, so that all who need it wait for the same start.
type Start = Shared<BoxFuture<'static, Result<Arc<Connection>, String>>>;

pub struct Server {
    pub name: String,
    /// `mcp__SERVER__`.
    pub prefix: String,
    pub(super) definition: Definition,
    roots: Roots,
    start: Mutex<Option<Start>>,
}

impl Server {
    pub(super) fn new(definition: Definition, roots: Roots) -> Self {
        let name = definition.name.clone();
        Self { prefix: names::prefix(&name), name, definition, roots, start: Mutex::default() }
    }

    pub fn is_remote(&self) -> bool {
        self.definition.settings.url.is_some()
    }

    /// Signs the user in with OAuth. `show` gets the address that their browser must open.
    pub async fn sign_in(&self, show: impl FnOnce(&str)) -> Result<String> {
        let signing_in = async {
            ensure!(
                !Remote::new(&self.definition).await?.has_fixed_token(),
                "its `Authorization` header takes the place of sign-in; remove that first"
            );
            oauth::sign_in(&self.definition, show).await
        };
        signing_in.await.with_context(|| format!("cannot sign in to `{}`", self.name))?;
        // Drop the connection, because its session belongs to the previous login.
        self.start.lock().take();
        Ok(format!("Signed in to `{}`.", self.name))
    }

    pub async fn sign_out(&self) -> Result<String> {
        let name = &self.name;
        let outcome = oauth::sign_out(&self.definition)
            .await
            .with_context(|| format!("cannot sign out of `{name}`"))?;
        self.start.lock().take();
        Ok(match outcome {
            oauth::SignOut::NotSignedIn => format!("You are not signed in to `{name}`."),
            oauth::SignOut::Revoked => format!("Signed out of `{name}`, which revoked the tokens."),
            oauth::SignOut::OnlyDeleted(why) => format!(
                "Signed out of `{name}`. The tokens are deleted here, but not revoked: {why:#}."
            ),
        })
    }

    /// What a running server says about the use of its tools.
    pub fn instructions(&self) -> Option<String> {
        let instructions = self.running()?.peer.peer_info()?.instructions.clone();
        instructions.filter(|text| !text.trim().is_empty())
    }

    /// What the model and the user call one of its tools or prompts.
    pub fn full_name(&self, name: &str) -> String {
        names::full(&self.prefix, name)
    }

    /// The server's tools. The list is cached until the server announces a change.
    pub async fn tools(&self) -> Result<Arc<[Tool]>> {
        self.with_connection(async |connection| {
            if connection.tools_changed.swap(false, Ordering::SeqCst) {
                connection.tools.lock().take();
            }
            if let Some(tools) = connection.tools.lock().clone() {
                return Ok(tools);
            }
            let tools: Vec<Tool> = match connection.offers("tools") {
                true => {
                    let listing = pages::all("tools", |page| connection.peer.list_tools(page));
                    convert(connection.answer(listing).await?)?
                }
                false => Vec::new(),
            };
            Ok(connection.tools.lock().insert(tools.into()).clone())
        })
        .await
    }

    /// Drops the cached list, for a server that may have changed its tools without announcing it.
    pub fn forget_tools(&self) {
        self.running()
            .iter()
            .for_each(|connection| connection.tools_changed.store(true, Ordering::SeqCst));
    }

    /// Calls a tool. A failed call is never retried, since it may have had its effect.
    pub async fn call(&self, tool: &str, input: &Value) -> Result<Reply> {
        let request = convert(json!({"name": tool, "arguments": input}))?;
        self.with_connection(async |connection| {
            let service = connection.service.read().await;
            Ok(Reply::of_tool(&convert(connection.answer(service.call_tool(request)).await?)?))
        })
        .await
    }

    /// One line for each resource and template.
    pub async fn resources(&self) -> Result<Vec<String>> {
        self.with_connection(async |connection| {
            if !connection.offers("resources") {
                return Ok(Vec::new());
            }
            let peer = &connection.peer;
            let resources = pages::all("resources", |page| peer.list_resources(page));
            let mut all = connection.answer(resources).await?;
            let templates =
                pages::all("resourceTemplates", |page| peer.list_resource_templates(page));
            // Many servers do not know this request.
            match connection.answer(templates).await {
                Ok(templates) => all.extend(templates),
                Err(error) => tracing::debug!("cannot list resource templates: {error:#}"),
            }
            Ok(all.iter().map(content::describe_resource).collect())
        })
        .await
    }

    pub async fn read(&self, uri: &str) -> Result<Reply> {
        let request = convert(json!({"uri": uri}))?;
        self.with_connection(async |connection| {
            let service = connection.service.read().await;
            Ok(Reply::of_resource(&convert(
                connection.answer(service.read_resource(request)).await?,
            )?))
        })
        .await
    }

    pub async fn prompts(&self) -> Result<Vec<Prompt>> {
        self.with_connection(async |connection| match connection.offers("prompts") {
            true => {
                let listing = pages::all("prompts", |page| connection.peer.list_prompts(page));
                convert(connection.answer(listing).await?)
            }
            false => Ok(Vec::new()),
        })
        .await
    }

    pub async fn prompt(&self, name: &str, arguments: Map<String, Value>) -> Result<Reply> {
        let request = convert(json!({"name": name, "arguments": arguments}))?;
        self.with_connection(async |connection| {
            let service = connection.service.read().await;
            Ok(Reply::of_prompt(&convert(connection.answer(service.get_prompt(request)).await?)?))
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
        self.with_connection(async |connection| {
            connection.answer(connection.peer.complete_prompt_simple(prompt, argument, typed)).await
        })
        .await
    }

    pub(super) async fn close(&self) {
        if let Some(connection) = self.running() {
            connection.close().await;
        }
    }

    async fn with_connection<T>(
        &self,
        work: impl AsyncFnOnce(Arc<Connection>) -> Result<T>,
    ) -> Result<T> {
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

    /// Starts the server in its own task, so that the start continues if the caller stops waiting.
    fn begin(&self) -> Start {
        let (definition, roots) = (self.definition.clone(), self.roots.clone());
        let opening = tokio::spawn(async move { Connection::open(&definition, roots).await });
        let opened = async move { opening.await?.map(Arc::new) };
        opened.map(|opened| opened.map_err(|error| format!("{error:#}"))).boxed().shared()
    }
}
