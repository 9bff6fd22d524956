//! Runs git.

use std::collections::HashSet;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::Result;

use super::distrust::Programs;
use crate::process::Launch;
use crate::sandbox::Sandbox;

pub(super) const GIT_TIMEOUT: Duration = Duration::from_secs(20);

pub fn top_folder(folder: &Path) -> Option<&Path> {
    folder.ancestors().find(|folder| folder.join(".git").exists())
}

/// Git may still run the user's own programs, so it gets the sandbox that commands get.
pub(super) fn launch(
    folder: &Path,
    sandbox: Option<&Sandbox>,
    programs: &Programs,
    arguments: &[impl AsRef<OsStr>],
) -> Launch {
    let fixed = ["git", "--no-optional-locks", "--no-replace-objects"].map(OsStr::new);
    let argv = fixed.into_iter().chain(arguments.iter().map(AsRef::as_ref));
    let environment = programs.environment();
    Launch { sandbox: sandbox.cloned(), environment, ..Launch::new(argv, folder) }
}

/// `top` is the top of a checkout.
pub(super) async fn run(
    top: &Path,
    sandbox: Option<&Sandbox>,
    arguments: &[impl AsRef<OsStr>],
) -> Result<Vec<u8>> {
    launch(top, sandbox, &Programs::of_checkout(top).await?, arguments).stdout(GIT_TIMEOUT).await
}

/// Those of `names` that git would convert with a filter that is turned off. What it has stored of
/// them is not what a checkout holds.
pub(super) async fn unconverted(
    top: &Path,
    programs: &Programs,
    names: &[&Path],
) -> Result<HashSet<PathBuf>> {
    if !programs.has_filters() {
        return Ok(HashSet::new());
    }
    let input =
        names.iter().flat_map(|name| [name.as_os_str().as_bytes(), b"\0"].concat()).collect();
    let launch = launch(top, None, programs, &["check-attr", "-z", "--stdin", "filter"]);
    let listing = Launch { input: Some(input), ..launch }.stdout(GIT_TIMEOUT).await?;
    let fields: Vec<&[u8]> = listing.split(|byte| *byte == 0).collect();
    let records = fields.as_chunks().0.iter();
    let affected =
        records.filter(|[_, _, filter]| programs.has_filter(&String::from_utf8_lossy(filter)));
    Ok(affected.map(|[name, ..]| top.join(OsStr::from_bytes(name))).collect())
}
