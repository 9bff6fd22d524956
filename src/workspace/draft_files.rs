//! What a workspace needs from a draft that lies over it. The `draft` module has the rest, and comes
//! later in the import order because accepting a draft needs the ledger.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::Result;

use super::apply::change::{Change, Landed};
use crate::sandbox::PrivateLayer;
use crate::tree::Version;

pub trait DraftFiles: Send + Sync {
    /// Whether there is anything to accept or discard.
    fn is_waiting(&self) -> bool;

    /// The paths at or below `folder` that the draft has touched.
    fn paths_below(&self, folder: &Path) -> Vec<PathBuf>;

    /// What the draft has at `path`, merged with the user's changes. `None` if it has not touched it.
    fn version(&self, path: &Path) -> Option<Version>;

    fn command_output(&self) -> Option<Arc<CommandOutput>>;

    /// Makes a change in the draft. `current` is the file as the draft's tools see it now.
    fn apply(&self, change: &Change, current: Version) -> Result<Landed>;

    /// Gives the file `current` another name.
    fn rename(&self, from: &Path, to: &Path, current: Version) -> Result<()>;
}

/// What the draft's commands have written outside the draft itself, such as caches. Tools can read
/// it, and it never lands.
pub struct CommandOutput {
    pub private: Arc<PrivateLayer>,
    /// Each is a file, or a folder with all that is in it.
    pub paths: BTreeSet<PathBuf>,
}

impl CommandOutput {
    pub fn holds(&self, path: &Path) -> bool {
        path.ancestors().any(|above| self.paths.contains(above))
    }
}
