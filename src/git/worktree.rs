//! A git worktree and branch for the agent to work in, away from the user's checkout.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};

use super::index::records;
use super::run as git;
use crate::config::dirs;
use crate::os::paths;
use crate::sandbox::Sandbox;

/// Transcripts hold these.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Worktree {
    /// The top of the user's checkout.
    pub repository: PathBuf,
    pub folder: PathBuf,
    pub branch: String,
}

impl Worktree {
    pub fn named(name: &str, project: &Path) -> Result<Self> {
        let is_plain = name.starts_with(|c: char| c.is_alphanumeric())
            && name.chars().all(|c| c.is_alphanumeric() || "-_".contains(c));
        ensure!(
            is_plain && name.len() <= 64,
            "a worktree's name has up to 64 letters, digits, `-` and `_`, and at most 64 bytes"
        );
        let repository =
            git::top_folder(project).context("the project is not in a git repository")?.to_owned();
        let key = crate::text::digest(repository.as_os_str().as_bytes());
        let folder = paths::real(&dirs::state().join("worktrees").join(&key[..8]).join(name));
        Ok(Self { repository, folder, branch: format!("bufmate/{name}") })
    }

    /// The linked worktree below `project` that holds `folder`, if there is one. Somebody else made it.
    pub fn holding(folder: &Path, project: &Path) -> Option<Self> {
        let top =
            git::top_folder(folder).filter(|top| *top != project && top.starts_with(project))?;
        let link = std::fs::read_to_string(top.join(".git")).ok()?;
        let git_folder = top.join(link.strip_prefix("gitdir:")?.trim());
        let head = std::fs::read_to_string(git_folder.join("HEAD")).ok()?;
        let branch = head.trim().trim_start_matches("ref: refs/heads/").to_owned();
        // A submodule has such a link too, but is a part of the project.
        git_folder.join("commondir").exists().then(|| Self {
            repository: project.to_owned(),
            folder: top.to_owned(),
            branch,
        })
    }

    /// What the user's checkout has and this lacks: the submodules, and what git ignores.
    pub async fn missing(&self, sandbox: Option<&Sandbox>) -> Result<Vec<PathBuf>> {
        let staged = git::run(&self.folder, sandbox, &["ls-files", "-z", "--stage"]).await?;
        let submodules = records(&staged).filter(|line| line.starts_with(b"160000 "));
        let names = submodules.filter_map(|line| line.splitn(2, |byte| *byte == b'\t').nth(1));
        let mut missing = Vec::from_iter(names.map(|name| PathBuf::from(OsStr::from_bytes(name))));
        missing.extend(ignored_in(&self.repository, sandbox).await?);
        let is_there = |path: PathBuf| {
            path.is_file() || path.read_dir().is_ok_and(|mut it| it.next().is_some())
        };
        missing.retain(|name| !is_there(self.folder.join(name)));
        Ok(missing)
    }

    /// The counterpart of a folder of the user's checkout.
    pub fn counterpart(&self, folder: &Path) -> PathBuf {
        self.folder
            .join(folder.strip_prefix(&self.repository).unwrap_or(Path::new("")))
            .components()
            .collect()
    }

    /// Creates the worktree and its branch, unless the worktree exists already.
    pub async fn create(&self) -> Result<()> {
        if self.folder.join(".git").exists() {
            return Ok(());
        }
        dirs::create_private(self.folder.parent().unwrap_or(&self.folder))?;
        let add = ["worktree", "add", "-b", &self.branch].map(OsStr::new);
        let arguments = [&add[..], &[self.folder.as_os_str(), "HEAD".as_ref()]].concat();
        git::run(&self.repository, None, &arguments)
            .await
            .map(drop)
            .context("git cannot add the worktree")
    }

    /// The commit where it branched off, and each file that differs from that, committed or not.
    pub async fn changes(&self, sandbox: Option<&Sandbox>) -> Result<(String, Vec<PathBuf>)> {
        let text = |bytes: Vec<u8>| String::from_utf8_lossy(&bytes).trim().to_owned();
        let theirs = text(git::run(&self.repository, sandbox, &["rev-parse", "HEAD"]).await?);
        let base = text(git::run(&self.folder, sandbox, &["merge-base", "HEAD", &theirs]).await?);
        let mut names = git::run(
            &self.folder,
            sandbox,
            &["diff", "--name-only", "--no-renames", "--ignore-submodules", "-z", &base],
        )
        .await?;
        names.extend(
            git::run(&self.folder, sandbox, &["ls-files", "--others", "--exclude-standard", "-z"])
                .await?,
        );
        Ok((base, records(&names).map(|name| OsStr::from_bytes(name).into()).collect()))
    }

    /// The paths in the worktree that git ignores. An ignored folder is listed without its
    /// contents.
    pub async fn ignored(&self, sandbox: Option<&Sandbox>) -> Result<Vec<PathBuf>> {
        ignored_in(&self.folder, sandbox).await
    }

    /// Whether it has commits that the user's branch lacks.
    pub async fn is_ahead(&self) -> bool {
        git::run(&self.repository, None, &["merge-base", "--is-ancestor", &self.branch, "HEAD"])
            .await
            .is_err()
    }

    pub async fn remove(&self) -> Result<()> {
        let arguments =
            ["worktree".as_ref(), "remove".as_ref(), "--force".as_ref(), self.folder.as_os_str()];
        git::run(&self.repository, None, &arguments).await?;
        git::run(&self.repository, None, &["branch", "-D", &self.branch]).await.map(drop)
    }
}

async fn ignored_in(top: &Path, sandbox: Option<&Sandbox>) -> Result<Vec<PathBuf>> {
    let arguments = [
        "ls-files",
        "-z",
        "--others",
        "--ignored",
        "--exclude-standard",
        "--directory",
        "--no-empty-directory",
    ];
    let names = git::run(top, sandbox, &arguments).await?;
    Ok(records(&names).map(|name| OsStr::from_bytes(name).into()).collect())
}
