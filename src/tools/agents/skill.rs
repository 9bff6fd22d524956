use anyhow::{Context, Result, ensure};
use async_trait::async_trait;
use schemars::JsonSchema;
use serde::Deserialize;

use crate::config::{skills, team_files};
use crate::os::paths;
use crate::policy::Action;
use crate::tools::{Output, ToolContext};
use crate::tools::{PlannedAction, Spec, Tool, read_file};

const FILES_LISTED: usize = 30;

pub struct Skill;

#[derive(Deserialize, JsonSchema)]
pub struct Input {
    name: String,
    /// One of the skill's other files
    file: Option<String>,
    #[schemars(extend("unlisted" = true))]
    args: Option<String>,
}

#[async_trait]
impl Tool for Skill {
    type Input = Input;

    fn spec(&self) -> Spec {
        Spec {
            name: "Skill".into(),
            description: "Load a skill's instructions, or one of its other files.".into(),
            boundary: "Runs unasked, and reads only inside the skill's folder. `SKILL.md` may have up to 1 MiB. A skill grants nothing: its scripts are judged like any command.",
            failure: "An unknown skill lists the known ones. A malformed one names its file and line.",
            audit: "the skill and the file",
            read_only: true,
        }
    }

    async fn plan_action(&self, input: &Input, _: &ToolContext) -> Result<PlannedAction> {
        Ok(PlannedAction::free(
            [&input.name].into_iter().chain(&input.file).cloned().collect::<Vec<_>>().join(" "),
        ))
    }

    async fn run(&self, input: Input, _: &Action, context: &ToolContext) -> Result<Output> {
        let mut known = skills::find(&context.workspace.root());
        let skill = known.remove(&input.name.to_lowercase());
        known.retain(|_, skill| skill.is_for_model());
        let skill = skill.with_context(|| {
            format!(
                "there is no skill `{}`; the skills are: {}",
                input.name,
                known.into_keys().collect::<Vec<_>>().join(", ")
            )
        })?;
        let path = paths::real(&skill.folder.join(input.file.as_deref().unwrap_or("SKILL.md")));
        ensure!(
            context.rules().policy.may_show(&path, true),
            "{} is denied, or may hold secrets",
            path.display()
        );
        if input.file.is_some() {
            ensure!(
                path.starts_with(&skill.folder),
                "{} is outside the skill's folder",
                path.display()
            );
            return read_file(&path, None, context).await;
        }
        ensure!(skill.is_for_model(), "only the user starts this skill, with /{}", input.name);
        let body = skill.document?.body;
        let body = match input.args {
            Some(args) => team_files::expand(&skill.file, &body, &args),
            None => body,
        };
        let mut output = Output::new(body, "loaded");
        let scope = context.scope(vec![skill.folder.clone()], false)?;
        let files = tokio::task::spawn_blocking(move || {
            scope.files(FILES_LISTED, |name| !name.as_os_str().eq_ignore_ascii_case("SKILL.md"))
        })
        .await?;
        let names: Vec<String> = files
            .items
            .iter()
            .filter_map(|file| Some(file.strip_prefix(&skill.folder).ok()?.display().to_string()))
            .collect();
        let more = if files.cut { ", and more" } else { "" };
        output.note((!names.is_empty()).then(|| {
            format!("[Other files in {}: {}{more}]", skill.folder.display(), names.join(", "))
        }));
        Ok(output)
    }
}
