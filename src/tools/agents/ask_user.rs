use anyhow::{Result, ensure};
use async_trait::async_trait;
use schemars::JsonSchema;
use serde::Deserialize;

use crate::host::{Approval, ApprovalKind, Choice, Decision};
use crate::policy::Action;
use crate::text::display::one_line;
use crate::tools::{Output, ToolContext};
use crate::tools::{PlannedAction, Spec, Tool};

const MAX_OPTIONS: usize = 9;

pub struct AskUserQuestion;

#[derive(Deserialize, JsonSchema)]
pub struct Input {
    question: String,
    /// Suggested answers; the user may write another
    options: Option<Vec<String>>,
}

#[async_trait]
impl Tool for AskUserQuestion {
    type Input = Input;

    fn spec(&self) -> Spec {
        Spec {
            name: "AskUserQuestion".into(),
            description:
                "Ask the user something that only they can decide, and wait for the answer.".into(),
            boundary: "At most 9 options.",
            failure: "With nobody to ask, or no answer, the model is told so.",
            audit: "the question",
            read_only: false,
        }
    }

    async fn plan_action(&self, input: &Input, _: &ToolContext) -> Result<PlannedAction> {
        ensure!(!input.question.trim().is_empty(), "the question is empty");
        ensure!(
            input.options.iter().flatten().count() <= MAX_OPTIONS,
            "give at most {MAX_OPTIONS} options"
        );
        Ok(PlannedAction::free(&input.question))
    }

    async fn run(&self, input: Input, _: &Action, context: &ToolContext) -> Result<Output> {
        ensure!(
            context.caller.can_answer,
            "There is nobody to ask. Decide yourself, and say what you assumed."
        );
        let request = Approval {
            kind: ApprovalKind::Question,
            title: input.question.clone(),
            detail: input.question,
            options: input.options.iter().flatten().map(|option| one_line(option, 300)).collect(),
            choices: vec![
                Choice::new(Decision::Once, "Answer"),
                Choice::new(Decision::Deny, "Skip"),
            ],
            ..Approval::default()
        };
        let answer = context.caller.ask(request).await;
        ensure!(
            !context.caller.cancel.is_cancelled(),
            "Cancelled by the user before they answered."
        );
        Ok(match answer.reason {
            Some(text) => Output::new(format!("The user answered: {text}"), one_line(&text, 60)),
            None => Output::new("The user gave no answer.", "no answer"),
        })
    }
}
