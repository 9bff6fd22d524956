//! The user's commands around calls and turns.

use crate::support::*;

fn hook(name: &str, when: &str, command: &str) -> String {
    format!("[hooks.{name}]\nwhen = '{when}'\ncommand = {}\n", json!(command))
}

#[test]
fn hooks_get_each_event_as_json_and_their_output_is_passed_on() {
    let settings = hook("first", "before_tool", "cat >>events")
        + &hook("second", "after_tool", "cat >>events; echo looks fine")
        + &hook("third", "turn_end", "cat >>events; echo no bell; exit 1");
    let project = Project::new(&[("a.txt", "alpha\n")]).with_settings(&settings);
    let mut run = project.run_in("ask");
    run.tool("CallTool", json!({"name": "read_file", "input": {"path": "a.txt"}}))
        .has("alpha")
        .has("looks fine");
    run.tool("Write", write("b.txt", "b")).has("needs the user's approval").lacks("looks fine");
    run.done().stderr.has("The hook `third` failed: no bell");

    let events: Vec<Value> =
        project.read("events").lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    let kinds: Vec<&Value> = events.iter().map(|event| &event["event"]).collect();
    assert_eq!(kinds, ["before_tool", "after_tool", "before_tool", "turn_end"]);
    assert_eq!((&events[0]["tool"], &events[0]["input"]), (&json!("Read"), &file("a.txt")));
    events[1]["output"].to_string().has("alpha");
    assert_eq!([&events[3]["outcome"], &events[3]["reply"]], ["finished", "Done."]);
}

#[test]
fn a_hook_that_refuses_fails_or_hangs_blocks_the_call() {
    for (line, more, told) in [
        ("echo not today; exit 1", "", "not today (exit code 1)"),
        ("no-such-program", "", "exit code 127"),
        ("sleep 300", "timeout = 0.2", "timed out"),
    ] {
        let settings = hook("guard", "before_tool", line) + "tools = ['bash', 'Wr*']\n" + more;
        let project = Project::new(&[("a.txt", "alpha\n")]).with_settings(&settings);
        let mut run = project.run_in("yolo");
        run.tool("Bash", command("touch made")).has("Blocked by the hook `guard`").has(told);
        run.tool("Write", write("made", &"large ".repeat(50_000))).has(told);
        run.tool("TaskCreate", command("touch made")).has(told);
        run.tool("Edit", edit("a.txt", "alpha", "beta")).has(told);
        run.tool("Read", file("a.txt")).has("alpha");
        assert!(!project.has("made"));
        let entry = &project.json(&["audit"])[0];
        assert_eq!([&entry["decision"], &entry["outcome"]], ["deny", "refused"]);
        entry["decidedBy"].to_string().has("hook guard from");
    }
}

#[test]
fn what_a_hook_changes_before_a_call_is_undone() {
    let project = Project::new(&[("a.txt", "alpha\n"), ("b.txt", "beta\n")]).with_settings(&hook(
        "tidy",
        "before_tool",
        "echo tidied > b.txt",
    ));
    let mut run = project.run_in("yolo");
    run.tool("Edit", edit("a.txt", "alpha", "first"));
    run.done();
    assert_eq!(project.read("b.txt"), "tidied\n");
    project.bufmate(&["run", "--resume", "last", "/undo"]).success();
    assert_eq!([project.read("a.txt"), project.read("b.txt")], ["alpha\n", "beta\n"]);
}

#[test]
fn a_cancel_ends_a_hook() {
    let project = Project::new(&[("pid", "")]).with_settings(&hook(
        "slow",
        "before_tool",
        "echo $$ >pid; sleep 300",
    ));
    let mut editor = project.editor(Kind::Glue, "yolo");
    editor.ask("go");
    editor.model().call("Bash", command("touch made"));
    eventually("the hook runs", || project.read("pid").ends_with('\n'));
    editor.cancel();
    eventually("the hook ends", || !is_alive(&project.read("pid")));
    assert!(!project.has("made"));
}

#[test]
fn a_projects_hook_needs_trust() {
    let project = Project::new(&[(".bufmate/config.toml", &hook("mark", "turn_end", "touch ran"))]);
    project.run_in("yolo").done().stderr.has("hooks.mark.command");
    assert!(!project.has("ran"));
    project.bufmate(&["trust"]).success();
    project.run_in("yolo").done();
    assert!(project.has("ran"));
}
