//! Gives the policy access to the real file system.

use std::path::{Path, PathBuf};

use crate::os::paths;
use crate::policy::Files;

/// Past this many entries, asking the user is quicker than looking.
const MAX_ENTRIES: usize = 20_000;

pub struct DiskFiles;

impl Files for DiskFiles {
    fn real(&self, path: &Path) -> PathBuf {
        paths::real(path)
    }

    fn exists(&self, path: &Path) -> bool {
        path.symlink_metadata().is_ok()
    }

    fn list(&self, folder: &Path) -> Option<Vec<String>> {
        let entries =
            std::fs::read_dir(folder).into_iter().flatten().flatten().take(MAX_ENTRIES + 1);
        let names: Vec<String> =
            entries.map(|entry| entry.file_name().into_string().ok()).collect::<Option<_>>()?;
        (names.len() <= MAX_ENTRIES).then_some(names)
    }

    fn any_below(&self, folder: &Path, skip_ignored: bool, test: &dyn Fn(&Path) -> bool) -> bool {
        let mut walk = ignore::WalkBuilder::new(folder);
        walk.standard_filters(skip_ignored)
            .hidden(false)
            .filter_entry(|entry| entry.file_name() != ".git");
        walk.build()
            .flatten()
            .enumerate()
            .any(|(count, entry)| count > MAX_ENTRIES || test(entry.path()))
    }
}
