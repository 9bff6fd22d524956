//! A chat on disk: append-only JSON Lines.

mod live;
mod record;
mod store;
mod writer;

pub use live::Transcript;
pub use record::{Record, SavedState, Stored, parse};
pub use store::{Summary, delete, ensure_unlocked, exists, list, load, rename, resolve};
