//! What the model is told about where it is, and why it is refused.

use crate::support::*;

#[test]
fn the_first_message_names_the_branch_the_changes_and_the_environment_and_the_prefix_stays() {
    let project = Project::new(&[("a.py", "a\n"), ("lib/b.py", "b\n"), (".gitignore", ".venv\n")])
        .committed();
    let system = project.run(&["Go."]).peek().system().to_owned();
    system.has("do not commit unless asked").has("Never weaken a test");
    project.sh("git checkout -qb topic; echo 1 >a.py; mkdir -p .venv/bin; touch .venv/pyvenv.cfg .venv/bin/python");
    let mut editor = project.editor(Kind::Glue, "ask");
    editor.open("lib/b.py");
    editor.types("lib/b.py", "b", "unsaved");
    editor.ask("Go.");
    let news = editor.peek().news();
    news.has("top: a.py lib/").has("the branch topic").has("changes: a.py, lib/b.py");
    news.has("`.venv/bin/python`").lacks("Nobody can answer");
    editor.done();
    editor.ask("On.");
    assert_eq!(editor.peek().news(), "On.");
    assert_eq!(project.run(&["Go."]).peek().system(), system);

    project.sh("git worktree add -q -b linked ../linked");
    let mut linked = Run::start(|url| {
        let mut command = project.program(&Project::binary(), Some(url));
        command.args(["run", "Go."]).current_dir(project.root.join("../linked"));
        command
    });
    linked.peek().news().has("the branch linked").has("no uncommitted changes");
}

#[test]
fn a_refusal_gives_its_reason_and_the_way_forward() {
    let project = Project::new(&[("a.txt", "a\n")]).committed();
    let mut run = project.run(&["--allow", "Bash(.venv/bin/pytest *)", "Go."]);
    run.peek().news().has("Nobody can answer").has("Bash(.venv/bin/pytest *)");
    run.tool("Bash", command("python -m pytest")).has("Refused").has("Bash(.venv/bin/pytest *)");
    run.tool("Bash", command("git checkout -b topic")).has("Refused").lacks("discard");
    run.tool("Bash", command("git checkout a.txt")).has("can discard work");
    run.request().call("Agent", json!({"kind": "explorer", "prompt": "Look."}));
    run.tool("Bash", command("for f in *; do cat $f; done")).has("Use Read, Grep or Glob");
}

#[test]
fn the_small_profile_knows_of_the_draft() {
    let project = Project::new(&[]);
    project
        .run(&["--profile", "small", "--mode", "draft", "Go."])
        .peek()
        .system()
        .has("private draft");
}

#[test]
fn what_is_piped_in_goes_with_the_prompt() {
    let project = Project::new(&[]);
    let mut run = Run::start(|url| {
        let mut command = project.program("sh", Some(url));
        command.args(["-c", &format!("echo 'a log' | {} run 'Explain this'", Project::binary())]);
        command
    });
    assert_eq!(run.peek().prompt().trim_end(), "Explain this\n\n```\na log\n```");
}

#[test]
fn doctor_checks_each_provider() {
    let url = Server::serve(|exchange| {
        let status = if exchange.headers["x-team"] == "ours" { 200 } else { 401 };
        exchange.respond(status, &[], "{}");
    });
    let provider = |name: &str, team: &str| {
        format!("[providers.{name}]\nbase_url = '{url}'\nheaders = {{ x-team = '{team}' }}\n")
    };
    let settings =
        [provider("good", "${TEAM}"), provider("bad", "theirs"), provider("unset", "${NOT_SET}")];
    let project = Project::new(&[]).with_settings(&settings.concat()).with_env("TEAM", "ours");
    let listed = project.bufmate(&["doctor"]).stdout;
    listed.has("`good` answers").has("`bad`: it answers 401").has("set the variable NOT_SET");
}

#[test]
fn a_model_that_can_get_no_language_server_is_told_before_it_tries() {
    let project = Project::new(&[("a.py", "one = 1\n")]);
    let mut run = project.run(&["--mode", "edit", "Go."]);
    run.peek().news().has("That includes language servers");
    run.tool("Move", json!({"file_path": "a.py", "new_path": "b.py"})).has("updated no import");
    for allowing in [["--mode", "yolo"], ["--allow", "LanguageServer(pyright-langserver)"]] {
        project.run(&[allowing[0], allowing[1], "Go."]).peek().news().lacks("language servers");
    }
}

#[test]
fn a_small_model_is_shown_one_way_to_edit_and_may_say_an_edit_twice() {
    let project = Project::new(&[("a.txt", "one\n")]);
    let mut run = project.run(&["--profile", "small", "--mode", "edit", "Go."]);
    run.peek().body["tools"].to_string().has("old_string").lacks("\"edits\"");
    let mut twice = edit("a.txt", "one", "one more");
    twice["edits"] = json!([{"old_string": "one", "new_string": "one more"}]);
    run.tool("Edit", twice).has("Applied");
    assert_eq!(project.read("a.txt"), "one more\n");
}
