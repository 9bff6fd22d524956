//! One run of a server: its process or HTTP session, from the handshake to its end.

use std::path::Path;
use std::process::Stdio;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use anyhow::{Context, Result, anyhow, ensure};
use parking_lot::Mutex;
use reqwest::header::{HeaderName, HeaderValue};
use rmcp::model::{ClientConfig, ClientRequest, Implementation, PingRequest, ProtocolVersion};
use rmcp::service::{ClientInitializeError, NotificationContext, RunningService};
use rmcp::transport::StreamableHttpClientTransport;
use rmcp::transport::async_rw::AsyncRwTransport;
use rmcp::transport::streamable_http_client::StreamableHttpClientTransportConfig;
use rmcp::{ClientHandler, Peer, RoleClient, ServiceError, ServiceExt};
use serde_json::Value;
use tokio::io::AsyncReadExt;
use tokio::process::{ChildStdin, ChildStdout};
use tokio::sync::watch;
use tokio::time::timeout;

use super::content::{self, Tool};
use super::variables::expand;
use crate::config::{McpServer, dirs, secrets};
use crate::http;
use crate::log::LogError;
use crate::os::{Capture, Launch, login_path};
use crate::text::display::clip;

const MAX_MESSAGE_BYTES: usize = 16 << 20;
const KEPT_STDERR_BYTES: usize = 2000;
/// How long a process that has closed its output gets to exit, so that the error can say how.
const EXIT_DELAY: Duration = Duration::from_secs(1);
const PING_PATIENCE: Duration = Duration::from_secs(2);

pub struct Connection {
    pub peer: Peer<RoleClient>,
    pub tools: Mutex<Option<Arc<[Tool]>>>,
    pub tools_changed: Arc<AtomicBool>,
    service: Mutex<Option<RunningService<RoleClient, Client>>>,
    process: Option<Process>,
    health: Mutex<Health>,
    patience: Duration,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Health {
    Sound,
    /// A request timed out: the server is slow at that, or stuck.
    Doubtful,
    Broken,
}

struct Client {
    tools_changed: Arc<AtomicBool>,
}

impl ClientHandler for Client {
    fn get_info(&self) -> ClientConfig {
        ClientConfig::new(
            Default::default(),
            Implementation::new("bufmate", env!("CARGO_PKG_VERSION")),
        )
        .with_protocol_version(ProtocolVersion::LATEST_WITH_INITIALIZE)
    }

    async fn on_tool_list_changed(&self, _: NotificationContext<RoleClient>) {
        self.tools_changed.store(true, Ordering::SeqCst);
    }
}

impl Connection {
    pub async fn open(settings: &McpServer, root: &Path, patience: Duration) -> Result<Self> {
        let tools_changed = Arc::new(AtomicBool::new(false));
        let client = Client { tools_changed: tools_changed.clone() };
        let (process, greeted) = match &settings.url {
            Some(url) => {
                (None, timeout(patience, client.serve(http_transport(url, settings)?)).await)
            }
            None => {
                let (process, output, input) = Process::start(settings, root).await?;
                let transport =
                    AsyncRwTransport::new(output, input).with_max_line_length(MAX_MESSAGE_BYTES);
                (Some(process), timeout(patience, client.serve(transport)).await)
            }
        };
        let service = match greeted {
            Ok(Ok(service)) => service,
            Ok(Err(error)) => {
                let cause = match &error {
                    ClientInitializeError::TransportError { error, .. } => {
                        transport_failure(&*error.error)
                    }
                    other => other.to_string(),
                };
                return Err(ended(cause, process.as_ref()).await);
            }
            Err(_) => return Err(with_stderr(late(patience), process.as_ref())),
        };
        Ok(Self {
            peer: service.peer().clone(),
            tools: Mutex::default(),
            tools_changed,
            service: Mutex::new(Some(service)),
            process,
            health: Mutex::new(Health::Sound),
            patience,
        })
    }

    /// `capability` is `tools`, `prompts` or `resources`.
    pub fn offers(&self, capability: &str) -> bool {
        let capabilities = self.peer.peer_info().and_then(|info| {
            content::convert::<Value>(&info.capabilities)
                .or_log("cannot read an MCP server's capabilities")
        });
        capabilities.is_some_and(|capabilities| !capabilities[capability].is_null())
    }

    /// Waits for the answer to `request`. The server is told of one that times out or is dropped.
    pub async fn answer<T>(
        &self,
        request: impl Future<Output = Result<T, ServiceError>>,
    ) -> Result<T> {
        let cause = match timeout(self.patience, request).await {
            Ok(Ok(answer)) => return Ok(answer),
            Ok(Err(ServiceError::TransportClosed)) => "the connection closed".to_owned(),
            Ok(Err(ServiceError::TransportSend(error))) => transport_failure(&*error.error),
            Ok(Err(ServiceError::McpError(error))) => {
                return Err(anyhow!("{}", clip(&error.message, 4000)));
            }
            Ok(Err(ServiceError::ResponseTooLarge { .. })) => {
                return Err(anyhow!("its answer is larger than 16 MiB"));
            }
            Ok(Err(other)) => {
                return Err(anyhow!("its answer is not valid: {}", clip(&other.to_string(), 1000)));
            }
            Err(_) => {
                *self.health.lock() = Health::Doubtful;
                return Err(with_stderr(late(self.patience), self.process.as_ref()));
            }
        };
        *self.health.lock() = Health::Broken;
        Err(ended(cause, self.process.as_ref()).await)
    }

