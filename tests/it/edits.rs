//! How an edit lands in each editor, and what the model is told of it.

use crate::support::*;

const KINDS: [Kind; 4] = [Kind::Neovim, Kind::Helix, Kind::VsCode, Kind::Glue];

#[test]
fn edits_see_unsaved_text_leave_the_disk_alone_and_are_one_undo_step() {
    for kind in KINDS {
        let project = Project::new(&[("a.txt", "a\nx\na\n")]);
        let mut editor = project.editor(kind, "edit");
        editor.open("a.txt");
        editor.types("a.txt", "x", "mine");
        editor.ask("go");
        editor.tool("Grep", json!({"pattern": "mine"})).has("a.txt:2:mine");
        editor
            .tool("Edit", json!({"file_path": "a.txt", "old_string": "a", "new_string": "b", "replace_all": true}))
            .has("Applied");
        assert_eq!(
            (editor.text("a.txt"), project.read("a.txt").as_str()),
            ("b\nmine\nb\n", "a\nx\na\n")
        );
        editor.undo("a.txt");
        assert_eq!(editor.text("a.txt"), "a\nmine\na\n");
    }
}

#[test]
fn a_declined_edit_is_reported_as_declined_whatever_the_editor_claims() {
    for kind in KINDS {
        let project = Project::new(&[("a.txt", "a\n")]);
        let mut editor = project.editor(kind, "ask");
        editor.open("a.txt");
        editor.ask("go");
        editor.confirms.push_back(false);
        editor.model().call("Edit", edit("a.txt", "a", "b"));
        if matches!(kind, Kind::Helix | Kind::Glue) {
            editor.answer("deny")["detail"].as_str().unwrap().has("-a\n+b");
            assert!(editor.received("workspace/applyEdit").is_empty());
        }
        editor.peek().result().has("declined").lacks("Applied");
        assert_eq!(editor.text("a.txt"), "a\n");
    }
}

#[test]
fn unticked_hunks_are_reported_as_left_out() {
    let project = Project::new(&[("a.txt", "one\nkeep\ntwo\n")]);
    let mut editor = project.editor(Kind::VsCode, "ask");
    editor.ask("go");
    editor.tool("Read", file("a.txt"));
    editor.confirms.extend([true, false]);
    editor.tool("Write", write("a.txt", "1\nkeep\n2\n")).has("Partly applied").has("+1").has("+2");
    assert_eq!(editor.text("a.txt"), "1\nkeep\ntwo\n");
}

#[test]
fn typing_that_races_an_edit_is_kept() {
    for kind in KINDS {
        let project = Project::new(&[("a.txt", "one\ntwo\n")]);
        let mut editor = project.editor(kind, "edit");
        editor.open("a.txt");
        editor.ask("go");
        editor.peek();
        editor.types_unreported("a.txt", "one", "zero\none");
        editor.tool("Edit", edit("a.txt", "two", "2")).has("Applied");
        assert_eq!(editor.text("a.txt"), "zero\none\n2\n", "{kind:?}");

        editor.types_unreported("a.txt", "one", "one!");
        editor.tool("Edit", edit("a.txt", "one", "1")).lacks("Applied");
        assert_eq!(editor.text("a.txt"), "zero\none!\n2\n", "{kind:?}");
    }
}

#[test]
fn an_approved_edit_moves_onto_what_was_typed_meanwhile_or_conflicts() {
    let project = Project::new(&[("a.txt", "one\ntwo\n")]);
    let mut editor = project.editor(Kind::Helix, "ask");
    editor.open("a.txt");
    editor.ask("go");
    for (old, typed, told) in [("two", "zero\none", "Applied"), ("one", "one!", "conflict")] {
        editor.model().call("Edit", edit("a.txt", old, "agent"));
        let asked = editor.event("approvalRequested");
        editor.types("a.txt", "one", typed);
        editor.reply(&asked, "once");
        editor.peek().result().has(told);
    }
    assert_eq!(editor.text("a.txt"), "zero\none!\nagent\n");
}

