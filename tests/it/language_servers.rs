//! What bufmate does around a language server, also one that misbehaves. `tests/external` has real ones.

use std::sync::atomic::{AtomicBool, Ordering};

use crate::support::*;

const FILES: &[(&str, &str)] = &[("a.toy", "let total\n"), ("b.toy", "one\nuse total\n")];

fn project(server: &MockLanguage, more: &str) -> Project {
    Project::new(FILES).with_settings(&format!("{}{more}", server.settings()))
}

fn references() -> Value {
    json!({"action": "references", "file_path": "a.toy", "symbol": "total"})
}

fn rename() -> Value {
    json!({"file_path": "a.toy", "symbol": "total", "new_name": "sum"})
}

fn pids(project: &Project) -> Vec<String> {
    let listed = std::fs::read_to_string(project.home.join("pids")).unwrap_or_default();
    listed.lines().map(str::to_owned).collect()
}

#[track_caller]
fn assert_unchanged(project: &Project) {
    FILES.iter().for_each(|(name, text)| assert_eq!(project.read(name), *text));
}

fn on(wanted: &'static str, quirk: fn(&Value, &mut Served) -> Quirk) -> MockLanguage {
    MockLanguage::with(
        move |method, params, served| {
            if method == wanted { quirk(params, served) } else { Quirk::None }
        },
    )
}

fn replacing(line: u32, start: u32, end: u32) -> Value {
    let at = |character| json!({"line": line, "character": character});
    json!({"range": {"start": at(start), "end": at(end)}, "newText": "sum"})
}

#[test]
fn both_tools_load_through_tool_search_and_say_what_to_install() {
    let project = Project::new(&[("a.zig", "const total = 1;\n"), ("a.toy", "let total\n")])
        .with_env("PATH", "/nowhere")
        .with_settings("[language_servers.toy]\ncommand = 'toy-ls'\nextensions = ['.toy']\n");
    let mut run = project.run_in("yolo");
    assert!(!run.peek().tool_names().iter().any(|name| ["Navigate", "Rename"].contains(name)));
    run.tool("ToolSearch", json!({"query": "rename symbol references"}))
        .has("Navigate")
        .has("new_name");
    run.tool("Navigate", json!({"action": "outline", "file_path": "a.zig"}))
        .has("install zls")
        .has("Use Grep");
    run.tool("Rename", rename()).has("`toy-ls`").has("is not installed").has("Use Grep");
    run.tool("Edit", edit("a.zig", "1", "2")).lacks("Diagnostics");
    run.done();
}

#[test]
fn a_server_starts_only_with_approval_or_trust() {
    let server = MockLanguage::start();
    let project = project(&server, "");
    let mut editor = project.editor(Kind::Helix, "edit");
    editor.open("a.toy");
    editor.ask("Go.");
    editor.tool("Edit", edit("a.toy", "let", "var")).has("not checked until the user");
    editor.notices_until("/trust");
    let (asked, result) = editor.tool_answered("Navigate", references(), "deny");
    asked.to_string().has("Start the language server bash");
    result.has("was not started");
    assert!(pids(&project).is_empty());
    editor.tool_answered("Navigate", references(), "once").1.has("a.toy:1: var total");
    editor.tool("Edit", edit("a.toy", "var", "BAD")).has("a.toy:1: error: a bad toy");
    editor.done();

    project.bufmate(&["trust"]).success();
    let mut run = project.run_in("ask");
    run.tool("Navigate", references()).has("b.toy:2: use total");
    run.done();
    let mut run = project.run(&["--mode", "yolo", "--deny", "LanguageServer", "Go."]);
    run.tool("Navigate", references()).has("may not start");
    run.done();
    assert_eq!(pids(&project).len(), 2);
}

#[test]
fn an_untrusted_project_cannot_name_a_server() {
    let server = MockLanguage::start();
    let project = Project::new(FILES);
    project.write(".bufmate/config.toml", server.settings());
    let mut run = project.run_in("yolo");
    run.tool("Navigate", references()).has("no language server for .toy files");
    run.done();
    assert!(pids(&project).is_empty());
}

