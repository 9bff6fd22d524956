//! Sign-in to an MCP server, with the test as the browser. `tests/external/mcp_sdk.rs` has the
//! usual course; these are the guards, and what goes wrong.

use std::collections::HashMap;
use std::io::{Read, Write};
use std::net::{TcpListener, TcpStream};
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;
use std::process::Stdio;
use std::sync::{Arc, Mutex};

use url::Url;

use crate::support::*;

const TOKEN: &str = "first-0123456789";
const ECHO: &str = "mcp__web__echo";

/// An MCP server that is its own authorization server.
struct Protected {
    url: String,
    state: Arc<Mutex<State>>,
}

#[derive(Default)]
struct State {
    /// Replace those of the usual metadata.
    metadata: Vec<(&'static str, Value)>,
    /// The answer to an MCP request, in place of the usual one.
    refusal: Option<(u16, &'static str)>,
    token_endpoint_is_down: bool,
    /// The path, `Authorization` header and body of each request.
    received: String,
}

impl Protected {
    fn start() -> Self {
        let state = Arc::new(Mutex::new(State::default()));
        let shared = state.clone();
        let url = Server::serve(move |exchange| respond(exchange, &mut shared.lock().unwrap()));
        Self { url, state }
    }

    fn state(&self) -> std::sync::MutexGuard<'_, State> {
        self.state.lock().unwrap()
    }

    fn settings(&self) -> String {
        format!("[mcp.web]\nurl = '{}/mcp'\n", self.url)
    }
}

fn respond(exchange: Exchange, state: &mut State) {
    let url = format!("http://{}", exchange.headers["host"]);
    let sent = exchange.headers.get("authorization").cloned().unwrap_or_default();
    let body = String::from_utf8_lossy(&exchange.raw_body);
    state.received += &format!("{} {sent} {body}\n", exchange.path);
    let document = match exchange.path.as_str() {
        "/.well-known/oauth-protected-resource/mcp" => {
            json!({"resource": url, "authorization_servers": [url], "scopes_supported": ["all"]})
        }
        "/.well-known/oauth-authorization-server" | "/metadata" => {
            let mut metadata = json!({"issuer": url, "authorization_endpoint": format!("{url}/authorize"),
                "token_endpoint": format!("{url}/token"), "registration_endpoint": format!("{url}/register")});
            state.metadata.iter().for_each(|(name, value)| metadata[name] = value.clone());
            metadata
        }
        "/register" => json!({"client_id": "registered", "redirect_uris": []}),
        "/token" if state.token_endpoint_is_down => return exchange.respond(503, &[], ""),
        "/token" => {
            json!({"token_type": "Bearer", "access_token": TOKEN, "refresh_token": "second-0123456789"})
        }
        "/mcp" if let Some((status, header)) = state.refusal => {
            return exchange.respond(status, &[header], "");
        }
        "/mcp" if sent == format!("Bearer {TOKEN}") => {
            let answer = MockMcp::answer(&exchange.body, &[MockMcp::tool("echo", "Echo")]);
            return MockMcp::respond(exchange, answer);
        }
        "/mcp" | "/other" => return exchange.respond(401, &["WWW-Authenticate: Bearer"], ""),
        _ => return exchange.respond(404, &[], ""),
    };
    exchange.respond(200, &["Content-Type: application/json"], document.to_string());
}

/// Its browser only writes the address into the file `opened`.
fn project(settings: &str) -> Project {
    let project = Project::new(&[("browser.sh", "echo \"$1\" >opened"), ("opened", "")]);
    project.with_env("BROWSER", "sh browser.sh").with_settings(settings)
}

/// The query of the page that the browser was given.
struct Consent(HashMap<String, String>);

impl Consent {
    fn opened(project: &Project) -> Self {
        eventually("the browser opens", || project.read("opened").ends_with('\n'));
        let page = Url::parse(project.read("opened").trim()).unwrap();
        project.write("opened", "");
        Self(page.query_pairs().into_owned().collect())
    }

    fn connect(&self) -> std::io::Result<TcpStream> {
        TcpStream::connect((
            "127.0.0.1",
            Url::parse(&self.0["redirect_uri"]).unwrap().port().unwrap(),
        ))
    }

