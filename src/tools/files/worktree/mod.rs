//! EnterWorktree and ExitWorktree.

mod merging;
pub mod users_checkout;

use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use async_trait::async_trait;
use schemars::JsonSchema;
use serde::Deserialize;

use crate::commands::save_gate;
use crate::commands::tasks::Kind;
use crate::git::Worktree;
use crate::host::{Approval, Risk};
use crate::log::LogError;
use crate::policy::{Action, Use};
use crate::text::display::one_line;
use crate::tools::{Output, PlannedAction, Spec, Tool, ToolContext};
use crate::tree::classify;

const MAX_MISSING_BYTES: usize = 600;

pub struct EnterWorktree;
pub struct ExitWorktree;

#[derive(Deserialize, JsonSchema)]
pub struct EnterInput {
    name: String,
}

#[derive(Deserialize, JsonSchema)]
pub struct ExitInput {
    /// merge brings the changes to the project as edits
    action: Option<Leaving>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
enum Leaving {
    #[default]
    Keep,
    #[serde(alias = "apply")]
    Merge,
    #[serde(alias = "discard")]
    Remove,
}

/// `None` goes back to the project.
fn move_to(worktree: Option<Worktree>, context: &ToolContext) -> Result<()> {
    context.runner.forget_last_check();
    context.caller.permissions.choose(|choices| choices.worktree = worktree)
}

fn ensure_no_draft(context: &ToolContext) -> Result<()> {
    ensure!(
        context.workspace.draft().is_none(),
        "a draft is private already, and cannot change its checkout. The user can choose another /mode"
    );
    Ok(())
}

fn ensure_no_agents(context: &ToolContext) -> Result<()> {
    ensure!(
        !context.tasks.has_running(Kind::Agent),
        "sub-agents are working here; wait for them, or stop them"
    );
    Ok(())
}

#[async_trait]
impl Tool for EnterWorktree {
    type Input = EnterInput;

    fn spec(&self) -> Spec {
        Spec {
            name: "EnterWorktree".into(),
            description:
                "Move all tools to a git worktree on a new branch from HEAD, leaving the user's checkout alone.".into(),
            boundary: "Asks. The worktree is in bufmate's state folder, on the branch `bufmate/NAME`; the workspace boundary, the rules and the sandbox move there. Its files are edited on disk, unless you have them open.",
            failure: "Outside a git repository, or with no commit, git's reason is given.",
            audit: "the name",
            read_only: false,
        }
    }

    async fn plan_action(
        &self,
        input: &EnterInput,
        context: &ToolContext,
    ) -> Result<PlannedAction> {
        ensure_no_draft(context)?;
        ensure!(
            context.caller.permissions.choices().worktree.is_none(),
            "you are in a worktree; call ExitWorktree first"
        );
        let worktree = Worktree::named(&input.name, &context.workspace.root())?;
        let detail = format!("the branch {} in {}", worktree.branch, worktree.folder.display());
        let using = Use {
            detail,
            subject: String::new(),
            risk: Risk::Low,
            reason: "it adds a branch and a worktree".to_owned(),
            changes_things: true,
        };
        Ok(PlannedAction { target: input.name.clone(), action: Action::Other(using) })
    }

    async fn run(&self, input: EnterInput, _: &Action, context: &ToolContext) -> Result<Output> {
        ensure_no_agents(context)?;
        let worktree = Worktree::named(&input.name, &context.workspace.root())?;
        worktree.create().await?;
        move_to(Some(worktree.clone()), context)?;
        let root = context.caller.workspace().root();
        let mut text = format!(
            "The workspace is now {}, on the branch {}. The user's uncommitted changes are not in it.",
            root.display(),
            worktree.branch
        );
        let missing = worktree.missing(None).await.or_log("cannot compare a worktree");
        let mut missing = missing.unwrap_or_default();
        missing
            .retain(|name| !classify::is_disposable_cache(name) && !name.starts_with(".bufmate"));
        missing.sort_by_key(|name| name.components().count());
        if !missing.is_empty() {
            let names = Vec::from_iter(missing.iter().map(|name| name.display().to_string()));
            text += &format!(
                " Nor are its submodules or what git ignores, with any hooks in that: {}. Install what \
                 you need here. An environment of the user's checkout may load that checkout's code, \
                 so its test results say nothing of yours.",
                one_line(&names.join(", "), MAX_MISSING_BYTES)
            );
        }
        Ok(Output::new(text, worktree.branch))
    }
}

#[async_trait]
impl Tool for ExitWorktree {
    type Input = ExitInput;