#[test]
fn the_users_helix_configuration_names_a_server() {
    let (server, project) = (MockLanguage::start(), Project::new(FILES));
    let languages = format!(
        "[language-server.toys]\ncommand = 'bash'\nargs = ['-c', {}]\nconfig = {{ level = 3 }}\n\
         [[language]]\nname = 'toy'\nfile-types = ['toy']\nlanguage-servers = ['bufmate', 'toys']\n",
        json!(server.script())
    );
    project.write(project.home.join(".config/helix/languages.toml"), languages);
    let mut run = project.run_in("yolo");
    run.tool("Navigate", references()).has("a.toy:1: let total\nb.toy:2: use total");
    assert_eq!(server.received("initialize")[0]["initializationOptions"], json!({"level": 3}));
    run.done();
}

#[test]
fn the_edits_of_one_reply_are_checked_once_and_only_for_new_errors() {
    let server = MockLanguage::start();
    let project = project(&server, "");
    project.write("b.toy", "BAD\none\n");
    let mut run = project.run_in("yolo");
    run.request().calls(&[
        ("Edit", edit("a.toy", "let", "BAD")),
        ("Edit", edit("a.toy", "BAD", "var")),
        ("Edit", edit("b.toy", "BAD", "first\nBAD")),
    ]);
    let results = run.peek().results().concat();
    assert_eq!(results.has("Diagnostics: none new.").matches("iagnostics").count(), 1);
    json!(server.received("textDocument/didChange")).to_string().lacks("BAD total");
    run.tool("Write", write("c.toy", "\nBAD\n")).has("New diagnostics:\nc.toy:2: error: a bad");
    run.tool("Diagnostics", file("b.toy")).has("b.toy:2: error: a bad toy").lacks("c.toy");
    run.done();
}

#[test]
fn a_report_on_older_text_does_not_pass_for_clean() {
    let server = on("textDocument/didChange", |params, served| {
        let document = &params["textDocument"];
        let old = document["version"].as_i64().unwrap() - 1;
        let params = json!({"uri": document["uri"], "version": old, "diagnostics": []});
        served.send(json!({"method": "textDocument/publishDiagnostics", "params": params}));
        Quirk::Silence
    });
    let project = project(&server, "timeout = 2\n");
    let mut run = project.run_in("yolo");
    run.tool("Edit", edit("a.toy", "let", "BAD")).has("Diagnostics: unknown").lacks("none new");
    run.done();
}

#[test]
fn a_silent_server_is_given_up_and_a_stop_ends_the_wait() {
    for method in ["initialize", "textDocument/references"] {
        let server = on(method, |_, _| Quirk::Silence);
        let project = project(&server, "timeout = 2\n");
        let mut run = project.run_in("yolo");
        run.tool("Navigate", references()).has("did not answer within 2 s");
        run.done();
    }
    let server = on("textDocument/rename", |_, _| Quirk::Silence);
    let project = project(&server, "timeout = 600\n");
    let mut editor = project.editor(Kind::Helix, "yolo");
    editor.open("a.toy");
    editor.ask("Go.");
    editor.model().call("Rename", rename());
    eventually("it is asked", || !server.received("textDocument/rename").is_empty());
    editor.cancel();
    eventually("it is told", || !server.received("$/cancelRequest").is_empty());
    assert_unchanged(&project);
}

#[test]
fn a_crash_is_reported_and_the_next_call_starts_the_server_again() {
    let has_crashed = AtomicBool::new(false);
    let server = MockLanguage::with(move |method, _, _| {
        let crashes = method.ends_with("references") && !has_crashed.swap(true, Ordering::SeqCst);
        if crashes { Quirk::Crash } else { Quirk::None }
    });
    let project = project(&server, "");
    let mut run = project.run_in("yolo");
    run.tool("Navigate", references()).has("crashed").has("7").has("out of toys");
    run.tool("Navigate", references()).has("b.toy:2");
    run.done();
}

