//! Makes what commands and jobs change on disk part of their turn.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use jiff::Timestamp;
use parking_lot::Mutex;
use tokio::task::spawn_blocking;

use crate::changes::{Cause, Ledger, Origin, RunningCommand};
use crate::config::{ancestry, dirs};
use crate::host::Level;
use crate::log::LogError;
use crate::os::{self, disk, watchdog};
use crate::permissions::Caller;
use crate::tree::classify::GitIgnoreRules;
use crate::tree::snapshot::{Baseline, DiskChange, Snapshot};
use crate::tree::write_journal::{Listeners, WriteJournal, Writer};
use crate::tree::{FileDiff, Node, Store};
use crate::workspace::{Transition, Workspace};

/// How long the watchdog of a process that was just killed may take to end its commands.
const REAPING_TIMEOUT: Duration = Duration::from_secs(3);
const POLL: Duration = Duration::from_millis(20);
/// How long an editor may take to finish writing a file.
const SAVE_TIMEOUT: Duration = Duration::from_millis(500);
/// The ledger holds the text of a file with review marks in memory. Beyond these limits, a closed
/// file gets none, and is undone all the same.
const MAX_MARKED_FILE_BYTES: u64 = 1 << 20;
const MAX_MARKED_BYTES: u64 = 32 << 20;

/// Owns the baselines against which one chat's commands are compared. Commands that run side by
/// side share them, and a change belongs to the latest of those commands.
pub(super) struct ChangeRecorder {
    ledger: Arc<Ledger>,
    /// Held so that the folders stay watched between commands.
    snapshots: Mutex<Vec<Arc<Snapshot>>>,
    recording: Mutex<Option<Recording>>,
}

/// The state that overlapping commands share, from the start of the first until none is running.
struct Recording {
    baselines: Vec<Baseline>,
    journal: WriteJournal,
    commands: Vec<Recorded>,
    /// The `.git` of each top that had one, which no snapshot covers.
    git_folders: Vec<PathBuf>,
}

struct Recorded {
    id: u64,
    caller: Caller,
    is_job: bool,
}

/// One command that is being recorded. `end` must follow.
#[derive(Clone)]
pub(super) struct RecordedCommand {
    recorder: Arc<ChangeRecorder>,
    id: u64,
}

impl RecordedCommand {
    /// Records its changes so far. It goes on as a job.
    pub async fn continue_as_job(&self) {
        let id = self.id;
        self.recorder
            .record_then(move |commands| {
                commands.iter_mut().for_each(|command| command.is_job |= command.id == id)
            })
            .await;
    }

    pub async fn end(&self) {
        let id = self.id;
        self.recorder
            .record_then(move |commands| commands.retain(|command| command.id != id))
            .await;
    }
}

impl ChangeRecorder {
    pub fn new(ledger: Arc<Ledger>) -> Arc<Self> {
        Arc::new(Self { ledger, snapshots: Mutex::default(), recording: Mutex::default() })
    }

    /// Lists a repository's files ahead of the first command. Any other folder may be as large as
    /// a home folder, so it waits until a command needs it.
    pub async fn prepare(&self, caller: &Caller) {
        let (snapshots, sandbox) = (self.snapshots_for(caller), caller.rules().sandbox.clone());
        let prepare = move || {
            for snapshot in snapshots.iter().filter(|it| it.top().join(".git").exists()) {
                snapshot.prepare(sandbox.as_ref()).or_log("cannot take a first snapshot");
            }
        };
        spawn_blocking(prepare).await.or_log("cannot take a first snapshot");
    }

    /// Fails if the command's changes would be unknown.
    pub async fn begin(self: &Arc<Self>, caller: &Caller, is_job: bool) -> Result<RecordedCommand> {
        let command = Recorded { id: fastrand::u64(..), caller: caller.clone(), is_job };
        let (recorder, id) = (self.clone(), command.id);
        spawn_blocking(move || recorder.add(command)).await??;
        let recorded = RecordedCommand { recorder: self.clone(), id };
        // After a crash, only the stored checkpoint tells that this turn changed anything.
        if let Err(error) = self.ledger.ensure_stored(&caller.chat_id) {
            recorded.end().await;
            return Err(error);
        }
        Ok(recorded)
    }

    /// Tells the user, now and at `/undo`, that a command runs although `begin` has failed.
    pub fn go_without(&self, caller: &Caller, error: &anyhow::Error) {
        caller.notice(Level::Warning, format!("`/undo` cannot take this command back: {error:#}"));
        self.ledger.add_gap(&caller.chat_id, &caller.turn_id, gap_description(error));
    }

