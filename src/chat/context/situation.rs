//! Tells the model where it is, and what it may do unasked.
//!
//! This goes with a message and not in the system prompt, so that all chats share a cached prefix.

use super::agent_history::AgentHistory;
use super::git_query::{GitQuery, ask_git};
use crate::chat::turn::setup::TurnSetup;
use crate::config::{Mode, Profile};
use crate::draft::checks;
use crate::git;
use crate::language::inactive_python;
use crate::permissions::Rules;
use crate::text::display::one_line;
use crate::workspace::buffers::users_version;

const MAX_LIST_BYTES: usize = 600;

/// Lets git work while the rest of a chat's first request is prepared.
pub fn ask_git_early(rules: &Rules, agent_history: &AgentHistory) -> Option<GitQuery> {
    let is_wanted = !agent_history.knows_place && rules.settings.profile == Profile::Full;
    is_wanted.then(|| git::top_folder(&rules.workspace.root()).map(ask_git))?
}

pub async fn notes(turn: &TurnSetup, agent_history: &mut AgentHistory) -> Vec<String> {
    let (caller, rules, mut notes) = (&turn.caller, turn.caller.rules(), Vec::new());
    if turn.registry.tools().is_empty() {
        return notes;
    }
    let runs_commands = turn.registry.find("Bash").is_ok() && !caller.reads_only;
    if !std::mem::replace(&mut agent_history.knows_place, true) {
        if rules.settings.profile == Profile::Full {
            notes.extend(top_of_project(&rules));
            notes.extend(checkout(turn, &rules, agent_history.git_query.take()).await);
        }
        notes.extend(inactive_python(&rules.workspace.root()).filter(|_| runs_commands).map(
            |python| {
                format!(
                    "The project's environment is not active, so run its programs as in `{}`.",
                    rules.workspace.display(&python)
                )
            },
        ));
    }
    let limits = limits(turn, runs_commands);
    let earlier = std::mem::replace(&mut agent_history.told_limits, limits.clone());
    if earlier.contains(NOBODY) && caller.can_answer {
        notes.push("The user can answer questions again.".to_owned());
    }
    notes.extend((earlier != limits && !limits.is_empty()).then_some(limits));
    notes
}

const NOBODY: &str = "Nobody can answer you in this turn, so whatever needs approval is refused.";

fn limits(turn: &TurnSetup, runs_commands: bool) -> String {
    let (caller, rules, mut sentences) = (&turn.caller, turn.caller.rules(), Vec::new());
    sentences
        .extend((!caller.can_answer && rules.policy.mode != Mode::Yolo).then(|| NOBODY.to_owned()));
    if turn.registry.find("Navigate").is_ok()
        && turn.chat.runner.language_servers.are_out_of_reach(caller)
    {
        sentences.push(
            "That includes language servers, which Navigate, Rename and a file's Diagnostics need."
                .to_owned(),
        );
    }
    if runs_commands {
        sentences.extend(rules.policy.allowed_commands());
        let checks = checks::configured(&rules);
        if rules.runs_in_draft() && !checks.is_empty() {
            sentences.push(format!(
                "When you are done, bufmate runs these checks: `{}`.",
                checks.join("`, `")
            ));
        }
    }
    sentences.join(" ")
}

fn top_of_project(rules: &Rules) -> Option<String> {
    let entries =
        ignore::WalkBuilder::new(rules.workspace.root()).max_depth(Some(1)).build().flatten();
    let name = |entry: ignore::DirEntry| {
        let slash = if entry.path().is_dir() { "/" } else { "" };
        format!("{}{slash}", entry.file_name().to_string_lossy())
    };
    let shown = entries.filter(|it| it.depth() == 1 && rules.policy.may_show(it.path(), false));
    let mut names = Vec::from_iter(shown.map(name));
    names.sort();
    (!names.is_empty())
        .then(|| format!("The project's top: {}", one_line(&names.join(" "), MAX_LIST_BYTES)))
}

async fn checkout(turn: &TurnSetup, rules: &Rules, early: Option<GitQuery>) -> Option<String> {
    let (workspace, root) = (&rules.workspace, rules.workspace.root());
    let top = git::top_folder(&root)?;
    let branch = git::status::branch(top)
        .map_or("no branch".to_owned(), |it| format!("the branch {}", one_line(&it, 100)));
    let above =
        if top == root { String::new() } else { format!(", whose top is {}", top.display()) };
    let asking = early.unwrap_or_else(|| ask_git(top));
    let changes = match turn.caller.cancel.run_until_cancelled(asking).await {
        Some(Ok(Some(mut files))) => {
            let own = turn.chat.chats.ledger.changed_files(&turn.chat.id);
            files.extend(users_version::unsaved(&workspace.documents));
            files.sort();
            files.dedup();
            let ours = Vec::from_iter(
                files.iter().filter(|file| own.contains(*file)).map(|file| workspace.display(file)),
            );
            files.retain(|file| {
                file.starts_with(&root) && !own.contains(file) && rules.policy.may_show(file, false)
            });
            let names = Vec::from_iter(files.iter().map(|file| workspace.display(file)));
            let users = match names.is_empty() {
                true => "The user has no uncommitted changes.".to_owned(),
                false => format!(
                    "The user's uncommitted changes: {}",
                    one_line(&names.join(", "), MAX_LIST_BYTES)
                ),
            };
            if ours.is_empty() {
                users
            } else {
                format!(
                    "{users}\nChanged in this chat: {}",
                    one_line(&ours.join(", "), MAX_LIST_BYTES)
                )
            }
        }
        _ => "The user may have uncommitted changes.".to_owned(),
    };
    Some(format!("Git: {branch}{above}. {changes}"))
}
