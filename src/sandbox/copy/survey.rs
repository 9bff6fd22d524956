//! Finds the folders in which an earlier draft's copy, or the project, no longer fits the manifest.
//!
//! It only reads, so both trees are surveyed at once, and the passes that write visit few folders.

use std::path::{Path, PathBuf};

use super::changed_folders::ChangedFolders;
use super::manifest::{Manifest, Mirrored, Seen};
use super::relocation::below;

/// One of the two trees.
pub struct Survey<'a> {
    pub manifest: &'a Manifest,
    /// The folder that stands for `/`.
    pub prefix: &'a Path,
    /// What the manifest expects of an entry in this tree.
    pub expected: fn(&Mirrored) -> Option<Seen>,
    pub changed: &'a mut ChangedFolders,
}

impl Survey<'_> {
    /// Has the next pass read only the folders that differ. Blocks.
    pub fn run(mut self, tops: &[PathBuf]) {
        if self.changed.begin_survey() {
            tops.iter().for_each(|top| self.visit(top));
        }
    }

    fn visit(&mut self, folder: &Path) {
        let (real, known) = (below(self.prefix, folder), self.manifest.entries(folder));
        self.changed.follow(&real);
        let (mut found_count, mut matching_count, mut inner_folders) = (0, 0, Vec::new());
        for entry in real.read_dir().into_iter().flatten().flatten() {
            found_count += 1;
            let name = entry.file_name();
            let Some(mirrored) = known.and_then(|known| known.get(&name)) else { continue };
            let seen = entry.metadata().ok().and_then(|it| Seen::of(&it));
            if seen.is_some() && seen == (self.expected)(mirrored) {
                matching_count += 1;
            }
            if [seen, mirrored.copy].iter().all(|it| it.is_some_and(Seen::is_folder)) {
                inner_folders.push(folder.join(name));
            }
        }
        if [found_count, known.map_or(0, |known| known.len())] != [matching_count; 2] {
            self.changed.add(&real);
        }
        inner_folders.iter().for_each(|inner| self.visit(inner));
    }
}
