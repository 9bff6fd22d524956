//! What a tool is.

use std::borrow::Cow;

use anyhow::Result;
use async_trait::async_trait;
use schemars::JsonSchema;
use serde::de::DeserializeOwned;
use serde_json::{Map, Value};

use super::arguments::Arguments;
use super::{Output, ToolContext, schema};
use crate::model::ToolDefinition;
use crate::policy::Action;

#[derive(Clone, Debug)]
pub struct Spec {
    pub name: Cow<'static, str>,
    /// For the model.
    pub description: Cow<'static, str>,
    /// What it may touch and how much, for the user.
    pub boundary: &'static str,
    pub failure: &'static str,
    /// What the audit log's `target` holds.
    pub audit: &'static str,
    /// It changes nothing, so it may run beside others.
    pub read_only: bool,
}

/// What a call is about to do.
pub struct Intent {
    /// The file, command or address, for the user and the audit log.
    pub target: String,
    pub action: Action,
}

impl Intent {
    /// For a call that changes nothing outside the chat, or asks by itself.
    pub fn free(target: impl ToString) -> Self {
        Self { target: target.to_string(), action: Action::Free }
    }
}

#[derive(serde::Deserialize, JsonSchema)]
pub struct NoInput {}

#[async_trait]
pub trait Tool: Send + Sync + 'static {
    type Input: DeserializeOwned + JsonSchema + Send + Sync + 'static;

    fn spec(&self) -> Spec;

    /// Rewrites arguments that other agents' tools take in another form.
    fn translate(&self, _input: &mut Map<String, Value>) {}

    /// Whether it refuses an unknown argument, instead of naming it in the result.
    fn changes_things(&self) -> bool {
        !Tool::spec(self).read_only
    }

    /// Must have no effects: it runs before the call is permitted.
    async fn intent(&self, input: &Self::Input, context: &ToolContext) -> Result<Intent>;

    /// `action` is the intent's. It has been permitted, except that a write is put to the user by
    /// `editing::apply`, with its diff. The future may be dropped at any point.
    async fn run(
        &self,
        input: Self::Input,
        action: &Action,
        context: &ToolContext,
    ) -> Result<Output>;
}

/// A tool whose input is JSON. Every `Tool` is one.
#[async_trait]
pub trait AnyTool: Send + Sync {
    fn spec(&self) -> Spec;
    fn schema(&self) -> Value;
    /// The input as the tool reads it, whatever the model called the arguments.
    fn understood(&self, input: &Value) -> Value {
        input.clone()
    }
    async fn intent(&self, input: &Value, context: &ToolContext) -> Result<Intent>;
    async fn run(&self, input: &Value, action: &Action, context: &ToolContext) -> Result<Output>;
}

#[async_trait]
impl<T: Tool> AnyTool for T {
    fn spec(&self) -> Spec {
        Tool::spec(self)
    }

    fn schema(&self) -> Value {
        Value::clone(&schema::of::<T::Input>())
    }

    fn understood(&self, input: &Value) -> Value {
        arguments(self, input, &schema::of::<T::Input>())
            .map_or_else(|_| input.clone(), |read| read.known)
    }

    async fn intent(&self, input: &Value, context: &ToolContext) -> Result<Intent> {
        let schema = schema::of::<T::Input>();
        let arguments = arguments(self, input, &schema)?;
        if self.changes_things() {
            arguments.ensure_none_unknown(&schema)?;
        }
        let intent = Tool::intent(self, &arguments.parse(&schema)?, context).await;
        intent.map_err(|error| arguments.explain(error))
    }

    async fn run(&self, input: &Value, action: &Action, context: &ToolContext) -> Result<Output> {
        let schema = schema::of::<T::Input>();
        let arguments = arguments(self, input, &schema)?;
        let outcome = Tool::run(self, arguments.parse(&schema)?, action, context).await;
        let mut output = outcome.map_err(|error| arguments.explain(error))?;
        output.note(arguments.ignored());
        Ok(output)
    }
}

fn arguments(tool: &impl Tool, input: &Value, schema: &Value) -> Result<Arguments> {
    let mut input = input.as_object().cloned().unwrap_or_default();
    tool.translate(&mut input);
    Arguments::read(&Value::Object(input), schema)
}

/// The real path that an action was judged for, so that a link cannot change between judging and acting.
pub(super) fn judged_path(action: &Action) -> Result<&std::path::Path> {
    match action {
        Action::Read(target) | Action::Write { target, .. } => Ok(&target.real),
        _ => anyhow::bail!("the call was not judged for a path"),
    }
}

pub fn define(tool: &std::sync::Arc<dyn AnyTool>) -> ToolDefinition {
    let spec = tool.spec();
    ToolDefinition {
        name: spec.name.into_owned(),
        description: spec.description.into_owned(),
        schema: schema::for_model(tool.schema()),
    }
}

/// A tool's name without what models get wrong in it.
pub(super) fn plain(name: &str) -> String {
    name.trim_start_matches("functions.").replace(['_', '-', ' '], "").to_lowercase()
}
