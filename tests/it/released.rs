//! The commands, flags, settings, tool inputs and LSP methods that have been released. A change that
//! breaks one on purpose needs an upgrade step in `CHANGELOG.md`.

use crate::support::*;

const FIXTURES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures");

fn with_stored_state() -> Project {
    let project = Project::new(&[("price.sh", "cost=2\n")]);
    project.sh(&format!(
        "mkdir -p ~/.local/state ~/.config; cp -R {FIXTURES}/format-1/state ~/.local/state/bufmate
        cp -R {FIXTURES}/format-1/config ~/.config/bufmate; cd ~/.local/state/bufmate
        cp {FIXTURES}/release-1/schedules.json .
        for f in *.json* chats/*.jsonl; do sed \"s|/PROJECT|$OLDPWD|g\" $f >new && mv new $f; done"
    ));
    project
}

#[track_caller]
fn has_fields(value: &Value, fields: &str) {
    fields.split(' ').for_each(|field| assert!(value.get(field).is_some(), "{field} in {value}"));
}

#[test]
fn its_commands_and_flags_work_on_what_it_stored() {
    let project = with_stored_state();
    let chat = project.json(&["chats", "list", "--all"]).remove(0);
    has_fields(&chat, "chatId title updated root");
    let audited = project.json(&["audit", "--chat", chat["chatId"].as_str().unwrap()]);
    has_fields(&audited[0], "time chat tool target decision decidedBy outcome durationMs");
    let schedule = project.json(&["cron", "list"]).remove(0);
    let delete_schedule = format!("cron delete {}", schedule["id"].as_str().unwrap());
    for (line, printed) in [
        ("--version", "bufmate"),
        ("tools", "## Read"),
        ("chats", "Raise the cost"),
        ("chats replay last", "+cost=2"),
        ("chats rename last Dearer", ""),
        ("chats export last", "Dearer"),
        ("audit --tool Edit --target price --decision allow --outcome ok --last 1", "price.sh"),
        ("audit --since 2026-01-01", "touch stamp"),
        ("grants", "Bash(touch stamp)"),
        ("cron list", "Check the price"),
        (&delete_schedule, ""),
        ("cron run", ""),
        ("trust --revoke", ""),
        ("trust", ""),
        ("setup neovim --print", "bufmate"),
        ("setup nvim -y --no-keys", ""),
        ("setup neovim --yes --undo", "Undone"),
        ("demo --replay --yes", ""),
        ("manuals out", ""),
        ("chats delete last", ""),
    ] {
        project.bufmate(&Vec::from_iter(line.split(' '))).success().stdout.has(printed);
    }
    project.bufmate(&["grants", "--revoke", "Bash(touch stamp)"]).success();
    for emptied in [&["grants"][..], &["chats"], &["cron", "list"]] {
        assert!(project.json(emptied).is_empty(), "{emptied:?}");
    }
    // These need an editor or a model, so they only have to get past the command line.
    for line in ["setup hx --auto-save --program none", "setup code --vsix a --program none"] {
        project.bufmate(&Vec::from_iter(line.split(' '))).stderr.lacks("Usage:");
    }
    project.bufmate(&["doctor"]).exits(1).stdout.has("FAIL");
    project.bufmate(&["lsp", "--stdio"]).success();
    project.bufmate(&["run"]).exits(2);
}

#[test]
fn its_flags_and_events_of_a_run_mean_the_same() {
    let project = Project::new(&[("a.txt", "one\n"), ("b.txt", "b\n")]);
    let flags = "--model compatible/other --mode ask --allow Edit(a.txt) --deny Read(b.txt) \
        --tools Read,Edit --profile small --max-steps 2 --json Go.";
    let mut run = project.run(&Vec::from_iter(flags.split_whitespace()));
    assert_eq!(run.peek().tool_names(), ["Read", "Edit"]);
    assert_eq!(run.peek().body["model"], "other");
    run.tool("Read", file("b.txt")).has("Denied");
    run.request().call("Edit", edit("a.txt", "one", "two"));
    let finished = run.wait().exits(3);
    assert_eq!(project.read("a.txt"), "two\n");
    for (kind, fields) in [
        ("turnStarted", "turnId"),
        ("userMessage", "text"),
        ("toolStarted", "callId tool title"),
        ("toolFinished", "callId tool ok summary output diff path"),
        ("status", "model mode usage contextTokens contextLimit summary"),
        ("turnEnded", "turnId outcome message"),
    ] {
        has_fields(finished.events(kind).last().expect(kind), fields);
    }
    project.run(&["--resume", "last", "/undo"]).wait().success();
    assert_eq!(project.read("a.txt"), "one\n");
}

#[test]
fn its_settings_load_and_act() {
    let project =
        Project::new(&[]).with_settings(include_str!("../fixtures/release-1/config.toml"));
    let mut run = project.run_in("yolo");
    run.tool("lint", json!({"file": "a.py"})).has("a.py");
    run.done().stderr.lacks("ignored");
    project.read("hooked").has("lint");
}

#[test]
fn every_tool_still_takes_its_inputs() {
    let released: Vec<Value> =
        serde_json::from_str(include_str!("../fixtures/release-1/tools.json")).unwrap();
    let current = Project::new(&[]).json(&["tools"]);
    let words = |list: &Value| list.as_array().cloned().unwrap_or_default();
    for old in &released {
        let name = &old["name"];
        let now = &current.iter().find(|tool| tool["name"] == *name).expect("a tool")["schema"];
        let old = &old["schema"];
        assert!(words(&now["required"]).iter().all(|it| words(&old["required"]).contains(it)));
        for (field, was) in old["properties"].as_object().into_iter().flatten() {
            let is = &now["properties"][field];
            assert_eq!(is["type"], was["type"], "{name}.{field}");
            let is_kept = |word: &Value| is["enum"].is_null() || words(&is["enum"]).contains(word);
            assert!(words(&was["enum"]).iter().all(is_kept), "{name}.{field}");
        }
    }
}

#[test]
fn its_lsp_methods_and_commands_work() {
    let project = Project::new(&[("a.txt", "one\ntwo\nthree\n")]);
    let mut editor = project.editor(Kind::Glue, "ask");
    editor.open("a.txt");
    editor.ask("Go.");
    let (asked, _) = editor.tool_answered("Edit", edit("a.txt", "one", "ONE"), "once");
    has_fields(
        &asked,
        "approvalId kind tool title detail risk reason choices path oldText newText",
    );
    editor.done();
    let chat = json!({"chatId": editor.chat_id});
    let reverted = editor.ok("bufmate/turn/revert", chat.clone());
    assert_eq!(reverted["outcome"], "finished");
    assert_eq!(editor.text("a.txt"), "one\ntwo\nthree\n");
    editor.event("turnEnded");

    editor.slash("/mode edit");
    editor.edit_once("a.txt", "three", "THREE");
    has_fields(&editor.hunks()[0], "id uri state startLine lineCount oldText newText mixed");
    editor.ok("bufmate/review/decide", json!({"decision": "keep", "uri": editor.uri("a.txt")}));
    assert!(editor.hunks().is_empty());

    editor.ok("bufmate/chat/rename", json!({"chatId": editor.chat_id, "title": "Named"}));
    assert_eq!(editor.ok("bufmate/chat/list", json!({}))["chats"][0]["title"], "Named");
    for (method, params, fields) in [
        ("status", chat.clone(), "model mode usage contextTokens contextLimit summary"),
        ("complete", json!({"text": "/mo"}), "replace items"),
        ("resume", chat.clone(), "chatId events"),
        ("export", chat.clone(), "markdown"),
    ] {
        has_fields(&editor.ok(&format!("bufmate/chat/{method}"), params), fields);
    }
    editor.execute("bufmate.revertTurn", json!([]));
    editor.event("turnEnded");
    assert_eq!(editor.text("a.txt"), "one\ntwo\nthree\n");
    editor.execute("bufmate.ask", json!(["Again.", "a.txt", 2, 2]));
    editor.peek().news().has("two");
    editor.cancel();
    editor.ok("bufmate/chat/delete", chat);

    let offered = editor.log[0]["result"]["capabilities"]["executeCommandProvider"].to_string();
    let commands = "ask openChat openFile send stop approve reject revertTurn keepChange \
        rejectChange nextChange previousChange";
    commands.split_whitespace().for_each(|name| _ = offered.has(&format!("\"bufmate.{name}\"")));
}
