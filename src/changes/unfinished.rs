//! What is stored before a command starts, so that its changes can be found after a crash.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::intent::Origin;
use crate::git::Snapshot;

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct RunningCommand {
    pub origin: Origin,
    pub repository: PathBuf,
    /// Names the bufmate process that runs it.
    pub process: String,
}

/// A command whose bufmate ended before it could record the changes.
pub struct InterruptedCommand {
    pub origin: Origin,
    pub repository: PathBuf,
    pub process: String,
    /// The files as the command found them; `None` if that record is damaged.
    pub before: Option<Snapshot>,
}