#[test]
fn new_closed_and_empty_files_come_out_exact() {
    for kind in KINDS {
        let project = Project::new(&[("closed.txt", "a\nb\n"), ("empty.txt", "")]);
        let mut editor = project.editor(kind, "edit");
        editor.ask("go");
        editor.tool("Write", write("新 [dir]/50% #1.txt", "one\ntwo\n")).has("Applied");
        editor.tool("Write", write("empty.txt", "x\n")).has("Applied");
        editor.tool("Read", file("closed.txt"));
        editor.tool("Write", write("closed.txt", "a\nb\nc\n")).has("Applied");
        let texts =
            ["新 [dir]/50% #1.txt", "empty.txt", "closed.txt"].map(|name| editor.text(name));
        assert_eq!(texts, ["one\ntwo\n", "x\n", "a\nb\nc\n"], "{kind:?}");
        assert!(project.has("新 [dir]"));
        assert_eq!(project.read("closed.txt"), "a\nb\n");
        let sent = &editor.received("workspace/applyEdit").pop().unwrap()["edit"]["documentChanges"]
            [0]["edits"];
        assert_eq!(sent[0]["newText"], "\nc");
    }
}

#[test]
fn creating_a_file_asks_through_the_queue_even_where_the_editor_could() {
    let project = Project::new(&[]);
    let mut editor = project.editor(Kind::Neovim, "ask");
    editor.ask("go");
    editor.tool_answered("Write", write("dir/new.txt", "x\n"), "deny").1.has("declined");
    assert!(!project.has("dir") && editor.received("workspace/applyEdit").is_empty());
}

#[test]
fn a_crlf_buffer_gets_crlf() {
    let project = Project::new(&[("a.txt", "a\r\nb\r\n")]);
    let mut editor = project.editor(Kind::Helix, "edit");
    editor.ask("go");
    editor.tool("Edit", edit("a.txt", "a\nb", "a\nc\nd"));
    editor.tool("Edit", edit("a.txt", "d\n", "d\ne\n"));
    assert_eq!(editor.text("a.txt"), "a\r\nc\r\nd\r\ne\r\n");
}

#[test]
fn write_never_erases_what_the_user_added() {
    let project = Project::new(&[("a.txt", "v=1\n")]);
    let mut editor = project.editor(Kind::Helix, "edit");
    editor.open("a.txt");
    editor.ask("go");
    editor.tool("Read", file("a.txt"));
    editor.types("a.txt", "\n", "\nw=2\n");
    editor.tool("Write", write("a.txt", "v=3\n")).has("changed since you read it");
    editor.peek().news().has("+w=2");
    editor.tool("Write", write("a.txt", "v=4\n")).has("changed since you read it");
    editor.tool("Write", write("a.txt", "v=3\nw=2\n")).has("Applied");
}

#[test]
fn an_unattached_file_is_never_edited_from_stale_text() {
    let project = Project::new(&[("c.ini", "a=1\nb=1\n"), ("d.ini", "x\n")]);
    let mut editor = project.editor(Kind::Helix, "edit");
    editor.ask("go");
    editor.tool("Edit", edit("c.ini", "a=1", "a=100")).has("Unverified");
    editor.tool("Edit", edit("c.ini", "b=1", "b=2")).has("cannot see");
    editor.save("c.ini");
    editor.tool("Edit", edit("c.ini", "b=1", "b=2")).has("Unverified");
    assert_eq!(editor.text("c.ini"), "a=100\nb=2\n");

    editor.open("d.ini");
    editor.types("d.ini", "x", "typed x");
    editor.tool("Edit", edit("d.ini", "x", "y")).has("Not applied").has("cannot see");
    assert_eq!(editor.text("d.ini"), "typed x\n");
}

#[test]
fn a_silent_editor_gets_the_edit_once_and_the_disk_gets_nothing() {
    let project = Project::new(&[("a.txt", "a\n")]).with_settings("editor_timeout = 0.2");
    let mut editor = project.editor(Kind::Helix, "yolo");
    editor.open("a.txt");
    editor.holds_edits = true;
    editor.ask("go");
    editor.tool("Edit", edit("a.txt", "a", "b")).has("Unverified").has("did not answer");
    assert_eq!((editor.held.len(), project.read("a.txt").as_str()), (1, "a\n"));

    let late = editor.held.pop_front().unwrap();
    editor.apply(&late);
    editor.types("a.txt", "b", "b");
    editor.model().call("Bash", command("cat a.txt"));
    assert_eq!(editor.event("approvalRequested")["kind"], "wait");
}

