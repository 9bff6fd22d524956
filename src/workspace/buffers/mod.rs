//! The editor's open buffers, and how each stands to its file on disk.

mod blank_line;
pub mod document;
pub mod documents;
pub mod mirror;
pub(super) mod renames;
pub mod users_version;
