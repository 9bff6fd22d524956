//! Tells a model that is in a worktree when its call has reached into the user's checkout.

use std::path::{Path, PathBuf};

use crate::permissions::Caller;
use crate::policy::Action;

/// Through these, a command finds programs and modules without naming their folder.
const SEARCH_PATHS: [&str; 5] = ["PATH", "VIRTUAL_ENV", "CONDA_PREFIX", "PYTHONPATH", "NODE_PATH"];

/// `changed` are the files that the call has changed.
pub fn note(caller: &Caller, action: &Action, changed: &[&PathBuf]) -> Option<String> {
    let worktree = caller.permissions.choices().worktree?;
    let (checkout, own) = (&worktree.repository, &worktree.folder);
    let is_users = |path: &Path| path.starts_with(checkout) && !path.starts_with(own);
    let place = format!("the user's checkout, {}, and not your worktree", checkout.display());
    match action {
        Action::Shell(shell) => {
            let words = shell.line.split(|c: char| c.is_whitespace() || "\"'=:;&|()<>".contains(c));
            let folder = caller.workspace().root();
            let real = |word: &str| {
                // The last part may be a link to the system's interpreter, as in a virtual environment.
                let path = folder.join(word);
                crate::os::paths::real(path.parent().unwrap_or(&path))
                    .join(path.file_name().unwrap_or_default())
            };
            let is_named =
                words.filter(|word| word.contains('/')).any(|word| is_users(&real(word)));
            let leads_there = |name: &&str| {
                std::env::var_os(name)
                    .is_some_and(|it| std::env::split_paths(&it).any(|it| is_users(&it)))
            };
            let how = match SEARCH_PATHS.into_iter().find(leads_there) {
                _ if is_named => "This command names a path in".to_owned(),
                Some(name) if !caller.rules().policy.is_read_only(&shell.line) => {
                    format!("${name} leads into")
                }
                _ => return None,
            };
            Some(format!(
                "[{how} {place}. What runs from there may load that checkout's code, without your changes.]"
            ))
        }
        Action::Read(target) if is_users(&target.real) => {
            Some(format!("[This file is in {place}.]"))
        }
        Action::Write { .. } | Action::WriteAll(_) if changed.iter().any(|path| is_users(path)) => {
            Some(format!("[This changed {place}.]"))
        }
        _ => None,
    }
}
