//! A draft as the user is asked about it: what would land, what would not, and what was run.

use std::path::{Path, PathBuf};

use anyhow::Result;

use super::ledger::Ledger;
use super::proposal;
use super::step::Step;
use crate::config::Mode;
use crate::host::approvals::Answer;
use crate::host::{
    Approval, ApprovalKind, Choice, CommandResult, DRAFT_TOOL, Decision, RAN_WITH_LEFT_OUT,
};
use crate::os::{disk, paths};
use crate::permissions::Caller;
use crate::policy::{Action, Question, Target};
use crate::text::display::{counted, escape, fenced, head_and_tail, one_line};
use crate::text::{diff, edits};
use crate::workspace::draft::file::{self, File};
use crate::workspace::draft::{Draft, Entry, outputs};
use crate::workspace::{DiskState, Edit, Move, Original, Workspace};

const MAX_COMMAND_BYTES: usize = 160;
const MAX_LEFT_OUT_BYTES: usize = 4000;
const MODES_LISTED: usize = 5;

/// The draft at one moment.
pub struct Review {
    pub(super) parts: Vec<Part>,
    /// The files whose permission bits change.
    pub(super) modes: Vec<(PathBuf, u32)>,
    /// What cannot land, and why.
    pub(super) left_behind: Vec<String>,
    /// The weightiest that the rules would ask.
    question: Option<Question>,
    /// The files on disk that have changed since the draft's latest command.
    saved_since: Vec<PathBuf>,
}

/// One step, and the draft's file that it belongs to.
pub(super) struct Part {
    pub path: PathBuf,
    pub entry: Entry,
    pub step: Step,
}

impl Review {
    /// `caller` is outside the draft.
    pub fn new(ledger: &Ledger, caller: &Caller) -> Self {
        let (draft, workspace) = (caller.permissions.draft(), caller.workspace());
        let changes = draft.changes();
        let is_moved = |path: &PathBuf| {
            changes.iter().any(|(_, entry)| entry.moved_from.as_ref() == Some(path))
        };
        let (mut parts, mut modes, mut left_behind) = (Vec::new(), Vec::new(), Vec::new());
        let mut questions = Vec::new();
        // Unless the file that replaces a folder can land, that folder's files must stay.
        let is_blocked =
            |(path, entry): &&(PathBuf, Entry)| entry.now.is_some() && !is_vacated(path, &changes);
        let blocked: Vec<&PathBuf> =
            changes.iter().filter(is_blocked).map(|(path, _)| path).collect();
        ledger.refresh();
        for (path, entry) in changes.iter().filter(|(path, _)| !is_moved(path)) {
            let name = workspace.display(path);
            if blocked.iter().any(|folder| path.starts_with(folder)) {
                left_behind.push(format!("{name} (a folder is in the way)"));
                continue;
            }
            let (steps, rest) = steps(path, entry, &workspace);
            let judge = &caller.using("Write");
            let write = Action::Write { target: target(path), overwrites: false };
            let asked = steps
                .iter()
                .map(|step| step.question(ledger, judge))
                .chain([judge.question_for(&write)]);
            match asked.collect::<Result<Vec<_>>>() {
                Ok(asked) => questions.extend(asked.into_iter().flatten()),
                // Accepting is refused as a whole then.
                Err(_) if caller.rules().policy.mode == Mode::Plan => {}
                Err(_) => {
                    left_behind.push(format!("{name} (a rule denies the change)"));
                    continue;
                }
            }
            left_behind.extend(rest.map(|what| format!("{name} ({what})")));
            modes.extend(
                new_mode(entry)
                    .filter(|_| rest.is_none() || !steps.is_empty())
                    .map(|mode| (path.clone(), mode)),
            );
            let part = |step| Part { path: path.clone(), entry: entry.clone(), step };
            parts.extend(steps.into_iter().map(part));
        }
        let surplus = draft.log().surplus;
        if !surplus.is_empty() {
            left_behind.push(format!("{} (too much for a draft)", surplus.join(", ")));
        }
        let question = Question::for_all(questions);
        Self { parts, modes, left_behind, question, saved_since: Vec::new() }
    }

