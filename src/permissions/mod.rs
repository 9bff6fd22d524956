//! A chat's mode and grants, and asking the user for more. `policy` makes the decisions, and this
//! module keeps the state.

mod caller;
pub mod chat_permissions;
mod choices;
mod disk_files;
mod queue;
mod rules;
mod ruling;
mod secret_files;

pub use caller::{Caller, declined};
pub use chat_permissions::ChatPermissions;
pub use disk_files::DiskFiles;
pub use rules::{Choices, Rules};
pub use ruling::{Decider, Ruling};
pub use secret_files::Reach;
