//! Sub-agents: their own context, and the chat's permissions, ledger, cancel and budget.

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
use super::history::History;
use super::prompt::Prompt;
use super::thread::Thread;
use super::transcript::Transcript;
use super::turn::Turn;
use super::{model_loop, view};
use crate::commands::tasks::{Kind, Status, Tasks};
use crate::config::dirs;
use crate::host::{ChatId, Event, Events, Outcome, User};
use crate::log::LogError;
use crate::model::Message;
use crate::text::display::{head_and_tail, one_line};
use crate::tools::{Brief, Output, Recipient};

const MAX_RUNNING: usize = 8;
const MAX_IN_CHAT: usize = 64;
const MAX_NAME_BYTES: usize = 40;
const MAX_REPORT_BYTES: usize = 24_000;
/// What would change the whole chat, or start more agents.
const WITHHELD: &[&str] = &[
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
pub(super) struct Subagents {
    members: BTreeMap<String, Member>,
    running: JoinSet<Run>,
}

struct Member {
    is_explorer: bool,
    /// `None` while it runs.
    thread: Option<Thread>,
    inbox: mpsc::UnboundedSender<Prompt>,
    relay: Arc<Relay>,
}

/// One stretch of a sub-agent's work.
struct Run {
    name: String,
    turn: Turn,
    thread: Thread,
    report_to: ReportTo,
    ending: Ending,
}

enum ReportTo {
    Call(oneshot::Sender<Result<Output>>),
    Task(usize),
}

impl Subagents {
    /// Takes the turn's briefs until it is `dismissed`, and returns when all have stopped.
    pub async fn serve(
        &mut self,
        turn: &Turn,
        mut briefs: mpsc::UnboundedReceiver<Brief>,
        dismissed: &CancellationToken,
    ) {
        loop {
            tokio::select! {
                Some(brief) = briefs.recv() => self.deliver(turn, brief, dismissed.child_token()),
                Some(run) = self.running.join_next() => {
                    run.or_log("a sub-agent was lost").into_iter().for_each(|run| self.finish(run));
                }
                () = dismissed.cancelled(), if self.running.is_empty() => return,
            }
        }
    }

    fn deliver(&mut self, turn: &Turn, brief: Brief, stop: CancellationToken) {
        let Brief { to, text, background, call_id, reply } = brief;
        let (name, task) = match self.admit(turn, to, background, &stop) {
            Ok(admitted) => admitted,
            Err(error) => return answer(reply, Err(error)),
        };
        let Some(member) = self.members.get_mut(&name) else { return };
        member.inbox.send(text.as_str().into()).or_log("cannot reach a sub-agent");
        let Some(thread) = member.thread.take() else {
            let text = format!("{name} is running, and gets it at its next step.");
            return answer(reply, Ok(Output::new(text, "delivered")));
        };
        *member.relay.outlet.lock() = task.map_or(Outlet::Call(call_id), Outlet::Task);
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
            !WITHHELD.contains(&&*spec.name)
                && (spec.read_only || spec.name == "Bash" || !member.is_explorer)
        });
        let mut turn = Turn { registry, subagents: None, ..turn.clone() };
        turn.caller.agent = Some(name.clone());
        turn.caller.reads_only = member.is_explorer;
        turn.caller.cancel = stop;
        self.spawn(Run { name, turn, thread, report_to, ending: Ending::FINISHED });
    }

    /// Finds or makes the sub-agent. Returns its name, and its task if it starts in the background.
    fn admit(
        &mut self,
        turn: &Turn,
        to: Recipient,
        background: bool,
        stop: &CancellationToken,
    ) -> Result<(String, Option<usize>)> {
        if let Recipient::Known(name) = &to {
            let member = self.members.get(name).with_context(|| {
                let known: Vec<&str> = self.members.keys().map(String::as_str).collect();
                format!("there is no agent `{name}`; the agents are: {}", known.join(", "))
            })?;
            if member.thread.is_none() {
                return Ok((name.clone(), None));
            }
        }
        ensure!(
            self.running.len() < MAX_RUNNING,
            "{MAX_RUNNING} agents are running; wait for one to end"
        );
        let name = match to {
            Recipient::New { name, explorer } => self.create(turn, name, explorer)?,
            Recipient::Known(name) => name,
        };
        let task = background.then(|| turn.chat.tasks.add(Kind::Agent, &name, stop.clone()));
        Ok((name, task.transpose()?))
    }

    fn create(&mut self, turn: &Turn, name: Option<String>, is_explorer: bool) -> Result<String> {
        ensure!(
            self.members.len() < MAX_IN_CHAT,
            "a chat can have {MAX_IN_CHAT} agents; use SendMessage to give one more work"
        );
        let number = self.members.len() + 1;
        let given =
            name.map(|name| one_line(&name, MAX_NAME_BYTES)).filter(|name| !name.is_empty());
        let name = given.unwrap_or_else(|| format!("agent-{number}"));
        ensure!(
            !self.members.contains_key(&name),
            "there is an agent `{name}` already; use SendMessage, or another name"
        );
        let chat = &turn.chat;
        let relay = Arc::new(Relay {
            events: chat.transcript.clone(),
            tasks: chat.tasks.clone(),
            outlet: Mutex::new(Outlet::Call(String::new())),
        });
        let file = format!("agent-{}-{number}.jsonl", turn.caller.turn_id);
        let path = dirs::chat_files(&chat.id).join(file);
        let transcript =
            Transcript::at(path, &chat.id, &turn.caller.workspace().root(), relay.clone());
        transcript.rename(&name)?;
        let thread = Thread::new(Arc::new(transcript), History::default(), Vec::new());
        let inbox = thread.inbox.sender();
        self.members
            .insert(name.clone(), Member { is_explorer, thread: Some(thread), inbox, relay });
        Ok(name)
    }

    fn spawn(&mut self, mut run: Run) {
        let span = tracing::info_span!("subagent", name = %run.name);
        let work = async move {
            let steps = AssertUnwindSafe(model_loop::run(&run.turn, &mut run.thread));
            run.ending = steps.catch_unwind().await.unwrap_or_else(Ending::crashed);
            run
        };
        self.running.spawn(work.instrument(span));
    }

    fn finish(&mut self, run: Run) {
        let outcome = run.ending.outcome;
        // A message may have come after its last look at the inbox.
        if outcome == Outcome::Finished && !run.thread.inbox.is_empty() {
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
        if let Some(member) = self.members.get_mut(&run.name) {
            member.thread = Some(run.thread);
        }
    }
}

