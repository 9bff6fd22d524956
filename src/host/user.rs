//! The traits through which the core reaches the user.

use super::event::{Event, Level};
use super::ids::ChatId;

/// A front end. Its methods must not block, and must not call back into a chat.
pub trait User: Send + Sync {
    fn show(&self, chat_id: &ChatId, event: &Event);

    /// Shows one short line that is not part of the chat on screen, such as the start of a
    /// scheduled turn.
    fn announce(&self, _level: Level, _text: &str) {}

    /// Whether this is the chat that the user has in view.
    fn shows(&self, _chat_id: &ChatId) -> bool {
        true
    }

    /// Whether anyone can answer questions. If not, whatever would ask is refused.
    fn can_answer(&self) -> bool;
}

/// One chat's events. Each is stored, and then shown.
pub trait Events: Send + Sync {
    fn emit(&self, event: Event);

    fn notice(&self, level: Level, text: &str) {
        self.emit(Event::Notice { level, text: text.to_owned() });
    }
}
