//! Every process that runs in the project, and the chat's list of tasks.

pub mod checks;
mod runner;
pub mod save_gate;
pub mod saving;
pub mod tasks;
mod watching;

pub use runner::{Command, Purpose, Ran, Runner};
