//! The browser's only way to the network: a SOCKS5 proxy to the addresses that the gate has passed.
//!
//! DevTools cannot hold back WebSockets, early connections or the browser's own traffic, and a name
//! could resolve differently for the browser than it did for the gate.

use std::net::Ipv4Addr;
use std::sync::Arc;

use anyhow::{Context, Result};
use futures::TryFutureExt;
use tokio::net::{TcpListener, TcpStream};
use tokio::task::JoinSet;
use url::Url;

use super::gate::RequestGate;
use crate::log::LogError;
use crate::policy::address::{Class, classify};
use crate::sandbox::network::gate::Approved;
use crate::sandbox::network::{dial, socks};
use crate::tools::web::web_fetch::download::sandbox_server;

pub async fn listen() -> Result<TcpListener> {
    TcpListener::bind((Ipv4Addr::LOCALHOST, 0))
        .await
        .context("cannot open a loopback port for the browser's traffic")
}

pub async fn serve(listener: TcpListener, gate: Arc<RequestGate>) {
    let mut connections = JoinSet::new();
    while let Some((browser, _)) =
        listener.accept().await.or_log("cannot accept the browser's connection")
    {
        while connections.try_join_next().is_some() {}
        // Refused and reset connections are routine, so they are no warning.
        connections.spawn(relay(browser, gate.clone()).inspect_err(|error| {
            tracing::debug!("a connection of the browser ended: {error:#}");
        }));
    }
}

async fn relay(mut browser: TcpStream, gate: Arc<RequestGate>) -> Result<()> {
    let endpoint = socks::read_request(&mut browser).await?;
    let addresses =
        gate.route(&endpoint.to_string()).await.context("it has not passed the gate")?;
    if let Some((loopback, port)) =
        sandbox_server(&Url::parse(&format!("http://{endpoint}"))?, &gate.rules())
    {
        socks::reply(&mut browser, socks::Reply::Connected).await?;
        return loopback.attach(browser, port).await;
    }
    let is_public = addresses.iter().all(|address| classify(address.ip()) == Class::Public);
    let server = (dial::connect(&endpoint, &Approved { addresses, is_public }).await)
        .inspect_err(|error| gate.reports.note(format!("Cannot reach {endpoint}: {error:#}")))?;
    socks::reply(&mut browser, socks::Reply::Connected).await?;
    dial::join(browser, server).await
}
