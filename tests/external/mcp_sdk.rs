//! Sign-in and revision 2026-07-28, against a server built on the official SDK.

use std::path::PathBuf;
use std::process::{Child, Stdio};

use libtest_mimic::Trial;

use crate::needs::{Check, installed};
use crate::support::*;

const SCRIPT: &str = include_str!("../fixtures/mcp_sdk_server.cjs");
const WHOAMI: &str = "mcp__sdk__whoami";

pub fn trials() -> Vec<Trial> {
    trials![
        has_sdk =>
        the_newer_revision_over_stdio,
        the_newer_revision_over_http_after_a_sign_in,
        a_chat_signs_in_keeps_its_session_through_a_refresh_and_signs_out,
        an_expired_token_is_refreshed_before_it_is_sent,
        two_processes_refresh_once,
        a_grant_that_the_server_revokes_asks_for_a_new_sign_in,
    ]
}

pub fn modules() -> Option<PathBuf> {
    let folder = PathBuf::from(std::env::var_os("BUFMATE_MCP_SDK")?).join("node_modules");
    folder.join("@modelcontextprotocol/server").is_dir().then_some(folder)
}

pub fn has_sdk() -> Check {
    installed(&["node"])?;
    modules()
        .map(drop)
        .ok_or("BUFMATE_MCP_SDK names no folder with the MCP SDK; see .ci/run".into())
}

fn project() -> Project {
    Project::new(&[("server.cjs", SCRIPT)])
        .with_env("NODE_PATH", modules().unwrap().to_str().unwrap())
        .with_env("BROWSER", "node server.cjs browse")
}

struct Listening(Child);

impl Drop for Listening {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

fn behind_oauth(kind: &str) -> (Listening, Project) {
    let project = project();
    project.write("port", "");
    project.write("events", "");
    let mut node = project.program("node", None);
    let server = Listening(node.args(["server.cjs", kind]).stdout(Stdio::null()).spawn().unwrap());
    eventually("it listens", || project.read("port").ends_with('\n'));
    let settings =
        format!("[mcp.sdk]\nurl = 'http://127.0.0.1:{}/mcp'", project.read("port").trim());
    (server, project.with_settings(&settings))
}

fn sign_in(project: &Project) {
    let printed = project.bufmate(&["login", "sdk"]).success().stdout;
    printed.has("/authorize?").has("code_challenge_method=S256").has("Signed in to `sdk`");
}

fn count(project: &Project, event: &str) -> usize {
    project.read("events").lines().filter(|line| *line == event).count()
}

fn use_the_newer_revision(project: &Project) {
    let mut run = project.run_in("yolo");
    run.peek().body.to_string().lacks("whoami first");
    run.tool("ToolSearch", json!({"query": WHOAMI})).has("Call whoami first.");
    run.tool("mcp__sdk__weather", json!({})).has("Mild.").has(r#"{"celsius":17}"#);
    run.tool("mcp__sdk__roots", json!({})).has(&format!("file://{}", project.root.display()));
    run.tool("ToolSearch", json!({"query": "newly"})).has("No tool matches");
    run.tool("mcp__sdk__grow", json!({})).has("grown");
    eventually("the new tool is announced", || {
        run.tool("ToolSearch", json!({"query": "newly"})).contains("mcp__sdk__sprout")
    });
    run.done();
}

fn the_newer_revision_over_stdio() {
    let settings = "[mcp.sdk]\ncommand = 'node'\nargs = ['server.cjs', 'stdio']";
    use_the_newer_revision(&project().with_settings(settings));
}

fn the_newer_revision_over_http_after_a_sign_in() {
    let (_server, project) = behind_oauth("modern");
    project.bufmate(&["doctor"]).stdout.has("note mcp").has("`bufmate login sdk`");
    sign_in(&project);
    project.bufmate(&["doctor"]).stdout.has("ok   mcp").has("`sdk` has 4 tools");
    use_the_newer_revision(&project);

    project.bufmate(&["login", "sdk", "--revoke"]).success().stdout.has("revoked the tokens");
    assert_eq!(count(&project, "revoked"), 2);
    project.run_in("yolo").tool(WHOAMI, json!({})).has("needs sign-in");
    assert_eq!(count(&project, "refused"), 0, "a token was sent after the sign-out");
}

fn a_chat_signs_in_keeps_its_session_through_a_refresh_and_signs_out() {
    let (_server, project) = behind_oauth("legacy");
    let mut editor = project.editor(Kind::Glue, "yolo");
    editor.ask("go");
    editor.tool(WHOAMI, json!({})).has("`/login sdk`");
    editor.done();
    editor.slash("/login sdk").has("Sign in at http://127.0.0.1:");
    editor.notices_until("Signed in to `sdk`");

    editor.ask("again");
    editor.tool("ToolSearch", json!({"query": WHOAMI})).has("Call whoami first.");
    editor.tool("mcp__sdk__roots", json!({})).has(&format!("file://{}", project.root.display()));
    for era in ["second", "third"] {
        project.write("access", era);
        editor.tool(WHOAMI, json!({})).has("a user");
    }
    editor.done();
    assert_eq!((count(&project, "refresh"), count(&project, "session")), (2, 1));

    editor.slash("/logout sdk").has("revoked the tokens");
    editor.ask("once more");
    editor.tool(WHOAMI, json!({})).has("needs sign-in");
}

fn an_expired_token_is_refreshed_before_it_is_sent() {
    let (_server, project) = behind_oauth("modern");
    project.write("lifetime", "2");
    sign_in(&project);
    project.write("lifetime", "3600");
    eventually("the token expires", || count(&project, "expired") == 1);
    project.run_in("yolo").tool(WHOAMI, json!({})).has("a user");
    assert_eq!((count(&project, "refresh"), count(&project, "refused")), (1, 0));
}

fn two_processes_refresh_once() {
    let (_server, project) = behind_oauth("modern");
    sign_in(&project);
    project.write("access", "later");
    project.write("hold", "");
    let mut runs = [project.run_in("yolo"), project.run_in("yolo")];
    runs.iter_mut().for_each(|run| run.request().call(WHOAMI, json!({})));
    eventually("both have been refused", || count(&project, "refused") == 2);
    std::fs::remove_file(project.root.join("hold")).unwrap();
    for mut run in runs {
        run.peek().result().has("a user");
        run.done();
    }
    assert_eq!(count(&project, "refresh"), 1);
}

fn a_grant_that_the_server_revokes_asks_for_a_new_sign_in() {
    let (_server, project) = behind_oauth("legacy");
    sign_in(&project);
    let mut run = project.run_in("yolo");
    run.tool(WHOAMI, json!({})).has("a user");
    project.write("grant", "revoked");
    project.write("access", "revoked");
    for _ in 0..2 {
        run.tool(WHOAMI, json!({})).has("needs sign-in").has("`bufmate login sdk`");
    }
    assert_eq!(count(&project, "refresh"), 1, "a rejected refresh token was sent again");
    sign_in(&project);
    run.tool(WHOAMI, json!({})).has("a user");
    run.done();
}
