//! Keeps git from starting the programs that an untrusted repository's own configuration names.
//! Those of the user's global configuration, such as Git LFS, still run.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, ensure};

use crate::config::trust;
use crate::log::LogError;
use crate::process::Launch;

const TIMEOUT: Duration = Duration::from_secs(20);
const MAX_SUBMODULES: usize = 200;
/// Git settings that are always overridden, whatever the repository's configuration says.
const ALWAYS: &[(&str, &str)] =
    &[("core.fsmonitor", "false"), ("core.hooksPath", "/dev/null"), ("diff.submodule", "short")];
/// Fetching a missing object would run the repository's `sshCommand` or credential helper.
const NO_FETCH: &[(&str, &str)] = &[("GIT_NO_LAZY_FETCH", "1"), ("GIT_ALLOW_PROTOCOL", "none")];
/// A configuration with only these sections names no program beyond `ALWAYS` and `NO_FETCH`.
const PLAIN_SECTIONS: &[&str] = &["core", "remote", "branch", "user", "pull", "push", "submodule"];
/// Git cannot be told to forget an external diff, so it gets one that prints an ordinary diff.
const PLAIN_DIFF: &str = r#"f() { diff -u -L "a/$1" -L "b/$1" "$2" "$5"; test $? -le 1; }; f"#;

/// The settings that name a repository's programs, each with a harmless value.
#[derive(Default)]
pub struct Programs(BTreeMap<String, String>);

impl Programs {
    /// The settings to override for bufmate's own git calls, which never enter a submodule.
    pub(super) async fn of_checkout(top: &Path) -> Result<Self> {
        let mut programs = Self::default();
        if !has_plain_config(top) && !trust::covers_repository(top) {
            programs.add_configured(top).await?;
        }
        Ok(programs)
    }

    /// For a command that runs git in `folders`. `None` if all their repositories are trusted.
    pub async fn of_command(folders: BTreeSet<&Path>) -> Result<Option<Self>> {
        let (mut programs, mut waiting) = (Self::default(), Vec::new());
        let mut is_trusted = true;
        for folder in folders.into_iter().filter(|folder| folder.is_dir()) {
            let found =
                paths(folder, &["rev-parse", "--absolute-git-dir", "--show-toplevel"]).await;
            // A bare repository has no top, and another's `core.worktree` can claim any.
            let holds = |top: &Path, git: &Path| {
                folder.starts_with(top) && (git == top.join(".git") || !git.starts_with(top))
            };
            if !matches!(&found[..], [git, top] if holds(top, git) && trust::covers_repository(top))
            {
                is_trusted = false;
                waiting.push(folder.to_owned());
            }
        }
        for _ in 0..MAX_SUBMODULES {
            let Some(folder) = waiting.pop() else { break };
            programs.add_configured(&folder).await?;
            let hook =
                paths(&folder, &["rev-parse", "--git-path", "hooks/post-index-change"]).await;
            if hook.iter().any(|hook| hook.exists()) {
                programs.0.insert("core.hookspath".to_owned(), "/dev/null".to_owned());
            }
            waiting.extend(submodules(&folder).await);
        }
        ensure!(waiting.is_empty(), "it has more than {MAX_SUBMODULES} submodules");
        Ok((!is_trusted).then_some(programs))
    }

    /// The names of the settings that run programs, for the user to read before trusting the
    /// project. `None` if the project is trusted, or has no such settings.
    pub async fn listed_for(root: &Path) -> Option<String> {
        Self::of_command([root].into()).await.or_log("cannot read git's configuration")??.names()
    }

    /// The settings that are turned off, if there are any.
    pub fn names(&self) -> Option<String> {
        let names: Vec<&str> = self.0.keys().map(String::as_str).collect();
        (!names.is_empty()).then(|| crate::text::display::one_line(&names.join(", "), 300))
    }

    pub(super) fn has_filters(&self) -> bool {
        self.0.keys().any(|key| key.starts_with("filter."))
    }

    pub(super) fn has_filter(&self, name: &str) -> bool {
        self.0.contains_key(&format!("filter.{name}.required"))
    }

    /// The variables that turn them off, in submodules too.
    pub fn environment(&self) -> Vec<(String, String)> {
        let owned = |(name, value): &(&str, &str)| ((*name).to_owned(), (*value).to_owned());
        let mut variables: Vec<(String, String)> = NO_FETCH.iter().map(owned).collect();
        let inherited = std::env::var("GIT_CONFIG_COUNT").ok().and_then(|count| count.parse().ok());
        let mut count: usize = inherited.unwrap_or(0);
        for (key, value) in self.0.clone().into_iter().chain(ALWAYS.iter().map(owned)) {
            variables.push((format!("GIT_CONFIG_KEY_{count}"), key));
            variables.push((format!("GIT_CONFIG_VALUE_{count}"), value));
            count += 1;
        }
        variables.push(("GIT_CONFIG_COUNT".to_owned(), count.to_string()));
        variables
    }

