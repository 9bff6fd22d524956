//! The seccomp filter on sockets, and whether this machine lets bufmate answer for it.

use std::collections::BTreeMap;
use std::io;
use std::os::fd::{AsFd, FromRawFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::process::Command;
use std::sync::LazyLock;

use anyhow::{Context, Result};
use rustix::process::{Pid, PidfdFlags, PidfdGetfdFlags};
use seccompiler::SeccompCmpOp::{Eq, MaskedEq, Ne};
use seccompiler::{
    BpfProgram, SeccompAction, SeccompCmpArgLen, SeccompCmpOp, SeccompCondition, SeccompFilter,
    SeccompRule, sock_filter,
};

use crate::sandbox::descriptors;
use crate::sandbox::spec::{Kind, Spec};

/// The bits of a socket's type that are not flags.
pub(super) const TYPE_BITS: i32 = 0xf;
/// seccompiler cannot name the action that notifies, so the filter is compiled with this one.
const PLACEHOLDER: SeccompAction = SeccompAction::Trace(0);
/// The calls of the x32 ABI have numbers from here on, and would pass every rule.
const FIRST_X32_CALL: u32 = 0x4000_0000;

/// One comparison of a system call's argument.
type Condition = (u8, SeccompCmpOp, i32);

/// `None` if bufmate can make calls on behalf of its children here.
pub fn why_unsupervised() -> Option<&'static str> {
    static REASON: LazyLock<Option<String>> =
        LazyLock::new(|| trial().err().map(|why| format!("{why:#}")));
    REASON.as_deref()
}

/// Has the filter hand calls to whoever holds the descriptor that arrives on the returned channel.
pub(super) fn confine_supervised(command: &mut Command, spec: &Spec) -> Result<UnixStream> {
    let mut rules = refused_sockets(spec, true);
    rules.extend([(libc::SYS_connect, vec![]), (libc::SYS_listen, vec![])]);
    if spec.kind == Kind::Landlock {
        rules.insert(libc::SYS_ioctl, vec![vec![(1, Eq, libc::TIOCGPTPEER as i32)]]);
    }
    // A `sendto` with an address.
    rules.insert(libc::SYS_sendto, vec![vec![(5, Ne, 0)]]);
    let program = compile(rules, libc::SECCOMP_RET_USER_NOTIF)?;
    let (ours, theirs) = UnixStream::pair()?;
    // SAFETY: everything is built before the fork; the child only makes system calls.
    unsafe {
        command
            .pre_exec(move || descriptors::send(&theirs, install_with_listener(&program)?.as_fd()))
    };
    Ok(ours)
}

/// With nobody to judge them, Unix sockets are refused, and so is any network that is not private.
pub fn confine_unsupervised(command: &mut Command, spec: &Spec) -> Result<()> {
    let program =
        compile(refused_sockets(spec, false), libc::SECCOMP_RET_ERRNO | libc::EPERM as u32)?;
    // SAFETY: everything is built before the fork; the child only makes system calls.
    unsafe { command.pre_exec(move || install(&program, 0).map(drop)) };
    Ok(())
}

/// A call matches if all the conditions of any one list hold, or if it has no lists.
fn refused_sockets(spec: &Spec, is_supervised: bool) -> BTreeMap<i64, Vec<Vec<Condition>>> {
    let is_type = |kind: i32| (1, MaskedEq(TYPE_BITS as u64), kind);
    // A datagram names its peer in each message, where no filter can read it.
    let datagrams = |family: i32| {
        [libc::SOCK_DGRAM, libc::SOCK_RAW, libc::SOCK_RDM, libc::SOCK_DCCP, SOCK_PACKET]
            .map(|kind| vec![(0, Eq, family), is_type(kind)])
    };
    let (internet, has_own_network) =
        ([libc::AF_INET, libc::AF_INET6], spec.kind == Kind::Bwrap || spec.network);
    let mut families = vec![libc::AF_NETLINK];
    families.extend(is_supervised.then_some(libc::AF_UNIX));
    families.extend(internet.iter().filter(|_| is_supervised || has_own_network));
    let mut sockets = vec![families.iter().map(|family| (0, Ne, *family)).collect()];
    sockets.extend(datagrams(libc::AF_UNIX));
    let mut pairs = vec![vec![(0, Ne, libc::AF_UNIX)]];
    pairs.extend(datagrams(libc::AF_UNIX));
    let mut rules =
        BTreeMap::from([(libc::SYS_socketpair, pairs), (libc::SYS_io_uring_setup, vec![])]);
    if !has_own_network {
        for family in internet {
            sockets.extend(datagrams(family));
            sockets.push(vec![(0, Eq, family), is_type(libc::SOCK_SEQPACKET)]);
            sockets.push(vec![(0, Eq, family), (2, Ne, 0), (2, Ne, libc::IPPROTO_TCP)]);
        }
        // With this flag, sending makes a connection without a `connect`.
        let fast_open =
            |at| vec![vec![(at, MaskedEq(libc::MSG_FASTOPEN as u64), libc::MSG_FASTOPEN)]];
        rules.extend([(libc::SYS_sendmsg, fast_open(2)), (libc::SYS_sendmmsg, fast_open(3))]);
    }
    rules.insert(libc::SYS_socket, sockets);
    rules
}

