//! Files as exact values: bytes, mode and link target. Undo, drafts, worktrees and the language
//! servers' view all describe files with these types, and combine versions with this `merge`.

mod blob;
pub mod classify;
mod merge;
mod node;
pub mod snapshot;
mod store;
pub mod write;
pub mod write_journal;

pub use blob::{BLOB_FIELD, Blob};
pub use merge::{Merged, MergedFile, merge, merge_file, reads_alike};
pub use node::{FileDiff, Node, Tree, Version};
pub use store::Store;

/// The largest file that is copied before a command, or kept as a draft's build output.
pub const MAX_COPY_BYTES: u64 = 16 << 20;
/// The limit for all such copies together.
pub const MAX_TOTAL_COPY_BYTES: u64 = 256 << 20;
