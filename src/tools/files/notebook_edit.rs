use anyhow::{Context, Result, ensure};
use async_trait::async_trait;
use schemars::JsonSchema;
use serde::Deserialize;

use super::editing;
use crate::os::disk;
use crate::policy::Action;
use crate::text::endings::to_lf;
use crate::text::notebook::{Kind, Notebook};
use crate::tools::{Output, ToolContext};
use crate::tools::{PlannedAction, Spec, Tool, judged_path};
use crate::workspace;

pub struct NotebookEdit;

#[derive(Deserialize, JsonSchema)]
pub struct Input {
    file_path: String,
    /// As Read shows it
    cell_id: Option<String>,
    new_source: Option<String>,
    cell_type: Option<Kind>,
    edit_mode: Option<EditMode>,
}

#[derive(Clone, Copy, Default, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
enum EditMode {
    #[default]
    Replace,
    Insert,
    Delete,
}

#[async_trait]
impl Tool for NotebookEdit {
    type Input = Input;

    fn spec(&self) -> Spec {
        Spec {
            name: "NotebookEdit".into(),
            description: "Replace (default), insert or delete a cell of a Jupyter notebook. A new cell goes after cell_id, or first without it, and is code unless cell_type says otherwise.".into(),
            boundary: "As Edit, and under the same rules. Notebooks in nbformat 4, up to 64 MiB. Changes only that cell's bytes, and keeps its id, metadata and outputs. In VS Code it goes through the notebook's cells. Runs nothing.",
            failure: "A corrupt notebook or an unknown cell id is refused, with the cause. A declined, conflicting or unverified edit is reported as such.",
            audit: "the file, and its new size",
            read_only: false,
        }
    }

    async fn plan_action(&self, input: &Input, context: &ToolContext) -> Result<PlannedAction> {
        let target = context.existing(&input.file_path).await?;
        let is_notebook = target
            .real
            .extension()
            .is_some_and(|extension| extension.eq_ignore_ascii_case("ipynb"));
        ensure!(is_notebook, "{} is not an .ipynb file; use Edit", input.file_path);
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
        let notebook =
            Notebook::parse(&base).with_context(|| format!("{name} is not a usable notebook"))?;
        let (text, note) =
            edited(&notebook, &input).with_context(|| format!("Not applied to {name}"))?;
        ensure!(
            text.len() as u64 <= disk::MAX_FILE_BYTES,
            "the file would grow past the limit of 64 MiB"
        );
        let change = workspace::Edit::towards(path.to_owned(), Some(base), &text);
        ensure!(
            !change.hunks.is_empty(),
            "the cell already reads that way, so nothing would change"
        );

        let mut output = editing::apply(change, action, context).await?;
        output.note(note.filter(|_| !output.failed));
        Ok(output)
    }
}

/// The notebook's new text, and what the model should know about it.
fn edited(notebook: &Notebook, input: &Input) -> Result<(String, Option<String>)> {
    let place = input
        .cell_id
        .as_deref()
        .filter(|id| !id.is_empty())
        .map(|id| notebook.find(id))
        .transpose()?;
    let cell = || place.context("cell_id is missing");
    let source = || input.new_source.as_deref().map(to_lf).context("new_source is missing");
    let renumbering = notebook
        .cells
        .iter()
        .any(|cell| cell.id.is_none())
        .then_some("Later cells are renumbered.");
    Ok(match input.edit_mode.unwrap_or_default() {
        EditMode::Replace => {
            let old = &notebook.cells[cell()?];
            let kind = input.cell_type.unwrap_or(old.kind);
            let has_outputs =
                notebook.fields(old)?.get("outputs").is_some_and(|outputs| !outputs[0].is_null());
            let note = (has_outputs && kind == Kind::Code)
                .then_some("Its outputs are still those of the old code.");
            (notebook.replace(cell()?, kind, &source()?)?, note.map(str::to_owned))
        }
        EditMode::Insert => {
            let at = place.map_or(0, |before| before + 1);
            let text = notebook.insert(at, input.cell_type.unwrap_or(Kind::Code), &source()?);
            let note = format!(
                "The new cell is {}. {}",
                Notebook::parse(&text)?.label(at),
                renumbering.unwrap_or("")
            );
            (text, Some(note.trim_end().to_owned()))
        }
        EditMode::Delete => (notebook.delete(cell()?), renumbering.map(str::to_owned)),
    })
}
