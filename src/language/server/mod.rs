//! One language server that bufmate has started, kept in step with the files as the agent sees them.

mod open_files;

use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use anyhow::{Result, bail};
use futures::future::{join_all, try_join_all};
use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::task::spawn_blocking;
use tokio::time::{Instant, timeout, timeout_at};

use open_files::OpenFiles;

use super::connection::{ClientData, Connection};
use super::definition::{Definition, extension};
use super::notifications::{self, Report, ServerNotifications};
use super::site::{self, Site};
use super::wire::uri;
use super::{left_out, slow_checks};
use crate::host::{Diagnostic, Findings, ServerAnswer};
use crate::permissions::Rules;
use crate::process::Launch;
use crate::text::position::Unit;
use crate::workspace::Workspace;

const CHECK_TIMEOUT: Duration = Duration::from_secs(10);
/// Used instead of `CHECK_TIMEOUT` for a server that was too slow last time, so that it does not
/// hold up every edit.
const SHORT_TIMEOUT: Duration = Duration::from_secs(2);
/// How long a server must be silent before its diagnostics count as complete. Servers report in
/// stages, such as syntax and then types.
const QUIET_PERIOD: Duration = Duration::from_millis(300);

pub struct Server {
    pub(super) definition: Definition,
    connection: Connection,
    capabilities: Value,
    site: Arc<Mutex<Site>>,
    open: tokio::sync::Mutex<OpenFiles>,
    /// What it found before any edit.
    pub first_findings: OnceLock<Vec<Diagnostic>>,
    seen_warnings: Mutex<slow_checks::SeenWarnings>,
    was_too_slow: AtomicBool,
    pub(super) last_used: Mutex<Instant>,
}

impl Server {
    pub(super) async fn start(definition: Definition, rules: Arc<Rules>) -> Result<Self> {
        if let Some(sandbox) = &rules.sandbox {
            sandbox.share_loopback().await;
        }
        let for_site = rules.clone();
        let site = spawn_blocking(move || Site::new(&for_site)).await??;
        let (root, name) = (rules.workspace.root(), &definition.name);
        let mut launch = Launch::new([&definition.program], &root);
        launch.argv.extend(definition.args.iter().map(Into::into));
        site.confine(&mut launch, &rules).await;

        let folder = |root: &PathBuf| {
            Ok(
                json!({"uri": uri(root)?, "name": root.file_name().map(|name| name.to_string_lossy())}),
            )
        };
        let folders: Value = rules.workspace.roots().iter().map(folder).collect::<Result<_>>()?;
        let mut options = definition.options.clone();
        // Without a compilation database, clangd parses a header as C++, and then does not match
        // its functions with those in C files.
        if name.starts_with("clangd") && !site.has_file_of(&["cc", "cpp", "cxx", "hpp", "m", "mm"])
        {
            options.entry("fallbackFlags").or_insert(json!(["-xc"]));
        }
        let options = Value::Object(options);
        let mut params = json!({ "processId": null,
            "clientInfo": {"name": "bufmate", "version": env!("CARGO_PKG_VERSION")},
            "rootUri": uri(&root)?,
            "workspaceFolders": folders,
            "initializationOptions": options,
            "capabilities": our_capabilities(),
        });
        // TypeScript 7 answers only once it has loaded the project, and may never end its progress.
        params["capabilities"]["window"]["workDoneProgress"] = (name != "tsc").into();
        tracing::info!("starting the language server {}", definition.program.display());
        let client_data = ClientData { options: options.clone(), folders };
        let connection = Connection::start(name, launch, client_data)?;
        let mut greeting = connection.request("initialize", &params, definition.timeout).await?;
        let capabilities = greeting["capabilities"].take();
        let pull = capabilities.get("diagnosticProvider").filter(|it| it.is_object()).cloned();
        connection
            .notifications
            .send_modify(|notifications| notifications.pull = notifications.pull.take().or(pull));
        connection.notify("initialized", json!({}));
        connection.notify("workspace/didChangeConfiguration", json!({"settings": options}));
        Ok(Self {
            definition,
            connection,
            capabilities,
            site: Arc::new(site.into()),
            open: Default::default(),
            first_findings: OnceLock::new(),
            seen_warnings: Default::default(),
            was_too_slow: false.into(),
            last_used: Instant::now().into(),
        })
    }

