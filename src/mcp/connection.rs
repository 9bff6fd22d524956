//! One run of a server: its process or HTTP session, from the handshake to its end.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::time::Duration;

use anyhow::{Result, anyhow};
use parking_lot::Mutex;
use rmcp::model::{ClientRequest, PingRequest};
use rmcp::service::ClientCacheConfig;
use rmcp::{Peer, RoleClient, ServiceError};
use serde_json::Value;
use tokio::sync::RwLock;
use tokio::time::timeout;
use tokio_util::task::AbortOnDropHandle;

use super::client::{Client, Roots};
use super::content::{self, Tool};
use super::definition::Definition;
use super::handshake::{self, Service};
use super::link::Link;
use crate::log::LogError;
use crate::text::display::clip;

const PING_TIMEOUT: Duration = Duration::from_secs(2);

pub struct Connection {
    pub peer: Peer<RoleClient>,
    /// Unlike `peer`, the service can answer a result that asks for our roots. Only `close` takes
    /// the write lock.
    pub service: RwLock<Service>,
    pub tools: Mutex<Option<Arc<[Tool]>>>,
    pub tools_changed: Arc<AtomicBool>,
    following_changes: AbortOnDropHandle<()>,
    link: Link,
    health: Mutex<Health>,
    time_limit: Duration,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Health {
    Healthy,
    /// A request timed out, so the server is either slow or stuck. A ping decides before the next
    /// use.
    Doubtful,
    Broken,
}

impl Connection {
    pub async fn open(definition: &Definition, mut roots: Roots) -> Result<Self> {
        roots.mark_unchanged();
        let roots = definition.gets_roots().then_some(roots);
        let client = Client { roots, tools_changed: Arc::default() };
        let (link, service) = handshake::connect(definition, &client).await?;
        let peer = service.peer().clone();
        // Turn off rmcp's cache: we cache the tools ourselves, and a stale answer would hide a
        // failure.
        peer.set_response_cache_config(ClientCacheConfig::disabled()).await;
        let following = tokio::spawn(client.clone().follow_changes(peer.clone()));
        Ok(Self {
            peer,
            service: RwLock::new(service),
            tools: Mutex::default(),
            tools_changed: client.tools_changed,
            following_changes: AbortOnDropHandle::new(following),
            link,
            health: Mutex::new(Health::Healthy),
            time_limit: definition.time_limit(),
        })
    }

    /// Whether the server declares `capability`, which is `tools`, `prompts` or `resources`.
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
        let cause = match timeout(self.time_limit, request).await {
            Ok(Ok(answer)) => return Ok(answer),
            Ok(Err(ServiceError::TransportClosed)) => "the connection closed".to_owned(),
            Ok(Err(ServiceError::TransportSend(error))) => self.link.describe(&*error.error),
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
                return Err(self.link.timeout_error(self.time_limit));
            }
        };
        *self.health.lock() = Health::Broken;
        Err(self.link.closed_error(cause).await)
    }

    pub async fn is_usable(&self) -> bool {
        if *self.health.lock() == Health::Doubtful {
            let ping = self.peer.send_request(ClientRequest::PingRequest(PingRequest::default()));
            let answered = matches!(
                timeout(PING_TIMEOUT, ping).await,
                Ok(Ok(_) | Err(ServiceError::McpError(_)))
            );
            *self.health.lock() = if answered { Health::Healthy } else { Health::Broken };
        }
        let has_exited = self.link.process().is_some_and(crate::process::Service::has_exited);
        *self.health.lock() != Health::Broken && !has_exited && !self.peer.is_transport_closed()
    }

    /// Ends the session, or closes the process's input and waits for it to exit.
    pub async fn close(&self) {
        self.following_changes.abort();
        // This ends the requests that still hold the service.
        self.service.read().await.cancellation_token().cancel();
        self.service.write().await.close().await.or_log("cannot close an MCP connection");
        if let Some(process) = self.link.process() {
            process.ending().await;
        }
    }
}
