//! The language servers of one chat: which run, and whether one may start.

use std::collections::{HashMap, HashSet};
use std::fmt;
use std::path::Path;
use std::sync::{Arc, Weak};
use std::time::Duration;

use parking_lot::Mutex;

use super::capacity::{self, ChatServers, MAX_RUNNING, RunningServer};
use super::definition::{self, Definition};
use super::server::Server;
use super::site;
use crate::config::trust;
use crate::host::{Approval, ApprovalKind, Level, Risk};
use crate::permissions::Caller;
use crate::policy::{Action, Use, Verdict};

/// The name that rules use for starting a server.
const PSEUDO_TOOL: &str = "LanguageServer";
/// How often a server may start in one turn, so that one that keeps crashing does not hold up every
/// edit.
const MAX_STARTS: usize = 3;
/// How long a call waits for other chats to spare a server, and how long the check after an edit does.
const LONGEST_WAIT: Duration = Duration::from_secs(90);
const LONGEST_WAIT_AFTER_EDIT: Duration = Duration::from_secs(5);

/// Owns the servers. Each ends when it has been idle, and all end with the chat.
pub struct Servers {
    running: Arc<Mutex<ChatServers>>,
    /// Held while a server is found or started, so that none starts twice.
    starting: tokio::sync::Mutex<()>,
    this_turn: Mutex<ThisTurn>,
    /// The command lines that the user has approved once. The approval also covers restarts.
    approved: Mutex<HashSet<String>>,
    /// The servers about which the user and the model have already been told that they need
    /// approval.
    mentioned: Mutex<HashSet<String>>,
}

impl Default for Servers {
    fn default() -> Self {
        Self {
            running: capacity::register(),
            starting: Default::default(),
            this_turn: Default::default(),
            approved: Default::default(),
            mentioned: Default::default(),
        }
    }
}

#[derive(Default)]
struct ThisTurn {
    /// The server that was found for each file extension, or why none was.
    definitions: HashMap<String, Result<Definition, String>>,
    starts: HashMap<String, usize>,
    /// Why a server did not start.
    failures: HashMap<String, String>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Start {
    Asking,
    /// Start the server only if that needs no question. The automatic check after an edit must not
    /// prompt the user.
    OnlyIfAllowed,
}

/// Why there is no server to ask.
#[derive(Debug)]
pub enum Absence {
    NotInstalled(String),
    /// The server may not start. This holds a message for the model, unless it needs none or has
    /// had it.
    NotAllowed(Option<String>),
    Failed(String),
}

impl fmt::Display for Absence {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::NotInstalled(why) | Self::Failed(why) | Self::NotAllowed(Some(why)) => {
                formatter.write_str(why)
            }
            Self::NotAllowed(None) => formatter.write_str("the language server may not start"),
        }
    }
}

impl std::error::Error for Absence {}

impl Servers {
    /// Looks for servers afresh, since the settings or `PATH` may have changed.
    pub fn begin_turn(&self) {
        *self.this_turn.lock() = ThisTurn::default();
        self.running.lock().is_in_turn = true;
    }

    /// From now on, another chat may end these servers to make room for its own.
    pub fn end_turn(&self) {
        self.running.lock().is_in_turn = false;
    }

    pub async fn for_file(
        &self,
        caller: &Caller,
        file: &Path,
        start: Start,
    ) -> Result<Arc<Server>, Absence> {
        let _starting = self.starting.lock().await;
        let (rules, definition) = (caller.rules(), self.definition(caller, file).await?);
        self.permit(caller, &definition, start).await?;
        let site = site::identity(&rules);
        let found = {
            let running = &mut self.running.lock().running;
            running.retain(|one| one.site == site && !one.server.has_ended());
            let found = running.iter().find(|one| one.server.definition == definition);
            let found = found.map(|one| one.server.clone());
            running.retain(|one| found.is_some() || !one.server.serves(file));
            found
        };
        if let Some(server) = found {
            return Ok(server);
        }
        let name = definition.name.clone();
        let patience = if start == Start::Asking { LONGEST_WAIT } else { LONGEST_WAIT_AFTER_EDIT };
        let waiting = tokio::time::timeout(patience, capacity::make_room(&self.running));
        let Some(Ok(_room)) = caller.cancel.run_until_cancelled(waiting).await else {
            return Err(Absence::Failed(format!(
                "{name} cannot start yet, because other chats are using the {MAX_RUNNING} language servers that may run at once"
            )));
        };
        self.count_start(&name)?;
        let server = Server::start(definition, rules).await.map(Arc::new).map_err(|error| {
            let why = format!("the language server did not start: {error:#}");
            tracing::warn!("{why}");
            self.this_turn.lock().failures.insert(name, why.clone());
            Absence::Failed(why)
        })?;
        self.running.lock().running.push(RunningServer { site, server: server.clone() });
        tokio::spawn(stop_when_idle(Arc::downgrade(&self.running), Arc::downgrade(&server)));
        Ok(server)
    }

