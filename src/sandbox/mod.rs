//! Confines a command: it writes only where it may, reaches no network, and sees no credentials.

pub mod git_folders;
mod limits;
#[cfg(linux_kernel)]
mod linux;
mod mount;
mod namespaces;
pub mod network;
mod overlay;
mod spec;

pub use limits::{Limit, Limits};
pub use mount::Mount;
pub use network::loopback::{Loopback, machines_ports, relay};
pub use overlay::{Overlay, Written, WrittenFolder, remove_abandoned as remove_abandoned_layers};

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result, bail, ensure};
use parking_lot::Mutex;
use tokio::process::Command;
use tokio::sync::OnceCell;

use crate::config::{SandboxChoice, SandboxSettings, dirs, secrets};
use crate::log::LogError;
use crate::os::chat_temp_dir::{ChatTempDir, TMP};
use crate::os::paths;
use spec::Spec;

pub use spec::Kind;

/// What the commands of one chat have in common. It outlasts a change of the rules.
#[derive(Default)]
pub struct SharedSandbox {
    pub temp_dir: Arc<ChatTempDir>,
    /// `None` inside if this machine cannot share one.
    loopback: OnceCell<Option<Loopback>>,
    /// The folders that were last tried, and why no overlay can cover them, if none can.
    overlay_trial: Mutex<Option<(Vec<PathBuf>, Option<String>)>>,
}

impl SharedSandbox {
    /// `None` until a sandboxed command has run.
    pub fn loopback(&self) -> Option<&Loopback> {
        self.loopback.get()?.as_ref()
    }
}

#[derive(Clone)]
pub struct Sandbox {
    spec: Spec,
    /// The settings add to what is writable.
    has_more_writable: bool,
    shared_sandbox: Arc<SharedSandbox>,
}

impl Sandbox {
    /// The error says why there is none.
    pub fn new(settings: &SandboxSettings, roots: Vec<PathBuf>) -> Result<Self> {
        let kind = available(settings.kind)?;
        let first = roots.first().context("no folder to confine commands to")?;
        let configured =
            settings.writable.iter().map(|path| paths::real(&first.join(dirs::expand_home(path))));
        let git_folders: Vec<_> =
            roots.iter().flat_map(|root| git_folders::git_folders(root)).collect();
        let writable = roots.iter().cloned().chain(configured).chain(git_folders.clone());
        let writable = writable.filter(|path| path.exists()).collect();
        let credentials = secrets::CREDENTIAL_PLACES.iter().map(|place| dirs::home().join(place));
        let hidden = (credentials.chain([dirs::state(), dirs::config()]))
            .filter_map(|path| path.canonicalize().ok())
            .collect();
        let spec = Spec {
            kind,
            roots,
            git_folders,
            writable,
            hidden,
            network: settings.network,
            tmp: None,
            mount: None,
        };
        Ok(Self {
            spec,
            has_more_writable: !settings.writable.is_empty(),
            shared_sandbox: Arc::default(),
        })
    }

    pub fn sharing(self, shared_sandbox: Arc<SharedSandbox>) -> Self {
        Self { shared_sandbox, ..self }
    }

    pub fn kind(&self) -> Kind {
        self.spec.kind
    }

    pub fn git_folders(&self) -> &[PathBuf] {
        &self.spec.git_folders
    }

    /// The outermost of the folders that commands may write. Behind an overlay, what it cannot
    /// cover is read-only.
    pub fn coverable(&self) -> Vec<PathBuf> {
        let can_cover = |path: &&PathBuf| {
            self.spec.roots.contains(path)
                || path.is_dir()
                    && !overlay::would_hold_itself(path)
                    && !self.shared_sandbox.temp_dir.folder().starts_with(path)
        };
        let mut folders: Vec<_> = self.spec.writable.iter().filter(can_cover).cloned().collect();
        folders.sort();
        folders.dedup_by(|inner, outer| inner.starts_with(outer));
        folders
    }

    pub fn new_overlay(&self) -> Result<Overlay> {
        ensure!(self.spec.kind == Kind::Bwrap, "an overlay needs a working bubblewrap");
        Overlay::new(&self.coverable())
    }

    /// `None` if one can be mounted. It tries once.
    pub fn why_no_overlay(&self) -> Option<String> {
        let (folders, mut trial) = (self.coverable(), self.shared_sandbox.overlay_trial.lock());
        trial.take_if(|(tried, _)| *tried != folders);
        let attempt = || self.new_overlay()?.mount(None).map(drop);
        trial
            .get_or_insert_with(|| (folders, attempt().err().map(|why| format!("{why:#}"))))
            .1
            .clone()
    }

