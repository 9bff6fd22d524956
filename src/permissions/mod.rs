//! What a chat may do, and the asking that widens it. `policy` judges; this module keeps the state.

mod caller;
mod choices;
mod disk_files;
mod in_force;
mod queue;
mod rules;
mod ruling;

pub use caller::{Caller, declined};
pub use disk_files::DiskFiles;
pub use in_force::ChatPermissions;
pub use rules::{Choices, Rules};
pub use ruling::{Decider, Ruling};
