//! bubblewrap, or Landlock where that cannot run. Both get a seccomp filter on sockets.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::io;
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::sync::LazyLock;

use anyhow::{Context, Result, ensure};
use landlock::{
    ABI, Access, AccessFs, CompatLevel, Compatible, Ruleset, RulesetAttr, RulesetCreated,
    RulesetCreatedAttr, RulesetStatus, Scope, path_beneath_rules,
};
use seccompiler::{
    BpfProgram, SeccompAction, SeccompCmpArgLen, SeccompCmpOp, SeccompCondition, SeccompFilter,
    SeccompRule,
};
use tokio::process::Command;

use super::git_folders;
use super::network::loopback::Loopback;
use super::spec::{Kind, Spec};
use crate::log::LogError;
use crate::os::programs::{find_program, plain_command};

const BWRAP_BASE: &[&str] = &[
    "--ro-bind",
    "/",
    "/",
    "--dev",
    "/dev",
    "--proc",
    "/proc",
    "--unshare-pid",
    "--unshare-ipc",
    "--cap-drop",
    "ALL",
];
/// What a command could use to run code outside the sandbox later.
const READ_ONLY_IN_ROOT: &[&str] = &[".bufmate", ".mcp.json"];
const HARMLESS_DEVICES: &[&str] = &["/dev/null", "/dev/zero", "/dev/full", "/dev/shm", "/dev/ptmx"];

pub fn probe(kind: Kind) -> Result<(), String> {
    static BWRAP: LazyLock<Result<(), String>> = LazyLock::new(|| {
        let program = find_program("bwrap").ok_or("bwrap is not installed")?;
        let mut trial = std::process::Command::new(program);
        trial.args(BWRAP_BASE).args(["--unshare-net", "/bin/sh", "-c", ":"]).stdin(Stdio::null());
        match trial.output() {
            Ok(output) if output.status.success() => Ok(()),
            Ok(output) => {
                Err(format!("bwrap fails ({})", String::from_utf8_lossy(&output.stderr).trim()))
            }
            Err(error) => Err(format!("bwrap does not start ({error})")),
        }
    });
    match kind {
        Kind::Bwrap => BWRAP.clone(),
        Kind::Landlock => {
            ruleset().map(drop).map_err(|_| "this kernel lacks Landlock 3 (Linux 6.2)".to_owned())
        }
    }
}

/// bubblewrap makes the namespace, since some systems let no other program do that.
pub async fn loopback() -> Result<Loopback> {
    let program = find_program("bwrap").context("bwrap is not installed")?;
    let mut keeper = Command::new(&program);
    keeper.args(["--ro-bind", "/", "/", "--unshare-net", "/bin/sh", "-c", "echo $$; read end"]);
    let loopback = Loopback::start(keeper).await?;
    let mut trial = Command::new(program);
    trial.args(BWRAP_BASE).args(["/bin/sh", "-c", ":"]).stdin(Stdio::null());
    loopback.namespaces().enter_with(trial.as_std_mut());
    let ran = trial.output().await?;
    ensure!(ran.status.success(), "bwrap fails in it: {}", String::from_utf8_lossy(&ran.stderr));
    Ok(loopback)
}

pub fn command(
    sandbox: &Spec,
    argv: &[OsString],
    folder: &Path,
    loopback: Option<&Loopback>,
) -> Result<Command> {
    let (mut command, mut rules) = match sandbox.kind {
        Kind::Bwrap => (bwrap(sandbox, argv, folder, loopback)?, None),
        Kind::Landlock => (plain_command(argv), Some(landlock(sandbox)?)),
    };
    let filter = socket_filter(sandbox)?;
    // SAFETY: everything is built before the fork; the child only makes system calls.
    unsafe {
        command.pre_exec(move || {
            let refused = || io::Error::from_raw_os_error(libc::EPERM);
            if let Some(rules) = rules.take()
                && rules.restrict_self().map_err(|_| refused())?.ruleset
                    == RulesetStatus::NotEnforced
            {
                return Err(refused());
            }
            seccompiler::apply_filter(&filter).map_err(|_| refused())
        });
    }
    Ok(command)
}

