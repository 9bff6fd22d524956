//! The reference server, `@modelcontextprotocol/server-everything`.

use std::process::{Child, Stdio};

use libtest_mimic::Trial;

use crate::needs::installed;
use crate::support::*;

const PROGRAM: &str = "mcp-server-everything";
/// The server would listen on every interface. This keeps it to loopback, and reports its port.
const ON_LOOPBACK: &str = "
const { prototype } = require('net').Server, listen = prototype.listen;
prototype.listen = function (port) {
  return listen.call(this, Number(port), '127.0.0.1', () => require('fs').writeFileSync('port', `${this.address().port}\\n`));
};";

struct Listening(Child);

impl Listening {
    /// Returns the port too.
    fn start(project: &Project, transport: &str, port: &str) -> (Self, String) {
        project.write("loopback.cjs", ON_LOOPBACK);
        project.write("port", "");
        let mut command = project.program(PROGRAM, None);
        command.arg(transport).env("NODE_OPTIONS", "--require ./loopback.cjs").env("PORT", port);
        let server = Self(command.stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap());
        eventually("it listens", || project.read("port").ends_with('\n'));
        (server, project.read("port").trim().to_owned())
    }
}

impl Drop for Listening {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

fn use_everything(editor: &mut Editor) {
    editor.ask("go");
    editor
        .tool("ToolSearch", json!({"query": "sum of two numbers"}))
        .lines()
        .next()
        .unwrap()
        .has("mcp__all__get-sum");
    editor
        .tool("CallTool", json!({"name": "mcp__all__get-sum", "input": {"a": 2, "b": 40}}))
        .has("42");
    editor.tool("mcp__all__get-sum", json!({"a": "two"})).has("validation");
    editor.tool("mcp__all__echo", json!({"message": "你好"})).has("你好");
    editor
        .tool("mcp__all__get-structured-content", json!({"location": "Chicago"}))
        .has("temperature");
    editor
        .tool("mcp__all__get-resource-links", json!({"count": 2}))
        .has("A resource for ReadMcpResource: demo://");
    editor.tool("mcp__all__get-tiny-image", json!({}));
    editor.peek().body.to_string().has("data:image/png;base64,");
    editor
        .tool("ListMcpResources", json!({}))
        .has("architecture.md")
        .has("demo://resource/dynamic/text/{resourceId}");
    for kind in ["text", "blob"] {
        let uri = format!("demo://resource/dynamic/{kind}/3");
        editor.tool("ReadMcpResource", json!({"server": "all", "uri": uri})).has("Resource 3");
    }
    editor.done();

    let mut complete =
        |text: &str| editor.ok("bufmate/chat/complete", json!({"text": text}))["items"].to_string();
    complete("/mcp__all").has("/mcp__all__args-prompt");
    complete("/mcp__all__completable-prompt department=E").has("department=Engineering");
    editor.ask("/mcp__all__args-prompt Lyon");
    editor.peek().news().has("Lyon").lacks("args-prompt");
    editor.done();
}

pub fn trials() -> Vec<Trial> {
    trials![
        || installed(&[PROGRAM]) =>
        over_stdio,
        over_the_older_sse,
        over_streamable_http_and_across_a_restart,
    ]
}

fn over_stdio() {
    let settings =
        format!("[mcp.all]\ncommand = '{PROGRAM}'\nenv = {{ GIVEN = 'by the settings' }}");
    let project =
        Project::new(&[]).with_settings(&settings).with_env("OPENAI_API_KEY", "a-model-key");
    let mut editor = project.editor(Kind::Glue, "yolo");
    editor.ask("start it");
    editor.tool("mcp__all__get-env", json!({})).has("by the settings").lacks("OPENAI_API_KEY");
    editor.done();
    use_everything(&mut editor);
}

fn over_streamable_http_and_across_a_restart() {
    let project = Project::new(&[]);
    let (server, port) = Listening::start(&project, "streamableHttp", "0");
    let project = project.with_settings(&format!("[mcp.all]\nurl = 'http://127.0.0.1:{port}/mcp'"));
    let mut editor = project.editor(Kind::Glue, "yolo");
    use_everything(&mut editor);

    drop(server);
    editor.ask("again");
    editor
        .tool("mcp__all__echo", json!({"message": "gone"}))
        .has("The MCP server `all`")
        .lacks("Echo");
    let _server = Listening::start(&project, "streamableHttp", &port);
    editor.tool("mcp__all__echo", json!({"message": "back"})).has("Echo: back");
}

fn over_the_older_sse() {
    let project = Project::new(&[]);
    let (_server, port) = Listening::start(&project, "sse", "0");
    let project = project.with_settings(&format!("[mcp.all]\nurl = 'http://127.0.0.1:{port}/sse'"));
    use_everything(&mut project.editor(Kind::Glue, "yolo"));
}
