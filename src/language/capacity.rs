//! Bounds how many language servers all chats run together, since each can take gigabytes.

use std::sync::{Arc, Weak};
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::{Mutex as Queue, MutexGuard};

use super::server::Server;

pub const MAX_RUNNING: usize = 4;
/// A chat that is at work keeps a server for this long after it last used it.
const GRACE: Duration = Duration::from_secs(60);
const PAUSE: Duration = Duration::from_millis(200);

/// The servers that one chat runs.
#[derive(Default)]
pub struct ChatServers {
    pub running: Vec<RunningServer>,
    pub is_in_turn: bool,
}

pub struct RunningServer {
    pub site: String,
    pub server: Arc<Server>,
}

type Shared = Arc<Mutex<ChatServers>>;

static CHATS: Mutex<Vec<Weak<Mutex<ChatServers>>>> = Mutex::new(Vec::new());
static STARTING: Queue<()> = Queue::const_new(());

pub fn register() -> Shared {
    let (servers, mut chats) = (Shared::default(), CHATS.lock());
    chats.retain(|chat| chat.strong_count() > 0);
    chats.push(Arc::downgrade(&servers));
    servers
}

/// Waits until `own` may start a server, and ends one that another chat can spare if need be.
/// Hold the result until the new server is among `own`.
pub async fn make_room(own: &Shared) -> MutexGuard<'static, ()> {
    let starting = STARTING.lock().await;
    while !has_room(own) {
        tokio::time::sleep(PAUSE).await;
    }
    starting
}

fn has_room(own: &Shared) -> bool {
    let mut others = Vec::from_iter(CHATS.lock().iter().filter_map(Weak::upgrade));
    others.retain(|chat| !Arc::ptr_eq(chat, own));
    let of_others: usize = others.iter().map(|chat| chat.lock().running.len()).sum();
    // One chat alone may need more, for a project in many languages.
    if of_others == 0 || of_others + own.lock().running.len() < MAX_RUNNING {
        return true;
    }
    let spare = |chat: &Shared| {
        let servers = chat.lock();
        let unused = servers.running.iter().filter(|one| Arc::strong_count(&one.server) == 1);
        let last_uses = unused.map(|one| (*one.server.last_used.lock(), Arc::as_ptr(&one.server)));
        let oldest = last_uses.min().filter(|(at, _)| !servers.is_in_turn || at.elapsed() > GRACE);
        oldest.map(|oldest| (oldest, chat.clone()))
    };
    let Some(((_, server), chat)) =
        others.iter().filter_map(spare).min_by_key(|(oldest, _)| *oldest)
    else {
        return false;
    };
    chat.lock().running.retain(|one| Arc::as_ptr(&one.server) != server);
    true
}
