//! Follows redirects by hand, so that every hop and every address is judged before it is reached.

use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail, ensure};
use reqwest::Response;
use tokio::time::Instant;
use url::{Host, Url};

use crate::http;
use crate::log::LogError;
use crate::permissions::{Caller, Rules};
use crate::policy::Action;
use crate::policy::address::{Class, classify};
use crate::sandbox::{Loopback, machines_ports};
use crate::tools::ToolContext;

const MAX_BYTES: usize = 2_000_000;
const MAX_PDF_BYTES: usize = 20_000_000;
const MAX_ERROR_BYTES: usize = 2000;
const MAX_REDIRECTS: usize = 10;

pub struct Download {
    pub url: Url,
    pub content_type: String,
    pub bytes: Vec<u8>,
    pub is_cut: bool,
}

pub fn parse(text: &str) -> Result<Url> {
    let url = Url::parse(text.trim())
        .with_context(|| format!("`{text}` is not a full http or https address"))?;
    ensure!(
        matches!(url.scheme(), "http" | "https"),
        "only http and https can be fetched, not {}:",
        url.scheme()
    );
    Ok(url)
}

fn host_name(url: &Url) -> &str {
    url.host_str().unwrap_or_default().trim_end_matches('.')
}

fn private(url: &Url, class: Class) -> Action {
    let host = format!("{}:{}", host_name(url), url.port_or_known_default().unwrap_or(0));
    Action::Private { url: url.to_string(), host, class }
}

/// The action to judge before the DNS lookup, which would itself send the name out.
pub fn action_for(url: &Url) -> Action {
    let literal = match url.host() {
        Some(Host::Ipv4(address)) => Some(IpAddr::V4(address)),
        Some(Host::Ipv6(address)) => Some(IpAddr::V6(address)),
        _ => (host_name(url) == "localhost").then_some(Ipv4Addr::LOCALHOST.into()),
    };
    match literal.map(classify) {
        Some(class) if class != Class::Public => private(url, class),
        _ => {
            let port = url.port().map(|port| format!(":{port}")).unwrap_or_default();
            Action::Fetch { url: url.to_string(), host: format!("{}{port}", host_name(url)) }
        }
    }
}

/// The chat's loopback and the port, if `url` names a server that a sandboxed command runs there.
pub fn sandbox_server<'a>(url: &Url, rules: &'a Rules) -> Option<(&'a Loopback, u16)> {
    let is_loopback = matches!(action_for(url), Action::Private { class: Class::Loopback, .. });
    let (loopback, port) = (rules.shared_sandbox.loopback()?, url.port_or_known_default()?);
    (is_loopback && loopback.ports().contains(&port)).then_some((loopback, port))
}

/// Like `action_for`, but a server in the chat's sandbox needs no approval, since `curl` could
/// reach it too.
pub fn action_in_chat(url: &Url, rules: &Rules) -> Action {
    match action_for(url) {
        Action::Private { url: address, host, .. } if sandbox_server(url, rules).is_some() => {
            Action::Inside { url: address, host }
        }
        action => action,
    }
}

/// Fails if nothing listens on a loopback port. Asking the user about a server that the chat has
/// not started yet, or has stopped, would mislead them.
pub fn ensure_served(url: &Url, rules: &Rules) -> Result<()> {
    let is_outside =
        matches!(action_in_chat(url, rules), Action::Private { class: Class::Loopback, .. });
    let port = url.port_or_known_default().unwrap_or(0);
    ensure!(
        !is_outside
            || rules.shared_sandbox.loopback().is_none()
            || machines_ports().contains(&port),
        "nothing listens on port {port}, in the sandbox or outside it"
    );
    Ok(())
}

/// The time that the network may take. Waiting for the user does not count.
struct TimeBudget {
    whole: Duration,
    used: Duration,
}

impl TimeBudget {
    async fn spend<T>(&mut self, work: impl Future<Output = T>) -> Result<T> {
        let start = Instant::now();
        let result = tokio::time::timeout(self.whole.saturating_sub(self.used), work).await;
        self.used += start.elapsed();
        result.map_err(|_| anyhow!("the fetch timed out after {} s", self.whole.as_secs_f64()))
    }
}

