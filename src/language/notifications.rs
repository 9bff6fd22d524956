//! The state that a language server reports through notifications: diagnostics and progress.

use std::collections::{BTreeMap, HashMap};
use std::path::PathBuf;

use serde::Deserialize;
use serde_json::Value;
use tokio::time::Instant;

use super::slow_checks::SlowChecks;
use super::{left_out, wire};
use crate::host::{Diagnostic, LeftOut};
use crate::log::LogError;

#[derive(Default)]
pub(super) struct ServerNotifications {
    pub reports: HashMap<PathBuf, Report>,
    pub last_report: Option<Instant>,
    /// Whether the server's diagnostics say which version of a file they are about.
    pub gives_versions: bool,
    /// The options for `textDocument/diagnostic`, if the server supports pull diagnostics.
    pub pull: Option<Value>,
    /// The titles of the server's unfinished work, by progress token.
    work: BTreeMap<String, String>,
    /// How many pieces of work the server has finished.
    pub work_ended: u64,
    pub slow_checks: SlowChecks,
    pub has_ended: bool,
}

pub(super) struct Report {
    pub version: Option<i64>,
    pub items: Vec<Diagnostic>,
    pub left_out: Vec<LeftOut>,
}

impl ServerNotifications {
    pub fn busy(&self) -> Option<String> {
        self.work.values().next().cloned()
    }

    pub fn has_report(&self, file: &PathBuf, version: i64) -> bool {
        self.reports.get(file).is_some_and(|report| match report.version {
            Some(reported) => reported == version,
            None => !self.gives_versions,
        })
    }

    fn end_work(&mut self, token: &str) {
        self.work_ended += u64::from(self.work.remove(token).is_some());
    }

    /// Updates the state from one of the server's notifications or requests.
    pub fn note(&mut self, method: &str, params: &Value) {
        match method {
            _ if self.slow_checks.note(method, params) => {}
            "textDocument/publishDiagnostics" => {
                let uri = lsp_types::Url::deserialize(&params["uri"]).ok();
                let Some(file) = uri.as_ref().and_then(wire::real_path) else { return };
                let (version, items) = (params["version"].as_i64(), &params["diagnostics"]);
                self.gives_versions |= version.is_some();
                self.last_report = Some(Instant::now());
                self.reports.insert(file.clone(), read(&file, version, items));
            }
            // clangd sends this right after the file's diagnostics.
            "textDocument/inactiveRegions" => {
                let uri = lsp_types::Url::deserialize(&params["textDocument"]["uri"]).ok();
                let Some(file) = uri.as_ref().and_then(wire::real_path) else { return };
                let Some(report) = self.reports.get_mut(&file) else { return };
                report.left_out = left_out::in_inactive_regions(&file, &params["regions"]);
            }
            "$/progress" => {
                let (token, value) = (params["token"].to_string(), &params["value"]);
                let title = value["title"].as_str().filter(|title| !title.is_empty());
                match value["kind"].as_str() {
                    Some("begin") => _ = self.work.insert(token, title.unwrap_or("working").into()),
                    Some("end") => self.end_work(&token),
                    _ => {}
                }
            }
            // rust-analyzer's progress has gaps between its stages, so follow its status too.
            "experimental/serverStatus" => match params["quiescent"] == true {
                true => self.end_work(method),
                false => _ = self.work.insert(method.to_owned(), "loading".to_owned()),
            },
            "client/registerCapability" => {
                let mut added = params["registrations"].as_array().into_iter().flatten();
                if let Some(pull) = added.rfind(|one| one["method"] == "textDocument/diagnostic") {
                    self.pull = Some(pull["registerOptions"].clone());
                }
            }
            _ => {}
        }
    }
}

/// Parses a list of diagnostics. A malformed one is logged and skipped.
pub(super) fn read(file: &std::path::Path, version: Option<i64>, items: &Value) -> Report {
    let one = |item| lsp_types::Diagnostic::deserialize(item).or_log("cannot read a diagnostic");
    let items = Vec::from_iter(items.as_array().into_iter().flatten().filter_map(one));
    // A hint with a tag only tells an editor to grey out a name that is not used.
    let is_worth_telling = |item: &&lsp_types::Diagnostic| {
        item.severity != Some(lsp_types::DiagnosticSeverity::HINT)
            || item.tags.as_ref().is_none_or(Vec::is_empty)
            || left_out::in_diagnostic(file, item).is_some()
    };
    let told = items.iter().filter(is_worth_telling);
    Report {
        version,
        items: told.map(|item| wire::diagnostic(file, item)).collect(),
        left_out: items.iter().filter_map(|item| left_out::in_diagnostic(file, item)).collect(),
    }
}
