use anyhow::{Context, Result, anyhow, ensure};
use async_trait::async_trait;
use schemars::JsonSchema;
use serde::Deserialize;

use super::{Intent, Spec, Tool, editing, judged_path};
use crate::changes::recording;
use crate::os::disk;
use crate::policy::Action;
use crate::text::endings::to_lf;
use crate::text::matching::{self, Miss};
use crate::tools::{Output, ToolContext};
use crate::workspace;

pub struct Edit;

#[derive(Deserialize, JsonSchema)]
pub struct Input {
    file_path: String,
    old_string: String,
    new_string: String,
    replace_all: Option<bool>,
}

#[async_trait]
impl Tool for Edit {
    type Input = Input;

    fn spec(&self) -> Spec {
        Spec {
            name: "Edit".into(),
            description:
                "Replace old_string with new_string in a file. old_string must match once, unless replace_all.".into(),
            boundary: "Changes the editor's buffer, or the disk when there is no editor. Asks in `ask` mode, and outside the workspace. Forgives only line endings, trailing spaces and a consistent difference in indentation.",
            failure: "A miss shows the nearest real lines. A declined, conflicting or unverified edit is reported as such. Text that the file's encoding cannot hold is refused.",
            audit: "the file, and its new size",
            read_only: false,
        }
    }

    async fn intent(&self, input: &Input, context: &ToolContext) -> Result<Intent> {
        ensure!(
            !input.old_string.is_empty(),
            "old_string is empty. Use Write to create a file, or name the text to insert beside"
        );
        ensure!(
            input.old_string != input.new_string,
            "old_string and new_string are the same, so nothing would change"
        );
        let target = context.existing(&input.file_path).await?;
        Ok(Intent {
            target: context.workspace.display(&target.real),
            action: Action::Write { target, overwrites: false },
        })
    }

    async fn run(&self, input: Input, action: &Action, context: &ToolContext) -> Result<Output> {
        let path = judged_path(action)?;
        let name = context.workspace.display(path);
        let base = recording::text_for_edit(&context.caller, path)
            .await?
            .with_context(|| format!("{name} does not exist"))?;
        let (old, new, all) = (
            to_lf(&input.old_string),
            to_lf(&input.new_string),
            input.replace_all.unwrap_or(false),
        );
        let count = if all { base.matches(&*old).count() } else { 1 };
        let growth = new.len().saturating_sub(old.len()).saturating_mul(count);
        ensure!(
            base.len().saturating_add(growth) as u64 <= disk::MAX_FILE_BYTES,
            "the file would grow past the limit of 64 MiB"
        );

        let replaced =
            matching::replace(&to_lf(&base), &old, &new, all).map_err(|miss| match miss {
                Miss::Ambiguous { lines } => {
                    let lines: Vec<String> = lines.iter().map(usize::to_string).collect();
                    let more = if lines.len() == matching::MATCHES_LISTED {
                        " and maybe more"
                    } else {
                        ""
                    };
                    anyhow!(
                        "old_string matches more than once in {name}, at lines {}{more}. Add \
                     surrounding lines, or set replace_all.",
                        lines.join(", ")
                    )
                }
                Miss::NotFound { nearest } if nearest.is_empty() || !may_quote(context, action) => {
                    anyhow!("old_string was not found in {name}. Read the file again.")
                }
                Miss::NotFound { nearest } => {
                    anyhow!("old_string was not found in {name}. The nearest lines are:\n{nearest}")
                }
            })?;
        let change = workspace::Edit::towards(path.to_owned(), Some(base), &replaced.text);
        ensure!(!change.hunks.is_empty(), "{name} already reads that way, so nothing would change");

        let mut output = editing::apply(change, action, context).await?;
        output.note(
            replaced.overlooked.map(|what| {
                format!("old_string differed in {what}; the file's own style was kept.")
            }),
        );
        output.note(
            (replaced.count > 1).then(|| format!("old_string matched {} times.", replaced.count)),
        );
        Ok(output)
    }
}

/// A miss must not reveal a file that reading would have asked about.
fn may_quote(context: &ToolContext, action: &Action) -> bool {
    let Action::Write { target, .. } = action else { return false };
    context.rules().policy.judge("Read", &Action::Read(target.clone())).is_allow()
}
