//! One turn: the model's steps, their tool calls, and how it ends.

pub mod audit;
pub mod calls;
pub mod dispatch;
pub mod ending;
pub mod hooks;
pub mod incomplete_replies;
mod masked_input;
pub mod model_loop;
pub mod repeated_calls;
pub mod rewrite;
pub mod setup;
pub mod slow_calls;
pub mod subagents;
mod users_command;
pub mod work;
