//! The changes that one reply's calls have computed, which wait to be asked about together.

use std::path::Path;

use anyhow::{Result, bail};

use super::output::Output;
use crate::changes::batch::{Item, Step};
use crate::text::diff;

/// The tools whose calls can be gathered.
pub const GATHERED: &[&str] = &["Edit", "Write", "NotebookEdit", "ApplyPatch", "Move", "Delete"];

#[derive(Default)]
pub struct Gathering {
    pub(super) items: Vec<Item>,
    /// Each call's id, and which of the items are its work.
    pub(super) calls: Vec<(String, Vec<usize>)>,
    /// What the calls came to, by id.
    pub(super) results: Vec<(String, Result<Output>)>,
}

impl Gathering {
    /// The file's text before and after the edits that wait, if any do.
    pub(super) fn edited(&self, path: &Path) -> Option<(Option<String>, String)> {
        self.items.iter().find_map(|item| match &item.step {
            Step::Edit { edit, .. } if edit.path == path => {
                Some((edit.base.as_deref().map(str::to_owned), edit.after()))
            }
            _ => None,
        })
    }

    /// Whether a call may concern a file that waits, and could not build on that change.
    pub fn is_in_the_way_of(&self, tool: &str, input: &serde_json::Value) -> bool {
        let input = input.to_string();
        let is_named =
            |path: &&Path| input.contains(&*path.file_name().unwrap_or_default().to_string_lossy());
        self.items
            .iter()
            .any(|item| !joins(&item.tool, tool) && item.step.paths().iter().any(is_named))
    }

    /// An edit of a file that waits becomes part of that file's edit.
    pub(super) fn add(&mut self, call_id: &str, tool: &str, steps: Vec<Step>) -> Result<()> {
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
                if joins(first_tool, tool)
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

/// The rules see no difference between the two, and both compute from the text that waits.
fn joins(first: &str, second: &str) -> bool {
    matches!(
        (first, second),
        ("Edit" | "Write", "Edit" | "Write") | ("NotebookEdit", "NotebookEdit")
    )
}