    /// Also looks for what has changed on disk since the latest command, which reads every folder.
    pub async fn thorough(ledger: &Ledger, caller: &Caller) -> Self {
        let saved_since = saved_since_runs(caller).await;
        Self { saved_since, ..Self::new(ledger, caller) }
    }

    pub fn has_changes(&self) -> bool {
        !self.parts.is_empty() || !self.modes.is_empty() || !self.left_behind.is_empty()
    }

    pub fn request(&self, caller: &Caller) -> Approval {
        let workspace = caller.workspace();
        let files = self.parts.iter().map(|part| part.step.as_file_change(&workspace)).collect();
        let mut paths: Vec<&PathBuf> = self.parts.iter().map(|part| &part.path).collect();
        paths.extend(self.modes.iter().map(|(path, _)| path));
        paths.sort();
        paths.dedup();
        let question = self.question.as_ref().filter(|question| question.risk > Default::default());
        let reason = question.map_or("none of this is in the project yet", |it| &it.reason);
        let mut request = Approval {
            kind: ApprovalKind::Edit,
            tool: DRAFT_TOOL.to_owned(),
            title: format!("Draft of {}", counted(paths.len(), "file")),
            risk: question.map(|question| question.risk).unwrap_or_default(),
            reason: escape(reason).into_owned(),
            choices: vec![
                Choice::new(Decision::Once, "Accept"),
                Choice::new(Decision::Deny, "Discard"),
            ],
            ..Approval::default()
        };
        (request.results, request.notes) = self.remarks(caller);
        request.with_files(files)
    }

    /// The results and notes, with whatever the user has typed by now.
    pub fn remarks(&self, caller: &Caller) -> (Vec<CommandResult>, Vec<String>) {
        let (draft, workspace) = (caller.permissions.draft(), caller.workspace());
        let mut log = draft.log();
        let suspects = self.saved_since.iter().cloned().chain(open_sources(&workspace));
        if let Some(path) =
            log.has_current_runs().then(|| draft.changed_since_runs(suspects)).flatten()
        {
            log.outdate(&before_change(&path, &workspace));
        }
        let overlapping = overlapping(draft);
        overlapping.first().inspect(|path| log.outdate(&before_change(path, &workspace)));
        if !self.left_behind.is_empty() {
            log.outdate("with what is left behind");
        }
        let results = log.runs.into_iter().map(|run| CommandResult {
            command: one_line(&run.line, MAX_COMMAND_BYTES),
            outcome: run.outcome,
            ok: run.ok,
            outdated: run.outdated,
        });
        let results: Vec<CommandResult> = results.collect();

        let mut notes =
            Vec::from_iter(results.is_empty().then(|| "Nothing was built or tested.".to_owned()));
        if log.has_stash {
            notes.push("A `git stash` was not popped, and goes with the draft. What it took out of your files is then lost.".to_owned());
        }
        let replaced = self.parts.iter().filter(|part| replaces_typing(part, &workspace));
        let replaced: Vec<PathBuf> = replaced.map(|part| part.path.clone()).collect();
        if !replaced.is_empty() {
            notes.push(format!(
                "It changes text that you have not saved in {}.",
                workspace.display_all(&replaced)
            ));
        }
        if !overlapping.is_empty() {
            notes.push(format!(
                "You have changed the same lines of {}.",
                workspace.display_all(&overlapping)
            ));
        }
        let describe = |(path, mode): &(PathBuf, u32)| {
            format!("{} gets mode {mode:o}.", workspace.display(path))
        };
        notes.extend(self.modes.iter().take(MODES_LISTED).map(describe));
        if self.modes.len() > MODES_LISTED {
            notes.push(format!(
                "{} get a new mode too.",
                counted(self.modes.len() - MODES_LISTED, "more file")
            ));
        }
        notes.extend(self.left_behind.iter().map(|what| format!("Left behind: {what}.")));
        if !log.ignored.is_empty() {
            let names = log.ignored.join(", ");
            notes.push(format!("Changed by commands and ignored by git, so not kept: {names}."));
        }
        notes.extend(log.postponed.iter().map(|command| {
            let line = one_line(&command.line, MAX_COMMAND_BYTES);
            format!("`{line}`: {}. After accepting, you can run it for real.", command.why)
        }));
        (results, notes.iter().map(|note| escape(note).into_owned()).collect())
    }

