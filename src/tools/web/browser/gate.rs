//! Judges every request of every page before it is sent.

use std::collections::{HashMap, HashSet};
use std::net::SocketAddr;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use parking_lot::Mutex;
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;
use url::Url;

use super::reports::Reports;
use super::{NAME, TICK};
use crate::host::Risk;
use crate::permissions::{Caller, Rules, Ruling};
use crate::policy::{Action, Use};
use crate::tools::web::web_fetch::download::{action_for, look_up, permit_addresses};

/// How long a connection waits for its route, because it may arrive just before the event through
/// which it is judged.
const ROUTE_WAIT: Duration = Duration::from_secs(1);

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Purpose {
    /// The page of an `open` call. Its URL has been permitted already, but not the addresses that
    /// it resolves to.
    Opened,
    /// A page or a frame.
    Page,
    /// What a page loads: a script, an image, data.
    Resource,
}

pub struct RequestGate {
    pub reports: Reports,
    /// The call that started the browser. Questions between calls are asked in its name.
    opener: Caller,
    /// Whether the user may be using the window, in which case questions can come between calls
    /// too.
    is_visible: bool,
    closed: CancellationToken,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    /// Origins and files whose pages may be shown until the browser closes.
    approved: HashSet<String>,
    /// The origins and files that were refused during this call, and are not asked about again.
    refused: HashSet<String>,
    routes: HashMap<String, Vec<SocketAddr>>,
    /// From then on, a request to any host may carry a local file's content.
    has_shown_file: bool,
    /// A lock for each origin or file. Its requests are judged in turn, so that one answer serves
    /// them all.
    queues: HashMap<String, Arc<tokio::sync::Mutex<()>>>,
    caller: Option<Caller>,
    /// For the audit log: a refusal, or else the user's last answer.
    ruling: Option<Ruling>,
}

/// While this guard exists, the gate asks its questions on behalf of one tool call.
pub struct ActiveCallGuard<'a> {
    gate: Arc<RequestGate>,
    caller: &'a Caller,
}

impl Drop for ActiveCallGuard<'_> {
    fn drop(&mut self) {
        let mut state = self.gate.state.lock();
        state.caller.take().inspect(|caller| caller.cancel.cancel());
        if let Some(ruling) = state.ruling.take() {
            *self.caller.ruling.lock() = Some(ruling);
        }
    }
}

impl RequestGate {
    pub fn new(opener: &Caller, is_visible: bool) -> Self {
        let (reports, closed, state) = Default::default();
        Self { reports, opener: opener.clone(), is_visible, closed, state }
    }

