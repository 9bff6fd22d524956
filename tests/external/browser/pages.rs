use base64::prelude::{BASE64_STANDARD, Engine};

use super::*;

const APP: &str = r#"<title>Stock</title><body style="background: rgb(200, 230, 255)"><div id=app></div><script>
app.innerHTML = `<h1>Sign in</h1><form><label>User <input name=user value=old></label>
  <label>Password <input name=password type=password></label><button>Go</button></form>`;
document.forms[0].onsubmit = async (event) => {
  event.preventDefault();
  const body = JSON.stringify(Object.fromEntries(new FormData(event.target)));
  const rows = await (await fetch('/stock', {method: 'POST', body})).json();
  app.innerHTML = '<table border><tr><th>Part<th>Count' + rows.map(([part, count]) => `<tr><td>${part}<td>${count}`).join('');
};</script>"#;

pub fn trials() -> Vec<Trial> {
    trials![
        has_chromium =>
        the_agent_logs_in_and_reads_a_table_that_web_fetch_cannot_see,
        every_action_works_on_a_page,
        frames_are_part_of_the_snapshot_and_a_long_one_is_paged,
        the_visible_window_keeps_its_profile_and_asks_before_a_click,
    ]
}

fn the_agent_logs_in_and_reads_a_table_that_web_fetch_cannot_see() {
    let project = project("");
    let site = Server::serve(|request| {
        match request.body == json!({"user": "ada", "password": "hunter2-é"}) {
            true => request.respond(200, &[], r#"[["Bolts", 412], ["Nuts", 97]]"#),
            false => request.respond(200, &["Content-Type: text/html"], APP),
        }
    });
    let mut run = project.run(&[
        "--json",
        "--allow",
        &format!("WebFetch({})", host(&site)),
        "Count the bolts.",
    ]);
    assert!(!run.peek().tool_names().contains(&"Browser"));
    run.tool("WebFetch", json!({"url": site})).has("The Browser tool can show it").lacks("Sign in");
    assert!(processes(&project, |_| true).is_empty());

    let form = run.tool("Browser", open(&site));
    form.has("heading \"Sign in\"").has("textbox \"User\" value=\"old\"");
    run.tool("Browser", with(on("type", &form, "textbox \"User"), "text", "ada")).has("Typed");
    run.tool("Browser", with(on("type", &form, "textbox \"Password"), "text", "hunter2-é"));
    run.tool("Browser", act("snapshot")).has("value=\"ada\"").lacks("hunter2");
    run.tool("Browser", json!({"text": "hunter2-é", "action": "fill"})).has("Bad arguments");
    run.tool("Browser", on("click", &form, "button \"Go"));
    run.tool("Browser", wait_for("Bolts")).has("Part | Count").has("Bolts | 412").has("Nuts | 97");

    run.tool("Browser", act("screenshot")).has("image");
    let sent = run.peek().body.to_string();
    let png = BASE64_STANDARD
        .decode(sent.split("image/png;base64,").nth(1).unwrap().split('"').next().unwrap())
        .unwrap();
    std::fs::write(concat!(env!("CARGO_TARGET_TMPDIR"), "/browser.png"), &png).unwrap();
    assert_eq!(
        image::load_from_memory(&png).unwrap().to_rgb8().get_pixel(600, 400).0,
        [200, 230, 255]
    );

    let is_root = unsafe { libc::geteuid() } == 0;
    let main = |line: &str| !line.contains("--type=") && line.contains("--no-sandbox") == is_root;
    assert!(!processes(&project, main).is_empty());
    run.done().stdout.lacks("hunter2");
    project
        .bufmate(&["audit", "--json"])
        .stdout
        .has(&format!(" on {}", host(&site)))
        .lacks("hunter2");
    eventually("the browser ends", || processes(&project, |_| true).is_empty());
    assert_eq!(project.sh("ls -A ../outside"), "");
}

fn every_action_works_on_a_page() {
    let project = project("");
    let first = r#"<title>First</title><p>Plain <b>bold</b> and <em>more</em>.</p><p id=said></p>
        <select aria-label=Size onchange="said.innerText = 'size ' + value"><option>Small<option value=l>Large</select>
        <input type=checkbox aria-label=Gift><button disabled>Off</button>
        <input aria-label=Find value=x onkeydown="if (event.key == 'Enter') said.innerText = `find (${value})`">
        <div onclick="said.innerText = 'plain click'">Just a div</div>
        <a href=/second>Next</a> <a href=/second target=_blank>Aside</a><div style="height: 5000px"></div>
        <script>console.warn('low', 3, {a: 1}, '\ud800'); onscroll = () => said.innerText = 'moved'; missing()</script>"#;
    let site = site(&[("/", first), ("/second", "<title>Second</title>Page two")]);
    let mut run = project.run_in("yolo");
    let mut browser = |input: Value| run.tool("Browser", input);
    browser(act("snapshot")).has("Use `open` first");
    let page = browser(open(&site));
    page.has("Tab 1: First").has("] Plain bold and more.").has("link \"Next\" </second>");
    browser(act("console")).has("warning: low 3 {a: 1}").has("missing is not defined");
    browser(with(on("select", &page, "\"Size"), "text", "Large")).has("size l");
    browser(with(on("select", &page, "\"Size"), "text", "Huge")).has("Small, Large");
    browser(on("click", &page, "\"Gift")).has("checkbox \"Gift\" checked");
    browser(on("click", &page, "Just a div")).has("plain click");
    browser(on("click", &page, "\"Off")).has("disabled");
    browser(with(on("type", &page, "\"Gift"), "text", "x")).has("not a field");
    browser(with(with(on("type", &page, "\"Find"), "text", ""), "key", "Enter")).has("find ()");
    browser(with(act("press"), "key", "q")).has("value=\"q\"");
    browser(with(act("press"), "key", "Control+a"));
    browser(with(act("press"), "key", "Shift+z")).has("value=\"Z\"");
    browser(with(act("press"), "key", "Launch")).has("ArrowDown");
    browser(act("scroll")).has("Scrolled to").lacks("Scrolled to 0");
    browser(wait_for("moved")).lacks("did not appear");
    browser(with(wait_for("never"), "seconds", 0.1)).has("did not appear");

    browser(on("click", &page, "\"Aside")).has("opened tab 2");
    browser(wait_for("Page two")).has("Tab 2: Second");
    browser(act("tabs")).has("1: First").has("2 (current): Second");
    browser(with(act("snapshot"), "tab", 1)).has("Tab 1: First");
    browser(with(act("close"), "tab", 2)).lacks("Second");
    browser(on("click", &page, "\"Next")).has("Page two");
    browser(on("click", &page, "\"Gift")).has("stale");
    browser(act("back")).has("Tab 1: First");
    browser(with(open(&format!("{site}/gone")), "new_tab", true)).has("answered 404").has("Tab 3");
    browser(act("close")).has("Closed");
    eventually("the browser ends", || processes(&project, |_| true).is_empty());
    assert_eq!(project.sh("ls -A ../outside"), "");
}

fn frames_are_part_of_the_snapshot_and_a_long_one_is_paged() {
    let project = project("fetch.max_chars = 600");
    let button =
        |name: &str| format!("<button onclick=\"innerText = '{name} pressed'\">{name}</button>");
    let other = site(&[("/", &button("Far"))]).replace("127.0.0.1", "localhost");
    let frames =
        format!("<iframe src=/near></iframe><iframe style='margin: 90px' src={other}></iframe>");
    let long: String = (0..60).map(|row| format!("<p>Row {row}.")).collect();
    let site = site(&[("/", &frames), ("/near", &button("Near")), ("/long", &long)]);
    let mut run = project.run_in("yolo");
    let page = run.tool("Browser", open(&site));
    for name in ["Near", "Far"] {
        run.tool("Browser", on("click", &page, name));
        run.tool("Browser", wait_for(&format!("{name} pressed"))).has(&format!("{name} pressed"));
    }

    let start = run.tool("Browser", open(&format!("{site}/long")));
    start.has("Row 0.").lacks("Row 59.");
    let offset: usize =
        start.split("offset=").nth(1).unwrap().trim_end_matches(".]").parse().unwrap();
    let rest = run.tool("Browser", with(act("snapshot"), "offset", offset));
    rest.has("Row 59.").lacks("offset=");
    assert_eq!(start.matches("Row").count() + rest.matches("Row").count(), 60);
}

fn the_visible_window_keeps_its_profile_and_asks_before_a_click() {
    let project = project("browser.visible = true");
    let chromium = chromium().unwrap();
    // Its own window system stands in for a display.
    project.write(
        "browser",
        format!("#!/bin/sh\nexec {} --ozone-platform=headless \"$@\"\n", chromium.display()),
    );
    project.sh("chmod +x browser");
    let settings =
        format!("[browser]\nvisible = true\nprogram = '{}/browser'", project.root.display());
    let project = project.with_settings(&settings);
    let site = site(&[(
        "/",
        "<button>Buy</button><script>document.write(localStorage.visits = (localStorage.visits ?? '') + 'again ')</script>",
    )]);
    for (visits, closes) in
        [("] again", true), ("] again again", false), ("] again again again", true)]
    {
        let mut run = project.run(&["--allow", &format!("WebFetch({})", host(&site)), "go"]);
        let page = run.tool("Browser", open(&site));
        page.has(visits);
        assert!(
            processes(&project, |line| line.contains(" --headless") && !line.contains("--type="))
                .is_empty()
        );
        run.tool("Browser", on("click", &page, "Buy")).has("you may be logged in");
        if closes {
            run.tool("Browser", act("close"));
        }
        run.done();
    }
}
