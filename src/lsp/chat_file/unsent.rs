//! Keeps what the user had written in a chat and not sent, while another chat is in view.

use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use crate::chat::transcript;
use crate::config::dirs;
use crate::host::ChatId;
use crate::log::LogError;

/// Where one chat's unsent text is kept.
#[derive(Clone, PartialEq)]
pub(super) struct Slot(PathBuf);

impl Slot {
    /// Nothing leads back to a chat without messages, so each chat file has one slot for all of those.
    pub fn of(chat_id: Option<&ChatId>, chat_file: &Path) -> Self {
        Self(match chat_id.filter(|id| transcript::exists(id)) {
            Some(id) => dirs::chat_files(id).join("unsent-1.md"),
            None => dirs::state()
                .join("unsent-1")
                .join(crate::text::digest(chat_file.as_os_str().as_bytes())),
        })
    }

    /// Returns false if the text must stay in the prompt.
    pub fn keep(&self, text: &str) -> bool {
        dirs::write_private(&self.0, text.as_bytes()).or_log("cannot keep a prompt").is_some()
    }

    pub fn read(&self) -> Option<String> {
        std::fs::read_to_string(&self.0).ok()
    }

    /// Call it once the text is back in the prompt.
    pub fn forget(&self) {
        std::fs::remove_file(&self.0).or_log("cannot remove a kept prompt");
    }
}
