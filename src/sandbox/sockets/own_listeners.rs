//! The sockets on which a chat's sandboxed commands listen.

use std::collections::HashMap;
use std::io;
use std::net::{IpAddr, SocketAddr};
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd};

use parking_lot::Mutex;
use rustix::event::epoll;

#[derive(Clone, PartialEq)]
pub(super) enum Listening {
    Tcp {
        address: SocketAddr,
        /// An IPv6 socket on every address that takes IPv4 too.
        is_dual_stack: bool,
        /// A command could make a network of its own, and listen there on the port of a user's server.
        network: u64,
    },
    /// The device and inode of a Unix socket's file.
    File(u64, u64),
    /// The name and the network of a Unix socket that has no file.
    Abstract(Vec<u8>, u64),
}

impl Listening {
    /// Whether a connection to the loopback address `to`, made in `from_network`, arrives here.
    pub fn takes(&self, to: SocketAddr, from_network: u64) -> bool {
        let Self::Tcp { address, is_dual_stack, network } = *self else { return false };
        let (own, wanted): (IpAddr, _) = (address.ip().to_canonical(), to.ip().to_canonical());
        let is_on_all =
            own.is_unspecified() && (is_dual_stack || own.is_ipv4() == wanted.is_ipv4());
        (address.port(), network) == (to.port(), from_network) && (own == wanted || is_on_all)
    }
}

/// Holding a socket would keep its port open. An epoll instance instead lists a socket for exactly
/// as long as some process has it.
#[derive(Default)]
pub struct OwnListeners(Mutex<Option<(OwnedFd, HashMap<u64, Listening>)>>);

impl OwnListeners {
    pub(super) fn add(&self, socket: BorrowedFd, listening: Listening) -> io::Result<()> {
        let mut slot = self.0.lock();
        let (instance, by_inode) = match &mut *slot {
            Some(state) => state,
            none => none.insert((epoll::create(epoll::CreateFlags::CLOEXEC)?, HashMap::new())),
        };
        let inode = rustix::fs::fstat(socket)?.st_ino;
        if by_inode.insert(inode, listening).is_none() {
            epoll::add(
                instance.as_fd(),
                socket,
                epoll::EventData::new_u64(inode),
                epoll::EventFlags::empty(),
            )?;
        }
        Ok(())
    }

    /// Those that are still open.
    pub(super) fn list(&self) -> Vec<Listening> {
        let Some((instance, by_inode)) = &mut *self.0.lock() else { return Vec::new() };
        let Ok(entries) =
            std::fs::read_to_string(format!("/proc/self/fdinfo/{}", instance.as_raw_fd()))
        else {
            return Vec::new();
        };
        let inode = |line: &str| {
            u64::from_str_radix(line.split_once("data:")?.1.split_whitespace().next()?, 16).ok()
        };
        let open: Vec<u64> = entries.lines().filter_map(inode).collect();
        by_inode.retain(|inode, _| open.contains(inode));
        by_inode.values().cloned().collect()
    }
}
