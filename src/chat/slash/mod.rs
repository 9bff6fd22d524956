//! Slash commands. They are the same in every editor, because they are just text.

pub mod completion;
pub mod mcp_prompts;
mod parse;
mod run;

pub use parse::{
    BUILT_IN, CUSTOM_PREFIX, Command, Input, Kind, is_command_without_model, leaves_chat,
    name_to_type, parse,
};
pub(super) use run::run_beside_turn;
