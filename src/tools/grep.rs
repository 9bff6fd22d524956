use std::fmt::Write;

use anyhow::Result;
use async_trait::async_trait;
use schemars::JsonSchema;
use serde::Deserialize;

use super::glob::{search_intent, search_output, search_starts};
use super::{Intent, Spec, Tool};
use crate::policy::Action;
use crate::text::display::counted;
use crate::tools::{Output, ToolContext};
use crate::workspace::search::Query;

const MAX_RESULTS: usize = 100;
const MAX_CONTEXT: usize = 20;

pub struct Grep;

#[derive(Deserialize, JsonSchema)]
pub struct Input {
    pattern: String,
    path: Option<String>,
    /// Only files matching this
    glob: Option<String>,
    ignore_case: Option<bool>,
    line_number: Option<bool>,
    /// Lines around each match
    context: Option<usize>,
    output_mode: Option<Listing>,
}

#[derive(Clone, Copy, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
enum Listing {
    #[serde(alias = "lines")]
    Content,
    #[serde(alias = "files")]
    FilesWithMatches,
    Count,
}

#[async_trait]
impl Tool for Grep {
    type Input = Input;

    fn spec(&self) -> Spec {
        Spec {
            name: "Grep".into(),
            description: "Search file contents, unsaved changes included, with a Rust regex. Skips ignored files."
                .into(),
            boundary: "As Glob, and it also leaves out secrets and binary files. Stops at 100 matching lines or files; shows 400 bytes of a line.",
            failure: "An invalid pattern is explained. Unreadable files are counted.",
            audit: "the pattern and folder",
            read_only: true,
        }
    }

    async fn intent(&self, input: &Input, context: &ToolContext) -> Result<Intent> {
        search_intent(&input.pattern, input.path.as_deref(), context).await
    }

    async fn run(&self, input: Input, action: &Action, context: &ToolContext) -> Result<Output> {
        let scope = context.scope(search_starts(input.path.as_deref(), action, context)?, true)?;
        let listing = input.output_mode.unwrap_or(Listing::Content);
        let query = Query {
            pattern: input.pattern,
            glob: input.glob,
            ignore_case: input.ignore_case.unwrap_or(false),
            context: input.context.unwrap_or(0).min(MAX_CONTEXT),
            lines: listing == Listing::Content,
            limit: MAX_RESULTS,
        };
        let found = tokio::task::spawn_blocking(move || scope.grep(&query)).await??;

        let mut text = String::new();
        for file in &found.items {
            let name = context.workspace.display(&file.path);
            let _ = match listing {
                Listing::FilesWithMatches => writeln!(text, "{name}"),
                Listing::Count => writeln!(text, "{name}:{}", file.count),
                Listing::Content => file.lines.iter().try_for_each(|line| {
                    let mark = if line.is_match { ':' } else { '-' };
                    match input.line_number {
                        Some(false) => writeln!(text, "{name}{mark}{}", line.text),
                        _ => writeln!(text, "{name}{mark}{}{mark}{}", line.number, line.text),
                    }
                }),
            };
        }
        let count = match listing {
            Listing::Content => counted(
                found
                    .items
                    .iter()
                    .flat_map(|file| &file.lines)
                    .filter(|line| line.is_match)
                    .count(),
                "match",
            ),
            _ => counted(found.items.len(), "file"),
        };
        let mut output = search_output(text, count, &found);
        let is_cut = input.context > Some(MAX_CONTEXT);
        output.note(is_cut.then(|| format!("[The context was cut to {MAX_CONTEXT} lines.]")));
        Ok(output)
    }
}
