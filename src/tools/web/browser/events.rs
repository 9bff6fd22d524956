//! Follows the browser's events: tabs, loading, the console, dialogs, downloads and paused
//! requests.

use std::collections::{HashSet, VecDeque};
use std::sync::Arc;

use parking_lot::Mutex;
use serde_json::{Value, json};
use url::Url;

use super::connection::{BROWSER, Connection, items, text};
use super::downloads::{Download, Progress};
use super::gate::{Purpose, RequestGate};
use super::snapshot::References;
use crate::text::display::one_line;

const MAX_CONSOLE_LINES: usize = 200;
const TAB_CRASHED: &str = "The tab crashed and was closed. `open` the page again.";
/// A placeholder among a new tab's requests for its first page, which may have started loading
/// before we listened.
const FIRST_PAGE: &str = "first page";

/// What the event loop and the actions share.
pub struct EventWatcher {
    pub connection: Connection,
    pub gate: Arc<RequestGate>,
    pub state: Mutex<State>,
}

#[derive(Default)]
pub struct State {
    /// The open tabs. The last is the current one.
    pub tabs: Vec<Tab>,
    pub references: References,
    pub console: VecDeque<String>,
    pub downloads: Vec<Download>,
    pub accepts_dialogs: bool,
    /// How many requests are paused until `RequestGate` has judged them.
    pub paused: usize,
    tabs_opened: usize,
}

#[derive(Clone)]
pub struct Tab {
    pub number: usize,
    /// The tab's target id, which is also the id of its main frame.
    pub target: String,
    pub session: String,
    pub is_loading: bool,
    pub requests: HashSet<String>,
}

impl EventWatcher {
    pub fn handle(self: &Arc<Self>, session: &str, method: &str, params: &Value) {
        match method {
            "Fetch.requestPaused" => self.judge_request(params),
            "Network.webSocketCreated" => self.judge_socket(text(&params["url"])),
            "Target.attachedToTarget" if params["targetInfo"]["type"] == "page" => {
                self.add_tab(params)
            }
            "Target.detachedFromTarget" => {
                self.remove_tab(text(&params["sessionId"]), "The tab was closed.")
            }
            "Inspector.targetCrashed" => self.close_crashed(session),
            "Page.javascriptDialogOpening" => self.answer_dialog(session, params),
            "Browser.downloadWillBegin" => {
                self.state.lock().downloads.push(Download::from_event(params))
            }
            "Browser.downloadProgress" => {
                let mut state = self.state.lock();
                if let Some(download) =
                    state.downloads.iter_mut().find(|download| params["guid"] == download.id)
                {
                    download.progress = Progress::from_event(params);
                }
            }
            _ => match console_line(method, params) {
                Some(line) => self.log(&line),
                None => self.track_loading(session, method, params),
            },
        }
    }

    fn judge_request(self: &Arc<Self>, params: &Value) {
        let (watcher, id) = (self.clone(), params["requestId"].clone());
        let url = Url::parse(text(&params["request"]["url"]));
        let purpose =
            if params["resourceType"] == "Document" { Purpose::Page } else { Purpose::Resource };
        let mut state = self.state.lock();
        let is_main = purpose == Purpose::Page
            && state.tabs.iter().any(|tab| params["frameId"] == tab.target);
        state.paused += 1;
        tokio::spawn(async move {
            if let Ok(url) = url
                && watcher.passes(&url, purpose, is_main).await
            {
                watcher.connection.send(BROWSER, "Fetch.continueRequest", json!({"requestId": id}));
            } else {
                // An aborted navigation leaves the old page in place of an error page.
                watcher.connection.send(
                    BROWSER,
                    "Fetch.failRequest",
                    json!({"requestId": id, "errorReason": "Aborted"}),
                );
            }
            watcher.state.lock().paused -= 1;
        });
    }

    /// A WebSocket cannot be paused here. It waits in the relay until this opens its route.
    fn judge_socket(self: &Arc<Self>, address: &str) {
        if let Ok(url) = Url::parse(&address.replacen("ws", "http", 1)) {
            let watcher = self.clone();
            tokio::spawn(async move { watcher.passes(&url, Purpose::Resource, false).await });
        }
    }

    async fn passes(&self, url: &Url, purpose: Purpose, is_main: bool) -> bool {
        let Err(why) = self.gate.judge(url, purpose).await else { return true };
        let address = one_line(&url[..url::Position::AfterPath], 200);
        match is_main {
            true => self.gate.reports.fail(format!("Did not go to {address}: {why:#}")),
            false => self.gate.reports.note(format!("Blocked {address}: {why:#}")),
        }
        false
    }

    fn add_tab(&self, params: &Value) {
        let (session, info) = (text(&params["sessionId"]), &params["targetInfo"]);
        for domain in ["Page", "Runtime", "Log", "Network"] {
            self.connection.send(session, &format!("{domain}.enable"), json!({}));
        }
        self.connection.send(
            session,
            "Emulation.setFocusEmulationEnabled",
            json!({"enabled": true}),
        );
        self.connection.send(session, "Runtime.runIfWaitingForDebugger", json!({}));
        let mut state = self.state.lock();
        state.tabs_opened += 1;
        let (number, target) = (state.tabs_opened, text(&info["targetId"]).to_owned());
        let mut requests = HashSet::new();
        if info["openerId"].is_string() {
            requests.insert(FIRST_PAGE.to_owned());
            self.gate.reports.note(format!("The page opened tab {number}."));
        }
        state.tabs.push(Tab {
            number,
            target,
            session: session.to_owned(),
            is_loading: false,
            requests,
        });
    }

