//! Tells the user how long a slow call has run.

use std::time::{Duration, Instant};

use crate::host::Event;
use crate::permissions::Caller;

const REPORT_INTERVAL: Duration = Duration::from_secs(5);

pub async fn reporting_time<T>(caller: &Caller, work: impl Future<Output = T>) -> T {
    let (mut work, mut start) = (std::pin::pin!(work), Instant::now());
    loop {
        if let Ok(done) = tokio::time::timeout(REPORT_INTERVAL, &mut work).await {
            return done;
        }
        // While a question is open, the call waits for the user, who can see that.
        if caller.approvals.pending().iter().any(|it| it.chat_id == caller.chat_id) {
            start = Instant::now();
            continue;
        }
        let text = format!("{} has run for {} s.", caller.tool, start.elapsed().as_secs());
        caller.events.emit(Event::Waiting { text });
    }
}
