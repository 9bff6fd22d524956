//! Runs commands in a draft: behind a private layer that shows the draft and the unsaved buffers.

mod checkout;
mod classifier;
mod command_run;

mod effects;
mod git_state;
mod layer;
mod postpone;
mod project_writes;
mod relocated;
mod run_record;
mod snapshot;

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use anyhow::{Context, Result};
use parking_lot::Mutex;
use tokio::task::spawn_blocking;
use tokio_util::sync::CancellationToken;

pub use command_run::CommandRun;
pub use effects::limit_of_overlay;
use git_state::GitState;
use layer::Layer;
pub use postpone::postponed_note;
pub use project_writes::ProjectWrites;
use run_record::CheckStart;
pub use run_record::{DraftCommand, RunEnd};
pub use snapshot::SourceChanges;

use super::accepted_tree::{self, TreeReader};
use super::checks;
use super::state::{Draft, Postponed};

use crate::host::Level;
use crate::log::LogError;
use crate::permissions::{Caller, Rules};
use crate::sandbox::WorkingCopyKind;

const FIRST_PROGRESS: Duration = Duration::from_secs(3);
const JOB_STOP_TIMEOUT: Duration = Duration::from_secs(5);
const JOB_STOP_POLL: Duration = Duration::from_millis(10);
/// The most build output that a draft keeps between turns.
const MAX_OUTPUT_BYTES: u64 = 8 << 30;

/// Owns a chat's private layer. That is only a cache: it goes with the draft, the chat or the process.
pub struct WorkingCopy {
    pub draft: Arc<Draft>,
    pub trees: TreeReader,
    current: tokio::sync::Mutex<Option<Current>>,
}

#[derive(Clone)]
struct Current {
    layer: Arc<Mutex<Layer>>,
    /// The folders that it covers, whether its commands share a loopback, and its kind.
    made_for: (Vec<PathBuf>, bool, Option<WorkingCopyKind>),
    stop_jobs: CancellationToken,
}

impl WorkingCopy {
    pub fn new(draft: Arc<Draft>) -> Self {
        Self { draft, trees: TreeReader::default(), current: Default::default() }
    }
    /// Sets the private layer and its watches up ahead of the first command.
    pub async fn prepare(&self, caller: &Caller) -> Result<()> {
        self.current(caller).await.map(drop)
    }

    /// Prepares the private layer for a command, and returns the run with notes for the model.
    pub async fn enter(
        &self,
        caller: &Caller,
        command_info: DraftCommand,
    ) -> Result<(Arc<CommandRun>, Vec<String>)> {
        let (Current { layer, stop_jobs, .. }, rules) =
            (self.current(caller).await?, caller.rules());
        let line = command_info.line_from_root(&rules.workspace);
        let is_configured = checks::configured(&rules).contains(&line);
        let check =
            match command_info.has_check || is_configured || command_info.own_check.is_some() {
                true => Some(CheckStart {
                    at: jiff::Timestamp::now(),
                    tree: self.trees.read_for_check(&self.draft, &rules).await?,
                    is_configured,
                }),
                false => None,
            };
        let begin = move || {
            let sandbox = rules.sandbox.as_ref().context("there is no sandbox")?;
            CommandRun::begin(
                layer,
                stop_jobs,
                (rules.workspace.clone(), sandbox),
                command_info,
                check,
            )
        };
        let (draft_run, notes) = spawn_blocking(begin).await?.context("The command did not run")?;
        Ok((Arc::new(draft_run), notes))
    }

    /// The installs that the draft has had, if their packages have been lost since, as in a restart.
    pub async fn lost_installs(&self, root: &Path) -> Option<Postponed> {
        let installs = Postponed::all_installs(&self.draft.log().postponed, root)?;
        let layer = self.current.lock().await.as_ref().map(|current| current.layer.clone());
        let has_packages =
            spawn_blocking(move || layer.is_some_and(|it| effects::has_packages(&it.lock())));
        (!has_packages.await.ok()?).then_some(installs)
    }

    /// While jobs run in the draft, takes in their changes and shows them everyone else's.
    pub async fn catch_up(&self, caller: &Caller) -> Result<Vec<String>> {
        let Some(Current { layer, .. }) = self.current.lock().await.clone() else {
            return Ok(Vec::new());
        };
        let workspace = caller.workspace();
        let work = move || {
            let layer = &mut layer.lock();
            let kept_mounted = layer.mount.upgrade();
            let notes = command_run::take_in_jobs(layer, &workspace)?;
            kept_mounted
                .as_ref()
                .map(|_| layer.check_out(&Default::default()))
                .transpose()
                .map(|_| notes)
        };
        spawn_blocking(work).await?
    }

