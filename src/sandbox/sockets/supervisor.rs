//! Answers the socket calls of one command and of all that it starts.

use std::fs::File;
use std::io;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::os::fd::{AsFd, AsRawFd, FromRawFd, OwnedFd};
use std::os::unix::fs::{FileTypeExt, MetadataExt};
use std::path::Path;
use std::process::Command;
use std::sync::Arc;

use anyhow::Result;
use async_trait::async_trait;
use rustix::io::Errno;
use rustix::net::{AddressFamily, SocketAddrAny, SocketAddrUnix, SocketFlags, SocketType, sockopt};
use rustix::process::Signal;
use tokio::net::TcpStream;
use tokio::task::{JoinSet, spawn_blocking};
use tokio_util::sync::CancellationToken;

use super::address::{self, Address};
use super::filter::{self, TYPE_BITS};
use super::own_listeners::{Listening, OwnListeners};
use super::system_call::{Answer, Listener, SystemCall, path_of};
use crate::log::LogError;
use crate::sandbox::descriptors;

use crate::sandbox::namespaces::Namespaces;
use crate::sandbox::network::gate::{Endpoint, NetworkGate, SocketEvent};
use crate::sandbox::network::loopback::machines_ports;
use crate::sandbox::network::route::{Client, Refused, Route};
use crate::sandbox::network::{dial, proxy};
use crate::sandbox::spec::{Kind, Spec};

/// The C library tries these to look up users and hosts, and does without them.
const SYSTEM_LOOKUPS: &[&str] = &["nscd", "userdb", "sss", "resolve", "avahi-daemon", "winbindd"];

const ACCEPT_TIMEOUT: std::time::Duration = std::time::Duration::from_secs(30);

pub struct Supervisor {
    /// It also keeps the caches mounted while any of the command's processes uses them.
    pub spec: Spec,
    pub gate: Arc<dyn NetworkGate>,
    pub own_listeners: Arc<OwnListeners>,
    /// Where the command's sockets are. Empty for the machine's own network.
    pub network: Namespaces,
    /// Cancelled once the command's last process has ended.
    pub ended: CancellationToken,
}

impl Supervisor {
    /// Returns what to call once `command` has started.
    pub fn watch(self, command: &mut Command) -> Result<impl FnOnce() + Send + use<>> {
        let channel = filter::confine_supervised(command, &self.spec)?;
        Ok(move || {
            let listener = descriptors::receive(&channel).and_then(Listener::new);
            listener
                .or_log("cannot supervise a command")
                .map(|it| tokio::spawn(Arc::new(self).serve(it)));
        })
    }

    async fn serve(self: Arc<Self>, listener: Listener) {
        let (_end, mut calls) = (self.ended.clone().drop_guard(), JoinSet::new());
        while let Some(call) = listener.next().await {
            while calls.try_join_next().is_some() {}
            let supervisor = self.clone();
            calls.spawn(async move {
                let answer = supervisor.clone().answer(&call).await;
                if answer.is_err() && call.is_out_of_reach() {
                    supervisor.gate.report(SocketEvent::OutOfReach);
                }
                call.answer(answer);
            });
        }
    }

    async fn answer(self: Arc<Self>, call: &SystemCall) -> io::Result<Answer> {
        match call.number() {
            libc::SYS_connect => self.connect(call).await.map(|()| Answer::Return(0)),
            libc::SYS_listen => self.listen(call).map(|()| Answer::Return(0)),
            libc::SYS_socketpair => datagram_pair(call),
            libc::SYS_sendto => self.send_to(call),
            libc::SYS_ioctl => open_terminal(call),
            libc::SYS_socket => {
                self.gate.report(SocketEvent::Datagram);
                Err(Errno::PERM.into())
            }
            _ => Err(Errno::PERM.into()),
        }
    }

