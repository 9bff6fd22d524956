//! Connections out of the sandbox. Every server here is the test's own, on loopback.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::sync::mpsc::{Receiver, channel};

use libtest_mimic::Trial;

use super::{confined, under_both};
use crate::support::*;

pub fn trials() -> Vec<Trial> {
    under_both![&["curl", "python3"] =>
        a_host_is_one_question_and_the_command_goes_on,
        with_nobody_to_ask_the_host_and_its_rule_are_named,
        a_rule_opens_one_port_of_the_users_to_any_client,
        the_users_own_proxy_carries_only_what_is_allowed,
        a_name_that_leads_to_a_private_address_needs_its_own_rule,
        a_job_asks_too_and_hears_of_a_refusal,
        an_open_question_is_not_told_as_a_refusal,
        a_denial_holds_on_an_open_network,
    ]
}

fn site() -> (String, String) {
    let url = Server::serve(|request| request.respond(200, &[], "from outside"));
    let port = url.rsplit(':').next().unwrap().to_owned();
    (url, port)
}

fn without_dns(project: Project) -> Project {
    project.with_env("RES_OPTIONS", "attempts:0")
}

/// A proxy that answers every request itself, so that no name is ever reached. It reports each request's head.
fn users_proxy(project: Project) -> (Project, Receiver<String>) {
    let (listener, (sender, heads)) = (TcpListener::bind("127.0.0.1:0").unwrap(), channel());
    let url = format!("http://me:pass@{}", listener.local_addr().unwrap());
    std::thread::spawn(move || {
        for mut stream in listener.incoming().flatten() {
            let mut lines =
                BufReader::new(stream.try_clone().unwrap()).lines().map_while(Result::ok);
            let mut head =
                || Vec::from_iter(lines.by_ref().take_while(|line| !line.is_empty())).join("\n");
            let first = head();
            if first.starts_with("CONNECT") {
                stream.write_all(b"HTTP/1.1 200 OK\r\n\r\n").unwrap();
                head();
            }
            _ = sender.send(first.to_lowercase());
            stream.write_all(b"HTTP/1.1 200 OK\r\nContent-Length: 7\r\n\r\nproxied").unwrap();
        }
    });
    (without_dns(project).with_env("HTTP_PROXY", &url).with_env("HTTPS_PROXY", &url), heads)
}

fn a_host_is_one_question_and_the_command_goes_on(kind: &str) {
    let (project, _heads) = users_proxy(confined(kind, ""));
    let mut editor = project.editor(Kind::Glue, "auto");
    editor.ask("go");
    let twice = command("curl -s http://a.invalid/ & curl -s http://a.invalid/; wait");
    let (asked, told) = editor.tool_answered("Bash", twice.clone(), "once");
    asked.to_string().has("connect to a.invalid").has("Network(a.invalid)");
    told.has("proxiedproxied").lacks("sandbox");
    editor
        .tool_answered("Bash", twice.clone(), "deny")
        .1
        .has("a.invalid")
        .has("declined")
        .lacks("proxied");
    editor.tool_answered("Bash", twice.clone(), "always").1.has("proxiedproxied");
    editor.done();
    project.run_in("auto").tool("Bash", twice).has("proxiedproxied");

    // The process is stopped while the question waits.
    editor.ask("again");
    let line = "curl -s http://b.invalid/";
    editor.model().call("Bash", json!({"command": line, "timeout": 2}));
    let asked = editor.event("approvalRequested");
    eventually("curl is stopped", || {
        project
            .sh("ps axo stat,args")
            .lines()
            .any(|it| it.starts_with('T') && it.contains("b.invalid"))
    });
    editor.reply(&asked, "chat");
    editor.peek().result().has("proxied").has("exit code 0");
}

fn with_nobody_to_ask_the_host_and_its_rule_are_named(kind: &str) {
    let (project, heads) = users_proxy(confined(kind, ""));
    let mut run = project.run_in("auto");
    for how in
        ["http://x.invalid", "https://x.invalid", "-x socks5h://${http_proxy#*//} http://x.invalid"]
    {
        let told = run.tool("Bash", command(&format!("curl -s {how} | tail -3")));
        told.has("exit code 0")
            .has("refused a connection to x.invalid")
            .has("`Network(x.invalid)`");
    }
    assert!(heads.try_recv().is_err());
}