    pub fn remove_tab(&self, session: &str, why: &'static str) {
        let mut state = self.state.lock();
        state.tabs.retain(|tab| tab.session != session);
        state.references.forget(session);
        self.connection.abandon(session, why);
    }

    fn close_crashed(&self, session: &str) {
        let Some(tab) = self.state.lock().tabs.iter().find(|tab| tab.session == session).cloned()
        else {
            return;
        };
        self.gate.reports.fail(format!("Tab {} crashed.", tab.number));
        self.connection.send(BROWSER, "Target.closeTarget", json!({"targetId": tab.target}));
        self.remove_tab(&tab.session, TAB_CRASHED);
    }

    /// Answers a JavaScript dialog at once, because an open one would block every later command.
    fn answer_dialog(&self, session: &str, params: &Value) {
        if self.gate.is_users_turn() {
            return;
        }
        let (kind, accept) = (text(&params["type"]), self.state.lock().accepts_dialogs);
        let answer = json!({"accept": accept, "promptText": text(&params["defaultPrompt"])});
        self.connection.send(session, "Page.handleJavaScriptDialog", answer);
        let dialog = format!(
            "The page showed a dialog ({kind}): {:?}.",
            one_line(text(&params["message"]), 300)
        );
        match (accept, kind) {
            (true, _) => self.gate.reports.note(format!("{dialog} It was accepted.")),
            (false, "alert") => self.gate.reports.fail(format!("{dialog} It was dismissed.")),
            (false, _) => {
                self.gate
                    .reports
                    .fail(format!("{dialog} It was dismissed. To agree, repeat with accept=true."));
            }
        }
    }

    fn log(&self, line: &str) {
        let console = &mut self.state.lock().console;
        console.push_back(one_line(line, 500));
        // Past the limit, the oldest line is replaced by a note that lines are left out.
        if console.len() > MAX_CONSOLE_LINES + 1 {
            console.pop_front();
        }
        if console.len() > MAX_CONSOLE_LINES {
            console[0] = "[Earlier messages are left out.]".to_owned();
        }
    }

    fn track_loading(&self, session: &str, method: &str, params: &Value) {
        let state = &mut *self.state.lock();
        let Some(tab) = state.tabs.iter_mut().find(|tab| tab.session == session) else { return };
        let (is_main, request) = (params["frameId"] == tab.target, text(&params["requestId"]));
        match method {
            "Page.frameStartedLoading" if is_main => tab.is_loading = true,
            "Page.frameStoppedLoading" if is_main => {
                tab.is_loading = false;
                tab.requests.remove(FIRST_PAGE);
            }
            "Page.frameNavigated" if params["frame"]["id"] == tab.target => {
                tab.requests.retain(|request| request == FIRST_PAGE);
                state.references.forget(session);
            }
            "Network.requestWillBeSent"
                if matches!(text(&params["type"]), "XHR" | "Fetch" | "Script") =>
            {
                tab.requests.insert(request.to_owned());
            }
            "Network.loadingFinished" | "Network.loadingFailed" => _ = tab.requests.remove(request),
            "Network.responseReceived" if is_main && params["type"] == "Document" => {
                if let Some(status @ 400..) = params["response"]["status"].as_u64() {
                    self.gate.reports.note(format!("The server answered {status}."));
                }
            }
            _ => {}
        }
    }
}

fn console_line(method: &str, params: &Value) -> Option<String> {
    let (entry, thrown) = (&params["entry"], &params["exceptionDetails"]);
    Some(match method {
        "Runtime.consoleAPICalled" => {
            let words: Vec<String> =
                items(&params["args"]).iter().map(format_console_value).collect();
            format!("{}: {}", text(&params["type"]), words.join(" "))
        }
        "Runtime.exceptionThrown" => {
            format!(
                "error: {} {}",
                text(&thrown["text"]),
                format_console_value(&thrown["exception"])
            )
        }
        "Log.entryAdded" => {
            format!("{}: {} {}", text(&entry["level"]), text(&entry["text"]), text(&entry["url"]))
        }
        _ => return None,
    })
}

/// A JavaScript value, as the console would print it.
fn format_console_value(object: &Value) -> String {
    match (&object["value"], items(&object["preview"]["properties"])) {
        (Value::String(value), _) => value.clone(),
        (Value::Null, fields) if fields.is_empty() || object["subtype"] == "error" => {
            ["description", "subtype", "type"]
                .iter()
                .find_map(|key| object[key].as_str())
                .unwrap_or_default()
                .into()
        }
        (Value::Null, fields) => {
            let fields = fields
                .iter()
                .map(|field| format!("{}: {}", text(&field["name"]), text(&field["value"])));
            format!("{{{}}}", fields.collect::<Vec<_>>().join(", "))
        }
        (value, _) => value.to_string(),
    }
}
