//! Whole changes in one call: several edits, ApplyPatch, Move and Delete.

use crate::support::*;

const FILES: &[(&str, &str)] =
    &[("a.py", "def a():\n    return 1\n"), ("old.py", "x = 1\ny = 2\n"), ("gone.py", "z = 3\n")];
const WHOLE: &str = "*** Update File: a.py\n@@ def a():\n-    return 1\n+    return 2\n\
    *** Add File: new.py\n+n = 1\n*** Update File: old.py\n*** Move to: lib/moved.py\n\
    @@\n-y = 2\n+y = 22\n*** Delete File: gone.py";

fn patch(body: &str) -> Value {
    json!({"input": format!("*** Begin Patch\n{body}\n*** End Patch\n")})
}

fn moving(from: &str, to: &str) -> Value {
    json!({"file_path": from, "new_path": to})
}

fn assert_untouched(project: &Project) {
    FILES.iter().for_each(|(name, text)| assert_eq!(project.read(name), *text));
    assert!(!project.has("new.py") && !project.has("lib/moved.py"));
}

/// Approves every question until the turn ends, and returns their titles.
fn approve_all(editor: &mut Editor, text: &str) -> Vec<String> {
    let mut titles = Vec::new();
    editor.ask(text);
    editor.until(|editor| {
        while let Some(asked) = editor.take_event("approvalRequested") {
            titles.push(asked["title"].as_str().unwrap().to_owned());
            editor.reply(&asked, "once");
        }
        editor.take_event("turnEnded")
    });
    titles
}

#[test]
fn several_edits_land_as_one_step_or_not_at_all() {
    let project = Project::new(FILES);
    let mut editor = project.editor(Kind::Glue, "edit");
    editor.open("old.py");
    editor.ask("go");
    let pairs = |last: &str| {
        let edits = json!([{"oldString": "x = 1", "newString": "x = 5"}, {"old_string": last, "new_string": "w"}]);
        json!({"file_path": "old.py", "edits": edits})
    };
    editor.tool("Edit", pairs("absent")).has("Nothing was changed. Edit 2 of 2");
    assert_eq!(editor.text("old.py"), FILES[1].1);
    editor.tool("MultiEdit", pairs("5\ny")).has("Applied");
    assert_eq!(editor.text("old.py"), "x = w = 2\n");
    editor.undo("old.py");
    assert_eq!(editor.text("old.py"), FILES[1].1);
}

#[test]
fn a_patch_is_approved_lands_and_is_reverted_in_every_editor() {
    for kind in [Kind::Neovim, Kind::NeovimPlugin, Kind::Helix, Kind::VsCode, Kind::Glue] {
        let project = Project::new(FILES);
        let mut editor = project.editor(kind, "ask");
        editor.open("old.py");
        editor.ask("go");
        editor.model().call("apply_patch", patch(WHOLE));
        let asked = editor.event("approvalRequested");
        asked["title"].as_str().unwrap().has("Change 4 files");
        assert_untouched(&project);
        editor.reply(&asked, "once");
        editor.peek().result().has("Moved old.py").has("Applied to new.py").has("Deleted gone.py");
        editor.done();
        let names = ["a.py", "new.py", "lib/moved.py"];
        names.iter().for_each(|name| editor.save_if_open(name));
        let texts = names.map(|name| project.read(name));
        assert_eq!(texts, ["def a():\n    return 2\n", "n = 1\n", "x = 1\ny = 22\n"], "{kind:?}");
        assert!(!project.has("old.py") && !project.has("gone.py"));

        assert_eq!(approve_all(&mut editor, "/undo").len(), 1);
        editor.save_if_open("a.py");
        assert_untouched(&project);
        approve_all(&mut editor, "/redo");
        assert!(project.read("lib/moved.py").contains("22") && !project.has("old.py"), "{kind:?}");
    }
}

