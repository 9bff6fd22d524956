use std::collections::HashSet;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use async_trait::async_trait;
use schemars::JsonSchema;
use serde::Deserialize;

use super::{editing, move_file};
use crate::changes::apply::batch::Step;
use crate::changes::apply::recording;
use crate::policy::{Action, Target};
use crate::text::endings::{file_to_lf, to_lf};
use crate::text::patch::{self, FilePatch, Operation};
use crate::tools::{Output, ToolContext};
use crate::tools::{PlannedAction, Spec, Tool};
use crate::workspace::Edit;

const MAX_FILES: usize = 200;

pub struct ApplyPatch;

#[derive(Deserialize, JsonSchema)]
pub struct Input {
    input: String,
}

#[async_trait]
impl Tool for ApplyPatch {
    type Input = Input;

    fn spec(&self) -> Spec {
        Spec {
            name: "ApplyPatch".into(),
            description: "Edit, create, move and delete files with one apply_patch patch: `*** Begin Patch`; then for each file `*** Add File: path` and `+` lines, `*** Delete File: path`, or `*** Update File: path`, an optional `*** Move to: path` and `@@` hunks; then `*** End Patch`.".into(),
            boundary: "Each file is judged as Edit, Write, Move or Delete would judge it. Nothing lands until every hunk fits and every question has a yes. At most 200 files. GPT models get it in place of Edit and Write.",
            failure: "A hunk that misses shows the nearest lines, and one that fits twice names both places. If a file fails while it lands, the result lists what was done and what was not.",
            audit: "the files",
            read_only: false,
        }
    }

    async fn plan_action(&self, input: &Input, context: &ToolContext) -> Result<PlannedAction> {
        let mut targets = Vec::new();
        for FilePatch { path, operation } in parse(input)? {
            targets.push(context.caller.target(&path)?);
            if let Operation::Update { new_path: Some(new_path), .. } = &operation {
                targets.push(context.caller.target(new_path)?);
            }
        }
        let names: Vec<_> =
            targets.iter().map(|file| context.workspace.display(&file.real)).collect();
        Ok(PlannedAction { target: names.join(", "), action: Action::WriteAll(targets) })
    }

    async fn run(&self, input: Input, _: &Action, context: &ToolContext) -> Result<Output> {
        let mut steps = Vec::new();
        for file in parse(&input)? {
            let name = file.path.clone();
            let added = add_steps(file, &mut steps, context).await;
            added.with_context(|| format!("Nothing was changed. {name}"))?;
        }
        ensure_each_file_once(&steps, context)?;
        ensure!(!steps.is_empty(), "the files already read that way, so nothing would change");
        editing::apply_all(steps, context).await
    }
}

/// Joins the parts that name one file, where together they mean one thing.
fn parse(input: &Input) -> Result<Vec<FilePatch>> {
    let mut files: Vec<FilePatch> = Vec::new();
    for file in patch::parse(&to_lf(&input.input))? {
        let earlier = files.iter_mut().find(|earlier| earlier.path == file.path);
        match (earlier.map(|earlier| &mut earlier.operation), file.operation) {
            (Some(earlier @ Operation::Delete), added @ Operation::Add(_)) => *earlier = added,
            (
                Some(Operation::Update { new_path: None, hunks }),
                Operation::Update { new_path: None, hunks: more },
            ) => hunks.extend(more),
            (_, operation) => files.push(FilePatch { path: file.path, operation }),
        }
    }
    ensure!(files.len() <= MAX_FILES, "a patch can name {MAX_FILES} files; split it");
    Ok(files)
}

async fn add_steps(file: FilePatch, steps: &mut Vec<Step>, context: &ToolContext) -> Result<()> {
    let caller = &context.caller;
    let (target, edit, overwrites) = match file.operation {
        Operation::Delete => {
            steps.push(super::delete::step(&file.path, context).await?);
            return Ok(());
        }
        Operation::Add(content) => {
            let target = caller.target(&file.path)?;
            let is_moved =
                |step: &Step| matches!(step, Step::Move { from, .. } if from.real == target.real);
            let base = match steps.iter().any(is_moved) {
                true => None,
                false => recording::text_to_replace(caller, &target.real).await?,
            };
            if let Some(current) = &base {
                context.seen.lock().ensure_replaceable(&target.real, current, &content)?;
            }
            let overwrites = base.is_some();
            (target.clone(), Edit::towards(target.real, base, &content), overwrites)
        }
        Operation::Update { new_path, hunks } => {
            let source = context.existing(&file.path).await?;
            let mut target = source.clone();
            if let Some(new_path) = new_path {
                target = caller.target(&new_path)?;
                if target.real != source.real {
                    steps.push(move_file::step(&file.path, &new_path, context).await?);
                }
            }
            if hunks.is_empty() {
                return Ok(());
            }
            let base = recording::text_for_edit(caller, &source.real).await?;
            let base = base.context("it does not exist")?;
            let text =
                patch::apply(&file_to_lf(&base), &hunks, editing::may_quote(&source, context))?;
            (target.clone(), Edit::towards(target.real, Some(base), &text), false)
        }
    };
    if edit.base.is_none() || !edit.hunks.is_empty() {
        steps.push(Step::Edit { edit, action: Action::Write { target, overwrites } });
    }
    Ok(())
}

/// Each step was computed from the files as they are now, so none may build on another, except for
/// the edit or the new file that goes with a move.
fn ensure_each_file_once(steps: &[Step], context: &ToolContext) -> Result<()> {
    let (mut used_up, mut made) = (HashSet::<&Path>::new(), HashSet::<&Path>::new());
    let moved_to = |path: &Path| {
        steps
            .iter()
            .any(|step| matches!(step, Step::Move { to: Target { real, .. }, .. } if real == path))
    };
    for step in steps {
        let (old, new) = match step {
            Step::Move { from, to, .. } => (Some(&from.real), Some(&to.real)),
            Step::Edit { edit, .. } if edit.base.is_none() => (None, Some(&edit.path)),
            Step::Edit { edit, .. } if moved_to(&edit.path) => (Some(&edit.path), None),
            Step::Edit { edit, .. } => (Some(&edit.path), Some(&edit.path)),
            Step::Put { target, .. } => (Some(&target.real), Some(&target.real)),
        };
        let twice =
            old.filter(|path| !used_up.insert(path)).or(new.filter(|path| !made.insert(path)));
        if let Some(path) = twice {
            let name = context.workspace.display(path);
            anyhow::bail!("Nothing was changed. The patch names {name} twice; give it one part");
        }
    }
    Ok(())
}
