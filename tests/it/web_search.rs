use crate::support::*;

const KEY: &str = "search-key-0123456789";

fn searching(service: &str, url: &str, more: &str) -> Project {
    Project::new(&[])
        .with_settings(&format!("[search]\nservice = '{service}'\nurl = '{url}'\n{more}"))
}

/// Has the model search, and the service answer. Returns the service's request, and what the model
/// is told.
fn search(run: &mut Run, service: &Server, status: u16, answer: Value) -> (Exchange, String) {
    run.request().call("WebSearch", json!({"query": "潮 & tide", "limit": 2}));
    let (mut request, answer) = (service.next(), answer.to_string());
    request.begin(status, &["Retry-After: 7", &format!("Content-Length: {}", answer.len())]);
    request.send(answer);
    (request, run.peek().result())
}

fn results() -> Value {
    let hit = |n: u8| json!({"title": format!("Tide {n}"), "url": format!("https://t.example/{n}"), "content": "a <\n b"});
    json!({"results": [hit(1), hit(2), hit(3)]})
}

#[test]
fn searxng_results_emptiness_and_failures_are_told_apart() {
    let service = Server::start();
    let project = searching("searxng", &format!("{}/searx/", service.url), "");
    let mut run = project.run_in("yolo");
    let (request, told) = search(&mut run, &service, 200, results());
    assert_eq!(request.path, "/searx/search?q=%E6%BD%AE+%26+tide&format=json");
    told.has("1. Tide 1\nhttps://t.example/1\na < b\n\n2. Tide 2").lacks("Tide 3");
    for (status, answer, told) in [
        (200, json!({"results": [], "unresponsive_engines": []}), "found no results"),
        (
            200,
            json!({"results": [], "unresponsive_engines": [["one", "too many requests"]]}),
            "too many requests",
        ),
        (429, json!({}), "rate-limiting searches (429), so nothing was searched. Try again in 7 s"),
        (403, json!({}), "search.formats"),
        (302, json!({}), "final address"),
        (500, json!({}), "status 500"),
        (200, json!("<html>"), "something other than search results"),
    ] {
        search(&mut run, &service, status, answer).1.has(told);
    }
    run.tool("WebSearch", json!({"query": " "})).has("empty");
    run.done();
}

#[test]
fn keys_reach_their_service_and_no_command_or_log() {
    let service = Server::start();
    let project = searching("brave", &service.url, "").with_env("BRAVE_API_KEY", KEY);
    let mut run = project.run_in("yolo");
    let hit = json!({"title": "Q &amp; A", "url": "https://t.example/", "description": "<strong>Tide</strong>s"});
    let (request, told) = search(&mut run, &service, 200, json!({"web": {"results": [hit]}}));
    assert_eq!(request.path, "/res/v1/web/search?q=%E6%BD%AE+%26+tide&count=2");
    assert_eq!(request.headers["x-subscription-token"], KEY);
    told.has("1. Q & A\nhttps://t.example/\nTides");
    search(&mut run, &service, 200, json!({"type": "search"})).1.has("no results");
    search(&mut run, &service, 401, json!({"error": KEY})).1.has("refused the key").lacks(KEY);
    run.tool("Bash", command("echo \"[$BRAVE_API_KEY]\"")).has("[]");
    run.done();

    let project = searching("tavily", &service.url, &format!("api_key = '{KEY}'"));
    let mut run = project.run_in("yolo");
    let (request, _) = search(&mut run, &service, 200, results());
    assert_eq!(request.headers["authorization"], format!("Bearer {KEY}"));
    assert_eq!(request.body, json!({"query": "潮 & tide", "max_results": 2}));
    run.tool("Bash", command("cat ~/.config/bufmate/config.toml")).has("api_key");
    run.done();
    project.read(project.last_transcript()).lacks(KEY);

    let project = searching("brave", &service.url, "");
    project.run_in("yolo").tool("WebSearch", json!({"query": "tide"})).has("BRAVE_API_KEY");
}

#[test]
fn the_default_needs_no_key_and_names_its_service_when_it_asks() {
    let service = Server::start();
    let project = Project::new(&[]).with_settings(&format!("search.url = '{}'", service.url));
    let mut editor = project.editor(Kind::Glue, "ask");
    editor.ask("Go.");
    let (asked, _) = editor.tool_answered("WebSearch", json!({"query": "tide"}), "deny");
    asked["reason"].as_str().unwrap().has(&format!("Tavily at {}, without a key", service.url));
    assert!(asked["detail"] == "tide" && !service.was_reached());
    editor.done();

    let mut run = project.run(&["--allow", "WebSearch(tavily)", "Go."]);
    let (request, told) = search(&mut run, &service, 429, json!({}));
    assert!(
        request.headers["x-tavily-access-mode"] == "keyless"
            && !request.headers.contains_key("authorization")
    );
    told.has("rate-limiting").has("TAVILY_API_KEY");
    run.done();
}

#[test]
fn a_silent_service_times_out() {
    let service = Server::start();
    let project = searching("searxng", &service.url, "[fetch]\ntimeout = 0.2");
    project
        .run_in("yolo")
        .tool("WebSearch", json!({"query": "tide"}))
        .has("did not answer within 0.2 s");
}

#[test]
fn one_turn_searches_fetches_runs_a_script_and_writes_a_report() {
    let site = Server::serve(|request| {
        request.respond(200, &["Content-Type: text/html"], "<p>Heights: 3 4 8</p>")
    });
    let service = Server::start();
    let project = searching("searxng", &service.url, "");
    let mut run = project.run_in("yolo");
    let answer = json!({"results": [{"title": "Tides", "url": format!("{site}/tides"), "content": "Heights"}]});
    let (_, found) = search(&mut run, &service, 200, answer);
    let page = run.tool("WebFetch", json!({"url": found.lines().nth(1).unwrap()}));
    let heights = page.lines().find_map(|line| line.strip_prefix("Heights: ")).unwrap();
    run.tool("Write", write("mean.sh", "echo \"mean $((($1 + $2 + $3) / 3))\"\n"));
    let printed = run.tool("Bash", command(&format!("sh mean.sh {heights}")));
    let mean = printed.lines().find(|line| line.starts_with("mean ")).unwrap();
    run.tool("Write", write("report.md", &format!("# Tides\n\n{mean}\n")));
    run.done();
    assert_eq!(project.read("report.md"), "# Tides\n\nmean 5\n");
    let audit = project.json(&["audit"]);
    let tools: Vec<&str> = audit.iter().map(|entry| entry["tool"].as_str().unwrap()).collect();
    assert_eq!(tools, ["WebSearch", "WebFetch", "Write", "Bash", "Write"]);
}
