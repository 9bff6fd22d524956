//! Confines a command: it writes only where it may, connects only where it may, and sees no credentials.

mod caches;
mod copy;
mod descriptors;
pub mod git_folders;
mod limits;
#[cfg(linux_kernel)]
mod linux;
mod mount;
mod namespaces;
pub mod network;
mod overlay;
mod private_layer;
mod remedy;
#[cfg(not(linux_kernel))]
mod seatbelt;
#[cfg(any(test, not(linux_kernel)))]
mod self_test;
#[cfg(linux_kernel)]
mod sockets;
mod spec;

pub use copy::{RelocatedOutput, Relocation, is_named_like_cmakes};
pub use limits::{Limit, Limits};
pub use mount::{Mount, Surroundings};
pub use network::loopback::{Loopback, machines_ports};
pub use overlay::remove_abandoned as remove_abandoned_layers;
pub use private_layer::{PrivateLayer, Written, WrittenFolder};
pub use remedy::remedy;

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::AtomicU64;

use anyhow::{Context, Result, bail, ensure};
use parking_lot::Mutex;

use tokio::sync::OnceCell;

use crate::config::{SandboxChoice, SandboxSettings, WorkingCopyChoice, ancestry, dirs, secrets};
use crate::log::LogError;
use crate::os::chat_temp_dir::{ChatTempDir, TMP};
use crate::os::paths;
use caches::{CacheSetup, Caches};
use copy::PrivateCopy;
use network::gate::NetworkGate;
use spec::{Spec, Supervision};

pub use spec::{Confined, Kind};

/// What the commands of one chat have in common. It outlasts a change of the rules.
#[derive(Default)]
pub struct SharedSandbox {
    pub temp_dir: Arc<ChatTempDir>,
    /// `None` inside if this machine cannot share one.
    loopback: OnceCell<Option<Loopback>>,
    own_listeners: Arc<platform::OwnListeners>,
    caches: Caches,
    /// The folders that were last tried, and why no overlay can cover them, if none can.
    overlay_trial: Mutex<Option<(Vec<PathBuf>, Option<String>)>>,
    /// Why the project could not be copied. A chat does not try again.
    copy_failure: Mutex<Option<String>>,
}

impl SharedSandbox {
    /// `None` until a sandboxed command has run.
    pub fn loopback(&self) -> Option<&Loopback> {
        self.loopback.get()?.as_ref()
    }

    /// Call this when the user's own commands may have added to a package cache.
    pub fn note_change_of_caches(&self) {
        self.caches.note_outside_change();
    }
}

/// Where a draft's commands write in place of the project.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum WorkingCopyKind {
    Overlay,
    /// bubblewrap shows it at the project's own path.
    BoundCopy,
    /// It has another path, and commands cannot read the project.
    RelocatedCopy,
}

#[derive(Clone)]
pub struct Sandbox {
    spec: Spec,
    /// The settings add to what is writable.
    has_more_writable: bool,
    working_copy: WorkingCopyChoice,
    /// Set for the chat's own commands, which get package caches and a judged network.
    for_chat: Option<(Arc<dyn NetworkGate>, CacheSetup)>,
    /// The temporary folder in place of the chat's.
    other_tmp: Option<PathBuf>,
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
        let hooks_folders =
            roots.iter().flat_map(|root| git_folders::hooks_folders(root)).collect();
        let spec = Spec {
            git_folders,
            hooks_folders,
            writable,
            hidden,
            network: settings.network,
            ..Spec::new(kind, roots)
        };
        Ok(Self {
            spec,
            has_more_writable: !settings.writable.is_empty(),
            working_copy: settings.working_copy,
            for_chat: None,
            other_tmp: None,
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
 // A program would not look for any other folder at another path.
 && (self.spec.kind == Kind::Bwrap || self.spec.git_folders.contains(path))
                    && !overlay::would_hold_itself(path)
                    && !self.shared_sandbox.temp_dir.folder().starts_with(path)
        };
        let mut folders: Vec<_> = self.spec.writable.iter().filter(can_cover).cloned().collect();
        folders.sort();
        folders.dedup_by(|inner, outer| inner.starts_with(outer));
        folders
    }