#[test]
fn an_edit_lands_although_its_check_crashes_the_server() {
    let server = on("textDocument/didChange", |_, _| Quirk::Crash);
    let project = project(&server, "");
    let mut run = project.run_in("yolo");
    run.tool("Edit", edit("a.toy", "let", "var")).has("Diagnostics: unknown").has("crashed");
    assert_eq!(project.read("a.toy"), "var total\n");
    run.done();
}

#[test]
fn an_answer_during_indexing_is_marked_and_renames_nothing() {
    let server = on("initialized", |_, served| {
        served.progress("begin");
        Quirk::None
    });
    let project = project(&server, "timeout = 2\n");
    let mut run = project.run_in("yolo");
    run.tool("Navigate", references()).has("b.toy:2").has("may be incomplete").has("Indexing");
    run.tool("Rename", rename()).has("Nothing was changed").has("Indexing");
    run.done();
    assert_unchanged(&project);
}

#[test]
fn indexing_that_ends_in_time_is_waited_for() {
    let is_indexed = AtomicBool::new(false);
    let server = MockLanguage::with(move |method, _, served| {
        if !method.ends_with("references") || is_indexed.swap(true, Ordering::SeqCst) {
            return Quirk::None;
        }
        served.progress("begin");
        served.progress("end");
        Quirk::Answer(json!([]))
    });
    let project = project(&server, "");
    let mut run = project.run_in("yolo");
    run.tool("Navigate", references()).has("b.toy:2").lacks("incomplete");
    run.done();
}

#[test]
fn edits_that_leave_the_workspace_or_miss_the_name_change_nothing() {
    let cases = [
        ("../outside/x.toy", replacing(0, 0, 5), "is outside the workspace"),
        ("link/x.toy", replacing(0, 0, 5), "is outside the workspace"),
        ("b.toy", replacing(0, 0, 3), "has no `total` there"),
        ("a.toy", replacing(0, 5, 9), "overlap"),
        ("gone.toy", replacing(0, 0, 5), "does not exist"),
    ];
    for (name, bad, expected) in cases {
        let server = MockLanguage::with(move |method, params, _| {
            if method != "textDocument/rename" {
                return Quirk::None;
            }
            let own = params["textDocument"]["uri"].as_str().unwrap();
            let edit = |uri: &str, edit: &Value| json!({"textDocument": {"uri": uri, "version": null}, "edits": [edit]});
            let edits = [edit(own, &replacing(0, 4, 9)), edit(&own.replace("a.toy", name), &bad)];
            Quirk::Answer(json!({"documentChanges": edits}))
        });
        let project = project(&server, "");
        project.write("../outside/x.toy", "total\n");
        project.sh("ln -s ../outside link");
        let mut run = project.run_in("yolo");
        run.tool("Rename", rename()).has("Nothing was changed").has(expected);
        run.done();
        assert_unchanged(&project);
        assert_eq!(project.read("../outside/x.toy"), "total\n");
    }
}

#[test]
fn edits_below_a_lone_cr_change_nothing() {
    let server = MockLanguage::with(|_, _, _| Quirk::None);
    let project = project(&server, "");
    project.write("b.toy", "one\rtwo\nuse total\n");
    let mut run = project.run_in("yolo");
    run.tool("Rename", rename()).has("Nothing was changed").has("line 1 has a lone CR");
    run.done();
}

