//! The edit of a rewrite in place. To rules, hooks and the audit log it is an Edit.

use std::sync::Arc;

use anyhow::Result;
use async_trait::async_trait;
use serde_json::{Value, json};

use super::{edit, editing};
use crate::changes::apply::proposal::{self, Marks};
use crate::model::ToolCall;
use crate::policy::Action;
use crate::tools::{AnyTool, Output, PlannedAction, Spec, ToolContext};
use crate::workspace::Edit;

pub struct RewriteEdit(Edit);

impl RewriteEdit {
    /// Returns the tool, and an Edit call that describes the change.
    pub fn call(edit: Edit, old: &str, new: &str) -> (Arc<dyn AnyTool>, ToolCall) {
        let input =
            json!({"file_path": edit.path.to_string_lossy(), "old_string": old, "new_string": new});
        let call =
            ToolCall { id: ToolCall::new_id(), name: "Edit".to_owned(), input, malformed: None };
        (Arc::new(Self(edit)), call)
    }
}

#[async_trait]
impl AnyTool for RewriteEdit {
    fn spec(&self) -> Spec {
        edit::EditTool.spec()
    }

    fn schema(&self) -> Value {
        edit::EditTool.schema()
    }

    async fn plan_action(&self, _: &Value, context: &ToolContext) -> Result<PlannedAction> {
        let target = context.caller.target(&self.0.path.to_string_lossy())?;
        let name = context.workspace.display(&target.real);
        Ok(PlannedAction { target: name, action: Action::Write { target, overwrites: false } })
    }

    async fn run(&self, _: &Value, action: &Action, context: &ToolContext) -> Result<Output> {
        let ToolContext { ledger, caller, .. } = context;
        let outcome =
            proposal::propose(ledger, caller, self.0.clone(), action, Marks::Always).await?;
        Ok(editing::describe_edit(&self.0.path, outcome, context))
    }
}
