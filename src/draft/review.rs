//! A draft as the user is asked about it: what would land, and what was run.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use anyhow::Result;
use parking_lot::Mutex;

use super::checks::{self, Check, MAX_COMMAND_BYTES};
use super::state::{Draft, Entry, MadeBy, Postponed};
use super::test_changes;
use crate::changes::Ledger;
use crate::changes::apply::proposal;
use crate::changes::apply::step::{MAX_SHOWN_BYTES, Step};
use crate::config::Mode;
use crate::host::approvals::Answer;
use crate::host::{
    Approval, ApprovalKind, Choice, DRAFT_TOOL, Decision, FileChange, FileOperation,
};
use crate::os::disk;
use crate::permissions::Caller;
use crate::policy::{Action, Question, Target};
use crate::text::display::{counted, escape, fenced, head_and_tail, one_line};
use crate::text::endings::have_other_endings;
use crate::text::{diff, edits};
use crate::tree::{FileDiff, Node, merge_file};
use crate::workspace::{DiskState, Edit, Move, Workspace};

const MAX_LEFT_OUT_BYTES: usize = 4000;
const NOTES_OF_A_KIND: usize = 5;
const GENERATED_LISTED: usize = 30;

/// The draft at one moment.
pub struct Review {
    /// All that accepting would change.
    pub(super) changes: Vec<(PathBuf, Entry)>,
    /// The changes that are shown one by one. A folder that comes or goes with its files has none.
    parts: Vec<Part>,
    /// The changes that builds made, which are shown as one.
    generated: Vec<(PathBuf, Entry)>,
    /// The files that a rule does not let bufmate change.
    pub(super) denied: Vec<PathBuf>,
    /// The permission question with the highest risk among these files.
    question: Option<Question>,
    /// Notes on modes, encodings and line endings, which a diff does not make plain.
    form_notes: Vec<String>,
    /// Notes on the tests that it deletes or changes.
    test_notes: Vec<String>,
    /// How often the user had edited the draft by hand.
    hand_edits: u64,
    /// The answer that `leave_out` last carried out, and its note for the model.
    left_out: Mutex<Option<(Answer, String)>>,
}

/// One step, and the draft's file that it belongs to.
struct Part {
    path: PathBuf,
    entry: Entry,
    step: Step,
}

impl Review {
    /// `caller` is outside the draft.
    pub fn new(ledger: &Ledger, draft: &Draft, caller: &Caller) -> Self {
        let changes = draft.changes();
        let moved: HashSet<&PathBuf> = changes.iter().flat_map(|(_, it)| &it.moved_from).collect();
        let (mut parts, mut generated, mut denied, mut questions) =
            (Vec::new(), Vec::new(), Vec::new(), Vec::new());
        let (judge, parents) = (&caller.using("Write"), parents(&changes));
        ledger.refresh();
        for (path, entry) in changes.iter().filter(|(path, _)| !moved.contains(path)) {
            if is_implied_folder(path, entry, &parents) {
                continue;
            }
            let is_generated = entry.made_by == MadeBy::Build && entry.moved_from.is_none();
            let steps = if is_generated { Vec::new() } else { steps(path, entry) };
            let write = Action::Write { target: target(path), overwrites: false };
            let asked = steps.iter().map(|step| step.question(ledger, judge));
            match asked.chain([judge.question_for(&write)]).collect::<Result<Vec<_>>>() {
                Ok(asked) => questions.extend(asked.into_iter().flatten()),
                // In plan mode accepting is refused with a reason of its own.
                Err(_) if caller.rules().policy.mode == Mode::Plan => {}
                Err(_) => denied.push(path.clone()),
            }
            generated.extend(is_generated.then(|| (path.clone(), entry.clone())));
            parts.extend(steps.into_iter().map(|step| Part {
                path: path.clone(),
                entry: entry.clone(),
                step,
            }));
        }
        let question = Question::for_all(questions);
        let workspace = caller.workspace();
        let mut form_notes =
            Vec::from_iter(parts.iter().flat_map(|part| not_in_diff(part, &workspace)));
        form_notes.dedup();
        if form_notes.len() > NOTES_OF_A_KIND {
            let more = counted(form_notes.len() - NOTES_OF_A_KIND, "more file");
            form_notes.splice(
                NOTES_OF_A_KIND..,
                [format!("{more} get a new mode, encoding or line endings too.")],
            );
        }
        let test_notes = test_changes::notes(&changes, &workspace);
        Self {
            changes,
            parts,
            generated,
            denied,
            question,
            form_notes,
            test_notes,
            hand_edits: draft.log().hand_edits,
            left_out: Mutex::default(),
        }
    }