#[test]
fn rules_and_hooks_hold_for_every_file_of_an_answer() {
    let server = on("textDocument/references", |params, _| {
        let uri = params["textDocument"]["uri"].as_str().unwrap().replace("a.toy", "b.toy");
        Quirk::Answer(json!([{"uri": uri, "range": replacing(1, 4, 9)["range"]}]))
    });
    let project = project(&server, "");
    let mut run = project.run(&["--mode", "yolo", "--deny", "Read(b.toy)", "Go."]);
    run.tool("Navigate", references()).has("a rule denies").lacks("b.toy").lacks("use total");
    run.done();
    let mut run = project.run(&["--mode", "yolo", "--deny", "Edit(b.toy)", "Go."]);
    run.tool("Rename", rename()).has("Denied");
    run.done();
    assert_unchanged(&project);

    let hook = "[hooks.guard]\nwhen = 'before_tool'\n\
        command = 'if grep -q b.toy; then echo not b >&2; exit 2; fi'\n";
    let project = project.with_settings(&format!("{}{hook}", server.settings()));
    let mut run = project.run_in("yolo");
    run.tool("Rename", rename()).has("not b");
    run.done();
    assert_unchanged(&project);

    let hook = "[hooks.format]\nwhen = 'after_tool'\ntools = ['Edit']\ncommand = 'cat >>~/seen'\n";
    let project = project.with_settings(&format!("{}{hook}", server.settings()));
    let mut run = project.run_in("yolo");
    run.tool("Rename", rename()).has("Applied to b.toy");
    run.done();
    project.read(project.home.join("seen")).has("a.toy").has("b.toy");
}

#[test]
fn a_rename_is_one_question_and_one_undo_and_keeps_what_is_typed_meanwhile() {
    let server = MockLanguage::start();
    let project = project(&server, "");
    project.write("b.toy", "one\r\nuse total\r\n");
    project.bufmate(&["trust"]).success();
    let mut editor = project.editor(Kind::Helix, "ask");
    editor.open("a.toy");
    editor.types("a.toy", "total\n", "total\n\n\nunsaved total\n");
    editor.ask("Go.");
    editor.model().call("Rename", rename());
    let asked = editor.event("approvalRequested");
    editor.types("a.toy", "\n\n\n", "\n\ntyped\n\n");
    editor.reply(&asked, "once");
    editor.peek().result().has("Diagnostics: none new");
    editor.done();
    assert_eq!(editor.text("a.toy"), "let sum\n\ntyped\n\nunsaved sum\n");
    editor.save_if_open("b.toy");
    assert_eq!(project.read("b.toy"), "one\r\nuse sum\r\n");
    editor.slash("/undo");
    editor.save_if_open("b.toy");
    assert_eq!(editor.text("a.toy"), "let total\n\ntyped\n\nunsaved total\n");
    assert_eq!(project.read("b.toy"), "one\r\nuse total\r\n");
}

#[test]
fn a_server_ends_when_it_is_idle_and_with_bufmate() {
    let server = MockLanguage::start();
    let project = project(&server, "idle_timeout = 1\n");
    let mut run = project.run_in("yolo");
    run.tool("Navigate", references()).has("b.toy:2");
    eventually("the idle server ends", || !is_alive(&pids(&project)[0]));
    run.tool("Navigate", references()).has("b.toy:2");
    run.done();

    let project = project.with_settings(&server.settings());
    for is_killed in [false, true] {
        let mut run = project.run_in("yolo");
        run.tool("Navigate", references()).has("b.toy:2");
        let pid = pids(&project).pop().unwrap();
        assert!(is_alive(&pid));
        if is_killed {
            run.signal(libc::SIGKILL)
        } else {
            drop(run.done())
        }
        eventually("the server ends", || !is_alive(&pid));
    }
}

#[test]
fn chats_share_a_bounded_number_of_servers() {
    let server = MockLanguage::start();
    let project = project(&server, "");
    let mut editor = project.editor(Kind::Helix, "yolo");
    let mut working = Vec::new();
    for _ in 0..4 {
        editor.chat_id = Value::Null;
        editor.ask("Go.");
        editor.tool("Navigate", references()).has("a.toy:1");
        working.push(editor.model());
    }
    editor.chat_id = Value::Null;
    editor.ask("Go.");
    editor.tool("Edit", edit("a.toy", "let", "var")).has("other chats are using the 4");
    assert_eq!(pids(&project).len(), 4);
    editor.model().call("Navigate", references());
    working.remove(0).say("Done.");
    editor.peek().result().has("a.toy:1");
    assert_eq!(pids(&project).len(), 5);
}
