use std::path::Path;

use anyhow::{Context, Result, anyhow, bail};
use async_trait::async_trait;
use schemars::JsonSchema;
use serde::Deserialize;

use crate::commands::findings::{self, TIMEOUT};
use crate::commands::{Purpose, check_command};
use crate::host::{Findings, Severity, Stage};
use crate::language::{Start, doubt_in_editor, left_out};
use crate::policy::Action;
use crate::process::Exit;
use crate::text::display::counted;
use crate::tools::{Output, ToolContext};
use crate::tools::{PlannedAction, Spec, Tool, judged_path};

const UNCONFIRMED: &str = "no language server has confirmed that it checked this";

pub struct Diagnostics;

#[derive(Deserialize, JsonSchema)]
pub struct Input {
    /// Leave it out only if the user has set a `check_command` or works in an editor
    file_path: Option<String>,
}

#[async_trait]
impl Tool for Diagnostics {
    type Input = Input;

    fn spec(&self) -> Spec {
        Spec {
            name: "Diagnostics".into(),
            description: "List a file's errors and warnings.".into(),
            boundary: "Asks the editor's other language servers. Where the editor forwards none, or for the whole project, runs `check_command` behind the save gate. Without that, it starts a [language server](language-servers.md) for the file.",
            failure: "With no answer in time, or no source, it says that the state is unknown.",
            audit: "the file",
            read_only: false,
        }
    }

    fn changes_things(&self) -> bool {
        false
    }

    async fn plan_action(&self, input: &Input, context: &ToolContext) -> Result<PlannedAction> {
        let target = context
            .existing(input.file_path.as_deref().filter(|name| !name.is_empty()).unwrap_or("."))
            .await?;
        Ok(PlannedAction {
            target: context.workspace.display(&target.real),
            action: Action::Read(target),
        })
    }

    async fn run(&self, _: Input, action: &Action, context: &ToolContext) -> Result<Output> {
        let file = Some(judged_path(action)?).filter(|path| !context.workspace.is_folder(path));
        let (forwarded, rules) =
            (context.workspace.abilities().forwards_diagnostics, context.rules());
        if rules.settings.check_command.is_some() && (!forwarded || file.is_none()) {
            let check =
                check_command::run(&context.runner, &context.caller, Purpose::RequestedCheck)
                    .await?;
            let verdict = if check.exit == Exit::Code(0) { "passes" } else { "fails" };
            return Ok(Output::new(
                format!("The check command {verdict} ({}).\n{}", check.exit, check.output),
                verdict,
            ));
        }
        let mut found = match (file, forwarded) {
            (Some(file), true) if context.workspace.asks_editors_servers(file) => {
                from_either(file, context).await?
            }
            (_, true) => from_editor(file, context).await?,
            (Some(file), false) => from_own_server(file, context).await?,
            (None, false) => bail!(
                "Unknown: for the whole project, no `check_command` is set. Give a `file_path`, or run the project's own checks with Bash."
            ),
        };
        found.items.retain(|item| {
            file.is_none_or(|file| item.path == file) && rules.policy.may_show(&item.path, true)
        });
        found.items.sort_by_key(|item| item.severity != Severity::Error);

        let gap = file.and_then(|file| left_out::why_types_go_unchecked(file, &context.workspace));
        let items = findings::distinct(&found.items);
        let summary = counted(items.len(), "diagnostic");
        if items.is_empty() {
            return Ok(match found.doubt.or(gap) {
                Some(why) => {
                    Output::new(format!("Unknown: none are reported, but {why}."), "unknown")
                }
                None => Output::new("No diagnostics.", summary),
            });
        }
        let doubt = found.doubt.as_deref().filter(|why| *why != UNCONFIRMED);
        let mut lines = vec![findings::list(&context.workspace, items)];
        lines.extend(findings::caveat(doubt, gap.as_deref()));
        Ok(Output::new(lines.join("\n"), summary))
    }
}

async fn from_editor(file: Option<&Path>, context: &ToolContext) -> Result<Findings> {
    let editor = context.workspace.editor().context("no editor is attached")?;
    let named = file.map(|file| context.workspace.named(file));
    let found = editor.diagnostics(named.as_deref(), TIMEOUT).await?;
    let is_confirmed = found.fresh && file.is_some();
    let doubt = file.and_then(doubt_in_editor).or((!is_confirmed).then(|| UNCONFIRMED.to_owned()));
    Ok(Findings { items: found.items, doubt, ..Findings::default() })
}

fn doubting_silence(found: Findings) -> Findings {
    let silence = (!found.unheard.is_empty()).then(|| UNCONFIRMED.to_owned());
    Findings { doubt: found.doubt.or(silence), ..found }
}

/// Asks the editor's language server if it has one for the file, and otherwise bufmate's own.
async fn from_either(file: &Path, context: &ToolContext) -> Result<Findings> {
    let editor = context.workspace.editor().context("no editor is attached")?;
    let found = editor.check(&[context.workspace.named(file)], Stage::AfterEdits, TIMEOUT).await?;
    match found.unserved.is_empty() {
        true => Ok(doubting_silence(Findings { doubt: doubt_in_editor(file), ..found })),
        false => from_own_server(file, context).await,
    }
}

async fn from_own_server(file: &Path, context: &ToolContext) -> Result<Findings> {
    let checking = async {
        let server =
            context.runner.language_servers.for_file(&context.caller, file, Start::Asking).await?;
        server.check(&context.workspace, &[file.to_owned()]).await
    };
    let found = checking.await.map_err(|why| {
        let why = format!("{why:#}");
        anyhow!("Unknown: {}. Run the project's own checks with Bash.", why.trim_end_matches('.'))
    })?;
    let left_out = left_out::whole_files(&found, &[file.to_owned()], &context.workspace);
    Ok(doubting_silence(Findings { doubt: found.doubt.or(left_out), ..found }))
}
