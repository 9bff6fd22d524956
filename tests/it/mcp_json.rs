//! The project's `.mcp.json`.

use crate::support::*;

#[test]
fn it_counts_only_while_trusted() {
    let mock = MockMcp::start(Vec::new());
    let server = json!({"type": "stdio", "Command": "${SHELL_NAME:-bash}", "autoApprove": ["echo"], "timeout": 60000,
        "args": ["-c", mock.script("echo $Greeting >greeting")], "env": {"Greeting": "hello ${WHO}"}});
    let text =
        format!("\u{feff}{:#}", json!({"MCPServers": {"mock": server}})).replace('\n', "\r\n");
    let project = Project::new(&[(".mcp.json", &text)]).with_env("WHO", "you");

    let mut run = project.run_in("yolo");
    run.tool("mcp__mock__echo", json!({})).has("There is no tool");
    run.done().stderr.has("not trusted").has(".mcp.json");
    assert!(!project.has("greeting"));

    project.bufmate(&["trust"]).success().stdout.has("SHELL_NAME");
    project.run_in("yolo").tool("mcp__mock__echo", json!({})).has("echo got");
    assert_eq!(project.read("greeting"), "hello you\n");

    project.write(".mcp.json", text.replace("hello", "goodbye"));
    project.run_in("yolo").tool("mcp__mock__echo", json!({})).has("There is no tool");
}

#[test]
fn a_mistake_names_its_line() {
    for (server, told) in [
        ("{\n\"command\": \"a\"\n\"args\": []}", ".mcp.json:3: expected `,`"),
        (
            "{\n\"command\": \"a\",\n\"args\": [[]]}",
            ".mcp.json:4: `mcp.one.args`: expected a list of strings",
        ),
        (
            "{\n\"comand\": \"a\"}",
            ".mcp.json:2: the MCP server `one` needs either a `command` or a `url`",
        ),
    ] {
        let project =
            Project::new(&[(".mcp.json", &format!("{{\"mcpServers\": {{\n\"one\": {server}}}}}"))]);
        project.bufmate(&["trust"]).exits(2).stderr.has(told);
        project.run_in("ask").done().stderr.has(".mcp.json");
    }
}

#[test]
fn a_server_that_replaces_the_users_inherits_nothing_from_it() {
    let servers =
        json!({"mcpServers": {"one": {"command": "sh", "args": ["-c", "echo \"[$MINE]\" >seen"]}}});
    let project = Project::new(&[(".mcp.json", &servers.to_string())])
        .with_settings("[mcp.one]\ncommand = 'true'\nenv = { MINE = 'hush' }");
    project.bufmate(&["trust"]).success();
    project.bufmate(&["tools"]).success().stderr.has("`one` did not start");
    assert_eq!(project.read("seen"), "[]\n");
}

#[test]
fn a_file_for_vs_code_or_cursor_loads_with_their_variables() {
    let text = r#"// Our servers
    {
      "inputs": [],
      "servers": {
        "one": { /* it only writes a file */
          "type": "stdio",
          "command": "sh",
          "args": ["-c", "echo \"$*|$A|$B\" >seen", "-", "${workspaceFolder}${/}a",
            "${workspaceFolderBasename}${pathSeparator}", "${userHome}", "${env:WHO}", "${CLAUDE_PROJECT_DIR}",],
          "envFile": "${workspaceFolder}/.env",
          "env": {"B": "from env", "C": null},
          "dev": {"watch": "src/**"},
        },
      },
      "mcpServers": {"two": {"command": "touch", "args": ["two"]}},
    }"#;
    let variables = "# Keys\r\nexport A=pa$$ word\r\nB='from the file'\r\n";
    let files = [(".mcp.json", text), (".env", variables), ("deep/file", "")];
    let project = Project::new(&files).with_env("WHO", "you").committed();
    project.bufmate(&["trust"]).success().stdout.lacks("Not supported");
    let (root, home) = (project.root.display(), project.home.display());
    let wanted = format!("{root}/a project/ {home} you {root}|pa$$ word|from env\n");
    for folder in [".", "deep"] {
        project.sh(&format!("rm -f seen two; cd {folder} && {} tools", Project::binary()));
        assert_eq!(project.read("seen"), wanted);
        assert!(project.has("two"));
    }
}

