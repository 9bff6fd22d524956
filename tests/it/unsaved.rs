//! Unsaved work is saved or named, and never a surprise.

use crate::support::*;

#[test]
fn a_new_file_is_saved_or_listed_when_the_turn_ends() {
    for kind in [Kind::Neovim, Kind::Helix, Kind::NeovimPlugin, Kind::Glue] {
        let project = Project::new(&[]);
        let mut editor = project.editor(kind, "edit");
        editor.ask("go");
        editor.tool("Write", write("new.txt", "new\n"));
        editor.done();
        if kind.has_glue() {
            assert_eq!(project.read("new.txt"), "new\n");
            editor.notices().lacks("Unsaved");
        } else {
            editor.notices_until("Unsaved: new.txt");
            editor.slash("/save").has("cannot save in this editor").has("new.txt");
        }
    }
}

#[test]
fn the_users_buffers_are_listed_and_their_typing_is_saved_only_with_consent() {
    let project = Project::new(&[("clean.txt", "one\n"), ("typed.txt", "one\ntwo\nthree\n")]);
    let mut editor = project.editor(Kind::Glue, "edit");
    editor.open("clean.txt");
    editor.open("typed.txt");
    editor.types("typed.txt", "three", "mine");
    editor.ask("go");
    editor.tool("Edit", edit("clean.txt", "one", "1"));
    editor.tool("Edit", edit("typed.txt", "one", "1"));
    editor.done();
    editor.notices_until("Unsaved: clean.txt, typed.txt. `/save`");

    editor.slash_answered("/save", "deny").1.has("Saved clean.txt.").has("Unsaved: typed.txt");
    assert_eq!(
        [project.read("clean.txt"), project.read("typed.txt")],
        ["1\n", "one\ntwo\nthree\n"]
    );
    editor.slash_answered("/save", "once").1.has("Saved typed.txt.");
    assert_eq!(project.read("typed.txt"), "1\ntwo\nmine\n");
}

#[test]
fn a_check_never_passes_without_an_unsaved_edit_in_another_file() {
    let project = Project::new(&[("a.py", "a\n"), ("b.py", "b\n")])
        .with_settings("check_command = '! grep -n BAD a.py b.py'");
    let mut editor = project.editor(Kind::Helix, "edit");
    editor.ask("go");
    editor.tool("Edit", edit("a.py", "a", "BAD"));
    editor.model().call("Edit", edit("b.py", "b", "B"));
    editor.until(|editor| (editor.buffers.get("b.py")?.text == "B\n").then_some(()));
    editor.save("b.py");
    editor.peek().result().lacks("passes").has("unknown").has("a.py");
}

#[test]
fn a_save_that_would_overwrite_a_checkout_is_never_advised_or_made() {
    for kind in [Kind::Helix, Kind::Glue] {
        let project = Project::new(&[("a.txt", "one\n")]).committed();
        project.sh("git checkout -qb other && echo branch > a.txt && git commit -qam b");
        project.sh("git checkout -q -");
        let mut editor = project.editor(kind, "yolo");
        editor.open("a.txt");
        editor.ask("go");
        editor.tool("Edit", edit("a.txt", "one", "two"));
        project.sh("git checkout -q other");

        let (asked, told) = editor.tool_answered("Bash", command("cat a.txt"), "deny");
        asked["title"].as_str().unwrap().has("a.txt changed on disk").lacks("Save");
        told.has("did not run");
        let told = editor.tool_answered("Bash", command("cat a.txt"), "once").1;
        told.has("branch").has("without your unsaved edits");
        editor.done();
        editor.notices_until("A save would overwrite").lacks("Unsaved:");
        editor.slash("/save").has("A save would overwrite");
        assert_eq!([&project.read("a.txt"), editor.text("a.txt")], ["branch\n", "two\n"]);
    }
}
