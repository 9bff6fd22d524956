//! Sub-agents. Each has its own context, and shares the chat's permissions, ledger, cancellation
//! and budget.

use std::collections::BTreeMap;
use std::panic::AssertUnwindSafe;
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use futures::FutureExt;
use parking_lot::Mutex;
use tokio::sync::{mpsc, oneshot};
use tokio::task::JoinSet;
use tokio_util::sync::CancellationToken;
use tracing::Instrument;

use super::ending::Ending;
use super::model_loop;
use super::setup::TurnSetup;
use crate::chat::context::agent_history::AgentHistory;
use crate::chat::context::history::History;
use crate::chat::context::prompt::Prompt;
use crate::chat::transcript::Transcript;
use crate::chat::transcript::markdown;
use crate::commands::tasks::{Kind, Status, Tasks};
use crate::config::dirs;
use crate::host::{ChatId, Event, Events, Outcome, User};
use crate::log::LogError;
use crate::model::Message;
use crate::text::display::{head_and_tail, one_line};
use crate::tools::{Output, Recipient, Role, SubagentMessage};

const MAX_RUNNING: usize = 8;
const MAX_IN_CHAT: usize = 64;
const MAX_NAME_BYTES: usize = 40;
const MAX_REPORT_BYTES: usize = 24_000;
/// The tools that sub-agents do not get, because they affect the whole chat or start more agents.
const WITHHELD_TOOLS: &[&str] = &[
    "Agent",
    "SendMessage",
    "EnterPlanMode",
    "ExitPlanMode",
    "EnterWorktree",
    "ExitWorktree",
    "CronCreate",
    "CronDelete",
    "TaskStop",
];

/// Owns a chat's sub-agents, by name. They run only while a turn serves them.
#[derive(Default)]
pub struct Subagents {
    by_name: BTreeMap<String, Subagent>,
    running: JoinSet<SubagentRun>,
}

struct Subagent {
    role: Role,
    /// `None` while the sub-agent is running, because its `SubagentRun` owns the history.
    agent_history: Option<AgentHistory>,
    inbox: mpsc::UnboundedSender<Prompt>,
    relay: Arc<ProgressRelay>,
}

/// One run of a sub-agent, from a message to its report.
struct SubagentRun {
    name: String,
    turn: TurnSetup,
    agent_history: AgentHistory,
    report_to: ReportTo,
    ending: Ending,
}

enum ReportTo {
    Call(oneshot::Sender<Result<Output>>),
    Task(usize),
}

impl Subagents {
    /// Delivers the turn's messages to sub-agents until `dismissed` is cancelled, and returns when
    /// all of them have stopped.
    pub async fn serve(
        &mut self,
        turn: &TurnSetup,
        mut messages: mpsc::UnboundedReceiver<SubagentMessage>,
        dismissed: &CancellationToken,
    ) {
        loop {
            tokio::select! {
                Some(message) = messages.recv() => self.deliver(turn, message, dismissed.child_token()),
                Some(run) = self.running.join_next() => {
                    run.or_log("a sub-agent was lost").into_iter().for_each(|run| self.finish(run));
                }
                () = dismissed.cancelled(), if self.running.is_empty() => return,
            }
        }
    }

    fn deliver(&mut self, turn: &TurnSetup, message: SubagentMessage, stop: CancellationToken) {
        let SubagentMessage { to, text, background, call_id, reply } = message;
        let (name, task) = match self.find_or_create(turn, to, background, &stop) {
            Ok(admitted) => admitted,
            Err(error) => return answer(reply, Err(error)),
        };
        let Some(subagent) = self.by_name.get_mut(&name) else { return };
        subagent.inbox.send(text.as_str().into()).or_log("cannot reach a sub-agent");
        let Some(agent_history) = subagent.agent_history.take() else {
            let text = format!("{name} is running, and gets it at its next step.");
            return answer(reply, Ok(Output::new(text, "delivered")));
        };
        *subagent.relay.target.lock() =
            task.map_or(ProgressTarget::Call(call_id), ProgressTarget::Task);
        let report_to = match task {
            None => ReportTo::Call(reply),
            Some(id) => {
                let text = format!(
                    "{name} is running as task {id}. You will get its report when it ends."
                );
                answer(reply, Ok(Output::new(text, format!("task {id}"))));
                ReportTo::Task(id)
            }
        };
        let registry = turn.registry.only(|spec| {
            !WITHHELD_TOOLS.contains(&&*spec.name)
                && match &subagent.role {
                    Role::General => true,
                    Role::Explorer => spec.read_only || spec.name == "Bash",
                    Role::Defined(_, definition) => definition.may_use(&spec.name),
                }
        });
        let mut turn = TurnSetup { registry, subagents: None, ..turn.clone() };
        turn.caller.agent = Some(name.clone());
        turn.caller.reads_only = matches!(subagent.role, Role::Explorer);
        turn.caller.cancel = stop;
        self.spawn(SubagentRun { name, turn, agent_history, report_to, ending: Ending::FINISHED });
    }

