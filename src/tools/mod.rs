//! The `Tool` trait, the registry, and a folder for each kind of tool.

mod agents;
mod code;
mod files;
mod framework;
mod integrations;
mod registry;
mod search;
mod shell;
mod web;

pub use agents::subagent_message::{Recipient, Role, SubagentMessage, SubagentSender};
pub use files::editing::settle;
pub use files::read::image;
pub use files::read::pdf::extract::main as extract_pdf_text;
pub use files::read::read_file;
pub use files::rewrite_edit::RewriteEdit;
pub use files::worktree::users_checkout;
pub use framework::context::ToolContext;
pub use framework::edit_batch::{BATCHED_TOOLS, EditBatch};
pub use framework::hooks;
pub use framework::output::Output;
use framework::tool::judged_path;
pub use framework::tool::{AnyTool, NoInput, PlannedAction, Spec, Tool, define};
pub use registry::{Registry, built_in};
pub use web::browser::Browser;
