//! A repository's own settings count in full only while the user trusts their exact content.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::Result;
use serde::{Deserialize, Serialize};

use super::{Setting, Settings, ancestry, dirs, mcp_json, project_file, source};
use crate::text;

const STORE: &str = "trust.json";

#[derive(Default, Serialize, Deserialize)]
struct Store {
    projects: BTreeMap<PathBuf, String>,
}

/// A project's settings files, read once, so that the text that is trusted is the text that was
/// shown and used.
pub struct ProjectFiles {
    root: PathBuf,
    pub files: Vec<(PathBuf, String)>,
}

impl ProjectFiles {
    pub fn read(root: &Path) -> Result<Self> {
        let mut files = Vec::new();
        for path in [project_file(root)].into_iter().chain(mcp_json::find(root)) {
            files.extend(source::read_text(&path)?.map(|text| (path, text)));
        }
        Ok(Self { root: root.to_owned(), files })
    }

    pub fn entries(&self) -> Result<Vec<Setting>> {
        let file = self.files.iter().find(|(path, _)| *path == project_file(&self.root));
        file.map_or(Ok(Vec::new()), |(path, text)| source::toml(text, path))
    }

    /// The settings from `.mcp.json`.
    pub fn mcp_entries(&self) -> Result<Vec<Setting>> {
        self.mcp_file().map_or(Ok(Vec::new()), |(path, text)| mcp_json::entries(text, path))
    }

    fn mcp_file(&self) -> Option<&(PathBuf, String)> {
        self.files.iter().find(|(path, _)| *path != project_file(&self.root))
    }

    /// The files' text, for the user to read before they trust it.
    fn show(&self) -> String {
        let files = self
            .files
            .iter()
            .map(|(path, text)| format!("# {}\n{}", path.display(), text.trim_end()));
        let mut parts: Vec<String> = files.collect();
        let unsupported = self.mcp_file().map(|(path, text)| mcp_json::unsupported(text, path));
        if let Some(lines) = unsupported.filter(|lines| !lines.is_empty()) {
            parts.push(format!("# Not supported by bufmate\n{}", lines.join("\n")));
        }
        text::display::escape(&parts.join("\n\n")).into_owned()
    }

    pub fn is_trusted(&self) -> Result<bool> {
        Ok(dirs::load_state::<Store>(STORE)?.projects.get(&self.root) == Some(&self.digest()))
    }

    fn trust(&self) -> Result<()> {
        Settings::default().apply(&self.mcp_entries()?)?;
        dirs::update_state(STORE, |store: &mut Store| {
            drop(store.projects.insert(self.root.clone(), self.digest()))
        })
    }

    fn digest(&self) -> String {
        let parts: Vec<String> =
            self.files.iter().map(|(path, text)| format!("{}\0{text}", path.display())).collect();
        text::digest(parts.join("\0").as_bytes())
    }
}

/// What `bufmate trust` covers: the project, and the folders above it that have settings.
pub struct Trustable(Vec<ProjectFiles>);

impl Trustable {
    pub fn read(root: &Path) -> Result<Self> {
        let mut all = ancestry::folders(root)
            .into_iter()
            .map(ProjectFiles::read)
            .collect::<Result<Vec<_>>>()?;
        all.retain(|folder| folder.root == root || !folder.files.is_empty());
        Ok(Self(all))
    }

    /// The text to show before the user trusts it. `git_programs` lists the repository's git
    /// settings that name programs.
    pub fn show(&self, git_programs: Option<String>) -> String {
        let settings =
            self.0.iter().filter(|folder| !folder.files.is_empty()).map(ProjectFiles::show);
        let programs =
            git_programs.map(|names| format!("# Programs in git's configuration\n{names}"));
        let servers =
            "# Language servers\nThey start without a question, and can run this project's code.";
        let parts: Vec<String> = settings.chain(programs).chain([servers.to_owned()]).collect();
        parts.join("\n\n")
    }

    pub fn trust(&self) -> Result<()> {
        self.0.iter().try_for_each(ProjectFiles::trust)
    }
}

/// Whether the user trusts this project, or a folder above it in its repository.
pub fn covers(root: &Path) -> bool {
    let is_trusted = |folder| ProjectFiles::read(folder).and_then(|files| files.is_trusted());
    ancestry::folders(root).into_iter().any(|folder| is_trusted(folder).unwrap_or(false))
}

/// Whether the user trusts a project of the repository that has its top at `top`.
pub fn covers_repository(top: &Path) -> bool {
    let Ok(store) = dirs::load_state::<Store>(STORE) else { return false };
    let mut projects = store
        .projects
        .iter()
        .filter(|(root, _)| root.starts_with(top) && ancestry::top(root) == top);
    projects
        .any(|(root, digest)| ProjectFiles::read(root).is_ok_and(|files| files.digest() == *digest))
}

/// Stops trusting the project and the folders above it in its repository. Returns whether any was
/// trusted.
pub fn revoke(root: &Path) -> Result<bool> {
    dirs::update_state(STORE, |store: &mut Store| {
        ancestry::folders(root)
            .into_iter()
            .filter_map(|folder| store.projects.remove(folder))
            .count()
            > 0
    })
}
