//! The user's commands at the end of a turn.

use serde_json::json;

use super::context::ChatContext;
use super::ending::Ending;
use super::thread::Thread;
use crate::config::Moment;
use crate::host::Level;
use crate::model::Message;
use crate::permissions::Caller;
use crate::tools::hooks::{due, run};

pub(super) async fn at_turn_end(
    chat: &ChatContext,
    caller: &Caller,
    thread: &Thread,
    ending: &Ending,
) {
    for hook in due(Moment::TurnEnd, caller) {
        let reply = match thread.history.messages.last() {
            Some(Message::Assistant(reply)) => reply.text.as_str(),
            _ => "",
        };
        let facts = json!({"outcome": ending.outcome, "message": ending.message, "reply": reply});
        let name = &hook.name;
        match run(&hook, &facts, &chat.runner, caller).await.said {
            _ if caller.cancel.is_cancelled() => break,
            Ok(said) if said.is_empty() => {}
            Ok(said) => caller.notice(Level::Info, format!("The hook `{name}` says: {said}")),
            Err(error) => {
                caller.notice(Level::Warning, format!("The hook `{name}` failed: {error:#}"))
            }
        }
    }
}
