//! Tells the user and the model when a command has thrown uncommitted work away, as `git checkout FILE`
//! does without a word.

use std::collections::HashSet;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use crate::git::status::{self, Uncommitted};
use crate::git::top_folder;
use crate::host::Level;
use crate::log::LogError;
use crate::permissions::Caller;

/// A checkout's uncommitted files before a command.
pub struct UncommittedWork {
    top: PathBuf,
    head: Option<(String, i64)>,
    started: i64,
    files: Vec<(PathBuf, Uncommitted, Identity)>,
}

/// A file's inode, size and modification time, all of which a rename keeps.
type Identity = (u64, u64, i64, i64);

impl UncommittedWork {
    /// Asking git is slow in a large checkout, so only a line that names git is looked at.
    pub async fn before(caller: &Caller, line: &str) -> Option<Self> {
        line.split(|c: char| !c.is_alphanumeric()).find(|word| *word == "git")?;
        let (rules, started) = (caller.rules(), jiff::Timestamp::now().as_second());
        let (top, sandbox) =
            (top_folder(&rules.workspace.root())?.to_owned(), rules.sandbox.as_ref());
        let (head, files) =
            tokio::join!(status::head(&top, sandbox), status::uncommitted(&top, sandbox));
        let with_identity =
            |(path, state): (PathBuf, _)| identity(&path).map(|it| (path, state, it));
        let files = files
            .or_log("cannot ask git what is uncommitted")?
            .into_iter()
            .filter_map(with_identity);
        Some(Self { files: files.collect(), top, head, started })
    }

    /// Returns a note for the model.
    pub async fn tell_if_discarded(mut self, caller: &Caller) -> Option<String> {
        self.files.retain(|(path, _, before)| identity(path) != Some(*before));
        self.files.first()?;
        let rules = caller.rules();
        let sandbox = rules.sandbox.as_ref();
        let (head, now) =
            tokio::join!(status::head(&self.top, sandbox), status::uncommitted(&self.top, sandbox));
        let now = now.or_log("cannot ask git what is uncommitted")?;
        if head != self.head && head.is_some_and(|(_, time)| time >= self.started) {
            // A new commit may hold the work.
            return None;
        }
        let elsewhere: HashSet<Identity> = now.keys().filter_map(|path| identity(path)).collect();
        let is_discarded = |(path, before, was): &(PathBuf, Uncommitted, Identity)| match (
            before,
            now.get(path),
        ) {
            _ if elsewhere.contains(was) => false,
            (Uncommitted::Unstaged(staged), Some(Uncommitted::Staged(now))) => staged == now,
            (_, now) => now.is_none(),
        };
        let paths: Vec<PathBuf> =
            self.files.into_iter().filter(is_discarded).map(|(path, ..)| path).collect();
        let names = rules.workspace.display_all(paths.first().map(|_| &paths)?);
        caller.notice(
            Level::Warning,
            format!("A command took the uncommitted work out of {names}. `/undo` brings it back."),
        );
        Some(format!(
            "[It took the uncommitted work out of {names}, which may have been the user's. Unless you \
             meant that or stashed it, tell them: their `/undo` brings it back.]"
        ))
    }
}

fn identity(path: &Path) -> Option<Identity> {
    path.symlink_metadata().ok().map(|it| (it.ino(), it.len(), it.mtime(), it.mtime_nsec()))
}
