//! What the sandbox asks about a command's connections, and what it reports of them.

use std::net::{IpAddr, SocketAddr};
use std::path::PathBuf;

use anyhow::{Context, Result};
use async_trait::async_trait;
use url::Host;

/// Judges the connections of one command.
#[async_trait]
pub trait NetworkGate: Send + Sync {
    /// May wait for the user. The gate tells the model of a refusal, and the error tells the program.
    async fn judge(&self, endpoint: &Endpoint) -> Result<Approved>;

    /// Whether a rule allows it, so that nobody would be asked.
    fn allows(&self, endpoint: &Endpoint) -> bool;

    fn report(&self, event: SocketEvent);
}

/// A connection that may be made.
#[derive(Clone)]
pub struct Approved {
    /// The addresses that were judged. There are none if the name does not resolve on this machine.
    pub addresses: Vec<SocketAddr>,
    /// Only a connection to a public host goes through the user's own proxy.
    pub is_public: bool,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum SocketEvent {
    /// The gate has refused a connection.
    Refused,
    /// The connection was allowed, and failed for this reason.
    Unreachable(Endpoint, String),
    /// A Unix socket that no sandboxed command listens on was refused.
    UsersSocket(PathBuf),
    /// A kind of socket was refused whose peers the sandbox cannot judge.
    Datagram,
    /// A process could not be looked into, so its call was refused.
    OutOfReach,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Endpoint {
    pub host: Host,
    pub port: u16,
}

impl Endpoint {
    /// `host` is a name or an address, which may stand in brackets.
    pub fn new(host: &str, port: u16) -> Result<Self> {
        if let Ok(address) = host.trim_matches(['[', ']']).parse::<IpAddr>() {
            return Ok(SocketAddr::new(address, port).into());
        }
        // A name becomes part of a rule, in which other characters have a meaning.
        let is_plain = |c: char| c.is_alphanumeric() || "-_.".contains(c);
        let parsed = Host::parse(host.trim_end_matches('.')).ok();
        let host = parsed.filter(|_| host.chars().all(is_plain)).context("it names no host")?;
        Ok(Self { host, port })
    }

    /// The address, if no lookup is needed to know it.
    pub fn literal(&self) -> Option<SocketAddr> {
        let address: IpAddr = match &self.host {
            Host::Ipv4(address) => (*address).into(),
            Host::Ipv6(address) => (*address).into(),
            Host::Domain(name) => (name == "localhost").then_some([127, 0, 0, 1])?.into(),
        };
        Some(SocketAddr::new(address, self.port))
    }
}

impl From<SocketAddr> for Endpoint {
    fn from(address: SocketAddr) -> Self {
        let host = match address.ip().to_canonical() {
            IpAddr::V4(address) => Host::Ipv4(address),
            IpAddr::V6(address) => Host::Ipv6(address),
        };
        Self { host, port: address.port() }
    }
}

impl std::fmt::Display for Endpoint {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(f, "{}:{}", self.host, self.port)
    }
}
