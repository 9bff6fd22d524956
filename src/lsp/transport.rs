//! The read loop around tower-lsp's service. Its own loop reorders notifications, lets a reply
//! overtake an earlier `didChange`, deadlocks on waiting handlers, and ends at a bad frame.
//!
//! The loop applies text sync itself, and hands every other message to one dispatcher task, in
//! order. So a slow disk can hold up a request, but never the mirror of the user's typing.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use futures::{FutureExt, Sink, SinkExt, StreamExt};
use serde_json::{Value, json};
use tokio::io::{AsyncBufRead, AsyncRead, AsyncWrite, BufReader};
use tokio::sync::{mpsc, oneshot};
use tower_lsp::LspService;
use tower_lsp::jsonrpc::{Request, Response};
use tower_service::Service;

use super::backend::Backend;
use super::outbox::Outbox;
use super::server::Server;
use super::{requests, sync};
use crate::chat::panic_message;
use crate::frames;
use crate::log::LogError;
use crate::tools::AnyTool;

const PARSE_ERROR: i64 = -32700;
const INVALID_REQUEST: i64 = -32600;
const METHOD_NOT_FOUND: i64 = -32601;
const INTERNAL_ERROR: i64 = -32603;

const READ_BUFFER_BYTES: usize = 64 << 10;
/// How long the last messages get to be handled, and then to be written.
const SHUTDOWN_TIMEOUT: Duration = Duration::from_millis(200);

/// Requests that wait for neither the user nor the editor. Each finishes before the next message is
/// dispatched, and its response goes out before the events that it causes.
const IN_ORDER: &[&str] = &[
    "initialize",
    "shutdown",
    "bufmate/chat/send",
    "bufmate/chat/cancel",
    "bufmate/chat/resume",
    "bufmate/chat/leave",
    "bufmate/review/decide",
    "bufmate/approval/answer",
    "workspace/executeCommand",
];

const USER_REQUESTS: &[&str] = &[
    "textDocument/codeAction",
    "textDocument/hover",
    "workspace/executeCommand",
    "bufmate/chat/send",
    "bufmate/approval/answer",
    "bufmate/review/decide",
];

enum Incoming {
    Message(Value),
    /// Answered once everything before it has been dispatched.
    Barrier(oneshot::Sender<()>),
}

type SharedServer = Arc<OnceLock<Arc<Server>>>;

/// Serves one client until `exit`, the end of input, or `stop`. Returns the exit code.
pub async fn serve(
    input: impl AsyncRead + Unpin,
    output: impl AsyncWrite + Unpin + Send + 'static,
    extra_tools: Vec<Arc<dyn AnyTool>>,
    stop: impl Future<Output = ()>,
) -> u8 {
    let (outbox, writer) = Outbox::start(output);
    let server = SharedServer::default();
    let backend =
        |client| Backend { client, outbox: outbox.clone(), extra_tools, server: server.clone() };
    let (service, socket) = requests::register(LspService::build(backend)).finish();
    let (requests, replies) = socket.split();
    let to_client = outbox.clone();
    let forwarder = tokio::spawn(requests.for_each(move |request| {
        to_client.send(json!(request));
        std::future::ready(())
    }));
    let (queue, queued) = mpsc::unbounded_channel();
    let dispatcher =
        Dispatcher { service, replies, outbox: outbox.clone(), server: server.clone() };
    let dispatcher = tokio::spawn(dispatcher.run(queued));

    let input = BufReader::with_capacity(READ_BUFFER_BYTES, input);
    let code = tokio::select! {
        code = read(input, &queue, &server, &outbox) => code,
        () = stop => 0,
    };
    tokio::time::timeout(SHUTDOWN_TIMEOUT, until_dispatched(&queue))
        .await
        .or_log("a request was cut short");
    dispatcher.abort();
    outbox.release(None);
    if let Some(server) = server.get() {
        server.shut_down().await;
    }
    forwarder.abort();
    outbox.close();
    if let Ok(Ok(written)) = tokio::time::timeout(SHUTDOWN_TIMEOUT, writer).await {
        written.or_log("cannot write to the editor");
    }
    code
}

/// Reads frames until the input ends or the client sends `exit`. Returns the exit code.
async fn read(
    mut input: impl AsyncBufRead + Unpin,
    queue: &mpsc::UnboundedSender<Incoming>,
    server: &SharedServer,
    outbox: &Outbox,
) -> u8 {
    let mut has_shut_down = false;
    while let Some(frame) =
        frames::read(&mut input).await.or_log("cannot read from the editor").flatten()
    {
        let mut message = match frame {
            Ok(message) => message,
            Err(reason) => {
                outbox.send(error(Value::Null, PARSE_ERROR, &reason));
                continue;
            }
        };
        // A secret file's values may not be known yet, or be half typed.
        let file = message["params"]["textDocument"]["uri"]
            .as_str()
            .and_then(|uri| uri.rsplit('/').next());
        match file.filter(|name| crate::config::secrets::FileKind::of(name, || false).is_some()) {
            Some(name) => {
                tracing::trace!(target: "bufmate::lsp", "<- {} for {name}", message["method"])
            }
            None => tracing::trace!(target: "bufmate::lsp", "<- {message}"),
        }
        let method = message["method"].as_str().unwrap_or_default().to_owned();
        if let (Some(handler), Some(server)) = (sync::handler_for(&method), server.get()) {
            let params = message["params"].take();
            match catch_unwind(AssertUnwindSafe(|| handler(server, params))) {
                Ok(handled) => drop(handled.or_log("cannot read a text document notification")),
                Err(panic) => outbox.send(crash_report(&*panic, Value::Null, &method)),
            }
            continue;
        }
        if method == "exit" {
            return u8::from(!has_shut_down);
        }
        has_shut_down |= method == "shutdown";
        if queue.send(Incoming::Message(message)).is_err() {
            break;
        }
        // Wait for `initialize` to finish, because until then there is no mirror to apply text sync
        // to.
        if method == "initialize" {
            until_dispatched(queue).await;
        }
    }
    0
}

