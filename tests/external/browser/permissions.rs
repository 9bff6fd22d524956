use std::net::TcpListener;

use super::*;

pub fn trials() -> Vec<Trial> {
    trials![
        has_chromium =>
        no_route_leads_to_an_origin_that_was_not_approved,
        a_click_that_leaves_the_origin_asks_first,
        files_and_downloads_ask_and_plan_mode_only_looks,
        a_local_file_reaches_no_public_host_unasked,
    ]
}

fn no_route_leads_to_an_origin_that_was_not_approved() {
    let project = project("");
    let forbidden = TcpListener::bind("127.0.0.1:0").unwrap();
    forbidden.set_nonblocking(true).unwrap();
    let other = format!("http://{}", forbidden.local_addr().unwrap());
    let links = format!(
        "<a href={other}/link>Link</a> <a href=/to/{other}/hop>Redirect</a> <a href={other}/tab target=_blank>Aside</a>
        <button onclick=\"location = '{other}/script'\">Script</button>"
    );
    let loads = format!(
        "<link rel=preconnect href={other}><iframe src={other}/frame></iframe><img src={other}/image><script>
        const socket = new Promise((ended) => new WebSocket('ws://{}').onclose = ended);
        const code = new Blob([`fetch('{other}/worker').catch(() => postMessage(0))`]);
        const worker = new Promise((ended) => new Worker(URL.createObjectURL(code)).onmessage = ended);
        Promise.allSettled([socket, worker, fetch('{other}/data')]).then(() => document.body.append('All ended'));
        </script>",
        host(&other)
    );
    let site = site(&[("/", &links), ("/loads", &loads)]);
    let (allowed, denied) =
        (format!("WebFetch({})", host(&site)), format!("WebFetch({})", host(&other)));
    for (flags, why) in [
        (&["--allow", &allowed][..], "approval"),
        (&["--mode", "yolo", "--deny", &denied], "Denied"),
    ] {
        let mut run = project.run(&[flags, &["go"]].concat());
        run.tool("Browser", open(&other)).has(why);
        let page = run.tool("Browser", open(&site));
        for label in ["Link", "Redirect", "Script", "Aside"] {
            run.tool("Browser", on("click", &page, label))
                .has(&format!("Did not go to {other}"))
                .has(why);
        }
        run.tool("Browser", open(&format!("{site}/loads"))).has(&format!("Blocked {other}"));
        run.tool("Browser", wait_for("All ended")).has("All ended");
        run.done();
        assert!(forbidden.accept().is_err(), "it was connected to");
    }
}

fn a_click_that_leaves_the_origin_asks_first() {
    let project = project("");
    let (other, sockets) = (site(&[("/", "Elsewhere")]), Server::start());
    let page = format!(
        "<a href={other}>Leave</a><button onclick=\"new WebSocket('ws://{}/live')\">Live</button>",
        host(&sockets.url)
    );
    let site = site(&[("/", &page)]);
    let mut editor = project.editor(Kind::Glue, "ask");
    editor.ask("go");
    let (asked, page) = editor.tool_answered("Browser", open(&site), "once");
    asked["reason"].as_str().unwrap().has("loopback");
    editor.tool_answered("Browser", on("click", &page, "Live"), "once");
    assert_eq!(sockets.next().path, "/live");
    editor.tool_answered("Browser", on("click", &page, "Leave"), "deny").1.has("declined");
    let (asked, result) = editor.tool_answered("Browser", on("click", &page, "Leave"), "once");
    asked["detail"].as_str().unwrap().has(&other);
    result.has("Elsewhere");
    let decisions: Vec<Value> =
        project.json(&["audit"]).iter().map(|entry| entry["decision"].clone()).collect();
    assert_eq!(decisions.iter().filter(|decision| *decision == "deny").count(), 1);
}

fn a_local_file_reaches_no_public_host_unasked() {
    let project = project("");
    project.write("page.html", "<img src=http://pictures.invalid/private-text>");
    let page = format!("{}/page.html", project.root.display());
    let mut run = project.run(&["--allow", &format!("Browser(file:{page})"), "go"]);
    run.tool("Browser", open(&format!("file://{page}")))
        .has("Blocked http://pictures.invalid")
        .has("approval");
}

fn files_and_downloads_ask_and_plan_mode_only_looks() {
    let project = project("permissions.deny = ['Read(hidden.*)']");
    project.write(
        "page.html",
        "<p>Local</p><a href=other.html>Other</a><script src=hidden.js></script>",
    );
    project.write("other.html", "Other page");
    project.write("hidden.js", "document.write('Leaked')");
    let (site, root) =
        (site(&[("/", "<a href=/file>Export</a>")]), format!("file://{}", project.root.display()));
    let mut editor = project.editor(Kind::Glue, "ask");
    editor.ask("go");
    editor.tool("Browser", open("chrome://version")).has("only http, https and file");
    let (_, page) = editor.tool_answered("Browser", open(&format!("{root}/page.html")), "once");
    page.has("Local").has("Blocked").lacks("Leaked");
    editor
        .tool_answered("Browser", on("click", &page, "\"Other"), "deny")
        .1
        .has("declined")
        .lacks("Other page");

    let (_, page) = editor.tool_answered("Browser", open(&site), "chat");
    editor
        .tool_answered("Browser", on("click", &page, "Export"), "deny")
        .1
        .has("Did not download a.csv");
    assert!(!project.state().join("downloads").exists());
    let (_, result) = editor.tool_answered("Browser", on("click", &page, "Export"), "once");
    assert_eq!(
        project.read(result.split("Downloaded to ").nth(1).unwrap().split(']').next().unwrap()),
        "1,2"
    );
    editor.done();

    editor.slash("/mode plan");
    editor.ask("look");
    editor.tool("Browser", act("snapshot")).has("Export");
    for action in ["click", "type", "select", "press"] {
        editor.tool("Browser", on(action, &page, "Export")).has("plan mode is read-only");
    }
    editor.tool("Browser", open(&format!("{site}/file"))).has("Did not download").has("plan mode");
}
