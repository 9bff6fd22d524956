//! The network namespace that a chat's sandboxed commands share, and the ways into it.

use std::collections::{BTreeMap, BTreeSet};
use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr};
use std::path::{Path, PathBuf};
use std::process::Stdio;

use anyhow::{Context, Result};
use parking_lot::Mutex;
use tokio::io::{AsyncBufReadExt, AsyncRead, AsyncWrite, BufReader};
use tokio::net::{TcpListener, UnixListener};
use tokio::process::{Child, Command};
use tokio::task::JoinSet;

use crate::log::LogError;
use crate::os::process_tree::ProcessTree;
use crate::sandbox::namespaces::Namespaces;

const LISTENING: &str = "0A";

pub struct Loopback {
    namespaces: Namespaces,
    /// A shell that waits inside. Its `/proc` entry tells which ports are open there.
    keeper: (Child, ProcessTree, u32),
    forwarded_ports: Mutex<ForwardedPorts>,
}

#[derive(Default)]
struct ForwardedPorts {
    /// The machine's port for each that the user has opened.
    exposed: BTreeMap<u16, u16>,
    announced: BTreeSet<u16>,
    accepting: JoinSet<()>,
}

impl Loopback {
    /// `keeper` makes the namespace, prints its process id, and waits for its stdin to close.
    pub async fn start(mut keeper: Command) -> Result<Self> {
        keeper.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null());
        let (mut child, tree) = ProcessTree::spawn(&mut keeper)?;
        let mut printed = BufReader::new(child.stdout.take().context("no stdout")?).lines();
        let pid = printed.next_line().await?.context("its keeper did not start")?.parse()?;
        let namespaces = Namespaces::of(pid, &["user", "net"])?;
        Ok(Self { namespaces, keeper: (child, tree, pid), forwarded_ports: Mutex::default() })
    }

    pub fn namespaces(&self) -> &Namespaces {
        &self.namespaces
    }

    /// The ports on which something listens inside the sandbox.
    pub fn ports(&self) -> BTreeSet<u16> {
        ports_of(&self.keeper.2.to_string())
    }

    /// The ports that the user has not heard of yet.
    pub fn take_new_ports(&self) -> Vec<u16> {
        let (ports, mut forwarded_ports) = (self.ports(), self.forwarded_ports.lock());
        ports.into_iter().filter(|port| forwarded_ports.announced.insert(*port)).collect()
    }

    /// Joins a connected socket to `port` inside.
    pub async fn attach(
        &self,
        socket: impl AsyncRead + AsyncWrite + Unpin,
        port: u16,
    ) -> Result<()> {
        attach(self.namespaces.clone(), socket, port).await
    }

    /// A socket in `folder` that leads to `port` inside.
    pub fn unix_socket(&self, port: u16, folder: &Path) -> Result<PathBuf> {
        let (path, mut forwarded_ports) =
            (folder.join(format!("{port}.sock")), self.forwarded_ports.lock());
        if !path.exists() {
            let (listener, namespaces) = (UnixListener::bind(&path)?, self.namespaces.clone());
            forwarded_ports.accepting.spawn(async move {
                while let Some((socket, _)) = listener.accept().await.or_log("cannot accept") {
                    tokio::spawn(attach(namespaces.clone(), socket, port));
                }
            });
        }
        Ok(path)
    }

    /// Opens `port` on the machine's own loopback, or another if that is taken. Returns which.
    pub fn expose(&self, port: u16) -> Result<u16> {
        let mut forwarded_ports = self.forwarded_ports.lock();
        if let Some(outer) = forwarded_ports.exposed.get(&port) {
            return Ok(*outer);
        }
        let addresses = [port, 0].map(|port| SocketAddr::from((Ipv4Addr::LOCALHOST, port)));
        let listener = std::net::TcpListener::bind(&addresses[..])?;
        listener.set_nonblocking(true)?;
        let (listener, namespaces) = (TcpListener::from_std(listener)?, self.namespaces.clone());
        let outer = listener.local_addr()?.port();
        forwarded_ports.exposed.insert(port, outer);
        forwarded_ports.announced.insert(port);
        forwarded_ports.accepting.spawn(async move {
            while let Some((socket, _)) = listener.accept().await.or_log("cannot accept") {
                tokio::spawn(attach(namespaces.clone(), socket, port));
            }
        });
        Ok(outer)
    }
}

async fn attach(
    namespaces: Namespaces,
    mut outer: impl AsyncRead + AsyncWrite + Unpin,
    port: u16,
) -> Result<()> {
    let mut inner = match namespaces.connect((Ipv4Addr::LOCALHOST, port).into()).await {
        Err(_) => namespaces.connect((Ipv6Addr::LOCALHOST, port).into()).await?,
        connected => connected?,
    };
    inner.set_nodelay(true)?;
    Ok(tokio::io::copy_bidirectional(&mut outer, &mut inner).await.map(drop)?)
}

/// The ports on which something listens outside the sandbox.
pub fn machines_ports() -> BTreeSet<u16> {
    ports_of("self")
}

fn ports_of(process: &str) -> BTreeSet<u16> {
    let read = |table| std::fs::read_to_string(format!("/proc/{process}/net/{table}"));
    let port = |line: &str| match line.split_whitespace().collect::<Vec<_>>()[..] {
        [_, local, _, LISTENING, ..] => u16::from_str_radix(local.rsplit(':').next()?, 16).ok(),
        _ => None,
    };
    let tables = ["tcp", "tcp6"].map(|table| read(table).unwrap_or_default());
    tables.iter().flat_map(|table| table.lines().filter_map(port)).collect()
}