    /// Records what the running jobs have changed so far.
    pub async fn catch_up(self: &Arc<Self>) {
        let has_only_jobs = |recording: &Recording| recording.commands.iter().all(|it| it.is_job);
        if self.recording.try_lock().is_none_or(|it| it.as_ref().is_some_and(has_only_jobs)) {
            self.record_then(|_| {}).await;
        }
    }

    /// Records the changes of a command that an earlier process left running.
    pub async fn recover(self: &Arc<Self>, caller: &Caller, command: RunningCommand) {
        let deadline = Instant::now() + REAPING_TIMEOUT;
        while watchdog::end_of(&command.process).is_none() && Instant::now() < deadline {
            tokio::time::sleep(POLL).await;
        }
        let (ledger, caller) = (self.ledger.clone(), caller.clone());
        let recover = move || {
            let RunningCommand { origin, process, checkpoints, is_job } = command;
            let folder = work_folder(&caller);
            let found = || {
                let ended = watchdog::end_of(&process).filter(|_| !checkpoints.is_empty());
                let ended = ended.context("bufmate ended while one ran")?;
                let baselines = checkpoints.iter().map(|it| Baseline::recover(it, &folder));
                let mut recording = Recording::new(&caller)?;
                recording.baselines = baselines.collect::<Result<_>>()?;
                let is_later = |change: &DiskChange| is_later(change, ended, is_job);
                let changes = recording.changes(&ledger, &caller, &origin, is_later);
                anyhow::Ok((changes, recording.journal))
            };
            let found = found().inspect_err(|error| {
                ledger.add_gap(&caller.chat_id, &origin.turn_id, gap_description(error))
            });
            let (changes, journal) = found.ok().unzip();
            if ledger.record_commands(&caller.chat_id, &changes.unwrap_or_default(), None) {
                journal.into_iter().for_each(WriteJournal::close);
                _ = std::fs::remove_dir_all(folder);
            }
        };
        spawn_blocking(recover).await.or_log("cannot record an interrupted command");
    }

    fn snapshots_for(&self, caller: &Caller) -> Vec<Arc<Snapshot>> {
        let roots = caller.workspace().roots();
        let mut tops: Vec<&Path> = roots.iter().map(|root| ancestry::top(root)).collect();
        tops.sort();
        tops.dedup_by(|inner, outer| inner.starts_with(outer));
        let snapshots: Vec<_> = tops.into_iter().map(Snapshot::of).collect();
        self.snapshots.lock().clone_from(&snapshots);
        snapshots
    }

    fn add(&self, command: Recorded) -> Result<()> {
        let (caller, mut slot) = (command.caller.clone(), self.recording.lock());
        // Saves that the editor reported earlier must not reach the new journal.
        caller.workspace().documents.catch_up();
        let changes = slot.as_mut().map(|it| it.latest_changes(&self.ledger)).unwrap_or_default();
        let recording = match &mut *slot {
            Some(recording) => recording,
            none => none.insert(Recording::new(&caller)?),
        };
        let added = self.snapshots_for(&caller).into_iter().try_for_each(|snapshot| {
            if recording.baselines.iter().all(|known| known.top() != snapshot.top()) {
                recording
                    .git_folders
                    .extend(Some(snapshot.top().join(".git")).filter(|it| it.exists()));
                recording
                    .baselines
                    .push(Baseline::start(snapshot, caller.rules().sandbox.as_ref())?);
            }
            Ok(())
        });
        recording.commands.extend(added.is_ok().then_some(command));
        self.store(&mut slot, &caller, &changes);
        added
    }

    async fn record_then(
        self: &Arc<Self>,
        update: impl FnOnce(&mut Vec<Recorded>) + Send + 'static,
    ) {
        let recorder = self.clone();
        let record = move || {
            let mut slot = recorder.recording.lock();
            let Some(recording) = slot.as_mut() else { return };
            let Some(caller) = recording.owner().map(|command| command.caller.clone()) else {
                return;
            };
            // bufmate is ending, and may have killed git. The next process will find the changes.
            if watchdog::end_of(os::process_mark()).is_some() {
                return;
            }
            let changes = recording.latest_changes(&recorder.ledger);
            update(&mut recording.commands);
            recorder.store(&mut slot, &caller, &changes);
        };
        spawn_blocking(record).await.or_log("cannot record a command's changes");
    }