    /// A copy of this sandbox in which every write goes to the overlays of `mount`.
    pub fn behind_overlay(&self, mount: Arc<Mount>) -> Self {
        let (covered, mut behind) = (self.coverable(), self.clone());
        behind.spec.writable.retain(|path| covered.iter().any(|folder| path.starts_with(folder)));
        behind.spec.mount = Some(mount);
        behind
    }

    /// A copy of this sandbox in which only the temporary folder is writable.
    pub fn read_only(&self) -> Self {
        let mut read_only = self.clone();
        read_only.spec.writable.clear();
        read_only.spec.git_folders.clear();
        read_only
    }

    /// Until this has been called, each command gets a loopback of its own.
    pub async fn share_loopback(&self) {
        if self.spec.kind == Kind::Bwrap && !self.spec.network {
            let start = async || platform::loopback().await.or_log("cannot share a loopback");
            self.shared_sandbox.loopback.get_or_init(start).await;
        }
    }

    pub fn loopback(&self) -> Option<&Loopback> {
        self.shared_sandbox
            .loopback()
            .filter(|_| self.spec.kind == Kind::Bwrap && !self.spec.network)
    }

    pub fn limits(&self) -> Limits<'_> {
        Limits {
            spec: &self.spec,
            loopback: self.loopback(),
            has_more_writable: self.has_more_writable,
        }
    }

    /// Whether commands have the chat's temporary folder as `/tmp`.
    pub fn has_own_tmp(&self) -> bool {
        self.spec.kind == Kind::Bwrap
            && !self.spec.writable.iter().any(|path| Path::new(TMP).starts_with(path))
    }

    /// Where a path that a command would use really is, if that is elsewhere.
    pub fn behind(&self, path: &Path) -> Option<PathBuf> {
        let temp_dir = &self.shared_sandbox.temp_dir;
        let in_variable =
            ["$TMPDIR", "${TMPDIR}"].iter().find_map(|name| path.strip_prefix(name).ok());
        let real = match in_variable {
            Some(below) => temp_dir.tmp().join(below),
            None => temp_dir
                .behind(path)
                .filter(|_| self.has_own_tmp() && !path.starts_with(temp_dir.folder()))?,
        };
        temp_dir.create().or_log("cannot create the chat's temporary folder");
        Some(real)
    }

    pub fn command(
        &self,
        argv: &[OsString],
        folder: &Path,
        environment: &[(String, String)],
    ) -> Result<Command> {
        let temp_dir = &self.shared_sandbox.temp_dir;
        temp_dir.create()?;
        let mut spec = self.spec.clone();
        spec.writable.push(temp_dir.tmp());
        if self.has_own_tmp() {
            let values = std::env::vars_os().map(|(_, value)| value);
            let values = values.chain(environment.iter().map(|(_, value)| value.into()));
            let named = argv
                .iter()
                .cloned()
                .chain(values)
                .flat_map(|text| read_in_tmp(&text.to_string_lossy()));
            let needed = spec.writable.iter().cloned().chain([folder.to_owned()]);
            spec.tmp = Some((temp_dir.tmp(), temp_dir.borrow(needed.chain(named))));
        }
        let mut command = platform::command(&spec, argv, folder, self.loopback())?;
        command.env("TMPDIR", temp_dir.tmp());
        Ok(command)
    }
}

/// The paths below `/tmp` in a command or a variable, except those that output goes to.
fn read_in_tmp(text: &str) -> Vec<PathBuf> {
    let starts = text.match_indices("/tmp/").map(|(at, _)| at);
    let read = starts.filter(|at| !text[..*at].trim_end_matches([' ', '"', '\'']).ends_with('>'));
    let ends_path = |c: char| c.is_whitespace() || "'\":;|&()<>,".contains(c);
    read.filter_map(|at| text[at..].split(ends_path).next()).map(PathBuf::from).collect()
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

#[cfg(linux_kernel)]
use linux as platform;

#[cfg(not(linux_kernel))]
mod platform {
    use super::*;

    const UNSUPPORTED: &str = "the sandbox needs Linux";

    pub fn probe(_: Kind) -> Result<(), String> {
        Err(UNSUPPORTED.to_owned())
    }

    pub fn command(_: &Spec, _: &[OsString], _: &Path, _: Option<&Loopback>) -> Result<Command> {
        bail!(UNSUPPORTED)
    }

    pub async fn loopback() -> Result<Loopback> {
        bail!(UNSUPPORTED)
    }
}