    fn visit(&self, query: &str) -> String {
        let mut socket = self.connect().unwrap();
        socket.set_read_timeout(Some(TIMEOUT)).unwrap();
        write!(socket, "GET /callback?{query} HTTP/1.1\r\nHost: localhost\r\n\r\n").unwrap();
        let mut response = String::new();
        socket.read_to_string(&mut response).unwrap();
        response
    }

    fn answer(&self, query: &str) {
        self.visit(&format!("state={}&{query}", self.0["state"])).has("200 OK");
    }
}

fn login(project: &Project, browse: impl FnOnce(Consent)) -> Finished {
    let mut command = project.program(&Project::binary(), None);
    command.args(["login", "web"]).stdout(Stdio::piped()).stderr(Stdio::piped());
    let child = command.spawn().unwrap();
    browse(Consent::opened(project));
    child.wait_with_output().unwrap().into()
}

fn sign_in(project: &Project) {
    login(project, |consent| consent.answer("code=good")).success();
}

fn login_file(project: &Project) -> PathBuf {
    let files = std::fs::read_dir(project.state().join("logins")).unwrap().flatten();
    files.map(|file| file.path()).find(|path| path.extension().unwrap() == "json").unwrap()
}

#[test]
fn tokens_are_private_masked_and_for_one_address() {
    let server = Protected::start();
    let project = project(&server.settings());
    project.bufmate(&["doctor"]).stdout.has("needs sign-in").has("`bufmate login web`");
    sign_in(&project);
    assert_eq!(login_file(&project).metadata().unwrap().permissions().mode() & 0o777, 0o600);
    project.read(login_file(&project)).has("\"version\": 1");

    let mut run = project.run_in("yolo");
    run.tool(ECHO, json!({"text": "hi"})).has("echo got");
    run.tool(ECHO, json!({"text": format!("{TOKEN} second-0123456789")}));
    run.done();
    let holders = project.sh(&format!("grep -rl 0123456789 {}", project.state().display()));
    assert_eq!(holders.trim(), login_file(&project).to_str().unwrap());

    let redefined = json!({"mcpServers": {"web": {"url": format!("{}/other", server.url)}}});
    project.write(".mcp.json", redefined.to_string());
    project.bufmate(&["trust"]).success();
    server.state().received.clear();
    project.run_in("yolo").tool(ECHO, json!({})).has("needs sign-in");
    server.state().received.has("/other").lacks("0123456789");
}

#[test]
fn only_the_answer_to_this_sign_in_counts() {
    let server = Protected::start();
    let project = project(&server.settings());
    let refused = login(&project, |consent| {
        let _unused = consent.connect().unwrap();
        consent.visit("state=other&code=stray").has("400 Bad Request");
        consent.answer("error=access_denied&error_description=Not+today");
    });
    refused.exits(2).stderr.has("access_denied Not today");
    let mixed_up = login(&project, |consent| consent.answer("code=stray&iss=another"));
    mixed_up.exits(2).stderr.has("issuer mismatch");
    server.state().received.lacks("stray");
    project.bufmate(&["login", "web", "--revoke"]).success().stdout.has("not signed in");
}

#[test]
fn a_refresh_that_fails_for_now_keeps_the_sign_in() {
    let server = Protected::start();
    let project = project(&server.settings());
    sign_in(&project);
    let mut run = project.run_in("yolo");
    server.state().token_endpoint_is_down = true;
    server.state().refusal = Some((401, "X-No-Challenge: true"));
    run.tool(ECHO, json!({})).has("cannot renew its sign-in").has("Try again");
    let received = std::mem::take(&mut server.state().received);
    let refresh = received.lines().find(|line| line.contains("grant_type=refresh_token")).unwrap();
    assert!(refresh.ends_with(server.url.rsplit(':').next().unwrap()), "{refresh}");

    server.state().refusal = None;
    run.tool(ECHO, json!({})).has("echo got");
    let challenge = r#"WWW-Authenticate: Bearer error="insufficient_scope", scope="write""#;
    server.state().refusal = Some((403, challenge));
    run.tool(ECHO, json!({})).has("the scope `write`").has("`oauth.scopes`");
    let signed_out = project.bufmate(&["login", "web", "--revoke"]).success();
    signed_out.stdout.has("not revoked: the server offers no revocation");
}

#[test]
fn a_client_from_another_agents_file_is_not_registered_again() {
    let server = Protected::start();
    let port = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
    let claude = json!({"clientId": "mine", "callbackPort": port, "scopes": "read write",
        "authServerMetadataUrl": format!("{}/metadata", server.url)});
    let cursor =
        json!({"CLIENT_ID": "mine", "CLIENT_SECRET": "${env:HUSH}", "scopes": ["read", "write"]});
    for (field, client, redirect, sent) in [
        ("oauth", claude, format!("http://localhost:{port}/callback"), "client_id=mine"),
        ("auth", cursor, "http://127.0.0.1:".to_owned(), "/token Basic bWluZTpodXNo"),
    ] {
        let project = project("").with_env("HUSH", "hush");
        let web = json!({"url": format!("{}/mcp", server.url), field: client});
        project.write(".mcp.json", json!({"mcpServers": {"web": web}}).to_string());
        project.bufmate(&["login", "web"]).exits(2).stderr.has("`bufmate trust`");
        project.bufmate(&["trust"]).success();
        let finished = login(&project, |consent| {
            assert_eq!((&*consent.0["client_id"], &*consent.0["scope"]), ("mine", "read write"));
            consent.0["redirect_uri"].has(&redirect);
            consent.answer("code=good");
        });
        finished.success();
        std::mem::take(&mut server.state().received).has(sent).lacks("/register");
    }
}

#[test]
fn a_sign_in_that_cannot_work_says_why_before_a_browser_opens() {
    let server = Protected::start();
    let plain = Server::serve(|exchange| exchange.respond(404, &[], ""));
    let taken = server.url.rsplit(':').next().unwrap();
    let project = project(&format!(
        "{0}[mcp.local]\ncommand = 'true'\n[mcp.plain]\nurl = '{plain}'\n\
         [mcp.fixed]\nurl = '{plain}'\nheaders = {{ authorization = 'Bearer x' }}\n\
         [mcp.busy]\nurl = '{plain}'\noauth.callback_port = {taken}",
        server.settings()
    ));
    let refusal = |name: &str| project.bufmate(&["login", name]).exits(2).stderr;
    refusal("wbe").has("no MCP server `wbe`").has("web");
    refusal("local").has("it is a program");
    refusal("plain").has("offers no OAuth sign-in");
    refusal("fixed").has("`Authorization` header");
    refusal("busy").has(&format!("cannot listen on port {taken}"));
    server.state().metadata = vec![("registration_endpoint", Value::Null)];
    refusal("web").has("`oauth.client_id`");
    let own_file = format!("file://{}/browser.sh", project.root.display());
    server.state().metadata = vec![("authorization_endpoint", own_file.into())];
    refusal("web").has("cannot sign in to `web`").has("browser.sh");
    assert_eq!(project.read("opened"), "");

    server.state().metadata.clear();
    sign_in(&project);
    project.write(login_file(&project), "{");
    refusal("web").has("is damaged; mend or delete it");
}

#[test]
fn a_chat_can_stop_a_sign_in_and_reaches_a_custom_login_command() {
    let server = Protected::start();
    let project = project(&server.settings());
    let mut editor = project.editor(Kind::Glue, "yolo");
    editor.ok("bufmate/chat/complete", json!({"text": "/login "})).to_string().has("web");
    editor.ask("/login web");
    Consent::opened(&project);
    editor.cancel();

    editor.ask("/login web");
    Consent::opened(&project).answer("code=good");
    editor.event("turnEnded");
    editor.notices_until("/authorize?").has("Signed in to `web`");

    project.write(".bufmate/commands/login.md", "Mend the login page.");
    editor.ask("/custom:login");
    editor.peek().news().has("Mend the login page.");
    editor.tool(ECHO, json!({})).has("echo got");
}

#[test]
fn without_a_chosen_browser_xdg_open_gets_the_address() {
    let server = Protected::start();
    let project = project(&server.settings());
    project.sh("mkdir bin && (echo '#!/bin/sh'; cat browser.sh) >bin/xdg-open && chmod +x bin/*");
    let only_ours = project.root.join("bin");
    sign_in(&project.with_env("BROWSER", "").with_env("PATH", only_ours.to_str().unwrap()));
}
