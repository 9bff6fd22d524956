//! A server on streamable HTTP: its address, its headers, and what its errors mean.

use std::collections::{BTreeMap, HashMap};
use std::error::Error;
use std::process::Stdio;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use reqwest::header::{ACCEPT, AUTHORIZATION, HeaderName, HeaderValue};
use rmcp::transport::StreamableHttpClientTransport;
use rmcp::transport::auth::AuthError;
use rmcp::transport::streamable_http_client::StreamableHttpClientTransportConfig;
use tokio::time::timeout;

use super::MAX_MESSAGE_BYTES;
use super::definition::{Definition, remember_if_secret};
use super::oauth::{AuthorizedClient, HttpError, LoginFile, is_unauthorized};
use crate::config::secrets;
use crate::http;
use crate::process::Launch;
use crate::process::login_path;
use crate::text::display::clip;

const HEADERS_COMMAND_TIMEOUT: Duration = Duration::from_secs(10);
const SSE_PROBE_TIMEOUT: Duration = Duration::from_secs(2);
const SSE_PROBE_BYTES: usize = 4096;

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
        let client = http::client_for(&url).build()?;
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

    /// Whether the server uses the older HTTP+SSE transport. Such a server answers a GET with a
    /// stream whose first event is `endpoint`.
    pub async fn speaks_legacy_sse(&self) -> bool {
        let probe = async {
            let request = self.client.get(&self.url).header(ACCEPT, "text/event-stream");
            let request = request.headers(self.headers.clone().into_iter().collect());
            let mut response = request.send().await.ok()?;
            let mut start = String::new();
            while start.len() < SSE_PROBE_BYTES {
                start += &String::from_utf8_lossy(&response.chunk().await.ok()??);
                let mut events = start.lines().filter_map(|line| line.strip_prefix("event:"));
                if events.any(|event| event.trim() == "endpoint") {
                    return Some(());
                }
            }
            None
        };
        matches!(timeout(SSE_PROBE_TIMEOUT, probe).await, Ok(Some(())))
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
