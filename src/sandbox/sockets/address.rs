//! The address that a command has passed to a system call.

use std::ffi::OsStr;
use std::io;
use std::net::SocketAddr;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

use rustix::io::Errno;
use rustix::net::SocketAddrAny;
use rustix::net::addr::SocketAddrStorage;

use super::system_call::SystemCall;

const FAMILY_BYTES: usize = size_of::<libc::sa_family_t>();

pub enum Address {
    Internet(SocketAddr),
    Path(PathBuf),
    /// A Unix socket that has a name, and no file.
    Abstract(Vec<u8>),
    /// Netlink, or the empty address that ends a connection.
    Other,
}

/// Copies the address whose pointer and length are the call's arguments `at` and `at + 1`.
pub fn read(call: &SystemCall, at: usize) -> io::Result<SocketAddrAny> {
    let length = call.integer(at + 1) as usize;
    if !(FAMILY_BYTES..=size_of::<SocketAddrStorage>()).contains(&length) {
        return Err(Errno::INVAL.into());
    }
    let bytes = call.read(call.argument(at), length)?;
    // SAFETY: it copies `length` bytes, which hold at least a family and fit the storage.
    Ok(unsafe { SocketAddrAny::read(bytes.as_ptr().cast(), length as u32) })
}

impl Address {
    /// An address that is too short for its family is an error, so that it never passes as `Other`.
    pub fn of(address: &SocketAddrAny) -> io::Result<Self> {
        // SAFETY: that many bytes of it are initialised.
        let bytes = unsafe {
            std::slice::from_raw_parts(address.as_ptr().cast::<u8>(), address.addr_len() as usize)
        };
        let internet = |length: usize| match bytes.len() >= length {
            true => Ok(Self::Internet(address.clone().try_into()?)),
            false => Err(Errno::INVAL.into()),
        };
        match (i32::from(address.address_family().as_raw()), &bytes[FAMILY_BYTES..]) {
            (libc::AF_INET, _) => internet(size_of::<libc::sockaddr_in>()),
            (libc::AF_INET6, _) => internet(size_of::<libc::sockaddr_in6>()),
            (libc::AF_UNIX, [0, name @ ..]) => Ok(Self::Abstract(name.to_vec())),
            (libc::AF_UNIX, path) => {
                let path = path.split(|byte| *byte == 0).next().unwrap_or_default();
                Ok(Self::Path(OsStr::from_bytes(path).into()))
            }
            (libc::AF_UNSPEC | libc::AF_NETLINK, _) => Ok(Self::Other),
            _ => Err(Errno::AFNOSUPPORT.into()),
        }
    }
}
