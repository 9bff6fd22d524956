//! A system call that waits for bufmate's answer, and the ways into the process that made it.

use std::fs::File;
use std::io;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use rustix::event::{PollFd, PollFlags, Timespec};
use rustix::fs::{Mode, OFlags, ResolveFlags};
use rustix::process::{Pid, PidfdFlags, PidfdGetfdFlags};
use tokio::io::Interest;
use tokio::io::unix::AsyncFd;

/// Receives the calls of every process beneath one filter.
pub struct Listener(AsyncFd<Arc<OwnedFd>>);

pub enum Answer {
    Return(i64),
    /// The kernel makes the call, with arguments that may have changed since. It must be safe with any.
    Continue,
}

pub struct SystemCall {
    listener: Arc<OwnedFd>,
    notification: libc::seccomp_notif,
}

impl Listener {
    pub fn new(listener: OwnedFd) -> io::Result<Self> {
        // SAFETY: the `Arc` keeps the same descriptor open for as long as it is registered.
        Ok(Self(unsafe {
            AsyncFd::register_with_interest(Arc::new(listener), Interest::READABLE)
        }?))
    }

    /// `None` once the last of the processes has ended.
    pub async fn next(&self) -> Option<SystemCall> {
        loop {
            let mut ready = self.0.readable().await.ok()?;
            // Receiving blocks if no call waits, whatever the descriptor's flags say.
            let mut polled = [PollFd::new(self.0.get_ref(), PollFlags::IN)];
            rustix::io::retry_on_intr(|| {
                rustix::event::poll(&mut polled, Some(&Timespec::default()))
            })
            .ok()?;
            if polled[0].revents().contains(PollFlags::IN) {
                // SAFETY: all zeros is a valid notification, and the one that the kernel demands.
                let mut notification: libc::seccomp_notif = unsafe { std::mem::zeroed() };
                let listener = self.0.get_ref().clone();
                if control(&listener, libc::SECCOMP_IOCTL_NOTIF_RECV, &mut notification).is_ok() {
                    return Some(SystemCall { listener, notification });
                }
            } else if polled[0].revents().contains(PollFlags::HUP) {
                return None;
            } else {
                ready.clear_ready();
            }
        }
    }
}

impl SystemCall {
    pub fn number(&self) -> i64 {
        self.notification.data.nr.into()
    }

    pub fn argument(&self, at: usize) -> u64 {
        self.notification.data.args[at]
    }

    pub fn integer(&self, at: usize) -> i32 {
        self.argument(at) as i32
    }

    /// A handle of the calling process.
    pub fn process(&self) -> io::Result<OwnedFd> {
        let status = std::fs::read(self.in_proc("status"))?;
        let status = String::from_utf8_lossy(&status);
        let id = status.lines().find_map(|line| line.strip_prefix("Tgid:")?.trim().parse().ok());
        let id = id.and_then(Pid::from_raw).ok_or(io::ErrorKind::NotFound)?;
        self.if_still_waiting(rustix::process::pidfd_open(id, PidfdFlags::empty())?)
    }

    /// The open file that the call's first argument names.
    pub fn descriptor(&self) -> io::Result<OwnedFd> {
        Ok(rustix::process::pidfd_getfd(
            self.process()?,
            self.integer(0),
            PidfdGetfdFlags::empty(),
        )?)
    }

    /// Whether the kernel keeps bufmate from the process, as Yama does once its parent has ended.
    pub fn is_out_of_reach(&self) -> bool {
        File::open(self.in_proc("mem"))
            .is_err_and(|error| error.kind() == io::ErrorKind::PermissionDenied)
    }

    pub fn read(&self, address: u64, length: usize) -> io::Result<Vec<u8>> {
        let (memory, mut bytes) = (File::open(self.in_proc("mem"))?, vec![0; length]);
        memory.read_exact_at(&mut bytes, address).map_err(|_| rustix::io::Errno::FAULT)?;
        self.if_still_waiting(bytes)
    }

    pub fn write(&self, address: u64, bytes: &[u8]) -> io::Result<()> {
        let memory =
            self.if_still_waiting(File::options().write(true).open(self.in_proc("mem"))?)?;
        memory.write_all_at(bytes, address)
    }

    /// Finds `path` as the calling process would, without opening it for reading or writing.
    pub fn locate(&self, path: &Path) -> io::Result<File> {
        let absolute = match path.is_absolute() {
            true => path.to_owned(),
            false => self.in_proc("cwd").read_link()?.join(path),
        };
        let flags = OFlags::PATH | OFlags::CLOEXEC;
        let root = rustix::fs::open(self.in_proc("root"), flags, Mode::empty())?;
        Ok(rustix::fs::openat2(root, absolute, flags, Mode::empty(), ResolveFlags::IN_ROOT)?.into())
    }

    /// Opens `file` in the calling process too, and returns its number there.
    pub fn give(&self, file: BorrowedFd, closes_on_exec: bool) -> io::Result<i32> {
        let mut request = libc::seccomp_notif_addfd {
            id: self.notification.id,
            flags: 0,
            srcfd: file.as_raw_fd() as u32,
            newfd: 0,
            newfd_flags: if closes_on_exec { libc::O_CLOEXEC as u32 } else { 0 },
        };
        control(&self.listener, libc::SECCOMP_IOCTL_NOTIF_ADDFD, &mut request)
    }

    pub fn answer(self, answer: io::Result<Answer>) {
        let (val, error, flags) = match answer {
            Ok(Answer::Return(value)) => (value, 0, 0),
            Ok(Answer::Continue) => (0, 0, libc::SECCOMP_USER_NOTIF_FLAG_CONTINUE as u32),
            Err(error) => (0, -error.raw_os_error().unwrap_or(libc::EPERM), 0),
        };
        let mut response = libc::seccomp_notif_resp { id: self.notification.id, val, error, flags };
        // It fails only if the process has been killed meanwhile.
        _ = control(&self.listener, libc::SECCOMP_IOCTL_NOTIF_SEND, &mut response);
    }

    fn in_proc(&self, name: &str) -> PathBuf {
        format!("/proc/{}/{name}", self.notification.pid).into()
    }

    /// Once the call has ended, its process id may belong to somebody else.
    fn if_still_waiting<T>(&self, found: T) -> io::Result<T> {
        let mut id = self.notification.id;
        control(&self.listener, libc::SECCOMP_IOCTL_NOTIF_ID_VALID, &mut id).map(|_| found)
    }
}

/// The path through which bufmate reaches what it has open.
pub fn path_of(file: impl AsFd) -> PathBuf {
    format!("/proc/self/fd/{}", file.as_fd().as_raw_fd()).into()
}

fn control<T>(listener: &OwnedFd, request: libc::Ioctl, argument: &mut T) -> io::Result<i32> {
    // SAFETY: each caller passes the structure that its request is defined with.
    match unsafe { libc::ioctl(listener.as_raw_fd(), request, std::ptr::from_mut(argument)) } {
        ..0 => Err(io::Error::last_os_error()),
        result => Ok(result),
    }
}