    /// Finds or makes the sub-agent. Returns its name, and its task if it starts in the background.
    fn find_or_create(
        &mut self,
        turn: &TurnSetup,
        to: Recipient,
        background: bool,
        stop: &CancellationToken,
    ) -> Result<(String, Option<usize>)> {
        if let Recipient::Known(name) = &to {
            let subagent = self.by_name.get(name).with_context(|| {
                let known: Vec<&str> = self.by_name.keys().map(String::as_str).collect();
                format!("there is no agent `{name}`; the agents are: {}", known.join(", "))
            })?;
            if subagent.agent_history.is_none() {
                return Ok((name.clone(), None));
            }
        }
        ensure!(
            self.running.len() < MAX_RUNNING,
            "{MAX_RUNNING} agents are running; wait for one to end"
        );
        let name = match to {
            Recipient::New { name, role } => self.create(turn, name, role)?,
            Recipient::Known(name) => name,
        };
        let task = background.then(|| turn.chat.tasks.add(Kind::Agent, &name, stop.clone()));
        Ok((name, task.transpose()?))
    }

    fn create(&mut self, turn: &TurnSetup, name: Option<String>, role: Role) -> Result<String> {
        ensure!(
            self.by_name.len() < MAX_IN_CHAT,
            "a chat can have {MAX_IN_CHAT} agents; use SendMessage to give one more work"
        );
        let number = self.by_name.len() + 1;
        let given =
            name.map(|name| one_line(&name, MAX_NAME_BYTES)).filter(|name| !name.is_empty());
        let (kind, notes) = match &role {
            Role::Defined(kind, definition) => {
                (kind.as_str(), vec![format!("Your role:\n{}", definition.instructions)])
            }
            Role::General | Role::Explorer => ("agent", Vec::new()),
        };
        let name = given.unwrap_or_else(|| format!("{kind}-{number}"));
        ensure!(
            !self.by_name.contains_key(&name),
            "there is an agent `{name}` already; use SendMessage, or another name"
        );
        let chat = &turn.chat;
        let relay = Arc::new(ProgressRelay {
            events: chat.transcript.clone(),
            tasks: chat.tasks.clone(),
            target: Mutex::new(ProgressTarget::Call(String::new())),
        });
        let file = format!("agent-{}-{number}.jsonl", turn.caller.turn_id);
        let path = dirs::chat_files(&chat.id).join(file);
        let transcript =
            Transcript::at(path, &chat.id, &turn.caller.workspace().root(), relay.clone());
        transcript.rename(&name)?;
        let agent_history = AgentHistory::new(Arc::new(transcript), History::default(), notes);
        let inbox = agent_history.inbox.sender();
        self.by_name.insert(
            name.clone(),
            Subagent { role, agent_history: Some(agent_history), inbox, relay },
        );
        Ok(name)
    }

    fn spawn(&mut self, mut run: SubagentRun) {
        let span = tracing::info_span!("subagent", name = %run.name);
        let work = async move {
            let steps = AssertUnwindSafe(model_loop::run(&run.turn, &mut run.agent_history));
            run.ending = steps.catch_unwind().await.unwrap_or_else(Ending::crashed);
            run
        };
        self.running.spawn(work.instrument(span));
    }

    fn finish(&mut self, run: SubagentRun) {
        let outcome = run.ending.outcome;
        // A message may have arrived after the sub-agent last checked its inbox.
        if outcome == Outcome::Finished && !run.agent_history.inbox.is_empty() {
            return self.spawn(run);
        }
        let report = run.report();
        match run.report_to {
            ReportTo::Call(reply) => {
                let failed = outcome != Outcome::Finished;
                answer(reply, Ok(Output { failed, ..Output::new(report, &run.name) }));
            }
            ReportTo::Task(id) => {
                let status = match outcome {
                    Outcome::Finished => Status::Completed,
                    Outcome::Cancelled => Status::Stopped,
                    Outcome::Failed | Outcome::Limit => Status::Failed,
                };
                run.turn.chat.tasks.write(id, &report);
                run.turn.chat.tasks.end(id, status, &report);
            }
        }
        if let Some(subagent) = self.by_name.get_mut(&run.name) {
            subagent.agent_history = Some(run.agent_history);
        }
    }
}

impl SubagentRun {
    fn report(&self) -> String {
        let said =
            self.agent_history.history.messages.iter().rev().find_map(|message| match message {
                Message::Assistant(reply) => Some(reply.text.as_str()),
                _ => None,
            });
        let heading = match markdown::ending(self.ending.outcome, self.ending.message.as_deref()) {
            None => "reports".to_owned(),
            Some((word, rest)) => format!("did not finish. {word}{rest}\nIts last words"),
        };
        let said = head_and_tail(said.unwrap_or_default(), MAX_REPORT_BYTES);
        format!("{} {heading}:\n{said}", self.name)
    }
}

fn answer(reply: oneshot::Sender<Result<Output>>, output: Result<Output>) {
    // Sending fails only if the call was cancelled, and so no longer waits.
    let _ = reply.send(output);
}

/// Forwards a sub-agent's steps to the live output of the call that started it, or to its
/// background task.
struct ProgressRelay {
    events: Arc<dyn Events>,
    tasks: Arc<Tasks>,
    target: Mutex<ProgressTarget>,
}

#[derive(Clone)]
enum ProgressTarget {
    Call(String),
    Task(usize),
}

impl User for ProgressRelay {
    fn show(&self, _: &ChatId, event: &Event) {
        let text = match event {
            Event::ToolStarted { tool, title, .. } => format!("{tool} {title}\n"),
            Event::Notice { text, .. } | Event::Retry { reason: text, .. } => format!("{text}\n"),
            _ => return,
        };
        let target = self.target.lock().clone();
        match target {
            ProgressTarget::Call(call_id) => self.events.emit(Event::ToolOutput { call_id, text }),
            ProgressTarget::Task(id) => self.tasks.write(id, &text),
        }
    }

    /// A sub-agent's questions go to its chat, and not here.
    fn can_answer(&self) -> bool {
        false
    }
}
