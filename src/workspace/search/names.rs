//! Finding files by their paths.

use std::collections::{BTreeSet, HashSet};
use std::path::{Path, PathBuf};

use anyhow::Result;
use parking_lot::Mutex;

use super::ignore_rules::IgnoreRules;
use super::left_out::Reason;
use super::patterns;
use super::repeat::Evidence;
use super::scope::{Found, Scope};
use super::walk::{self, EntryKind, Visit};

/// The latest Glob and its answer.
#[derive(Default)]
pub struct LastGlob(Mutex<Option<(GlobKey, Evidence, Found<PathBuf>)>>);

/// The inputs of a Glob. Together with the `Evidence`, they determine its result.
#[derive(PartialEq)]
struct GlobKey {
    pattern: String,
    limit: usize,
    includes_ignored: bool,
    /// The start, and the ignore files above it.
    files: Vec<PathBuf>,
    not_on_disk: BTreeSet<PathBuf>,
    removed: HashSet<PathBuf>,
}

impl Scope {
    /// Files and folders whose path below the start matches `pattern`.
    pub fn glob(mut self, pattern: &str, limit: usize, last: &LastGlob) -> Result<Found<PathBuf>> {
        let [start] = &self.starts[..] else { return self.matching(pattern, limit) };
        let above = IgnoreRules::sources_above(start).flat_map(|(folder, it)| it.files(folder));
        let question = GlobKey {
            pattern: pattern.to_owned(),
            limit,
            includes_ignored: self.includes_ignored,
            files: [start.clone()].into_iter().chain(above).collect(),
            not_on_disk: self.buffers.keys().filter(|file| !file.exists()).cloned().collect(),
            removed: self.removed.clone(),
        };
        if let Some((asked, evidence, found)) = &*last.0.lock()
            && *asked == question
            && evidence.still_holds(start, &self.guard)
        {
            return Ok(found.clone());
        }
        let mut evidence = Evidence::begin();
        question.files.iter().for_each(|file| evidence.note_stamp(file.clone()));
        self.evidence = Some(evidence.into());
        let found = self.matching(pattern, limit)?;
        let is_complete = !self.cancel.is_cancelled()
            && found.left_out.reasons().all(|(reason, ..)| reason != Reason::Unreadable);
        let evidence = self.evidence.map(Mutex::into_inner);
        let evidence = evidence.filter(|evidence| is_complete && !evidence.is_too_large());
        *last.0.lock() = evidence.map(|evidence| (question, evidence, found.clone()));
        Ok(found)
    }

    fn matching(&self, pattern: &str, limit: usize) -> Result<Found<PathBuf>> {
        let wants_files = !pattern.ends_with('/');
        // In a list of everything, the files' paths show the folders already.
        let wants_folders = !["**", "**/*"].iter().any(|end| pattern.ends_with(end));
        let pattern = pattern.trim_end_matches('/');
        let matcher = patterns::matcher(&[pattern])?;
        let wanted = |relative: &Path, kind| {
            (if kind == EntryKind::Folder { wants_folders } else { wants_files })
                && matcher.is_match(relative)
        };
        Ok(self.list(limit, patterns::depth(pattern), &wanted))
    }

    /// Files whose path below the start passes `wanted`.
    pub fn files(&self, limit: usize, wanted: impl Fn(&Path) -> bool + Sync) -> Found<PathBuf> {
        self.list(limit, usize::MAX, &|relative, kind| {
            kind != EntryKind::Folder && wanted(relative)
        })
    }

    fn list(&self, limit: usize, depth: usize, wanted: walk::Filter) -> Found<PathBuf> {
        self.walk(limit, depth, wanted, || |path: &Path, _| Visit::Found(path.to_owned(), 1))
    }
}
