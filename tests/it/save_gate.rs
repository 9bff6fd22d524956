//! Commands run on the code that the agent wrote, and their changes reach the buffers.

use crate::support::*;

#[test]
fn without_glue_a_command_waits_for_the_save() {
    let project = Project::new(&[("t.sh", "exit 1\n"), ("other.txt", "a\n")]);
    let mut editor = project.editor(Kind::Helix, "yolo");
    editor.open("other.txt");
    editor.types("other.txt", "a", "b");
    editor.ask("go");
    editor.tool("Edit", edit("t.sh", "exit 1", "exit 2"));
    editor.tool("Edit", edit("t.sh", "exit 2", "exit 0"));
    editor.tool_answered("Bash", command("sh t.sh"), "deny").1.has("did not run");

    editor.model().call("Bash", command("sh t.sh"));
    // Helix delivers an approval before the save that precedes it.
    editor.answer("once")["title"].as_str().unwrap().has("Save t.sh");
    editor.save("t.sh");
    editor
        .peek()
        .result()
        .has("exit code 0")
        .has("could not see the user's unsaved changes in other.txt");
}

#[test]
fn glue_saves_the_agents_edits_and_asks_before_saving_the_users() {
    let project = Project::new(&[("a.txt", "one\ntwo\n")]);
    let mut editor = project.editor(Kind::Glue, "yolo");
    editor.ask("go");
    editor.tool("Edit", edit("a.txt", "one", "1"));
    editor.tool("Bash", command("cat a.txt")).has("1\ntwo");

    editor.types("a.txt", "two", "mine");
    editor.tool("Bash", command("cat a.txt")).has("1\ntwo").has("could not see");
    editor.tool("Edit", edit("a.txt", "1", "uno"));
    editor.tool_answered("Bash", command("cat a.txt"), "deny").1.has("did not run");
    assert_eq!(project.read("a.txt"), "1\ntwo\n");
    editor.tool_answered("Bash", command("cat a.txt"), "once").1.has("uno\nmine");
}

#[test]
fn an_edit_that_was_undone_needs_no_save() {
    let project = Project::new(&[("a.txt", "a\n")]);
    let mut editor = project.editor(Kind::Helix, "yolo");
    editor.ask("go");
    editor.tool("Edit", edit("a.txt", "a", "b"));
    editor.undo("a.txt");
    editor.hunks();
    editor.tool("Bash", command("cat a.txt")).has("a\n").lacks("unsaved");
}

#[test]
fn glue_reloads_what_a_command_rewrote() {
    let project = Project::new(&[("a.txt", "one\n")]);
    let mut editor = project.editor(Kind::Glue, "yolo");
    editor.open("a.txt");
    editor.ask("go");
    editor.tool("Bash", command("echo two >> a.txt"));
    editor.tool("Edit", edit("a.txt", "one", "1"));
    assert_eq!(editor.text("a.txt"), "1\ntwo\n");
}

#[test]
fn an_edit_waits_until_a_rewritten_file_is_reloaded() {
    for kind in [Kind::Helix, Kind::Glue] {
        let project = Project::new(&[("a.txt", "one\n")]);
        let mut editor = project.editor(kind, "yolo");
        editor.open("a.txt");
        // Unsaved typing keeps even our glue from reloading.
        editor.types("a.txt", "one", "one!");
        editor.ask("go");
        editor.tool("Bash", command("echo two >> a.txt")).has("wait for a reload");
        editor.model().call("Edit", edit("a.txt", "one", "1"));
        editor.event("approvalRequested")["title"].as_str().unwrap().has("Reload a.txt");
        assert_eq!(editor.text("a.txt"), "one!\n");
        editor.reload("a.txt");
        editor.peek().result().has("Applied");
        assert_eq!(editor.text("a.txt"), "1\ntwo\n");
    }
}
