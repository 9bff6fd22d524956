//! Which buffers hold edits of bufmate's that are not saved, across all chats.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use ropey::Rope;

use super::Ledger;
use crate::text::shared_text;
use crate::text::tracked::Hunk;
use crate::workspace::{DiskState, matches_disk};

/// A buffer that holds changes of bufmate's which its file lacks.
pub struct UnsavedFile {
    pub path: PathBuf,
    /// Saving it would save the user's own typing too.
    pub holds_typing: bool,
    /// The file has changed or gone since, so saving would overwrite that.
    pub disk_changed: bool,
}

impl Ledger {
    /// The files with unsaved edits from any chat, including closed chats.
    pub fn unsaved_files(&self) -> Vec<UnsavedFile> {
        self.refresh();
        self.unsaved_among(|_| true)
    }

    /// The entry of `unsaved_files` for `path`, from its current buffer and without a `refresh`.
    pub fn unsaved_file(&self, path: &Path) -> Option<UnsavedFile> {
        self.unsaved_among(|other| other == path).pop()
    }

    fn unsaved_among(&self, is_wanted: impl Fn(&Path) -> bool) -> Vec<UnsavedFile> {
        let documents = &self.workspace.documents;
        // Each buffer as it would be without bufmate's unsaved changes.
        let mut remainders: BTreeMap<PathBuf, Rope> = BTreeMap::new();
        for chat in self.state.lock().chats.iter().rev() {
            for (path, unsaved) in
                chat.chat_ledger.unsaved().iter().filter(|(path, _)| is_wanted(path))
            {
                let Some(buffer) = documents.get(path).filter(|_| unsaved.is_in_buffer()) else {
                    continue;
                };
                let mut text = remainders.remove(path).unwrap_or(buffer.text);
                let hunks = unsaved.tracked.locate(&text);
                if !hunks.iter().any(|hunk| hunk.mixed) {
                    shared_text::apply(
                        &mut text,
                        &Vec::from_iter(hunks.into_iter().map(Hunk::into_undo)),
                    );
                }
                remainders.insert(path.clone(), text);
            }
        }
        let describe = |(path, remainder): (PathBuf, Rope)| {
            let disk_changed = match documents.disk_state(&path)? {
                DiskState::Saved => return None,
                DiskState::Unsaved => false,
                DiskState::Outdated { .. } | DiskState::Deleted { .. } => true,
            };
            Some(UnsavedFile {
                holds_typing: !matches_disk(&path, &String::from(remainder)),
                disk_changed,
                path,
            })
        };
        remainders.into_iter().filter_map(describe).collect()
    }
}
