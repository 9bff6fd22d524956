//! Sub-agents: their own context, and the chat's permissions, journal, cancel and budget.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::{Arc, Weak};

use anyhow::{Context, Result, ensure};
use async_trait::async_trait;
use parking_lot::Mutex;
use tokio_util::sync::CancellationToken;

use super::conversation::Conversation;
use super::history::History;
use super::log::Log;
use super::transcript::Record;
use super::turn::{Meter, Turn};
use crate::host::{Event, Outcome, User};
use crate::model::{Message, Model};
use crate::session::{Brief, Call, Delegate, Output, Recipient, Session};
use crate::tasks::{Kind, Status};
use crate::text::display::{head_and_tail, one_line};
use crate::tools::Registry;

const MAX_RUNNING: usize = 8;
const MAX_IN_CHAT: usize = 64;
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

/// A chat's sub-agents, by name.
pub type Roster = Arc<Mutex<BTreeMap<String, Arc<Member>>>>;

/// What sub-agents get from the turn that they work in.
pub struct Crew {
    pub turn_id: String,
    pub session: Arc<Session>,
    pub model: Arc<Model>,
    pub registry: Registry,
    pub meter: Meter,
    /// Cancelled when the turn ends, however it ends.
    pub cancel: CancellationToken,
    pub roster: Roster,
    pub transcript: PathBuf,
}

pub struct Member {
    name: String,
    explorer: bool,
    conversation: Conversation,
    follower: Arc<Follower>,
}

/// Passes a sub-agent's steps on, to its call's live output or its task.
struct Follower {
    session: Weak<Session>,
    /// `None` while the sub-agent is idle.
    outlet: Mutex<Option<Outlet>>,
}

#[derive(Clone)]
enum Outlet {
    Call(String),
    Task(usize),
}

impl User for Follower {
    fn show(&self, _: &str, event: &Event) {
        let text = match event {
            Event::ToolStarted { tool, title, .. } => format!("{tool} {title}\n"),
            Event::Notice { text, .. } | Event::Retry { reason: text, .. } => format!("{text}\n"),
            _ => return,
        };
        let outlet = self.outlet.lock().clone();
        match (self.session.upgrade(), outlet) {
            (Some(session), Some(Outlet::Call(call_id))) => {
                session.emit(Event::ToolOutput { call_id, text })
            }
            (Some(session), Some(Outlet::Task(id))) => session.tasks.write(id, &text),
            _ => {}
        }
    }

    fn can_answer(&self) -> bool {
        self.session.upgrade().is_some_and(|session| session.can_answer())
    }
}

#[async_trait]
impl Delegate for Crew {
    async fn send(self: Arc<Self>, call: &Call, brief: Brief) -> Result<Output> {
        let stop = self.cancel.child_token();
        let (member, outlet) = {
            let mut roster = self.roster.lock();
            let running =
                roster.values().filter(|member| member.follower.outlet.lock().is_some()).count();
            let member = match brief.to {
                Recipient::New { name, explorer } => self.recruit(&mut roster, name, explorer)?,
                Recipient::Known(name) => {
                    let known = || roster.keys().cloned().collect::<Vec<_>>().join(", ");
                    roster
                        .get(&name)
                        .with_context(|| {
                            format!("there is no agent `{name}`; the agents are: {}", known())
                        })?
                        .clone()
                }
            };
            let mut slot = member.follower.outlet.lock();
            let outlet = match (&*slot, brief.background) {
                (Some(_), _) => None,
                (None, _) if running >= MAX_RUNNING => {
                    anyhow::bail!("{MAX_RUNNING} agents are running; wait for one to end")
                }
                (None, true) => Some(Outlet::Task(self.session.tasks.add(
                    Kind::Agent,
                    &member.name,
                    stop.clone(),
                )?)),
                (None, false) => Some(Outlet::Call(call.id.clone())),
            };
            member.conversation.inbox.lock().push(brief.text.as_str().into());
            *slot = slot.take().or(outlet.clone());
            drop(slot);
            (member, outlet)
        };
        let name = member.name.clone();
        match outlet {
            None => Ok(Output::new(
                format!("{name} is running, and gets it at its next step."),
                "delivered",
            )),
            // In a task of its own, so that it writes its last records even when this call is dropped.
            Some(Outlet::Call(_)) => {
                let (outcome, report) = tokio::spawn(self.work(member, stop)).await?;
                Ok(Output { failed: outcome != Outcome::Finished, ..Output::new(report, name) })
            }
            Some(Outlet::Task(id)) => {
                let session = self.session.clone();
                session.save_state();
                tokio::spawn(async move {
                    let (outcome, report) = tokio::spawn(self.work(member, stop))
                        .await
                        .unwrap_or((Outcome::Failed, "it crashed".to_owned()));
                    let status = match outcome {
                        Outcome::Finished => Status::Completed,
                        Outcome::Cancelled => Status::Stopped,
                        Outcome::Failed | Outcome::Limit => Status::Failed,
                    };
                    session.tasks.write(id, &report);
                    session.tasks.end(id, status, &report);
                    session.save_state();
                });
                Ok(Output::new(
                    format!(
                        "{name} is running as task {id}. You will get its report when it ends."
                    ),
                    format!("task {id}"),
                ))
            }
        }
    }
}

