use std::collections::BTreeSet;

use anyhow::{Context, Result, ensure};
use async_trait::async_trait;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::navigate::{suggest_grep, unreported_uses_note};
use super::server_edits::{self, Request};
use crate::changes::apply::batch::Step;
use crate::language::symbols::{self, Name};
use crate::language::{Session, Start, mentions};
use crate::policy::Action;
use crate::tools::files::{editing, move_file};
use crate::tools::{Output, ToolContext};
use crate::tools::{PlannedAction, Spec, Tool};

pub struct Rename;

#[derive(Deserialize, Serialize, JsonSchema)]
pub struct Input {
    /// A file in which the symbol occurs
    file_path: String,
    /// A name, such as total or Cart.total
    symbol: String,
    new_name: String,
    /// Picks one of several with that name
    line: Option<usize>,
}

#[async_trait]
impl Tool for Rename {
    type Input = Input;

    fn spec(&self) -> Spec {
        Spec {
            name: "Rename".into(),
            description: "Rename a symbol, such as a function, class or variable, wherever it is used, through a language server. Other things with the same name stay.".into(),
            boundary: "Finds the symbol as Navigate does. The edits are one change set, and each file is judged as an Edit. At most 200 files.",
            failure: "Nothing is changed if the name is ambiguous, if the server is still indexing, or if an edit lies outside the workspace or does not fit the text. Files that still hold the old word are named.",
            audit: "both names and the file",
            read_only: false,
        }
    }

    async fn plan_action(&self, input: &Input, context: &ToolContext) -> Result<PlannedAction> {
        let file = context.existing(&input.file_path).await?;
        let name = context.workspace.display(&file.real);
        ensure!(
            !context.workspace.is_folder(&file.real),
            "{name} is a folder; to rename that, use Move"
        );
        let target = format!("{} → {} in {name}", input.symbol, input.new_name);
        Ok(PlannedAction { target, action: Action::WriteAll(vec![file]) })
    }

    async fn run(&self, input: Input, _: &Action, context: &ToolContext) -> Result<Output> {
        let planned = plan(&input, context).await.map_err(suggest_grep);
        let (steps, note) = planned.context("Nothing was changed")?;
        let named = context.caller.target(&input.file_path)?.real;
        server_edits::pass_hooks(&steps, &[named], json!(input), context).await?;
        let mut output = editing::apply_all(steps, context).await?;
        output.note(note);
        Ok(output)
    }
}

/// Computes the steps of the rename, and a note for the model.
async fn plan(input: &Input, context: &ToolContext) -> Result<(Vec<Step>, Option<String>)> {
    let (caller, name) = (&context.caller, Name::parse(&input.symbol)?);
    let new_name =
        Name::parse(&input.new_name).ok().filter(|_| !input.new_name.trim().contains(' '));
    let new_name = new_name.context("`new_name` must be one word")?.own;
    ensure!(new_name != name.own, "the new name is the same as the old one");
    let file = caller.target(&input.file_path)?;
    caller.permit(&Action::Read(file.clone())).await?;
    // An outdated buffer is reloaded before any position is taken from it.
    context.text_for_edit(&file.real).await?;

    let files_with_name = mentions::of_word(caller, &name.own, Some(&file.real)).await?;
    let mut session =
        Session::new(caller, &context.runner.language_servers, Start::Asking, &files_with_name);
    let line = input.line.filter(|line| *line > 0);
    let symbol = symbols::find(&mut session, &name, &[file.real], line).await?;
    let at = symbol.anchor(&name, &mut session);
    let request = Request::Rename { at, old: &name.own, new: &new_name };
    let proposal = server_edits::ask(&mut session, &request, context).await?;
    let server = &session.server_name;
    ensure!(
        !proposal.edits.is_empty() || !proposal.moves.is_empty(),
        "{server} cannot rename `{}` there",
        name.own
    );

    let mut steps = Vec::new();
    for (from, to) in &proposal.moves {
        steps.push(move_file::step(&from.to_string_lossy(), &to.to_string_lossy(), context).await?);
    }
    let after = proposal.edits.iter().map(|edit| (edit.path.clone(), edit.after())).collect();
    steps.extend(proposal.into_edit_steps());
    Ok((steps, unreported_uses_note(&session, &name, &files_with_name, &BTreeSet::new(), &after)))
}
