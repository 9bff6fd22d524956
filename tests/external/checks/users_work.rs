//! The user edits a draft, runs commands in it, and takes a discard back.

use libtest_mimic::Trial;

use super::{A, leave_out, marks, passing_review, project, resume, until_marked};
use crate::support::*;

pub fn trials() -> Vec<Trial> {
    trials![
        crate::files::can_run_drafts =>
        a_draft_is_mended_by_hand_with_no_model,
        unsaved_typing_in_a_copy_lands_and_the_copy_follows_the_agent,
        a_copy_that_was_saved_while_no_server_ran_reaches_the_draft,
        a_hand_edit_keeps_the_files_encoding_and_line_endings,
        the_users_command_runs_in_the_draft_and_the_model_hears_of_it,
        a_discarded_draft_comes_back_whole_after_a_restart,
        a_chat_with_a_draft_is_deleted_only_when_the_user_agrees,
        typing_in_the_project_is_never_lost_through_a_copy,
    ]
    .into_iter()
    .chain(trials![
        || crate::files::can_run_drafts().and_then(|()| crate::needs::installed(&["pyright-langserver"])) =>
        a_copy_has_the_drafts_errors_after_each_save_and_its_definitions,
    ])
    .collect()
}

fn copy_of(editor: &mut Editor, name: &str) -> String {
    let params = json!({"chatId": editor.chat_id, "path": editor.project.root.join(name)});
    editor.ok("bufmate/draft/openFile", params)["path"].as_str().unwrap().to_owned()
}

fn a_draft_is_mended_by_hand_with_no_model() {
    for kind in [Kind::Glue, Kind::Helix] {
        let project = project();
        let (mut editor, review) = passing_review(&project, kind);
        let copy = copy_of(&mut editor, "a.txt");
        editor.open(&copy);
        leave_out(&mut editor, 0);
        until_marked(&mut editor, "✗");
        editor.until(|editor| editor.text(&copy).contains("BAD").then_some(()));
        editor.types(&copy, "BAD", "mended");
        editor.save(&copy);
        until_marked(&mut editor, "✓")["detail"].to_string().has("+mended").has("+end");
        editor.reply(&review, "once");
        assert_eq!(editor.event("turnEnded")["outcome"], "finished");
        assert_eq!(project.read("a.txt"), A.replace("BAD", "mended").replace("last", "end"));
        assert!(editor.take_request().is_none() && !project.has(&copy));
    }
}

fn unsaved_typing_in_a_copy_lands_and_the_copy_follows_the_agent() {
    let project = project();
    let (mut editor, _) = passing_review(&project, Kind::Helix);
    let copy = copy_of(&mut editor, "a.txt");
    editor.open(&copy);
    editor.types(&copy, "3", "three");
    until_marked(&mut editor, "?")["results"].to_string().has("unsaved edit");
    editor.ask("more");
    editor.peek().news().has("edited a.txt in the draft by hand");
    editor.tool("Bash", command("sed -i s/6/six/ a.txt; cat a.txt")).has("three");
    editor.done();
    editor.until(|editor| editor.text(&copy).contains("six").then_some(()));
    editor.types(&copy, "8", "eight");
    editor.answer("once");
    assert_eq!(editor.event("turnEnded")["outcome"], "finished");
    assert_eq!(project.read("a.txt"), "good\n2\nthree\n4\n5\nsix\n7\neight\n9\nend\n");
}

fn a_copy_that_was_saved_while_no_server_ran_reaches_the_draft() {
    let project = project();
    let copy = copy_of(&mut passing_review(&project, Kind::Glue).0, "b.txt");
    project.write(copy, "BAD\n");
    resume(&project, "/accept").exits(1).stderr.has("✗ `sh check.sh`");
    resume(&project, "/accept now").success();
    assert_eq!(project.read("b.txt"), "BAD\n");
}

fn a_hand_edit_keeps_the_files_encoding_and_line_endings() {
    let project = project();
    project.write("old.txt", b"caf\xe9 cr\xe8me\r\ntwo\r\n");
    project.write("logo.png", [0, 1, 2]);
    let (mut editor, _) = passing_review(&project, Kind::Glue);
    let binary = json!({"chatId": editor.chat_id, "path": project.root.join("logo.png")});
    editor.error("bufmate/draft/openFile", binary).has("logo.png is a binary file");
    let copy = copy_of(&mut editor, "old.txt");
    project.write(&copy, project.read(&copy).replace("two", "déjà"));
    editor.slash("/accept");
    assert_eq!(project.bytes("old.txt"), b"caf\xe9 cr\xe8me\r\nd\xe9j\xe0\r\n");
}

