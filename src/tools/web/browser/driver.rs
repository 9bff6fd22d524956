//! A running browser: its tabs, waiting for a page, and recovering from one that hangs.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep, timeout};
use url::Url;

use super::chromium::Chromium;
use super::connection::{BROWSER, Connection, ENDED, items, text};
use super::events::{EventWatcher, Tab};
use super::gate::{Purpose, RequestGate};
use super::reports::Reports;
use super::{NO_PAGE, TICK, relay};
use crate::log::LogError;
use crate::text::display::one_line;
use crate::tools::ToolContext;

const START_TIMEOUT: Duration = Duration::from_secs(60);
/// A page has settled once nothing has loaded for this long.
const QUIET_PERIOD: Duration = Duration::from_millis(250);
/// Some requests never end, so an action waits only this long for a page's data.
const DATA_WAIT: Duration = Duration::from_secs(3);
/// The timeout for operations that a healthy browser does at once.
const SHORT_TIMEOUT: Duration = Duration::from_secs(5);

pub struct Driver {
    pub watcher: Arc<EventWatcher>,
    pub chromium: Chromium,
    /// The lines of the last snapshot, from which a call with an `offset` continues.
    pub shown: Mutex<Vec<String>>,
    pub is_visible: bool,
    _tasks: JoinSet<()>,
}

impl Driver {
    pub async fn start(context: &ToolContext) -> Result<Self> {
        let settings = context.rules().settings.browser.clone();
        let listener = relay::listen().await?;
        let (chromium, commands, replies) =
            Chromium::start(&settings, listener.local_addr()?.port())?;
        let gate = Arc::new(RequestGate::new(&context.caller, settings.visible));
        let mut tasks = JoinSet::new();
        tasks.spawn(relay::serve(listener, gate.clone()));
        let watcher = Arc::new(EventWatcher {
            connection: Connection::new(commands),
            gate,
            state: Mutex::default(),
        });
        let driver_watcher = watcher.clone();
        tasks.spawn(async move {
            watcher
                .connection
                .listen(replies, |session, method, params| watcher.handle(session, method, params))
                .await;
            watcher.gate.close();
        });
        let driver = Self {
            watcher: driver_watcher,
            chromium,
            shown: Mutex::default(),
            is_visible: settings.visible,
            _tasks: tasks,
        };
        if !matches!(timeout(START_TIMEOUT, driver.prepare()).await, Ok(Ok(()))) {
            let needs = if settings.visible { "; `browser.visible` needs a display" } else { "" };
            bail!(
                "The browser did not start. Check `browser.program`{needs}. It printed:\n{}",
                driver.chromium.log()
            );
        }
        Ok(driver)
    }

    async fn prepare(&self) -> Result<()> {
        // On the browser's own session this covers every tab, frame and worker from its first
        // request.
        self.call(BROWSER, "Fetch.enable", json!({"patterns": [{"urlPattern": "*"}]})).await?;
        let held = self.chromium.held_downloads().display().to_string();
        let downloads =
            json!({"behavior": "allowAndName", "downloadPath": held, "eventsEnabled": true});
        self.call(BROWSER, "Browser.setDownloadBehavior", downloads).await?;
        let pages = json!({"autoAttach": true, "waitForDebuggerOnStart": true, "flatten": true, "filter": [{"type": "page"}]});
        self.call(BROWSER, "Target.setAutoAttach", pages).await?;
        self.until(|| self.tab().is_ok()).await?;
        self.tab_started().await
    }

    /// Waits until the tab's process answers, because a tab that navigates before that can crash.
    async fn tab_started(&self) -> Result<()> {
        self.evaluate(&self.tab()?, "0").await.map(drop)
    }

    /// Closes the browser gently, so that it can write out its profile before it is killed.
    pub async fn close(mut self) {
        self.watcher.connection.send(BROWSER, "Browser.close", json!({}));
        timeout(SHORT_TIMEOUT, self.chromium.exited())
            .await
            .or_log("cannot close the browser gently");
    }

