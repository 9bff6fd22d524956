//! The errors that a reply's edits introduced, from language servers or the check command.
//! Not hearing in time is unknown, and never clean.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::Result;
use futures::future::join_all;

use super::check_command;
use super::checked_files::{CheckedFiles, Source, is_rust_error, new_name, unknown};
use super::runner::Runner;
use crate::changes::apply::batch::Step;
use crate::host::{Diagnostic, Findings, Stage};
use crate::language::{Absence, Server, Start, mentions};
use crate::permissions::Caller;
use crate::policy::{Action, Target, Verdict};
use crate::workspace::apply::landing;

/// Owns what was wrong before a run of edits, until they have all landed.
#[derive(Default)]
pub struct EditChecks {
    /// The files that later calls name. They are looked at before the first edit can affect them.
    upcoming: Vec<PathBuf>,
    /// The files that have been given to a source, or found to have none.
    assigned: Vec<PathBuf>,
    watches: Vec<CheckedFiles>,
    /// The check command's output.
    command: Option<Result<String>>,
    /// Why files have no source, where that is worth saying.
    absences: Vec<(PathBuf, String)>,
    moves: Vec<(PathBuf, PathBuf)>,
    changed: Vec<PathBuf>,
}

impl EditChecks {
    pub fn expect(&mut self, files: Vec<PathBuf>) {
        self.upcoming = files;
    }

    pub async fn before(&mut self, steps: &[&Step], runner: &Runner, caller: &Caller) {
        let workspace = caller.workspace();
        let (mut edited, mut others) = (Vec::new(), Vec::new());
        for step in steps {
            match step {
                Step::Edit { edit, .. } => edited.push(edit.path.clone()),
                Step::Move { files, .. } => {
                    self.moves
                        .extend(files.iter().map(|file| (file.from.clone(), file.to.clone())));
                    others
                        .extend(files.iter().flat_map(|file| [file.from.clone(), file.to.clone()]));
                }
                Step::Put { target, .. } => others.push(target.real.clone()),
            }
        }
        let is_editors = |file: &PathBuf| {
            workspace.abilities().forwards_diagnostics && workspace.editor_for(file).is_some()
        };
        if caller.rules().settings.check_command.is_some()
            && !edited.iter().chain(&others).any(is_editors)
        {
            if self.command.is_none() {
                self.command = Some(check_command::baseline(runner, caller).await);
            }
            return;
        }
        // What an unanswered check finds is still new, so its earlier state is the one to compare with.
        for late in runner.late_checks.take() {
            self.assigned.extend(late.files.clone());
            self.changed.extend(late.files.clone());
            self.watches.push(late);
        }
        let upcoming = std::mem::take(&mut self.upcoming);
        edited.extend(upcoming.into_iter().filter(|file| may_edit(file, caller)));
        // An editor has diagnostics only for files that it has open.
        others.retain(|file| !is_editors(file));
        let mut files = [edited, others].concat();
        files.sort();
        files.dedup();
        files.retain(|file| !self.assigned.contains(file));
        self.assigned.extend(files.clone());

        let (in_editor, mut rest): (Vec<_>, Vec<_>) = files.into_iter().partition(is_editors);
        if !in_editor.is_empty() {
            rest.extend(self.watch_in_editor(in_editor, caller).await);
        }
        let mut groups: Vec<(Arc<Server>, Vec<PathBuf>)> = Vec::new();
        for file in rest
            .into_iter()
            .filter(|file| workspace.roots().iter().any(|root| file.starts_with(root)))
        {
            match runner.language_servers.for_file(caller, &file, Start::OnlyIfAllowed).await {
                Ok(server) => {
                    self.watches.iter_mut().for_each(|watch| watch.files.retain(|it| *it != file));
                    match groups.iter_mut().find(|(known, _)| Arc::ptr_eq(known, &server)) {
                        Some((_, files)) => files.push(file),
                        None => groups.push((server, vec![file])),
                    }
                }
                Err(Absence::NotInstalled(_) | Absence::NotAllowed(None)) => {}
                Err(absence) => {
                    self.watches.iter_mut().for_each(|watch| watch.files.retain(|it| *it != file));
                    self.absences.push((file, absence.to_string()));
                }
            }
        }
        for (server, files) in groups {
            let (dependents, has_more) =
                mentions::dependents(caller, &files).await.unwrap_or_default();
            let source = Source::Own(server);
            self.watch(source.clone(), files, dependents, caller).await;
            let own = self.watches.iter_mut().filter(|watch| watch.source.is(&source));
            own.for_each(|watch| watch.has_more_dependents |= has_more);
        }
    }

    pub fn note_changed(&mut self, paths: impl IntoIterator<Item = PathBuf>) {
        self.changed.extend(paths);
    }

