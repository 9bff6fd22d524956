//! Asks git in the background what the user has not committed.

use std::path::{Path, PathBuf};
use std::time::Duration;

use tokio_util::task::AbortOnDropHandle;
use tracing::Instrument;

use crate::git;

/// In a very large checkout, the first request does not wait longer for git.
const GIT_TIMEOUT: Duration = Duration::from_secs(1);

/// The checkout's uncommitted files, or `None` if git does not tell in time.
pub type GitQuery = AbortOnDropHandle<Option<Vec<PathBuf>>>;

pub fn ask_git(top: &Path) -> GitQuery {
    let top = top.to_owned();
    let asking = async move {
        let files = tokio::time::timeout(GIT_TIMEOUT, git::status::uncommitted(&top, None)).await;
        Some(files.ok()?.ok()?.into_keys().collect())
    };
    AbortOnDropHandle::new(tokio::spawn(asking.in_current_span()))
}
