//! Starts a server or reaches it, and agrees on a revision of the protocol.

use std::time::Duration;

use anyhow::Result;
use rmcp::RoleClient;
use rmcp::model::{ErrorCode, ProtocolVersion};
use rmcp::service::{ClientInitializeError, ClientLifecycleMode, ClientServiceExt, RunningService};
use rmcp::transport::async_rw::AsyncRwTransport;
use tokio::time::timeout;

use super::MAX_MESSAGE_BYTES;
use super::client::Client;
use super::definition::Definition;
use super::link::Link;
use super::remote::Remote;

/// How long rmcp waits for an answer to `server/discover` before it sends `initialize`.
const PROBE_TIMEOUT: Duration = Duration::from_secs(10);

pub type Service = RunningService<RoleClient, Client>;

enum Failure {
    TimedOut,
    Error(Box<ClientInitializeError>),
}

pub async fn connect(definition: &Definition, client: &Client) -> Result<(Link, Service)> {
    let either = ClientLifecycleMode::Auto {
        preferred_versions: vec![ProtocolVersion::V_2026_07_28],
        legacy_version: None,
    };
    let (mut link, mut outcome) = attempt(definition, client, either).await?;
    if let Err(failure) = &outcome
        && let Some(lifecycle) = fallback_lifecycle(failure, definition)
    {
        drop(link);
        (link, outcome) = attempt(definition, client, lifecycle).await?;
    }
    let error = match outcome {
        Ok(service) => return Ok((link, service)),
        Err(Failure::TimedOut) => return Err(link.timeout_error(definition.time_limit())),
        Err(Failure::Error(error)) => error,
    };
    if let Link::Remote(remote) = &link
        && let Some(service) =
            remote.connect_with_legacy_sse(client.clone(), definition.time_limit()).await
    {
        return Ok((link, service?));
    }
    let cause = match last_step(&error) {
        ClientInitializeError::TransportError { error, .. } => link.describe(&*error.error),
        other => other.to_string(),
    };
    Err(link.closed_error(cause).await)
}

async fn attempt(
    definition: &Definition,
    client: &Client,
    lifecycle: ClientLifecycleMode,
) -> Result<(Link, Result<Service, Failure>)> {
    let client = client.clone();
    let time_limit = definition.time_limit();
    let (link, greeted) = if definition.settings.url.is_some() {
        let remote = Remote::new(definition).await?;
        let greeting = client.serve_with_lifecycle(remote.transport(), lifecycle);
        (Link::Remote(remote), timeout(time_limit, greeting).await)
    } else {
        let (process, output, input) =
            crate::process::Service::start(super::process::launch(definition).await?)?;
        let transport =
            AsyncRwTransport::new(output, input).with_max_line_length(MAX_MESSAGE_BYTES);
        let greeting = client.serve_with_lifecycle(transport, lifecycle);
        (Link::Process(process), timeout(time_limit, greeting).await)
    };
    let outcome = match greeted {
        Ok(greeted) => greeted.map_err(|error| Failure::Error(Box::new(error))),
        Err(_) => Err(Failure::TimedOut),
    };
    Ok((link, outcome))
}

/// Chooses how to retry a failed handshake on a new connection, if at all. rmcp falls back to
/// `initialize` only on the same connection and after a clean refusal, but some older servers exit,
/// or answer nonsense, when their first message is anything else.
fn fallback_lifecycle(failure: &Failure, definition: &Definition) -> Option<ClientLifecycleMode> {
    let Failure::Error(error) = failure else {
        let has_not_tried_initialize = definition.time_limit() <= PROBE_TIMEOUT;
        return has_not_tried_initialize.then_some(ClientLifecycleMode::Initialize);
    };
    match last_step(error) {
        _ if error.auth_challenge().is_some() => None,
        // A server of the newer revision that started too slowly to answer the probe.
        ClientInitializeError::JsonRpcError(refusal)
            if refusal.code == ErrorCode::UNSUPPORTED_PROTOCOL_VERSION =>
        {
            let preferred_versions = vec![ProtocolVersion::V_2026_07_28];
            Some(ClientLifecycleMode::Discover { preferred_versions })
        }
        _ => Some(ClientLifecycleMode::Initialize),
    }
}

fn last_step(error: &ClientInitializeError) -> &ClientInitializeError {
    match error {
        ClientInitializeError::LegacyFallbackFailed { fallback, .. } => fallback,
        other => other,
    }
}