    pub fn name(&self) -> &str {
        &self.definition.name
    }

    pub fn serves(&self, file: &Path) -> bool {
        self.definition.extensions.contains(&extension(file))
    }

    pub(super) fn has_ended(&self) -> bool {
        self.connection.has_ended()
    }

    pub(super) fn follows_moves(&self) -> bool {
        self.capabilities["workspace"]["fileOperations"]["willRename"].is_object()
    }

    /// Describes a file that exists for the agent but not on the disk that the server reads, or the
    /// reverse.
    pub fn blind_spot(&self, workspace: &Workspace) -> Option<String> {
        let has_overlay = self.site.lock().has_overlay();
        let mut covered = site::covered(workspace).into_iter().filter(|_| !has_overlay);
        let file =
            covered.find(|file| self.serves(file) && file.exists() != workspace.exists(file))?;
        let state = if file.exists() { "is still on disk" } else { "is not on disk yet" };
        Some(format!("{} {state}, which {} may go by", workspace.display(&file), self.name()))
    }

    /// Syncs the server and waits until it has parsed `files`, so that its answers take them into
    /// account.
    pub(super) async fn analyse(
        &self,
        workspace: &Arc<Workspace>,
        files: &[PathBuf],
    ) -> Result<()> {
        let reopens = self.read_notifications(|notifications| {
            notifications.pull.is_none() && notifications.gives_versions
        });
        let opened = self.sync(workspace, files, reopens).await?;
        if !self.until_parsed(&opened, self.definition.timeout).await {
            bail!(
                "{} did not answer within {:.0} s",
                self.name(),
                self.definition.timeout.as_secs_f64()
            );
        }
        Ok(())
    }

    /// Returns false if the time limit passes first.
    async fn until_parsed(&self, files: &[PathBuf], time_limit: Duration) -> bool {
        // A server answers this once it has parsed the file, if only with an error.
        let outline = async |file: &PathBuf| {
            let params = json!({"textDocument": {"uri": uri(file)?}});
            self.connection
                .request("textDocument/documentSymbol", &params, Duration::from_secs(3600))
                .await
        };
        timeout(time_limit, join_all(files.iter().map(outline))).await.is_ok()
    }

    /// Sends a request. If the answer is empty, or depends on the whole project (`is_global`), it
    /// waits for indexing until `deadline` and asks again.
    pub(super) async fn ask(
        &self,
        method: &str,
        params: &Value,
        is_global: bool,
        deadline: Instant,
    ) -> Result<ServerAnswer> {
        let time_limit = self.definition.timeout;
        let work_ended = self.read_notifications(|notifications| notifications.work_ended);
        let mut result = self.connection.request(method, params, time_limit).await;
        let mut busy = self.read_notifications(ServerNotifications::busy);
        let is_empty = result.as_ref().map_or(true, |it| it.is_null() || *it == json!([]));
        // Indexing may have begun or ended while the server was answering.
        let has_worked = busy.is_some()
            || self.read_notifications(|notifications| notifications.work_ended) != work_ended;
        if (is_global || is_empty) && has_worked && !self.has_ended() && Instant::now() < deadline {
            self.until(deadline, |notifications| notifications.busy().is_none()).await;
            busy = self.read_notifications(ServerNotifications::busy);
            result = self.connection.request(method, params, time_limit).await;
        }
        *self.last_used.lock() = Instant::now();
        let busy = busy.filter(|_| is_global || is_empty);
        Ok(ServerAnswer {
            server: self.name().to_owned(),
            result: result?,
            unit: Unit::Utf16,
            busy,
        })
    }

