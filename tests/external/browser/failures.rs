use super::*;

const TROUBLE: &str = r#"<p id=said>Ready</p><button onclick="said.innerText = 'answer ' + confirm('Sure?')">Ask</button>
    <button onclick="for (;;);">Spin</button><button onclick="this.remove()">Vanish</button>
    <div style="position: relative"><button>Under</button><div style="position: absolute; inset: 0">Veil</div></div>"#;

fn kill(pids: Vec<String>) {
    assert!(!pids.is_empty());
    for pid in pids {
        unsafe { libc::kill(pid.parse().unwrap(), libc::SIGKILL) };
        eventually("it dies", || !is_alive(&pid));
    }
}

pub fn trials() -> Vec<Trial> {
    trials![
        has_chromium =>
        a_dialog_a_stale_reference_and_a_crash_are_errors_that_pass,
        a_hung_page_times_out_and_a_slow_one_can_be_cancelled,
    ]
}

fn a_dialog_a_stale_reference_and_a_crash_are_errors_that_pass() {
    let project = project("");
    let site = site(&[("/", TROUBLE)]);
    let mut run = project.run(&["--mode", "yolo", "--json", "go"]);
    let mut browser = |input: Value| run.tool("Browser", input);
    let page = browser(open(&site));
    browser(on("click", &page, "Ask")).has("Sure?").has("accept=true").has("answer false");
    browser(with(on("click", &page, "Ask"), "accept", true)).has("answer true");
    browser(on("click", &page, "Vanish")).has("Ask").lacks("Vanish");
    browser(on("click", &page, "Vanish")).has("new snapshot");
    browser(on("click", &page, "Under")).has("covered by <div> \"Veil\"");

    kill(processes(&project, |line| line.contains("--type=renderer")));
    browser(act("snapshot")).has("crashed");
    browser(open(&site)).has("Ready");
    kill(processes(&project, |line| !line.contains("--type=")));
    browser(act("snapshot")).has("crashed");
    browser(open(&site)).has("Ready");
    let results: Vec<Value> =
        run.done().events("toolFinished").iter().map(|event| event["ok"].clone()).collect();
    assert_eq!(results, [true, false, true, true, false, false, false, true, false, true]);
}

fn a_hung_page_times_out_and_a_slow_one_can_be_cancelled() {
    let project = project("browser.timeout = 10");
    let (site, slow) = (site(&[("/", TROUBLE)]), Server::start());
    let mut editor = project.editor(Kind::Glue, "yolo");
    editor.ask("go");
    let page = editor.tool("Browser", open(&site));
    editor.tool("Browser", on("click", &page, "Spin")).has("timed out").has("hung");
    editor.tool("Browser", open(&site)).has("Ready");

    editor.model().call("Browser", open(&slow.url));
    let held = slow.next();
    editor.cancel();
    held.wait_for_hang_up();
    editor.ask("go on");
    editor.tool("Browser", act("snapshot")).has("Ready");
    drop(editor);
    eventually("the browser dies with bufmate", || processes(&project, |_| true).is_empty());
}