    async fn add_configured(&mut self, folder: &Path) -> Result<()> {
        let listing = git(folder, &["config", "--list", "--show-scope", "-z"]).await?;
        let records: Vec<&[u8]> = listing.split(|byte| *byte == 0).collect();
        let mut users_own = BTreeMap::new();
        for [scope, entry] in records.as_chunks().0 {
            let mut parts = entry.splitn(2, |byte| *byte == b'\n');
            let (name, value) =
                (parts.next().unwrap_or_default(), parts.next().unwrap_or_default());
            let (key, value) = (String::from_utf8_lossy(name), String::from_utf8_lossy(value));
            let Some(harmless) = harmless_value(&key, &value) else { continue };
            if !matches!(*scope, b"local" | b"worktree") {
                users_own.insert(key, value);
            } else if users_own.get(&key) != Some(&value) {
                str::from_utf8(name)
                    .context("git's configuration names a program in no encoding")?;
                if let Some((filter, _)) =
                    key.rsplit_once('.').filter(|_| key.starts_with("filter."))
                {
                    self.0.insert(format!("{filter}.required"), "false".to_owned());
                }
                self.0.insert(key.into_owned(), harmless.to_owned());
            }
        }
        Ok(())
    }
}

/// `None` if the setting starts nothing that a reading command of git's would run.
fn harmless_value(key: &str, value: &str) -> Option<&'static str> {
    let (section, name) = (key.split('.').next()?, key.rsplit('.').next()?);
    match (section, name) {
        ("filter" | "lfs", "clean" | "smudge" | "process") => Some(""),
        ("diff", "external" | "command") => Some(PLAIN_DIFF),
        ("diff", "textconv") => Some("cat"),
        ("core", "fsmonitor") if ["true", "false", ""].contains(&value) => None,
        ("core", "fsmonitor" | "alternaterefscommand")
        | ("gpg", "program" | "defaultkeycommand")
        | ("merge", "driver")
        | ("hook", "command")
        | ("trailer", "command" | "cmd")
        | ("lfs", "path") => Some("false"),
        _ => None,
    }
}

/// Spares the usual checkout a git process before each of our calls.
fn has_plain_config(top: &Path) -> bool {
    let folder = top.join(".git");
    let Ok(Some(text)) = crate::config::read_text(&folder.join("config")) else { return false };
    let is_plain =
        |rest: &str| PLAIN_SECTIONS.contains(&rest.split([' ', ']']).next().unwrap_or_default());
    let is_repository = ["HEAD", "objects", "refs"].iter().all(|name| folder.join(name).exists());
    is_repository && !folder.join("commondir").exists() && text.split('[').skip(1).all(is_plain)
}

/// The checked-out submodules of the repository that `folder` is in, each with its own configuration.
async fn submodules(folder: &Path) -> Vec<PathBuf> {
    let index = git(folder, &["ls-files", "--stage", "-z", "--", ":/"]).await.unwrap_or_default();
    let links = index.split(|byte| *byte == 0).filter(|entry| entry.starts_with(b"160000 "));
    let names = links.filter_map(|entry| entry.splitn(2, |byte| *byte == b'\t').nth(1));
    let paths = names.map(|name| folder.join(OsStr::from_bytes(name)));
    paths.filter(|path| path.join(".git").exists()).collect()
}

/// The paths that git prints, one a line. None if it fails, as outside a repository.
pub(super) async fn paths(folder: &Path, arguments: &[&str]) -> Vec<PathBuf> {
    let printed = git(folder, arguments).await.unwrap_or_default();
    let lines = printed.split(|byte| *byte == b'\n').filter(|line| !line.is_empty());
    lines.map(|line| folder.join(OsStr::from_bytes(line))).collect()
}

/// Only for calls that run no filter and no hook.
async fn git(folder: &Path, arguments: &[&str]) -> Result<Vec<u8>> {
    let monitor = ["-c", "core.fsmonitor=false"].iter().filter(|_| arguments[0] == "ls-files");
    let mut launch = Launch::new(["git"].iter().chain(monitor).chain(arguments), folder);
    launch
        .environment
        .extend(NO_FETCH.iter().map(|(name, value)| ((*name).into(), (*value).into())));
    launch.stdout(TIMEOUT).await
}
