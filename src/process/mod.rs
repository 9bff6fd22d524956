//! Starts child processes, in or outside the sandbox, and reads their output.

mod capture;
mod launch;
pub mod login_path;
mod printout;
mod running;
mod screen;
mod service;

pub use capture::{Capture, readable};
pub use launch::{Launch, end_all, is_alive};
pub use printout::Printout;
pub use running::{Exit, Finished, Running};
pub use service::Service;
