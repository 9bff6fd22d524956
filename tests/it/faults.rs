//! Bad days: each gives a clear error, and nothing is lost.

use crate::support::*;

#[test]
fn a_file_deleted_while_its_edit_waits_stays_deleted() {
    let project = Project::new(&[("a.txt", "a\n")]);
    let mut editor = project.editor(Kind::Helix, "ask");
    editor.ask("go");
    editor.model().call("Edit", edit("a.txt", "a", "b"));
    let asked = editor.event("approvalRequested");
    editor.close("a.txt");
    project.sh("rm a.txt");
    editor.reply(&asked, "once");
    editor.peek().result().has("has been deleted");
    assert!(!project.has("a.txt") && editor.buffers.is_empty());
}

#[test]
fn a_file_that_appears_while_its_creation_waits_is_kept() {
    let project = Project::new(&[]);
    let mut editor = project.editor(Kind::Helix, "ask");
    editor.ask("go");
    editor.model().call("Write", write("a.txt", "agent\n"));
    let asked = editor.event("approvalRequested");
    project.write("a.txt", "mine\n");
    editor.reply(&asked, "once");
    editor.peek().result().has("conflict");
    assert_eq!(project.read("a.txt"), "mine\n");
}

#[test]
fn a_second_editor_has_its_own_chat_file_and_never_overwrites_the_first() {
    let project = Project::new(&[("a.txt", "one\ntwo\n")]);
    let (mut first, mut second) =
        (project.editor(Kind::Helix, "ask"), project.editor(Kind::Glue, "yolo"));
    let mut third = project.editor(Kind::Helix, "ask");
    for (editor, name) in [(&mut first, "chat.md"), (&mut third, "chat-2.md")] {
        editor.execute("bufmate.openChat", json!([]));
        editor.until(|editor| editor.buffers.get(&format!(".bufmate/chat/{name}")).map(drop));
    }

    second.ask("go");
    second.tool("Edit", edit("a.txt", "one", "1"));
    first.open("a.txt");
    first.types("a.txt", "two", "from the first");
    first.save("a.txt");
    second.tool_answered("Bash", command("cat a.txt"), "deny").1.has("did not run");
    assert_eq!(
        (project.read("a.txt").as_str(), second.text("a.txt")),
        ("one\nfrom the first\n", "1\ntwo\n")
    );
}

#[test]
fn an_unreadable_folder_is_counted_and_the_rest_is_searched() {
    use std::os::unix::process::CommandExt;
    let project = Project::new(&[("open/a.txt", "needle\n"), ("shut/a.txt", "needle\n")]);
    // Root reads everything, so it runs as someone else, from a copy that they can reach.
    project.sh(&format!("cp '{}' ../bufmate; chmod -R a+rwX ..; chmod 0 shut", Project::binary()));
    let mut run = Run::start(|url| {
        let mut command =
            project.program(project.root.join("../bufmate").to_str().unwrap(), Some(url));
        if unsafe { libc::geteuid() } == 0 {
            command.uid(65534).gid(65534);
        }
        command.args(["run", "go"]);
        command
    });
    assert_eq!(
        run.tool("Grep", json!({"pattern": "needle"})),
        "open/a.txt:1:needle\n[1 path could not be read: shut/]"
    );
    run.tool("Read", file("shut/a.txt")).has("Permission denied");
    project.sh("chmod 700 shut");
}

#[test]
fn oversized_input_is_refused_by_name() {
    let project =
        Project::new(&[("a.txt", &"a".repeat(100_000))]).with_settings("context_tokens = 10000000");
    let mut editor = project.editor(Kind::Glue, "yolo");
    editor.error("bufmate/chat/send", json!({"text": "x".repeat(5 << 20)})).has("4 MiB");
    editor.ask("go");
    editor.tool("Bash", command(&"x".repeat(200_000))).has("120 KiB");
    editor
        .tool("Bash", json!(format!("{{\"command\": {}", "[".repeat(1000))))
        .has("recursion limit");
    editor
        .tool(
            "Edit",
            json!({"file_path": "a.txt", "old_string": "a", "new_string": "b".repeat(1000), "replace_all": true}),
        )
        .has("64 MiB");
    editor
        .tool("Bash", command(&format!("echo {}x{}", "$(echo ".repeat(300), ")".repeat(300))))
        .has("exit code");
}

#[test]
fn helix_in_a_nested_package_works_on_the_whole_repository() {
    let project = Project::new(&[
        ("web/package.json", "{}"),
        (".bufmate/config.toml", "permissions.deny = ['Glob']"),
    ])
    .committed();
    let web = url::Url::from_file_path(project.root.join("web")).unwrap();
    let mut editor = project.editor_with(Kind::Helix, |params| {
        (params["rootUri"], params["workspaceFolders"][0]["uri"]) = (json!(web), json!(web))
    });
    editor.ask("go");
    editor.tool("Glob", json!({"pattern": "*"})).has("Denied");
}
