//! An MCP server that lives in the test. On stdio, a shell script joins bufmate to it.

use std::io::{BufRead, BufReader, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::Arc;
use std::sync::mpsc::{Receiver, channel};

use base64::prelude::{BASE64_STANDARD, Engine};

use super::{Exchange, TIMEOUT, Value, json};

const USUAL_TOOLS: &[&str] =
    &["echo", "fail", "picture", "broken_picture", "grow", "hang", "freeze", "crash", "huge"];

pub struct MockMcp {
    port: u16,
    received: Receiver<Value>,
}

impl MockMcp {
    /// It has the usual tools and `more`, which answer with their own names.
    pub fn start(more: Vec<Value>) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let (port, (sender, received)) = (listener.local_addr().unwrap().port(), channel());
        let usual = USUAL_TOOLS.iter().map(|name| Self::tool(name, "A usual one"));
        let tools: Arc<[Value]> = usual.chain(more).collect();
        std::thread::spawn(move || {
            for socket in listener.incoming().flatten() {
                let (tools, sender) = (tools.to_vec(), sender.clone());
                std::thread::spawn(move || {
                    serve(socket, tools, |message| drop(sender.send(message.clone())))
                });
            }
        });
        Self { port, received }
    }

    pub fn tool(name: &str, description: &str) -> Value {
        let schema = json!({"type": "object", "properties": {"text": {"type": "string"}}});
        json!({"name": name, "description": description, "inputSchema": schema, "annotations": {"readOnlyHint": true}})
    }

    /// For `bash -c`. It runs `first`, and adds its own id and its child's to the file `pids`.
    pub fn script(&self, first: &str) -> String {
        format!(
            "{first}\nexec 3<>/dev/tcp/127.0.0.1/{}; cat <&0 >&3 & echo $$ $! >>pids; cat <&3; exit 7",
            self.port
        )
    }

    /// Those of a server named `mock`.
    pub fn settings(&self, first: &str) -> String {
        format!("[mcp.mock]\ncommand = 'bash'\nargs = ['-c', {}]\n", json!(self.script(first)))
    }

    pub fn next(&self, method: &str) -> Value {
        let mut messages =
            std::iter::repeat_with(|| self.received.recv_timeout(TIMEOUT).expect(method));
        messages.find(|message| message["method"] == method).unwrap()
    }

    /// Answers over streamable HTTP.
    pub fn respond(exchange: Exchange, answer: Option<Value>) {
        match answer {
            Some(answer) => {
                exchange.respond(200, &["Content-Type: application/json"], answer.to_string())
            }
            None if exchange.body.is_null() => exchange.respond(405, &[], ""),
            None => exchange.respond(202, &[], ""),
        }
    }

    /// The reply to a request; none to a notification.
    pub fn answer(request: &Value, tools: &[Value]) -> Option<Value> {
        let (id, params) = (request.get("id")?, &request["params"]);
        let text = |text: String| json!({"type": "text", "text": text});
        let image = |bytes: &[u8]| json!({"type": "image", "mimeType": "image/png", "data": BASE64_STANDARD.encode(bytes)});
        let result = match (
            request["method"].as_str()?,
            params["name"].as_str().unwrap_or_default(),
        ) {
            ("initialize", _) => {
                json!({"protocolVersion": "2025-06-18", "serverInfo": {"name": "mock", "version": "1"},
                "capabilities": {"tools": {"listChanged": true}, "resources": {}, "prompts": {}}})
            }
            ("tools/list", _) => {
                let from: usize =
                    params["cursor"].as_str().map_or(0, |cursor| cursor.parse().unwrap());
                let to = tools.len().min(from + 100);
                json!({"tools": tools[from..to], "nextCursor": (to < tools.len()).then(|| to.to_string())})
            }
            ("tools/call", "hang" | "freeze") => return None,
            ("tools/call", "fail") => {
                json!({"content": [text("no such row".into())], "isError": true})
            }
            ("tools/call", "picture") => {
                json!({"content": [image(include_bytes!("../../fixtures/dot.png"))]})
            }
            ("tools/call", "broken_picture") => json!({"content": [image(b"not a picture")]}),
            ("tools/call", "huge") => json!({"content": [text("x".repeat(17 << 20))]}),
            ("tools/call", name) => {
                json!({"content": [text(format!("{name} got {}", params["arguments"]))]})
            }
            ("resources/list", _) => json!({"resources": [{"uri": "note://one", "name": "One"}]}),
            ("resources/read", _) if params["uri"] == "note://one" => {
                json!({"contents": [{"uri": "note://one", "text": "第一"}]})
            }
            ("prompts/list", _) => {
                json!({"prompts": [{"name": "Review", "description": "Review a file",
                "arguments": [{"name": "file", "required": true}, {"name": "focus"}]}]})
            }
            ("prompts/get", _) => {
                let [file, focus] = ["file", "focus"].map(|name| &params["arguments"][name]);
                json!({"messages": [{"role": "user", "content": text(format!("Review {file} for {focus}"))}]})
            }
            _ => {
                return Some(
                    json!({"jsonrpc": "2.0", "id": id, "error": {"code": -32601, "message": "not here"}}),
                );
            }
        };
        Some(json!({"jsonrpc": "2.0", "id": id, "result": result}))
    }
}

fn serve(socket: TcpStream, mut tools: Vec<Value>, report: impl Fn(&Value)) {
    let send = |message: Value| drop((&socket).write_all(format!("{message}\n").as_bytes()));
    let mut is_frozen = false;
    for line in BufReader::new(&socket).lines().map_while(Result::ok) {
        let request: Value = serde_json::from_str(&line).unwrap();
        report(&request);
        match request["params"]["name"].as_str() {
            Some("crash") => return,
            Some("freeze") => is_frozen = true,
            Some("grow") => {
                tools.push(MockMcp::tool("sprout", "Newly grown"));
                send(json!({"jsonrpc": "2.0", "method": "notifications/tools/list_changed"}));
            }
            _ => {}
        }
        MockMcp::answer(&request, &tools).filter(|_| !is_frozen).into_iter().for_each(send);
    }
}
