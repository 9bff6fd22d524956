//! The tools that read and change files.

pub mod apply_patch;
pub mod delete;
pub mod edit;
pub mod editing;
pub mod move_file;
pub mod notebook_edit;
pub mod read;
pub mod rewrite_edit;
pub mod worktree;
pub mod write;
