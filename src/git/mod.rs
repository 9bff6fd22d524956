//! Runs git: to learn which files it can give back exactly, and for worktrees. Nothing here changes
//! the user's index, stash, refs or objects, except that a worktree gets a branch.

mod distrust;
pub mod index;
pub mod new_history;
pub mod objects;
pub mod printed;
pub mod refs;
mod run;
pub mod status;
mod worktree;

pub use distrust::Programs;
pub use run::top_folder;
pub use worktree::Worktree;
