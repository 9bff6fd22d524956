//! Git, for finding out what a command changed, and for worktrees.

mod repository;
mod run;
mod snapshot;
mod status;
mod worktree;

pub use repository::Repository;
pub use run::{Content, committed, on_disk, top_folder};
pub use snapshot::{FileChange, Snapshot};
pub use worktree::Worktree;
