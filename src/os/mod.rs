//! The operating system: files, child processes, sandboxes and watchers.
//! No other module has code that depends on the platform.

pub mod disk;
mod output;
pub mod paths;
mod process;
mod programs;
pub mod sandbox;
mod scratch;
mod tree;
#[cfg_attr(not(target_os = "linux"), path = "no_watch.rs")]
mod watch;
pub mod watchdog;

pub use output::{Capture, readable};
pub use process::{Exit, Finished, Launch, end_all};
pub use programs::{find_program, own_program};
pub use scratch::Scratch;
pub use tree::{Tree, process_mark, reap};
pub use watch::Watch;

pub const IS_MACOS: bool = cfg!(target_os = "macos");