    async fn connect(self: Arc<Self>, call: &SystemCall) -> io::Result<()> {
        let (socket, given) = (call.descriptor()?, address::read(call, 1)?);
        match Address::of(&given)? {
            Address::Internet(to) if !self.spec.network && is_tcp(&socket)? => {
                self.connect_tcp(call, socket, to).await
            }
            Address::Path(path) => {
                // The sandbox hides some of the user's sockets, such as those in `/tmp`.
                let is_users = || {
                    path.is_absolute() && path.metadata().is_ok_and(|it| it.file_type().is_socket())
                };
                let file = call
                    .locate(&path)
                    .map_err(|error| if is_users() { self.refuse(&path) } else { error })?;
                if !file.metadata()?.file_type().is_socket() {
                    return Err(Errno::CONNREFUSED.into());
                }
                if !self
                    .as_own_file(&file)?
                    .is_some_and(|it| self.own_listeners.list().contains(&it))
                {
                    // A server inside may have bound it and not listen yet, or have left it behind.
                    let is_idle = self.as_own_file(&file)?.is_some() && !is_served_outside(&path);
                    return Err(if is_idle {
                        Errno::CONNREFUSED.into()
                    } else {
                        self.refuse(&path)
                    });
                }
                connect(socket, SocketAddrUnix::new(path_of(&file))?.into()).await
            }
            Address::Abstract(name)
                if !self
                    .own_listeners
                    .list()
                    .contains(&Listening::Abstract(name.clone(), network_of(&socket))) =>
            {
                Err(Errno::CONNREFUSED.into())
            }
            _ => connect(socket, given).await,
        }
    }

    async fn connect_tcp(
        self: Arc<Self>,
        call: &SystemCall,
        socket: OwnedFd,
        to: SocketAddr,
    ) -> io::Result<()> {
        let wanted = SocketAddr::new(as_destination(to.ip()), to.port());
        let (is_local, own) = (wanted.ip().is_loopback(), self.own_listeners.list());
        let network = network_of(&socket);
        if is_local && own.iter().any(|it| it.takes(wanted, network)) {
            return connect(socket, to.into()).await;
        }
        // Some programs call again to learn how the first call went.
        if rustix::net::getpeername(&socket).is_ok() {
            return connect(socket, to.into()).await;
        }
        let client = Arc::new(Process { handle: call.process()?.into(), supervisor: self.clone() });
        let route = Route { gate: self.gate.clone(), client };
        if wanted == proxy::ADDRESS {
            let ended = self.ended.clone();
            let serve = |client| ended.run_until_cancelled_owned(proxy::serve(client, route));
            return self.take_over(socket, to, serve).await;
        }
        // `localhost` has two addresses, and a server inside may have only the other one.
        let is_users = || self.gate.allows(&wanted.into()) || machines_ports().contains(&to.port());
        if is_local && (has_port(&own, to.port()) || !is_users()) {
            return Err(Errno::CONNREFUSED.into());
        }
        let server = route.connect(&wanted.into()).await.map_err(|error| {
            // Programs try a refused connection again and again, and give up on a forbidden one.
            if error.is::<Refused>() { Errno::PERM } else { Errno::CONNREFUSED }
        })?;
        self.take_over(socket, to, |client| dial::join(client, server)).await
    }

