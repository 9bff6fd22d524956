//! Another agent works in the editor, through `bufmate mcp`.

use crate::support::*;

const FILES: &[(&str, &str)] = &[("a.txt", "one\ntwo\nthree\n"), ("b.txt", "b\n")];

fn editor<'a>(project: &'a Project, kind: Kind, mode: &str) -> Editor<'a> {
    let before = project.listed_editors().len();
    let mut editor = project.editor(kind, mode);
    editor.open("a.txt");
    editor.hunks();
    eventually("the editor is listed", || project.listed_editors().len() > before);
    editor
}

/// Makes the guest's chat the one that the test's commands go to.
fn follow(editor: &mut Editor) {
    let started = editor.event("turnStarted");
    assert_eq!(started["guest"], "visitor");
    editor.chat_id = started["chatId"].clone();
}

/// Its command first ends the guest's turn.
fn slash(editor: &mut Editor, text: &str) -> String {
    let turn = editor.ask(text);
    while editor.event("turnEnded")["turnId"] != turn {}
    editor.notices()
}

#[test]
fn a_guest_sees_unsaved_text_and_hears_of_a_yes_a_no_and_an_undo() {
    for kind in [Kind::Helix, Kind::Glue] {
        let project = Project::new(FILES);
        let (mut editor, mut guest) = (editor(&project, kind, "ask"), project.guest());
        editor.types("a.txt", "three", "typed");
        guest.tool(&mut editor, "Read", file("a.txt")).has("typed").has("You are working in");
        follow(&mut editor);

        let call = guest.start_call("Edit", edit("a.txt", "one", "ONE"));
        editor.answer("once")["title"].to_string().has("visitor: Edit a.txt");
        guest.result(call, &mut [&mut editor]).lacks("Error").lacks("You are working in");
        let call = guest.start_call("Edit", edit("a.txt", "two", "TWO"));
        editor.answer("deny");
        guest.result(call, &mut [&mut editor]).has("Error: The user declined");
        assert_eq!(editor.text("a.txt"), "ONE\ntwo\ntyped\n");
        assert_eq!(project.read("a.txt"), FILES[0].1);

        editor.undo("a.txt");
        editor.hunks();
        guest.tool(&mut editor, "Read", file("a.txt")).has("takes back an edit of yours");
        let audited = project.json(&["audit"]);
        assert!(audited.len() == 4 && audited.iter().all(|entry| entry["agent"] == "visitor"));
        assert_eq!(project.json(&["chats"])[0]["title"], "visitor");
    }
}

#[test]
fn undo_takes_back_the_calls_since_the_last_pause() {
    let project = Project::new(FILES).with_settings("guests.pause = 1");
    let (mut editor, mut guest) = (editor(&project, Kind::Glue, "edit"), project.guest());
    guest.tool(&mut editor, "Edit", edit("a.txt", "one", "ONE"));
    follow(&mut editor);
    assert_eq!(editor.event("turnEnded")["changedFiles"], true);

    project.write(project.home.join(".config/bufmate/config.toml"), "guests.pause = 600");
    guest.tool(&mut editor, "Edit", edit("a.txt", "three", "THREE"));
    guest.tool(&mut editor, "Edit", edit("b.txt", "b", "B"));
    assert_eq!(project.read("b.txt"), "B\n");
    assert_eq!(editor.hunks().len(), 2);
    let message = json!({"chatId": editor.chat_id, "text": "Hello."});
    editor.error("bufmate/chat/send", message).has("visitor cannot hear you here");
    slash(&mut editor, "/undo").has("Reverted");
    assert_eq!(editor.text("a.txt"), "ONE\ntwo\nthree\n");
    assert_eq!(project.read("b.txt"), "b\n");
    guest.tool(&mut editor, "Glob", json!({"pattern": "*"})).has("The user reverted");
}

