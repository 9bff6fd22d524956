//! Namespaces that are held open, so that later children can enter them.

use std::fs::File;
use std::io;
use std::net::SocketAddr;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::fs::MetadataExt;
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::process::Command;
use std::sync::Arc;

use rustix::net::{AddressFamily, SocketType};
use tokio::net::{TcpSocket, TcpStream};

use super::descriptors;

#[derive(Clone, Default)]
pub struct Namespaces(Arc<[File]>);

impl Namespaces {
    /// Opens the namespaces of `kinds` in which process `pid` differs from this process. `user`
    /// must come first.
    pub fn of(pid: u32, kinds: &[&str]) -> io::Result<Self> {
        let mut files = Vec::new();
        for kind in kinds {
            let file = File::open(format!("/proc/{pid}/ns/{kind}"))?;
            if file.metadata()?.ino() != std::fs::metadata(format!("/proc/self/ns/{kind}"))?.ino() {
                files.push(file);
            }
        }
        Ok(Self(files.into()))
    }

    pub fn enter_with(&self, command: &mut Command) {
        let files = self.0.clone();
        // SAFETY: the child only makes system calls, on descriptors that the closure keeps open.
        unsafe { command.pre_exec(move || files.iter().try_for_each(enter)) };
    }

    pub async fn connect(&self, address: SocketAddr) -> io::Result<TcpStream> {
        self.tcp_socket(address).await?.connect(address).await
    }

    /// A new socket of the family of `address`, which belongs to their network wherever it is used.
    pub async fn tcp_socket(&self, address: SocketAddr) -> io::Result<TcpSocket> {
        let family = if address.is_ipv4() { AddressFamily::INET } else { AddressFamily::INET6 };
        let inside = self.clone();
        let socket =
            tokio::task::spawn_blocking(move || inside.socket_from_child(family)).await??;
        let socket = std::net::TcpStream::from(socket);
        socket.set_nonblocking(true)?;
        Ok(TcpSocket::from_std_stream(socket))
    }

    /// A process with threads cannot enter a user namespace, so a child makes the socket.
    fn socket_from_child(&self, family: AddressFamily) -> io::Result<OwnedFd> {
        let ((ours, theirs), mut child) = (UnixStream::pair()?, Command::new("/"));
        self.enter_with(&mut child);
        // SAFETY: the child only makes system calls, and ends before it would run a program.
        unsafe {
            child.pre_exec(move || {
                descriptors::send(
                    &theirs,
                    rustix::net::socket(family, SocketType::STREAM, None)?.as_fd(),
                )?;
                libc::_exit(0)
            });
        }
        child.status()?;
        descriptors::receive(&ours)
    }
}

#[cfg(linux_kernel)]
fn enter(namespace: &File) -> io::Result<()> {
    // SAFETY: `setns` takes plain integers.
    match unsafe { libc::setns(std::os::fd::AsRawFd::as_raw_fd(namespace), 0) } {
        0 => Ok(()),
        _ => Err(io::Error::last_os_error()),
    }
}

#[cfg(not(linux_kernel))]
fn enter(_: &File) -> io::Result<()> {
    Err(io::ErrorKind::Unsupported.into())
}
