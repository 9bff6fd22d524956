//! What is stored while commands run or files are staged, so that the next process can clear up
//! after a crash.

use std::collections::BTreeSet;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::pending_change::Origin;
use crate::tree::snapshot::Checkpoint;

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct RunningCommand {
    pub origin: Origin,
    /// Names the bufmate process that runs it.
    pub process: String,
    /// The files as far as their changes have been recorded.
    #[serde(default)]
    pub checkpoints: Vec<Checkpoint>,
    /// Only background jobs are running.
    #[serde(default)]
    pub is_job: bool,
}

/// The folders in which a process has put files under temporary names. `process` is the mark that
/// identifies that process in those names.
#[derive(Clone, Serialize, Deserialize)]
pub struct StagedFiles {
    pub process: String,
    pub folders: BTreeSet<PathBuf>,
}
