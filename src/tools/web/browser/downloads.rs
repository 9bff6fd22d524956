//! A download is held in the browser's throw-away folder, and kept only with the user's approval.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};

use super::TICK;
use super::connection::{BROWSER, ENDED, text};
use super::driver::Driver;
use crate::config::dirs;
use crate::host::Risk;
use crate::log::LogError;
use crate::policy::{Action, Use};
use crate::tools::ToolContext;

#[derive(Clone)]
pub struct Download {
    pub id: String,
    pub progress: Progress,
    url: String,
    name: String,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Progress {
    Running,
    Complete,
    Broken,
}

impl Download {
    pub fn from_event(params: &Value) -> Self {
        let name = Path::new(text(&params["suggestedFilename"])).file_name();
        Self {
            id: text(&params["guid"]).to_owned(),
            progress: Progress::Running,
            url: text(&params["url"]).chars().take(500).collect(),
            name: name.map_or("download".into(), |name| name.to_string_lossy().into_owned()),
        }
    }
}

impl Progress {
    pub fn from_event(params: &Value) -> Self {
        match text(&params["state"]) {
            "completed" => Self::Complete,
            "canceled" => Self::Broken,
            _ => Self::Running,
        }
    }
}

impl Driver {
    pub async fn decide_downloads(&self, context: &ToolContext) {
        let begun = self.watcher.state.lock().downloads.clone();
        for download in begun {
            let held = self.chromium.held_downloads().join(&download.id);
            match self.keep(&download, &held, context).await {
                Ok(path) => self.reports().note(format!("Downloaded to {}", path.display())),
                Err(why) => {
                    self.watcher.connection.send(
                        BROWSER,
                        "Browser.cancelDownload",
                        json!({"guid": download.id}),
                    );
                    self.reports().fail(format!("Did not download {}: {why:#}", download.name));
                }
            }
            if held.exists() {
                std::fs::remove_file(held).or_log("cannot remove a held download");
            }
            self.watcher.state.lock().downloads.retain(|other| other.id != download.id);
        }
    }

    async fn keep(
        &self,
        download: &Download,
        held: &Path,
        context: &ToolContext,
    ) -> Result<PathBuf> {
        context
            .caller
            .permit(&Action::Other(Use {
                detail: download.url.clone(),
                subject: format!("download:{}", download.name),
                risk: Risk::Medium,
                reason: "saves a file from the page".to_owned(),
                changes_things: true,
            }))
            .await?;
        let ended = async {
            loop {
                ensure!(self.is_alive(), ENDED);
                let now = self
                    .watcher
                    .state
                    .lock()
                    .downloads
                    .iter()
                    .find(|other| other.id == download.id)
                    .cloned();
                match now.map(|download| download.progress) {
                    Some(Progress::Running) => tokio::time::sleep(TICK).await,
                    progress => return Ok(progress),
                }
            }
        };
        let progress = self
            .with_timeout(context, ended)
            .await
            .context("it took longer than `browser.timeout`")??;
        ensure!(progress == Some(Progress::Complete), "it broke off");
        let folder = dirs::state().join("downloads").join(&download.id);
        dirs::create_private(&folder)?;
        let (held, kept) = (held.to_owned(), folder.join(&download.name));
        Ok(tokio::task::spawn_blocking(move || std::fs::copy(held, &kept).map(|_| kept)).await??)
    }
}