    /// Whether every server is sure to be refused, because starting one needs an approval that
    /// nobody can give.
    pub fn are_out_of_reach(&self, caller: &Caller) -> bool {
        !caller.can_answer
            && !caller.rules().policy.may_allow(PSEUDO_TOOL)
            && !caller.workspace().abilities().asks_servers
            && self.approved.lock().is_empty()
            && !trust::covers(&caller.permissions.project().root())
    }

    async fn definition(&self, caller: &Caller, file: &Path) -> Result<Definition, Absence> {
        let (rules, extension) = (caller.rules(), definition::extension(file));
        let known = self.this_turn.lock().definitions.get(&extension).cloned();
        let found = match known {
            Some(found) => found,
            None => definition::find(&extension, &rules.settings, &rules.workspace.root()).await,
        };
        self.this_turn.lock().definitions.insert(extension, found.clone());
        found.map_err(|why| {
            if why.contains("rustup") { Absence::Failed(why) } else { Absence::NotInstalled(why) }
        })
    }

    fn count_start(&self, name: &str) -> Result<(), Absence> {
        let turn = &mut *self.this_turn.lock();
        let starts = turn.starts.entry(name.to_owned()).or_default();
        *starts += 1;
        match turn.failures.get(name) {
            Some(why) => Err(Absence::Failed(why.clone())),
            None if *starts > MAX_STARTS => Err(Absence::Failed(format!(
                "{name} has ended {MAX_STARTS} times in this turn, so it is not started again"
            ))),
            None => Ok(()),
        }
    }

    async fn permit(
        &self,
        caller: &Caller,
        definition: &Definition,
        start: Start,
    ) -> Result<(), Absence> {
        let name = &definition.name;
        let line = format!("{} {}", definition.program.display(), definition.args.join(" "));
        let action = Action::Other(Use {
            detail: line.clone(),
            subject: name.clone(),
            risk: Risk::Medium,
            reason: "a language server can run this project's code".to_owned(),
            changes_things: false,
        });
        let question = match caller.rules().policy.judge(PSEUDO_TOOL, &action) {
            Verdict::Allow { .. } => return Ok(()),
            Verdict::Deny { reason, .. } => {
                let why = format!("{name} may not start: {reason}");
                return Err(Absence::NotAllowed((start == Start::Asking).then_some(why)));
            }
            Verdict::Ask(question) => question,
        };
        // A question with no grants comes from an `ask` rule, which applies even in a trusted
        // project.
        let is_trusted =
            || !question.grants.is_empty() && trust::covers(&caller.permissions.project().root());
        if self.approved.lock().contains(&line) || is_trusted() {
            return Ok(());
        }
        if start == Start::OnlyIfAllowed {
            return Err(Absence::NotAllowed(self.mention(caller, name)));
        }
        let request = Approval {
            kind: ApprovalKind::Command,
            title: format!("Start the language server {name}"),
            detail: line.trim_end().to_owned(),
            ..Approval::default()
        };
        let asked = caller.ask_permission(request, &question).await;
        asked.map_err(|error| {
            Absence::NotAllowed(Some(format!("{name} was not started. {error:#}")))
        })?;
        self.approved.lock().insert(line);
        Ok(())
    }

    fn mention(&self, caller: &Caller, name: &str) -> Option<String> {
        if !self.mentioned.lock().insert(name.to_owned()) {
            return None;
        }
        let advice = format!(
            "{name} could check each edit for errors. `/trust` or `bufmate trust` lets it start."
        );
        caller.notice(Level::Info, advice);
        Some(format!("edits are not checked until the user lets {name} start"))
    }
}

async fn stop_when_idle(running: Weak<Mutex<ChatServers>>, server: Weak<Server>) {
    let due = || server.upgrade().map(|it| *it.last_used.lock() + it.definition.idle_timeout);
    while let Some(time) = due().filter(|time| *time > tokio::time::Instant::now()) {
        tokio::time::sleep_until(time).await;
    }
    if let Some(running) = running.upgrade() {
        running
            .lock()
            .running
            .retain(|one| !std::ptr::eq(Arc::as_ptr(&one.server), server.as_ptr()));
    }
}