    /// Notes for the model on all that has changed since the last report.
    pub async fn report(&mut self, runner: &Runner, caller: &Caller) -> Vec<String> {
        let Self { mut watches, command, absences, moves, changed, .. } = std::mem::take(self);
        let has_changed = |file: &PathBuf| {
            let new_name = new_name(file, &moves);
            changed.iter().any(|path| new_name.starts_with(path))
        };
        let mut notes = Vec::new();
        if let Some(before) = command.filter(|_| !changed.is_empty()) {
            let report = async { check_command::report(runner, caller, &before?).await };
            notes.push(report.await.unwrap_or_else(|why| unknown(&why)));
        }
        watches.iter_mut().for_each(|watch| watch.files.retain(has_changed));
        watches.retain(|watch| !watch.files.is_empty());
        let is_watched = |path: &PathBuf| {
            let mut files = watches.iter().flat_map(|watch| &watch.files);
            files.any(|file| file.starts_with(path) || new_name(file, &moves).starts_with(path))
        };
        let is_alone = watches.len() == 1
            && changed.iter().all(is_watched)
            && !absences.iter().any(|(file, _)| has_changed(file));
        let reports = watches.iter().map(|watch| watch.report(caller, &moves, is_alone));
        let reports = join_all(reports).await;
        for (watch, report) in watches.into_iter().zip(reports) {
            if report.is_err() && matches!(watch.source, Source::Own(_)) && moves.is_empty() {
                runner.late_checks.add(watch);
            }
            notes.push(report.unwrap_or_else(|why| unknown(&why)));
        }
        let absent = absences.iter().filter(|(file, _)| has_changed(file));
        notes.extend(absent.map(|(_, why)| unknown(why)));
        notes.dedup();
        notes
    }

    /// Returns the files for which the editor has no server.
    async fn watch_in_editor(&mut self, files: Vec<PathBuf>, caller: &Caller) -> Vec<PathBuf> {
        let workspace = caller.workspace();
        // The editor must not load them by itself, or they would pass for the user's buffers.
        for file in files.iter().filter(|file| workspace.exists(file)) {
            drop(landing::text_for_edit(&workspace, file).await);
        }
        self.watch(Source::Editor, files, Vec::new(), caller).await
    }

    /// Returns the files that the source does not serve.
    async fn watch(
        &mut self,
        source: Source,
        files: Vec<PathBuf>,
        dependents: Vec<PathBuf>,
        caller: &Caller,
    ) -> Vec<PathBuf> {
        let old_name = |file: &PathBuf| {
            self.moves.iter().find(|(_, to)| to == file).map_or(file, |(from, _)| from).clone()
        };
        let asked: Vec<PathBuf> = files.iter().map(old_name).chain(dependents.clone()).collect();
        let found = source.check(caller, &asked, Stage::BeforeEdits).await;
        let is_doubtful = !found.as_ref().is_ok_and(|found| {
            found.doubt.is_none()
                && !files.iter().any(|file| found.leaves_out_all_of(file))
                && found.unheard.iter().all(|file| found.unserved.contains(file))
        });
        let Findings { mut items, unserved, .. } = found.unwrap_or_default();
        let workspace = caller.workspace();
        if let Source::Own(server) = &source {
            items.extend(server.lost_warnings(&items, &workspace));
        }
        if let (Source::Own(server), false) = (&source, is_doubtful) {
            let first = server.first_findings.get_or_init(|| items.clone());
            // While a library is broken, cargo skips its tests and benchmarks, whose old errors come back with the fix.
            if items.iter().any(is_rust_error) {
                let is_hidden = |old: &&Diagnostic| {
                    is_rust_error(old)
                        && !files.contains(&old.path)
                        && items.iter().all(|it| it.path != old.path)
                };
                items.extend(Vec::from_iter(first.iter().filter(is_hidden).cloned()));
            }
        }
        let old_text = |file: &PathBuf| (file.clone(), workspace.read(file).ok().flatten());
        let is_own = matches!(source, Source::Own(_));
        let old_texts = Vec::from_iter(files.iter().filter(|_| is_own).map(old_text));
        let Some(watch) = self.watches.iter_mut().find(|watch| watch.source.is(&source)) else {
            self.watches.push(CheckedFiles {
                source,
                files,
                dependents,
                has_more_dependents: false,
                before: items,
                old_texts,
                is_doubtful,
            });
            return unserved;
        };
        // Keep the diagnostics from a file's first check, because later ones include our edits.
        let is_known = |file: &PathBuf| {
            watch.dependents.contains(file)
                || watch.files.contains(file)
                || watch.before.iter().any(|item| item.path == *file)
        };
        items.retain(|item| asked.contains(&item.path) && !is_known(&item.path));
        watch.before.extend(items);
        watch.old_texts.extend(old_texts);
        watch.files.extend(files);
        watch.dependents.extend(dependents);
        watch.is_doubtful |= is_doubtful;
        unserved
    }
}

fn may_edit(file: &Path, caller: &Caller) -> bool {
    let (rules, target) =
        (caller.rules(), Target { named: file.to_owned(), real: file.to_owned() });
    let verdict = rules.policy.judge("Edit", &Action::Write { target, overwrites: false });
    !matches!(verdict, Verdict::Deny { .. }) && rules.policy.may_show(file, true)
}
