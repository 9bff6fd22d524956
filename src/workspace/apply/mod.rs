//! Applies one change to a buffer or to the disk, and finds out what became of it.

pub mod change;
pub mod delivery;
pub mod landing;
pub mod misplaced;
pub mod moving;
mod outgoing;
mod placement;
pub mod whole_file;
