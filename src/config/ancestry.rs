//! The folders whose settings, instructions, skills and commands count for a project.

use std::path::Path;

use super::dirs;

/// The folders from the top of the repository down to `root`. Outside a repository, that is only
/// `root`.
pub fn folders(root: &Path) -> Vec<&Path> {
    let mut folders: Vec<&Path> = root.ancestors().collect();
    let top = folders.iter().position(|folder| folder.join(".git").exists());
    // A home folder that is kept in git does not count as a project's repository.
    let is_home = |folder: &Path| dirs::home().canonicalize().is_ok_and(|home| home == folder);
    folders.truncate(top.filter(|top| *top > 0 && !is_home(folders[*top])).unwrap_or(0) + 1);
    folders.reverse();
    folders
}

pub fn top(root: &Path) -> &Path {
    folders(root)[0]
}
