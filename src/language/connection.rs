//! JSON-RPC with one language server's process.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use anyhow::{Result, anyhow, bail};
use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::io::{AsyncWriteExt, BufReader};
use tokio::process::{ChildStdin, ChildStdout};
use tokio::sync::{mpsc, oneshot, watch};
use tokio::time::{Instant, timeout_at};

use super::notifications::ServerNotifications;
use super::wire::Refusal;
use crate::frames;
use crate::log::LogError;
use crate::process::{Launch, Service};
use crate::text::display::one_line;

const METHOD_NOT_FOUND: i64 = -32601;
/// The LSP error codes for a request that was cancelled or outdated by a change. Such a request may
/// be sent again.
const RETRYABLE_ERRORS: std::ops::RangeInclusive<i64> = -32802..=-32800;
const RETRY_DELAY: Duration = Duration::from_millis(100);
const MAX_SERVER_ERROR_BYTES: usize = 400;

type PendingReplies = Arc<Mutex<HashMap<u64, oneshot::Sender<Value>>>>;

/// A connection to a language server. Dropping it kills the server's process.
pub(super) struct Connection {
    name: String,
    service: Service,
    outgoing: mpsc::UnboundedSender<Value>,
    waiting: PendingReplies,
    last_id: AtomicU64,
    pub notifications: Arc<watch::Sender<ServerNotifications>>,
}

/// The data with which we answer a server's own requests.
pub(super) struct ClientData {
    pub options: Value,
    pub folders: Value,
}

impl Connection {
    pub fn start(name: &str, launch: Launch, client_data: ClientData) -> Result<Self> {
        let (service, output, input) = Service::start(launch)?;
        let (outgoing, queue) = mpsc::unbounded_channel();
        let (waiting, notifications) =
            (PendingReplies::default(), Arc::new(watch::Sender::default()));
        tokio::spawn(write(queue, input));
        tokio::spawn(read(
            output,
            outgoing.clone(),
            waiting.clone(),
            notifications.clone(),
            client_data,
        ));
        Ok(Self {
            name: name.to_owned(),
            service,
            outgoing,
            waiting,
            last_id: 0.into(),
            notifications,
        })
    }

    pub fn notify(&self, method: &str, params: Value) {
        self.send(json!({"method": method, "params": params}));
    }

    /// Returns a function that sends notifications, for use on another thread.
    pub fn notifier(&self) -> impl Fn(&str, Value) + Send + use<> {
        let outgoing = self.outgoing.clone();
        move |method, params| drop(outgoing.send(json!({"method": method, "params": params})))
    }

    pub async fn request(
        &self,
        method: &str,
        params: &Value,
        time_limit: Duration,
    ) -> Result<Value> {
        let deadline = Instant::now() + time_limit;
        loop {
            let Ok(reply) = timeout_at(deadline, self.exchange(method, params)).await else {
                let busy =
                    self.notifications.borrow().busy().map(|work| format!("; it is busy ({work})"));
                let (seconds, busy) = (time_limit.as_secs_f64(), busy.unwrap_or_default());
                bail!("{} did not answer within {seconds:.0} s{busy}", self.name);
            };
            let mut reply = reply?;
            match reply["error"]["code"].as_i64() {
                None => return Ok(reply["result"].take()),
                Some(code) if RETRYABLE_ERRORS.contains(&code) => {
                    tokio::time::sleep(RETRY_DELAY).await
                }
                Some(METHOD_NOT_FOUND) => bail!("{} does not offer {method}", self.name),
                Some(_) => {
                    let message = reply["error"]["message"].as_str().unwrap_or_default();
                    bail!(Refusal(format!(
                        "{} says: {}",
                        self.name,
                        one_line(message, MAX_SERVER_ERROR_BYTES)
                    )))
                }
            }
        }
    }

    pub fn has_ended(&self) -> bool {
        self.notifications.borrow().has_ended || self.service.has_exited()
    }

