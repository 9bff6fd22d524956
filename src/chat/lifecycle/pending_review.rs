//! The review of a draft, which waits for the user while no turn runs.

use std::sync::Arc;

use tokio::task::JoinHandle;
use tokio_util::sync::CancellationToken;
use tracing::Instrument;

use super::handle::ChatHandle;
use super::services::ChatServices;
use crate::chat::drafts::review::{self, Verdict};
use crate::log::LogError;
use crate::permissions::Caller;

/// Holds at most one. It keeps its chat open, so that the draft keeps its jobs and build output.
#[derive(Default)]
pub struct PendingReview(Option<Asking>);

struct Asking {
    task: JoinHandle<Option<Verdict>>,
    withdrawn: CancellationToken,
    keeps_open: ChatHandle,
}

impl PendingReview {
    /// Does nothing if one is open, or if there is nothing or nobody to ask.
    pub fn make(&mut self, chat: &Arc<ChatServices>, caller: Caller, keeps_open: ChatHandle) {
        if self.0.is_none() && review::can_ask(&caller) && chat.permissions.draft().is_waiting() {
            let withdrawn = CancellationToken::new();
            let asking = review::ask(chat.clone(), caller, withdrawn.clone());
            self.0 = Some(Asking {
                task: tokio::spawn(asking.in_current_span()),
                withdrawn,
                keeps_open,
            });
        }
    }

    /// Never returns while none is open.
    pub async fn answered(&mut self) -> Option<(Verdict, ChatHandle)> {
        let Some(Asking { task, .. }) = &mut self.0 else { return std::future::pending().await };
        let verdict = task.await.or_log("a review was lost").flatten();
        verdict.zip(self.0.take().map(|asking| asking.keeps_open))
    }

    /// The result is ready once the draft is without what the user has left out.
    pub fn withdraw(&mut self) -> impl Future<Output = ()> + use<> {
        let open = self.0.take().inspect(|asking| asking.withdrawn.cancel());
        async move {
            if let Some(Asking { task, .. }) = open {
                task.await.or_log("a review was lost");
            }
        }
    }
}
