//! The changes of one reply's calls, collected so that the user is asked about them once.

use std::path::Path;

use anyhow::{Result, bail};

use super::output::Output;
use crate::changes::apply::batch::{Item, Step};
use crate::text::diff;

/// The tools whose calls can join an `EditBatch`.
pub const BATCHED_TOOLS: &[&str] =
    &["Edit", "Write", "NotebookEdit", "ApplyPatch", "Move", "Delete"];

#[derive(Default)]
pub struct EditBatch {
    pub items: Vec<Item>,
    /// Each call's id, and the indices of its `items`.
    pub calls: Vec<(String, Vec<usize>)>,
    /// The result of each call, by id, once the batch has been applied.
    pub results: Vec<(String, Result<Output>)>,
}

impl EditBatch {
    /// The file's text before and after the batch's edits, if it has any.
    pub fn edited(&self, path: &Path) -> Option<(Option<String>, String)> {
        self.items.iter().find_map(|item| match &item.step {
            Step::Edit { edit, .. } if edit.path == path => {
                Some((edit.base.as_deref().map(str::to_owned), edit.after()))
            }
            _ => None,
        })
    }

    /// Whether the call may concern a file that the batch changes in a way that the call cannot
    /// build on. The batch must then be applied first.
    pub fn conflicts_with(&self, tool: &str, input: &serde_json::Value) -> bool {
        let input = input.to_string();
        let is_named =
            |path: &&Path| input.contains(&*path.file_name().unwrap_or_default().to_string_lossy());
        self.items
            .iter()
            .any(|item| !can_merge(&item.tool, tool) && item.step.paths().iter().any(is_named))
    }

    /// Adds a call's steps. A second edit of one file is merged into the first.
    pub fn add(&mut self, call_id: &str, tool: &str, steps: Vec<Step>) -> Result<()> {
        let overlaps = |a: &Step, b: &Step| {
            a.paths().iter().any(|a| b.paths().iter().any(|b| a.starts_with(b) || b.starts_with(a)))
        };
        let earlier =
            self.items.iter().position(|item| steps.iter().any(|step| overlaps(&item.step, step)));
        let Some(at) = earlier else {
            let first = self.items.len();
            self.items.extend(steps.into_iter().map(|step| Item { tool: tool.to_owned(), step }));
            self.calls.push((call_id.to_owned(), (first..self.items.len()).collect()));
            return Ok(());
        };
        let Item { tool: first_tool, step } = &mut self.items[at];
        match (step, &steps[..]) {
            (Step::Edit { edit, .. }, [Step::Edit { edit: next, .. }])
                if can_merge(first_tool, tool)
                    && next.path == edit.path
                    && next.before() == edit.after() =>
            {
                edit.hunks = diff::lines(edit.before(), &next.after());
            }
            _ => bail!(
                "Not applied: an earlier call of this reply changes the same file. Make this call again."
            ),
        }
        self.calls.push((call_id.to_owned(), vec![at]));
        Ok(())
    }

    pub fn is_waiting(&self, call_id: &str) -> bool {
        self.calls.iter().any(|(id, _)| id == call_id)
    }

    pub fn take_result(&mut self, call_id: &str) -> Option<Result<Output>> {
        let at = self.results.iter().position(|(id, _)| id == call_id)?;
        Some(self.results.remove(at).1)
    }
}

/// Whether edits by these two tools can be merged: the rules treat them alike, and both start from
/// the batch's text.
fn can_merge(first: &str, second: &str) -> bool {
    matches!(
        (first, second),
        ("Edit" | "Write", "Edit" | "Write") | ("NotebookEdit", "NotebookEdit")
    )
}
