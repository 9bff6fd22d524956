use anyhow::{Context, Result, anyhow, ensure};
use async_trait::async_trait;
use schemars::JsonSchema;
use serde::Deserialize;

use super::editing;
use crate::os::disk;
use crate::policy::Action;
use crate::text::endings::{file_to_lf, to_lf};
use crate::text::matching::{self, Miss, Replaced};
use crate::tools::{Output, ToolContext};
use crate::tools::{PlannedAction, Spec, Tool, judged_path};
use crate::workspace;

pub struct EditTool;

#[derive(Deserialize, JsonSchema)]
pub struct Input {
    file_path: String,
    old_string: Option<String>,
    new_string: Option<String>,
    replace_all: Option<bool>,
    /// Several, made in order, in place of the one pair
    edits: Option<Vec<Pair>>,
}

#[derive(Clone, Deserialize, JsonSchema)]
struct Pair {
    old_string: String,
    new_string: String,
    replace_all: Option<bool>,
}

impl Input {
    fn pairs(&self) -> Result<Vec<Pair>> {
        let (old, new) = (self.old_string.clone(), self.new_string.clone());
        let listed = self.edits.clone().unwrap_or_default();
        if listed.is_empty() {
            let missing = |name: &str| {
                format!(
                    "Bad arguments: missing field `{name}`. Expected {{file_path: string, old_string: string, \
 new_string: string, replace_all?: boolean}}, or `edits` in place of the pair"
                )
            };
            return Ok(vec![Pair {
                old_string: old.with_context(|| missing("old_string"))?,
                new_string: new.with_context(|| missing("new_string"))?,
                replace_all: self.replace_all,
            }]);
        }
        let has_pair = [old, new].iter().flatten().any(|text| !text.is_empty());
        let repeats_one = listed.iter().any(|it| {
            self.old_string.as_ref() == Some(&it.old_string)
                && self.new_string.as_ref() == Some(&it.new_string)
        });
        ensure!(
            !has_pair || repeats_one,
            "give `edits`, or old_string and new_string, and not both"
        );
        let with_default =
            |pair: Pair| Pair { replace_all: pair.replace_all.or(self.replace_all), ..pair };
        Ok(listed.into_iter().map(with_default).collect())
    }
}

#[async_trait]
impl Tool for EditTool {
    type Input = Input;

    fn spec(&self) -> Spec {
        Spec {
            name: "Edit".into(),
            description:
                "Replace old_string with new_string in a file. old_string must match once, unless replace_all.".into(),
            boundary: "Changes the editor's buffer, or the disk when there is no editor. Asks in `ask` mode, and outside the workspace. Forgives only line endings, trailing spaces and a consistent difference in indentation.",
            failure: "A miss shows the nearest real lines, and none of the `edits` lands. A declined, conflicting or unverified edit is reported as such. Text that the file's encoding cannot hold is refused.",
            audit: "the file, and its new size",
            read_only: false,
        }
    }

    async fn plan_action(&self, input: &Input, context: &ToolContext) -> Result<PlannedAction> {
        let pairs = input.pairs()?;
        ensure!(
            pairs.iter().all(|pair| !pair.old_string.is_empty()),
            "old_string is empty. Use Write to create a file, or name the text to insert beside"
        );
        ensure!(
            pairs.iter().any(|pair| pair.old_string != pair.new_string),
            "old_string and new_string are the same, so nothing would change"
        );
        let target = context.existing(&input.file_path).await?;
        Ok(PlannedAction {
            target: context.workspace.display(&target.real),
            action: Action::Write { target, overwrites: false },
        })
    }

    async fn run(&self, input: Input, action: &Action, context: &ToolContext) -> Result<Output> {
        let path = judged_path(action)?;
        let name = context.workspace.display(path);
        let base =
            context.text_for_edit(path).await?.with_context(|| format!("{name} does not exist"))?;
        let may_quote =
            matches!(action, Action::Write { target, .. } if editing::may_quote(target, context));
        let pairs = input.pairs()?;
        let (mut text, mut notes) = (file_to_lf(&base).into_owned(), Vec::new());
        for (pair, number) in pairs.iter().zip(1..) {
            let which = (pairs.len() > 1).then(|| format!("Edit {number} of {}", pairs.len()));
            let replaced =
                replace(&text, pair, &name, may_quote).map_err(|error| match &which {
                    Some(which) => error.context(format!("Nothing was changed. {which}")),
                    None => error,
                })?;
            let which = which.map(|which| which + ": ").unwrap_or_default();
            notes.extend(replaced.overlooked.map(|what| {
                format!("{which}old_string differed in {what}; the file's own style was kept.")
            }));
            if replaced.count > 1 {
                notes.push(format!(
                    "{which}old_string matched {} times, and each was replaced.",
                    replaced.count
                ));
            }
            text = replaced.text;
        }
        let change = workspace::Edit::towards(path.to_owned(), Some(base), &text);
        drop(text);
        ensure!(!change.hunks.is_empty(), "{name} already reads that way, so nothing would change");

        let mut output = editing::apply(change, action, context).await?;
        notes.into_iter().for_each(|note| output.note(note));
        Ok(output)
    }
}

fn replace(text: &str, pair: &Pair, name: &str, may_quote: bool) -> Result<Replaced> {
    let (old, new) = (to_lf(&pair.old_string), to_lf(&pair.new_string));
    let all = pair.replace_all == Some(true);
    let count = if all { text.matches(&*old).count() } else { 1 };
    let growth = new.len().saturating_sub(old.len()).saturating_mul(count);
    ensure!(
        text.len().saturating_add(growth) as u64 <= disk::MAX_FILE_BYTES,
        "the file would grow past the limit of 64 MiB"
    );
    matching::replace(text, &old, &new, all).map_err(|miss| match miss {
        Miss::Ambiguous { lines } => {
            let lines: Vec<String> = lines.iter().map(usize::to_string).collect();
            let more = if lines.len() == matching::MATCHES_LISTED { " and maybe more" } else { "" };
            anyhow!(
                "old_string matches more than once in {name}, at lines {}{more}. Add surrounding \
                 lines, or set replace_all.",
                lines.join(", ")
            )
        }
        Miss::NotFound { nearest } if nearest.is_empty() || !may_quote => {
            anyhow!("old_string was not found in {name}. Read the file again.")
        }
        Miss::NotFound { nearest } => {
            anyhow!("old_string was not found in {name}. The nearest lines are:\n{nearest}")
        }
    })
}
