//! Makes a connection that has been approved, directly or through the user's own proxy.

use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use hyper::Uri;
use hyper_util::client::legacy::connect::HttpConnector;
use hyper_util::client::legacy::connect::proxy::{SocksV5, Tunnel};
use hyper_util::client::proxy::matcher::{Intercept, Matcher};
use tokio::net::TcpStream;
use tower_service::Service;

use super::gate::{Approved, Endpoint};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(30);

/// A stream of bytes to `endpoint`.
pub async fn connect(endpoint: &Endpoint, approved: &Approved) -> Result<TcpStream> {
    connect_through(users_proxy("https", endpoint, approved), endpoint, approved).await
}

/// A connection for a plain HTTP request. If it leads to an HTTP proxy, that is returned too, because
/// most of those refuse to tunnel to port 80.
pub async fn connect_for_http(
    endpoint: &Endpoint,
    approved: &Approved,
) -> Result<(TcpStream, Option<Intercept>)> {
    match users_proxy("http", endpoint, approved) {
        Some(proxy) if proxy.uri().scheme_str() == Some("http") => {
            let stream = connector().call(proxy.uri().clone()).await.context(THROUGH_PROXY)?;
            Ok((stream.into_inner(), Some(proxy)))
        }
        proxy => Ok((connect_through(proxy, endpoint, approved).await?, None)),
    }
}

/// Carries bytes both ways, until both sides have closed.
pub async fn join(mut client: TcpStream, mut server: TcpStream) -> Result<()> {
    client.set_nodelay(true)?;
    server.set_nodelay(true)?;
    Ok(tokio::io::copy_bidirectional(&mut client, &mut server).await.map(drop)?)
}

const THROUGH_PROXY: &str = "through the proxy in the environment";

fn users_proxy(scheme: &str, endpoint: &Endpoint, approved: &Approved) -> Option<Intercept> {
    let address = format!("{scheme}://{endpoint}").parse().ok().filter(|_| approved.is_public)?;
    Matcher::from_env().intercept(&address)
}

async fn connect_through(
    proxy: Option<Intercept>,
    endpoint: &Endpoint,
    approved: &Approved,
) -> Result<TcpStream> {
    let connecting = async {
        if let Some(proxy) = proxy {
            return tunnel(&proxy, endpoint).await.context(THROUGH_PROXY);
        }
        ensure!(!approved.addresses.is_empty(), "the name does not resolve");
        Ok(TcpStream::connect(&approved.addresses[..]).await?)
    };
    tokio::time::timeout(CONNECT_TIMEOUT, connecting).await.context("it does not answer")?
}

async fn tunnel(proxy: &Intercept, endpoint: &Endpoint) -> Result<TcpStream> {
    let (address, target) = (proxy.uri().clone(), format!("https://{endpoint}").parse::<Uri>()?);
    let stream = match address.scheme_str() {
        Some("http") => {
            let login = proxy.basic_auth().cloned().into_iter();
            login.fold(Tunnel::new(address, connector()), Tunnel::with_auth).call(target).await?
        }
        Some("socks5" | "socks5h") => {
            let mut socks = SocksV5::new(address, connector());
            if let Some((user, password)) = proxy.raw_auth() {
                socks = socks.with_auth(user.to_owned(), password.to_owned());
            }
            socks.call(target).await?
        }
        _ => bail!("only an http:// or socks5:// proxy can be used"),
    };
    Ok(stream.into_inner())
}

fn connector() -> HttpConnector {
    let mut connector = HttpConnector::new();
    connector.enforce_http(false);
    connector.set_connect_timeout(Some(CONNECT_TIMEOUT));
    connector
}