/// The kernel still takes this obsolete type, for which libc has only a deprecated name.
const SOCK_PACKET: i32 = 10;

fn compile(rules: BTreeMap<i64, Vec<Vec<Condition>>>, action: u32) -> Result<BpfProgram> {
    let condition = |(argument, comparison, value): Condition| {
        SeccompCondition::new(
            argument,
            SeccompCmpArgLen::Dword,
            comparison,
            u64::from(value as u32),
        )
    };
    let rule = |all: Vec<Condition>| {
        SeccompRule::new(all.into_iter().map(condition).collect::<Result<_, _>>()?)
    };
    let rules = rules
        .into_iter()
        .map(|(call, any)| Ok((call, any.into_iter().map(rule).collect::<Result<_, _>>()?)));
    let architecture = std::env::consts::ARCH.try_into()?;
    let filter = SeccompFilter::new(
        rules.collect::<Result<_>>()?,
        SeccompAction::Allow,
        PLACEHOLDER,
        architecture,
    )?;
    let instruction = |code: u32, jf, k| sock_filter { code: code as u16, jt: 0, jf, k };
    let mut program = vec![
        instruction(libc::BPF_LD | libc::BPF_W | libc::BPF_ABS, 0, 0),
        instruction(libc::BPF_JMP | libc::BPF_JGE, 1, FIRST_X32_CALL),
        instruction(libc::BPF_RET, 0, libc::SECCOMP_RET_ERRNO | libc::ENOSYS as u32),
    ];
    program.extend(BpfProgram::try_from(filter)?);
    let is_placeholder =
        |it: &&mut sock_filter| (it.code, it.k) == (libc::BPF_RET as u16, PLACEHOLDER.into());
    program.iter_mut().filter(is_placeholder).for_each(|it| it.k = action);
    Ok(program)
}

fn install_with_listener(program: &BpfProgram) -> io::Result<OwnedFd> {
    let listens = libc::SECCOMP_FILTER_FLAG_NEW_LISTENER;
    // From Linux 5.19 on, a signal need not interrupt a call that bufmate has begun to make.
    let listener = install(program, listens | libc::SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV)
        .or_else(|_| install(program, listens))?;
    // SAFETY: the kernel has just opened it for this process.
    Ok(unsafe { OwnedFd::from_raw_fd(listener) })
}

fn install(program: &BpfProgram, flags: libc::c_ulong) -> io::Result<i32> {
    let header =
        libc::sock_fprog { len: program.len() as u16, filter: program.as_ptr().cast_mut().cast() };
    // SAFETY: the kernel only reads the program, which has the layout that it expects.
    let result = unsafe {
        libc::prctl(libc::PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0);
        libc::syscall(libc::SYS_seccomp, libc::SECCOMP_SET_MODE_FILTER, flags, &raw const header)
    };
    if result < 0 { Err(io::Error::last_os_error()) } else { Ok(result as i32) }
}

fn trial() -> Result<()> {
    let program =
        compile(BTreeMap::from([(libc::SYS_listen, vec![])]), libc::SECCOMP_RET_USER_NOTIF)?;
    let mut command = Command::new("/bin/sh");
    command.args(["-c", "read end"]).stdin(std::process::Stdio::piped());
    // SAFETY: everything is built before the fork; the child only makes system calls.
    unsafe { command.pre_exec(move || install_with_listener(&program).map(drop)) };
    let mut child = command.spawn().context("the kernel gives it no seccomp listener")?;
    let borrowed = rustix::process::pidfd_open(Pid::from_child(&child), PidfdFlags::empty())
        .and_then(|process| {
            rustix::process::pidfd_getfd(process, 0, PidfdGetfdFlags::empty()).map(drop)
        });
    child.wait()?;
    borrowed
        .context("it may not use a child's descriptors, as in a container without CAP_SYS_PTRACE")
}
