//! The agent loop: ask the model, run its calls, and repeat until it stops.

use std::collections::HashMap;
use std::sync::Arc;

use futures::StreamExt;
use parking_lot::Mutex;
use tokio_util::sync::CancellationToken;

use super::conversation::Conversation;
use super::history::History;
use super::log::Log;
use super::transcript::Record;
use super::{prompt, system_prompt};
use crate::config::Mode;
use crate::host::{Event, Outcome, Usage};
use crate::model::{
    Assistant, Delta, Failure, FailureKind, Message, Model, Progress, Reply, Request, Stop,
    ToolCall,
};
use crate::session::{Call, Recorder, Session};
use crate::tools::Registry;

const SAME_FAILURE_LIMIT: usize = 3;
const SIDE_BY_SIDE: usize = 8;

#[derive(Clone, Debug)]
pub struct Ending {
    pub outcome: Outcome,
    pub message: Option<String>,
}

impl Ending {
    pub const FINISHED: Self = Self { outcome: Outcome::Finished, message: None };
    pub const CANCELLED: Self = Self { outcome: Outcome::Cancelled, message: None };

    pub fn failed(message: impl ToString) -> Self {
        Self { outcome: Outcome::Failed, message: Some(message.to_string()) }
    }

    fn limit(message: String) -> Self {
        Self { outcome: Outcome::Limit, message: Some(message) }
    }
}

/// Told of every reply's usage and of the size of the context. Returns what the turn has used so far.
pub type Meter = Arc<dyn Fn(Usage, Option<u64>) -> Usage + Send + Sync>;

pub struct Turn<'a> {
    pub id: &'a str,
    pub conversation: &'a Conversation,
    pub session: &'a Arc<Session>,
    pub model: &'a Model,
    pub registry: &'a Registry,
    pub cancel: &'a CancellationToken,
    pub meter: &'a Meter,
    /// The name of the sub-agent, if this is one's turn.
    pub asker: Option<&'a str>,
    pub crew: Option<Arc<super::crew::Crew>>,
}