#[test]
fn an_edit_that_lands_past_the_end_of_a_reopened_buffer_is_moved_to_its_place() {
    let project = Project::new(&[("a.txt", "a\nb\n")]);
    let mut editor = project.editor(Kind::Neovim, "edit");
    editor.open("a.txt");
    editor.types("a.txt", "a", "1\n2\n3\na");
    editor.holds_edits = true;
    editor.ask("go");
    editor.model().call("Edit", edit("a.txt", "a\n", "a\nnew\n"));
    let late = editor.until(|editor| editor.held.pop_front());
    editor.holds_edits = false;
    editor.close("a.txt");
    editor.apply(&late);
    editor.peek().result().has("Applied");
    assert_eq!(editor.text("a.txt"), "a\nnew\nb\n");
}

#[test]
fn the_model_hears_that_a_closed_buffer_took_its_edit_along() {
    let project = Project::new(&[("a.txt", "a\n")]);
    let mut editor = project.editor(Kind::Helix, "edit");
    editor.ask("go");
    editor.tool("Edit", edit("a.txt", "a", "b"));
    editor.done();
    editor.close("a.txt");
    editor.ask("next");
    editor.peek().news().has("discarded").has("-b\n+a");
    editor.tool("Edit", edit("a.txt", "b", "c")).has("not found");
}

#[test]
fn a_workspace_behind_a_link_keeps_the_editors_spelling() {
    let mut project = Project::new(&[("a.txt", "a\n")]);
    std::os::unix::fs::symlink(&project.root, project.outside.join("link")).unwrap();
    project.root = project.outside.join("link");
    let mut editor = project.editor(Kind::Helix, "edit");
    editor.ask("go");
    editor.tool("Edit", edit("a.txt", "a", "b")).has("Applied to a.txt");
    assert_eq!(editor.text("a.txt"), "b\n");
}

#[test]
fn a_client_that_declares_only_plain_edits_gets_only_those() {
    let project = Project::new(&[("a.txt", "one\n")]);
    let mut editor = project.editor_with(Kind::VsCode, |params| {
        params["capabilities"]["workspace"] = json!({"applyEdit": true});
        params["initializationOptions"] = json!({"mode": "edit"});
    });
    editor.ask("go");
    editor.tool("Edit", edit("a.txt", "one", "two")).has("Applied");
    editor.tool("Write", write("new.txt", "new\n")).has("Applied");
    editor.done();
    assert_eq!([editor.text("a.txt"), editor.text("new.txt")], ["two\n", "new\n"]);
    editor.slash_answered("/undo", "once").1.has("Reverted a.txt, new.txt");
    assert!(editor.text("a.txt") == "one\n" && !project.has("new.txt"));
    json!(editor.received("workspace/applyEdit")).to_string().lacks("documentChanges");
}

#[test]
fn a_whole_file_from_a_stale_view_does_not_bring_back_what_the_user_deleted() {
    let project = Project::new(&[("a.txt", "one\nunwanted\n")]);
    let mut editor = project.editor(Kind::Helix, "edit");
    editor.open("a.txt");
    editor.ask("go");
    editor.tool("Read", file("a.txt"));
    editor.types("a.txt", "unwanted\n", "");
    editor.tool("Glob", json!({"pattern": "*"}));
    editor.tool("Write", write("a.txt", "1\nunwanted\n")).has("has changed since you read it");
    editor.tool("Write", write("a.txt", "1\n")).has("Applied");
}

#[test]
fn an_edit_of_the_final_newline_alone_is_undone_and_redone() {
    for (old, new) in [("one\ntwo", "one\ntwo\n"), ("one\ntwo\n", "one\ntwo")] {
        for (kind, is_saved) in KINDS[1..].iter().flat_map(|kind| [(*kind, false), (*kind, true)]) {
            let project = Project::new(&[("a.txt", old)]);
            let mut editor = project.editor(kind, "edit");
            editor.open("a.txt");
            editor.ask("go");
            editor.tool("Read", json!({"file_path": "a.txt"}));
            editor.tool("Write", json!({"file_path": "a.txt", "content": new})).has("Applied");
            editor.done();
            if is_saved {
                editor.save("a.txt");
            }
            editor.slash("/undo").has("Reverted a.txt");
            assert_eq!(editor.text("a.txt"), old, "{kind:?}");
            editor.slash("/redo").has("Redid");
            assert_eq!(editor.text("a.txt"), new, "{kind:?}");
        }
    }
}
