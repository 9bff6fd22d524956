//! Compares one source's diagnostics for some files with those from before they were edited.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result};
use parking_lot::Mutex;

use super::findings::{self, TIMEOUT, added};
use crate::host::{Diagnostic, Findings, Severity, Stage};
use crate::language::{Server, left_out, mentions};
use crate::permissions::Caller;
use crate::text::display::one_line;
use crate::workspace::Workspace;

const GUESSED_FLAGS: &str =
    "without a compile_commands.json, clangd may not use the headers that the build uses";

/// The checks of a turn whose server gave no answer in time.
#[derive(Default)]
pub struct LateChecks(Mutex<Vec<CheckedFiles>>);

impl LateChecks {
    /// Lets go of their servers.
    pub fn forget(&self) {
        self.0.lock().clear();
    }

    pub(super) fn add(&self, watch: CheckedFiles) {
        self.0.lock().push(watch);
    }

    pub(super) fn take(&self) -> Vec<CheckedFiles> {
        std::mem::take(&mut self.0.lock())
    }
}

/// Notes for the model on the checks whose server has since caught up.
pub async fn late_notes(checks: &LateChecks, caller: &Caller) -> Vec<String> {
    let (late, mut notes) = (checks.take(), Vec::new());
    for watch in late {
        match &watch.source {
            Source::Own(server) if !server.has_caught_up().await => checks.add(watch),
            _ => {
                let report =
                    caller.cancel.run_until_cancelled(watch.report(caller, &[], false)).await;
                notes.extend(
                    report
                        .and_then(Result::ok)
                        .map(|it| format!("The check of your earlier edit has ended. {it}")),
                );
            }
        }
    }
    notes
}

#[derive(Clone)]
pub(super) enum Source {
    Editor,
    Own(Arc<Server>),
}

/// The files that one source answers for.
pub(super) struct CheckedFiles {
    pub source: Source,
    pub files: Vec<PathBuf>,
    /// Files that may import those.
    pub dependents: Vec<PathBuf>,
    pub has_more_dependents: bool,
    pub before: Vec<Diagnostic>,
    /// What `files` held, which tells whether an edit is in code that the build leaves out.
    pub old_texts: Vec<(PathBuf, Option<String>)>,
    /// The source had not reported on everything before the edits.
    pub is_doubtful: bool,
}

impl Source {
    pub fn is(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Own(a), Self::Own(b)) => Arc::ptr_eq(a, b),
            (a, b) => matches!((a, b), (Self::Editor, Self::Editor)),
        }
    }

    pub async fn check(
        &self,
        caller: &Caller,
        files: &[PathBuf],
        stage: Stage,
    ) -> Result<Findings> {
        let rules = caller.rules();
        let workspace = &rules.workspace;
        let mut files: Vec<PathBuf> =
            files.iter().filter(|file| workspace.exists(file)).cloned().collect();
        files.sort();
        files.dedup();
        let mut found = match self {
            Self::Own(server) => server.check(workspace, &files).await?,
            Self::Editor if files.is_empty() && !workspace.abilities().asks_servers => {
                Findings::default()
            }
            Self::Editor => {
                let named: Vec<PathBuf> = files.iter().map(|file| workspace.named(file)).collect();
                let editor = workspace.editor().context("no editor is attached")?;
                editor.check(&named, stage, TIMEOUT).await?
            }
        };
        if matches!(self, Self::Editor) {
            let mut served = files.iter().filter(|it| !found.unserved.contains(it));
            found.doubt = served.find_map(|it| crate::language::doubt_in_editor(it));
        }
        found.items.retain(|item| rules.policy.may_show(&item.path, true));
        Ok(found)
    }
}

