//! Finding files by their paths.

use std::path::{Path, PathBuf};

use anyhow::Result;

use super::patterns;
use super::scope::{Found, Scope};
use super::walk::{self, Kind, Visit};

impl Scope {
    /// Files and folders whose path below the start matches `pattern`.
    pub fn glob(&self, pattern: &str, limit: usize) -> Result<Found<PathBuf>> {
        let wants_files = !pattern.ends_with('/');
        // In a list of everything, the files' paths show the folders already.
        let wants_folders = !["**", "**/*"].iter().any(|end| pattern.ends_with(end));
        let pattern = pattern.trim_end_matches('/');
        let matcher = patterns::matcher(&[pattern])?;
        let wanted = |relative: &Path, kind| {
            (if kind == Kind::Folder { wants_folders } else { wants_files })
                && matcher.is_match(relative)
        };
        Ok(self.list(limit, patterns::depth(pattern), &wanted))
    }

    /// Files whose path below the start passes `wanted`.
    pub fn files(&self, limit: usize, wanted: impl Fn(&Path) -> bool + Sync) -> Found<PathBuf> {
        self.list(limit, usize::MAX, &|relative, kind| kind != Kind::Folder && wanted(relative))
    }

    fn list(&self, limit: usize, depth: usize, wanted: walk::Filter) -> Found<PathBuf> {
        self.walk(limit, depth, wanted, || |path: &Path, _| Visit::Found(path.to_owned(), 1))
    }
}
