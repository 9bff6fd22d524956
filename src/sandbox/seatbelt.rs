//! macOS's sandbox. It has never run on a Mac, so it is used only where it passes `self_test`.

use std::ffi::OsString;
use std::path::Path;
use std::sync::LazyLock;

use anyhow::{Result, bail};
use tokio::process::Command;

use super::network::loopback::Loopback;
use super::self_test;
use super::spec::{Confined, Kind, Spec, Supervision};

pub const KINDS: &[Kind] = &[Kind::Seatbelt];
/// By its full path, so that no program on `PATH` can stand in for it.
const PROGRAM: &str = "/usr/bin/sandbox-exec";

/// A later rule wins. Apple Events and most Mach services stay denied, since they start programs outside.
const BASE: &str = r#"(version 1)
(deny default)
(allow process-exec process-fork)
(allow signal process-info* (target same-sandbox))
(allow sysctl-read ipc-posix-sem ipc-posix-shm pseudo-tty user-preference-read)
(allow mach-lookup
  (global-name "com.apple.system.opendirectoryd.libinfo")
  (global-name "com.apple.system.opendirectoryd.membership")
  (global-name "com.apple.system.notification_center")
  (global-name "com.apple.system.logger")
  (global-name "com.apple.bsd.dirhelper")
  (global-name "com.apple.logd"))
(allow file-read*)
(allow file-write-data file-ioctl (literal "/dev/null") (literal "/dev/zero") (literal "/dev/tty") (literal "/dev/ptmx") (subpath "/dev/fd"))
(allow system-socket (socket-domain AF_UNIX))
"#;
const NETWORK: &str = r#"(allow system-socket)
(allow network-outbound (remote ip) (literal "/private/var/run/mDNSResponder"))
(allow network-bind network-inbound (local ip))
(allow mach-lookup
  (global-name "com.apple.trustd.agent")
  (global-name "com.apple.SystemConfiguration.configd")
  (global-name "com.apple.SystemConfiguration.DNSConfiguration"))
"#;

#[derive(Default)]
pub struct OwnListeners;

pub fn probe(kind: Kind) -> Result<(), String> {
    static PROOF: LazyLock<Result<(), String>> = LazyLock::new(|| {
        let proof =
            self_test::prove(Kind::Seatbelt, |spec, argv| Ok(confine(spec, argv).into_std()));
        proof.map_err(|why| format!("Seatbelt fails its test ({why:#})"))
    });
    if kind == Kind::Seatbelt { PROOF.clone() } else { Err("that sandbox needs Linux".to_owned()) }
}

pub fn why_unsupervised() -> Option<&'static str> {
    Some("that needs Linux")
}

pub async fn loopback() -> Result<Loopback> {
    bail!("a private loopback needs Linux")
}

pub fn command(
    spec: &Spec,
    argv: &[OsString],
    _: &Path,
    _: Option<&Loopback>,
    _: Option<Supervision<OwnListeners>>,
) -> Result<Confined> {
    Ok(confine(spec, argv).into())
}

fn confine(spec: &Spec, argv: &[OsString]) -> Command {
    let (mut command, mut profile) = (Command::new(PROGRAM), BASE.to_owned());
    let mut count = 0;
    // A path is passed as a parameter, so that no name can end a rule and begin another.
    let mut add = |rule: &str, is_whole_folder: bool, path: &Path| {
        count += 1;
        let mut definition = OsString::from(format!("-DP{count}="));
        definition.push(crate::os::paths::real(path));
        command.arg(definition);
        let below = if is_whole_folder {
            format!(r#" (subpath (param "P{count}"))"#)
        } else {
            String::new()
        };
        profile += &format!("({rule} (literal (param \"P{count}\")){below})\n");
    };
    let is_hidden = |path: &Path| spec.hidden.iter().any(|hidden| path.starts_with(hidden));
    let (inside_hidden, others): (Vec<_>, Vec<_>) =
        spec.writable.iter().partition(|path| is_hidden(path));
    others.into_iter().for_each(|path| add("allow file-write*", true, path));
    // Names can still be looked up there, on the way to a copy or a worktree.
    spec.hidden.iter().for_each(|path| add("deny file-read-data file-write*", true, path));
    let copy = spec.mount.iter().flat_map(|mount| mount.relocation());
    copy.for_each(|relocation| add("allow file-read-data", true, &relocation.prefix));
    inside_hidden.into_iter().for_each(|path| add("allow file-read-data file-write*", true, path));
    for path in spec.protected_paths().iter().chain(&spec.hooks_folders) {
        add("deny file-write*", true, path);
        // Renaming a folder above it would make room for another.
        let above = path
            .ancestors()
            .skip(1)
            .take_while(|it| spec.writable.iter().any(|folder| it.starts_with(folder)));
        above.for_each(|folder| add("deny file-write-unlink", false, folder));
    }
    // Only the chat's temporary folder is sure to hold none of the user's sockets.
    spec.tmp
        .iter()
        .for_each(|(tmp, _)| add("allow network-bind network-inbound network-outbound", true, tmp));
    command.arg("-p").arg(profile + if spec.network { NETWORK } else { "" }).arg("--").args(argv);
    command
}