#[test]
fn a_question_sends_progress_and_goes_when_the_guest_cancels_or_dies() {
    let project = Project::new(FILES);
    let mut editor = editor(&project, Kind::Helix, "ask");
    for leaving in ["cancels", "closes", "dies"] {
        let mut guest = project.guest();
        let call = guest.start_call("Edit", edit("a.txt", "one", "ONE"));
        editor.event("approvalRequested");
        let says_so = |it: &Value| it["params"]["message"].to_string().contains("user in Helix");
        eventually("it hears of the wait", || guest.find(says_so).is_some());
        match leaving {
            "closes" => drop(guest.child.stdin.take()),
            "dies" => guest.child.kill().unwrap(),
            _ => guest
                .send(json!({"method": "notifications/cancelled", "params": {"requestId": call}})),
        }
        assert_eq!(editor.event("approvalResolved")["resolution"], "withdrawn");
        if leaving == "cancels" {
            let next = guest.tool(&mut editor, "Read", file("b.txt"));
            next.has("You stopped waiting").has("nothing was done");
        }
        drop(guest);
        editor.event("turnEnded");
        assert_eq!(editor.text("a.txt"), FILES[0].1);
    }
}

#[test]
fn a_stop_ends_the_call_and_holds_the_next() {
    let project = Project::new(FILES);
    let (mut editor, mut guest) = (editor(&project, Kind::Helix, "yolo"), project.guest());
    let call = guest.start_call("Bash", command("echo $$ >pid; exec sleep 600"));
    follow(&mut editor);
    eventually("it runs", || project.has("pid") && project.read("pid").ends_with('\n'));
    editor.cancel();
    guest.result(call, &mut [&mut editor]).has("Error: ").has("Cancelled by the user");
    eventually("it ends", || !is_alive(&project.read("pid")));
    for (decision, told) in [("deny", "the user has stopped you"), ("once", "[exit code 0]")] {
        assert!(!project.has("made"));
        let call = guest.start_call("Bash", command("touch made"));
        editor.answer(decision)["title"].to_string().has("Go on after your Stop");
        guest.result(call, &mut [&mut editor]).has(told);
    }
    guest.tool(&mut editor, "Bash", command("ls")).has("made");
}

#[test]
fn rules_hooks_and_the_mode_hold_and_no_tool_lifts_them() {
    let settings = "permissions.deny = ['Read(b.txt)']\nprofile = 'small'\n\
        [hooks.guard]\nwhen = 'before_tool'\ntools = ['Delete']\ncommand = 'echo keep it >&2; exit 2'";
    let project = Project::new(FILES).with_settings(settings);
    let (mut editor, mut guest) = (editor(&project, Kind::Helix, "edit"), project.guest());
    guest.tool(&mut editor, "Read", file("b.txt")).has("Error: Denied");
    guest.tool(&mut editor, "Grep", json!({"pattern": "b|one"})).has("a.txt").lacks("b.txt");
    guest.tool(&mut editor, "Delete", file("a.txt")).has("keep it");
    follow(&mut editor);
    editor.ask("/mode plan");
    editor.notices_until("Mode plan");
    guest.tool(&mut editor, "Edit", edit("a.txt", "one", "ONE")).has("Error: Denied").has("plan");
    let call = guest.start_call("ExitPlanMode", json!({"plan": "x"}));
    guest.response(call)["error"].to_string().has("no tool");
    assert_eq!(editor.text("a.txt"), FILES[0].1);
}

#[test]
fn with_no_editor_or_with_guests_turned_off_nothing_is_written() {
    let (project, other) = (Project::new(FILES), Project::new(&[]));
    let mut guest = project.guest();
    let listing = guest.request("tools/list", json!({}));
    guest.response(listing).to_string().has("readOnlyHint").has("Selection");
    guest.tool_without_editor("Write", write("new.txt", "x")).has("Error: ").has("no editor");
    assert!(!project.has("new.txt") && !project.state().exists());

    let mut editor = editor(&project, Kind::Helix, "yolo");
    let mut elsewhere = project.program(&Project::binary(), None);
    elsewhere.current_dir(&other.root);
    Guest::start(elsewhere).tool(&mut editor, "Read", file("a.txt")).has("no editor");
    guest.tool(&mut editor, "Read", file("a.txt")).has("three");
    project.write(".bufmate/config.toml", "guests.enabled = false");
    guest.tool(&mut editor, "Write", write("new.txt", "x")).has("`guests.enabled` is off");
    editor.restart(End::Shutdown);
    guest.tool(&mut editor, "Write", write("new.txt", "x")).has("no editor");
    assert!(!project.has("new.txt") && project.listed_editors().is_empty());
}

