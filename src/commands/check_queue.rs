//! Bounds how many checks run in drafts at once, so that many chats leave the machine usable.

use std::sync::LazyLock;

use tokio::sync::{Semaphore, SemaphorePermit};

/// A test runner or compiler uses several cores by itself.
const CORES_PER_CHECK: usize = 4;
/// With fewer, one slow check would hold up every other chat.
const FEWEST_AT_ONCE: usize = 2;

static AT_ONCE: LazyLock<usize> = LazyLock::new(|| {
    let cores = std::thread::available_parallelism().map_or(1, usize::from);
    (cores / CORES_PER_CHECK).max(FEWEST_AT_ONCE)
});
static PLACES: LazyLock<Semaphore> = LazyLock::new(|| Semaphore::new(*AT_ONCE));

/// Waits, in order of arrival, until a check may run. `tell` gets the reason for any wait.
pub async fn take_place(tell: &mut impl FnMut(String)) -> Option<SemaphorePermit<'static>> {
    if let Ok(place) = PLACES.try_acquire() {
        return Some(place);
    }
    tell(format!("Queued: {} checks of other drafts are running.\n", *AT_ONCE));
    PLACES.acquire().await.ok()
}
