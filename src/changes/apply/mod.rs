//! Takes changes from their approval to the files, and records them in the ledger.

pub mod approval;
pub mod batch;
pub mod buffer_reload;
pub mod proposal;
pub mod recording;
pub mod step;
pub mod transaction;
