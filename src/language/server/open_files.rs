//! Keeps the files that a server has open equal to those that the agent sees.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::Result;
use lsp_types::FileChangeType;
use serde_json::{Value, json};
use tokio::task::spawn_blocking;
use tokio::time::Instant;

use super::{SHORT_TIMEOUT, Server};
use crate::config::languages;
use crate::language::definition::{extension, is_header};
use crate::language::site;
use crate::language::wire::uri;
use crate::workspace::{Revision, Workspace};

/// Beyond this many, the files that are not needed now are closed.
const MAX_OPEN_FILES: usize = 100;

#[derive(Default)]
pub(super) struct OpenFiles {
    pub files: BTreeMap<PathBuf, OpenFile>,
    /// Versions keep rising across files and reopenings, so that an old report cannot be mistaken
    /// for a new one.
    last_version: i64,
    /// How many slow checks had begun when one was asked for. `None` if files have changed since.
    pub slow_check_asked_after: Option<u64>,
}

pub(super) struct OpenFile {
    pub version: i64,
    pub revision: Revision,
    /// Whether something has changed that may affect this file's diagnostics without the server
    /// reporting again.
    pub is_stale: bool,
}

impl Server {
    /// Sends what has changed, and opens `wanted`. With `reopens`, the stale ones among those are
    /// opened anew, which makes every server report on them. Returns the files that it has sent.
    pub(super) async fn sync(
        &self,
        workspace: &Arc<Workspace>,
        wanted: &[PathBuf],
        reopens: bool,
    ) -> Result<Vec<PathBuf>> {
        *self.last_used.lock() = Instant::now();
        let open = &mut *self.open.lock().await;
        let (site, seen) = (self.site.clone(), workspace.clone());
        // Notify from the blocking task, which finishes even if this call is cancelled, so that no
        // change is lost.
        let notify = self.connection.notifier();
        let on_disk = spawn_blocking(move || {
            let changes = site.lock().changes(&seen)?;
            let event = |(path, kind): &(PathBuf, FileChangeType)| {
                Ok(json!({"uri": uri(path)?, "type": kind}))
            };
            if !changes.is_empty() {
                let events = changes.iter().map(event).collect::<Result<Value>>()?;
                notify("workspace/didChangeWatchedFiles", json!({"changes": events}));
            }
            anyhow::Ok(changes)
        });
        let mut changed: BTreeSet<PathBuf> =
            on_disk.await??.into_iter().map(|(path, _)| path).collect();
        let mut covered = site::covered(workspace);
        covered.retain(|file| self.serves(file));

        let is_crowded = open.files.len() > MAX_OPEN_FILES;
        let mut sent = Vec::new();
        for file in open.files.keys().chain(&covered).cloned().collect::<BTreeSet<_>>() {
            let is_needed = !is_crowded || covered.contains(&file) || wanted.contains(&file);
            if !is_needed || !workspace.exists(&file) {
                self.close(open, &file)?;
            } else if wanted.contains(&file) && !open.files.contains_key(&file) && !is_header(&file)
            {
                // It is opened below, after the others, so that it need not be opened again.
                changed.insert(file);
            } else if open
                .files
                .get(&file)
                .is_none_or(|known| known.revision != workspace.revision(&file))
            {
                self.send(open, workspace, &file)?;
                changed.insert(file.clone());
                sent.push(file);
            }
        }
        if !changed.is_empty() {
            open.slow_check_asked_after = None;
        }
        // A report with a version can be trusted if its own file is all that has changed.
        let gives_versions = self.read_notifications(|notifications| notifications.gives_versions);
        for (file, known) in &mut open.files {
            known.is_stale |= changed.iter().any(|other| other != file || !gives_versions);
        }
        // While a header is closed, clangd reads its saved text for every file that includes it. So
        // headers go first, and an unsaved one is closed only when nothing else is being parsed.
        let (headers, others): (Vec<_>, Vec<_>) = wanted
            .iter()
            .filter(|file| self.serves(file) && workspace.exists(file))
            .partition(|file| is_header(file));
        for file in headers.into_iter().chain(others) {
            if reopens && open.files.get(file).is_some_and(|known| known.is_stale) {
                if is_header(file) && covered.contains(file) {
                    self.until_parsed(&sent, SHORT_TIMEOUT).await;
                }
                self.close(open, file)?;
                // Wait for a round trip, so that the empty report for the closed file is not
                // mistaken for the new report. Pyright would also finish closing it after the opening.
                drop(self.connection.request("$/bufmate/wait", &json!({}), SHORT_TIMEOUT).await);
            }
            if !open.files.contains_key(file) {
                // What a server pushes beside its answers, such as cargo's errors, does not come again.
                self.connection.notifications.send_modify(|it| {
                    it.reports.retain(|other, _| other != file || it.pull.is_some())
                });
                self.send(open, workspace, file)?;
                sent.push(file.clone());
            }
        }
        sent.retain(|file| open.files.contains_key(file));
        Ok(sent)
    }

    fn send(&self, open: &mut OpenFiles, workspace: &Workspace, file: &Path) -> Result<()> {
        let (revision, uri) = (workspace.revision(file), uri(file)?);
        // A binary or unreadable file is left to the server.
        let Ok(Some(text)) = workspace.read(file) else { return self.close(open, file) };
        open.last_version += 1;
        let version = open.last_version;
        let is_saved = matches!(revision, Revision::Disk(_));
        let known = OpenFile { version, revision, is_stale: false };
        if open.files.insert(file.to_owned(), known).is_none() {
            let id = languages::id(&extension(file)).unwrap_or(&self.definition.language_id);
            let document = json!({"uri": uri, "languageId": id, "version": version, "text": text});
            self.connection.notify("textDocument/didOpen", json!({"textDocument": document}));
            return Ok(());
        }
        let document = json!({"uri": uri, "version": version});
        let params = json!({"textDocument": document, "contentChanges": [{"text": text}]});
        self.connection.notify("textDocument/didChange", params);
        if is_saved {
            self.connection.notify("textDocument/didSave", json!({"textDocument": {"uri": uri}}));
        }
        Ok(())
    }

    fn close(&self, open: &mut OpenFiles, file: &Path) -> Result<()> {
        if open.files.remove(file).is_some() {
            let params = json!({"textDocument": {"uri": uri(file)?}});
            self.connection.notify("textDocument/didClose", params);
        }
        Ok(())
    }
}