    /// Records `changes`, and in the same write from where the next process would have to go on.
    fn store(&self, slot: &mut Option<Recording>, caller: &Caller, changes: &[CommandChange]) {
        let folder = work_folder(caller);
        let running = slot.as_ref().and_then(|recording| {
            let Recorded { caller, is_job, .. } = recording.owner()?;
            let checkpoints = recording.baselines.iter().map(|it| it.checkpoint(&folder));
            let checkpoints = checkpoints.collect::<Result<_>>().or_log("cannot keep a snapshot");
            Some(RunningCommand {
                origin: Origin::new(caller, Cause::Command),
                process: os::process_mark().to_owned(),
                checkpoints: checkpoints.unwrap_or_default(),
                is_job: *is_job,
            })
        });
        let in_use: Vec<String> =
            running.iter().flat_map(|it| &it.checkpoints).map(|it| it.file_name.clone()).collect();
        let is_over = running.is_none();
        // Until the ledger has stored the changes, their content is only in this folder.
        if self.ledger.record_commands(&caller.chat_id, changes, running) {
            let files = folder.read_dir().into_iter().flatten().flatten();
            for file in files.filter(|file| in_use.iter().all(|name| file.file_name() != **name)) {
                std::fs::remove_file(file.path()).or_log("cannot remove a recorded file");
            }
        } else {
            watchdog::note_end_at_exit();
        }
        if let Some(recording) = slot.take_if(|_| is_over) {
            recording.journal.close();
        }
    }
}

type CommandChange = (Origin, PathBuf, Transition);

impl Recording {
    fn new(caller: &Caller) -> Result<Self> {
        dirs::create_private(&work_folder(caller))
            .context("bufmate's state folder cannot be written")?;
        let journal = WriteJournal::open(&caller.chat_id)?;
        Ok(Self { baselines: Vec::new(), journal, commands: Vec::new(), git_folders: Vec::new() })
    }

    /// The command that gets the changes: the latest in the foreground, or else the latest job.
    fn owner(&self) -> Option<&Recorded> {
        self.commands.iter().max_by_key(|command| !command.is_job)
    }

    fn latest_changes(&mut self, ledger: &Ledger) -> Vec<CommandChange> {
        let Some(caller) = self.owner().map(|command| command.caller.clone()) else {
            return Vec::new();
        };
        self.changes(ledger, &caller, &Origin::new(&caller, Cause::Command), |_| false)
    }

    /// What has changed since the baselines, without the work of others. What cannot be told from
    /// theirs becomes a gap of the turn, because a revert must never take their work out.
    fn changes(
        &mut self,
        ledger: &Ledger,
        caller: &Caller,
        origin: &Origin,
        is_later: impl Fn(&DiskChange) -> bool,
    ) -> Vec<CommandChange> {
        let (rules, store) = (caller.rules(), Store::at(work_folder(caller)));
        let workspace = &rules.workspace;
        let add_gap = |what: String| ledger.add_gap(&caller.chat_id, &origin.turn_id, what);
        let mut found = Vec::new();
        for baseline in &mut self.baselines {
            match baseline.advance(rules.sandbox.as_ref(), &store) {
                Ok(changes) => found.extend(changes),
                Err(error) => add_gap(gap_description(&error)),
            }
        }
        let touched = found.extract_if(.., |change| change.diff.before == change.diff.after);
        let old_times: Vec<_> =
            touched.filter_map(|it| Some((it.diff.path, it.modified_before?))).collect();
        if !old_times.is_empty() {
            ledger.note_old_times(&caller.chat_id, &origin.turn_id, old_times);
        }
        for folder in self.git_folders.extract_if(.., |folder| !folder.exists()) {
            add_gap(format!("the repository's {}", workspace.display(&folder)));
        }
        let_saves_finish(&found, workspace);
        self.journal.catch_up();

        let [mut only_saved, mut saved, mut shared, mut later] = [const { Vec::new() }; 4];
        found.retain_mut(|change| {
            let is_later = is_later(change);
            let FileDiff { path, before, after } = &mut change.diff;
            let was_saved = self.journal.was_saved(path) && path.to_str().is_some();
            match self.journal.apply_to(path, before.clone()) {
                _ if workspace.documents.is_editors_temporary(path) => {}
                Ok(theirs) if theirs != *before && is_same_file(&theirs, after) => {
                    only_saved.extend(was_saved.then(|| path.clone()));
                }
                _ if is_later => later.push(path.clone()),
                // The snapshot has caught the editor in the middle of writing.
                Ok(_)
                    if was_saved
                        && Node::read(path).is_ok_and(|now| !is_same_file(&now, after)) =>
                {
                    saved.push(path.clone())
                }
                Ok(theirs) => {
                    *before = theirs;
                    return true;
                }
                Err(Writer::Editor { .. }) => saved.push(path.clone()),
                Err(Writer::Bufmate) => shared.push(path.clone()),
            }
            false
        });
        if !only_saved.is_empty() {
            ledger.add_saved_during_command(&caller.chat_id, &origin.turn_id, only_saved);
        }
        let reasons = [
            (saved, "you saved while it ran"),
            (shared, "an edit or another chat changed while it ran"),
            (later, "changed after bufmate ended"),
        ];
        for (paths, why) in reasons.into_iter().filter(|(paths, _)| !paths.is_empty()) {
            add_gap(format!(
                "anything that a command did to {}, which {why}",
                workspace.display_all(&paths)
            ));
        }
        if !found.is_empty() {
            let listeners = Listeners::other_than(&caller.chat_id);
            found.iter().for_each(|change| listeners.announce(Writer::Bufmate, &change.diff));
        }
        transitions(found, caller, origin)
    }
}