    /// The error says why commands cannot run in a draft.
    pub fn working_copy(&self) -> Result<WorkingCopyKind, String> {
        let no_overlay =
            (self.working_copy != WorkingCopyChoice::Copy).then(|| self.why_no_overlay());
        match (no_overlay, self.shared_sandbox.copy_failure.lock().clone()) {
            (Some(None), _) => Ok(WorkingCopyKind::Overlay),
            (Some(Some(why)), _) if self.working_copy == WorkingCopyChoice::Overlay => Err(why),
            (_, Some(why)) => Err(why),
            _ if self.spec.kind == Kind::Bwrap => Ok(WorkingCopyKind::BoundCopy),
            _ => Ok(WorkingCopyKind::RelocatedCopy),
        }
    }

    /// Blocks, for as long as a first copy takes. `copied` counts its bytes.
    pub fn new_layer(&self, copied: Arc<AtomicU64>) -> Result<PrivateLayer> {
        let (folders, kind) = (self.coverable(), self.working_copy().map_err(anyhow::Error::msg)?);
        let mut tops = folders.clone();
        match kind {
            WorkingCopyKind::Overlay => return PrivateLayer::overlay(&folders),
            // Git and build tools look above a project that is opened in a subfolder.
            WorkingCopyKind::RelocatedCopy => {
                tops.extend(self.spec.roots.iter().map(|root| ancestry::top(root).into()))
            }
            WorkingCopyKind::BoundCopy => {}
        }
        tops.sort();
        tops.dedup_by(|inner, outer| inner.starts_with(outer));
        let copy = PrivateCopy::new(tops, kind == WorkingCopyKind::RelocatedCopy, copied)
            .context("the project cannot be copied");
        let remember = |error: &anyhow::Error| {
            *self.shared_sandbox.copy_failure.lock() = Some(format!("{error:#}"))
        };
        PrivateLayer::in_copy(&folders, copy.inspect_err(remember)?)
    }

    /// `None` if one can be mounted. It tries once.
    pub fn why_no_overlay(&self) -> Option<String> {
        let (folders, mut trial) = (self.coverable(), self.shared_sandbox.overlay_trial.lock());
        trial.take_if(|(tried, _)| *tried != folders);
        let attempt = || {
            let needs_bwrap = |why| anyhow::anyhow!("an overlay needs bubblewrap, and {why}");
            platform::probe(Kind::Bwrap).map_err(needs_bwrap)?;
            ensure!(
                self.spec.kind == Kind::Bwrap,
                "an overlay needs bubblewrap, and `sandbox.kind` names another sandbox"
            );
            PrivateLayer::overlay(&self.coverable())?.mount(&Surroundings::default()).map(drop)
        };
        trial
            .get_or_insert_with(|| (folders, attempt().err().map(|why| format!("{why:#}"))))
            .1
            .clone()
    }

