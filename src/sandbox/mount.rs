//! A view of the files in which commands run: overlays in a namespace of their own, or a private copy.
//!
//! bufmate mounts the overlays itself, because bubblewrap learnt that only in 0.11, and because a job and
//! the commands beside it must share one mount.

use std::ffi::{CString, OsString};

use std::io;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::Arc;

use anyhow::{Context, Result};

use super::copy::{PrivateCopy, Relocation, below};
use super::namespaces::Namespaces;
use crate::os::beneath::Folder;
use crate::os::programs::{find_program, plain_command};

/// `volatile` spares a sync of the whole disk at each unmount. `userxattr` is what an ordinary user
/// needs, and gives root the same behaviour.
const OPTIONS: &str = "userxattr,index=off,volatile";

/// A folder, with the places for what is written to it.
pub struct Stack<'a> {
    pub folder: &'a Path,
    pub upper: PathBuf,
    pub work: PathBuf,
}

/// It stays mounted until this is dropped and the last process in it has ended.
pub struct Mount {
    /// The namespaces for a confined command, which include the sandbox's loopback if it has one.
    pub confined: Namespaces,
    files_only: Namespaces,
    root: Folder,
    /// The folders that its own overlays cover.
    pub(super) folders: Vec<PathBuf>,
    /// The overlays of the package caches, if it was made within those.
    pub(super) caches: Option<Arc<Mount>>,
    /// Set if a private copy stands in for the overlays.
    pub(super) copy: Option<Arc<PrivateCopy>>,
}

/// What a new mount is made within.
#[derive(Clone, Default)]
pub struct Surroundings {
    /// The namespaces of the loopback that commands will also enter.
    pub(super) loopback: Namespaces,
    pub(super) caches: Option<Arc<Mount>>,
}

impl Mount {
    pub fn new(stacks: &[Stack], within: &Surroundings) -> Result<Self> {
        let mounts: Vec<(CString, CString)> =
            stacks.iter().map(arguments).collect::<Result<_>>()?;
        let mut helper = Command::new("/bin/sh");
        helper.args(["-c", "read end"]).current_dir("/").stdin(Stdio::piped());
        within.caches.as_ref().map_or(&within.loopback, |it| &it.confined).enter_with(&mut helper);
        system::mount_with(&mut helper, mounts);
        let mut helper = helper.spawn().context("the kernel refuses to mount an overlay")?;
        let pid = helper.id();
        let opened = || {
            io::Result::Ok(Self {
                confined: Namespaces::of(pid, &["user", "net", "mnt"])?,
                files_only: Namespaces::of(pid, &["user", "mnt"])?,
                root: Folder::open(format!("/proc/{pid}/root/.").as_ref())?,
                folders: stacks.iter().map(|stack| stack.folder.to_owned()).collect(),
                caches: within.caches.clone(),
                copy: None,
            })
        };
        let mount = opened();
        helper.wait()?;
        Ok(mount?)
    }

    /// Nothing is mounted here. bubblewrap binds the copy for each command, or its paths are translated.
    pub(super) fn of_copy(
        copy: Arc<PrivateCopy>,
        folders: Vec<PathBuf>,
        within: &Surroundings,
    ) -> Result<Self> {
        Ok(Self {
            confined: within.caches.as_ref().map_or(&within.loopback, |it| &it.confined).clone(),
            files_only: Namespaces::default(),
            root: Folder::open(&copy.prefix)?,
            folders,
            caches: within.caches.clone(),
            copy: Some(copy),
        })
    }

    /// Set if commands see the files at other paths than the project's.
    pub fn relocation(&self) -> Option<&Relocation> {
        self.copy.as_ref()?.relocation.as_ref()
    }

    /// What bubblewrap must bind, for a command to see the draft's version of `path`.
    pub(super) fn source_of(&self, path: &Path) -> PathBuf {
        let copy = self
            .copy
            .as_ref()
            .filter(|_| self.folders.iter().any(|folder| path.starts_with(folder)));
        copy.map_or(path.into(), |copy| below(&copy.prefix, path))
    }

