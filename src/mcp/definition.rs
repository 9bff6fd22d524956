//! A server's settings, and the values of the `${…}` in them.

use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, ensure};

use crate::config::{McpServer, dirs, variables};

const DEFAULT_TIMEOUT: Duration = Duration::from_secs(120);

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

    pub fn expand(&self, text: &str) -> Result<String> {
        variables::expand(text, |name| self.predefined(name))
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