    pub fn begin_call<'a>(self: &Arc<Self>, caller: &'a Caller) -> ActiveCallGuard<'a> {
        let mut state = self.state.lock();
        state.refused.clear();
        state.ruling = None;
        state.caller = Some(Caller { cancel: caller.cancel.child_token(), ..caller.clone() });
        ActiveCallGuard { gate: self.clone(), caller }
    }

    /// Withdraws the questions that are still open.
    pub fn close(&self) {
        self.closed.cancel();
    }

    /// Whether what happens in the browser now is the user's own doing.
    pub fn is_users_turn(&self) -> bool {
        self.is_visible && self.state.lock().caller.is_none()
    }

    pub fn rules(&self) -> Arc<Rules> {
        self.opener.rules()
    }

    pub fn is_asking(&self) -> bool {
        self.opener.permissions.is_asking()
    }

    /// The judged addresses of `host:port`, if the browser may connect there.
    pub async fn route(&self, endpoint: &str) -> Option<Vec<SocketAddr>> {
        let start = Instant::now();
        loop {
            let route = self.state.lock().routes.get(endpoint).cloned();
            if route.is_some() || start.elapsed() > ROUTE_WAIT && !self.is_asking() {
                return route;
            }
            tokio::time::sleep(TICK).await;
        }
    }

    pub async fn judge(&self, url: &Url, purpose: Purpose) -> Result<()> {
        let place = match url.scheme() {
            "http" | "https" => url.origin().ascii_serialization(),
            "file" => url.path().to_owned(),
            "about" | "blob" | "data" | "chrome-error" => return Ok(()),
            other => bail!("Browser shows only http, https and file pages, not {other}:"),
        };
        let queue = self.state.lock().queues.entry(place.clone()).or_default().clone();
        let _turn = queue.lock().await;
        ensure!(!self.state.lock().refused.contains(&place), "it was not allowed");

        let caller = self.request_caller();
        let is_approved = self.state.lock().approved.contains(&place);
        let verdict = match url.scheme() {
            "file" => judge_file(url, purpose, is_approved, &caller).await,
            _ => self.judge_site(url, purpose, is_approved, &caller).await,
        };
        let (mut state, ruling) = (self.state.lock(), caller.ruling.lock().take());
        let was_asked = ruling.as_ref().is_some_and(Ruling::is_users);
        if (was_asked || verdict.is_err())
            && state.ruling.as_ref().is_none_or(|earlier| earlier.allowed)
        {
            state.ruling = ruling;
        }
        if verdict.is_ok() && url.scheme() == "file" && !state.has_shown_file {
            state.has_shown_file = true;
            state.routes.clear();
        }
        match verdict {
            Ok(()) if purpose != Purpose::Resource || was_asked => _ = state.approved.insert(place),
            Ok(()) => {}
            Err(_) if caller.cancel.is_cancelled() => {
                bail!("it needs the user's approval; `open` it to ask")
            }
            Err(_) if state.caller.is_some() => _ = state.refused.insert(place),
            Err(_) => {}
        }
        verdict
    }

    async fn judge_site(
        &self,
        url: &Url,
        purpose: Purpose,
        is_approved: bool,
        caller: &Caller,
    ) -> Result<()> {
        let (action, endpoint) = (action_for(url), endpoint(url));
        // A deny rule also holds against what was approved before it was added.
        let question = caller
            .question_for(&action)
            .inspect_err(|_| _ = self.state.lock().routes.remove(&endpoint))?;
        // Pages load resources from many public hosts, so those pass unless an `ask` rule covers
        // them. Such a rule's question is the one with no grants.
        let is_public_resource = purpose == Purpose::Resource
            && !self.state.lock().has_shown_file
            && matches!(action, Action::Fetch { .. })
            && question.is_some_and(|question| !question.grants.is_empty());
        if !is_approved && !is_public_resource && purpose != Purpose::Opened {
            caller.permit(&action).await?;
        }
        if self.state.lock().routes.get(&endpoint).is_none_or(Vec::is_empty) {
            let addresses = look_up(url).await;
            permit_addresses(url, &addresses, caller).await?;
            self.state.lock().routes.insert(endpoint, addresses);
        }
        Ok(())
    }

    /// A `Caller` for judging one request. Requests come at any time and outlive tool calls, so
    /// each gets its own.
    fn request_caller(&self) -> Caller {
        if let Some(caller) = &self.state.lock().caller {
            return caller.using(NAME);
        }
        let cancel = self.closed.child_token();
        if !self.is_visible {
            // Cancel at once, so that an idle page cannot ask the user anything.
            cancel.cancel();
        }
        Caller { agent: None, cancel, ..self.opener.using(NAME) }
    }
}

async fn judge_file(url: &Url, purpose: Purpose, is_approved: bool, caller: &Caller) -> Result<()> {
    let read = Action::Read(caller.target(&file_path(url)?.to_string_lossy())?);
    if caller.question_for(&read)?.is_some() && !is_approved {
        caller.permit(&read).await?;
    }
    if purpose == Purpose::Page && !is_approved {
        caller.permit(&action_for_page(url)?).await?;
    }
    Ok(())
}

pub fn action_for_page(url: &Url) -> Result<Action> {
    match url.scheme() {
        "http" | "https" => Ok(action_for(url)),
        "file" => Ok(Action::Other(Use {
            detail: url.to_string(),
            subject: format!("file:{}", file_path(url)?.display()),
            risk: Risk::Medium,
            reason: "shows a local file and runs its scripts".to_owned(),
            changes_things: false,
        })),
        other => bail!("only http, https and file pages can be opened, not {other}:"),
    }
}

fn file_path(url: &Url) -> Result<PathBuf> {
    let path =
        url.to_file_path().ok().with_context(|| format!("{url} is not a file on this machine"))?;
    // An encoded slash would carry `..` past a rule.
    ensure!(path.iter().all(|part| part != ".."), "{url} holds `..`; give the plain path");
    Ok(path)
}

pub fn endpoint(url: &Url) -> String {
    let host = url.host_str().unwrap_or_default().trim_end_matches('.');
    format!("{host}:{}", url.port_or_known_default().unwrap_or(0))
}
