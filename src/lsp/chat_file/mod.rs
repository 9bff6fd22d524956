//! The chat as a Markdown buffer, for editors without our plugin. They do not scroll to follow a
//! stream, so the prompt is at the top and the newest turn right under it.

mod body;
mod claim;
pub mod layout;
mod state;
mod unsent;

pub(super) use body::{DrawContext, OTHER_CHATS_SHOWN};
pub(super) use state::ChatFile;
