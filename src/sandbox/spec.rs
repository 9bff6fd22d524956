//! What one command is confined to.

use std::path::PathBuf;
use std::sync::Arc;

use tokio::process::Command;

use super::mount::Mount;
use super::network::gate::NetworkGate;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Bwrap,
    Landlock,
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