fn a_rule_opens_one_port_of_the_users_to_any_client(kind: &str) {
    let ((url, port), other) = (site(), Server::start());
    let project = confined(
        kind,
        &format!("[permissions]\nallow = ['Network(localhost:{port})', 'Network(*)']"),
    );
    let mut run = project.run_in("auto");
    let raw = format!(
        "exec 3<>/dev/tcp/localhost/{port}; printf 'GET / HTTP/1.1\\r\\n\\r\\n' >&3; head -1 <&3"
    );
    run.tool("Bash", command(&raw)).has("200");
    for how in ["", "--noproxy ''", "--noproxy '' -p", "--noproxy '' -x socks5://${http_proxy#*//}"]
    {
        run.tool("Bash", command(&format!("curl -s {how} {url}"))).has("from outside");
        run.tool("Bash", command(&format!("curl -s {how} {}", other.url)))
            .has("refused a connection to localhost:");
    }
    let other_port = other.url.rsplit(':').next().unwrap();
    for host in ["0.0.0.0", "::ffff:127.0.0.1"] {
        let line = format!(
            "python3 -c \"import socket; socket.create_connection(('{host}', {other_port}))\""
        );
        run.tool("Bash", command(&line)).has(&format!("`Network(localhost:{other_port})`"));
    }
    assert!(!other.was_reached());
}

fn the_users_own_proxy_carries_only_what_is_allowed(kind: &str) {
    let rules = "[permissions]\nallow = ['Network(*.good.invalid)', 'WebFetch']\ndeny = ['Network(bad.good.invalid)']";
    let (project, heads) = users_proxy(confined(kind, rules));
    let mut run = project.run_in("auto");
    run.tool("Bash", command("curl -s -H 'Host: other.invalid' http://a.good.invalid/x?y"))
        .has("proxied");
    let head = heads.recv().unwrap();
    head.has("get http://a.good.invalid/x?y")
        .has("proxy-authorization: basic")
        .lacks("other.invalid");
    run.tool("Bash", command("curl -sp http://b.good.invalid:8443/")).has("proxied");
    heads.recv().unwrap().has("connect b.good.invalid:8443");
    // curl sends these over one connection.
    let told = run.tool(
        "Bash",
        command("curl -s http://a.good.invalid http://bad.good.invalid http://other.invalid"),
    );
    told.has("the rule Network(bad.good.invalid) denies it").has("`Network(other.invalid)`");
    assert_eq!(heads.try_iter().count(), 1);
}

fn a_name_that_leads_to_a_private_address_needs_its_own_rule(kind: &str) {
    let hosts = std::fs::read_to_string("/etc/hosts").unwrap();
    let names = hosts.lines().filter(|line| line.starts_with("127.") || line.starts_with("::1"));
    let name =
        names.flat_map(|line| line.split_whitespace().skip(1)).find(|name| *name != "localhost");
    let (name, port) = (name.unwrap_or("test.localhost"), site().1);
    let project =
        without_dns(confined(kind, &format!("[permissions]\nallow = ['Network({name})']")));
    let line = command(&format!("curl -s http://{name}:{port}/"));
    project
        .run_in("auto")
        .tool("Bash", line)
        .has(&format!("`Network({name}:{port})`"))
        .lacks("from outside");
}

fn a_job_asks_too_and_hears_of_a_refusal(kind: &str) {
    let (project, (url, _)) = (confined(kind, ""), site());
    let mut editor = project.editor(Kind::Glue, "auto");
    editor.ask("go");
    for (id, decision, wanted) in [(1, "once", "from outside"), (2, "deny", "refused a connection")]
    {
        editor
            .tool("Bash", json!({"command": format!("curl -s {url}"), "run_in_background": true}));
        editor.answer(decision);
        editor.tool("TaskGet", json!({"id": id, "wait": 30})).has(wanted);
    }
}

fn an_open_question_is_not_told_as_a_refusal(kind: &str) {
    let ((asked, asked_port), (denied, port)) = (site(), site());
    let project = confined(kind, &format!("[permissions]\ndeny = ['Network(localhost:{port})']"));
    let mut editor = project.editor(Kind::Glue, "auto");
    editor.ask("go");
    let line =
        format!("curl -s {asked} & until [ -e go ]; do sleep 0.05; done; curl -s {denied}; wait");
    editor.tool("Bash", json!({"command": line, "run_in_background": true}));
    let question = editor.event("approvalRequested");
    project.write("go", "");
    let (mut told, mut waits) = (String::new(), 0..);
    eventually("the denial", || {
        let wait = f64::from(waits.next().unwrap()) / 100.0;
        told += &editor.tool("TaskGet", json!({"id": 1, "wait": wait}));
        told.contains("denies it")
    });
    editor.reply(&question, "once");
    told += &editor.tool("TaskGet", json!({"id": 1, "wait": 30}));
    told.has("from outside").lacks(&format!("connection to localhost:{asked_port}"));
}

fn a_denial_holds_on_an_open_network(kind: &str) {
    let ((open, _), (denied, port)) = (site(), site());
    let project = confined(
        kind,
        &format!("network = true\n[permissions]\ndeny = ['Network(localhost:{port})']"),
    );
    let mut run = project.run_in("auto");
    run.tool("Bash", command(&format!("curl -s {open}"))).has("from outside");
    run.tool("Bash", command(&format!("curl -s {denied}"))).has("denies it").lacks("from outside");
}
