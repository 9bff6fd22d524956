//! The one way from a confined command to a host: the gate, and then the connection.

use std::sync::Arc;

use anyhow::{Context, Result};
use async_trait::async_trait;
use hyper_util::client::proxy::matcher::Intercept;
use tokio::net::TcpStream;

use super::dial;
use super::gate::{Approved, Endpoint, NetworkGate, SocketEvent};

/// The process that has made a connection.
#[async_trait]
pub trait Client: Send + Sync {
    /// Stops the process until the result is dropped.
    fn pause(&self) -> Box<dyn Send>;

    /// A connection to the server that a sandboxed command runs at `endpoint`, if one does.
    async fn connect_inside(&self, endpoint: &Endpoint) -> Option<std::io::Result<TcpStream>>;
}

#[derive(Clone)]
pub struct Route {
    pub gate: Arc<dyn NetworkGate>,
    pub client: Arc<dyn Client>,
}

/// Marks the error of a connection that the rules or the user did not allow.
#[derive(Debug)]
pub struct Refused;

impl std::fmt::Display for Refused {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        f.write_str("bufmate's sandbox refused this connection")
    }
}

impl Route {
    pub async fn connect(&self, endpoint: &Endpoint) -> Result<TcpStream> {
        if let Some(inside) = self.client.connect_inside(endpoint).await {
            return Ok(inside?);
        }
        let connected = dial::connect(endpoint, &self.approve(endpoint).await?).await;
        connected.inspect_err(|error| self.report_unreachable(endpoint, error))
    }

    /// See `dial::connect_for_http`.
    pub async fn connect_for_http(
        &self,
        endpoint: &Endpoint,
    ) -> Result<(TcpStream, Option<Intercept>)> {
        if let Some(inside) = self.client.connect_inside(endpoint).await {
            return Ok((inside?, None));
        }
        let connected = dial::connect_for_http(endpoint, &self.approve(endpoint).await?).await;
        connected.inspect_err(|error| self.report_unreachable(endpoint, error))
    }

    /// The process is stopped while the user thinks. Its clock still runs, but it then loses at most
    /// one of its attempts to a timeout, and not all of them.
    async fn approve(&self, endpoint: &Endpoint) -> Result<Approved> {
        const PAUSE_AFTER: std::time::Duration = std::time::Duration::from_millis(500);
        let mut judging = self.gate.judge(endpoint);
        let verdict = match tokio::time::timeout(PAUSE_AFTER, &mut judging).await {
            Ok(verdict) => verdict,
            Err(_) => {
                let _paused = self.client.pause();
                judging.await
            }
        };
        verdict.inspect_err(|_| self.gate.report(SocketEvent::Refused)).context(Refused)
    }

    fn report_unreachable(&self, endpoint: &Endpoint, error: &anyhow::Error) {
        self.gate.report(SocketEvent::Unreachable(endpoint.clone(), format!("{error:#}")));
    }
}