impl CheckedFiles {
    /// With `is_alone`, it answers for every file that has changed, and need not name them.
    /// It fails where asking again later may give an answer.
    pub async fn report(
        &self,
        caller: &Caller,
        moves: &[(PathBuf, PathBuf)],
        is_alone: bool,
    ) -> Result<String> {
        let workspace = caller.workspace();
        let watched = self.files.iter().chain(&self.dependents);
        let asked: Vec<PathBuf> =
            watched.flat_map(|file| [file.clone(), new_name(file, moves)]).collect();
        let after = self.source.check(caller, &asked, Stage::AfterEdits).await?;
        let edited = Vec::from_iter(self.files.iter().map(|file| new_name(file, moves)));
        let key = |item: &&Diagnostic| (new_name(&item.path, moves), item.message.clone());
        let mut new = added(self.before.iter(), after.items.iter().filter(is_problem), key);
        // rustc stops at an error, so mending one can bring older findings to light.
        let stops_compiler = |item: &Diagnostic| {
            is_rust_error(item) && left_out::may_hide(&item.path, &edited, &workspace)
        };
        let was_stopped = self.before.iter().any(stops_compiler);
        new.retain(|item| {
            !was_stopped || item.severity == Severity::Error || self.files.contains(&item.path)
        });
        new.sort_by_key(|item| {
            (
                item.severity != Severity::Error,
                !self.files.contains(&item.path),
                item.path.clone(),
                item.line,
            )
        });

        let mut doubted = after
            .items
            .iter()
            .filter(|it| is_missing_header(it) && edited.contains(&it.path))
            .chain(new.iter().copied());
        let is_guess = doubted.any(|it| left_out::lacks_compile_flags(&it.path, &workspace));
        let doubt = after.doubt.clone().or_else(|| is_guess.then(|| GUESSED_FLAGS.to_owned()));
        let is_old = |item: &Diagnostic| self.before.iter().any(|it| it.message == item.message);
        let obstacle = after.items.iter().find(|it| stops_compiler(it) && is_old(it));
        // Unlike a doubt, a gap leaves the findings true, and only means that there may be more.
        let gap = left_out::whole_files(&after, &edited, &workspace)
            .or_else(|| self.edits_left_out(&after, &workspace))
            .or_else(|| {
                edited.iter().find_map(|it| left_out::why_types_go_unchecked(it, &workspace))
            })
            .or_else(|| obstacle.map(|item| describe_obstacle(item, &workspace)));

        let mut unheard = [after.unheard.clone(), after.unserved.clone()].concat();
        unheard.sort();
        unheard.dedup();
        let mut heard = self.files.clone();
        heard.retain(|file| !unheard.contains(file));
        let mut lines = Vec::new();
        if !new.is_empty() {
            let caveat =
                if self.is_doubtful || was_stopped { " (some may predate the edit)" } else { "" };
            lines.push(format!("New diagnostics{caveat}:\n{}", findings::list(&workspace, new)));
            lines.extend(findings::caveat(doubt.as_deref(), gap.as_deref()));
        } else if heard.is_empty() && doubt.is_none() {
            anyhow::bail!("no language server reported in time");
        } else if let Some(why) = doubt.as_ref().or(gap.as_ref()) {
            let why = format!("the quick checks find nothing new, but {why}");
            let may_clear_up = doubt.is_some() || !unheard.is_empty();
            return if may_clear_up { Err(anyhow::anyhow!(why)) } else { Ok(unknown(&why)) };
        } else if is_alone && unheard.is_empty() {
            lines.push("Diagnostics: none new.".to_owned());
        } else {
            lines.push(format!("Diagnostics: none new in {}.", workspace.display_all(&heard)));
        }
        if !unheard.is_empty() {
            let names = workspace.display_all(&unheard);
            lines.push(format!("No language server reported in time on {names}."));
        }
        if doubt.is_none() && gap.is_none() {
            let dependents = left_out::whole_files(&after, &asked, &workspace);
            lines.extend(dependents.map(|why| format!("[The edit may affect more: {why}.]")));
        }
        if self.has_more_dependents {
            lines.push(
                "[Of the files that may import these, only the nearest were checked. The project's own checks cover the rest.]".to_owned(),
            );
        }
        if let Source::Editor = self.source {
            lines.extend(self.closed_dependents(caller, &after).await);
        }
        let lacks_header =
            |item: &&Diagnostic| is_missing_header(item) && asked.contains(&item.path);
        if let Some(item) = self.before.iter().find(lacks_header) {
            let name = workspace.display(&item.path);
            lines.push(format!("[{name} cannot be checked: {}.]", item.message));
        }
        if let Source::Own(server) = &self.source {
            lines.extend(
                server.blind_spot(&workspace).map(|why| format!("[This may be wrong: {why}.]")),
            );
        }
        Ok(lines.join("\n"))
    }

    /// Names the edited code that the build leaves out, if any.
    fn edits_left_out(&self, found: &Findings, workspace: &Workspace) -> Option<String> {
        let edited = self.old_texts.iter().filter(|(file, _)| self.files.contains(file));
        let parts = edited.flat_map(|(file, old)| {
            left_out::changed_parts(found, file, old.as_deref().unwrap_or_default(), workspace)
        });
        left_out::describe(parts, workspace)
    }

    /// Most servers report only on the files that the editor has open.
    async fn closed_dependents(&self, caller: &Caller, found: &Findings) -> Option<String> {
        let workspace = caller.workspace();
        let (mut closed, _) = mentions::dependents(caller, &self.files).await.ok()?;
        closed.retain(|file| {
            !workspace.documents.is_open(file) && found.items.iter().all(|it| it.path != *file)
        });
        (!closed.is_empty()).then(|| {
            let names = workspace.display_all(&closed);
            format!("[The editor may not check closed files, and these may be affected: {names}.]")
        })
    }
}

pub(super) fn unknown(why: &dyn std::fmt::Display) -> String {
    format!("Diagnostics: unknown ({why:#}).")
}

/// In JavaScript that it does not check, TypeScript reports a misspelt name as a mere hint.
fn is_problem(item: &&Diagnostic) -> bool {
    matches!(item.severity, Severity::Error | Severity::Warning)
        || item.message.starts_with("Could not find name")
}

fn describe_obstacle(error: &Diagnostic, workspace: &Workspace) -> String {
    let (name, message) = (workspace.display(&error.path), one_line(&error.message, 100));
    format!(
        "the earlier error in {name}:{} can hide others from the compiler: {message}",
        error.line
    )
}

/// clangd cannot be relied on for what follows a missing header.
fn is_missing_header(item: &Diagnostic) -> bool {
    item.message.ends_with("file not found")
}

pub(super) fn new_name(file: &Path, moves: &[(PathBuf, PathBuf)]) -> PathBuf {
    moves.iter().find(|(from, _)| from == file).map_or(file, |(_, to)| to).to_owned()
}

pub(super) fn is_rust_error(item: &Diagnostic) -> bool {
    item.severity == Severity::Error && item.path.extension().is_some_and(|end| end == "rs")
}
