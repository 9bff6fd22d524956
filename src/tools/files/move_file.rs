use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use async_trait::async_trait;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::editing;
use crate::changes::apply::batch::Step;
use crate::changes::apply::recording;
use crate::language::{self, Absence, Session, Start};
use crate::policy::Action;
use crate::tools::code::server_edits::{self, Request};
use crate::tools::{Output, ToolContext};
use crate::tools::{PlannedAction, Spec, Tool};
use crate::tree::{Node, classify};
use crate::workspace;

const MAX_FILES: usize = 200;

pub struct Move;

#[derive(Deserialize, Serialize, JsonSchema)]
pub struct Input {
    file_path: String,
    new_path: String,
}

#[async_trait]
impl Tool for Move {
    type Input = Input;

    fn spec(&self) -> Spec {
        Spec {
            name: "Move".into(),
            description: "Move or rename a file or folder. Unsaved changes go with it. Imports are updated where a language server offers that; the result says so.".into(),
            boundary: "Both paths are judged as a Write. The editor moves the file and its buffer; Neovim without the plugin also saves it. Makes parent folders, and never overwrites. At most 200 files.",
            failure: "A link, or a path that is taken, is refused.",
            audit: "both paths",
            read_only: false,
        }
    }

    async fn plan_action(&self, input: &Input, context: &ToolContext) -> Result<PlannedAction> {
        let from = editing::whole_file(&input.file_path, context).await?;
        let to = context.caller.target(&input.new_path)?;
        let [old, new] = [&from, &to].map(|target| context.workspace.display(&target.real));
        let mut targets = vec![from.clone(), to.clone()];
        for file in contents(&from.real, &to.real, context)?
            .0
            .into_iter()
            .filter(|file| file.from != from.real)
        {
            targets.extend(
                [file.from, file.to]
                    .map(|real| crate::policy::Target { named: real.clone(), real }),
            );
        }
        Ok(PlannedAction { target: format!("{old} → {new}"), action: Action::WriteAll(targets) })
    }

    async fn run(&self, input: Input, _: &Action, context: &ToolContext) -> Result<Output> {
        let step = step(&input.file_path, &input.new_path, context).await?;
        let Step::Move { from, to, files, .. } = &step else {
            return editing::apply_all(vec![step], context).await;
        };
        let named = [from.real.clone(), to.real.clone()];
        let (imports, note) = match imports(&from.real, &to.real, files, context).await {
            Ok(found) => found,
            Err(error) if error.is::<Absence>() => (
                Vec::new(),
                Some("[No language server runs for it, so bufmate updated no import, and checks no edit.]".to_owned()),
            ),
            Err(error) => (Vec::new(), Some(format!("[Imports were not updated: {error:#}.]"))),
        };
        server_edits::pass_hooks(&imports, &named, json!(input), context).await?;
        let mut output =
            editing::apply_all([step].into_iter().chain(imports).collect(), context).await?;
        output.note(note);
        Ok(output)
    }
}

/// The edits that a language server offers for the move, and a note for the model.
async fn imports(
    from: &Path,
    to: &Path,
    files: &[workspace::Move],
    context: &ToolContext,
) -> Result<(Vec<Step>, Option<String>)> {
    let (caller, settings) = (&context.caller, &context.rules().settings);
    let Some(file) =
        files.iter().map(|file| &file.from).find(|file| language::is_source(file, settings))
    else {
        return Ok((Vec::new(), None));
    };
    let mut session =
        Session::new(caller, &context.runner.language_servers, Start::OnlyIfAllowed, &[]);
    let mut proposal =
        server_edits::ask(&mut session, &Request::Move { file, from, to }, context).await?;
    proposal.moves = vec![(from.to_owned(), to.to_owned())];
    // The server has not seen the edits that wait with this call.
    let waiting = proposal.edits.extract_if(.., |edit| context.gathered(&edit.path).is_some());
    let waiting: Vec<PathBuf> = waiting.map(|edit| edit.path).collect();
    let note = match (&waiting[..], &proposal.edits[..]) {
        ([], []) => None,
        ([], _) => {
            Some(format!("[The edits are {}'s updates of the imports.]", session.server_name))
        }
        _ => Some(format!(
            "[{} updated imports, except in {}, which this reply also edits.]",
            session.server_name,
            context.workspace.display_all(&waiting)
        )),
    };
    Ok((proposal.into_edit_steps(), note))
}

pub async fn step(name: &str, new_name: &str, context: &ToolContext) -> Result<Step> {
    let from = editing::whole_file(name, context).await?;
    let to = context.caller.target(new_name)?;
    let workspace = &context.workspace;
    let is_folder = workspace.is_folder(&to.real) || new_name.ends_with('/');
    ensure!(
        !is_folder || workspace.is_folder(&from.real),
        "{new_name} is a folder; give the file's whole new path"
    );
    let is_taken = context.workspace.exists(&to.real) || workspace.is_link(&to.named);
    ensure!(
        !is_taken,
        "{new_name} exists, and a move never overwrites. Delete it first, or use another name"
    );
    ensure!(!to.real.starts_with(&from.real), "{name} cannot be moved into itself");
    ensure!(
        workspace.draft_for(&from.real).is_some() == workspace.draft_for(&to.real).is_some(),
        "a draft cannot hold a move into or out of the project; use `cp` in Bash"
    );
    let (files, folders) = contents(&from.real, &to.real, context)?;

    for file in &files {
        recording::ensure_current(&context.caller, &file.from).await?;
    }
    Ok(Step::Move { from, to, files, folders })
}

type Contents = (Vec<workspace::Move>, Vec<(workspace::Move, Node)>);

/// The files at or below `from`, and its folders, outermost first.
fn contents(from: &Path, to: &Path, context: &ToolContext) -> Result<Contents> {
    let workspace = &context.workspace;
    let (mut files, mut folders) = Contents::default();
    let mut waiting = vec![workspace::Move { from: from.to_owned(), to: to.to_owned() }];
    while let Some(next) = waiting.pop() {
        let name = workspace.display(&next.from);
        ensure!(!workspace.is_link(&next.from), "{name} is a link; use `mv` in Bash");
        if !workspace.is_folder(&next.from) {
            files.push(next);
            ensure!(
                files.len() <= MAX_FILES,
                "it holds more than {MAX_FILES} files; use `mv` in Bash"
            );
            continue;
        }
        let inside = workspace.entries(&next.from)?.into_iter().rev();
        for from in inside.filter(|path| !classify::is_disposable_cache(path)) {
            waiting
                .push(workspace::Move { to: next.to.join(from.strip_prefix(&next.from)?), from });
        }
        let folder = workspace.version(&next.from)?.unwrap_or_else(Node::new_folder);
        folders.push((next, folder));
    }
    Ok((files, folders))
}
