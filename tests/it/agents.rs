//! Sub-agents and tasks.

use crate::support::*;

fn is_sub_agent(request: &Exchange) -> bool {
    request.system().contains("You are a sub-agent")
}

/// The next two requests, which come in either order: the one that passes `first`, then the other.
fn pair(editor: &mut Editor, first: impl Fn(&Exchange) -> bool) -> (Exchange, Exchange) {
    let (a, b) = (editor.model(), editor.model());
    if first(&a) { (a, b) } else { (b, a) }
}

#[test]
fn sub_agents_run_in_parallel_with_their_own_context_and_no_more_rights() {
    let project =
        Project::new(&[("a.txt", "a\n")]).with_settings("permissions.deny = ['Bash(rm *)']");
    let mut editor = project.editor(Kind::Glue, "ask");
    editor.ask("The parent's secret goal.");
    editor.model().calls(&[
        ("Agent", json!({"name": "scout", "kind": "explorer", "prompt": "Look."})),
        ("Agent", json!({"name": "builder", "prompt": "Build."})),
    ]);
    let (scout, builder) = pair(&mut editor, |request| request.prompt() == "Look.");
    scout.body.to_string().lacks("secret goal");
    scout.call("Write", write("b.txt", "b"));
    editor.peek().result().has("no tool `Write`");
    editor.model().say("Found nothing.");

    builder.call("Bash", command("rm a.txt"));
    editor.peek().result().has("Denied");
    editor.tool("Agent", json!({"prompt": "Deeper."})).has("no tool `Agent`");
    editor.tool_answered("Edit", edit("a.txt", "a", "b"), "once").0["title"]
        .as_str()
        .unwrap()
        .has("builder: Edit a.txt");
    editor.model().say("Built it.");
    assert_eq!(
        editor.peek().results(),
        ["scout reports:\nFound nothing.", "builder reports:\nBuilt it."]
    );

    editor.model().call("SendMessage", json!({"to": "builder", "message": "And tests?"}));
    editor.peek().body.to_string().has("Built it.").has("And tests?");
    editor.model().say("None.");
    editor.peek().result().has("None.");
    editor.tool("SendMessage", json!({"to": "nobody", "message": "x"})).has("builder, scout");
    editor.done();
    assert_eq!(project.json(&["audit", "--tool", "Edit"])[0]["agent"], "builder");
    editor.slash("/undo").has("Reverted a.txt");
}

#[test]
fn a_background_agent_gets_follow_ups_and_the_turn_waits_for_its_report() {
    let project = Project::new(&[]);
    let mut editor = project.editor(Kind::Glue, "ask");
    editor.ask("go");
    editor
        .model()
        .call("Agent", json!({"name": "slow", "prompt": "Work.", "run_in_background": true}));
    let (worker, parent) = pair(&mut editor, is_sub_agent);
    parent.call("SendMessage", json!({"to": "slow", "message": "Also this."}));
    editor.peek().result().has("next step");
    editor.model().say("I will wait.");
    worker.call("Glob", json!({"pattern": "*"}));
    assert_eq!(editor.peek().news(), "Also this.");
    editor.model().say("All done.");
    editor.peek().news().has("Task 1 (slow) ended").has("All done.");
    editor.tool("TaskGet", json!({"id": 1})).has("[x]").has("Glob *");
    editor.done();
}

#[test]
fn cancel_the_budget_and_the_count_cover_sub_agents() {
    let project = Project::new(&[]).with_settings("budget.tokens = 300");
    let mut editor = project.editor(Kind::Glue, "ask");
    editor.ask("go");
    editor
        .model()
        .calls(&vec![("Agent", json!({"prompt": "Work.", "run_in_background": true})); 9]);
    let (workers, parent): (Vec<_>, Vec<_>) =
        (0..9).map(|_| editor.model()).partition(is_sub_agent);
    parent[0].result().has("8 agents are running");
    editor.cancel();
    workers.into_iter().for_each(Exchange::wait_for_hang_up);

    editor.ask("again");
    editor.model().call("Agent", json!({"prompt": "Spend."}));
    (0..2).for_each(|_| editor.model().call("Glob", json!({"pattern": "*"})));
    editor.event("turnEnded")["message"].as_str().unwrap().has("budget of 300 tokens");
}

#[test]
fn a_background_command_is_read_in_parts_reported_and_stopped() {
    let project = Project::new(&[]);
    project.sh("mkfifo gate");
    let mut editor = project.editor(Kind::Glue, "ask");
    editor.ask("go");
    editor
        .tool("Bash", json!({"command": "echo first; cat gate; seq 100000; exit 3", "run_in_background": true}))
        .has("task 1");
    eventually("it has spoken", || {
        editor.tool("TaskGet", json!({"id": 1, "wait": 0.2})).contains("\nfirst\n")
    });
    editor.done();
    project.write("gate", "second\n");
    editor.event("notice")["text"].as_str().unwrap().has("task 1 ended: exit code 3");

    editor.ask("next");
    editor.peek().news().has("Task 1").has("exit code 3");
    assert!(
        editor
            .tool("TaskGet", json!({"task_id": "1"}))
            .has("\nsecond\n")
            .has("100000\n")
            .lacks("\nfirst\n")
            .len()
            < 25_000
    );
    editor.tool_answered("TaskCreate", command("echo $$ > pid; exec sleep 300"), "once");
    eventually("it runs", || project.has("pid") && project.read("pid").ends_with('\n'));
    editor.tool("TaskStop", json!({"id": 2}));
    eventually("it is gone", || !is_alive(&project.read("pid")));
    editor.tool("TaskGet", json!({"id": 9})).has("no task 9");
}

#[test]
fn to_dos_show_as_a_checklist_and_survive_compaction_and_a_restart() {
    let project = Project::new(&[]);
    let mut run = project.run(&["--deny", "Bash(touch *)", "go"]);
    ["Parse", "Print"]
        .iter()
        .for_each(|subject| drop(run.tool("TaskCreate", json!({"subject": subject}))));
    run.tool("TaskUpdate", json!({"id": 1, "status": "completed"}));
    run.tool("TaskCreate", command("touch x")).has("Denied");
    run.done().stderr.has("- [x] 1. Parse\n- [ ] 2. Print");

    let mut run = project.run(&["--resume", "last", "/compact"]);
    run.request().say("Summary.");
    run.wait().success();
    let mut run = project.run(&["--resume", "last", "go on"]);
    run.peek().news().has("## Open tasks\n- [ ] 2. Print");
    assert_eq!(run.tool("TaskList", json!({})), "- [x] 1. Parse\n- [ ] 2. Print");
}
