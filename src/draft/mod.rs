//! A draft: the agent's private changes, the overlay in which its commands run, its review, and
//! accepting it.

pub mod accept;
pub mod accepted_tree;
pub mod checks;
pub mod discarded_work;
pub mod editable_files;
pub mod outline;
pub mod review;
mod state;
mod test_changes;
pub mod without_working_copy;
pub mod working_copy;

pub use state::{CommandLog, Draft, Entry, MadeBy, Postponed, Winner};