async fn until_dispatched(queue: &mpsc::UnboundedSender<Incoming>) {
    let (reached, barrier) = oneshot::channel();
    if queue.send(Incoming::Barrier(reached)).is_ok() {
        barrier.await.or_log("the dispatcher has ended");
    }
}

struct Dispatcher<Replies> {
    service: LspService<Backend>,
    /// Takes the client's answers to our requests.
    replies: Replies,
    outbox: Outbox,
    server: SharedServer,
}

impl<Replies: Sink<Response, Error: std::fmt::Display> + Unpin> Dispatcher<Replies> {
    async fn run(mut self, mut queued: mpsc::UnboundedReceiver<Incoming>) {
        while let Some(incoming) = queued.recv().await {
            match incoming {
                Incoming::Message(message) => self.dispatch(message).await,
                // The read loop may have stopped waiting.
                Incoming::Barrier(reached) => _ = reached.send(()),
            }
        }
    }

    async fn dispatch(&mut self, mut message: Value) {
        let id = message["id"].clone();
        let Some(method) = message["method"].as_str().map(str::to_owned) else {
            let Some(reply) = reply_in(message) else {
                let reason = "a message is neither a request, a notification nor a response";
                return self.outbox.send(error(id, INVALID_REQUEST, reason));
            };
            self.replies.send(reply).await.or_log("cannot take a reply");
            return;
        };
        normalize_params(&mut message, &method);
        let request: Request = match serde_json::from_value(message) {
            Ok(request) => request,
            Err(reason) => {
                let reason = format!("{method} is not a valid request: {reason}");
                return self.outbox.send(error(id, INVALID_REQUEST, &reason));
            }
        };
        if let Some(server) = self.server.get().filter(|_| method.starts_with("bufmate/")) {
            server.presenter.subscribe();
        }
        if let Some(server) = self.server.get().filter(|_| USER_REQUESTS.contains(&&*method)) {
            server.note_use();
        }
        let ready = std::future::poll_fn(|context| self.service.poll_ready(context)).await;
        if ready.or_log("cannot take a request").is_none() {
            return;
        }
        let is_notification = request.id().is_none();
        let is_in_order = IN_ORDER.contains(&method.as_str());
        let handled = respond(self.service.call(request), id, method);
        let outbox = self.outbox.clone();
        if is_in_order {
            outbox.hold();
            return outbox.release(handled.await);
        }
        let answering =
            async move { handled.await.into_iter().for_each(|answer| outbox.send(answer)) };
        if is_notification {
            answering.await;
        } else {
            tokio::spawn(answering);
        }
    }
}

async fn respond<E>(
    handler: impl Future<Output = Result<Option<Response>, E>>,
    id: Value,
    method: String,
) -> Option<Value> {
    match AssertUnwindSafe(handler).catch_unwind().await {
        Ok(response) => {
            let mut response = json!(response.ok()??);
            if response["error"]["code"] == METHOD_NOT_FOUND {
                response["error"]["message"] = format!("unknown method {method}").into();
            }
            Some(response)
        }
        Err(panic) => Some(crash_report(&*panic, id, &method)),
    }
}

fn crash_report(panic: &(dyn std::any::Any + Send), id: Value, method: &str) -> Value {
    let text = format!("bufmate crashed in {method}: {}", panic_message(panic));
    if id.is_null() {
        let params = json!({"type": 1, "message": text});
        return json!({"jsonrpc": "2.0", "method": "window/logMessage", "params": params});
    }
    error(id, INTERNAL_ERROR, &text)
}

/// Normalizes empty parameters. Clients send `null`, `{}` or `[]`, and tower-lsp rejects each of
/// them for some method.
fn normalize_params(message: &mut Value, method: &str) {
    let Some(fields) = message.as_object_mut() else { return };
    let is_empty = fields
        .get("params")
        .is_none_or(|params| params.is_null() || params.as_array().is_some_and(Vec::is_empty));
    if is_empty || method == "shutdown" {
        fields.remove("params");
    }
    if method.starts_with("bufmate/") || method == "initialized" {
        fields.entry("params").or_insert_with(|| json!({}));
    }
}

/// Parses a response leniently, because if a malformed one were dropped, its request would never
/// get an answer.
fn reply_in(mut message: Value) -> Option<Response> {
    let id = serde_json::from_value(message.get("id")?.clone()).ok()?;
    if message["error"].is_null() {
        return Some(Response::from_ok(id, message["result"].take()));
    }
    let text =
        message["error"]["message"].as_str().unwrap_or("the editor reported an error").to_owned();
    Some(Response::from_error(id, tower_lsp::jsonrpc::Error::invalid_params(text)))
}

fn error(id: Value, code: i64, message: &str) -> Value {
    tracing::warn!("{message}");
    json!({"jsonrpc": "2.0", "id": id, "error": {"code": code, "message": message}})
}