    /// A copy of this sandbox in which every write goes to the private layer of `mount`.
    pub fn behind_mount(&self, mount: Arc<Mount>) -> Self {
        let (covered, mut behind) = (self.coverable(), self.clone());
        behind.spec.writable.retain(|path| covered.iter().any(|folder| path.starts_with(folder)));
        if let Some(relocation) = mount.relocation() {
            let Spec { writable, roots, git_folders, hooks_folders, hidden, .. } = &mut behind.spec;
            [writable, roots, git_folders, hooks_folders]
                .into_iter()
                .flatten()
                .for_each(|path| *path = relocation.path(path));
            // Otherwise an editable install or a path that was compiled in would test the old code in silence.
            hidden.extend(relocation.folders.clone());
        }
        behind.spec.caches.clone_from(&mount.caches);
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

    /// For a mount that only bufmate's own helpers use.
    pub fn surroundings(&self) -> Surroundings {
        let loopback = self.loopback().map(Loopback::namespaces).cloned().unwrap_or_default();
        Surroundings { loopback, caches: None }
    }

    /// For a mount in which the chat's commands run. Blocks.
    pub fn surroundings_with_caches(&self) -> Surroundings {
        Surroundings { caches: self.cache_setup().mount, ..self.surroundings() }
    }

    /// A copy of this sandbox for one of the chat's commands, whose connections `gate` judges.
    pub async fn with_gate(&self, gate: Arc<dyn NetworkGate>) -> Result<Self> {
        self.share_loopback().await;
        let mut sandbox = self.clone();
        let prepare = move || {
            let caches = sandbox.cache_setup();
            (sandbox.spec.caches, sandbox.spec.read_only) =
                (caches.mount.clone(), caches.read_only.clone());
            Self { for_chat: Some((gate, caches)), ..sandbox }
        };
        Ok(tokio::task::spawn_blocking(prepare).await?)
    }

    /// A copy of this sandbox whose temporary folder is empty, until the next such copy is made.
    pub fn with_empty_tmp(self) -> Result<Self> {
        Ok(Self { other_tmp: Some(self.shared_sandbox.temp_dir.empty_tmp()?), ..self })
    }

    /// The names in the folder that commands have as `$TMPDIR`.
    pub fn temporary_files(&self) -> Vec<OsString> {
        self.shared_sandbox.temp_dir.entries()
    }

    fn cache_setup(&self) -> CacheSetup {
        let SharedSandbox { caches, temp_dir, .. } = &*self.shared_sandbox;
        caches.setup(&self.spec, &self.surroundings(), temp_dir)
    }

    /// Why commands get no connections to judge and no Unix sockets; `None` if they do.
    pub fn why_unsupervised(&self) -> Option<&'static str> {
        let has_no_loopback = self.spec.kind == Kind::Bwrap
            && !self.spec.network
            && self.shared_sandbox.loopback.get().is_some_and(Option::is_none);
        platform::why_unsupervised()
            .or(has_no_loopback.then_some("bubblewrap cannot share a loopback"))
    }

    pub fn limits(&self) -> Limits<'_> {
        Limits {
            spec: &self.spec,
            why_unsupervised: self.why_unsupervised(),
            has_more_writable: self.has_more_writable,
            hides_project: false,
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
    ) -> Result<Confined> {
        let temp_dir = &self.shared_sandbox.temp_dir;
        temp_dir.create()?;
        let (mut spec, tmp) = (self.spec.clone(), self.other_tmp.clone().unwrap_or(temp_dir.tmp()));
        spec.writable.extend([tmp.clone(), temp_dir.statuses()]);
        spec.hidden.extend(self.other_tmp.as_ref().map(|_| temp_dir.tmp()));
        let (gate, caches) = self.for_chat.clone().unzip();
        let caches = caches.unwrap_or_default();
        spec.writable.extend(caches.substitutes);
        if self.has_own_tmp() {
            let values = std::env::vars_os().map(|(_, value)| value);
            let values = values.chain(environment.iter().map(|(_, value)| value.into()));
            let named = argv
                .iter()
                .cloned()
                .chain(values)
                .flat_map(|text| read_in_tmp(&text.to_string_lossy()));
            let needed = spec.writable.iter().cloned().chain([folder.to_owned()]);
            spec.tmp = Some((tmp.clone(), temp_dir.borrow(needed.chain(named))));
        }
        if spec.kind == Kind::Seatbelt {
            spec.tmp = Some((tmp.clone(), Vec::new()));
        }
        let own_listeners = self.shared_sandbox.own_listeners.clone();
        let supervision = gate
            .filter(|_| self.why_unsupervised().is_none())
            .map(|gate| Supervision { gate, own_listeners });
        let has_proxy = supervision.is_some() && !spec.network;
        let mut confined = platform::command(&spec, argv, folder, self.loopback(), supervision)?;
        confined.command.env("TMPDIR", tmp).envs(caches.variables);
        confined.command.envs(has_proxy.then(network::proxy::variables).unwrap_or_default());
        Ok(confined)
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
        SandboxChoice::Auto => platform::KINDS,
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
use seatbelt as platform;