impl Crew {
    fn recruit(
        &self,
        roster: &mut BTreeMap<String, Arc<Member>>,
        name: Option<String>,
        explorer: bool,
    ) -> Result<Arc<Member>> {
        ensure!(
            roster.len() < MAX_IN_CHAT,
            "a chat can have {MAX_IN_CHAT} agents; use SendMessage to give one more work"
        );
        let name = name
            .map(|name| one_line(&name, 40))
            .filter(|name| !name.is_empty())
            .unwrap_or_else(|| format!("agent-{}", roster.len() + 1));
        ensure!(
            !roster.contains_key(&name),
            "there is an agent `{name}` already; use SendMessage, or another name"
        );
        let follower =
            Arc::new(Follower { session: Arc::downgrade(&self.session), outlet: Mutex::default() });
        let path = self.transcript.with_extension("files").join(format!(
            "agent-{}-{}.jsonl",
            self.turn_id,
            roster.len() + 1
        ));
        let log = Log::create(
            self.session.chat_id.clone(),
            path,
            &self.session.workspace().root(),
            follower.clone(),
        );
        log.write(Record::Title { title: name.clone() });
        let conversation = Conversation::new(Arc::new(log), History::default());
        Ok(roster
            .entry(name.clone())
            .or_insert(Arc::new(Member { name, explorer, conversation, follower }))
            .clone())
    }

    async fn work(
        self: Arc<Self>,
        member: Arc<Member>,
        cancel: CancellationToken,
    ) -> (Outcome, String) {
        let registry = self
            .registry
            .only(|spec| !WITHHELD.contains(&&*spec.name) && (spec.read_only || !member.explorer));
        let turn = Turn {
            id: &self.turn_id,
            conversation: &member.conversation,
            session: &self.session,
            model: &self.model,
            registry: &registry,
            cancel: &cancel,
            meter: &self.meter,
            asker: Some(&member.name),
            crew: None,
        };
        loop {
            let ending = turn.run().await;
            let history = member.conversation.history.lock().await;
            // Under the lock that `send` takes, so that no message is left unread.
            let mut outlet = member.follower.outlet.lock();
            if ending.outcome == Outcome::Finished && !member.conversation.inbox.lock().is_empty() {
                continue;
            }
            *outlet = None;
            let said = history.messages.iter().rev().find_map(|message| {
                if let Message::Assistant(reply) = message {
                    Some(reply.text.as_str())
                } else {
                    None
                }
            });
            let how = super::view::ending(ending.outcome, ending.message.as_deref());
            let heading = how.map_or_else(
                || "reports".to_owned(),
                |(word, rest)| format!("did not finish. {word}{rest}\nIts last words"),
            );
            return (
                ending.outcome,
                format!(
                    "{} {heading}:\n{}",
                    member.name,
                    head_and_tail(said.unwrap_or_default(), MAX_REPORT_BYTES)
                ),
            );
        }
    }
}
