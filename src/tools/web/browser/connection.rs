//! The DevTools protocol over a pair of pipes: JSON messages, each ended by a NUL.

use std::collections::HashMap;
use std::sync::atomic::{AtomicU64, Ordering};

use anyhow::{Result, anyhow};
use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::process::{ChildStdin, ChildStdout};
use tokio::sync::{mpsc, oneshot};

use crate::log::LogError;

/// The DevTools session of the browser itself. Each tab, and each frame of another site, has its
/// own.
pub const BROWSER: &str = "";
pub const ENDED: &str =
    "The browser crashed or was closed, and its tabs are gone. `open` starts a new one.";
const MAX_MESSAGE_BYTES: u64 = 256 << 20;

pub struct Connection {
    outgoing: mpsc::UnboundedSender<String>,
    last_id: AtomicU64,
    /// The commands that wait for a reply, by id. `None` once the browser has exited.
    waiting: Mutex<Option<HashMap<u64, Waiter>>>,
}

struct Waiter {
    session: String,
    reply: oneshot::Sender<Result<Value>>,
}

impl Connection {
    pub fn new(mut pipe: ChildStdin) -> Self {
        let (outgoing, mut queue) = mpsc::unbounded_channel::<String>();
        tokio::spawn(async move {
            while let Some(message) = queue.recv().await
                && pipe
                    .write_all(message.as_bytes())
                    .await
                    .or_log("cannot write to the browser")
                    .is_some()
            {}
        });
        Self { outgoing, last_id: AtomicU64::new(0), waiting: Mutex::new(Some(HashMap::new())) }
    }

    /// Runs until the browser ends. `on_event` gets the session, the method and the parameters.
    pub async fn listen(&self, pipe: ChildStdout, on_event: impl Fn(&str, &str, &Value)) {
        let mut pipe = BufReader::new(pipe);
        loop {
            let mut bytes = Vec::new();
            let read = (&mut pipe).take(MAX_MESSAGE_BYTES).read_until(0, &mut bytes).await;
            if read.or_log("cannot read from the browser").is_none() || bytes.pop() != Some(0) {
                break;
            }
            let Some(mut message) = decode(&bytes) else { continue };
            let Some(id) = message["id"].as_u64() else {
                on_event(text(&message["sessionId"]), text(&message["method"]), &message["params"]);
                continue;
            };
            if let Some(waiter) =
                self.waiting.lock().as_mut().and_then(|waiting| waiting.remove(&id))
            {
                let _ = waiter.reply.send(match message["error"]["message"].as_str() {
                    Some(error) => Err(anyhow!("the browser answered: {error}")),
                    None => Ok(message["result"].take()),
                });
            }
        }
        self.waiting.lock().take();
    }

    pub fn is_open(&self) -> bool {
        self.waiting.lock().is_some()
    }

    pub async fn call(&self, session: &str, method: &str, params: Value) -> Result<Value> {
        let (reply, replied) = oneshot::channel();
        match self.waiting.lock().as_mut() {
            Some(waiting) => waiting.insert(
                self.send(session, method, params),
                Waiter { session: session.into(), reply },
            ),
            None => return Err(anyhow!(ENDED)),
        };
        replied.await.unwrap_or_else(|_| Err(anyhow!(ENDED)))
    }

    /// Sends a command whose reply does not matter.
    pub fn send(&self, session: &str, method: &str, params: Value) -> u64 {
        let id = self.last_id.fetch_add(1, Ordering::Relaxed) + 1;
        let mut message = json!({"id": id, "method": method, "params": params});
        if session != BROWSER {
            message["sessionId"] = session.into();
        }
        let _ = self.outgoing.send(format!("{message}\0"));
        id
    }

    /// Fails the commands of a session that will never answer.
    pub fn abandon(&self, session: &str, why: &'static str) {
        if let Some(waiting) = self.waiting.lock().as_mut() {
            for (_, waiter) in waiting.extract_if(|_, waiter| waiter.session == session) {
                let _ = waiter.reply.send(Err(anyhow!(why)));
            }
        }
    }
}

/// A page's strings may hold half of a surrogate pair, which `serde_json` refuses.
fn decode(bytes: &[u8]) -> Option<Value> {
    let message = serde_json::from_slice(bytes).ok().or_else(|| {
        let escapes =
            regex::Regex::new(r"(?i)(\\\\|\\ud[89ab]..\\ud[c-f]..)|\\ud[89a-f]..").ok()?;
        serde_json::from_str(&escapes.replace_all(&String::from_utf8_lossy(bytes), "$1"))
            .or_log("cannot parse a message of the browser")
    });
    message.filter(Value::is_object)
}

pub fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

pub fn items(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}
