use anyhow::{Result, ensure};
use async_trait::async_trait;
use schemars::JsonSchema;
use serde::Deserialize;

use super::editing;
use crate::changes::apply::batch::Step;
use crate::changes::apply::recording;
use crate::os::disk;
use crate::policy::Action;
use crate::tools::{Output, ToolContext};
use crate::tools::{PlannedAction, Spec, Tool};
use crate::tree::FileDiff;

pub struct Delete;

#[derive(Deserialize, JsonSchema)]
pub struct Input {
    file_path: String,
}

#[async_trait]
impl Tool for Delete {
    type Input = Input;

    fn spec(&self) -> Spec {
        Spec {
            name: "Delete".into(),
            description: "Delete a file, so that the user can restore it.".into(),
            boundary: "As Write. It asks in every mode if the buffer holds your unsaved typing. `/undo` brings back the file's bytes and mode.",
            failure: "A folder, a link or a read-only file is refused.",
            audit: "the file",
            read_only: false,
        }
    }

    async fn plan_action(&self, input: &Input, context: &ToolContext) -> Result<PlannedAction> {
        let target = editing::whole_file(&input.file_path, context).await?;
        let name = context.workspace.display(&target.real);
        Ok(PlannedAction { target: name, action: Action::Write { target, overwrites: true } })
    }

    async fn run(&self, input: Input, _: &Action, context: &ToolContext) -> Result<Output> {
        editing::apply_all(vec![step(&input.file_path, context).await?], context).await
    }
}

pub async fn step(name: &str, context: &ToolContext) -> Result<Step> {
    let target = editing::whole_file(name, context).await?;
    ensure!(
        !context.workspace.is_folder(&target.real),
        "{name} is a folder; delete its files, or use `rm -r` in Bash"
    );
    disk::ensure_writable(&target.real)?;
    let before = Some(recording::version_for_removal(&context.caller, &target.real).await?);
    let put = FileDiff { path: target.real.clone(), before, after: None }.into();
    Ok(Step::Put { target, put })
}
