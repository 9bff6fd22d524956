//! Edits that went to a buffer which the editor does not report to us.

use std::path::{Path, PathBuf};

use super::Workspace;
use super::buffers::matches_disk;
use crate::os::disk;

pub(super) struct Unseen {
    pub expected: String,
    pub disk: Option<disk::Stamp>,
    /// The version that an editor which counts edits from 0 has reached.
    pub version: i32,
}

impl Workspace {
    /// Files whose last edit went to an unreported buffer that has not been saved since.
    pub fn unseen_edits(&self) -> Vec<PathBuf> {
        let mut unseen = self.unseen.lock();
        unseen.retain(|path, edit| {
            // An editor that opened the file for the edit may report it only afterwards.
            let reported = self.buffers.get(path).is_some();
            if reported {
                self.buffers.mark_agent_edit(path, &edit.expected, &edit.expected);
            }
            !reported
        });
        let unsaved = |path: &Path, edit: &Unseen| {
            disk::stamp(path) == edit.disk && !matches_disk(path, &edit.expected)
        };
        unseen
            .iter()
            .filter(|(path, edit)| unsaved(path, edit))
            .map(|(path, _)| path.clone())
            .collect()
    }

    /// The user says that these buffers hold nothing worth waiting for.
    pub fn forget_unseen_edits(&self) {
        self.unseen.lock().clear();
    }

    pub(super) fn unseen_message(&self, real: &Path) -> String {
        format!(
            "{} may have unsaved changes that bufmate cannot see, because the editor does not attach it to this file \
             type. Ask the user to save the file and close its buffer",
            self.display(real)
        )
    }
}