#[test]
fn nothing_of_a_patch_lands_if_one_part_misses_is_denied_or_is_rejected() {
    let project = Project::new(FILES).with_settings("permissions.deny = ['Write(locked.py)']");
    project.write("twice.py", "pass\nx\npass\n");
    let mut editor = project.editor(Kind::Glue, "ask");
    editor.ask("go");
    for (more, told) in [
        ("*** Update File: twice.py\n-absent\n+b", "twice.py: hunk 1: its lines were not found"),
        ("*** Update File: twice.py\n-pass\n+b", "fits at line 1 and at line 3"),
        ("*** Add File: locked.py\n+b", "Denied"),
        ("*** Add File: twice.py\n+b", "you have not read it"),
        ("*** Delete File: a.py", "names a.py twice"),
        ("*** Update File: twice.py\n*** Move to: a.py", "never overwrites"),
        ("*** Update File: twice.py\nno sign", "line 15 of the patch"),
    ] {
        editor.tool("ApplyPatch", patch(&format!("{WHOLE}\n{more}"))).has(told);
    }
    editor
        .tool("ApplyPatch", json!({"patchText": format!("*** Begin Patch\n{WHOLE}")}))
        .has("cut off");
    editor.model().call("ApplyPatch", patch(WHOLE));
    editor.answer("deny");
    editor.peek().result().has("nothing was done");
    assert_untouched(&project);

    editor.model().call("ApplyPatch", patch(WHOLE));
    let asked = editor.event("approvalRequested");
    editor.types("a.py", "return 1", "return 7");
    editor.reply(&asked, "once");
    editor.peek().result().has("Nothing was changed: conflict");
    assert_untouched(&project);
}

#[test]
fn a_patch_keeps_a_files_own_form() {
    let project = Project::new(&[("crlf.txt", "a\r\nb\r\n\r\na\r\nb"), ("same.txt", "p\nq\np\n")]);
    project.write("latin.txt", b"d\xe9j\xe0 \xe9t\xe9\nold\n");
    let mut run = project.run_in("edit");
    let body = "*** Update File: crlf.txt\n@@\n a\n-b\n+c\n*** End of File\n\
        *** Update File: latin.txt\n@@ -2,1 +2,1 @@\n-old\n+new\n\n\
        *** Update File: same.txt\n@@\n-p\n+1\n@@\n-p\n+2\n@@\n+end";
    run.tool("CallTool", json!({"name": "ApplyPatch", "input": patch(body)["input"]}))
        .has("Applied");
    assert_eq!(project.read("crlf.txt"), "a\r\nb\r\n\r\na\r\nc");
    assert_eq!(project.bytes("latin.txt"), b"d\xe9j\xe0 \xe9t\xe9\nnew\n");
    assert_eq!(project.read("same.txt"), "1\nq\n2\nend\n");
}

#[test]
fn a_move_keeps_unsaved_text_and_a_command_still_waits_for_the_agents_part() {
    for kind in [Kind::Helix, Kind::Glue] {
        let project = Project::new(FILES);
        let mut editor = project.editor(kind, "yolo");
        editor.open("old.py");
        editor.types("old.py", "x = 1", "x = 1  # typed");
        editor.ask("go");
        editor.tool("Edit", edit("old.py", "y = 2", "y = 3"));
        editor.tool("Move", moving("old.py", "b.py")).has("Moved old.py to b.py.");
        assert_eq!(editor.text("b.py"), "x = 1  # typed\ny = 3\n");
        assert_eq!(project.read("b.py"), FILES[1].1);
        editor.model().call("Bash", command("cat b.py"));
        editor.event("approvalRequested")["title"].as_str().unwrap().has("Save b.py");
        editor.cancel();
        editor.slash_answered("/undo", "once").1.has("Reverted");
        assert!(project.read("old.py") == "x = 1  # typed\ny = 2\n" && !project.has("b.py"));
    }
}

