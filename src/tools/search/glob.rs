use anyhow::Result;
use async_trait::async_trait;
use schemars::JsonSchema;
use serde::Deserialize;

use super::searching::{self, Page};
use crate::policy::Action;
use crate::tools::{Output, ToolContext};
use crate::tools::{PlannedAction, Spec, Tool};

const DEFAULT_LIMIT: usize = 200;

pub struct Glob;

#[derive(Deserialize, JsonSchema)]
pub struct Input {
    pattern: String,
    /// Folder to search
    path: Option<String>,
    #[schemars(extend("unlisted" = true))]
    limit: Option<usize>,
    #[schemars(extend("unlisted" = true))]
    offset: Option<usize>,
    no_ignore: Option<bool>,
}

impl Input {
    fn path(&self) -> Option<&str> {
        self.path.as_deref().filter(|path| !path.is_empty())
    }

    /// The search starts in the folders that the pattern spells out, so that those count even if
    /// they are ignored, or links, or outside the workspace.
    fn folder_and_pattern(&self, context: &ToolContext) -> (Option<String>, String) {
        let (pattern, workspace) = (self.pattern.as_str(), &context.workspace);
        let is_absolute = ["/", "~/", "$"].iter().any(|start| pattern.starts_with(start));
        let is_outside = is_absolute || pattern.starts_with("../");
        let base = self.path().filter(|_| !is_absolute);
        let below_base = |folder: &str| match base {
            Some(base) => format!("{base}/{folder}"),
            None => folder.to_owned(),
        };
        let fixed = &pattern[..pattern.find(['*', '?', '{']).unwrap_or(pattern.len())];
        let mut ends = fixed.rmatch_indices('/').map(|(slash, _)| slash + 1);
        let is_start = |end: &usize| {
            let folder = below_base(&pattern[..*end]);
            *end < pattern.len()
                && (is_outside && !folder.contains('[')
                    || context
                        .caller
                        .target(&folder)
                        .is_ok_and(|target| workspace.is_folder(&target.real)))
        };
        let has_one_start = is_outside || base.is_some() || workspace.roots().len() == 1;
        match ends.find(is_start).filter(|_| has_one_start) {
            Some(end) => (Some(below_base(&pattern[..end])), format!("./{}", &pattern[end..])),
            None => (base.map(str::to_owned), pattern.to_owned()),
        }
    }
}

#[async_trait]
impl Tool for Glob {
    type Input = Input;

    fn spec(&self) -> Spec {
        Spec {
            name: "Glob".into(),
            description: "List files matching a glob such as src/**/*.rs. Skips ignored files."
                .into(),
            boundary: "Runs inside the workspace; other folders ask. Includes dot folders and unsaved files; leaves out `.git` and denied files. A folder ends in `/`. Results are in the order of their paths, 200 a call unless `limit` says otherwise.",
            failure: "An invalid pattern is named. An empty result names what was ignored, denied, unreadable or behind a link.",
            audit: "the pattern and folder",
            read_only: true,
        }
    }

    async fn plan_action(&self, input: &Input, context: &ToolContext) -> Result<PlannedAction> {
        let (folder, _) = input.folder_and_pattern(context);
        searching::plan_action((&input.pattern, input.path()), folder.as_deref(), context).await
    }

    async fn run(&self, input: Input, action: &Action, context: &ToolContext) -> Result<Output> {
        let (folder, pattern) = input.folder_and_pattern(context);
        let page = Page::new(input.offset, input.limit, DEFAULT_LIMIT)?;
        let mut scope = searching::scope(folder.as_deref(), action, context, false)?;
        scope.includes_ignored = input.no_ignore == Some(true);
        let last = context.workspace.last_glob.clone();
        let search = move || scope.glob(&pattern, page.end(), &last);
        let found = tokio::task::spawn_blocking(search).await??;
        let names = found.items.iter().map(|path| searching::entry_name(path, context));
        Ok(page.show(names.collect(), "file", &found, context))
    }
}