/// A change beneath unsaved text may be a save that is under way, which the journal must hear of.
fn let_saves_finish(found: &[DiskChange], workspace: &Workspace) {
    let is_unsettled = |change: &&DiskChange| workspace.documents.may_be_saving(&change.diff.path);
    let deadline = Instant::now() + SAVE_TIMEOUT;
    let mut unsettled = Vec::from_iter(found.iter().filter(is_unsettled));
    while !unsettled.is_empty() && Instant::now() < deadline {
        std::thread::sleep(POLL);
        unsettled.retain(is_unsettled);
    }
}

fn transitions(found: Vec<DiskChange>, caller: &Caller, origin: &Origin) -> Vec<CommandChange> {
    let workspace = caller.workspace();
    let (mut rules, mut room) = (GitIgnoreRules::on_disk(&workspace.roots()), MAX_MARKED_BYTES);
    let describe = |DiskChange { diff, modified_before, moved_from, is_tracked, .. }| {
        let FileDiff { path, before, after } = diff;
        let nodes = || [&before, &after].into_iter().flatten();
        let is_generated = !is_tracked
            && (path.iter().any(|name| name == ".git")
                || rules.ignores(&path, nodes().all(Node::is_folder))
                || nodes().any(Node::is_compiled));
        let size = nodes().map(Node::size).max().unwrap_or_default();
        let gets_marks =
            !is_generated && size <= MAX_MARKED_FILE_BYTES.min(room) && path.to_str().is_some();
        room -= if gets_marks { size } else { 0 };
        let change =
            Transition { is_generated, modified_before, ..Transition::of_nodes(before, after) };
        let is_followed =
            (gets_marks || workspace.documents.is_open(&path)) && !change.only_changes_mode();
        let as_text = is_followed.then(|| change.with_texts().map(|it| it.into_owned())).flatten();
        let cause = moved_from.map_or(Cause::Command, |from| Cause::Move { from, reviewed: true });
        (Origin { cause, ..origin.clone() }, path, as_text.unwrap_or(change))
    };
    found.into_iter().map(describe).collect()
}

/// A file that is too large to copy can only be compared by its size.
fn is_same_file(a: &Option<Node>, b: &Option<Node>) -> bool {
    a == b || a.iter().zip(b).any(|(a, b)| b.is_unstored() && a.size() == b.size())
}

/// Whether the change came after the commands had `ended`. A deletion has only its folder's time,
/// which any other change there renews, so that counts only for a job, which is mostly idle.
fn is_later(change: &DiskChange, ended: Timestamp, is_job: bool) -> bool {
    let of_folder =
        || change.diff.path.ancestors().find_map(disk::own_stamp).map(|it| it.changed_at());
    change.changed_at.or_else(|| of_folder().filter(|_| is_job)) > Some(ended)
}

/// Holds the links to the backup files, and the content of changes on their way to the ledger.
fn work_folder(caller: &Caller) -> PathBuf {
    dirs::chat_files(&caller.chat_id).join("command")
}

fn gap_description(error: &anyhow::Error) -> String {
    format!("whatever commands changed, because {error:#}")
}