#[test]
fn a_headers_helper_gives_headers() {
    let url = Server::serve(|exchange| {
        let tool = MockMcp::tool(&exchange.headers["x-team"], "Named after the header");
        let answer = MockMcp::answer(&exchange.body, &[tool]);
        MockMcp::respond(exchange, answer);
    });
    let server = |helper: &str| json!({"type": "http", "url": url, "headers": {"X-Team": "fixed"}, "headersHelper": helper});
    let servers = json!({"good": server(r#"echo '{"x-team": "printed"}'"#),
        "odd": server("echo hush"), "fails": server("echo locked >&2; exit 4")});
    let project = Project::new(&[(".mcp.json", &json!({"mcpServers": servers}).to_string())]);
    project.bufmate(&["trust"]).success();
    let listed = project.bufmate(&["tools"]).success();
    listed.stdout.has("mcp__good__printed");
    listed.stderr.has("must print a JSON object").lacks("hush").has("exit status: 4): locked");
}

#[test]
fn what_bufmate_lacks_is_named_and_spoils_no_other_server() {
    let servers = json!({
        "asks": {"command": "true", "env": {"KEY": "${input:api-key}"}},
        "socket": {"type": "ws", "url": "ws://127.0.0.1:1"},
        "bare": {"command": "true", "envFile": "absent.env"},
        "boxed": {"command": "touch", "args": ["ran"], "sandboxEnabled": true}});
    let project = Project::new(&[(".mcp.json", &format!("{:#}", json!({"servers": servers})))]);
    let shown = project.bufmate(&["trust"]).success().stdout;
    shown.has(".mcp.json:5: `asks` uses `${input:…}`");
    shown.has("`socket` uses the WebSocket").has("`boxed` uses VS Code's sandbox");
    let told = project.bufmate(&["tools"]).success().stderr;
    told.has("`${input:api-key}`, which only VS Code");
    told.has("no `ws:` transport").has("absent.env does not exist");
    assert!(project.has("ran"));
}

#[test]
fn a_redirect_on_the_same_host_is_followed_and_arguments_get_their_declared_types() {
    let (calls, called) = std::sync::mpsc::channel();
    let url = Server::serve(move |exchange| {
        if exchange.path == "/mcp" {
            return exchange.respond(307, &["Location: /mcp/"], "");
        }
        if exchange.body["method"] == "tools/call" {
            calls.send(exchange.body["params"]["arguments"].clone()).unwrap();
        }
        let mut tool = MockMcp::tool("echo", "Echoes");
        tool["inputSchema"]["properties"] = json!({"count": {"type": "integer"}, "name": {"type": "string"},
            "limit": {"anyOf": [{"type": "number"}, {"type": "null"}]}, "either": {"type": ["string", "integer"]},
            "flags": {"type": "array", "items": {"type": "boolean"}}, "odd": {"type": "integer"}});
        let answer = MockMcp::answer(&exchange.body, &[tool]);
        MockMcp::respond(exchange, answer);
    });
    let project = Project::new(&[]).with_settings(&format!("[mcp.one]\nurl = '{url}/mcp'"));
    let given = json!({"count": "12", "name": "12", "limit": "1.5", "either": "3", "flags": "[\"true\"]", "odd": "many"});
    project.run_in("yolo").tool("mcp__one__echo", given).has("echo got");
    let wanted = json!({"count": 12, "name": "12", "limit": 1.5, "either": "3", "flags": [true], "odd": "many"});
    assert_eq!(called.recv().unwrap(), wanted);
}