    pub fn is_alive(&self) -> bool {
        self.watcher.connection.is_open()
    }

    pub fn reports(&self) -> &Reports {
        &self.watcher.gate.reports
    }

    pub async fn call(&self, session: &str, method: &str, params: Value) -> Result<Value> {
        self.watcher.connection.call(session, method, params).await
    }

    pub async fn evaluate(&self, tab: &Tab, expression: &str) -> Result<Value> {
        let params = json!({"expression": expression, "returnByValue": true, "awaitPromise": true});
        Ok(self.call(&tab.session, "Runtime.evaluate", params).await?["result"]["value"].take())
    }

    async fn until(&self, condition: impl Fn() -> bool) -> Result<()> {
        while !condition() {
            ensure!(self.is_alive(), ENDED);
            sleep(TICK).await;
        }
        Ok(())
    }

    /// Runs `work`, or returns `None` after `browser.timeout`. Time spent waiting for the user does
    /// not count.
    pub async fn with_timeout<T>(
        &self,
        context: &ToolContext,
        work: impl Future<Output = T>,
    ) -> Option<T> {
        let mut left = context.rules().settings.browser.timeout;
        let expiry = async {
            while !left.is_zero() {
                sleep(TICK).await;
                if !self.watcher.gate.is_asking() {
                    left = left.saturating_sub(TICK);
                }
            }
        };
        tokio::select! {
            result = work => Some(result),
            () = expiry => None,
        }
    }

    /// Waits for the loading that an action started.
    pub async fn settle(&self) -> Result<()> {
        let (mut loaded, mut quiet) = (Instant::now(), Instant::now());
        while quiet.elapsed() < QUIET_PERIOD {
            ensure!(self.is_alive(), ENDED);
            let Ok(tab) = self.tab() else { break };
            let has_paused = self.watcher.state.lock().paused > 0;
            if tab.is_loading || has_paused && self.watcher.gate.is_asking() {
                (loaded, quiet) = (Instant::now(), Instant::now());
            } else if (has_paused || !tab.requests.is_empty()) && loaded.elapsed() < DATA_WAIT {
                quiet = Instant::now();
            }
            sleep(TICK).await;
        }
        // What is still open is a long poll, which must not delay every later action.
        self.watcher.state.lock().tabs.iter_mut().for_each(|tab| tab.requests.clear());
        Ok(())
    }

    pub fn stop_loading(&self) {
        if let Ok(tab) = self.tab() {
            self.watcher.connection.send(&tab.session, "Page.stopLoading", json!({}));
        }
    }