    /// Whether the user has edited the draft by hand since this was made.
    pub fn lacks_hand_edits(&self, draft: &Draft) -> bool {
        draft.log().hand_edits != self.hand_edits
    }

    pub fn has_changes(&self) -> bool {
        !self.changes.is_empty()
    }

    pub(super) fn into_changes(self) -> Vec<(PathBuf, Entry)> {
        self.changes
    }

    /// The paths that the user is shown, with those that builds made last.
    pub(super) fn shown_paths(&self) -> Vec<PathBuf> {
        let own = self.parts.iter().map(|part| &part.path);
        let mut paths =
            Vec::from_iter(own.chain(self.generated.iter().map(|(path, _)| path)).cloned());
        paths.dedup();
        paths
    }

    pub fn request(&self, draft: &Draft, caller: &Caller, checks: &[Check]) -> Approval {
        let workspace = caller.workspace();
        let files = self.parts.iter().map(|part| part.step.as_file_change(&workspace).with_size());
        let files = files.chain(self.generated_group(&workspace)).collect();
        let question = self.question.as_ref().filter(|question| question.risk > Default::default());
        let reason = match question {
            Some(question) => &question.reason,
            None if draft.log().landing_turn.is_some() => {
                "this is the rest of an accept that was cut short"
            }
            None => "none of this is in the project yet",
        };
        let (root, project) = (workspace.root(), caller.permissions.project());
        let place = if root == project.root() {
            String::new()
        } else {
            format!(" in the worktree {}", project.display(&root))
        };
        let mut request = Approval {
            kind: ApprovalKind::Edit,
            tool: DRAFT_TOOL.to_owned(),
            title: format!("Draft of {}{place}", counted(self.shown_paths().len(), "file")),
            risk: question.map(|question| question.risk).unwrap_or_default(),
            reason: escape(reason).into_owned(),
            choices: vec![
                Choice::new(Decision::Once, "Accept"),
                Choice::new(Decision::Deny, "Discard"),
            ],
            ..Approval::default()
        };
        request.summary = escape(&draft.log().summary).into_owned();
        let mut request = request.with_files(files);
        self.write_remarks(&mut request, draft, caller, checks);
        request
    }

    /// One entry for all generated files, in the form of a new file that lists them.
    fn generated_group(&self, workspace: &Workspace) -> Option<FileChange> {
        let line = |(path, entry): &(PathBuf, Entry)| {
            let verb = match (&entry.base, &entry.now) {
                (None, _) => "create",
                (_, None) => "delete",
                _ => "change",
            };
            format!("{verb} {}\n", workspace.display(path))
        };
        // What the user already has matters more than what is new.
        let (new, existing): (Vec<_>, Vec<_>) =
            self.generated.iter().partition(|(_, it)| it.base.is_none());
        let mut list: String =
            existing.into_iter().chain(new).take(GENERATED_LISTED).map(line).collect();
        if self.generated.len() > GENERATED_LISTED {
            list += &format!("and {} more\n", self.generated.len() - GENERATED_LISTED);
        }
        let name =
            format!("{} that git ignores or a build made", counted(self.generated.len(), "file"));
        (!list.is_empty()).then(|| FileChange {
            path: workspace.root().join(".bufmate/ignored files"),
            name,
            change: FileOperation::Edit,
            new_path: None,
            old_text: Some(String::new()),
            new_text: Some(list),
            added: None,
            removed: None,
        })
    }

    /// Gives `request` its checks and notes, with whatever the user has typed by now.
    pub fn write_remarks(
        &self,
        request: &mut Approval,
        draft: &Draft,
        caller: &Caller,
        checks: &[Check],
    ) {
        let (log, workspace) = (draft.log(), caller.workspace());
        request.results = checks.iter().map(|check| check.result.clone()).collect();
        request.other_commands = checks::other_commands(draft, checks);
        request.can_keep_checks = caller.rules().settings.draft_checks.is_none()
            && checks.iter().all(|check| !check.is_configured)
            && checks.iter().any(|check| check.command.is_some());
        let mut notes = Vec::from_iter(log.unfinished.clone());
        notes.extend(checks.is_empty().then(|| {
            "This draft is not tested: no test, linter or build has run on it.".to_owned()
        }));
        notes.extend(self.test_notes.iter().cloned());
        if !log.stashes.is_empty() {
            notes.push(
                "A `git stash` was not popped, so the draft lands only after `/run git stash pop`."
                    .to_owned(),
            );
        }
        let replaced = self.parts.iter().filter(|part| replaces_typing(part, &workspace));
        let replaced: Vec<PathBuf> = replaced.map(|part| part.path.clone()).collect();
        let about_files = [
            (&draft.discarded_work(), "It takes your uncommitted work out of", "."),
            (&replaced, "It changes text that you have not saved in", "."),
            (&checks::overlapping(draft), "You have changed the same lines of", "."),
            (
                &self.denied,
                "A rule denies the change to",
                ", so the draft cannot land until that is left out.",
            ),
        ];
        for (paths, start, end) in about_files.into_iter().filter(|(paths, ..)| !paths.is_empty()) {
            notes.push(format!("{start} {}{end}", workspace.display_all(paths)));
        }
        notes.extend(self.form_notes.iter().cloned());
        if !log.dropped.is_empty() {
            notes.push(format!(
                "Made by commands and too large to keep, so not part of the draft: {}.",
                log.dropped.join(", ")
            ));
        }
        notes.extend(
            Postponed::joined(log.postponed.clone(), &workspace.root(), |path| {
                draft.source(path).is_ok_and(|it| it.is_some())
            })
            .iter()
            .map(|command| {
                let line = one_line(&command.line, MAX_COMMAND_BYTES);
                format!("`{line}`: {}. After accepting, you can run it for real.", command.why)
            }),
        );
        request.notes = notes.iter().map(|note| escape(note).into_owned()).collect();
    }