    /// Connects the command's socket to bufmate, in place of `to`, and has `serve` use the other end.
    async fn take_over<F: Future<Output: Send> + Send + 'static>(
        self: Arc<Self>,
        socket: OwnedFd,
        to: SocketAddr,
        serve: impl FnOnce(TcpStream) -> F + Send + 'static,
    ) -> io::Result<()> {
        let is_ipv4 = to.ip().to_canonical().is_ipv4();
        let local = SocketAddr::new(
            if is_ipv4 { Ipv4Addr::LOCALHOST.into() } else { Ipv6Addr::LOCALHOST.into() },
            0,
        );
        let listener = self.network.tcp_socket(local).await?;
        listener.bind(local)?;
        let listener = listener.listen(8)?;
        let mut address = listener.local_addr()?;
        if is_ipv4 && to.is_ipv6() {
            address.set_ip(Ipv4Addr::LOCALHOST.to_ipv6_mapped().into());
        }
        let connected = connect(socket.try_clone()?, address.into()).await;
        if connected.as_ref().is_err_and(|error| error.raw_os_error() != Some(libc::EINPROGRESS)) {
            return connected;
        }
        let port = SocketAddr::try_from(rustix::net::getsockname(&socket)?)?.port();
        tokio::spawn(async move {
            // Without a network of its own, any program on the machine could connect first.
            while let Ok(Ok((client, from))) =
                tokio::time::timeout(ACCEPT_TIMEOUT, listener.accept()).await
            {
                if from.port() == port {
                    drop(listener);
                    return drop(serve(client).await);
                }
            }
        });
        connected
    }

    fn listen(&self, call: &SystemCall) -> io::Result<()> {
        let socket = call.descriptor()?;
        if self.spec.kind == Kind::Landlock && !self.spec.network && is_tcp(&socket)? {
            keep_to_loopback(&socket)?;
        }
        rustix::net::listen(&socket, call.integer(1))?;
        let listening = match Address::of(&rustix::net::getsockname(&socket)?)? {
            Address::Internet(address) => Some(Listening::Tcp {
                address,
                is_dual_stack: address.is_ipv6() && !sockopt::ipv6_v6only(&socket)?,
                network: network_of(&socket),
            }),
            Address::Path(path) => {
                call.locate(&path).and_then(|it| self.as_own_file(&it)).ok().flatten()
            }
            Address::Abstract(name) => Some(Listening::Abstract(name, network_of(&socket))),
            Address::Other => None,
        };
        listening.map_or(Ok(()), |listening| self.own_listeners.add(socket.as_fd(), listening))
    }

    /// `None` for a file where commands cannot write, to which one may have made a link.
    fn as_own_file(&self, file: &File) -> io::Result<Option<Listening>> {
        let is_writable = match self.spec.kind {
            Kind::Bwrap => {
                !rustix::fs::fstatvfs(file)?.f_flag.contains(rustix::fs::StatVfsMountFlags::RDONLY)
            }
            _ => {
                let real = path_of(file).read_link()?;
                self.spec.writable.iter().any(|folder| real.starts_with(folder))
            }
        };
        let found = file.metadata()?;
        Ok(is_writable.then(|| Listening::File(found.dev(), found.ino())))
    }

    fn refuse(&self, path: &Path) -> io::Error {
        if !path.iter().any(|name| SYSTEM_LOOKUPS.iter().any(|lookup| name == *lookup)) {
            self.gate.report(SocketEvent::UsersSocket(path.to_owned()));
        }
        Errno::PERM.into()
    }

    /// No Unix socket inside can send to an address, so this only turns silence into an error.
    fn send_to(&self, call: &SystemCall) -> io::Result<Answer> {
        if self.spec.kind == Kind::Landlock
            && !self.spec.network
            && call.integer(3) & libc::MSG_FASTOPEN != 0
        {
            return Err(Errno::OPNOTSUPP.into());
        }
        match address::read(call, 4).and_then(|address| Address::of(&address)) {
            Ok(Address::Path(path)) => self.gate.report(SocketEvent::UsersSocket(path)),
            Ok(Address::Abstract(_)) => self.gate.report(SocketEvent::Datagram),
            _ => return Ok(Answer::Continue),
        }
        Err(Errno::PERM.into())
    }
}

struct Process {
    handle: Arc<OwnedFd>,
    supervisor: Arc<Supervisor>,
}

#[async_trait]
impl Client for Process {
    fn pause(&self) -> Box<dyn Send> {
        struct Paused(Arc<OwnedFd>);
        impl Drop for Paused {
            fn drop(&mut self) {
                _ = rustix::process::pidfd_send_signal(&self.0, Signal::CONT);
            }
        }
        // Either signal fails only if the process has ended.
        _ = rustix::process::pidfd_send_signal(&self.handle, Signal::STOP);
        Box::new(Paused(self.handle.clone()))
    }

    async fn connect_inside(&self, endpoint: &Endpoint) -> Option<io::Result<TcpStream>> {
        let Supervisor { own_listeners, network, .. } = &*self.supervisor;
        let (wanted, own) = (
            endpoint.literal().filter(|it| as_destination(it.ip()).is_loopback())?,
            own_listeners.list(),
        );
        if !has_port(&own, wanted.port()) {
            return None;
        }
        let connect = async {
            for address in [as_destination(wanted.ip()), Ipv6Addr::LOCALHOST.into()] {
                let address = SocketAddr::new(address, wanted.port());
                let socket = network.tcp_socket(address).await?;
                if own.iter().any(|it| it.takes(address, network_of(&socket))) {
                    return socket.connect(address).await;
                }
            }
            Err(Errno::CONNREFUSED.into())
        };
        Some(connect.await)
    }
}

/// The socket is the command's own, so this waits only if the command's call would have.
async fn connect(socket: OwnedFd, address: SocketAddrAny) -> io::Result<()> {
    Ok(spawn_blocking(move || rustix::net::connect(socket, &address)).await??)
}