    pub async fn is_usable(&self) -> bool {
        if *self.health.lock() == Health::Doubtful {
            let ping = self.peer.send_request(ClientRequest::PingRequest(PingRequest::default()));
            let answered = matches!(
                timeout(PING_PATIENCE, ping).await,
                Ok(Ok(_) | Err(ServiceError::McpError(_)))
            );
            *self.health.lock() = if answered { Health::Sound } else { Health::Broken };
        }
        let has_exited =
            self.process.as_ref().is_some_and(|process| process.exit.borrow().is_some());
        *self.health.lock() != Health::Broken && !has_exited && !self.peer.is_transport_closed()
    }

    /// Ends the session, or closes the process's input and waits for it to exit.
    pub async fn close(&self) {
        let service = self.service.lock().take();
        if let Some(service) = service {
            service.cancel().await.or_log("cannot close an MCP connection");
        }
        if let Some(process) = &self.process {
            process.ending().await;
        }
    }
}

fn http_transport(
    url: &str,
    settings: &McpServer,
) -> Result<StreamableHttpClientTransport<reqwest::Client>> {
    let url = expand(url)?;
    let is_http = url::Url::parse(&url).is_ok_and(|url| matches!(url.scheme(), "http" | "https"));
    ensure!(is_http, "its `url` must start with http:// or https://");
    let header = |(name, value): (&String, &String)| {
        let invalid = || format!("its header `{name}` holds a character that HTTP does not allow");
        let mut value = HeaderValue::from_str(expand(value)?.trim()).with_context(invalid)?;
        value.set_sensitive(true);
        Ok((HeaderName::from_bytes(name.as_bytes()).with_context(invalid)?, value))
    };
    let config = StreamableHttpClientTransportConfig::with_uri(url.as_str())
        .custom_headers(settings.headers.iter().map(header).collect::<Result<_>>()?)
        .max_sse_event_size(MAX_MESSAGE_BYTES)
        .max_json_response_size(MAX_MESSAGE_BYTES);
    Ok(StreamableHttpClientTransport::with_client(http::client_for(&url).build()?, config))
}

fn transport_failure(error: &(dyn std::error::Error + 'static)) -> String {
    use rmcp::transport::streamable_http_client::StreamableHttpError;
    match error.downcast_ref::<StreamableHttpError<reqwest::Error>>() {
        Some(StreamableHttpError::Client(error)) if error.status().is_none() => http::cause(error),
        Some(StreamableHttpError::AuthRequired(_) | StreamableHttpError::InsufficientScope(_)) => {
            "it refused access; put a valid token in its `headers`".to_owned()
        }
        _ => error.to_string(),
    }
}

fn late(patience: Duration) -> String {
    format!("it did not answer in {} s (its `timeout`)", patience.as_secs_f64())
}

async fn ended(cause: String, process: Option<&Process>) -> anyhow::Error {
    let ending = match process {
        Some(process) => process.ending().await,
        None => None,
    };
    with_stderr(ending.unwrap_or_else(|| secrets::mask_credentials(&clip(&cause, 1000))), process)
}

fn with_stderr(cause: String, process: Option<&Process>) -> anyhow::Error {
    match process.map(|process| process.stderr.lock().text()).filter(|text| !text.trim().is_empty())
    {
        Some(stderr) => {
            anyhow!("{cause}. Its stderr:\n{}", secrets::mask_credentials(stderr.trim()))
        }
        None => anyhow!(cause),
    }
}

/// Killed, with all that it started, when dropped.
struct Process {
    stderr: Arc<Mutex<Capture>>,
    exit: watch::Receiver<Option<String>>,
}

impl Process {
    async fn start(settings: &McpServer, root: &Path) -> Result<(Self, ChildStdout, ChildStdin)> {
        let path = |text: &Option<String>| {
            anyhow::Ok(dirs::expand_home(&expand(text.as_deref().unwrap_or_default())?))
        };
        let mut launch = Launch::new([path(&settings.command)?], &root.join(path(&settings.cwd)?));
        for argument in &settings.args {
            launch.argv.push(expand(argument)?.into());
        }
        launch.environment.extend(login_path::variable().await);
        for (name, value) in &settings.env {
            launch.environment.push((name.clone(), expand(value)?));
        }
        let (mut child, tree) = launch.spawn(|command| {
            _ = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped())
        })?;
        let (output, input) =
            (child.stdout.take().context("no stdout")?, child.stdin.take().context("no stdin")?);
        let mut errors = child.stderr.take().context("no stderr")?;

        let stderr = Arc::new(Mutex::new(Capture::new(KEPT_STDERR_BYTES)));
        let kept = stderr.clone();
        // A server blocks once a pipe that nobody reads is full.
        let draining = tokio::spawn(async move {
            let mut chunk = vec![0; 16 << 10];
            while let Ok(count @ 1..) = errors.read(&mut chunk).await {
                kept.lock().push(&chunk[..count]);
            }
        });
        let (report, exit) = watch::channel(None);
        tokio::spawn(async move {
            let status = tokio::select! {
                status = child.wait() => status.or_log("cannot wait for an MCP server"),
                () = report.closed() => None,
            };
            drop(tree);
            let _ = timeout(EXIT_DELAY / 2, draining).await;
            let _ = report.send(Some(
                status.map_or("it ended".to_owned(), |status| format!("it ended ({status})")),
            ));
            child.wait().await.or_log("cannot reap an MCP server");
        });
        Ok((Self { stderr, exit }, output, input))
    }

    async fn ending(&self) -> Option<String> {
        timeout(EXIT_DELAY, self.exit.clone().wait_for(Option::is_some)).await.ok()?.ok()?.clone()
    }
}
