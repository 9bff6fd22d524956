//! Tells source, generated files and caches apart, as a draft's commands see the project.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use crate::sandbox::{PrivateLayer, Written};
use crate::tree::Node;
use crate::tree::classify::{self, GitIgnoreRules, TrackedFiles};

/// With the outermost file or folder of that kind that holds the path.
#[derive(Clone, PartialEq)]
pub(super) enum PathClass {
    Source,
    /// Git ignores it. It joins the draft, and never gets a new time.
    Generated(PathBuf),
    /// It stays in the private layer, as does all that lies outside the project.
    Cache(PathBuf),
}

pub(super) struct Classifier<'a> {
    roots: &'a [PathBuf],
    private: &'a PrivateLayer,
    tracked: &'a TrackedFiles,
    rules: GitIgnoreRules<'a>,
    /// The kind of each folder that has been asked about, if git tracked nothing in it.
    folders: HashMap<PathBuf, PathClass>,
}

impl<'a> Classifier<'a> {
    pub fn new(roots: &'a [PathBuf], private: &'a PrivateLayer, tracked: &'a TrackedFiles) -> Self {
        let read = |path: &Path| match private.written(path).and(private.place(path)) {
            Some(place) => Node::read_in_layer(&place).ok()??.text().ok()?,
            None => classify::text_on_disk(path),
        };
        Self {
            roots,
            private,
            tracked,
            rules: GitIgnoreRules::new(roots, read),
            folders: HashMap::new(),
        }
    }

    pub fn kind(&mut self, path: &Path, is_folder: bool) -> PathClass {
        let Some(root) = self.roots.iter().find(|root| path.starts_with(root)) else {
            let outside = self.private.folders().find(|folder| path.starts_with(folder));
            return PathClass::Cache(outside.unwrap_or(path).into());
        };
        let (top, with_top): (_, fn(PathBuf) -> PathClass) =
            match self.kind_if_untracked(path, is_folder) {
                PathClass::Source => return PathClass::Source,
                PathClass::Generated(top) => (top, PathClass::Generated),
                PathClass::Cache(top) => (top, PathClass::Cache),
            };
        let below = path.ancestors().take_while(|part| part.starts_with(&top) && part != root);
        let untracked = below.take_while(|part| !self.tracked.contains(part)).last();
        untracked.map_or(PathClass::Source, |top| with_top(top.into()))
    }

    /// A folder of the project keeps its kind, or the draft's changes in it would get lost.
    pub fn is_cache_folder(&self, folder: &Path) -> bool {
        let has_files = || folder.read_dir().is_ok_and(|mut entries| entries.next().is_some());
        let exists = |path: &Path| {
            path.exists()
                || matches!(self.private.written(path), Some(Written::File(_))) && !has_files()
        };
        classify::is_cache_folder(folder, exists)
    }

    fn kind_if_untracked(&mut self, path: &Path, is_folder: bool) -> PathClass {
        let Some(parent) = path.parent().filter(|_| !self.roots.iter().any(|root| root == path))
        else {
            return PathClass::Source;
        };
        if let Some(known) = self.folders.get(path).filter(|_| is_folder) {
            return known.clone();
        }
        let is_in_git_folder = || parent.iter().any(|name| name == ".git");
        let inherited = match self.kind_if_untracked(parent, true) {
            // Committed fixtures and vendored packages grow like any other source.
            PathClass::Cache(_)
                if self.tracked.contains(parent) && !self.rules.ignores(path, is_folder) =>
            {
                PathClass::Source
            }
            inherited => inherited,
        };
        let kind = match inherited {
            cache @ PathClass::Cache(_) => cache,
            _ if self.is_lasting_git_data(path) || is_folder && self.is_cache_folder(path) => {
                PathClass::Cache(path.into())
            }
            PathClass::Source if !is_in_git_folder() && self.rules.ignores(path, is_folder) => {
                PathClass::Generated(path.into())
            }
            inherited => inherited,
        };
        if is_folder {
            self.folders.insert(path.into(), kind.clone());
        }
        kind
    }

    /// A commit does not last in a draft. A nested repository that comes or goes as a whole does.
    fn is_lasting_git_data(&self, path: &Path) -> bool {
        let is_hidden = |part: &Path| match self.private.written(part) {
            Some(Written::Folder(_)) => self.private.is_replaced(part),
            written => written.is_some(),
        };
        path.ends_with(".git")
            && (self.roots.iter().any(|root| Some(&**root) == path.parent())
                || path.is_dir() && !path.ancestors().any(is_hidden))
    }
}