    /// The diagnostics for the latest text of `files`, and for any other file that the server has
    /// reported on.
    pub async fn check(&self, workspace: &Arc<Workspace>, files: &[PathBuf]) -> Result<Findings> {
        let was_too_slow = self.was_too_slow.swap(true, Ordering::Relaxed);
        let time_limit = if was_too_slow { SHORT_TIMEOUT } else { CHECK_TIMEOUT };
        let deadline = Instant::now() + time_limit.min(self.definition.timeout);
        self.sync(
            workspace,
            files,
            self.read_notifications(|notifications| notifications.pull.is_none()),
        )
        .await?;
        let versions: Vec<(PathBuf, i64)> = {
            let open = &self.open.lock().await.files;
            files.iter().filter_map(|file| Some((file.clone(), open.get(file)?.version))).collect()
        };
        let has_all = |notifications: &ServerNotifications| {
            versions.iter().all(|(file, at)| notifications.has_report(file, *at))
        };
        // Only a version proves that a report does not predate the loading of the project.
        let is_ready = |notifications: &ServerNotifications| match notifications.pull {
            Some(_) => notifications.busy().is_none(),
            None => {
                has_all(notifications)
                    && (notifications.gives_versions || notifications.busy().is_none())
            }
        };
        let mut findings = Findings::default();
        let was_ready = self.until(deadline, is_ready).await;
        if slow_checks::has_them(self.name()) {
            findings.doubt = match was_ready {
                true => self.run_slow_checks(workspace, deadline).await,
                false => Some(slow_checks::UNFINISHED.to_owned()),
            };
            let skipped = |file: &PathBuf| left_out::by_required_features(file, workspace);
            findings.left_out.extend(files.iter().filter_map(skipped));
        }
        if let Some(pull) = self.read_notifications(|notifications| notifications.pull.clone()) {
            let left = deadline.saturating_duration_since(Instant::now()).max(SHORT_TIMEOUT);
            let pulls = versions.iter().map(|(file, _)| self.pull(file, &pull, left));
            for report in try_join_all(pulls).await? {
                findings.items.extend(report.items);
                findings.left_out.extend(report.left_out);
            }
            if slow_checks::has_them(self.name()) {
                slow_checks::defer_to_compiler(&mut findings);
            }
        } else if was_ready {
            self.until_quiet(deadline, versions.first().map(|(file, _)| file)).await;
        }
        if self.has_ended() {
            return Err(self.connection.exit_error().await);
        }
        self.was_too_slow.store(
            !was_ready || Instant::now() >= deadline && findings.doubt.is_some(),
            Ordering::Relaxed,
        );
        *self.last_used.lock() = Instant::now();
        let notifications = self.connection.notifications.borrow();
        if let Some(work) = notifications.busy().filter(|_| !was_ready) {
            bail!("{} is still busy ({work})", self.name());
        }
        let is_unheard = |(file, at): &&(PathBuf, i64)| {
            notifications.pull.is_none() && !notifications.has_report(file, *at)
        };
        findings.unheard =
            versions.iter().filter(is_unheard).map(|(file, _)| file.clone()).collect();
        let pushed =
            notifications.reports.iter().filter(|(file, _)| !findings.unheard.contains(file));
        findings.left_out.extend(pushed.clone().flat_map(|(_, report)| report.left_out.clone()));
        let pushed: Vec<_> = pushed
            .flat_map(|(_, report)| &report.items)
            .filter(|item| !findings.items.contains(item) && workspace.exists(&item.path))
            .cloned()
            .collect();
        findings.items.extend(pushed);
        Ok(findings)
    }

    /// The old warnings that the server may have lost from `items`, which are its latest findings.
    pub fn lost_warnings(&self, items: &[Diagnostic], workspace: &Workspace) -> Vec<Diagnostic> {
        match slow_checks::has_them(self.name()) {
            true => self.seen_warnings.lock().update(items, workspace),
            false => Vec::new(),
        }
    }

