//! Keeps what the user had written in a chat and not sent, while another chat is in view.

use std::path::PathBuf;

use crate::chat::transcript;
use crate::config::dirs;
use crate::host::ChatId;
use crate::log::LogError;

fn path_of(chat_id: &ChatId) -> PathBuf {
    dirs::chat_files(chat_id).join("unsent-1.md")
}

/// Returns false if the text must stay in the prompt, as when nothing leads back to that chat.
pub(super) fn keep(chat_id: &ChatId, text: &str) -> bool {
    transcript::exists(chat_id)
        && dirs::write_private(&path_of(chat_id), text.as_bytes())
            .or_log("cannot keep a prompt")
            .is_some()
}

pub(super) fn read(chat_id: &ChatId) -> Option<String> {
    std::fs::read_to_string(path_of(chat_id)).ok()
}

/// Call it once the text is back in the prompt.
pub(super) fn forget(chat_id: &ChatId) {
    std::fs::remove_file(path_of(chat_id)).or_log("cannot remove a kept prompt");
}
