//! The project as the agent sees it: open buffers over the disk.

pub mod apply;
pub mod buffers;
mod draft_files;
mod project;
pub mod search;
pub mod seen;

pub use apply::change::{Change, Edit, Landed, Put, Transition};
pub use apply::delivery::DeliveryOptions;
pub use apply::moving::{Move, Mover};
pub use buffers::document::{DiskState, matches_disk};
pub use buffers::documents::{Buffer, Documents, Revision};
pub use buffers::mirror::{BufferName, Form, Mirror};
pub use buffers::renames::Rename;
pub use draft_files::{CommandOutput, DraftFiles};
pub use project::{Cover, REPORT_TIMEOUT, SCRATCH_FOLDER, Workspace};
