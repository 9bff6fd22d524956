//! The read loop around tower-lsp's service. Its own loop reorders notifications, lets a reply
//! overtake an earlier `didChange`, deadlocks on waiting handlers, and ends at a bad frame.

use std::panic::AssertUnwindSafe;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use futures::{FutureExt, SinkExt, StreamExt};
use serde_json::{Value, json};
use tokio::io::{AsyncRead, AsyncWrite, BufReader};
use tower_lsp::LspService;
use tower_lsp::jsonrpc::{Request, Response};
use tower_service::Service;

use super::outbox::Outbox;
use super::server::Backend;
use super::{frames, methods};
use crate::agent::panic_message;
use crate::tools::AnyTool;

const PARSE_ERROR: i64 = -32700;
const INVALID_REQUEST: i64 = -32600;
const METHOD_NOT_FOUND: i64 = -32601;
const INTERNAL_ERROR: i64 = -32603;

/// Requests that never wait. They finish before the next message is read, which keeps their order,
/// and their response goes out before the events that they cause.
const IN_ORDER: &[&str] = &[
    "initialize",
    "shutdown",
    "bufmate/chat/send",
    "bufmate/chat/cancel",
    "bufmate/chat/resume",
    "bufmate/approval/answer",
    "workspace/executeCommand",
];

/// Serves one client until `exit`, the end of input, or `stop`. Returns the exit code.
pub async fn serve(
    input: impl AsyncRead + Unpin,
    output: impl AsyncWrite + Unpin + Send + 'static,
    extra_tools: Vec<Arc<dyn AnyTool>>,
    stop: impl Future<Output = ()>,
) -> u8 {
    let (outbox, writer) = Outbox::start(output);
    let server = Arc::new(OnceLock::new());
    let backend =
        |client| Backend { client, outbox: outbox.clone(), extra_tools, server: server.clone() };
    let (mut service, socket) = methods::register(LspService::build(backend)).finish();
    let (requests, mut replies) = socket.split();
    let to_client = outbox.clone();
    let forwarder = tokio::spawn(requests.for_each(move |request| {
        to_client.send(json!(request));
        std::future::ready(())
    }));

    let mut input = BufReader::with_capacity(64 << 10, input);
    let reading = async {
        let mut shut_down = false;
        while let Ok(Some(frame)) = frames::read(&mut input).await {
            let mut message = match frame {
                Ok(message) => message,
                Err(reason) => {
                    outbox.send(error(Value::Null, PARSE_ERROR, &reason));
                    continue;
                }
            };
            let id = message["id"].clone();
            let Some(method) = message["method"].as_str().map(str::to_owned) else {
                match reply_in(message) {
                    Some(reply) => _ = replies.send(reply).await,
                    None => outbox.send(error(
                        id,
                        INVALID_REQUEST,
                        "a message is neither a request, a notification nor a response",
                    )),
                }
                continue;
            };
            match method.as_str() {
                "exit" => return u8::from(!shut_down),
                "shutdown" => shut_down = true,
                _ => {}
            }
            tidy_params(&mut message, &method);
            let request: Request = match serde_json::from_value(message) {
                Ok(request) => request,
                Err(reason) => {
                    outbox.send(error(
                        id,
                        INVALID_REQUEST,
                        &format!("{method} is not a valid request: {reason}"),
                    ));
                    continue;
                }
            };
            let (is_notification, in_order) =
                (request.id().is_none(), IN_ORDER.contains(&method.as_str()));
            if method.starts_with("bufmate/") {
                server.get().iter().for_each(|server| server.presenter.subscribe());
            }
            if std::future::poll_fn(|context| service.poll_ready(context)).await.is_err() {
                break;
            }
            let handled = respond(service.call(request), id, method);
            if in_order {
                outbox.hold();
                outbox.release(handled.await);
            } else if is_notification {
                handled.await.into_iter().for_each(|failure| outbox.send(failure));
            } else {
                let outbox = outbox.clone();
                tokio::spawn(async move {
                    handled.await.into_iter().for_each(|response| outbox.send(response))
                });
            }
        }
        0
    };
    let code = tokio::select! {
        code = reading => code,
        () = stop => 0,
    };
    outbox.release(None);
    if let Some(server) = server.get() {
        server.shut_down().await;
    }
    forwarder.abort();
    outbox.close();
    let _ = tokio::time::timeout(Duration::from_millis(200), writer).await;
    code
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
        Err(panic) => {
            let text = format!("bufmate crashed in {method}: {}", panic_message(&*panic));
            let logged = json!({"jsonrpc": "2.0", "method": "window/logMessage", "params": {"type": 1, "message": text}});
            Some(if id.is_null() { logged } else { error(id, INTERNAL_ERROR, &text) })
        }
    }
}

/// Clients send `null`, `{}` and `[]` for no parameters, and tower-lsp takes each for a mistake somewhere.
fn tidy_params(message: &mut Value, method: &str) {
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

/// Lenient, because whoever waits for a malformed reply would wait in vain.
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
    json!({"jsonrpc": "2.0", "id": id, "error": {"code": code, "message": message}})
}