    /// Returns once the jobs in the draft have ended, and their last changes are in it.
    pub async fn stop_jobs(&self) {
        let layer = {
            let mut slot = self.current.lock().await;
            let Some(current) = slot.as_mut() else { return };
            std::mem::take(&mut current.stop_jobs).cancel();
            current.layer.clone()
        };
        let is_mounted = || layer.try_lock().is_none_or(|layer| layer.mount.strong_count() > 0);
        let unmounted = async {
            while is_mounted() {
                tokio::time::sleep(JOB_STOP_POLL).await;
            }
        };
        tokio::time::timeout(JOB_STOP_TIMEOUT, unmounted).await.or_log("a job did not stop");
    }

    /// Drops the build output if it has grown too large.
    pub async fn limit_output(&self, caller: &Caller) -> Result<()> {
        let Some(Current { layer, .. }) = self.current.lock().await.clone() else { return Ok(()) };
        let workspace = caller.workspace();
        let work = move || {
            let (layer, mut bytes) = (&mut layer.lock(), 0);
            let mut is_past_limit = |_: &_, file: &std::fs::Metadata| {
                bytes += file.len();
                bytes > MAX_OUTPUT_BYTES
            };
            let private = layer.private.clone();
            if layer.mount.strong_count() > 0
                || layer.git.has_stash()
                || layer.is_ahead_of_draft
                || !private.folders().any(|folder| private.any_file(folder, &mut is_past_limit))
            {
                return Ok(());
            }
            let note =
                command_run::dropped_note(&layer.start_again()?, "it grew past 8 GiB", &workspace);
            layer.publish();
            layer.draft.update_log(|log| log.notes.push(note))
        };
        spawn_blocking(work).await?
    }

    /// Stops the jobs that run in the draft, and removes its build output.
    pub async fn end(&self) {
        if let Some(current) = self.current.lock().await.take() {
            current.end().await;
        }
    }

    async fn current(&self, caller: &Caller) -> Result<Current> {
        let (rules, mut slot) = (caller.rules(), self.current.lock().await);
        let sandbox = rules.sandbox.as_ref().context("there is no sandbox")?;
        sandbox.share_loopback().await;
        let made_for =
            (sandbox.coverable(), sandbox.loopback().is_some(), sandbox.working_copy().ok());
        if let Some(outgrown) = slot.take_if(|current| current.made_for != made_for) {
            outgrown.end().await;
            let note = self.draft.take_back_stashes(&rules.workspace)?;
            note.inspect(|note| caller.notice(Level::Warning, note));
        }
        if let Some(current) = &*slot {
            return Ok(current.clone());
        }
        let copied = Arc::new(AtomicU64::new(0));
        let making = new_layer(self.draft.clone(), rules.clone(), copied.clone());
        let layer = tokio::select! {
            layer = making => Arc::new(Mutex::new(layer?)),
            never = show_progress(caller, &copied) => never,
        };
        Ok(slot.insert(Current { layer, made_for, stop_jobs: CancellationToken::new() }).clone())
    }
}

/// Never returns.
async fn show_progress<T>(caller: &Caller, copied: &AtomicU64) -> T {
    let mut pause = FIRST_PROGRESS;
    loop {
        tokio::time::sleep(pause).await;
        pause *= 3;
        if let megabytes @ 1.. = copied.load(Ordering::Relaxed) >> 20 {
            caller.notice(Level::Info, format!("Copying the project for the draft: {megabytes} MiB so far. Later drafts reuse the copy."));
        }
    }
}

impl Current {
    async fn end(self) {
        let remove = move || {
            let mut layer = self.layer.lock();
            layer.has_ended = true;
            self.stop_jobs.cancel();
            layer.draft.set_command_output(None);
        };
        spawn_blocking(remove).await.or_log("cannot end an overlay");
    }
}

async fn new_layer(draft: Arc<Draft>, rules: Arc<Rules>, copied: Arc<AtomicU64>) -> Result<Layer> {
    let sandbox = rules.sandbox.clone().context("there is no sandbox")?;
    let making = spawn_blocking(move || sandbox.new_layer(copied).map(|layer| (layer, sandbox)));
    let (roots, tracked) = (rules.workspace.roots(), accepted_tree::tracked_files(&rules).await);
    let (private, sandbox) = making.await??;
    let build = move || {
        let git_folders = sandbox.git_folders().to_vec();
        let watched =
            private.folders().filter(|folder| !git_folders.iter().any(|git| git == folder));
        Ok(Layer {
            draft,
            project_writes: ProjectWrites::new(watched),
            private: Arc::new(private),
            roots,
            sandbox,
            tracked,
            mount: Default::default(),
            shown: Default::default(),
            generation: 0,
            runs_begun: 0,

            shown_at: Default::default(),
            draft_revision: None,
            open_texts: Default::default(),
            caches: Default::default(),
            oversized: Default::default(),
            hidden_folders: Default::default(),
            is_ahead_of_draft: false,
            has_ended: false,
            touched: Default::default(),
            git: GitState::of(&git_folders),
            temporary_files_of_checks: Default::default(),
        })
    };
    spawn_blocking(build).await?
}
