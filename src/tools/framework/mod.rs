//! What all tools share: the `Tool` trait, their input and output, and the hooks around a call.

pub mod arguments;
pub mod context;
pub mod edit_batch;
pub mod hooks;
pub mod output;
pub mod schema;
pub mod tool;
pub mod tool_search;
