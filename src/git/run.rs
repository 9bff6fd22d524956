//! Runs git.

use std::ffi::OsStr;
use std::path::Path;
use std::time::Duration;

use anyhow::Result;

use crate::os::Launch;
use crate::os::sandbox::Sandbox;

const GIT_TIMEOUT: Duration = Duration::from_secs(20);

pub fn top_folder(folder: &Path) -> Option<&Path> {
    folder.ancestors().find(|folder| folder.join(".git").exists())
}

/// Git runs programs that its configuration names, so it gets the sandbox that commands get.
pub(super) fn launch(
    folder: &Path,
    sandbox: Option<&Sandbox>,
    arguments: &[impl AsRef<OsStr>],
) -> Launch {
    let fixed = ["git", "--no-optional-locks", "-c", "core.fsmonitor=false"].map(OsStr::new);
    let argv = fixed.into_iter().chain(arguments.iter().map(AsRef::as_ref));
    Launch { sandbox: sandbox.cloned(), ..Launch::new(argv, folder) }
}

pub(super) async fn run(
    folder: &Path,
    sandbox: Option<&Sandbox>,
    arguments: &[impl AsRef<OsStr>],
) -> Result<Vec<u8>> {
    launch(folder, sandbox, arguments).stdout(GIT_TIMEOUT).await
}
