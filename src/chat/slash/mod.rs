//! Slash commands. They are the same in every editor, because they are just text.

mod parse;
mod run;

pub use parse::{BUILT_IN, Command, Input, Kind, custom_commands, parse};
pub(super) use run::run_beside_turn;