fn the_users_command_runs_in_the_draft_and_the_model_hears_of_it() {
    let project = project();
    let mut run = project.run_in("draft");
    run.tool("Bash", command("echo x >> b.txt"));
    run.done();
    resume(&project, "/check").exits(1).stderr.has("has no check to run");
    resume(&project, "/run sh check.sh | tail -1")
        .exits(1)
        .stderr
        .has("FAILED")
        .has("✗ `sh check.sh | tail -1`");
    resume(&project, "/run sed -i s/BAD/good/ a.txt").success();
    resume(&project, "/check").success().stderr.has("✓ `sh check.sh`");
    assert_eq!(project.read("a.txt"), A);
    let mut run = project.run(&["--resume", "last", "And?"]);
    run.peek().news().has("The user ran `sed -i s/BAD/good/ a.txt`: exit code 0");
    run.done();
    project
        .run(&["--resume", "last", "--deny", "Bash(rm *)", "/run rm a.txt"])
        .wait()
        .exits(1)
        .stderr
        .has("Denied");

    project.run(&["--mode", "ask", "/run echo mine > b.txt"]).wait().success();
    assert_eq!(project.read("b.txt"), "mine\n");
    resume(&project, "/undo").success();
    assert_eq!(project.read("b.txt"), "b\n");
}

fn a_discarded_draft_comes_back_whole_after_a_restart() {
    let project = project();
    let (mut editor, review) = passing_review(&project, Kind::Glue);
    editor.slash("/restore").has("no discarded draft");
    editor.event("approvalRequested");
    leave_out(&mut editor, 0);
    let shortened = until_marked(&mut editor, "✗");
    editor.reply(&shortened, "deny");
    editor.event("turnEnded");
    editor.restart(End::Kill);
    editor.ask("other work");
    editor.tool("Bash", command("echo second >> b.txt"));
    editor.done();
    editor.event("approvalRequested");

    editor.slash("/restore").has("discarded in its place");
    assert_eq!(editor.event("approvalRequested")["detail"], review["detail"]);
    editor.slash("/restore");
    let second = editor.event("approvalRequested");
    assert_eq!((&second["files"][0]["name"], &*marks(&second)), (&json!("b.txt"), ""));
    editor.slash("/accept");
    editor.slash("/restore");
    editor.slash("/accept");
    assert_eq!(project.sh("head -1 a.txt; cat b.txt"), "good\nb\nsecond\n");
}

fn a_chat_with_a_draft_is_deleted_only_when_the_user_agrees() {
    let project = project();
    let (mut editor, _) = passing_review(&project, Kind::Glue);
    editor.error("bufmate/chat/delete", json!({"chatId": editor.chat_id})).has("has a draft");
    let id = editor.chat_id.as_str().unwrap().to_owned();
    drop(editor);
    project.run(&[&format!("/delete {id}")]).wait().exits(1).stderr.has("has a draft, and stays");
    project.bufmate(&["chats", "delete", &id]).exits(2).stderr.has("has a draft");
    project.bufmate(&["chats", "delete", "--yes", &id]).success();
}

fn typing_in_the_project_is_never_lost_through_a_copy() {
    let project = project();
    let (mut editor, review) = passing_review(&project, Kind::Helix);
    let copy = copy_of(&mut editor, "a.txt");
    editor.open(&copy);
    editor.open("a.txt");
    editor.types("a.txt", "7", "mine");
    editor.types("a.txt", "3", "3 in the project");
    until_marked(&mut editor, "?");
    editor.types(&copy, "3", "3 in the draft");
    editor.save(&copy);
    editor.until(|editor| {
        editor
            .take_event("approvalChanged")
            .filter(|it| it["notes"].to_string().contains("same lines"))
    });
    assert!(!editor.text(&copy).contains("mine"), "an undo in the copy could take that out");
    editor.reply(&review, "once");
    assert_eq!(editor.answer("once")["tool"], "Overlap");
    assert_eq!(editor.event("turnEnded")["outcome"], "finished");
    assert_eq!(editor.text("a.txt"), "good\n2\n3 in the draft\n4\n5\n6\nmine\n8\n9\nend\n");
}

fn a_copy_has_the_drafts_errors_after_each_save_and_its_definitions() {
    let project = Project::new(&[
        ("use.py", "import lib\n\n\n\nlib.old()\n"),
        ("lib.py", "def old(): ...\n"),
    ]);
    project.bufmate(&["trust"]).success();
    let mut editor = project.editor(Kind::Glue, "draft");
    editor.ask("go");
    editor.tool("Bash", command("sed -i s/old/new/ *.py; sed -i '1i # Moved down.' lib.py"));
    editor.done();
    let copy = copy_of(&mut editor, "use.py");
    editor.open(&copy);
    editor.open("use.py");
    editor.types("use.py", "", "# Typed in the project.\n");
    let at = json!({"textDocument": {"uri": editor.uri(&copy)}, "position": {"line": 4, "character": 5}});
    let found = editor.ok("textDocument/definition", at);
    found[0]["uri"].to_string().has("in-draft/lib.py");
    assert_eq!(found[0]["range"]["start"], json!({"line": 1, "character": 4}));
    for (old, new) in [("new", "first"), ("first", "second"), ("second", "third")] {
        editor.types(&copy, old, new);
        editor.save(&copy);
        let published = |editor: &mut Editor| {
            let latest = editor.received("textDocument/publishDiagnostics").pop()?;
            Some(latest["diagnostics"].clone()).filter(|all| all.to_string().contains(new))
        };
        assert_eq!(editor.until(published)[0]["range"]["start"]["line"], 4);
    }
}