    /// Returns why they say nothing of the present text, if so.
    async fn run_slow_checks(&self, workspace: &Workspace, deadline: Instant) -> Option<String> {
        let has_overlay = self.site.lock().has_overlay();
        let mut unseen = site::covered(workspace).into_iter().filter(|_| !has_overlay);
        if let Some(file) = unseen.find(|file| self.serves(file) || file.ends_with("Cargo.toml")) {
            return Some(format!(
                "`cargo check` reads the disk, and so has not seen this text of {}",
                workspace.display(&file)
            ));
        }
        let asked_after = *self.open.lock().await.slow_check_asked_after.get_or_insert_with(|| {
            let begun = self.read_notifications(|it| it.slow_checks.begun);
            self.connection.notify(slow_checks::RUN, json!({"textDocument": null}));
            begun
        });
        let have_ended = |it: &ServerNotifications| {
            it.slow_checks.have_ended_after(asked_after) && it.busy().is_none()
        };
        // A check that is called off also ends, and its successor begins a moment later.
        while self.until(deadline, have_ended).await && !self.has_ended() {
            let begun = self.read_notifications(|it| it.slow_checks.begun);
            tokio::time::sleep(QUIET_PERIOD).await;
            if self.read_notifications(|it| it.slow_checks.begun == begun && have_ended(it)) {
                return self.read_notifications(|it| it.slow_checks.failure());
            }
        }
        self.read_notifications(|it| it.slow_checks.failure())
            .or(Some(slow_checks::UNFINISHED.to_owned()))
    }

    /// Whether a check that took too long would now get its answer.
    pub async fn has_caught_up(&self) -> bool {
        let asked_after = self.open.lock().await.slow_check_asked_after;
        self.read_notifications(|it| {
            it.busy().is_none()
                && asked_after.is_none_or(|earlier| it.slow_checks.have_ended_after(earlier))
        })
    }

    async fn pull(&self, file: &Path, options: &Value, time_limit: Duration) -> Result<Report> {
        let mut params = json!({"textDocument": {"uri": uri(file)?}});
        if let Some(identifier) = options.get("identifier") {
            params["identifier"] = identifier.clone();
        }
        let report =
            self.connection.request("textDocument/diagnostic", &params, time_limit).await?;
        Ok(notifications::read(file, None, &report["items"]))
    }

    async fn until_quiet(&self, deadline: Instant, file: Option<&PathBuf>) {
        while let Some(last) = self
            .read_notifications(|notifications| notifications.last_report)
            .filter(|_| Instant::now() < deadline)
        {
            tokio::time::sleep_until((last + QUIET_PERIOD).min(deadline)).await;
            // Send a hover request as a barrier: a single-threaded server answers it only after
            // finishing the check that it has begun.
            if let Some(Ok(uri)) =
                file.filter(|_| !self.read_notifications(|it| it.gives_versions)).map(|it| uri(it))
            {
                let params =
                    json!({"textDocument": {"uri": uri}, "position": {"line": 0, "character": 0}});
                let left = deadline.saturating_duration_since(Instant::now());
                drop(self.connection.request("textDocument/hover", &params, left).await);
            }
            if self.read_notifications(|notifications| notifications.last_report) == Some(last) {
                return;
            }
        }
    }

    fn read_notifications<T>(&self, look: impl FnOnce(&ServerNotifications) -> T) -> T {
        look(&self.connection.notifications.borrow())
    }

    /// Waits until `condition` holds or the server exits. Returns false if the deadline passes
    /// first.
    async fn until(
        &self,
        deadline: Instant,
        condition: impl Fn(&ServerNotifications) -> bool,
    ) -> bool {
        let mut notifications = self.connection.notifications.subscribe();
        let waiting = notifications
            .wait_for(|notifications| notifications.has_ended || condition(notifications));
        timeout_at(deadline, waiting).await.is_ok()
    }
}

fn our_capabilities() -> Value {
    json!({
        "workspace": {
            "configuration": true,
            "workspaceFolders": true,
            "didChangeWatchedFiles": {"dynamicRegistration": true},
            "workspaceEdit": {"documentChanges": true, "resourceOperations": ["rename"]},
            "fileOperations": {"willRename": true},
            "symbol": {},
        },
        "textDocument": {
            "synchronization": {"didSave": true},
            // Only with the tag for unnecessary code does pyright tell which code it skips.
            "publishDiagnostics": {"versionSupport": true, "tagSupport": {"valueSet": [1]}},
            "diagnostic": {"dynamicRegistration": true},
            "definition": {"linkSupport": true},
            "references": {},
            "hover": {"contentFormat": ["markdown", "plaintext"]},
            "documentSymbol": {"hierarchicalDocumentSymbolSupport": true},
            "rename": {},
            "inactiveRegionsCapabilities": {"inactiveRegions": true},
        },
        "window": {"workDoneProgress": true},
        "experimental": {"serverStatusNotification": true},
    })
}
