//! Reads content from git's object database.

use std::ffi::{OsStr, OsString};
use std::path::Path;
use std::process::Stdio;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use tokio::io::{AsyncBufReadExt, AsyncReadExt, BufReader};

use super::distrust::Programs;
use super::index::field;
use super::run as git;
use crate::process::Launch;
use crate::sandbox::Sandbox;

const BLOB_TIMEOUT: Duration = Duration::from_secs(60);

/// Hands the bytes of each blob to `take`, with its place in `ids`, through one git process and no
/// filter. A blob that git no longer has is left out.
pub async fn read_blobs(
    git_folder: &Path,
    ids: &[&str],
    mut take: impl FnMut(usize, Vec<u8>),
) -> Result<()> {
    // The checkout itself may be gone, as after `rm -r` of a submodule.
    let arguments = ["--git-dir".as_ref(), git_folder.as_os_str(), "--work-tree=/".as_ref()];
    let arguments =
        [&arguments[..], &["cat-file", "--batch=%(objectsize)"].map(OsStr::new)].concat();
    let launch = git::launch("/".as_ref(), None, &Programs::default(), &arguments);
    let input = Some(ids.iter().flat_map(|id| [*id, "\n"]).collect::<String>().into());
    let (mut child, processes) = Launch { input, ..launch }
        .spawn(|command| _ = command.stdout(Stdio::piped()).stderr(Stdio::null()))?;
    let mut output = BufReader::new(child.stdout.take().context("git has no output")?);
    for at in 0..ids.len() {
        let next = async {
            let mut header = String::new();
            ensure!(output.read_line(&mut header).await? > 0, "git cannot read its objects");
            let Ok(size) = header.trim().parse::<usize>() else { return Ok(None) };
            // Git ends each blob with a newline of its own.
            let mut bytes = vec![0; size + 1];
            output.read_exact(&mut bytes).await?;
            bytes.pop();
            Ok(Some(bytes))
        };
        let blob = tokio::time::timeout(BLOB_TIMEOUT, next).await.context("git timed out")??;
        blob.into_iter().for_each(|bytes| take(at, bytes));
    }
    child.wait().await?;
    processes.release();
    Ok(())
}

/// Git's mode for one file of `commit`, and the bytes that a checkout would write. `None` if the
/// commit has no such file.
pub async fn checked_out(
    top: &Path,
    sandbox: Option<&Sandbox>,
    commit: &str,
    relative: &Path,
) -> Result<Option<(u32, Vec<u8>)>> {
    let list = ["--literal-pathspecs", "ls-tree", commit, "--"].map(OsStr::new);
    let listed = git::run(top, sandbox, &[&list[..], &[relative.as_os_str()]].concat()).await?;
    if field(&listed, 1) != b"blob" {
        return Ok(None);
    }
    let programs = Programs::of_checkout(top).await?;
    ensure!(
        git::unconverted(top, &programs, &[relative]).await?.is_empty(),
        "it needs a git filter that is not trusted"
    );
    let mut object = OsString::from(format!("{commit}:"));
    object.push(relative);
    let bytes =
        git::run(top, sandbox, &["cat-file".as_ref(), "--filters".as_ref(), &*object]).await?;
    Ok(Some((u32::from_str_radix(str::from_utf8(field(&listed, 0))?, 8)?, bytes)))
}
