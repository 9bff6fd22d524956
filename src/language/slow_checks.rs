//! Follows the `cargo check` that rust-analyzer runs. Most errors in Rust come only from that.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use serde_json::Value;

use super::definition::is_header;
use super::left_out;
use crate::host::{Diagnostic, Findings, Severity};
use crate::text::display::one_line;
use crate::workspace::{Revision, Workspace};

/// Other warnings, such as one about the standard library's source, do not affect cargo.
const OBSTACLES: [&str; 5] = [
    "build scripts",
    "Failed to discover workspace",
    "Failed to load workspace",
    "metadata with dependencies for `",
    "cargo check failed",
];
pub const UNFINISHED: &str = "`cargo check` has not finished";
pub const RUN: &str = "rust-analyzer/runFlycheck";
const TOKEN: &str = "rust-analyzer/flycheck";

#[derive(Default)]
pub(super) struct SlowChecks {
    /// How many have begun.
    pub begun: u64,
    running: Vec<String>,
    /// Why the latest one could not check the code.
    failure: Option<String>,
    /// Why the project cannot be built, by the server's latest status.
    obstacle: Option<String>,
}

/// The warnings that the present text of each file has had. rust-analyzer sometimes loses old ones
/// in one check and finds them in the next, where they would pass for new.
#[derive(Default)]
pub(super) struct SeenWarnings(HashMap<PathBuf, (Revision, Vec<Diagnostic>)>);

impl SeenWarnings {
    /// Takes in the warnings among `items`, and returns the earlier ones that are missing there.
    pub fn update(&mut self, items: &[Diagnostic], workspace: &Workspace) -> Vec<Diagnostic> {
        self.0.retain(|file, (revision, _)| *revision == workspace.revision(file));
        let earlier = self.0.values().flat_map(|(_, seen)| seen);
        let missing = Vec::from_iter(earlier.filter(|it| !items.contains(it)).cloned());
        self.0.values_mut().for_each(|(_, seen)| seen.clear());
        for item in items.iter().chain(&missing).filter(|it| it.severity == Severity::Warning) {
            let entry = self.0.entry(item.path.clone());
            entry
                .or_insert_with(|| (workspace.revision(&item.path), Vec::new()))
                .1
                .push(item.clone());
        }
        missing
    }
}

pub(super) fn has_them(server_name: &str) -> bool {
    server_name.starts_with("rust-analyzer")
}

/// Why the editor's server may not have seen all that an edit of `file` breaks.
pub fn doubt_in_editor(file: &Path) -> Option<String> {
    // Nothing tells when the editor's rust-analyzer has checked a text, and it never checks an unsaved one.
    let why = if file.extension().is_some_and(|it| it == "rs") {
        "most errors in Rust come from `cargo check`, which you must run yourself"
    } else if is_header(file) {
        "the editor's clangd checks other files against the saved header, so build the project"
    } else {
        return None;
    };
    Some(why.to_owned())
}

/// Drops rust-analyzer's own errors and warnings, since it reports false ones in code that compiles.
/// Only its parser is trusted, for the text that the compiler has not seen.
pub(super) fn defer_to_compiler(findings: &mut Findings) {
    let mut items = std::mem::take(&mut findings.items);
    items.retain(|item| {
        let is_unseen = findings.doubt.is_some() || findings.leaves_out_all_of(&item.path);
        match item.severity {
            Severity::Error | Severity::Warning => {
                is_unseen && item.message.starts_with("Syntax Error")
            }
            Severity::Info | Severity::Hint => !item.message.contains(left_out::UNLINKED_FILE),
        }
    });
    findings.items = items;
}

impl SlowChecks {
    /// Whether one that began after the first `earlier` has ended, and none runs.
    pub fn have_ended_after(&self, earlier: u64) -> bool {
        self.begun > earlier && self.running.is_empty()
    }

    /// Why a check that has ended may not have reached the code.
    pub fn failure(&self) -> Option<String> {
        let why = self.failure.as_ref().or(self.obstacle.as_ref())?;
        Some(format!("rust-analyzer says: {}", one_line(&why.replace('\n', " "), 300)))
    }

    /// Returns whether the message was about these checks.
    pub fn note(&mut self, method: &str, params: &Value) -> bool {
        let token =
            params["token"].as_str().filter(|it| method == "$/progress" && it.starts_with(TOKEN));
        match (token, params["value"]["kind"].as_str()) {
            (Some(token), Some("begin")) => {
                (self.begun, self.failure) = (self.begun + 1, None);
                self.running.push(token.to_owned());
            }
            (Some(token), Some("end")) => self.running.retain(|it| it != token),
            _ => {}
        }
        let message = params["message"].as_str().filter(|it| it.starts_with("cargo check failed"));
        self.failure = message.map(str::to_owned).or(self.failure.take());
        if method == "experimental/serverStatus" {
            let stops_cargo = |it: &&str| {
                params["health"] == "error" || OBSTACLES.iter().any(|sign| it.contains(sign))
            };
            self.obstacle = params["message"].as_str().filter(stops_cargo).map(str::to_owned);
        }
        token.is_some()
    }
}