#[test]
fn a_move_is_undone_and_redone_with_its_buffer_and_what_was_typed_since() {
    for kind in [Kind::Helix, Kind::Glue, Kind::NeovimPlugin] {
        let project = Project::new(FILES);
        let mut editor = project.editor(kind, "edit");
        editor.open("old.py");
        editor.ask("go");
        editor.tool("Move", moving("old.py", "b.py"));
        editor.done();
        editor.types("b.py", "x = 1", "x = 1  # typed");
        for (command, here, gone) in
            [("/undo", "old.py", "b.py"), ("/redo", "b.py", "old.py"), ("/undo", "old.py", "b.py")]
        {
            editor.slash(command).has(&format!("{gone} is {here} again")).lacks("not all");
            assert_eq!(editor.text(here), "x = 1  # typed\ny = 2\n", "{kind:?} {command}");
            assert!(project.read(here) == FILES[1].1 && !project.has(gone));
        }
    }
}

#[test]
fn undoing_a_move_with_an_edit_takes_the_typing_since_along() {
    let project = Project::new(&[("old.py", "x = 1\ny = 2\n\nz = 3\n")]);
    let mut editor = project.editor(Kind::Glue, "edit");
    editor.ask("go");
    editor.tool("ApplyPatch", patch("*** Update File: old.py\n*** Move to: b.py\n-x = 1\n+x = 9"));
    editor.done();
    editor.types("b.py", "z = 3", "z = 3  # typed");
    editor.slash_answered("/undo", "once").1.has("Reverted").lacks("not all");
    assert!(project.read("old.py") == "x = 1\ny = 2\n\nz = 3  # typed\n" && !project.has("b.py"));
    editor.slash("/redo");
    assert!(project.read("b.py") == "x = 9\ny = 2\n\nz = 3  # typed\n" && !project.has("old.py"));
}

#[test]
fn in_helix_the_buffer_of_a_deleted_file_is_named_before_it_can_do_harm() {
    let project = Project::new(FILES);
    let mut editor = project.editor(Kind::Helix, "yolo");
    editor.open("gone.py");
    editor.ask("go");
    editor.tool("Delete", file("gone.py"));
    editor.tool("Move", moving("old.py", "gone.py")).has("must close it first");
    editor.tool("Edit", edit("old.py", "y = 2", "y = 3"));
    editor.done();
    editor.notices_until("First close gone.py");
}

#[test]
fn rejecting_a_moved_file_moves_it_back() {
    let project = Project::new(FILES);
    let mut editor = project.editor(Kind::Glue, "edit");
    editor.ask("go");
    editor.tool("ApplyPatch", patch("*** Update File: old.py\n*** Move to: b.py\n-y = 2\n+y = 3"));
    editor.done();
    let uri = editor.uri("b.py");
    editor.ok("bufmate/review/decide", json!({"uri": uri, "decision": "reject"}));
    assert_eq!(editor.answer("once")["detail"], "restore old.py\ndelete b.py");
    eventually("it is back", || {
        editor.hunks();
        project.has("old.py") && !project.has("b.py")
    });
    assert_untouched(&project);
}

#[test]
fn folders_binary_files_and_modes_survive_a_move_a_deletion_and_their_revert() {
    let project = Project::new(&[("pkg/sub/m.py", "m\n"), ("run.sh", "echo\r\n")]);
    ["pkg/logo.png", "icon.png"].iter().for_each(|name| project.write(name, b"\x89PNG\0\0\x01"));
    project.sh("chmod +x run.sh; ln -s run.sh link");
    let mut run = project.run_in("edit");
    run.tool("Move", moving("pkg", "lib/pkg")).has("Moved pkg to lib/pkg");
    run.tool("Move", moving("link", "other")).has("is a link");
    run.tool("Delete", file("link")).has("is a link");
    run.tool("Delete", file("lib")).has("is a folder");
    run.tool("Move", moving("run.sh", "lib")).has("whole new path");
    run.tool("Delete", file("run.sh")).has("Deleted");
    run.tool("Delete", file("icon.png")).has("Deleted");
    run.done();
    assert!(project.has("lib/pkg/logo.png") && !project.has("pkg") && !project.has("icon.png"));

    project.bufmate(&["run", "--resume", "last", "/undo"]).success();
    assert_eq!(project.sh("test -x run.sh && cat run.sh pkg/sub/m.py"), "echo\r\nm\n");
    assert_eq!([project.bytes("pkg/logo.png"), project.bytes("icon.png")], [b"\x89PNG\0\0\x01"; 2]);
    assert!(!project.has("lib"));
}

