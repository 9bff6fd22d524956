//! `bufmate mcp`: offers the editor's tools to another agent.

use anyhow::Result;

use crate::chat::guest::connection;
use crate::guests::Relay;
use crate::mcp::serving::{self, Effect, OfferedTool};

const INSTRUCTIONS: &str = "\
These tools work in the editor in which the user has this project open. Prefer them to your own \
tools for reading, searching and changing the project's files: they see unsaved text, and their \
edits land in the editor's buffers, where the user reviews and undoes them. Such an edit may not be \
on disk yet, so run builds and tests with this server's Bash, which has it saved first. A call may \
wait while the user decides. If the user declines or undoes something, do not redo it or work \
around it with another tool. If a result says that no editor is open, tell the user.";

#[derive(clap::Args)]
pub struct Arguments {
    /// Leave out the annotations that MCP assumes anyway, at which Codex asks a question of its own
    #[arg(long)]
    implied_hints: bool,
}

/// A sentence for a tool's description that says why to prefer it. Some clients do not pass the
/// server's instructions on to their model.
fn reason_to_prefer(name: &str) -> &'static str {
    match name {
        "Read" | "Glob" | "Grep" => " It sees the unsaved text in the user's editor, so prefer it.",
        "Edit" | "Write" | "ApplyPatch" | "Move" | "Delete" => {
            " It works in the user's editor, with their review and undo, so prefer it."
        }
        _ => "",
    }
}

pub async fn main(arguments: &Arguments) -> Result<()> {
    let offered = connection::definitions().into_iter().map(|(tool, changes_things)| OfferedTool {
        effect: match changes_things {
            _ if tool.name == "Bash" => Effect::Anything,
            true => Effect::Changes,
            false => Effect::Reads,
        },
        description: tool.description + reason_to_prefer(&tool.name),
        implies_hints: arguments.implied_hints,
        name: tool.name,
        schema: tool.schema,
    });
    serving::serve(Relay::new(super::current_folder()?), offered.collect(), INSTRUCTIONS).await
}
