//! HTTP clients, which honour the proxy variables and the system's certificates.

use anyhow::Result;
use futures::StreamExt;
use reqwest::{ClientBuilder, Response};

pub fn client_for(url: &str) -> ClientBuilder {
    let builder = reqwest::Client::builder()
        .user_agent(concat!("bufmate/", env!("CARGO_PKG_VERSION")))
        .connect_timeout(std::time::Duration::from_secs(20))
        // A redirect could send a key, or a fetch, to a host that the permission rules have not
        // checked.
        .redirect(reqwest::redirect::Policy::none());
    let builder = if is_local(url) { builder.no_proxy() } else { builder };
    let tls_proxy = || {
        ["http_proxy", "HTTP_PROXY", "all_proxy", "ALL_PROXY"]
            .iter()
            .any(|name| std::env::var(name).is_ok_and(|proxy| proxy.starts_with("https:")))
    };
    // Skip the system's certificates for plain HTTP, because loading them takes longer than all the
    // rest of start-up.
    if url.starts_with("http:") && !tls_proxy() { builder.tls_certs_only([]) } else { builder }
}

pub fn is_local(url: &str) -> bool {
    url::Url::parse(url).is_ok_and(|url| match url.host() {
        Some(url::Host::Domain(name)) => name == "localhost",
        Some(url::Host::Ipv4(address)) => address.is_loopback(),
        Some(url::Host::Ipv6(address)) => address.is_loopback(),
        None => false,
    })
}

/// An address for the log, without the login or the query that could hold a key.
pub fn without_credentials(url: &str) -> String {
    match url::Url::parse(url) {
        Ok(url) => url.origin().ascii_serialization() + url.path(),
        Err(error) => format!("[{error}]"),
    }
}

/// Up to `limit` decoded bytes of a body, and whether there were more.
pub async fn body(response: Response, limit: usize) -> Result<(Vec<u8>, bool)> {
    let mut bytes = Vec::new();
    let mut chunks = response.bytes_stream();
    while let Some(chunk) = chunks.next().await {
        bytes.extend(chunk?);
        if bytes.len() > limit {
            bytes.truncate(limit);
            return Ok((bytes, true));
        }
    }
    Ok((bytes, false))
}

/// The innermost cause, which is the one that says what happened.
pub fn cause(error: &(dyn std::error::Error + 'static)) -> String {
    std::iter::successors(Some(error), |error| error.source()).last().unwrap_or(error).to_string()
}
