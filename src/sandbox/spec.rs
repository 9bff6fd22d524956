//! What one command is confined to.

use std::path::PathBuf;
use std::sync::Arc;

use super::mount::Mount;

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
    pub hidden: Vec<PathBuf>,
    pub network: bool,
    /// The folder that stands in for `/tmp`, and the entries of the real one that show in it.
    pub tmp: Option<(PathBuf, Vec<PathBuf>)>,
    /// The overlays that take its writes.
    pub mount: Option<Arc<Mount>>,
}
