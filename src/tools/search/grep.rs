use anyhow::Result;
use async_trait::async_trait;
use schemars::JsonSchema;
use serde::Deserialize;

use super::searching::{self, Page};
use crate::policy::Action;
use crate::tools::{Output, ToolContext};
use crate::tools::{PlannedAction, Spec, Tool};
use crate::workspace::search::{FileMatches, Line, Query, Role};

const DEFAULT_LIMIT: usize = 100;
const MAX_CONTEXT: usize = 200;

pub struct Grep;

#[derive(Deserialize, JsonSchema)]
pub struct Input {
    pattern: String,
    path: Option<String>,
    /// Only files matching this
    glob: Option<String>,
    /// Such as py or rust
    #[serde(rename = "type")]
    file_type: Option<String>,
    ignore_case: Option<bool>,
    multiline: Option<bool>,
    /// Lines around each match
    context: Option<usize>,
    before: Option<usize>,
    after: Option<usize>,
    output_mode: Option<OutputMode>,
    limit: Option<usize>,
    offset: Option<usize>,
    #[schemars(extend("unlisted" = true))]
    line_number: Option<bool>,
    #[schemars(extend("unlisted" = true))]
    literal: Option<bool>,
    no_ignore: Option<bool>,
}

#[derive(Clone, Copy, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
enum OutputMode {
    #[serde(alias = "lines")]
    Content,
    #[serde(alias = "files")]
    FilesWithMatches,
    Count,
}

impl Input {
    fn path(&self) -> Option<&str> {
        self.path.as_deref().filter(|path| !path.is_empty())
    }

    fn lines(&self, side: Option<usize>) -> usize {
        side.or(self.context).unwrap_or(0).min(MAX_CONTEXT)
    }

    fn query(&self, listing: OutputMode, page: Page, folder: &str) -> Query {
        let globs = self.glob.clone().unwrap_or_default();
        // Models often spell the glob from the workspace, and not from `path`.
        let below = globs.strip_prefix(&format!("{folder}/")).map(|rest| format!("./{rest}"));
        Query {
            pattern: match self.literal {
                Some(true) => regex::escape(&self.pattern),
                _ => self.pattern.clone(),
            },
            globs: below.map_or(globs.clone(), |below| format!("{below},{globs}")),
            file_type: self.file_type.clone(),
            ignore_case: self.ignore_case == Some(true),
            multiline: self.multiline == Some(true),
            before: self.lines(self.before),
            after: self.lines(self.after),
            lines: listing == OutputMode::Content,
            limit: page.end(),
        }
    }

    /// Renders each match with its context. A line between two matches goes with the first as far
    /// as `after` reaches, and otherwise with the second.
    fn matches_in(&self, file: &FileMatches, name: &str) -> Vec<String> {
        let show = |line: &Line| {
            let mark = if line.role == Role::Context { '-' } else { ':' };
            match self.line_number {
                Some(false) => format!("{name}{mark}{}\n", line.text),
                _ => format!("{name}{mark}{}{mark}{}\n", line.number, line.text),
            }
        };
        let (mut matches, mut leading, mut trailing) = (Vec::<String>::new(), String::new(), 0);
        for line in &file.lines {
            match (line.role, matches.last_mut()) {
                (Role::Match, _) => {
                    matches.push(std::mem::take(&mut leading) + &show(line));
                    trailing = self.lines(self.after);
                }
                (Role::Continuation, Some(last)) => *last += &show(line),
                (Role::Context, Some(last)) if trailing > 0 => {
                    *last += &show(line);
                    trailing -= 1;
                }
                _ => leading += &show(line),
            }
        }
        matches
    }
}

#[async_trait]
impl Tool for Grep {
    type Input = Input;

    fn spec(&self) -> Spec {
        Spec {
            name: "Grep".into(),
            description: "Search file contents, unsaved changes included, with a Rust regex. Skips ignored files."
                .into(),
            boundary: "As Glob, and it also leaves out secrets and binary files. Gives 100 matches or files a call unless `limit` says otherwise, and 400 bytes of a line. `type` is one of ripgrep's, or an extension.",
            failure: "An invalid pattern is explained. Secrets and unreadable files are always named, and an empty result names all else that was left out.",
            audit: "the pattern and folder",
            read_only: true,
        }
    }

    async fn plan_action(&self, input: &Input, context: &ToolContext) -> Result<PlannedAction> {
        searching::plan_action((&input.pattern, input.path()), input.path(), context).await
    }

    async fn run(&self, input: Input, action: &Action, context: &ToolContext) -> Result<Output> {
        let mut scope = searching::scope(input.path(), action, context, true)?;
        scope.includes_ignored = input.no_ignore == Some(true);
        let listing = input.output_mode.unwrap_or(OutputMode::Content);
        let page = Page::new(input.offset, input.limit, DEFAULT_LIMIT)?;
        let query = input.query(
            listing,
            page,
            &context.workspace.display(crate::tools::judged_path(action)?),
        );
        let found = tokio::task::spawn_blocking(move || scope.grep(&query)).await??;

        let results = found.items.iter().flat_map(|file| {
            let name = context.workspace.display(&file.path);
            match listing {
                OutputMode::Content => input.matches_in(file, &name),
                OutputMode::FilesWithMatches => vec![format!("{name}\n")],
                OutputMode::Count => vec![format!("{name}:{}\n", file.count)],
            }
        });
        let noun = if listing == OutputMode::Content { "match" } else { "file" };
        let mut output = page.show(results.collect(), noun, &found, context);
        if found.had_no_files && (input.glob.is_some() || input.file_type.is_some()) {
            output.note("[No file was searched: none passes `glob` and `type`.]".to_owned());
        } else if found.items.is_empty() && input.pattern.contains("\\|") {
            output.note("[`\\|` is a literal bar here. Alternatives take a plain `|`.]".to_owned());
        }
        let is_cut = [input.context, input.before, input.after]
            .iter()
            .any(|lines| *lines > Some(MAX_CONTEXT));
        output.note(is_cut.then(|| format!("[The context was cut to {MAX_CONTEXT} lines.]")));
        Ok(output)
    }
}
