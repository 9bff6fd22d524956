//! Namespaces that are held open, so that later children can enter them.

use std::fs::File;
use std::io;
use std::os::unix::fs::MetadataExt;
use std::os::unix::process::CommandExt;
use std::process::Command;
use std::sync::Arc;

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