    /// Takes the hunks and files that the user has left out of the question out of the draft.
    pub fn leave_out(self, ledger: &Ledger, caller: &Caller, answer: &Answer) -> Result<()> {
        let (draft, workspace) = (caller.permissions.draft(), caller.workspace());
        let (mut entries, mut told) = (Vec::<(PathBuf, Option<Entry>)>::new(), String::new());
        let mut staying: Option<(PathBuf, PathBuf)> = None;
        for (file, Part { mut path, entry, step }) in self.parts.into_iter().enumerate() {
            let title = step.title(&workspace);
            let Entry { base, now, mut moved_from, .. } = entry;
            match step {
                Step::Edit { mut edit, .. } => {
                    let shown =
                        proposal::take_answer(ledger, caller, &mut edit, Some(answer), file);
                    if shown.is_empty() && answer.keeps(file, 0) {
                        continue;
                    }
                    let may_show = caller.rules().policy.may_show(&path, true);
                    let shown = if may_show { fenced("diff", &shown) } else { String::new() };
                    told += &format!("{title}\n{shown}");
                    if let Some((_, from)) = staying.take_if(|(to, _)| *to == path) {
                        (path, moved_from) = (from, None);
                    }
                    let now = match edit.hunks.is_empty() {
                        true => base.clone(),
                        false => Some(file::with_text(&now, &edit.after())?),
                    };
                    entries.push((path, Some(Entry::new(base, now, moved_from))));
                }
                _ if answer.keeps(file, 0) => {}
                _ => {
                    told += &format!("{title}\n");
                    entries.push((path.clone(), None));
                    if let Some(from) = moved_from {
                        entries.push((from.clone(), Some(Entry::new(base, now, None))));
                        staying = Some((path, from));
                    }
                }
            }
        }
        if entries.is_empty() {
            return Ok(());
        }
        draft.replace(entries)?;
        draft.update_log(|log| {
            log.outdate(RAN_WITH_LEFT_OUT);
            let told = head_and_tail(&told, MAX_LEFT_OUT_BYTES);
            log.notes.push(format!("The user took this out of the draft; do not redo it:\n{told}"));
        })
    }
}

pub fn before_change(path: &Path, workspace: &Workspace) -> String {
    format!("before a change to {}", one_line(&workspace.display(path), MAX_COMMAND_BYTES))
}

pub(super) fn overlapping(draft: &Draft) -> Vec<PathBuf> {
    let changes = draft.changes().into_iter().filter(|(_, entry)| entry.overlaps);
    changes.map(|(path, entry)| entry.moved_from.unwrap_or(path)).collect()
}

/// The source files on disk that have been written since the draft's latest command began.
pub async fn saved_since_runs(caller: &Caller) -> Vec<PathBuf> {
    let (log, workspace) = (caller.permissions.draft().log(), caller.workspace());
    if !log.has_current_runs() {
        return Vec::new();
    }
    let walk = move || outputs::sources_changed_since(&workspace.roots(), log.sight.at);
    tokio::task::spawn_blocking(walk).await.unwrap_or_default()
}

fn open_sources(workspace: &Workspace) -> Vec<PathBuf> {
    let roots = workspace.roots();
    let mut open = workspace.documents.paths();
    open.retain(|path| outputs::is_in_project(path, &roots));
    open
}

