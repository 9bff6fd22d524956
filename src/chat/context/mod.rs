//! What the model is told: its instructions, the user's messages and its history.

pub mod agent_history;
pub mod compaction;
mod git_query;
pub mod history;
pub mod instructions;
pub mod mentions;
pub mod news;
pub mod prompt;
pub mod rewind;
pub mod situation;
pub mod system_prompt;