    /// Gives the draft back what `leave_out` has taken out of it, unless that could overwrite an edit by hand.
    pub fn put_back(&self, draft: &Draft) -> Result<()> {
        if self.lacks_hand_edits(draft) {
            return Ok(());
        }
        draft.replace(
            self.changes.iter().map(|(path, entry)| (path.clone(), Some(entry.clone()))).collect(),
        )?;
        let note = self.left_out.lock().take().map(|(_, note)| note);
        draft.update_log(|log| log.notes.retain(|other| Some(other) != note.as_ref()))
    }

    /// Takes the hunks and files that the user has left out of the question out of the draft. It can
    /// be called again when they have left out more.
    pub fn leave_out(
        &self,
        ledger: &Ledger,
        draft: &Draft,
        caller: &Caller,
        answer: &Answer,
    ) -> Result<()> {
        let workspace = caller.workspace();
        let (mut entries, mut told) = (Vec::<(PathBuf, Option<Entry>)>::new(), String::new());
        if let Some(group) =
            self.generated_group(&workspace).filter(|_| !answer.keeps(self.parts.len(), 0))
        {
            told += &format!("The changes to {}\n", group.name);
            entries.extend(self.generated.iter().map(|(path, _)| (path.clone(), None)));
        }
        let leaves_out_generated = !entries.is_empty();
        let mut staying: Option<(PathBuf, PathBuf)> = None;
        for (file, Part { path, entry, step }) in self.parts.iter().enumerate() {
            let (mut path, mut entry, title) =
                (path.clone(), entry.clone(), step.title(&workspace));
            match step {
                Step::Move { .. } if answer.keeps(file, 0) => continue,
                Step::Move { from, .. } => {
                    told += &format!("{title}\n");
                    entries.push((path.clone(), None));
                    entries.push((from.real.clone(), Some(Entry { moved_from: None, ..entry })));
                    staying = Some((path, from.real.clone()));
                    continue;
                }
                Step::Put { .. } if answer.keeps_all_of(file) => continue,
                Step::Put { .. } => {
                    told += &format!("{title}\n");
                    entry.now.clone_from(&entry.base);
                }
                Step::Edit { edit, .. } => {
                    let mut edit = edit.clone();
                    let shown =
                        proposal::take_answer(ledger, caller, &mut edit, Some(answer), file);
                    if answer.keeps_all_of(file) {
                        continue;
                    }
                    let may_show = caller.rules().policy.may_show(&path, true);
                    let shown = if may_show { fenced("diff", &shown) } else { String::new() };
                    told += &format!("{title}\n{shown}");
                    entry.now = match edit.hunks.is_empty() {
                        true => entry.base.clone(),
                        false => Some(Node::from_text(&entry.now, &edit.after())?),
                    };
                }
            }
            if let Some((_, from)) = staying.take_if(|(to, _)| *to == path) {
                (path, entry.moved_from) = (from, None);
            }
            entries.push((path, Some(entry)));
        }
        let note = format!(
            "The user took this out of the draft; do not redo it:\n{}",
            head_and_tail(&told, MAX_LEFT_OUT_BYTES)
        );
        if entries.is_empty()
            || self
                .left_out
                .lock()
                .as_ref()
                .is_some_and(|(earlier, _)| earlier.leaves_out_same(answer))
        {
            return Ok(());
        }
        self.keep_hand_edits(&mut entries, draft);

        draft.replace(entries)?;
        self.leave_out_emptied_folders(draft)?;
        draft.update_log(|log| {
            log.seen_failures.clear();
            log.generated_changes += u64::from(leaves_out_generated);
            let earlier = self.left_out.lock().replace((answer.clone(), note.clone()));
            log.notes.retain(|other| earlier.iter().all(|(_, note)| note != other));
            log.notes.push(note);
        })
    }

