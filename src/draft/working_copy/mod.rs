//! Runs commands in a draft: behind an overlay that shows the draft and the unsaved buffers.

mod activity;
mod effects;
mod gathering;
mod layer;
mod showing;
mod visit;
pub(super) mod without_overlay;

use std::collections::HashSet;
use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Context, Result};
use parking_lot::Mutex;
use tokio::task::spawn_blocking;
use tokio_util::sync::CancellationToken;

use activity::Activity;
pub use effects::limit_of_overlay;
use layer::{GitState, Layer};
pub use visit::{Departure, Guest, Visit, postponed_note};

use crate::changes::draft_review;
use crate::git;
use crate::log::LogError;
use crate::permissions::{Caller, Rules};
use crate::workspace::draft::outputs::USUAL_OUTPUT;

/// Of a draft's build output, between turns.
const MAX_OUTPUT_BYTES: u64 = 8 << 30;

/// Owns a chat's overlay. That is only a cache: it goes with the draft, the chat or the process.
#[derive(Default)]
pub struct Drafting {
    current: tokio::sync::Mutex<Option<Current>>,
}

#[derive(Clone)]
struct Current {
    layer: Arc<Mutex<Layer>>,
    /// The folders that it covers, and whether its commands share a loopback.
    made_for: (Vec<PathBuf>, bool),
    ended: CancellationToken,
}

impl Drafting {
    /// Sets the overlay and its watches up ahead of the first command.
    pub async fn prepare(&self, caller: &Caller) -> Result<()> {
        self.current(caller).await.map(drop)
    }

    /// Also returns notes for the model.
    pub async fn enter(&self, caller: &Caller, guest: Guest) -> Result<(Arc<Visit>, Vec<String>)> {
        let (Current { layer, ended, .. }, rules) = (self.current(caller).await?, caller.rules());
        let begin = move || {
            let sandbox = rules.sandbox.as_ref().context("there is no sandbox")?;
            Visit::begin(layer, ended, (rules.workspace.clone(), sandbox), guest)
        };
        let (visit, notes) = spawn_blocking(begin).await?.context("The command did not run")?;
        Ok((Arc::new(visit), notes))
    }

    /// While jobs run in the draft, takes in their changes and shows them everyone else's.
    pub async fn catch_up(&self, caller: &Caller) -> Result<Vec<String>> {
        let Some(Current { layer, .. }) = self.current.lock().await.clone() else {
            return Ok(Vec::new());
        };
        let workspace = caller.workspace();
        let work = move || {
            let layer = &mut layer.lock();
            let Some(_kept_mounted) = layer.mount.upgrade() else { return Ok(Vec::new()) };
            let notes = visit::take_in_jobs(layer, &workspace)?;
            layer.show(None).map(|_| notes)
        };
        spawn_blocking(work).await?
    }

    /// Marks the results that ran before a file was removed on disk, which no later look could tell.
    pub async fn notice_removals(&self, caller: &Caller) -> Result<()> {
        let Some(Current { layer, .. }) = self.current.lock().await.clone() else { return Ok(()) };
        let workspace = caller.workspace();
        let work = move || {
            let layer = &mut layer.lock();
            layer.look_beneath();
            let is_gone = |path: &PathBuf| {
                path.symlink_metadata().is_err()
                    && !super::watching::is_editors_temporary(path, &workspace)
            };
            let Some(path) = layer.beneath().sources.into_iter().find(is_gone) else {
                return Ok(());
            };
            let why = draft_review::before_change(&path, &workspace);
            layer.draft.update_log(|log| log.outdate(&why))
        };
        spawn_blocking(work).await?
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
            let overlay = layer.overlay.clone();
            if layer.mount.strong_count() > 0
                || layer.has_stash()
                || !overlay.folders().any(|folder| overlay.any_file(folder, &mut is_past_limit))
            {
                return Ok(());
            }
            let note = visit::dropped_note(&layer.start_again()?, "it grew past 8 GiB", &workspace);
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
        let made_for = (sandbox.coverable(), sandbox.loopback().is_some());
        if let Some(outgrown) = slot.take_if(|current| current.made_for != made_for) {
            outgrown.end().await;
        }
        if let Some(current) = &*slot {
            return Ok(current.clone());
        }
        let layer = Arc::new(Mutex::new(new_layer(rules.clone()).await?));
        outdate_by_disk(caller).await?;
        Ok(slot.insert(Current { layer, made_for, ended: CancellationToken::new() }).clone())
    }
}

impl Current {
    async fn end(self) {
        self.ended.cancel();
        let remove = move || self.layer.lock().draft.set_output(None);
        spawn_blocking(remove).await.or_log("cannot end an overlay");
    }
}

async fn new_layer(rules: Arc<Rules>) -> Result<Layer> {
    let roots = rules.workspace.roots();
    let mut tracked = HashSet::new();
    for root in roots.iter().filter(|root| git::top_folder(root).is_some()) {
        let files = git::tracked_though_ignored(root, rules.sandbox.as_ref(), USUAL_OUTPUT).await;
        for file in files.or_log("cannot ask git what it tracks").unwrap_or_default() {
            tracked.extend(file.ancestors().map(PathBuf::from));
        }
    }
    let build = move || {
        let sandbox = rules.sandbox.as_ref().context("there is no sandbox")?;
        let overlay = Arc::new(sandbox.new_overlay()?);
        let git_folders = sandbox.git_folders().to_vec();
        let watched =
            overlay.folders().filter(|folder| !git_folders.iter().any(|git| git == folder));
        Ok(Layer {
            draft: rules.workspace.draft().context("there is no draft")?.clone(),
            activity: Activity::new(watched),
            overlay,
            roots,
            sandbox: sandbox.clone(),
            tracked,
            mount: Default::default(),
            shown: Default::default(),
            generation: 0,
            shown_at: Default::default(),
            open_texts: Default::default(),
            outputs: Default::default(),
            touched: Default::default(),
            git: GitState::of(&git_folders),
        })
    };
    spawn_blocking(build).await?
}

/// Nothing has watched the project since the runs of an earlier overlay.
async fn outdate_by_disk(caller: &Caller) -> Result<()> {
    let (draft, saved) = (caller.permissions.draft(), draft_review::saved_since_runs(caller).await);
    match (!saved.is_empty()).then(|| draft.changed_since_runs(saved)).flatten() {
        Some(path) => draft.update_log(|log| {
            log.outdate(&draft_review::before_change(&path, &caller.workspace()))
        }),
        None => Ok(()),
    }
}