    /// `/`, as the commands in it see that.
    pub fn root(&self) -> &Folder {
        &self.root
    }

    /// For a program that is not confined.
    pub fn command(&self, argv: &[OsString], folder: &Path) -> Result<tokio::process::Command> {
        if self.copy.is_some() && self.relocation().is_none() {
            let mut command = tokio::process::Command::new(
                find_program("bwrap").context("bwrap is not installed")?,
            );
            command.args(["--dev-bind", "/", "/"]);
            self.folders
                .iter()
                .for_each(|path| _ = command.arg("--bind").arg(self.source_of(path)).arg(path));
            command.arg("--chdir").arg(folder).arg("--").args(argv);
            return Ok(command);
        }
        let mut command = plain_command(argv);
        self.files_only.enter_with(command.as_std_mut());
        let folder = CString::new(folder.as_os_str().as_bytes())?;
        // SAFETY: the child only makes a system call, with a string that the closure owns.
        unsafe { command.pre_exec(move || check_syscall(libc::chdir(folder.as_ptr()))) };
        Ok(command)
    }
}

fn arguments(stack: &Stack) -> Result<(CString, CString)> {
    let mut options = OPTIONS.as_bytes().to_vec();
    for (name, path) in
        [("lowerdir", stack.folder), ("upperdir", &stack.upper), ("workdir", &stack.work)]
    {
        options.extend(format!(",{name}=").bytes());
        for byte in path.as_os_str().as_bytes() {
            options.extend(b",:\\".contains(byte).then_some(b'\\').into_iter().chain([*byte]));
        }
    }
    Ok((CString::new(stack.folder.as_os_str().as_bytes())?, CString::new(options)?))
}

fn check_syscall(result: libc::c_int) -> io::Result<()> {
    if result < 0 { Err(io::Error::last_os_error()) } else { Ok(()) }
}

#[cfg(linux_kernel)]
mod system {
    use std::ffi::CStr;
    use std::ptr::null;

    use super::*;

    pub fn mount_with(command: &mut Command, mounts: Vec<(CString, CString)>) {
        // SAFETY: neither call can fail.
        let [user, group] = unsafe { [libc::geteuid(), libc::getegid()] };
        let [user, group] = [user, group].map(|id| format!("{id} {id} 1"));
        // SAFETY: everything is built before the fork; the child only makes system calls.
        unsafe {
            command.pre_exec(move || {
                if libc::unshare(libc::CLONE_NEWNS) != 0 {
                    check_syscall(libc::unshare(libc::CLONE_NEWUSER | libc::CLONE_NEWNS))?;
                    write(c"/proc/self/setgroups", "deny")?;
                    write(c"/proc/self/uid_map", &user)?;
                    write(c"/proc/self/gid_map", &group)?;
                }
                // Otherwise the overlays would show in the user's own namespace too.
                let one_way = libc::MS_REC | libc::MS_SLAVE;
                check_syscall(libc::mount(null(), c"/".as_ptr(), null(), one_way, null()))?;
                let kind = c"overlay".as_ptr();
                mounts.iter().try_for_each(|(folder, options)| {
                    check_syscall(libc::mount(
                        kind,
                        folder.as_ptr(),
                        kind,
                        0,
                        options.as_ptr().cast(),
                    ))
                })
            });
        }
    }

    fn write(path: &CStr, text: &str) -> io::Result<()> {
        // SAFETY: both pointers are valid for the calls, and the file closes at the `exec`.
        unsafe {
            let file = libc::open(path.as_ptr(), libc::O_WRONLY | libc::O_CLOEXEC);
            check_syscall(file)?;
            check_syscall(libc::write(file, text.as_ptr().cast(), text.len()) as libc::c_int)
        }
    }
}

#[cfg(not(linux_kernel))]
mod system {
    use super::*;

    pub fn mount_with(command: &mut Command, _: Vec<(CString, CString)>) {
        // SAFETY: the child makes no call at all.
        unsafe { command.pre_exec(|| Err(io::ErrorKind::Unsupported.into())) };
    }
}
