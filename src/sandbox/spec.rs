//! What one command is confined to.

use std::path::PathBuf;
use std::sync::Arc;

use tokio::process::Command;

use super::git_folders;
use super::mount::Mount;
use super::network::gate::NetworkGate;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Bwrap,
    Landlock,
    Seatbelt,
}

#[derive(Clone)]
pub struct Spec {
    pub kind: Kind,
    pub roots: Vec<PathBuf>,
    pub git_folders: Vec<PathBuf>,
    pub writable: Vec<PathBuf>,
    /// The folders that `core.hooksPath` names.
    pub hooks_folders: Vec<PathBuf>,
    /// Paths that stay read-only inside what is writable.
    pub read_only: Vec<PathBuf>,
    pub hidden: Vec<PathBuf>,
    /// Commands have the machine's own network, and no connection is judged.
    pub network: bool,
    /// The folder that stands in for `/tmp`, and the entries of the real one that show in it.
    pub tmp: Option<(PathBuf, Vec<PathBuf>)>,
    /// The overlays that take its writes.
    pub mount: Option<Arc<Mount>>,
    /// The overlays of the package caches.
    pub caches: Option<Arc<Mount>>,
}

/// What a command could use to run code outside the sandbox later.
const READ_ONLY_IN_ROOT: &[&str] =
    &[".bufmate", ".mcp.json", ".claude/settings.json", ".claude/settings.local.json"];

impl Spec {
    /// Nothing is writable in it, and nothing is hidden.
    pub fn new(kind: Kind, roots: Vec<PathBuf>) -> Self {
        let (git_folders, writable, hooks_folders, read_only, hidden) = Default::default();
        Self {
            kind,
            roots,
            git_folders,
            writable,
            hooks_folders,
            read_only,
            hidden,
            network: false,
            tmp: None,
            mount: None,
            caches: None,
        }
    }
    /// What stays read-only inside the writable folders, other than `hooks_folders`.
    pub fn protected_paths(&self) -> Vec<PathBuf> {
        let of_git =
            self.git_folders.iter().flat_map(|folder| git_folders::protected_paths(folder));
        let links = self.roots.iter().map(|root| root.join(".git")).filter(|link| link.is_file());
        let own =
            self.roots.iter().flat_map(|root| READ_ONLY_IN_ROOT.iter().map(|name| root.join(name)));
        of_git.chain(links).chain(own).chain(self.read_only.clone()).collect()
    }
}

/// Who judges a command's connections, and the sockets of its chat that need no judging.
pub struct Supervision<Listeners> {
    pub gate: Arc<dyn NetworkGate>,
    pub own_listeners: Arc<Listeners>,
}

pub struct Confined {
    pub command: Command,
    /// Must be called once the command has started, or its first connection waits for ever.
    pub on_start: Box<dyn FnOnce() + Send>,
}

impl From<Command> for Confined {
    fn from(command: Command) -> Self {
        Self { command, on_start: Box::new(|| {}) }
    }
}
