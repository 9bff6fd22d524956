use anyhow::{Context, Result, bail, ensure};
use async_trait::async_trait;
use schemars::JsonSchema;
use serde::Deserialize;

use crate::config::{Mode, dirs};
use crate::host::{Approval, Risk};
use crate::policy::Action;
use crate::text::endings::same_content;
use crate::tools::{NoInput, PlannedAction, Spec, Tool};
use crate::tools::{Output, ToolContext};

pub struct EnterPlanMode;
pub struct ExitPlanMode;

#[derive(Deserialize, JsonSchema)]
pub struct ExitInput {
    /// Markdown
    plan: String,
}

#[async_trait]
impl Tool for EnterPlanMode {
    type Input = NoInput;

    fn spec(&self) -> Spec {
        Spec {
            name: "EnterPlanMode".into(),
            description: "Become read-only, to work out a plan for the user to approve before a large change.".into(),
            boundary: "Runs unasked. The policy then refuses every change.",
            failure: "Refused when nobody could approve leaving it.",
            audit: "nothing more",
            read_only: false,
        }
    }

    async fn plan_action(&self, _: &NoInput, _: &ToolContext) -> Result<PlannedAction> {
        Ok(PlannedAction::free(""))
    }

    async fn run(&self, _: NoInput, _: &Action, context: &ToolContext) -> Result<Output> {
        ensure!(context.caller.can_answer, "nobody is there to approve a plan; go on without one");
        let now = context.rules().policy.mode;
        ensure!(now != Mode::Plan, "plan mode is on already");
        context.caller.permissions.choose(|choices| {
            (choices.mode, choices.before_plan) = (Some(Mode::Plan), Some(now))
        })?;
        Ok(Output::new("When the plan is ready, call ExitPlanMode with it.", "read-only"))
    }
}

#[async_trait]
impl Tool for ExitPlanMode {
    type Input = ExitInput;

    fn spec(&self) -> Spec {
        Spec {
            name: "ExitPlanMode".into(),
            description:
                "Show the user your plan, which they may edit, and leave plan mode if they approve."
                    .into(),
            boundary: "Always asks. The plan is a file in `.bufmate/chat/plans`, which git ignores; its buffer, saved or not, is what counts. The mode goes back to what it was, or to `ask`.",
            failure: "If the user declines, or nobody can be asked, plan mode stays on.",
            audit: "the plan",
            read_only: false,
        }
    }

    async fn plan_action(&self, input: &ExitInput, context: &ToolContext) -> Result<PlannedAction> {
        ensure!(context.rules().policy.mode == Mode::Plan, "plan mode is not on");
        ensure!(!input.plan.trim().is_empty(), "the plan is empty");
        Ok(PlannedAction::free(&input.plan))
    }

    async fn run(&self, input: ExitInput, _: &Action, context: &ToolContext) -> Result<Output> {
        ensure!(
            context.caller.can_answer,
            "nobody is there to approve it, so plan mode stays on; give the plan as your answer"
        );
        let project = context.caller.permissions.project();
        // Write a new file each time, because the last plan may still be open in the editor.
        let path = project.scratch_folder()?.join(format!(
            "plans/{}-{:04x}.md",
            context.caller.chat_id,
            fastrand::u16(..)
        ));
        dirs::write_private(&path, format!("{}\n", input.plan.trim()).as_bytes())
            .with_context(|| format!("cannot write {}", path.display()))?;
        if let Some(editor) = project.editor() {
            editor.show(&project.named(&path)).await?;
        }
        let reason = format!(
            "the agent leaves plan mode and carries it out; you can edit {} first",
            project.display(&path)
        );
        let request =
            Approval::yes_or_no("Approve the plan".to_owned(), input.plan.clone(), &reason);
        let answer = context
            .caller
            .confirm(Approval { path: Some(path.clone()), risk: Risk::Low, ..request })
            .await;

        let plan =
            project.read(&path)?.context("the plan's file was deleted, so plan mode stays on")?;
        let edited = (!same_content(plan.trim(), input.plan.trim()))
            .then(|| format!("The user edited the plan. Theirs is the one that counts:\n{plan}"));
        if let Err(declined) = answer {
            bail!("{declined} Plan mode stays on.\n{}", edited.unwrap_or_default());
        }
        context.caller.permissions.choose(|choices| {
            choices.mode = Some(choices.before_plan.take().unwrap_or(Mode::Ask))
        })?;
        let mut output = Output::new(
            "The user approved the plan. Carry it out.",
            if edited.is_some() { "approved with edits" } else { "approved" },
        );
        output.note(edited);
        Ok(output)
    }
}
