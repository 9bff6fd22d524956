//! Runs the user's `turn_end` hooks.

use serde_json::json;

use super::ending::Ending;
use crate::chat::context::agent_history::AgentHistory;
use crate::chat::lifecycle::services::ChatServices;
use crate::config::HookEvent;
use crate::host::Level;
use crate::model::Message;
use crate::permissions::Caller;
use crate::tools::hooks::{hooks_for, run};

pub async fn at_turn_end(
    chat: &ChatServices,
    caller: &Caller,
    agent_history: &AgentHistory,
    ending: &Ending,
) {
    for hook in hooks_for(HookEvent::TurnEnd, caller) {
        let reply = match agent_history.history.messages.last() {
            Some(Message::Assistant(reply)) => reply.text.as_str(),
            _ => "",
        };
        let facts = json!({"outcome": ending.outcome, "message": ending.message, "reply": reply});
        let name = &hook.name;
        match run(&hook, &facts, &chat.runner, caller).await.output {
            _ if caller.cancel.is_cancelled() => break,
            Ok(output) if output.is_empty() => {}
            Ok(output) => caller.notice(Level::Info, format!("The hook `{name}` says: {output}")),
            Err(error) => {
                caller.notice(Level::Warning, format!("The hook `{name}` failed: {error:#}"))
            }
        }
    }
}
