//! The `Tool` trait, and its untyped form `AnyTool`.

use std::borrow::Cow;

use anyhow::Result;
use async_trait::async_trait;
use schemars::JsonSchema;
use serde::de::DeserializeOwned;
use serde_json::{Map, Value};

use super::arguments::Arguments;
use super::schema;
use crate::model::ToolDefinition;
use crate::policy::Action;
use crate::tools::{Output, ToolContext};

#[derive(Clone, Debug)]
pub struct Spec {
    pub name: Cow<'static, str>,
    /// The description that the model gets.
    pub description: Cow<'static, str>,
    /// What it may touch and how much, for the user.
    pub boundary: &'static str,
    pub failure: &'static str,
    /// What the audit log's `target` holds.
    pub audit: &'static str,
    /// Whether it changes nothing, so that it may run in parallel with other calls.
    pub read_only: bool,
}

/// What a call is about to do.
pub struct PlannedAction {
    /// The file, command or address, for the user and the audit log.
    pub target: String,
    pub action: Action,
}

impl PlannedAction {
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

    /// Says what the call would do. It must have no effects, because it runs before the call is
    /// permitted.
    async fn plan_action(
        &self,
        input: &Self::Input,
        context: &ToolContext,
    ) -> Result<PlannedAction>;

    /// Runs the call. `action` comes from `plan_action` and has been permitted, except for a write,
    /// which `editing::apply` asks about with its diff. The future may be dropped at any point.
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
    /// Whether the settings define it. A custom tool may have a built-in tool's name, but shares
    /// neither its input nor its behaviour.
    fn is_custom(&self) -> bool {
        false
    }
    /// The input as the tool reads it, whatever the model called the arguments.
    fn normalized_input(&self, input: &Value) -> Value {
        input.clone()
    }
    async fn plan_action(&self, input: &Value, context: &ToolContext) -> Result<PlannedAction>;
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

    fn normalized_input(&self, input: &Value) -> Value {
        arguments(self, input, &schema::of::<T::Input>())
            .map_or_else(|_| input.clone(), |read| read.known)
    }

    async fn plan_action(&self, input: &Value, context: &ToolContext) -> Result<PlannedAction> {
        let schema = schema::of::<T::Input>();
        let arguments = arguments(self, input, &schema)?;
        if self.changes_things() {
            arguments.ensure_none_unknown(&schema)?;
        }
        let planned = Tool::plan_action(self, &arguments.parse(&schema)?, context).await;
        planned.map_err(|error| arguments.explain(error))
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
pub fn judged_path(action: &Action) -> Result<&std::path::Path> {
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

/// Normalizes a tool's name, ignoring case, separators and the `functions.` prefix that some models
/// add.
pub fn plain(name: &str) -> String {
    name.trim_start_matches("functions.").replace(['_', '-', ' '], "").to_lowercase()
}
