//! The loopback address to which the browser brings the authorization server's answer.

use std::collections::HashMap;
use std::net::Ipv4Addr;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::{TcpListener, TcpStream};
use tokio::task::JoinSet;
use tokio::time::timeout;

use crate::log::LogError;
use crate::text::display::one_line;

const PATH: &str = "/callback";
const REQUEST_TIMEOUT: Duration = Duration::from_secs(30);
/// The limit is generous because browsers send every cookie of `localhost` along.
const MAX_REQUEST_BYTES: u64 = 256 << 10;

type Query = HashMap<String, String>;

pub struct Callback {
    pub address: String,
    listener: TcpListener,
}

pub struct Grant {
    pub code: String,
    /// The issuer that the authorization server claims to be (RFC 9207).
    pub issuer: Option<String>,
}

impl Callback {
    pub async fn listen(fixed_port: Option<u16>) -> Result<Self> {
        let wanted = fixed_port.unwrap_or(0);
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, wanted))
            .await
            .with_context(|| format!("cannot listen on port {wanted} for the browser's answer"))?;
        // A client with a fixed port was registered with `localhost`, as Claude Code spells the
        // address.
        let host = if fixed_port.is_some() { "localhost" } else { "127.0.0.1" };
        let address = format!("http://{host}:{}{PATH}", listener.local_addr()?.port());
        Ok(Self { address, listener })
    }

    /// Waits for the request that carries `state`. Any other is turned away.
    pub async fn grant(self, state: &str) -> Result<Grant> {
        // Serve connections concurrently, because browsers open some that they never use.
        let mut visits = JoinSet::new();
        let mut query = loop {
            tokio::select! {
                accepted = self.listener.accept() => {
                    let visit = serve(accepted?.0, state.to_owned());
                    visits.spawn(timeout(REQUEST_TIMEOUT, visit));
                }
                Some(served) = visits.join_next() => {
                    if let Ok(Ok(Some(query))) = served {
                        break query;
                    }
                }
            }
        };
        if let Some(error) = query.get("error") {
            let detail = query.get("error_description").map_or("", String::as_str);
            bail!("the server answered {}", one_line(format!("{error} {detail}").trim(), 300));
        }
        let code = query.remove("code").context("the browser's answer holds no code")?;
        Ok(Grant { code, issuer: query.remove("iss") })
    }
}

async fn serve(mut socket: TcpStream, state: String) -> Option<Query> {
    let query = read_query(&mut socket).await.filter(|query| query.get("state") == Some(&state));
    let (status, text) = match query {
        Some(_) => ("200 OK", "bufmate has the answer. You can close this page.\n"),
        None => ("400 Bad Request", "This is not the sign-in that bufmate is waiting for.\n"),
    };
    let response = format!(
        "HTTP/1.1 {status}\r\nContent-Type: text/plain\r\nContent-Length: {}\r\n\
         Connection: close\r\n\r\n{text}",
        text.len()
    );
    socket.write_all(response.as_bytes()).await.or_log("cannot answer the browser");
    query
}

async fn read_query(socket: &mut TcpStream) -> Option<Query> {
    let mut lines = BufReader::new(socket.take(MAX_REQUEST_BYTES)).lines();
    let request = lines.next_line().await.ok()??;
    // Closing a socket with unread headers resets it, and the browser would show an error.
    while lines.next_line().await.is_ok_and(|line| line.is_some_and(|line| !line.is_empty())) {}
    let target = request.strip_prefix("GET ")?.split(' ').next()?;
    let query = target.strip_prefix(PATH)?.strip_prefix('?')?;
    Some(url::form_urlencoded::parse(query.as_bytes()).into_owned().collect())
}