fn bwrap(
    sandbox: &Spec,
    argv: &[OsString],
    folder: &Path,
    loopback: Option<&Loopback>,
) -> Result<Command> {
    let mut command = Command::new(find_program("bwrap").context("bwrap is not installed")?);
    command.args(BWRAP_BASE);
    let mounted = sandbox.mount.as_ref().map(|mount| &mount.confined);
    if let Some(namespaces) = mounted.or(loopback.map(Loopback::namespaces)) {
        namespaces.enter_with(command.as_std_mut());
    }
    if loopback.is_none() && !sandbox.network {
        command.arg("--unshare-net");
    }
    if let Some((own, _)) = &sandbox.tmp {
        command.arg("--bind").arg(own).arg("/tmp");
    }
    let mut bind = |how: &str, path: &Path| _ = command.arg(how).arg(path).arg(path);
    for path in sandbox.tmp.iter().flat_map(|(_, borrowed)| borrowed) {
        bind("--ro-bind-try", path);
    }
    // As a mount point, a git folder cannot be renamed away from what is read-only inside it.
    for path in &sandbox.writable {
        bind("--bind", path);
    }
    // Behind an overlay, a new hook would not last.
    let exposed = sandbox.git_folders.iter().filter(|_| sandbox.mount.is_none());
    for folder in exposed.filter(|folder| folder.join("objects").exists()) {
        std::fs::create_dir_all(folder.join("hooks")).or_log("cannot create git's hooks folder");
    }
    let of_git = sandbox.git_folders.iter().flat_map(|folder| git_folders::protected_paths(folder));
    let links = sandbox.roots.iter().map(|root| root.join(".git")).filter(|link| link.is_file());
    let own =
        sandbox.roots.iter().flat_map(|root| READ_ONLY_IN_ROOT.iter().map(|name| root.join(name)));
    for path in of_git.chain(links).chain(own).filter_map(|path| path.canonicalize().ok()) {
        bind("--ro-bind-try", &path);
    }
    for path in &sandbox.hidden {
        if path.is_dir() {
            command.arg("--tmpfs").arg(path);
            for inside in sandbox.writable.iter().filter(|inside| inside.starts_with(path)) {
                command.arg("--bind").arg(inside).arg(inside);
            }
            command.arg("--remount-ro").arg(path);
        } else {
            // A device that can be read, so that tools such as npm see an empty file and not an
            // error.
            command.args(["--dev-bind", "/dev/null"]).arg(path);
        }
    }
    command.arg("--chdir").arg(folder).arg("--").args(argv);
    Ok(command)
}

fn ruleset() -> Result<RulesetCreated> {
    // Before version 3, Landlock lets any file be truncated.
    let required = Ruleset::default()
        .set_compatibility(CompatLevel::HardRequirement)
        .handle_access(AccessFs::from_all(ABI::V3))?;
    Ok(required
        .set_compatibility(CompatLevel::BestEffort)
        .scope(Scope::from_all(ABI::V6))?
        .create()?)
}

fn landlock(sandbox: &Spec) -> Result<RulesetCreated> {
    let readable = around(Path::new("/"), &sandbox.hidden);
    let writable = sandbox.writable.iter().flat_map(|path| around(path, &sandbox.hidden));
    Ok(ruleset()?
        .add_rules(path_beneath_rules(["/"], AccessFs::ReadDir))?
        .add_rules(path_beneath_rules(readable, AccessFs::from_read(ABI::V3)))?
        .add_rules(path_beneath_rules(
            writable,
            AccessFs::from_all(ABI::V3) & !(AccessFs::MakeBlock | AccessFs::MakeChar),
        ))?
        .add_rules(path_beneath_rules(HARMLESS_DEVICES, AccessFs::from_all(ABI::V3)))?)
}

/// Landlock can only grant, so a folder with something hidden in it is granted piece by piece.
fn around(path: &Path, hidden: &[PathBuf]) -> Vec<PathBuf> {
    if hidden.iter().any(|secret| secret == path) {
        return Vec::new();
    }
    if !hidden.iter().any(|secret| secret.starts_with(path)) {
        return vec![path.to_owned()];
    }
    let entries = std::fs::read_dir(path).into_iter().flatten().flatten();
    entries
        .filter(|entry| !entry.path().is_symlink())
        .flat_map(|entry| around(&entry.path(), hidden))
        .collect()
}

/// Unix sockets lead to Docker, D-Bus and the editor, all of which run commands outside the
/// sandbox.
fn socket_filter(sandbox: &Spec) -> Result<BpfProgram> {
    // bwrap has its own network namespace, whose loopback is safe to use.
    let allowed: &[i32] = match (sandbox.kind, sandbox.network) {
        (Kind::Landlock, false) => &[libc::AF_NETLINK],
        _ => &[libc::AF_NETLINK, libc::AF_INET, libc::AF_INET6],
    };
    let other_family = (allowed.iter())
        .map(|family| {
            SeccompCondition::new(0, SeccompCmpArgLen::Dword, SeccompCmpOp::Ne, *family as u64)
        })
        .collect::<Result<_, _>>()?;
    let mut rules = BTreeMap::from([
        (libc::SYS_socket, vec![SeccompRule::new(other_family)?]),
        (libc::SYS_io_uring_setup, Vec::new()),
    ]);
    if cfg!(target_arch = "x86_64") {
        const X32: i64 = 0x4000_0000;
        rules.extend([
            (X32 | libc::SYS_socket, Vec::new()),
            (X32 | libc::SYS_io_uring_setup, Vec::new()),
        ]);
    }
    let refuse = SeccompAction::Errno(libc::EPERM as u32);
    Ok(SeccompFilter::new(rules, SeccompAction::Allow, refuse, std::env::consts::ARCH.try_into()?)?
        .try_into()?)
}