    fn spec(&self) -> Spec {
        Spec {
            name: "ExitWorktree".into(),
            description:
                "Go back to the project. Keep the worktree, merge its changes into the project as edits, or remove it."
                    .into(),
            boundary: "The merged files are judged, reviewed and reverted like a Write, with their modes and links, and the worktree is kept. Removing one that holds any work, ignored files included, always asks.",
            failure: "A file whose same lines the user has changed stays in the worktree, and is named.",
            audit: "the action and the branch",
            read_only: false,
        }
    }

    async fn plan_action(&self, input: &ExitInput, context: &ToolContext) -> Result<PlannedAction> {
        ensure_no_draft(context)?;
        let worktree =
            context.caller.permissions.choices().worktree.context("you are not in a worktree")?;
        Ok(PlannedAction::free(format!(
            "{:?} {}",
            input.action.unwrap_or_default(),
            worktree.branch
        )))
    }

    async fn run(&self, input: ExitInput, _: &Action, context: &ToolContext) -> Result<Output> {
        ensure_no_agents(context)?;
        let worktree =
            context.caller.permissions.choices().worktree.context("you are not in a worktree")?;
        let kept = format!(
            "The worktree is kept at {}, on the branch {}.",
            worktree.folder.display(),
            worktree.branch
        );
        let mut output = match input.action.unwrap_or_default() {
            Leaving::Keep => move_to(None, context).map(|()| Output::new(kept, "kept"))?,
            Leaving::Remove => remove(&worktree, context).await?,
            Leaving::Merge => {
                let mut merged = merge(&worktree, context).await?;
                merged.note(kept);
                merged
            }
        };
        output.note(format!(
            "The workspace is {} again.",
            context.caller.permissions.project().root().display()
        ));
        Ok(output)
    }
}

async fn remove(worktree: &Worktree, context: &ToolContext) -> Result<Output> {
    save_gate::pass(&context.ledger, &context.caller).await?;
    let (_, mut files) = worktree.changes(context.rules().sandbox.as_ref()).await?;
    files.extend(ignored_work(worktree, context).await?);
    if !files.is_empty() || worktree.is_ahead().await {
        let names: Vec<String> = files.iter().map(|file| file.display().to_string()).collect();
        let request = Approval::yes_or_no(
            format!("Delete the worktree and branch {}", worktree.branch),
            names.join("\n"),
            "it holds work that git has nowhere else",
        );
        context
            .caller
            .confirm(Approval { risk: Risk::High, ..request })
            .await
            .context("The worktree stays, and you are still in it")?;
    }
    worktree.remove().await?;
    context.ledger.forget_below(&context.caller.chat_id, &worktree.folder);
    move_to(None, context)?;
    Ok(Output::new("The worktree and its branch are deleted.", "removed"))
}

async fn merge(worktree: &Worktree, context: &ToolContext) -> Result<Output> {
    save_gate::pass(&context.ledger, &context.caller).await?;
    let changes = merging::Changes::of(worktree, context.rules().sandbox.as_ref()).await?;
    let ignored = ignored_work(worktree, context).await?;
    move_to(None, context)?;
    let mut output = changes.land(context).await?;
    if !ignored.is_empty() {
        let names = context.caller.workspace().display_all(&ignored);
        output.note(format!("Git ignores {names}, so that stays in the worktree."));
    }
    Ok(output)
}

/// What git ignores in the worktree, other than caches. It may be work that is nowhere else.
async fn ignored_work(worktree: &Worktree, context: &ToolContext) -> Result<Vec<PathBuf>> {
    let mut ignored = worktree.ignored(context.rules().sandbox.as_ref()).await?;
    ignored.retain(|name| {
        let mut folders = name.ancestors().filter(|part| !part.as_os_str().is_empty());
        !folders.any(|part| {
            classify::is_cache_folder(&worktree.folder.join(part), |path| path.exists())
        })
    });
    Ok(ignored)
}
