//! A server on streamable HTTP: its address, its headers, and what its errors mean.

use std::collections::{BTreeMap, HashMap};
use std::error::Error;
use std::process::Stdio;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use reqwest::header::{AUTHORIZATION, HeaderName, HeaderValue};
use reqwest::redirect;
use rmcp::RoleClient;
use rmcp::service::{ClientLifecycleMode, ClientServiceExt, RunningService};
use rmcp::transport::StreamableHttpClientTransport;
use rmcp::transport::auth::AuthError;
use rmcp::transport::streamable_http_client::StreamableHttpClientTransportConfig;
use tokio::time::timeout;

use super::client::Client;
use super::definition::Definition;
use super::oauth::{AuthorizedClient, HttpError, LoginFile, is_unauthorized};
use super::{MAX_MESSAGE_BYTES, legacy_sse};
use crate::config::secrets;
use crate::config::variables::remember_if_secret;
use crate::http;
use crate::process::Launch;
use crate::process::login_path;
use crate::text::display::clip;

const HEADERS_COMMAND_TIMEOUT: Duration = Duration::from_secs(10);
const SSE_PROBE_TIMEOUT: Duration = Duration::from_secs(2);
const MAX_REDIRECTS: usize = 3;

pub struct Remote {
    name: String,
    url: String,
    headers: HashMap<HeaderName, HeaderValue>,
    client: reqwest::Client,
}

impl Remote {
    pub async fn new(definition: &Definition) -> Result<Self> {
        let url = definition.url()?;
        let mut headers = HashMap::new();
        for (name, value) in &definition.settings.headers {
            headers.extend([header(name, &definition.expand(value)?)?]);
        }
        if let Some(command) = &definition.settings.headers_command {
            for (name, value) in printed_headers(command, definition).await? {
                remember_if_secret(&name, &value);
                value.strip_prefix("Bearer ").into_iter().for_each(secrets::remember);
                headers.extend([header(&name, &value)?]);
            }
        }
        let client = http::client_for(&url)
            .redirect(redirect::Policy::custom(follow_on_same_host))
            .build()?;
        Ok(Self { name: definition.name.clone(), url, headers, client })
    }

    pub fn transport(&self) -> StreamableHttpClientTransport<AuthorizedClient> {
        let config = StreamableHttpClientTransportConfig::with_uri(self.url.as_str())
            .custom_headers(self.headers.clone())
            .max_sse_event_size(MAX_MESSAGE_BYTES)
            .max_json_response_size(MAX_MESSAGE_BYTES);
        let login = (!self.has_fixed_token()).then(|| LoginFile::of(&self.url));
        let client = AuthorizedClient { http: self.client.clone(), login };
        StreamableHttpClientTransport::with_client(client, config)
    }

    /// Whether the settings give an `Authorization` header, which replaces sign-in.
    pub fn has_fixed_token(&self) -> bool {
        self.headers.contains_key(&AUTHORIZATION)
    }

    pub fn describe(&self, error: &(dyn Error + 'static)) -> String {
        let Some(error) = error.downcast_ref::<HttpError>() else { return error.to_string() };
        let name = &self.name;
        let sign_in = format!("`/login {name}` in a chat, or `bufmate login {name}` in a terminal");
        let is_refusal = is_unauthorized(error) || matches!(error, HttpError::InsufficientScope(_));
        match error {
            HttpError::Client(error) if error.status().is_none() => http::cause(error),
            _ if is_refusal && self.has_fixed_token() => {
                "it refused access; put a valid token in its `headers`".to_owned()
            }
            HttpError::InsufficientScope(refusal) if let Some(scope) = &refusal.required_scope => {
                format!(
                    "it wants the scope `{scope}`. Add that to its `oauth.scopes`, and sign in \
                     again with {sign_in}"
                )
            }
            _ if is_refusal => format!(
                "it needs sign-in. Use {sign_in}. A server that takes a fixed token gets it in \
                 its `headers`"
            ),
            HttpError::Auth(AuthError::TokenRefreshFailed(cause)) => {
                format!("{cause}. Try again, or sign in again with {sign_in}")
            }
            other => other.to_string(),
        }
    }

    /// Greets a server that uses the older HTTP+SSE transport. `None` if it is no such server.
    pub async fn connect_with_legacy_sse(
        &self,
        client: Client,
        time_limit: Duration,
    ) -> Option<Result<RunningService<RoleClient, Client>>> {
        let connecting = legacy_sse::connect(
            self.client.clone(),
            &self.url,
            self.headers.clone().into_iter().collect(),
        );
        let transport = timeout(SSE_PROBE_TIMEOUT, connecting).await.ok()?.ok()?;
        let greeting = timeout(
            time_limit,
            client.serve_with_lifecycle(transport, ClientLifecycleMode::Initialize),
        );
        Some(async { Ok(greeting.await.context("it did not answer in time")??) }.await)
    }
}

/// A redirect on the same host, as from `/mcp` to `/mcp/`, takes the headers nowhere new.
fn follow_on_same_host(attempt: redirect::Attempt) -> redirect::Action {
    let is_same = attempt.previous().iter().all(|url| url.origin() == attempt.url().origin());
    let keeps_method = [307, 308].contains(&attempt.status().as_u16());
    if is_same && keeps_method && attempt.previous().len() <= MAX_REDIRECTS {
        attempt.follow()
    } else {
        attempt.stop()
    }
}

fn header(name: &str, value: &str) -> Result<(HeaderName, HeaderValue)> {
    let invalid = || format!("its header `{name}` holds a character that HTTP does not allow");
    let mut value = HeaderValue::from_str(value.trim()).with_context(invalid)?;
    value.set_sensitive(true);
    Ok((HeaderName::from_bytes(name.as_bytes()).with_context(invalid)?, value))
}

async fn printed_headers(
    command: &str,
    definition: &Definition,
) -> Result<BTreeMap<String, String>> {
    let mut launch = Launch::shell(command, definition.folder());
    launch.environment.extend(login_path::variable().await);
    let (child, _tree) =
        launch.spawn(|command| _ = command.stdout(Stdio::piped()).stderr(Stdio::piped()))?;
    let seconds = HEADERS_COMMAND_TIMEOUT.as_secs();
    let output = timeout(HEADERS_COMMAND_TIMEOUT, child.wait_with_output())
        .await
        .ok()
        .with_context(|| format!("its `headers_command` did not end in {seconds} s"))??;
    ensure!(
        output.status.success(),
        "its `headers_command` failed ({}): {}",
        output.status,
        secrets::mask_credentials(&clip(String::from_utf8_lossy(&output.stderr).trim(), 1000))
    );
    // The parser's own message would quote the output, which is secret.
    let headers = serde_json::from_slice(&output.stdout).ok();
    headers.context("its `headers_command` must print a JSON object of strings")
}
