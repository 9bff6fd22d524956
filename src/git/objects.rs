//! Files as a commit has them.

use std::collections::HashMap;
use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use tokio::io::{AsyncBufRead, AsyncBufReadExt, AsyncReadExt, BufReader};

use super::content::{Content, MAX_FILE_BYTES};
use super::distrust::Programs;
use super::run as git;
use crate::os::sandbox::Sandbox;
use crate::os::{Launch, disk};

/// Of the old texts of one command.
const MAX_TOTAL_BYTES: u64 = 128 << 20;
const BATCH_TIMEOUT: Duration = Duration::from_secs(120);

/// An entry of a commit's tree.
#[derive(Clone)]
pub(super) struct Blob {
    mode: u32,
    id: String,
}

impl Blob {
    /// From the fields that git prints. `None` for the zeros that stand for no entry.
    pub fn parse(mode: &[u8], id: &[u8]) -> Option<Self> {
        let mode = u32::from_str_radix(str::from_utf8(mode).ok()?, 8).ok()?;
        (mode != 0).then(|| Self { mode, id: String::from_utf8_lossy(id).into_owned() })
    }

    /// What a checkout would create it with, before the umask.
    pub fn file_mode(&self) -> u32 {
        if self.mode & 0o100 == 0 { disk::USUAL_MODE } else { 0o777 }
    }

    fn is_regular_file(&self) -> bool {
        self.mode & 0o170000 == 0o100000
    }
}

/// Each file that differs between two commits, as the `old` one has it.
pub(super) async fn differences(
    top: &Path,
    sandbox: Option<&Sandbox>,
    old: &str,
    new: &str,
) -> Result<Vec<(PathBuf, Option<Blob>)>> {
    let arguments = ["diff-tree", "-r", "--no-renames", "-z", old, new];
    let listing = git::run(top, sandbox, &arguments).await?;
    let records: Vec<&[u8]> = listing.split(|byte| *byte == 0).collect();
    let differences = records.as_chunks().0.iter().filter_map(|[details, name]| {
        let fields: Vec<&[u8]> = details.strip_prefix(b":")?.split(|byte| *byte == b' ').collect();
        Some((top.join(OsStr::from_bytes(name)), Blob::parse(fields[0], fields.get(2)?)))
    });
    Ok(differences.collect())
}

/// The blobs as a checkout would write them. One that cannot be kept is left out.
pub(super) async fn read(
    top: &Path,
    sandbox: Option<&Sandbox>,
    mut wanted: Vec<(&PathBuf, &Blob)>,
) -> Result<HashMap<PathBuf, Content>> {
    let programs = Programs::of_checkout(top).await?;
    let names: Vec<&Path> = wanted.iter().map(|(path, _)| path.as_path()).collect();
    let unconverted = git::unconverted(top, &programs, &names).await?;
    wanted.retain(|(path, blob)| {
        blob.is_regular_file()
            && !unconverted.contains(*path)
            && !path.as_os_str().as_bytes().contains(&b'\n')
    });
    if wanted.is_empty() {
        return Ok(HashMap::new());
    }
    let mut input = Vec::new();
    for (path, blob) in &wanted {
        let relative = path.strip_prefix(top)?.as_os_str().as_bytes();
        input.extend([blob.id.as_bytes(), b" ", relative, b"\n"].concat());
    }
    // The size that git prints is the one before filters, so a marker separates the files instead.
    let marker = format!("{:032x}", fastrand::u128(..));
    let format = format!("--batch={marker} %(objectname)");
    let launch = git::launch(top, sandbox, &programs, &["cat-file", "--filters", &format]);
    let (mut child, tree) = Launch { input: Some(input), ..launch }
        .spawn(|command| _ = command.stdout(Stdio::piped()).stderr(Stdio::null()))?;
    let output = BufReader::new(child.stdout.take().context("git has no output")?);
    let reading = async { anyhow::Ok((split(output, &marker).await?, child.wait().await?)) };
    let (contents, status) =
        tokio::time::timeout(BATCH_TIMEOUT, reading).await.context("git timed out")??;
    tree.release();
    ensure!(status.success() && contents.len() == wanted.len(), "git cannot read the old files");
    Ok(wanted.into_iter().map(|(path, _)| path.clone()).zip(contents).collect())
}

/// Each file comes after a line that starts with `marker`, and git adds a newline to it.
async fn split(mut output: impl AsyncBufRead + Unpin, marker: &str) -> Result<Vec<Content>> {
    let (mut contents, mut room) = (Vec::new(), MAX_TOTAL_BYTES);
    let (mut current, mut line) = (None::<Vec<u8>>, Vec::new());
    loop {
        line.clear();
        let has_ended = (&mut output).take(MAX_FILE_BYTES).read_until(b'\n', &mut line).await? == 0;
        let limit = room.min(MAX_FILE_BYTES) as usize;
        if !has_ended && !line.starts_with(marker.as_bytes()) {
            if let Some(bytes) = current.as_mut().filter(|bytes| bytes.len() <= limit + 1) {
                bytes.extend(&line);
            }
            continue;
        }
        if let Some(mut bytes) = current.replace(Vec::new()) {
            bytes.pop();
            let content =
                if bytes.len() <= limit { Content::Bytes(bytes.into()) } else { Content::NotKept };
            room -= content.size();
            contents.push(content);
        }
        if has_ended {
            return Ok(contents);
        }
    }
}

/// One file as a checkout of `commit` would have it.
pub async fn committed(
    top: &Path,
    sandbox: Option<&Sandbox>,
    commit: &str,
    relative: &Path,
) -> Content {
    let is_converted = async || {
        let programs = Programs::of_checkout(top).await?;
        anyhow::Ok(git::unconverted(top, &programs, &[relative]).await?.is_empty())
    };
    let mut object = OsString::from(format!("{commit}:"));
    object.push(relative);
    match git::run(top, sandbox, &[OsStr::new("cat-file"), OsStr::new("--filters"), &object]).await
    {
        Ok(bytes)
            if bytes.len() as u64 <= MAX_FILE_BYTES && is_converted().await.unwrap_or(false) =>
        {
            Content::Bytes(bytes.into())
        }
        Ok(_) => Content::NotKept,
        // Only a file known to be new counts as absent.
        Err(_) => {
            let listing = ["--literal-pathspecs", "ls-tree", commit, "--"].map(OsStr::new);
            let arguments = [&listing[..], &[relative.as_os_str()]].concat();
            match git::run(top, sandbox, &arguments).await {
                Ok(listed) if listed.is_empty() => Content::Absent,
                _ => Content::NotKept,
            }
        }
    }
}
