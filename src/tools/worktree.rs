use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use async_trait::async_trait;
use schemars::JsonSchema;
use serde::Deserialize;

use super::{Intent, Spec, Tool};
use crate::git::{self, Content, Worktree};
use crate::host::{Approval, Risk};
use crate::os::paths;
use crate::policy::{Action, Target, Use};
use crate::session::{Call, Output};
use crate::tasks::Kind;
use crate::text::display::counted;
use crate::text::{edits, endings};
use crate::workspace::Change;
use crate::workspace::journal::Entry;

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

fn ensure_no_agents(call: &Call) -> Result<()> {
    ensure!(
        !call.session.tasks.has_running(Kind::Agent),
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

    async fn intent(&self, input: &EnterInput, call: &Call) -> Result<Intent> {
        ensure!(
            call.session.worktree().is_none(),
            "you are in a worktree; call ExitWorktree first"
        );
        let worktree = Worktree::named(&input.name, &call.workspace.root())?;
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

    async fn run(&self, input: EnterInput, _: &Action, call: &Call) -> Result<Output> {
        ensure_no_agents(call)?;
        let worktree = Worktree::named(&input.name, &call.workspace.root())?;
        worktree.create().await?;
        call.session.move_to(Some(worktree.clone()))?;
        let root = call.session.workspace().root();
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

    async fn intent(&self, input: &ExitInput, call: &Call) -> Result<Intent> {
        let worktree = call.session.worktree().context("you are not in a worktree")?;
        Ok(Intent::free(format!("{:?} {}", input.action.unwrap_or_default(), worktree.branch)))
    }

    async fn run(&self, input: ExitInput, _: &Action, call: &Call) -> Result<Output> {
        ensure_no_agents(call)?;
        let worktree = call.session.worktree().context("you are not in a worktree")?;
        let kept = format!(
            "The worktree is kept at {}, on the branch {}.",
            worktree.folder.display(),
            worktree.branch
        );
        let mut output = match input.action.unwrap_or_default() {
            Leaving::Keep => call.session.move_to(None).map(|()| Output::new(kept, "kept"))?,
            Leaving::Remove => remove(&worktree, call).await?,
            Leaving::Merge => {
                let mut merged = merge(&worktree, call).await?;
                merged.note(kept);
                merged
            }
        };
        output.note(format!("The workspace is {} again.", call.session.project().root().display()));
        Ok(output)
    }
}

async fn remove(worktree: &Worktree, call: &Call) -> Result<Output> {
    call.pass_save_gate().await?;
    let (_, files) = worktree.changes(call.session.rules().sandbox.as_ref()).await?;
    if !files.is_empty() || worktree.is_ahead().await {
        let names: Vec<String> = files.iter().map(|file| file.display().to_string()).collect();
        let request = Approval::yes_or_no(
            format!("Delete the worktree and branch {}", worktree.branch),
            names.join("\n"),
            "it holds work that git has nowhere else",
        );
        call.decide(Approval { risk: Risk::High, ..request })
            .await
            .context("The worktree stays, and you are still in it")?;
    }
    worktree.remove().await?;
    call.session.journal.lock().forget_below(&worktree.folder);
    call.session.move_to(None)?;
    Ok(Output::new("The worktree and its branch are deleted.", "removed"))
}

async fn merge(worktree: &Worktree, call: &Call) -> Result<Output> {
    call.pass_save_gate().await?;
    let sandbox = call.session.rules().sandbox.clone();
    let (base, files) = worktree.changes(sandbox.as_ref()).await?;
    call.session.move_to(None)?;
    let home = Call {
        seen: call.seen.clone(),
        ..Call::new(&call.session, &call.tool, &call.turn_id, &call.cancel)
    };

    let (mut lines, mut diff, mut brought) = (Vec::new(), String::new(), 0);
    for file in &files {
        let before = git::committed(&worktree.repository, sandbox.as_ref(), &base, file).await;
        match bring(
            &worktree.repository.join(file),
            before,
            git::on_disk(&worktree.folder.join(file)),
            &home,
        )
        .await
        {
            Ok(output) => {
                brought += usize::from(!output.failed);
                diff.extend(output.diff.map(|shown| format!("=== {}\n{shown}", file.display())));
                lines.push(output.content.text);
            }
            Err(error) => lines.push(format!("{} was left behind: {error:#}", file.display())),
        }
    }
    let summary = format!("{brought} of {}", counted(files.len(), "file"));
    lines.insert(0, format!("Merged {summary}."));
    Ok(Output {
        failed: brought < files.len(),
        diff: Some(diff),
        ..Output::new(lines.join("\n"), summary)
    })
}

/// Makes the same change to the user's file, on top of whatever it holds now.
async fn bring(named: &Path, before: Content, after: Content, call: &Call) -> Result<Output> {
    let (before, after, path) = (before.text()?, after.text()?, paths::real(named));
    let name = call.workspace.display(&path);
    let action = Action::Write {
        target: Target { named: named.to_owned(), real: path.clone() },
        overwrites: false,
    };
    call.question_for(&action)?;
    let current = call.text_for_edit(&path).await?;
    let same = |a: &Option<String>, b: &Option<String>| {
        a.as_ref().zip(b.as_ref()).map_or(a == b, |(a, b)| endings::same_content(a, b))
    };
    if same(&current, &after) {
        return Ok(Output::new(format!("{name} is already so."), ""));
    }
    let target = match (&before, after, &current) {
        (_, Some(after), _) if same(&before, &current) => after,
        (Some(before), Some(after), Some(current)) => {
            let hunks = edits::rebase(&endings::edits_towards(before, &after), before, current);
            edits::apply(current, &hunks.context("the user has changed the same lines")?)
        }
        (_, None, _) if same(&before, &current) => {
            call.decide(Approval::yes_or_no(
                format!("Delete {name}"),
                path.display().to_string(),
                "it was deleted in the worktree",
            ))
            .await?;
            ensure!(same(&call.workspace.read(&path)?, &current), "the user has changed it");
            call.workspace.remove(&path).await?;
            call.session.record_change(
                &Entry {
                    turn_id: &call.turn_id,
                    path: &path,
                    before: current.as_deref(),
                    after: None,
                    reviewed: true,
                },
                false,
            );
            return Ok(Output::new(format!("Deleted {name}."), ""));
        }
        _ => bail!("the user has created, changed or deleted it too"),
    };
    call.land(Change::towards(path, current, &target), &action).await
}
