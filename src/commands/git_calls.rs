//! What only git can tell about a command line that reads from a repository.

use std::path::Path;

use anyhow::Result;

use crate::config::Mode;
use crate::git::{self, Programs};
use crate::policy::{GitFacts, Policy, ShellAnalysis};

/// Gathers what the policy must know about the git calls in `line` before it judges them. No
/// program of an untrusted repository runs for this.
pub async fn facts(policy: &Policy, line: &str, folder: Option<&Path>) -> GitFacts {
    if !line.contains("git") || policy.mode == Mode::Yolo && !policy.has_denials() {
        return GitFacts::default();
    }
    let analysis = policy.analyse(line, folder);
    let facts = async {
        let programs = programs(&analysis).await?;
        let mut facts = GitFacts::default();
        // Turning them off would also reach the line's other commands, such as a commit.
        if !analysis.has_only_known_programs {
            facts.programs = programs.as_ref().and_then(Programs::names);
        }
        for call in analysis.git_calls.iter().filter(|call| call.folder.is_dir()) {
            facts.printed.extend(
                git::printed::files(&call.folder, &call.arguments, programs.as_ref()).await?,
            );
        }
        anyhow::Ok(facts)
    };
    facts.await.unwrap_or_else(|error| GitFacts {
        doubt: Some(format!("{error:#}")),
        ..GitFacts::default()
    })
}

/// The variables for a line that only reads, and a note for the model if they turn anything off.
pub(super) async fn safeguards(
    analysis: &ShellAnalysis,
) -> Result<(Vec<(String, String)>, Option<String>)> {
    if !analysis.has_only_known_programs {
        return Ok(Default::default());
    }
    let Some(programs) = programs(analysis).await? else { return Ok(Default::default()) };
    let note = programs.names().map(|names| {
        format!(
            "[git ran without the programs that this repository configures ({names}), so files that \
             they convert may look changed. The user can allow them with /trust.]"
        )
    });
    Ok((programs.environment(), note))
}

async fn programs(analysis: &ShellAnalysis) -> Result<Option<Programs>> {
    Programs::of_command(analysis.git_calls.iter().map(|call| call.folder.as_path()).collect())
        .await
}
