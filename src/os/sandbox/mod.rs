//! Confines a command: it writes only where it may, reaches no network, and sees no credentials.

#[cfg(target_os = "linux")]
mod linux;

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
use parking_lot::Mutex;
use tempfile::TempDir;
use tokio::process::Command;

use crate::config::{SandboxChoice, SandboxSettings, dirs, secrets};
use crate::os::paths;

static TEMPORARY: Mutex<Option<TempDir>> = Mutex::new(None);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Bwrap,
    Landlock,
}

#[derive(Clone, Debug)]
pub struct Sandbox {
    pub kind: Kind,
    roots: Vec<PathBuf>,
    writable: Vec<PathBuf>,
    hidden: Vec<PathBuf>,
    network: bool,
}

impl Sandbox {
    /// The error says why there is none.
    pub fn new(settings: &SandboxSettings, roots: Vec<PathBuf>) -> Result<Self> {
        let kind = available(settings.kind)?;
        let first = roots.first().context("no folder to confine commands to")?;
        let configured =
            settings.writable.iter().map(|path| paths::real(&first.join(dirs::expand_home(path))));
        let writable =
            roots.iter().cloned().chain(configured).filter(|path| path.exists()).collect();
        let credentials = secrets::CREDENTIAL_PLACES.iter().map(|place| dirs::home().join(place));
        let hidden = (credentials.chain([dirs::state(), dirs::config()]))
            .filter_map(|path| path.canonicalize().ok())
            .collect();
        Ok(Self { kind, roots, writable, hidden, network: settings.network })
    }

    /// A worktree commits into the `.git` folder of the checkout that it belongs to.
    pub fn sharing_git_of(mut self, repository: &Path) -> Self {
        self.writable.push(repository.join(".git"));
        self.roots.push(repository.to_owned());
        self
    }

    pub(super) fn command(&self, argv: &[OsString], folder: &Path) -> Result<Command> {
        let temporary = temporary_folder()?;
        let mut confined = self.clone();
        confined.writable.push(temporary.clone());
        let mut command = platform::command(&confined, argv, folder)?;
        command.env("TMPDIR", temporary);
        Ok(command)
    }
}

/// Whether a failed command's output suggests that the sandbox stopped it.
pub fn looks_blocked(output: &str) -> bool {
    const SIGNS: &[&str] = &[
        "read-only file system",
        "permission denied",
        "operation not permitted",
        "network is unreachable",
        "connection refused",
        "could not resolve",
        "couldn't connect",
        "could not connect",
        "failed to connect",
        "name resolution",
        "eacces",
        "erofs",
        "eai_again",
        "econnrefused",
    ];
    let output = output.to_lowercase();
    SIGNS.iter().any(|sign| output.contains(sign))
}

fn available(choice: SandboxChoice) -> Result<Kind> {
    let kinds = match choice {
        SandboxChoice::Off => bail!("`sandbox.kind` is `off`"),
        SandboxChoice::Auto => &[Kind::Bwrap, Kind::Landlock][..],
        SandboxChoice::Bwrap => &[Kind::Bwrap],
        SandboxChoice::Landlock => &[Kind::Landlock],
    };
    let mut reasons = Vec::new();
    for kind in kinds {
        match platform::probe(*kind) {
            Ok(()) => return Ok(*kind),
            Err(reason) => reasons.push(reason),
        }
    }
    bail!(reasons.join(", and "))
}

fn temporary_folder() -> Result<PathBuf> {
    let mut folder = TEMPORARY.lock();
    let folder = match &mut *folder {
        Some(folder) => folder,
        empty => empty
            .insert(TempDir::with_prefix("bufmate-").context("cannot create a temporary folder")?),
    };
    Ok(paths::real(folder.path()))
}

pub(super) fn remove_temporary_folder() {
    TEMPORARY.lock().take();
}

#[cfg(target_os = "linux")]
use linux as platform;

#[cfg(not(target_os = "linux"))]
mod platform {
    use super::*;

    const UNSUPPORTED: &str = "the sandbox needs Linux";

    pub fn probe(_: Kind) -> Result<(), String> {
        Err(UNSUPPORTED.to_owned())
    }

    pub fn command(_: &Sandbox, _: &[OsString], _: &Path) -> Result<Command> {
        bail!(UNSUPPORTED)
    }
}
