//! One file's part of a revert.

use std::path::PathBuf;
use std::time::SystemTime;

use crate::changes::ledger::file_record::FileRecord;
use crate::os::disk;
use crate::tree::{FileDiff, Version};
use crate::workspace::Put;

pub struct Target {
    pub path: PathBuf,
    pub entry: FileRecord,
    /// `None` stands for all of them.
    pub hunks: Option<Vec<usize>>,
}

impl Target {
    /// Replaces the whole file. A generated one gets its old time back.
    pub fn put(&self, before: Version, after: Version) -> Put {
        let Self { path, entry, .. } = self;
        let old_time = || entry.modified_before.map_or(SystemTime::now(), disk::system_time);
        Put {
            modified: entry.is_generated.then(old_time),
            keeps_hard_links: !entry.by_command && !entry.is_generated,
            ..FileDiff { path: path.clone(), before, after }.into()
        }
    }
}
