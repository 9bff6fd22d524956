//! bubblewrap, or Landlock where that cannot run. `sockets/` adds the same filter to both.

use std::collections::BTreeSet;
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
use parking_lot::Mutex;
use tokio::process::Command;

use super::network::loopback::Loopback;
use super::sockets::{self, Supervisor};
pub use super::sockets::{OwnListeners, why_unsupervised};
use super::spec::{Confined, Kind, Spec, Supervision};
use crate::log::LogError;
use crate::os::programs::{find_program, plain_command};

pub const KINDS: &[Kind] = &[Kind::Bwrap, Kind::Landlock];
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
const HARMLESS_DEVICES: &[&str] =
    &["/dev/null", "/dev/zero", "/dev/full", "/dev/shm", "/dev/ptmx", "/dev/tty"];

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
        Kind::Seatbelt => Err("Seatbelt needs macOS".to_owned()),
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
    supervision: Option<Supervision<OwnListeners>>,
) -> Result<Confined> {
    let mut command = match sandbox.kind {
        Kind::Bwrap => bwrap(sandbox, argv, folder, loopback)?,
        _ => under_landlock(sandbox, argv)?,
    };
    let Some(Supervision { gate, own_listeners }) = supervision else {
        sockets::confine_unsupervised(command.as_std_mut(), sandbox)?;
        return Ok(command.into());
    };
    let supervisor = Supervisor {
        // A draft counts the holders of its mount as jobs.
        spec: Spec { mount: None, ..sandbox.clone() },
        gate,
        own_listeners,
        network: loopback.map(Loopback::namespaces).cloned().unwrap_or_default(),
        ended: Default::default(),
    };
    let on_start = Box::new(supervisor.watch(command.as_std_mut())?);
    Ok(Confined { command, on_start })
}

fn under_landlock(sandbox: &Spec, argv: &[OsString]) -> Result<Command> {
    ensure_project_is_hidden(sandbox)?;
    let (mut command, mut rules) = (plain_command(argv), Some(landlock(sandbox)?));
    // SAFETY: everything is built before the fork; the child only makes system calls.
    unsafe {
        command.pre_exec(move || match rules.take().map(RulesetCreated::restrict_self) {
            Some(Ok(status)) if status.ruleset != RulesetStatus::NotEnforced => Ok(()),
            _ => Err(io::Error::from_raw_os_error(libc::EPERM)),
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
    let mounted = sandbox.mount.as_ref().or(sandbox.caches.as_ref()).map(|mount| &mount.confined);
    if let Some(namespaces) = mounted.or(loopback.map(Loopback::namespaces)) {
        namespaces.enter_with(command.as_std_mut());
    }
    if loopback.is_none() && !sandbox.network {
        command.arg("--unshare-net");
    }
    if let Some((own, _)) = &sandbox.tmp {
        command.arg("--bind").arg(own).arg("/tmp");
    }
    let source =
        |path: &Path| sandbox.mount.as_ref().map_or(path.into(), |mount| mount.source_of(path));
    let mut bind = |how: &str, path: &Path| _ = command.arg(how).arg(source(path)).arg(path);
    for path in sandbox.tmp.iter().flat_map(|(_, borrowed)| borrowed) {
        bind("--ro-bind-try", path);
    }
    // As a mount point, a git folder cannot be renamed away from what is read-only inside it.
    for path in sandbox.caches.iter().flat_map(|mount| &mount.folders).chain(&sandbox.writable) {
        bind("--bind", path);
    }
    let is_writable =
        |path: &&PathBuf| sandbox.writable.iter().any(|above| path.starts_with(above));
    for hooks in sandbox.hooks_folders.iter().filter(is_writable) {
        if sandbox.mount.is_none() {
            std::fs::create_dir_all(hooks).or_log("cannot create git's hooks folder");
        }
        // Only a tool's own folder, such as `.husky`, is pinned: files cannot be renamed across a mount.
        let is_tools = |above: &&Path| {
            above.file_name().is_some_and(|it| it.as_encoded_bytes().starts_with(b"."))
        };
        let pinned =
            hooks.parent().filter(is_tools).filter(|above| is_writable(&&above.to_path_buf()));
        pinned.into_iter().for_each(|above| bind("--bind-try", above));
        bind("--ro-bind-try", hooks);
    }
    // Behind an overlay, a new hook would not last.
    let exposed = sandbox.git_folders.iter().filter(|_| sandbox.mount.is_none());
    for folder in exposed.filter(|folder| folder.join("objects").exists()) {
        std::fs::create_dir_all(folder.join("hooks")).or_log("cannot create git's hooks folder");
    }
    for path in sandbox.protected_paths().into_iter().filter_map(|path| path.canonicalize().ok()) {
        bind("--ro-bind-try", &path);
    }
    for path in &sandbox.hidden {
        if path.is_dir() {
            command.arg("--tmpfs").arg(path);
            for inside in sandbox.writable.iter().filter(|inside| inside.starts_with(path)) {
                command.arg("--bind").arg(source(inside)).arg(inside);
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
    let copy =
        sandbox.mount.iter().flat_map(|mount| mount.relocation()).map(|it| it.prefix.clone());
    let readable = around(Path::new("/"), &sandbox.hidden).into_iter().chain(copy);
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

/// Landlock's rights follow mounts, so a second mount of a folder above the project, or a chroot,
/// can leave the project readable. A command in a copy would then test the old code in silence.
fn ensure_project_is_hidden(sandbox: &Spec) -> Result<()> {
    let Some(relocation) = sandbox.mount.as_ref().and_then(|mount| mount.relocation()) else {
        return Ok(());
    };
    static PROVEN: Mutex<BTreeSet<PathBuf>> = Mutex::new(BTreeSet::new());
    if PROVEN.lock().contains(&relocation.prefix) {
        return Ok(());
    }
    let a_file_in = |folder: &PathBuf| {
        let mut entries = ignore::WalkBuilder::new(folder)
            .standard_filters(false)
            .max_depth(Some(3))
            .build()
            .flatten();
        entries
            .find(|it| it.file_type().is_some_and(|kind| kind.is_file()))
            .map(|it| it.into_path())
    };
    let (files, rules) =
        (Vec::from_iter(relocation.folders.iter().filter_map(a_file_in)), landlock(sandbox)?);
    // The restriction holds for that thread alone.
    let trial = std::thread::spawn(move || {
        rules.restrict_self()?;
        anyhow::Ok(files.iter().any(|file| std::fs::File::open(file).is_ok()))
    });
    let is_readable = trial.join().ok().context("Landlock cannot be tested")??;
    ensure!(
        !is_readable,
        "no command can run in this draft, because it could read the project in place of the copy: \
         a folder above the project is mounted at a second path, so Landlock cannot hide it"
    );
    PROVEN.lock().insert(relocation.prefix.clone());
    Ok(())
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