/// Whether no folder is at `path`, once the draft's deletions have landed.
fn is_vacated(path: &Path, changes: &[(PathBuf, Entry)]) -> bool {
    let is_gone =
        |path: &Path| changes.iter().any(|(other, entry)| other == path && entry.now.is_none());
    let Ok(entries) = path.read_dir() else { return true };
    let paths: Vec<PathBuf> = entries.flatten().map(|entry| entry.path()).collect();
    !paths.is_empty()
        && paths.iter().all(|path| {
            is_gone(path) || path.is_dir() && !path.is_symlink() && is_vacated(path, changes)
        })
}

/// As `git checkout FILE` would, unnoticed among the other hunks.
fn replaces_typing(Part { path, step, .. }: &Part, workspace: &Workspace) -> bool {
    let Step::Edit { edit, .. } = step else { return false };
    if workspace.documents.disk_state(path) != Some(DiskState::Unsaved) {
        return false;
    }
    let saved = disk::read_text(path).ok().flatten().map(|file| file.text).unwrap_or_default();
    let typed = diff::lines(edit.before(), &saved);
    edit.hunks.iter().any(|hunk| edits::carry(&hunk.range, &typed).is_none())
}

fn target(path: &Path) -> Target {
    Target { named: path.to_owned(), real: paths::real(path) }
}

fn new_mode(entry: &Entry) -> Option<u32> {
    let now = entry.now.as_ref().filter(|file| !file.id.is_link)?.id.mode;
    match &entry.base {
        Some(base) => (base.id.mode != now && !base.id.is_link).then_some(now),
        // What else a new file's mode says comes from a umask.
        None => (now & 0o100 != 0 || now & 0o044 == 0).then_some(now),
    }
}

/// The steps that make the user's file the draft's, and what they cannot carry over.
fn steps(path: &Path, entry: &Entry, workspace: &Workspace) -> (Vec<Step>, Option<&'static str>) {
    let Entry { base, now, moved_from, .. } = entry;
    if [base, now].into_iter().flatten().any(|file| file.id.is_link) {
        return (Vec::new(), Some("a link"));
    }
    if paths::real(path) != path {
        return (Vec::new(), Some("a link is in its way"));
    }
    let is_rewritten =
        base.as_ref().zip(now.as_ref()).is_some_and(|(old, new)| old.bytes != new.bytes);
    if is_rewritten && disk::ensure_writable(moved_from.as_deref().unwrap_or(path)).is_err() {
        return (Vec::new(), Some("it is read-only"));
    }
    let mut steps = Vec::from_iter(moved_from.as_ref().map(|from| Step::Move {
        from: target(from),
        to: target(path),
        files: vec![Move { from: from.clone(), to: path.to_owned() }],
    }));
    let editing = |edit: Edit| Step::Edit {
        edit,
        action: Action::Write { target: target(path), overwrites: false },
    };
    let mut rest = None;
    match (base.as_deref(), now.as_deref()) {
        (Some(old), None) => {
            let shown = workspace.read_whole(path).ok().flatten();
            let text = shown.unwrap_or_else(|| old.whole_text());
            steps.push(Step::Delete { target: target(path), text });
        }
        (None, Some(File { text: Some(text), bytes, .. })) if text.as_bytes() == bytes => {
            steps.push(editing(Edit::towards(path.to_owned(), None, text)));
        }
        (None, Some(new)) => {
            let original = Original::new(&new.bytes, new.id.mode);
            steps.push(Step::Create { target: target(path), text: new.whole_text(), original });
        }
        (Some(File { text: Some(old), .. }), Some(new @ File { text: Some(text), .. })) => {
            let edit = Edit::towards(path.to_owned(), Some(old.clone()), text);
            let is_exact =
                file::with_text(base, &edit.after()).is_ok_and(|it| it.bytes == new.bytes);
            rest = (!is_exact).then_some("a change of its encoding or line endings");
            steps.extend((!edit.hunks.is_empty()).then(|| editing(edit)));
        }
        (Some(old), Some(new)) if old.bytes != new.bytes => {
            rest = Some("a change to a binary file")
        }
        _ => {}
    }
    (steps, rest)
}
