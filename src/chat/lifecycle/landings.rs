//! Lets the drafts of a project land one at a time, and tells the others when one has.

use tokio::sync::{Mutex, MutexGuard, watch};

#[derive(Default)]
pub struct Landings {
    in_progress: Mutex<()>,
    ended: watch::Sender<()>,
}

/// While it is held, no other draft lands.
pub struct Landing<'a> {
    _lock: MutexGuard<'a, ()>,
    ended: &'a watch::Sender<()>,
}

impl Landings {
    /// The receiver is marked as changed whenever a draft has landed, whole or in part.
    pub fn subscribe(&self) -> watch::Receiver<()> {
        self.ended.subscribe()
    }

    /// Waits for any other landing. `None` if one has ended that `seen` has not seen.
    pub async fn begin(&self, seen: Option<&watch::Receiver<()>>) -> Option<Landing<'_>> {
        let lock = self.in_progress.lock().await;
        let is_overtaken = seen.is_some_and(|seen| seen.has_changed().unwrap_or_default());
        (!is_overtaken).then(|| Landing { _lock: lock, ended: &self.ended })
    }

    /// Waits for any landing, and returns whether one has ended that `seen` has not seen.
    pub async fn has_overtaken(&self, seen: &watch::Receiver<()>) -> bool {
        drop(self.in_progress.lock().await);
        seen.has_changed().unwrap_or_default()
    }

    /// For a change that took a landed draft out, or put it back.
    pub fn note_revert(&self) {
        self.ended.send_replace(());
    }
}

impl Drop for Landing<'_> {
    fn drop(&mut self) {
        self.ended.send_replace(());
    }
}