#[test]
fn the_editor_that_was_used_last_is_taken_and_named() {
    let project = Project::new(FILES);
    let mut helix = editor(&project, Kind::Helix, "edit");
    let (mut code, mut guest) = (editor(&project, Kind::Glue, "edit"), project.guest());
    helix.types("a.txt", "one", "in Helix");
    helix.hunks();
    guest.tool(&mut helix, "Read", file("a.txt")).has("\tin Helix").has("used last of 2 editors");
    code.types("a.txt", "one", "elsewhere");
    code.hunks();
    let result = guest.tool(&mut code, "Read", file("a.txt"));
    result.has("\telsewhere").has(&format!("process {}", code.pid())).has("not the editor of");
}

#[test]
fn a_guest_outlives_the_editors_server_and_keeps_its_chat() {
    let project = Project::new(FILES);
    let (mut editor, mut guest) = (editor(&project, Kind::Helix, "ask"), project.guest());
    let call = guest.start_call("Edit", edit("a.txt", "one", "ONE"));
    follow(&mut editor);
    editor.answer("once");
    guest.result(call, &mut [&mut editor]);
    let call = guest.start_call("Edit", edit("a.txt", "two", "TWO"));
    editor.event("approvalRequested");
    let listed = project.listed_editors();
    editor.restart(End::Kill);
    guest.result(call, &mut [&mut editor]).has("Error: The editor ended before");
    eventually("it is listed", || project.listed_editors().iter().any(|it| !listed.contains(it)));
    guest.tool(&mut editor, "Read", file("a.txt")).has("ONE");
    assert_eq!(project.json(&["chats"]).len(), 1);
    assert_eq!(project.listed_editors().len(), 1);
    slash(&mut editor, "/undo").has("Reverted");
    assert_eq!(editor.text("a.txt"), FILES[0].1);
}

#[test]
fn a_guest_does_not_take_the_place_of_the_users_own_chat() {
    let project = Project::new(FILES);
    let (mut editor, mut guest) = (editor(&project, Kind::Glue, "edit"), project.guest());
    guest.tool(&mut editor, "Read", file("a.txt"));
    assert_eq!(editor.received("bufmate/chat/show").len(), 1);
    while editor.event("status")["summary"] != "visitor · edit" {}
    drop(guest);
    editor.event("turnEnded");
    editor.ask("Hello.");
    editor.done();
    project.guest().tool(&mut editor, "Read", file("a.txt"));
    editor.message("visitor is working: /resume ");
    assert_eq!(editor.received("bufmate/chat/show").len(), 1);
}

#[test]
fn a_guest_in_draft_mode_is_reviewed_once() {
    let project = Project::new(FILES);
    let (mut editor, mut guest) = (editor(&project, Kind::Helix, "draft"), project.guest());
    guest.tool(&mut editor, "Edit", edit("a.txt", "one", "ONE")).has("Permission mode: draft");
    guest.tool(&mut editor, "Read", file("a.txt")).has("ONE");
    assert_eq!(editor.text("a.txt"), FILES[0].1);
    drop(guest);
    assert_eq!(editor.answer("once")["tool"], "Draft");
    editor.until(|editor| editor.text("a.txt").starts_with("ONE").then_some(()));
}

#[test]
fn the_selection_is_the_last_that_a_plain_editor_has_reported() {
    let project = Project::new(FILES);
    let (mut editor, mut guest) = (editor(&project, Kind::Helix, "ask"), project.guest());
    guest.tool(&mut editor, "Selection", json!({})).has("has not said");
    let range = json!({"start": {"line": 1, "character": 0}, "end": {"line": 2, "character": 5}});
    let document = json!({"uri": editor.uri("a.txt")});
    let params = json!({"textDocument": document, "range": range, "context": {"diagnostics": []}});
    editor.ok("textDocument/codeAction", params);
    let told = guest.tool(&mut editor, "Selection", json!({}));
    told.has("lines 2-3 of a.txt").has("two\nthree").has("may have moved");
}

#[test]
fn a_long_path_to_the_state_folder_is_no_obstacle() {
    let mut project = Project::new(FILES);
    project.home.push("long".repeat(30));
    let mut editor = editor(&project, Kind::Helix, "ask");
    project.guest().tool(&mut editor, "Read", file("a.txt")).has("three");
}
