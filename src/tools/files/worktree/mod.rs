use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use async_trait::async_trait;
use schemars::JsonSchema;
use serde::Deserialize;

use super::{Intent, Spec, Tool, editing};
use crate::changes::Cause;
use crate::changes::recording::{self, Occasion};
use crate::commands::save_gate;
use crate::commands::tasks::Kind;
use crate::git::{self, Content, Worktree};
use crate::host::{Approval, Risk};
use crate::os::paths;
use crate::policy::{Action, Target, Use};
use crate::text::display::counted;
use crate::text::{edits, endings};
use crate::tools::{Output, ToolContext};
use crate::workspace::{Change, ChangeSet, Edit, Landed};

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

    async fn intent(&self, input: &EnterInput, context: &ToolContext) -> Result<Intent> {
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
        Ok(Intent { target: input.name.clone(), action: Action::Other(using) })
    }

    async fn run(&self, input: EnterInput, _: &Action, context: &ToolContext) -> Result<Output> {
        ensure_no_agents(context)?;
        let worktree = Worktree::named(&input.name, &context.workspace.root())?;
        worktree.create().await?;
        move_to(Some(worktree.clone()), context)?;
        let root = context.caller.workspace().root();
        let text = format!(
            "The workspace is now {}, on the branch {}. The user's uncommitted changes are not in it.",
            root.display(),
            worktree.branch
        );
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
            boundary: "Each merged file is judged, reviewed and reverted like a Write, and the worktree is kept. Removing one that holds any work always asks.",
            failure: "Binary files, and files whose same lines the user has changed, are listed as left behind.",
            audit: "the action and the branch",
            read_only: false,
        }
    }

    async fn intent(&self, input: &ExitInput, context: &ToolContext) -> Result<Intent> {
        ensure_no_draft(context)?;
        let worktree =
            context.caller.permissions.choices().worktree.context("you are not in a worktree")?;
        Ok(Intent::free(format!("{:?} {}", input.action.unwrap_or_default(), worktree.branch)))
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
    let (_, files) = worktree.changes(context.rules().sandbox.as_ref()).await?;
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
    let sandbox = context.rules().sandbox.clone();
    let (base, files) = worktree.changes(sandbox.as_ref()).await?;
    move_to(None, context)?;

    let mut changes = ChangeSet::default();
    let mut merged = Merged::default();
    for file in &files {
        let before = git::committed(&worktree.repository, sandbox.as_ref(), &base, file).await;
        let after = git::on_disk(&worktree.folder.join(file));
        match counterpart(&worktree.repository.join(file), before, after, context).await {
            Ok(Some(change)) => changes.push(change),
            Ok(None) => {
                merged.add(file, Ok(Output::new(format!("{} is already so.", file.display()), "")))
            }
            Err(error) => merged.add(file, Err(error)),
        }
    }
    for change in changes {
        let path = change.path().to_owned();
        let file = path.strip_prefix(&worktree.repository).unwrap_or(&path);
        merged.add(file, bring(change, context).await);
    }
    let summary = format!("{} of {}", merged.count, counted(files.len(), "file"));
    let text = [vec![format!("Merged {summary}.")], merged.lines].concat().join("\n");
    let failed = merged.count < files.len();
    Ok(Output { failed, diff: Some(merged.diff), ..Output::new(text, summary) })
}

#[derive(Default)]
struct Merged {
    count: usize,
    lines: Vec<String>,
    diff: String,
}

impl Merged {
    fn add(&mut self, file: &Path, outcome: Result<Output>) {
        match outcome {
            Ok(output) => {
                self.count += usize::from(!output.failed);
                self.diff
                    .extend(output.diff.map(|shown| format!("=== {}\n{shown}", file.display())));
                self.lines.push(output.content.text);
            }
            Err(error) => self.lines.push(format!("{} was left behind: {error:#}", file.display())),
        }
    }
}

fn write_to(named: &Path) -> Action {
    let target = Target { named: named.to_owned(), real: paths::real(named) };
    Action::Write { target, overwrites: false }
}

/// The same change to the user's file, on top of whatever it holds now. `None` if it is so already.
async fn counterpart(
    named: &Path,
    before: Content,
    after: Content,
    context: &ToolContext,
) -> Result<Option<Change>> {
    let (before, after) = (before.text()?, after.text()?);
    let path = paths::real(named);
    // Later only the real path is judged, and a rule may name a link to it.
    let question = context.caller.question_for(&write_to(named))?;
    ensure!(question.is_none() || path == named, "it is behind a link; use Edit");
    let current = recording::text_for_edit(&context.caller, &path).await?;
    let same = |a: &Option<String>, b: &Option<String>| match (a, b) {
        (Some(a), Some(b)) => endings::same_content(a, b),
        _ => a == b,
    };
    if same(&current, &after) {
        return Ok(None);
    }
    let is_untouched = same(&before, &current);
    let target = match (&before, after, &current) {
        (_, Some(after), _) if is_untouched => after,
        (Some(before), Some(after), Some(current)) => {
            let hunks = edits::rebase(&endings::edits_towards(before, &after), before, current);
            edits::apply(current, &hunks.context("the user has changed the same lines")?)
        }
        (_, None, Some(text)) if is_untouched => {
            return Ok(Some(Change::Delete { path, text: text.clone() }));
        }
        _ => bail!("the user has created, changed or deleted it too"),
    };
    Ok(Some(Change::Edit(Edit::towards(path, current, &target))))
}

async fn bring(change: Change, context: &ToolContext) -> Result<Output> {
    let path = change.path().to_owned();
    if let Change::Edit(edit) = change {
        return editing::apply(edit, &write_to(&path), context).await;
    }
    let name = context.caller.workspace().display(&path);
    let label = &format!("Delete {name}");
    let reason = "it was deleted in the worktree";
    context
        .caller
        .confirm(Approval::yes_or_no(label.clone(), path.display().to_string(), reason))
        .await?;
    let occasion =
        Occasion { cause: Cause::Tool { reviewed: true }, label, editor_confirms: false };
    match recording::land(&context.ledger, &context.caller, &change, occasion).await? {
        Landed::Applied(_) => Ok(Output::new(format!("Deleted {name}."), "")),
        Landed::Conflict => bail!("the user has changed it"),
        other => bail!(other.describe()),
    }
}
