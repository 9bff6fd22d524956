//! The operating system: files, process trees and watchers.
//! Only this module and `sandbox` have code that depends on the platform.

pub mod beneath;
pub mod chat_temp_dir;
pub mod disk;
pub mod memory;
pub mod paths;
pub mod process_tree;
pub mod programs;
pub mod scratch;
pub mod socket;
mod user_browser;
#[cfg_attr(not(linux_kernel), path = "no_watch.rs")]
mod watch;
pub mod watchdog;

pub use chat_temp_dir::ChatTempDir;
pub use process_tree::{ProcessTree, process_mark, reap};
pub use programs::{find_in_applications, find_program, find_program_on, own_program};
pub use scratch::Scratch;
pub use watch::{Watch, WatchEvent, is_local};

pub const IS_MACOS: bool = cfg!(target_os = "macos");
pub use user_browser::open_in_browser;
