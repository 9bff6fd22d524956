//! The review of a draft, which waits for the user while no turn runs.

use std::sync::Arc;

use tokio::task::JoinHandle;
use tokio_util::sync::CancellationToken;
use tracing::Instrument;

use super::services::ChatServices;
use crate::chat::drafts::review::{self, Verdict};
use crate::log::LogError;
use crate::permissions::Caller;

/// Holds at most one. It does not keep its chat open.
#[derive(Default)]
pub struct PendingReview(Option<(JoinHandle<Option<Verdict>>, CancellationToken)>);

impl PendingReview {
    /// Does nothing if one is open, or if there is nothing or nobody to ask.
    pub fn make(&mut self, chat: &Arc<ChatServices>, caller: Caller) {
        if self.0.is_none() && review::can_ask(&caller) && chat.permissions.draft().is_waiting() {
            let withdrawn = CancellationToken::new();
            let asking = review::ask(chat.clone(), caller, withdrawn.clone());
            self.0 = Some((tokio::spawn(asking.in_current_span()), withdrawn));
        }
    }

    /// Never returns while none is open.
    pub async fn answered(&mut self) -> Option<Verdict> {
        let Some((asking, _)) = &mut self.0 else { return std::future::pending().await };
        let verdict = asking.await.or_log("a review was lost").flatten();
        self.0 = None;
        verdict
    }

    /// The result is ready once the draft is without what the user has left out.
    pub fn withdraw(&mut self) -> impl Future<Output = ()> + use<> {
        let open = self.0.take().inspect(|(_, withdrawn)| withdrawn.cancel());
        async move {
            if let Some((asking, _)) = open {
                asking.await.or_log("a review was lost");
            }
        }
    }
}