impl Run {
    fn report(&self) -> String {
        let said = self.thread.history.messages.iter().rev().find_map(|message| match message {
            Message::Assistant(reply) => Some(reply.text.as_str()),
            _ => None,
        });
        let heading = match view::ending(self.ending.outcome, self.ending.message.as_deref()) {
            None => "reports".to_owned(),
            Some((word, rest)) => format!("did not finish. {word}{rest}\nIts last words"),
        };
        let said = head_and_tail(said.unwrap_or_default(), MAX_REPORT_BYTES);
        format!("{} {heading}:\n{said}", self.name)
    }
}

fn answer(reply: oneshot::Sender<Result<Output>>, output: Result<Output>) {
    // A cancelled call no longer waits.
    let _ = reply.send(output);
}

/// Passes a sub-agent's steps on, to its call's live output or to its task.
struct Relay {
    events: Arc<dyn Events>,
    tasks: Arc<Tasks>,
    outlet: Mutex<Outlet>,
}

#[derive(Clone)]
enum Outlet {
    Call(String),
    Task(usize),
}

impl User for Relay {
    fn show(&self, _: &ChatId, event: &Event) {
        let text = match event {
            Event::ToolStarted { tool, title, .. } => format!("{tool} {title}\n"),
            Event::Notice { text, .. } | Event::Retry { reason: text, .. } => format!("{text}\n"),
            _ => return,
        };
        let outlet = self.outlet.lock().clone();
        match outlet {
            Outlet::Call(call_id) => self.events.emit(Event::ToolOutput { call_id, text }),
            Outlet::Task(id) => self.tasks.write(id, &text),
        }
    }

    /// A sub-agent's questions go to its chat, and not here.
    fn can_answer(&self) -> bool {
        false
    }
}
