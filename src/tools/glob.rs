use std::path::PathBuf;

use anyhow::Result;
use async_trait::async_trait;
use schemars::JsonSchema;
use serde::Deserialize;

use super::{Intent, Spec, Tool, judged_path};
use crate::policy::Action;
use crate::text::display::counted;
use crate::tools::{Output, ToolContext};
use crate::workspace::search::Found;

const MAX_FILES: usize = 200;

pub struct Glob;

#[derive(Deserialize, JsonSchema)]
pub struct Input {
    pattern: String,
    /// Folder to search
    path: Option<String>,
}

impl Input {
    /// A pattern that starts outside the folder names its own.
    fn folder_and_pattern(&self) -> (Option<&str>, &str) {
        if !["/", "~/", "../"].iter().any(|start| self.pattern.starts_with(start)) {
            return (self.path.as_deref(), &self.pattern);
        }
        let fixed = self.pattern.find(['*', '?', '[', '{']).unwrap_or(self.pattern.len());
        let (folder, pattern) =
            self.pattern.split_at(self.pattern[..fixed].rfind('/').map_or(0, |slash| slash + 1));
        (Some(folder), pattern)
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
            boundary: "Runs inside the workspace; other folders ask. Includes dot folders and unsaved files; leaves out `.git` and denied files. Stops at 200 files.",
            failure: "An invalid pattern is named. Unreadable folders are counted.",
            audit: "the pattern and folder",
            read_only: true,
        }
    }

    async fn intent(&self, input: &Input, context: &ToolContext) -> Result<Intent> {
        let (folder, pattern) = input.folder_and_pattern();
        search_intent(pattern, folder, context).await
    }

    async fn run(&self, input: Input, action: &Action, context: &ToolContext) -> Result<Output> {
        let scope =
            context.scope(search_starts(input.folder_and_pattern().0, action, context)?, false)?;
        let found = tokio::task::spawn_blocking(move || {
            scope.glob(input.folder_and_pattern().1, MAX_FILES)
        })
        .await??;
        let names: Vec<String> =
            found.items.iter().map(|path| context.workspace.display(path)).collect();
        Ok(search_output(names.join("\n"), counted(names.len(), "file"), &found))
    }
}

pub(super) async fn search_intent(
    pattern: &str,
    folder: Option<&str>,
    context: &ToolContext,
) -> Result<Intent> {
    let folder = folder.filter(|folder| !folder.is_empty());
    let target = context.existing(folder.unwrap_or(".")).await?;
    let place = folder.map(|_| format!(" in {}", context.workspace.display(&target.real)));
    Ok(Intent {
        target: format!("{pattern}{}", place.unwrap_or_default()),
        action: Action::Read(target),
    })
}

/// With no folder named, every workspace folder.
pub(super) fn search_starts(
    folder: Option<&str>,
    action: &Action,
    context: &ToolContext,
) -> Result<Vec<PathBuf>> {
    Ok(if folder.is_none_or(str::is_empty) {
        context.workspace.roots()
    } else {
        vec![judged_path(action)?.to_owned()]
    })
}

pub(super) fn search_output<T>(listing: String, count: String, found: &Found<T>) -> Output {
    let text = if found.items.is_empty() { "No matches.".to_owned() } else { listing };
    let mut output =
        Output::new(text, if found.cut { format!("first {count}") } else { count.clone() });
    output.note(found.cut.then(|| {
        format!("[Stopped at the limit of {count}; there are more. Narrow the pattern or path.]")
    }));
    output.note(
        (found.unreadable > 0)
            .then(|| format!("[{} could not be read.]", counted(found.unreadable, "path"))),
    );
    output
}
