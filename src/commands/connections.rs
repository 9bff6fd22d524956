//! Judges the connections of one sandboxed command, and keeps what the model must hear of them.

use std::collections::{BTreeMap, HashMap};
use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr};
use std::time::{Duration, Instant};

use anyhow::{Result, anyhow};
use async_trait::async_trait;
use parking_lot::Mutex;
use tokio::sync::Notify;

use crate::permissions::Caller;
use crate::policy::address::{Class, classify};
use crate::policy::{Action, Connection, NETWORK};
use crate::sandbox::network::gate::{Approved, Endpoint, NetworkGate, SocketEvent};

/// A command that scans ports or hosts must not fill the model's context.
const MAX_REPORTED: usize = 10;

pub struct Connections {
    caller: Caller,
    line: String,
    /// The user's answer for each rule, which holds for the whole command. It is locked while they are asked.
    answers: tokio::sync::Mutex<HashMap<String, Result<(), String>>>,
    reports: Mutex<Reports>,
    has_news: Notify,
}

#[derive(Default)]
struct Reports {
    events: Vec<SocketEvent>,
    /// By host and port.
    notes: BTreeMap<String, Note>,
    /// The notes on the open questions, which become true only if the command ends first.
    unanswered: BTreeMap<String, String>,
    time_asked: Duration,
}

struct Note {
    text: String,
    is_told: bool,
}

impl Connections {
    pub fn new(caller: &Caller, line: &str) -> Self {
        let (answers, reports, has_news) = Default::default();
        Self { caller: caller.clone(), line: line.to_owned(), answers, reports, has_news }
    }

    /// What the model has yet to be told.
    pub fn take_notes(&self) -> Vec<String> {
        let notes = &mut self.reports.lock().notes;
        let untold = |note: &mut Note| {
            (!std::mem::replace(&mut note.is_told, true)).then(|| note.text.clone())
        };
        notes.values_mut().filter_map(untold).collect()
    }

    /// As `take_notes`, for a command that has ended, and so waits for no answer any more.
    pub fn take_final_notes(&self) -> Vec<String> {
        let unanswered = std::mem::take(&mut self.reports.lock().unanswered);
        unanswered.into_iter().for_each(|(name, text)| self.note(&name, text));
        self.take_notes()
    }

    /// Every note, also those that have been told.
    pub fn take_all_notes(&self) -> Vec<String> {
        std::mem::take(&mut self.reports.lock().notes).into_values().map(|note| note.text).collect()
    }

    /// Waits until a connection has been refused, or has failed.
    pub async fn until_news(&self) {
        self.has_news.notified().await;
    }

    pub fn events(&self) -> Vec<SocketEvent> {
        self.reports.lock().events.clone()
    }

    /// Waits for any open question. Returns how long the user has taken since the last call.
    pub async fn take_time_asked(&self) -> Duration {
        drop(self.answers.lock().await);
        std::mem::take(&mut self.reports.lock().time_asked)
    }

    fn connection(&self, endpoint: &Endpoint, class: Class) -> Connection {
        let host =
            if is_localhost(endpoint) { "localhost".to_owned() } else { endpoint.host.to_string() };
        Connection { command: self.line.clone(), host, port: endpoint.port, class }
    }

    async fn permit(&self, connection: Connection) -> Result<()> {
        let (name, rule) = (connection.name(), connection.rule());
        let (caller, action) = (self.caller.using(NETWORK), Action::Connect(connection));
        let refusal = |why: &str| format!("[The sandbox refused a connection to {name}. {why}]");
        let verdict = match caller.question_for(&action) {
            Ok(None) => return Ok(()),
            Err(denial) => Err(denial.to_string()),
            Ok(Some(_)) if !caller.can_answer => Err(format!(
                "There is nobody to ask. The user can allow it with the rule `{rule}`."
            )),
            Ok(Some(_)) => {
                let mut answers = self.answers.lock().await;
                if !answers.contains_key(&rule) {
                    let note = refusal("The user had not answered the question about it.");
                    self.reports.lock().unanswered.insert(name.clone(), note);
                    let start = Instant::now();
                    let answer = caller.permit(&action).await.map_err(|refusal| {
                        refusal.to_string().replace(", so nothing was done", "")
                    });
                    let reports = &mut *self.reports.lock();
                    reports.time_asked += start.elapsed();
                    reports.unanswered.remove(&name);
                    answers.insert(rule.clone(), answer);
                }
                answers[&rule].clone()
            }
        };
        if let Some(ruling) = caller.ruling.lock().take().filter(|it| it.is_users() && it.allowed) {
            self.caller.record_ruling(true, ruling.by);
        }
        verdict.map_err(|why| {
            self.note(&name, refusal(&why));
            self.has_news.notify_one();
            anyhow!("{name}: {why}")
        })
    }

    fn note(&self, name: &str, text: String) {
        let notes = &mut self.reports.lock().notes;
        if notes.len() < MAX_REPORTED {
            notes.entry(name.to_owned()).or_insert(Note { text, is_told: false });
        }
    }
}

#[async_trait]
impl NetworkGate for Connections {
    async fn judge(&self, endpoint: &Endpoint) -> Result<Approved> {
        if let Some(address) = endpoint.literal() {
            let class = classify(address.ip());
            self.permit(self.connection(endpoint, class)).await?;
            let both = [Ipv4Addr::LOCALHOST.into(), Ipv6Addr::LOCALHOST.into()]
                .map(|it| SocketAddr::new(it, endpoint.port));
            let others =
                both.into_iter().filter(|other| is_localhost(endpoint) && *other != address);
            let addresses = [address].into_iter().chain(others).collect();
            return Ok(Approved { addresses, is_public: class == Class::Public });
        }
        // The name is judged first, because looking it up already sends it out.
        self.permit(self.connection(endpoint, Class::Public)).await?;
        let addresses = tokio::net::lookup_host(endpoint.to_string()).await;
        let addresses: Vec<SocketAddr> = addresses.map(Iterator::collect).unwrap_or_default();
        let classes = addresses.iter().map(|address| classify(address.ip()));
        let private = classes
            .filter(|class| *class != Class::Public)
            .max_by_key(|class| *class == Class::LinkLocal);
        if let Some(class) = private {
            self.permit(self.connection(endpoint, class)).await?;
        }
        Ok(Approved { addresses, is_public: private.is_none() })
    }

    fn allows(&self, endpoint: &Endpoint) -> bool {
        let class = endpoint.literal().map_or(Class::Public, |address| classify(address.ip()));
        let action = Action::Connect(self.connection(endpoint, class));
        self.caller.rules().policy.judge(NETWORK, &action).is_allow()
    }

    fn report(&self, event: SocketEvent) {
        // Waiting for a server to start is routine, and the program sees that refusal itself.
        if let SocketEvent::Unreachable(endpoint, why) = &event
            && !is_localhost(endpoint)
        {
            self.note(
                &endpoint.to_string(),
                format!("[{endpoint} is allowed, and could not be reached: {why}.]"),
            );
            self.has_news.notify_one();
        }
        let events = &mut self.reports.lock().events;
        if events.len() < MAX_REPORTED && !events.contains(&event) {
            events.push(event);
        }
    }
}

fn is_localhost(endpoint: &Endpoint) -> bool {
    endpoint
        .literal()
        .is_some_and(|it| it.ip() == Ipv4Addr::LOCALHOST || it.ip() == Ipv6Addr::LOCALHOST)
}
