//! A server's settings, and the values of the `${…}` in them.

use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};

use crate::config::{McpServer, dirs, secrets};

const DEFAULT_TIMEOUT: Duration = Duration::from_secs(120);
const SECRET_WORDS: &[&str] = &["TOKEN", "KEY", "SECRET", "PASSWORD"];

/// Everything that identifies a server. Two equal definitions can share a connection.
#[derive(Clone, PartialEq)]
pub struct Definition {
    pub name: String,
    pub settings: McpServer,
    /// The workspace, where relative paths start.
    pub root: PathBuf,
}

impl Definition {
    pub fn time_limit(&self) -> Duration {
        self.settings.timeout.unwrap_or(DEFAULT_TIMEOUT)
    }

    /// The project folder that its settings belong to.
    pub fn folder(&self) -> &Path {
        self.root.ancestors().nth(self.settings.levels_up).unwrap_or(&self.root)
    }

    /// Whether to tell the server the workspace's folders. By default, not if its arguments name a
    /// folder, because the roots would replace that.
    pub fn gets_roots(&self) -> bool {
        let start = self.root.join(self.settings.cwd.as_deref().unwrap_or_default());
        let is_folder = |argument: &String| {
            let path = self.expand(argument).unwrap_or_default();
            !path.is_empty() && start.join(crate::config::dirs::expand_home(&path)).is_dir()
        };
        self.settings.roots.unwrap_or_else(|| !self.settings.args.iter().any(is_folder))
    }

    pub fn url(&self) -> Result<String> {
        let url = self.settings.url.as_ref().context("it is a program, and has no `url`")?;
        let url = url::Url::parse(&self.expand(url)?)
            .context("its `url` must start with http:// or https://")?;
        ensure!(
            matches!(url.scheme(), "http" | "https"),
            "its `url` must start with http:// or https://; bufmate has no `{}:` transport",
            url.scheme()
        );
        Ok(url.into())
    }

    pub fn path(&self, text: &str) -> Result<PathBuf> {
        Ok(dirs::expand_home(&self.expand(text)?))
    }

    /// Expands `${…}` variables, in the forms that Claude Code, VS Code and Cursor use.
    pub fn expand(&self, text: &str) -> Result<String> {
        let mut expanded = String::new();
        let mut rest = text;
        while let Some((before, opened)) = rest.split_once("${")
            && let Some((inside, after)) = opened.split_once('}')
        {
            expanded.extend([before, &self.value_of(inside)?]);
            rest = after;
        }
        Ok(expanded + rest)
    }

    fn value_of(&self, written: &str) -> Result<String> {
        let (name, default) = match written.split_once(":-") {
            Some((name, default)) => (name, Some(default)),
            None => (written, None),
        };
        let name = name.trim_start_matches("env:");
        let value = std::env::var(name).ok().filter(|value| !value.is_empty() || default.is_none());
        value.iter().for_each(|value| remember_if_secret(name, value));
        match value.or_else(|| self.predefined(name)).or(default.map(str::to_owned)) {
            Some(value) => Ok(value),
            None if name.contains(':') => bail!(
                "its settings use `${{{name}}}`, which only VS Code can fill in; \
                 write `${{env:NAME}}` instead, and set that variable"
            ),
            None => bail!("set the variable {name}, which its settings use"),
        }
    }

    fn predefined(&self, name: &str) -> Option<String> {
        let path = match name {
            "workspaceFolder" | "workspaceRoot" | "CLAUDE_PROJECT_DIR" => self.folder().to_owned(),
            "workspaceFolderBasename" => self.folder().file_name()?.into(),
            "userHome" => dirs::home(),
            "pathSeparator" | "/" => "/".into(),
            _ => return None,
        };
        Some(path.to_string_lossy().into_owned())
    }
}

/// Keeps the value out of logs and transcripts if its name says that it is a secret.
pub fn remember_if_secret(name: &str, value: &str) {
    if SECRET_WORDS.iter().any(|word| name.to_uppercase().ends_with(word)) {
        secrets::remember(value);
    }
}
