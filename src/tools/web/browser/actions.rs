//! What each action does, and what it answers.

use std::time::Duration;

use anyhow::{Context, Result, bail};
use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::json;
use tokio::time::{Instant, sleep};

use super::connection::text;
use super::driver::Driver;
use super::{Input, Verb, snapshot};
use crate::text::display::counted;
use crate::tools::files::read::image;
use crate::tools::{Output, ToolContext};

const POLL_INTERVAL: Duration = Duration::from_millis(250);
const MAX_WAIT_SECONDS: f64 = 600.0;

/// `None` if the step ran out of time.
pub type Timed<T> = Option<Result<T>>;

impl Driver {
    pub async fn perform(&self, input: &Input, context: &ToolContext) -> Timed<Output> {
        self.watcher.state.lock().accepts_dialogs = input.accept == Some(true);
        let outcome = match input.action {
            Verb::Wait => self.wait(input, context).await,
            _ => self.with_timeout(context, self.act(input, context)).await,
        };
        self.watcher.state.lock().accepts_dialogs = false;
        self.decide_downloads(context).await;
        outcome
    }

    async fn act(&self, input: &Input, context: &ToolContext) -> Result<Output> {
        if let Some(number) = input.tab.filter(|_| input.action != Verb::Close) {
            self.switch_to(&self.numbered_tab(number)?).await?;
        }
        match input.action {
            Verb::Snapshot | Verb::Wait => {
                return self.show(input.offset.unwrap_or(0), context).await;
            }
            Verb::Screenshot => return self.screenshot().await,
            Verb::Console => return Ok(self.console()),
            Verb::Tabs => return self.tabs().await,
            Verb::Close => {
                self.close_tab(&self.numbered_tab(input.tab.unwrap_or_default())?).await?;
                return Ok(self
                    .tabs()
                    .await
                    .unwrap_or_else(|_| Output::new("Closed the last tab.", "closed")));
            }
            Verb::Type => {
                let tab = self.judged_tab().await?;
                self.fill(&tab, input.reference()?, input.text()?).await?;
                if input.key.is_none() {
                    self.settle().await?;
                    return Ok(Output::new("Typed.", "typed"));
                }
                self.press(&tab, None, input.key()?).await?;
            }
            Verb::Open => self.open(&input.url()?, input.new_tab == Some(true)).await?,
            Verb::Back => self.back().await?,
            Verb::Click => self.click(&self.judged_tab().await?, input.reference()?).await?,
            Verb::Select => {
                self.select(&self.judged_tab().await?, input.reference()?, input.text()?).await?
            }
            Verb::Press => {
                self.press(&self.judged_tab().await?, input.reference.as_deref(), input.key()?)
                    .await?
            }
            Verb::Scroll => {
                self.scroll(&self.judged_tab().await?, input.reference.as_deref(), input.screens)
                    .await?
            }
        }
        self.settle().await?;
        let before = self.shown.lock().clone();
        let output = self.show(0, context).await?;
        Ok(if *self.shown.lock() == before {
            Output::new("The snapshot is unchanged.", "no change")
        } else {
            output
        })
    }

    async fn show(&self, offset: usize, context: &ToolContext) -> Result<Output> {
        let tab = self.judged_tab().await?;
        if offset == 0 {
            let lines = self.snapshot(&tab).await?;
            *self.shown.lock() = lines;
        }
        snapshot::page(&self.shown.lock(), offset, context)
    }

    async fn wait(&self, input: &Input, context: &ToolContext) -> Timed<Output> {
        let usual = if input.text.is_some() {
            context.rules().settings.browser.timeout.as_secs_f64()
        } else {
            1.0
        };
        let seconds = input.seconds.unwrap_or(usual).clamp(0.0, MAX_WAIT_SECONDS);
        let deadline = Instant::now() + Duration::from_secs_f64(seconds);
        loop {
            let output = self.with_timeout(context, self.act(input, context)).await?;
            let is_shown =
                |wanted: &String| self.shown.lock().iter().any(|line| line.contains(wanted));
            let is_found = output.is_ok() && input.text.as_ref().is_some_and(is_shown);
            if is_found || self.reports().has_failure() || self.tab().is_err() || !self.is_alive() {
                return Some(output);
            }
            if Instant::now() >= deadline {
                if input.text.is_some() {
                    self.reports().fail(format!("The text did not appear within {seconds} s."));
                }
                return Some(output);
            }
            sleep(POLL_INTERVAL).await;
        }
    }

    async fn screenshot(&self) -> Result<Output> {
        let tab = self.judged_tab().await?;
        // Bring the tab to the front, because one in the background paints nothing.
        self.switch_to(&tab).await?;
        let taken =
            self.call(&tab.session, "Page.captureScreenshot", json!({"format": "png"})).await?;
        let Ok(bytes) = BASE64_STANDARD.decode(text(&taken["data"])) else {
            bail!("the browser sent a broken image")
        };
        let picture = tokio::task::spawn_blocking(move || image::prepare(&bytes))
            .await?
            .context("the screenshot")?;
        let text = format!("Tab {}: {}.", tab.number, picture.description);
        Ok(Output::new(text, picture.description).with_images(vec![picture.image]))
    }

    fn console(&self) -> Output {
        let lines = Vec::from(std::mem::take(&mut self.watcher.state.lock().console));
        let text =
            if lines.is_empty() { "No new console messages.".to_owned() } else { lines.join("\n") };
        Output::new(text, counted(lines.len(), "message"))
    }

    async fn tabs(&self) -> Result<Output> {
        let lines = self.list_tabs().await?;
        Ok(Output::new(lines.join("\n"), counted(lines.len(), "tab")))
    }
}
