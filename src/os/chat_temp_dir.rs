//! A chat's temporary files: those that its sandboxed commands make, and their long output.

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::fs::File;
use std::path::{Component, Path, PathBuf};

use anyhow::Result;
use parking_lot::Mutex;

use super::scratch::{self, Scratch};
use crate::log::LogError;

pub const TMP: &str = "/tmp";
const OUTPUTS_KEPT: usize = 20;

/// Its folder is made at first use, and removed with it.
pub struct ChatTempDir {
    folder: PathBuf,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    scratch: Option<Scratch>,
    outputs: usize,
    /// The entries of the real `/tmp` that show in the chat's own.
    borrowed: BTreeSet<OsString>,
}

impl Default for ChatTempDir {
    fn default() -> Self {
        Self { folder: scratch::unused_path(), state: Mutex::default() }
    }
}

impl ChatTempDir {
    pub fn folder(&self) -> &Path {
        &self.folder
    }

    /// What sandboxed commands have as `$TMPDIR`, and under bubblewrap as `/tmp`.
    pub fn tmp(&self) -> PathBuf {
        self.folder.join("tmp")
    }

    /// Where lines report the status of each command.
    pub fn statuses(&self) -> PathBuf {
        self.folder.join("statuses")
    }

    pub fn create(&self) -> Result<()> {
        let mut state = self.state.lock();
        if state.scratch.is_none() {
            state.scratch = Some(Scratch::at(self.folder.clone())?);
        }
        Ok([self.tmp(), self.statuses()].iter().try_for_each(std::fs::create_dir_all)?)
    }

    /// The names of what commands and tools have left in `tmp`.
    pub fn entries(&self) -> Vec<OsString> {
        let names =
            self.tmp().read_dir().into_iter().flatten().flatten().map(|entry| entry.file_name());
        // bubblewrap leaves a mount point there for each borrowed entry.
        let borrowed = &self.state.lock().borrowed;
        names.filter(|name| !borrowed.contains(name)).collect()
    }

    /// A second temporary folder, with nothing that earlier commands have left in it.
    pub fn empty_tmp(&self) -> Result<PathBuf> {
        let folder = self.folder.join("new");
        self.create()?;
        super::beneath::remove_all(&folder)?;
        std::fs::create_dir(&folder)?;
        Ok(folder)
    }

    pub fn new_output_file(&self) -> Result<(File, PathBuf)> {
        self.create()?;
        let path = |number: usize| self.folder.join(format!("output-{number}.log"));
        let outputs = &mut self.state.lock().outputs;
        *outputs += 1;
        if *outputs > OUTPUTS_KEPT {
            std::fs::remove_file(path(*outputs - OUTPUTS_KEPT)).or_log("cannot remove old output");
        }
        Ok((File::create_new(path(*outputs))?, path(*outputs)))
    }

    /// Has the entries of the real `/tmp` that hold `paths` show in the chat's own from now on,
    /// unless that has one of the same name. Returns all that do.
    pub fn borrow(&self, paths: impl IntoIterator<Item = PathBuf>) -> Vec<PathBuf> {
        let borrowed = &mut self.state.lock().borrowed;
        for path in paths {
            borrowed.extend(entry_of_tmp(&path).filter(|name| self.is_only_real(name)));
        }
        borrowed.iter().map(|name| Path::new(TMP).join(name)).collect()
    }

    /// Where a path that a command would find in the chat's own `/tmp` really is.
    pub fn behind(&self, path: &Path) -> Option<PathBuf> {
        let below = path.strip_prefix(TMP).ok()?;
        let is_real = |name| self.state.lock().borrowed.contains(&name) || self.is_only_real(&name);
        (!entry_of_tmp(path).is_some_and(is_real)).then(|| self.tmp().join(below))
    }

    fn is_only_real(&self, name: &OsString) -> bool {
        let has = |folder: &Path| folder.join(name).symlink_metadata().is_ok();
        has(Path::new(TMP)) && !has(&self.tmp())
    }
}

fn entry_of_tmp(path: &Path) -> Option<OsString> {
    match path.strip_prefix(TMP).ok()?.components().next()? {
        Component::Normal(name) => Some(name.to_owned()),
        _ => None,
    }
}
