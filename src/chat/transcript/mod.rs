//! A chat on disk: append-only JSON Lines.

mod activity;
mod listing;
mod live;
pub mod markdown;
pub mod prompt_history;
mod record;
mod store;
mod writer;

pub use activity::{Activity, INTERRUPTED};
pub use listing::{Listed, list, list_with, resolve};
pub use live::Transcript;
pub use record::{Record, SavedState, Stored, parse};
pub use store::{delete, ensure_unlocked, exists, is_locked, load, rename};