#[test]
fn a_move_cannot_free_a_guarded_file_and_a_deletion_asks_about_typing() {
    let files = [("conf/.env", "hush"), ("notes.txt", ""), ("a.py", "x\n")];
    let project = Project::new(&files).with_settings("permissions.ask = ['Read(notes.txt)']");
    let mut run = project.run_in("edit");
    for name in ["conf/.env", "conf", "notes.txt"] {
        run.tool("Move", moving(name, "free")).has("needs the user's approval");
    }
    let mut editor = project.editor(Kind::Helix, "yolo");
    editor.open("a.py");
    editor.types("a.py", "x", "typed");
    editor.ask("go");
    let (asked, _) = editor.tool_answered("Delete", file("a.py"), "once");
    asked["reason"].as_str().unwrap().has("your unsaved typing");
    editor.notices_until("Close a.py");
    editor.done();
    editor.slash("/undo").has("Reverted a.py");
    assert_eq!(project.read("a.py"), "typed\n");
}

#[test]
fn a_guard_on_edits_sees_each_file_of_a_patch() {
    let hook = "[hooks.guard]\nwhen = 'before_tool'\ntools = ['Edit']\n\
        command = '''! grep -q '\"file_path\":\"gone.py\"' '''";
    let project = Project::new(FILES).with_settings(hook);
    project.run_in("edit").tool("ApplyPatch", patch(WHOLE)).has("Blocked by the hook");
    assert_untouched(&project);
}

#[test]
fn gpt_models_are_offered_patches_and_a_custom_tool_keeps_its_name() {
    let custom = "[custom_tools.Move]\ndescription = 'Mine'\ncommand = 'echo mine'";
    for (model, offered, deferred) in
        [("gpt-5.4", "ApplyPatch", "Edit"), ("qwen3", "Edit", "ApplyPatch")]
    {
        let project = Project::new(&[])
            .with_settings(custom)
            .with_env("BUFMATE_MODEL", format!("compatible/{model}"));
        let mut run = project.run_in("yolo");
        run.peek().tool_names().join(" ").has(offered).lacks(deferred);
        run.peek().system().has(offered);
        run.tool("Move", json!({})).has("mine");
    }
}

#[test]
fn a_patch_applies_when_indented_with_plain_quotes_or_after_cd() {
    let project = Project::new(&[("api/a.txt", "say “hi” – now\none\n")]);
    let mut run = project.run_in("yolo");
    run.tool("Read", file("api/a.txt"));
    let patch = |name: &str, lines: &str| {
        format!("*** Begin Patch\n*** Update File: {name}\n@@\n{lines}\n*** End Patch")
    };
    let indented = patch("api/a.txt", "-one\n+two").replace("*** Update", "  *** Update");
    run.tool("ApplyPatch", json!({"patch": indented}));
    run.tool("ApplyPatch", json!({"patch": patch("api/a.txt", " say \"hi\" - now\n-two\n+three")}));
    let line = format!("cd api && apply_patch <<'EOF'\n{}\nEOF", patch("a.txt", "-three\n+four"));
    run.tool("Bash", command(&line));
    assert_eq!(project.read("api/a.txt"), "say “hi” – now\nfour\n");
}
