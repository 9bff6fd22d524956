//! A chat on disk: append-only JSON Lines.

mod listing;
mod live;
pub mod markdown;
pub mod prompt_history;
mod record;
mod store;
mod writer;

pub use listing::{Summary, list, resolve};
pub use live::Transcript;
pub use record::{Record, SavedState, Stored, parse};
pub use store::{delete, ensure_unlocked, exists, load, rename};
