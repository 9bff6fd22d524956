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
        ("{\n\"command\": \"a\"\n\"args\": []}", ".mcp.json:4: expected `,`"),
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
