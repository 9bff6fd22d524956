//! The folders in which git keeps a checkout's data. They may lie outside the workspace.

use std::path::{Path, PathBuf};

use crate::config::ancestry;

/// What a command could use to run code outside the sandbox later.
const PROTECTED_NAMES: &[&str] = &["hooks", "config", "config.worktree", "commondir"];
const MAX_MODULE_DEPTH: usize = 6;

/// For the checkout that `root` is in: a plain one, a linked worktree or a submodule.
pub fn git_folders(root: &Path) -> Vec<PathBuf> {
    let top = ancestry::top(root);
    let link = top.join(".git");
    if link.is_dir() {
        return vec![link];
    }
    // The repository's own files say where to go, so each claim is checked from the other end.
    let Some(folder) = follow(&link, "gitdir:") else { return Vec::new() };
    let common =
        folder.parent().filter(|parent| parent.ends_with("worktrees")).and_then(Path::parent);
    if let Some(common) = common.filter(|_| follow(&folder.join("gitdir"), "") == Some(link)) {
        return vec![common.to_owned(), folder];
    }
    let outer = top.parent().map(git_folders).unwrap_or_default();
    let is_submodule = outer.iter().any(|outer| folder.starts_with(outer.join("modules")));
    is_submodule.then_some(folder).into_iter().collect()
}

/// The files of a git folder, and of its submodules, that must stay as they are.
pub fn protected_paths(folder: &Path) -> Vec<PathBuf> {
    let mut found: Vec<PathBuf> = PROTECTED_NAMES.iter().map(|name| folder.join(name)).collect();
    add_modules(&folder.join("modules"), MAX_MODULE_DEPTH, &mut found);
    found
}

fn add_modules(folder: &Path, depth: usize, found: &mut Vec<PathBuf>) {
    let entries = folder.read_dir().into_iter().flatten().flatten();
    for path in entries.map(|entry| entry.path()).filter(|path| depth > 0 && !path.is_symlink()) {
        if path.join("HEAD").is_file() {
            found.extend(protected_paths(&path));
        } else {
            add_modules(&path, depth - 1, found);
        }
    }
}

/// The real path that a file of git's holds after `label`.
fn follow(file: &Path, label: &str) -> Option<PathBuf> {
    let text = crate::config::read_text(file).ok()??;
    file.parent()?.join(text.strip_prefix(label)?.trim()).canonicalize().ok()
}