impl Turn<'_> {
    pub fn log(&self) -> &Log {
        &self.conversation.log
    }

    pub fn call(&self, tool: &str) -> Call {
        Call {
            seen: self.conversation.seen.clone(),
            asker: self.asker.map(str::to_owned),
            delegate: self.crew.clone().map(|crew| crew as _),
            // About a third of the context.
            output_room: Call::MAX_OUTPUT_BYTES.min(self.model.context_tokens as usize),
            ..Call::new(self.session, tool, self.id, self.cancel)
        }
    }

    pub async fn run(&self) -> Ending {
        let history = &mut *self.conversation.history.lock().await;
        history.close_calls();
        self.settle_prefix(history);
        if self.registry.find("Bash").is_ok() && self.session.rules().policy.mode != Mode::Plan {
            self.session.prepare_for_commands();
        }
        let max_steps = self.session.rules().settings.max_steps;
        let mut failures = HashMap::new();
        for step in 0..max_steps {
            if let Some(content) = prompt::next_message(self, history).await {
                self.conversation
                    .record(history, Record::Message { message: Message::User(content) });
                failures.clear();
            }
            if let Some(ending) = self.over_budget() {
                return ending;
            }
            let mut reply = match self.ask_model(history).await {
                Ok(reply) => reply,
                Err(ending) => return ending,
            };
            // Some servers number their calls from 0 in every reply.
            for call in reply.message.calls.iter_mut().filter(|call| history.has_call(&call.id)) {
                call.id = ToolCall::new_id();
            }
            let calls = reply.message.calls.clone();
            let is_empty = calls.is_empty() && reply.message.text.trim().is_empty();
            if !is_empty {
                self.conversation.record(
                    history,
                    Record::Message { message: Message::Assistant(reply.message) },
                );
            }
            history.measured = Some((reply.usage.total(), history.messages.len()))
                .filter(|(tokens, _)| *tokens > 0);
            (self.meter)(reply.usage, self.asker.is_none().then(|| history.tokens()));

            match reply.stop {
                _ if !calls.is_empty() => {}
                Stop::Length => {
                    return Ending::limit(
                        "the reply was cut off at the model's output limit".to_owned(),
                    );
                }
                Stop::Refused => return Ending::failed("the model's provider refused to answer"),
                Stop::Done if is_empty && step == 0 => {
                    return Ending::failed("the model sent an empty reply");
                }
                Stop::Done if !self.has_more_to_say().await => return Ending::FINISHED,
                Stop::Done | Stop::Paused => {}
            }
            let repeated = self.run_calls(&calls, history, &mut failures).await;
            if self.cancel.is_cancelled() {
                return Ending::CANCELLED;
            }
            if let Some(tool) = repeated {
                return Ending::limit(format!(
                    "the same {tool} call failed {SAME_FAILURE_LIMIT} times"
                ));
            }
        }
        Ending::limit(format!(
            "the turn reached its limit of {max_steps} steps (`max_steps`); send a message to go on"
        ))
    }

    /// Whether something has come up for the model, after waiting for the sub-agents that are still at work.
    async fn has_more_to_say(&self) -> bool {
        let (tasks, is_main) = (&self.session.tasks, self.asker.is_none());
        let has_news =
            || !self.conversation.inbox.lock().is_empty() || is_main && tasks.has_endings();
        let settled =
            tasks.until(|| has_news() || !is_main || !tasks.has_running(crate::tasks::Kind::Agent));
        self.cancel.run_until_cancelled(settled).await.is_none() || has_news()
    }

    /// The prefix stays as it was first sent, for caches and signed reasoning, unless the tools have changed.
    fn settle_prefix(&self, history: &mut History) {
        let tools = self.registry.definitions();
        if history.prefix.as_ref().is_none_or(|prefix| prefix.tools != tools) {
            self.conversation
                .record(history, Record::Prefix { prefix: system_prompt::prefix(self, tools) });
        }
    }

    fn over_budget(&self) -> Option<Ending> {
        let (used, settings) =
            ((self.meter)(Usage::default(), None), &self.session.rules().settings);
        let tokens = settings
            .budget_tokens
            .filter(|budget| used.total() >= *budget)
            .map(|budget| format!("{budget} tokens"));
        let dollars = settings
            .budget_usd
            .filter(|budget| used.cost_usd >= Some(*budget))
            .map(|budget| format!("${budget}"));
        if settings.budget_usd.is_some() && used.total() > 0 && used.cost_usd.is_none() {
            return Some(Ending::failed(
                "`budget.usd` is set and the model's price is unknown; set `price.input` and `price.output`",
            ));
        }
        tokens
            .or(dollars)
            .map(|budget| Ending::limit(format!("the turn used up its budget of {budget}")))
    }

    async fn ask_model(&self, history: &mut History) -> Result<Reply, Ending> {
        let mut compacted = false;
        let mut full = history.tokens() > self.model.context_tokens / 5 * 4;
        loop {
            if full && history.messages.len() > 1 {
                self.compact(history, "").await?;
                compacted = true;
            }
            // Some servers would cut it without a word.
            if history.tokens() * 3 / 4 > self.model.context_tokens {
                let limit = self.model.context_tokens;
                return Err(Ending::failed(format!(
                    "the prompt does not fit in the context of {limit} tokens (`context_tokens`)"
                )));
            }
            match self.stream(history).await {
                None => return Err(Ending::CANCELLED),
                Some(Ok(reply)) => return Ok(reply),
                Some(Err(failure))
                    if failure.kind == FailureKind::Overflow
                        && !compacted
                        && history.messages.len() > 1 =>
                {
                    full = true
                }
                Some(Err(failure)) => return Err(Ending::failed(failure)),
            }
        }
    }

    /// `None` if cancelled. What the user saw of a broken reply stays in the history.
    async fn stream(&self, history: &mut History) -> Option<Result<Reply, Failure>> {
        let mut shown = String::new();
        let mut report = |progress| {
            self.log().emit(match progress {
                Progress::Delta(Delta::Text(text)) => {
                    shown.push_str(&text);
                    Event::Text { text }
                }
                Progress::Delta(Delta::Reasoning(text)) => Event::Reasoning { text },
                Progress::Discard => {
                    shown.clear();
                    Event::Discard
                }
                Progress::Retry(retry) => retry.into(),
            });
        };
        let request = Request {
            cache_key: &self.log().chat_id,
            prefix: history.prefix.as_ref()?,
            messages: &history.messages,
        };
        let result =
            self.cancel.run_until_cancelled(self.model.complete(&request, &mut report)).await;
        if !matches!(result, Some(Ok(_))) && !shown.trim().is_empty() {
            let message = Message::Assistant(Assistant { text: shown, ..Assistant::default() });
            self.conversation.record(history, Record::Message { message });
        }
        result
    }

    /// Returns the tool of a call that has failed the same way too often, with no success between.
    async fn run_calls(
        &self,
        calls: &[ToolCall],
        history: &mut History,
        failures: &mut HashMap<String, usize>,
    ) -> Option<String> {
        let state = Mutex::new((history, failures, None));
        let deliver = |result: crate::model::ToolResult| {
            let (history, failures, repeated) = &mut *state.lock();
            match calls.iter().find(|call| call.id == result.call_id).filter(|_| result.is_error) {
                Some(call) => {
                    let count = failures
                        .entry(format!("{} {} {}", call.name, call.input, result.content.text))
                        .or_default();
                    *count += 1;
                    if *count >= SAME_FAILURE_LIMIT {
                        *repeated = Some(call.name.clone());
                    }
                }
                None => failures.clear(),
            }
            self.conversation.record(history, Record::Message { message: Message::Tool(result) });
        };
        let batches: Vec<&[ToolCall]> =
            calls.chunk_by(|a, b| self.is_read_only(a) && self.is_read_only(b)).collect();
        for batch in batches {
            futures::stream::iter(batch)
                .for_each_concurrent(SIDE_BY_SIDE, |call| self.dispatch(call, &deliver))
                .await;
        }
        state.into_inner().2
    }
}
