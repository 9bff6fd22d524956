use anyhow::{Context, Result};
use async_trait::async_trait;
use schemars::JsonSchema;
use serde::Deserialize;

use super::editing;
use crate::changes::apply::recording;
use crate::policy::Action;
use crate::tools::{Output, ToolContext};
use crate::tools::{PlannedAction, Spec, Tool, judged_path};
use crate::workspace;

pub struct Write;

#[derive(Deserialize, JsonSchema)]
pub struct Input {
    file_path: String,
    content: String,
}

#[async_trait]
impl Tool for Write {
    type Input = Input;

    fn spec(&self) -> Spec {
        Spec {
            name: "Write".into(),
            description: "Create a file, or replace one that you have read in full.".into(),
            boundary: "As Edit. Makes parent folders, changes only the lines that differ, and keeps the file's encoding, line endings, mode and links.",
            failure: "Refuses to replace text that the model has not read, or that has changed since. A failed disk write leaves the file as it was.",
            audit: "the file, and its new size",
            read_only: false,
        }
    }

    async fn plan_action(&self, input: &Input, context: &ToolContext) -> Result<PlannedAction> {
        anyhow::ensure!(!input.file_path.ends_with('/'), "{} names a folder", input.file_path);
        anyhow::ensure!(
            input.content.len() as u64 <= crate::os::disk::MAX_FILE_BYTES,
            "the content is over the limit of 64 MiB"
        );
        let target = context.caller.target(&input.file_path)?;
        let overwrites = context.workspace.exists(&target.real);
        Ok(PlannedAction {
            target: context.workspace.display(&target.real),
            action: Action::Write { target, overwrites },
        })
    }

    async fn run(&self, input: Input, action: &Action, context: &ToolContext) -> Result<Output> {
        let path = judged_path(action)?;
        let name = context.workspace.display(path);
        let (original, base) = match context.gathered(path) {
            Some((before, after)) => (before, Some(after)),
            None => {
                let text = recording::text_to_replace(&context.caller, path).await?;
                (text.clone(), text)
            }
        };
        if let Some(current) = &original {
            let replaceable = context.seen.lock().ensure_replaceable(path, current, &input.content);
            replaceable.with_context(|| format!("Not written: {name}"))?;
        }
        let change = workspace::Edit::towards(path.to_owned(), base, &input.content);
        if change.base.is_some() && change.hunks.is_empty() {
            return Ok(Output::new(format!("{name} already has this content."), "unchanged"));
        }
        editing::apply(change, action, context).await
    }
}
