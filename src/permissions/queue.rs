//! A chat's questions come one at a time, because the answer to one may settle the next.

use parking_lot::Mutex;

#[derive(Default)]
pub struct Queue {
    turn: tokio::sync::Mutex<()>,
    count: Mutex<Count>,
}

/// How many questions have joined and left the queue since it was last empty.
#[derive(Default)]
struct Count {
    joined: usize,
    left: usize,
}

/// A place in the queue. Once `wait` returns it, its holder may ask until it is dropped.
pub struct QueueTicket<'a> {
    queue: &'a Queue,
    turn: Option<tokio::sync::MutexGuard<'a, ()>>,
}

impl Queue {
    pub async fn wait(&self) -> QueueTicket<'_> {
        self.count.lock().joined += 1;
        let mut ticket = QueueTicket { queue: self, turn: None };
        ticket.turn = Some(self.turn.lock().await);
        ticket
    }

    pub fn is_empty(&self) -> bool {
        self.count.lock().joined == 0
    }

    /// Such as ` (2 of 5)`, and nothing for a question that stands alone.
    pub fn position(&self) -> String {
        match *self.count.lock() {
            Count { joined: 0 | 1, .. } => String::new(),
            Count { joined, left } => format!(" ({} of {joined})", left + 1),
        }
    }
}

impl Drop for QueueTicket<'_> {
    fn drop(&mut self) {
        let mut count = self.queue.count.lock();
        count.left += 1;
        if count.left == count.joined {
            *count = Count::default();
        }
    }
}
