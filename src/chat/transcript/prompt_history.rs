//! What the user has sent before in this project, for a prompt's history.

use std::collections::HashSet;

use super::Stored;
use crate::chat::lifecycle::chats::Chats;
use crate::chat::lifecycle::handle::ChatHandle;
use crate::chat::transcript;
use crate::host::Event;
use crate::log::LogError;

const CHATS_READ: usize = 10;
const MAX_PROMPTS: usize = 100;

/// Newest first, starting with those of the `current` chat.
pub fn prompts(chats: &Chats, current: Option<&ChatHandle>) -> Vec<String> {
    let own = current
        .and_then(|chat| chat.transcript().with_records(messages).or_log("cannot read the chat"));
    let stored = transcript::list(Some(&chats.workspace.root())).into_iter().take(CHATS_READ);
    let earlier =
        stored.filter_map(|chat| transcript::load(&chat.chat_id).or_log("cannot read a chat"));
    let mut seen = HashSet::new();
    let all = own.into_iter().chain(earlier.map(messages)).flatten();
    all.filter(|text| seen.insert(text.clone())).take(MAX_PROMPTS).collect()
}

fn messages(stored: Stored) -> Vec<String> {
    let (mut texts, mut is_own) = (Vec::new(), true);
    for event in stored.into_events() {
        match event {
            Event::TurnStarted { scheduled, rewrite, .. } => is_own = !scheduled && !rewrite,
            Event::UserMessage { text, .. } if is_own => {
                texts.push(crate::chat::context::prompt::without_attachments(&text).to_owned())
            }
            _ => {}
        }
    }
    texts.into_iter().rev().filter(|text| !text.is_empty()).collect()
}
