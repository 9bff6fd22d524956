//! The folders in which git keeps a checkout's data. They may lie outside the workspace.

use std::path::{Path, PathBuf};

use crate::config::{self, ancestry, dirs};
use crate::os::paths;

/// What a command could use to run code outside the sandbox later.
const PROTECTED_NAMES: &[&str] = &["hooks", "config", "config.worktree", "commondir"];
const MAX_MODULE_DEPTH: usize = 6;
const MAX_CONFIG_FILES: usize = 32;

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

/// The files of git's configuration for the checkout that `root` is in. It has every included file,
/// whatever the condition, because its callers only guard what they find.
pub fn config_files(root: &Path) -> Vec<PathBuf> {
    let of_checkout = git_folders(root)
        .into_iter()
        .flat_map(|it| [it.join("config"), it.join("config.worktree")]);
    let of_user = [dirs::home().join(".gitconfig"), dirs::config_home().join("git/config")];
    let mut files: Vec<PathBuf> =
        of_checkout.chain(of_user).filter(|file| file.is_file()).collect();
    for at in 0..MAX_CONFIG_FILES {
        let Some(file) = files.get(at).cloned() else { break };
        files.extend(
            paths_in(&file, "path")
                .into_iter()
                .map(|included| file.with_file_name("").join(included)),
        );
    }
    files
}

/// The folders that `core.hooksPath` may name, other than those that hold `root`.
pub fn hooks_folders(root: &Path) -> Vec<PathBuf> {
    let named = config_files(root).into_iter().flat_map(|file| paths_in(&file, "hookspath"));
    let folders = named.map(|folder| paths::real(&ancestry::top(root).join(folder)));
    folders.filter(|folder| !root.starts_with(folder)).collect()
}

/// The values of `key` in any section of one file. Running git for this would slow every turn's start.
fn paths_in(file: &Path, key: &str) -> Vec<PathBuf> {
    let value = |line: &str| {
        let (name, value) = line.split_once('=')?;
        let value = value
            .trim()
            .strip_prefix('"')
            .map_or(value.split(['#', ';']).next(), |it| it.split('"').next())?;
        name.rsplit(']')
            .next()?
            .trim()
            .eq_ignore_ascii_case(key)
            .then(|| dirs::expand_home(value.trim()))
    };
    config::read_text(file).ok().flatten().unwrap_or_default().lines().filter_map(value).collect()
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
    let text = config::read_text(file).ok()??;
    file.parent()?.join(text.strip_prefix(label)?.trim()).canonicalize().ok()
}
