//! The browser's only way to the network: a SOCKS5 proxy to the addresses that the gate has passed.
//!
//! DevTools cannot hold back WebSockets, early connections or the browser's own traffic, and a name
//! could resolve differently for the browser than it did for the gate.

use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr};
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use base64::prelude::{BASE64_STANDARD, Engine};
use futures::TryFutureExt;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};
use tokio::task::JoinSet;
use url::Url;

use super::gate::RequestGate;
use crate::log::LogError;
use crate::policy::address::{Class, classify};
use crate::tools::web::web_fetch::download::sandbox_server;

const NO_AUTHENTICATION: [u8; 2] = [5, 0];
const CONNECT_TO_NAME: [u8; 4] = [5, 1, 0, 3];
const CONNECTED: [u8; 10] = [5, 0, 0, 1, 0, 0, 0, 0, 0, 0];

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
    let endpoint = wanted_endpoint(&mut browser).await?;
    let addresses = gate.route(&endpoint).await.context("it has not passed the gate")?;
    if let Some((loopback, port)) =
        sandbox_server(&Url::parse(&format!("http://{endpoint}"))?, &gate.rules())
    {
        browser.write_all(&CONNECTED).await?;
        return loopback.attach(browser.into_std()?.into(), port);
    }
    let mut server = (connect(&endpoint, &addresses).await)
        .inspect_err(|error| gate.reports.note(format!("Cannot reach {endpoint}: {error:#}")))?;
    browser.set_nodelay(true)?;
    server.set_nodelay(true)?;
    browser.write_all(&CONNECTED).await?;
    tokio::io::copy_bidirectional(&mut browser, &mut server).await?;
    Ok(())
}

/// Chromium sends every host as a name, also an IP address.
async fn wanted_endpoint(browser: &mut TcpStream) -> Result<String> {
    ensure!(browser.read_u8().await? == 5, "not SOCKS5");
    let _methods = counted_bytes(browser).await?;
    browser.write_all(&NO_AUTHENTICATION).await?;
    ensure!(
        browser.read_u32().await?.to_be_bytes() == CONNECT_TO_NAME,
        "not a connection to a name"
    );
    let (host, port) =
        (String::from_utf8(counted_bytes(browser).await?)?, browser.read_u16().await?);
    Ok(match host.parse::<Ipv6Addr>() {
        Ok(address) => format!("{}:{port}", url::Host::<String>::Ipv6(address)),
        Err(_) => format!("{host}:{port}"),
    })
}

async fn counted_bytes(stream: &mut TcpStream) -> Result<Vec<u8>> {
    let mut bytes = vec![0; stream.read_u8().await?.into()];
    stream.read_exact(&mut bytes).await?;
    Ok(bytes)
}

async fn connect(endpoint: &str, addresses: &[SocketAddr]) -> Result<TcpStream> {
    let is_public = addresses.iter().all(|address| classify(address.ip()) == Class::Public);
    let variable = |name: &&str| std::env::var(name).ok().filter(|value| !value.is_empty());
    if is_public
        && let Some(proxy) =
            ["https_proxy", "HTTPS_PROXY", "all_proxy", "ALL_PROXY"].iter().find_map(variable)
    {
        return tunnel(&proxy, endpoint).await.context("through the proxy in the environment");
    }
    ensure!(!addresses.is_empty(), "the name does not resolve");
    Ok(TcpStream::connect(addresses).await?)
}

async fn tunnel(proxy: &str, endpoint: &str) -> Result<TcpStream> {
    let proxy = Url::parse(&if proxy.contains("://") {
        proxy.to_owned()
    } else {
        format!("http://{proxy}")
    })?;
    ensure!(proxy.scheme() == "http", "Browser can use only an http:// proxy");
    let mut request = format!("CONNECT {endpoint} HTTP/1.1\r\nHost: {endpoint}\r\n");
    if let Some(password) = proxy.password() {
        let login = format!("{}:{password}", proxy.username());
        let login: Vec<u8> = percent_encoding::percent_decode_str(&login).collect();
        request += &format!("Proxy-Authorization: Basic {}\r\n", BASE64_STANDARD.encode(login));
    }
    let mut stream = TcpStream::connect(super::gate::endpoint(&proxy)).await?;
    stream.write_all(format!("{request}\r\n").as_bytes()).await?;
    let mut head = Vec::new();
    while !head.ends_with(b"\r\n\r\n") && head.len() < 16 << 10 {
        head.push(stream.read_u8().await?);
    }
    let head = String::from_utf8_lossy(&head);
    let status = head.split(' ').nth(1).unwrap_or_default();
    ensure!(status == "200", "it answered {status}");
    Ok(stream)
}