/// A connection to the unspecified address goes to this machine.
fn as_destination(address: IpAddr) -> IpAddr {
    match address.to_canonical() {
        IpAddr::V4(Ipv4Addr::UNSPECIFIED) => Ipv4Addr::LOCALHOST.into(),
        IpAddr::V6(Ipv6Addr::UNSPECIFIED) => Ipv6Addr::LOCALHOST.into(),
        other => other,
    }
}

fn has_port(own: &[Listening], port: u16) -> bool {
    own.iter().any(|it| matches!(it, Listening::Tcp { address, .. } if address.port() == port))
}

fn is_tcp(socket: &OwnedFd) -> io::Result<bool> {
    Ok([AddressFamily::INET, AddressFamily::INET6].contains(&sockopt::socket_domain(socket)?)
        && sockopt::socket_type(socket)? == SocketType::STREAM)
}

fn is_served_outside(path: &Path) -> bool {
    let table = std::fs::read_to_string("/proc/self/net/unix").unwrap_or_default();
    table
        .lines()
        .filter_map(|line| line.splitn(8, ' ').last())
        .any(|name| Path::new(name).ends_with(path))
}

/// Identifies the network namespace of a socket. It is 0 before Linux 5.14, which has no Landlock 3
/// either, and under bubblewrap no socket is in the user's network.
fn network_of(socket: &impl AsRawFd) -> u64 {
    let (mut cookie, mut length) = (0u64, size_of::<u64>() as libc::socklen_t);
    // SAFETY: `cookie` has room for the `length` bytes that are asked for.
    unsafe {
        libc::getsockopt(
            socket.as_raw_fd(),
            libc::SOL_SOCKET,
            libc::SO_NETNS_COOKIE,
            (&raw mut cookie).cast(),
            &mut length,
        )
    };
    cookie
}

/// A server that listens on every address would otherwise be open to other machines.
fn keep_to_loopback(socket: &OwnedFd) -> io::Result<()> {
    const LOOPBACK_INDEX: libc::c_int = 1;
    if sockopt::socket_acceptconn(socket)? {
        return Ok(());
    }
    let (index, length) = (LOOPBACK_INDEX, size_of::<libc::c_int>() as libc::socklen_t);
    // SAFETY: `index` has the `length` bytes that are read.
    match unsafe {
        libc::setsockopt(
            socket.as_raw_fd(),
            libc::SOL_SOCKET,
            libc::SO_BINDTOIFINDEX,
            (&raw const index).cast(),
            length,
        )
    } {
        0 => Ok(()),
        _ => Err(io::Error::last_os_error()),
    }
}

/// Gives the command a pair that keeps the boundaries of messages too, and cannot reach a third socket.
fn datagram_pair(call: &SystemCall) -> io::Result<Answer> {
    if (call.integer(0), call.integer(1) & TYPE_BITS) != (libc::AF_UNIX, libc::SOCK_DGRAM) {
        return Err(Errno::OPNOTSUPP.into());
    }
    let wanted = SocketFlags::from_bits_retain((call.integer(1) & !TYPE_BITS) as u32);
    let (a, b) = rustix::net::socketpair(
        AddressFamily::UNIX,
        SocketType::SEQPACKET,
        wanted | SocketFlags::CLOEXEC,
        None,
    )?;
    let give = |end: OwnedFd| {
        call.give(end.as_fd(), wanted.contains(SocketFlags::CLOEXEC)).map(i32::to_ne_bytes)
    };
    call.write(call.argument(3), &[give(a)?, give(b)?].concat())?;
    Ok(Answer::Return(0))
}

/// Opens the other end of a terminal that the command has made. Landlock could only grant every
/// terminal in `/dev/pts`, with the user's among them.
fn open_terminal(call: &SystemCall) -> io::Result<Answer> {
    let (master, flags) = (call.descriptor()?, call.integer(2));
    // SAFETY: this request takes plain flags, and returns a new descriptor.
    let peer = match unsafe {
        libc::ioctl(master.as_raw_fd(), libc::TIOCGPTPEER, flags | libc::O_NOCTTY | libc::O_CLOEXEC)
    } {
        ..0 => return Err(io::Error::last_os_error()),
        // SAFETY: nothing else owns it.
        peer => unsafe { OwnedFd::from_raw_fd(peer) },
    };
    Ok(Answer::Return(call.give(peer.as_fd(), flags & libc::O_CLOEXEC != 0)?.into()))
}
