use std::io::Write;

use crate::support::*;

fn fetch(url: &str) -> Value {
    json!({"url": url})
}

fn site() -> String {
    Server::serve(|mut request| {
        let html = ["Content-Type: text/html"];
        match request.path.clone().as_str() {
            "/page" => request.respond(
                200,
                &html,
                "<title>Guide</title><style>p{}</style><nav>Menu</nav><script>track()</script><h2>Use</h2><p>See <a href='/more'>more</a>.<pre><code>let x;</code></pre>",
            ),
            "/menu" => request.respond(200, &html, format!("<aside>{}</aside><main>The article</main>", "<a href=/x>A link in the menu</a>".repeat(600))),
            "/paper" => request.respond(200, &["Content-Type: application/octet-stream"], include_bytes!("../fixtures/documents/reportlab.pdf")),
            "/header" => request.respond(200, &["Content-Type: text/plain; charset=windows-1252"], b"caf\xe9"),
            "/meta" => request.respond(200, &html, b"<meta charset=\"windows-1252\"><p>caf\xe9"),
            "/long" => request.respond(200, &[], "字".repeat(150) + "end"),
            "/deep" => request.respond(200, &html, "<div>".repeat(1000) + "bottom"),
            "/deeper" => request.respond(200, &html, "<div>".repeat(300_000)),
            "/picture" => request.respond(200, &["Content-Type: image/png"], "x"),
            "/circle" => request.respond(302, &["Location: /circle"], ""),
            "/local" => request.respond(302, &["Location: file:///etc/hostname"], ""),
            "/endless" => while request.send("x".repeat(65_536)) {},
            "/bomb" => {
                request.begin(200, &["Content-Encoding: gzip", "Content-Type: text/plain"]);
                let mut zipped = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
                for _ in 0..200 {
                    zipped.write_all(&[b'0'; 1 << 20]).unwrap();
                    if !request.send(std::mem::take(zipped.get_mut())) {
                        break;
                    }
                }
            }
            other => request.respond(other[1..].parse().unwrap(), &[], ""),
        }
    })
}

#[test]
fn pages_come_back_as_markdown_in_their_own_charset() {
    let (project, site) = (Project::new(&[]), site());
    let mut run = project.run_in("yolo");
    let mut get = |path: &str| run.tool("WebFetch", fetch(&format!("{site}{path}")));
    get("/page")
        .has("# Guide")
        .has("## Use")
        .has(&format!("[more]({site}/more)"))
        .has("```\nlet x;")
        .lacks("Menu")
        .lacks("track")
        .lacks("p{}");
    assert_eq!([get("/header"), get("/meta")], ["café", "café"]);
    get("/deep").has("bottom");
    for (path, told) in [
        ("/403", "refused access"),
        ("/404", "not found"),
        ("/500", "500"),
        ("/picture", "not text"),
        ("/circle", "redirects more"),
        ("/local", "only http"),
        ("/deeper", "nests"),
    ] {
        get(path).has(told);
    }
    for path in ["/endless", "/bomb"] {
        get(path).has("cut at 2 MB").has("of 20000");
    }
    run.tool("WebFetch", fetch("file:///etc/hostname")).has("only http and https");
}

#[test]
fn a_long_page_is_paged_and_a_slow_one_times_out_or_is_cancelled() {
    let (project, site, slow) = (
        Project::new(&[]).with_settings("[fetch]\nmax_chars = 100\ntimeout = 2"),
        site(),
        Server::start(),
    );
    let mut editor = project.editor(Kind::Glue, "yolo");
    editor.ask("go");
    editor.tool("WebFetch", fetch(&format!("{site}/long"))).has("offset=100").lacks("end");
    assert_eq!(
        editor.tool("WebFetch", json!({"url": format!("{site}/long"), "offset": 148})),
        "字字end"
    );

    editor.model().call("WebFetch", fetch(&slow.url));
    let mut trickle = slow.next();
    trickle.send("x");
    editor.peek().result().has("timed out after 2 s");
    editor.model().call("WebFetch", fetch(&slow.url));
    let held = slow.next();
    editor.cancel();
    held.wait_for_hang_up();
}

#[test]
fn loopback_needs_its_own_approval_and_every_hop_is_judged() {
    let (first, second) = (Server::start(), Server::start());
    let project =
        Project::new(&[]).with_settings("permissions.allow = ['WebFetch', 'WebFetch(*.0.0.1)']");
    let mut editor = project.editor(Kind::Glue, "ask");
    editor.ask("go");
    for spelling in ["127.0.0.1", "localhost", "2130706433", "0x7f.1"] {
        let (asked, _) = editor.tool_answered(
            "WebFetch",
            fetch(&first.url.replace("127.0.0.1", spelling)),
            "deny",
        );
        asked["reason"].as_str().unwrap().has("loopback");
        editor.tool("Glob", json!({"pattern": "*"}));
    }
    assert!(!first.was_reached());

    editor.model().call("WebFetch", fetch(&first.url));
    editor.answer("chat");
    first.next().respond(302, &["Location: /same-origin"], "");
    first.next().respond(302, &[&format!("Location: {}/x", second.url)], "");
    editor.answer("deny")["detail"].as_str().unwrap().has(&second.url);
    editor.peek().result().has("redirects to").has("declined");
    assert!(!second.was_reached());
}

#[test]
fn a_host_rule_denies_a_redirect_in_every_mode() {
    let (first, second, project) = (Server::start(), Server::start(), Project::new(&[]));
    let mut run = project.run(&["--mode", "yolo", "--deny", "WebFetch(localhost)", "go"]);
    run.request().call("WebFetch", fetch(&first.url));
    first.next().respond(
        307,
        &[&format!("Location: {}", second.url.replace("127.0.0.1", "LOCALHOST."))],
        "",
    );
    run.peek().result().has("Denied");
    assert!(!second.was_reached());
}

#[test]
fn a_pdf_is_read_and_a_pages_main_content_comes_first() {
    let (project, site) = (Project::new(&[]), site());
    let mut run = project.run_in("yolo");
    run.tool("WebFetch", fetch(&format!("{site}/paper")))
        .has("[Page 25 of 25]\nTide table, day 25.");
    let page = run.tool("WebFetch", fetch(&format!("{site}/menu")));
    assert!(page.has("A link in the menu").starts_with("The article\n"), "{page}");
}