/// Downloads `url`. `permitted` is the action that has been judged already.
pub async fn get(mut url: Url, permitted: &Action, context: &ToolContext) -> Result<Download> {
    let mut time =
        TimeBudget { whole: context.rules().settings.fetch_timeout, used: Duration::ZERO };
    let mut origin = (!matches!(permitted, Action::Free)).then(|| url.origin());
    let (rules, mut action) = (context.rules(), permitted.clone());
    let mut client = None;
    for _ in 0..=MAX_REDIRECTS {
        if origin.replace(url.origin()) != Some(url.origin()) {
            action = action_in_chat(&url, &rules);
            context
                .caller
                .permit(&action)
                .await
                .with_context(|| format!("it redirects to {url}"))?;
            client = None;
        }
        let client = match &mut client {
            Some(client) => client,
            empty if matches!(action, Action::Inside { .. }) => {
                let (loopback, port) =
                    sandbox_server(&url, &rules).context("its server has stopped")?;
                let socket = loopback.unix_socket(port, rules.shared_sandbox.temp_dir.folder())?;
                empty.insert(http::client_for(url.as_str()).no_proxy().unix_socket(socket).build()?)
            }
            empty => {
                let addresses = time.spend(look_up(&url)).await?;
                empty.insert(pinned_client(&url, addresses, context).await?)
            }
        };
        let request =
            client.get(url.clone()).header("accept", "text/markdown, text/html;q=0.9, */*;q=0.8");
        let response = time.spend(request.send()).await?.map_err(|error| {
            anyhow!("cannot reach {}: {}", host_name(&url), http::cause(&error))
        })?;
        if let Some(location) =
            header(&response, "location").filter(|_| response.status().is_redirection())
        {
            url =
                parse(url.join(&location).context("it redirects to an invalid address")?.as_str())?;
            continue;
        }
        if !response.status().is_success() {
            return Err(time.spend(status_error(&url, response)).await?);
        }
        let content_type = header(&response, "content-type").unwrap_or_default().to_lowercase();
        let may_be_pdf =
            content_type.contains("pdf") || url.path().to_lowercase().ends_with(".pdf");
        let limit = if may_be_pdf { MAX_PDF_BYTES } else { MAX_BYTES };
        let (bytes, is_cut) =
            time.spend(http::body(response, limit)).await?.context("the download broke off")?;
        return Ok(Download { url, content_type, bytes, is_cut });
    }
    bail!("it redirects more than {MAX_REDIRECTS} times")
}

/// The error for a failed status, with the start of the response, which often names the cause.
async fn status_error(url: &Url, response: Response) -> anyhow::Error {
    let problem = match response.status().as_u16() {
        status @ (401 | 403) => {
            format!("refused access ({status}). It may need a login, or block automated clients.")
        }
        status @ (404 | 410) => format!("was not found ({status}). Check the address."),
        429 => "is limiting requests (429). Try again later.".to_owned(),
        _ => format!("answered {}.", response.status()),
    };
    let body = http::body(response, MAX_ERROR_BYTES).await.or_log("cannot read an error page");
    let said = body.and_then(|(bytes, _)| crate::text::charset::decode(&bytes)).unwrap_or_default();
    anyhow!("{}", format!("{url} {problem}\n{}", said.trim()).trim_end())
}

fn header(response: &Response, name: &str) -> Option<String> {
    response.headers().get(name).map(|value| String::from_utf8_lossy(value.as_bytes()).into_owned())
}

/// Resolves the host. The list is empty if the name does not resolve here, as behind some proxies.
pub async fn look_up(url: &Url) -> Vec<SocketAddr> {
    let host = url.host_str().unwrap_or_default().trim_matches(['[', ']']);
    tokio::net::lookup_host((host, url.port_or_known_default().unwrap_or(0)))
        .await
        .map(Iterator::collect)
        .unwrap_or_default()
}

/// Asks if a name that looked public leads somewhere private. Returns whether it does.
pub async fn permit_addresses(
    url: &Url,
    addresses: &[SocketAddr],
    caller: &Caller,
) -> Result<bool> {
    let class = addresses
        .iter()
        .map(|address| classify(address.ip()))
        .find(|class| *class != Class::Public);
    if let (Some(class), Action::Fetch { .. }) = (class, action_for(url)) {
        caller.permit(&private(url, class)).await?;
    }
    Ok(class.is_some())
}

/// A client that connects only to the addresses that were judged, whatever the name resolves to
/// later.
async fn pinned_client(
    url: &Url,
    addresses: Vec<SocketAddr>,
    context: &ToolContext,
) -> Result<reqwest::Client> {
    let is_private = permit_addresses(url, &addresses, &context.caller).await?;
    let builder = http::client_for(url.as_str())
        .resolve_to_addrs(url.host_str().unwrap_or_default(), &addresses);
    Ok(if is_private { builder.no_proxy() } else { builder }.build()?)
}