    /// Recovers from a timeout, and says what became of the page. Returns `None` if the whole
    /// browser hangs.
    pub async fn recover(&self) -> Option<&'static str> {
        let tab = self.tab().ok()?;
        self.stop_loading();
        if let Ok(Ok(_)) = timeout(SHORT_TIMEOUT, self.evaluate(&tab, "0")).await {
            return Some("Loading was stopped; `snapshot` shows what is there.");
        }
        let closed = timeout(SHORT_TIMEOUT * 2, self.close_tab(&tab)).await;
        closed.unwrap_or_else(|late| Err(late.into())).or_log("cannot close a hung tab")?;
        Some("The page hung, so its tab was closed.")
    }

    pub fn tab(&self) -> Result<Tab> {
        self.watcher.state.lock().tabs.last().cloned().context(NO_PAGE)
    }

    /// The current tab, if the model may see its page. The user or a new rule may have changed
    /// that.
    pub async fn judged_tab(&self) -> Result<Tab> {
        let tab = self.tab()?;
        if let Ok(url) = Url::parse(&self.title_and_address(&tab).await?.1) {
            self.watcher
                .gate
                .judge(&url, Purpose::Page)
                .await
                .context("the page in this tab is not allowed")?;
        }
        Ok(tab)
    }

    pub async fn title_and_address(&self, tab: &Tab) -> Result<(String, String)> {
        let info = &self
            .call(BROWSER, "Target.getTargetInfo", json!({"targetId": tab.target}))
            .await?["targetInfo"];
        Ok((one_line(text(&info["title"]), 200), text(&info["url"]).to_owned()))
    }

    /// The site of a tab, or of the current one, as permission rules name it.
    pub async fn site(&self, number: Option<usize>) -> Result<String> {
        let tab = number.map_or_else(|| self.tab(), |number| self.numbered_tab(number))?;
        let url = Url::parse(&timeout(SHORT_TIMEOUT, self.title_and_address(&tab)).await??.1)?;
        Ok(match url.has_host() {
            true => url[url::Position::BeforeHost..url::Position::AfterPort].to_owned(),
            false => one_line(&format!("{}:{}", url.scheme(), url.path()), 300),
        })
    }

    pub async fn open(&self, url: &Url, in_new_tab: bool) -> Result<()> {
        self.watcher.gate.judge(url, Purpose::Opened).await?;
        if in_new_tab || self.tab().is_err() {
            let created =
                self.call(BROWSER, "Target.createTarget", json!({"url": "about:blank"})).await?;
            self.until(|| self.tab().is_ok_and(|tab| created["targetId"] == tab.target)).await?;
            self.tab_started().await?;
        }
        let went = self.call(&self.tab()?.session, "Page.navigate", json!({"url": url})).await?;
        match text(&went["errorText"]) {
            // An aborted navigation with no reported failure is a download, which has a report of
            // its own.
            "net::ERR_ABORTED" if !self.reports().has_failure() => Ok(()),
            "" => Ok(()),
            error => bail!("{url} did not load ({error})."),
        }
    }

    pub async fn back(&self) -> Result<()> {
        let tab = self.tab()?;
        let history = self.call(&tab.session, "Page.getNavigationHistory", json!({})).await?;
        let at = history["currentIndex"].as_u64().and_then(|at| at.checked_sub(1));
        let earlier = at.and_then(|at| items(&history["entries"]).get(at as usize));
        let earlier = earlier
            .filter(|entry| entry["url"] != "about:blank")
            .context("This tab has no earlier page.")?;
        self.call(&tab.session, "Page.navigateToHistoryEntry", json!({"entryId": earlier["id"]}))
            .await
            .map(drop)
    }

    pub fn numbered_tab(&self, number: usize) -> Result<Tab> {
        let found = self.watcher.state.lock().tabs.iter().find(|tab| tab.number == number).cloned();
        found.with_context(|| format!("There is no tab {number}. `tabs` lists them."))
    }

    pub async fn switch_to(&self, tab: &Tab) -> Result<()> {
        self.watcher.state.lock().tabs.sort_by_key(|other| other.number == tab.number);
        self.call(BROWSER, "Target.activateTarget", json!({"targetId": tab.target})).await.map(drop)
    }

    pub async fn close_tab(&self, tab: &Tab) -> Result<()> {
        self.call(BROWSER, "Target.closeTarget", json!({"targetId": tab.target})).await?;
        self.until(|| self.numbered_tab(tab.number).is_err()).await
    }

    pub async fn list_tabs(&self) -> Result<Vec<String>> {
        let mut tabs = self.watcher.state.lock().tabs.clone();
        let current = tabs.last().context(NO_PAGE)?.number;
        tabs.sort_by_key(|tab| tab.number);
        let mut lines = Vec::new();
        for tab in tabs {
            let (title, address) = self.title_and_address(&tab).await?;
            let mark = if tab.number == current { " (current)" } else { "" };
            lines.push(format!("{}{mark}: {title} <{}>", tab.number, one_line(&address, 300)));
        }
        Ok(lines)
    }
}

impl Drop for Driver {
    fn drop(&mut self) {
        self.watcher.gate.close();
    }
}
