//! Chats: their life, the agent loop, dispatch, compaction and transcripts.
//!
//! A front end gets a `ChatHandle` from `Chat`, sends messages through it, and receives events.

mod context;
mod drafts;
pub mod guest;
pub mod lifecycle;
pub mod overview;
pub mod slash;
pub mod transcript;
mod tries;
pub mod turn;

pub use context::history::History;
pub use context::instructions::loaded as loaded_instructions;
pub use context::prompt::{Attachment, EditorContext, Prompt};
pub use lifecycle::actor::Chat;
pub use lifecycle::chats::Chats;
pub use lifecycle::handle::{ChatHandle, DraftFileRequest, SendOptions, Sent};
pub use turn::ending::{Ending, panic_message};
pub use turn::rewrite::Rewrite;
