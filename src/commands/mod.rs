//! Every process that runs in the project, and the chat's list of tasks.

mod change_recorder;
pub mod check_command;
mod check_queue;
pub mod checked_files;
mod command;
mod connections;
mod discarded_work;
pub mod edit_checks;
mod execution;
pub mod findings;
pub mod git_calls;
mod jobs;
mod runner;
pub mod save_gate;
pub mod saving;
mod status_log;
pub mod tasks;

pub use command::{Command, OnTimeout, Purpose, Ran};
pub use jobs::LONGEST_JOB;
pub use runner::Runner;