    /// Merges what the user has edited by hand since this review was made into the shortened entries.
    fn keep_hand_edits(&self, entries: &mut [(PathBuf, Option<Entry>)], draft: &Draft) {
        if !self.lacks_hand_edits(draft) {
            return;
        }
        for (path, entry) in
            entries.iter_mut().filter_map(|(path, entry)| Some((&*path, entry.as_mut()?)))
        {
            let reviewed = self.changes.iter().find(|(known, _)| known == path);
            if let Some(((_, reviewed), edited)) = reviewed.zip(draft.entry(path)) {
                entry.now = merge_file(&reviewed.now, &entry.now, &edited.now).version;
            }
        }
    }

    /// A folder that was not shown, because it came or went with its files, follows those.
    fn leave_out_emptied_folders(&self, draft: &Draft) -> Result<()> {
        let parents_before = parents(&self.changes);
        let is_implied =
            |(path, entry): &(PathBuf, Entry)| is_implied_folder(path, entry, &parents_before);
        let (implied, rest): (Vec<_>, Vec<_>) = draft.changes().into_iter().partition(is_implied);
        let parents_now = parents(&rest);
        let emptied = implied.into_iter().filter(|(path, _)| !parents_now.contains(path.as_path()));
        draft.replace(emptied.map(|(path, _)| (path, None)).collect())
    }
}

fn parents(changes: &[(PathBuf, Entry)]) -> HashSet<&Path> {
    changes.iter().flat_map(|(path, _)| path.ancestors().skip(1)).collect()
}

fn is_implied_folder(path: &Path, entry: &Entry, parents: &HashSet<&Path>) -> bool {
    entry.is_about_folder()
        && (entry.base.is_none() || entry.now.is_none())
        && parents.contains(path)
}

/// Whether this edit overwrites unsaved typing.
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
    Target { named: path.to_owned(), real: path.to_owned() }
}

/// Notes on the changes to a file that its diff does not make plain.
fn not_in_diff(Part { path, entry, step }: &Part, workspace: &Workspace) -> Vec<String> {
    let name = workspace.display(path);
    let [old_mode, mode] =
        [&entry.base, &entry.now].map(|it| it.as_ref().filter(|it| it.is_file())?.mode());
    // Any other mode of a new file comes from the umask.
    let is_notable =
        |mode: &u32| old_mode.map_or(mode & 0o100 != 0 || mode & 0o044 == 0, |old| old != *mode);
    let mut notes =
        Vec::from_iter(mode.filter(is_notable).map(|mode| format!("{name} gets mode {mode:o}.")));
    if let Step::Edit { edit, .. } = step
        && let Some(old) = &edit.base
    {
        let new = edit.after();
        if have_other_endings(old, &new) {
            notes.push(format!("{name} gets other line endings."));
        }
        let is_kept =
            |same: Node| entry.now.as_ref().is_some_and(|now| now.has_same_content(&same));
        if !Node::from_text(&entry.base, &new).is_ok_and(is_kept) {
            notes.push(format!("{name} gets another encoding."));
        }
    }
    notes
}

/// How an entry is shown and judged. Text is an edit, of which single hunks can be left out.
fn steps(path: &Path, Entry { base, now, moved_from, .. }: &Entry) -> Vec<Step> {
    let mut steps = Vec::from_iter(moved_from.as_ref().map(|from| Step::Move {
        from: target(from),
        to: target(path),
        files: vec![Move { from: from.clone(), to: path.to_owned() }],
        folders: Vec::new(),
    }));
    if base == now {
        return steps;
    }
    let diff = FileDiff { path: path.into(), before: base.clone(), after: now.clone() };
    let text =
        |node: &Node| (node.size() <= MAX_SHOWN_BYTES as u64).then(|| node.text().ok()?)?;
    let texts =
        || Some((base.as_ref().map_or(Some(None), |it| text(it).map(Some))?, text(now.as_ref()?)?));
    steps.push(match texts().filter(|_| diff.only_new_mode().is_none()) {
        Some((old, new)) => {
            let hunks = diff::lines(old.as_deref().unwrap_or_default(), &new);
            let edit = Edit { path: path.into(), base: old.map(Into::into), hunks };
            Step::Edit { edit, action: Action::Write { target: target(path), overwrites: false } }
        }
        None => Step::put(diff.into()),
    });
    steps
}