    /// Builds the error for a server that has exited, with the end of its stderr.
    pub async fn exit_error(&self) -> anyhow::Error {
        let ending = self.service.ending().await.unwrap_or_else(|| "it closed its output".into());
        let stderr = self.service.stderr();
        let last = &stderr
            [stderr.ceil_char_boundary(stderr.len().saturating_sub(MAX_SERVER_ERROR_BYTES))..];
        let said = match one_line(&last.trim().replace('\n', " "), MAX_SERVER_ERROR_BYTES) {
            nothing if nothing.is_empty() => nothing,
            words => format!(", after saying: {words}"),
        };
        anyhow!("{} crashed: {ending}{said}", self.name)
    }

    async fn exchange(&self, method: &str, params: &Value) -> Result<Value> {
        let id = self.last_id.fetch_add(1, Ordering::Relaxed) + 1;
        let (sender, reply) = oneshot::channel();
        self.waiting.lock().insert(id, sender);
        let _cancel_on_drop = CancelOnDrop { connection: self, id };
        self.send(json!({"id": id, "method": method, "params": params}));
        let mut notifications = self.notifications.subscribe();
        let ended =
            async { drop(notifications.wait_for(|notifications| notifications.has_ended).await) };
        tokio::select! {
            biased;
            Ok(reply) = reply => Ok(reply),
            () = ended => Err(self.exit_error().await),
        }
    }

    fn send(&self, message: Value) {
        // If the server has gone, the next request finds that out.
        drop(self.outgoing.send(message));
    }
}

/// Cancels the request on drop, unless its reply has arrived.
struct CancelOnDrop<'a> {
    connection: &'a Connection,
    id: u64,
}

impl Drop for CancelOnDrop<'_> {
    fn drop(&mut self) {
        if self.connection.waiting.lock().remove(&self.id).is_some() {
            self.connection.notify("$/cancelRequest", json!({"id": self.id}));
        }
    }
}

async fn write(mut queue: mpsc::UnboundedReceiver<Value>, mut input: ChildStdin) {
    while let Some(mut message) = queue.recv().await {
        message["jsonrpc"] = "2.0".into();
        let body = message.to_string();
        tracing::trace!("to a language server: {body}");
        let frame = format!("Content-Length: {}\r\n\r\n{body}", body.len());
        if input.write_all(frame.as_bytes()).await.or_log("cannot write to a server").is_none() {
            return;
        }
    }
}

async fn read(
    output: ChildStdout,
    outgoing: mpsc::UnboundedSender<Value>,
    waiting: PendingReplies,
    notifications: Arc<watch::Sender<ServerNotifications>>,
    client_data: ClientData,
) {
    let mut output = BufReader::new(output);
    while let Ok(Some(frame)) = frames::read(&mut output).await {
        let Some(message) = frame.or_log("a language server sent a bad frame") else { continue };
        tracing::trace!("from a language server: {message}");
        let (id, params) = (&message["id"], &message["params"]);
        if let Some(method) = message["method"].as_str() {
            notifications.send_modify(|notifications| notifications.note(method, params));
            if !id.is_null() {
                drop(outgoing.send(client_data.answer(id, method, params)));
            }
        } else if let Some(asker) = id.as_u64().and_then(|id| waiting.lock().remove(&id)) {
            drop(asker.send(message));
        }
    }
    notifications.send_modify(|notifications| notifications.has_ended = true);
}

impl ClientData {
    fn answer(&self, id: &Value, method: &str, params: &Value) -> Value {
        let result = match method {
            "workspace/configuration" => {
                let items = params["items"].as_array().into_iter().flatten();
                items.map(|item| self.section(item["section"].as_str())).collect()
            }
            "workspace/workspaceFolders" => self.folders.clone(),
            "workspace/applyEdit" => {
                json!({"applied": false, "failureReason": "bufmate takes no edit unasked"})
            }
            _ if method.starts_with("window/") || method.starts_with("client/") => Value::Null,
            _ if method.ends_with("/refresh") => Value::Null,
            _ => return json!({"id": id, "error": {"code": METHOD_NOT_FOUND, "message": method}}),
        };
        json!({"id": id, "result": result})
    }

    fn section(&self, name: Option<&str>) -> Value {
        let keys = name.unwrap_or_default().split_terminator('.');
        keys.fold(&self.options, |table, key| &table[key]).clone()
    }
}
